from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit import Factors, Frequency, ItemBias, UserBias
from bkit.ratings.simulation import EFFECTS, STARS


@given(st.integers(1, 3000), st.integers(0, 99))
def test_any_size_is_exact_and_valid(n, seed):
    ratings = bkit.simulate(n, seed)
    assert len(bkit.load(ratings.frame)) == n  # which checks ids, dates and repeats
    assert set(ratings.r) <= {1, 2, 3, 4, 5}


def test_the_seed_alone_decides(monkeypatch):
    frame = bkit.simulate(70_000).frame
    monkeypatch.setattr(bkit.support.parallel, "cores", lambda: 1)
    assert frame.equals(bkit.simulate(70_000).frame)
    assert not frame.equals(bkit.simulate(70_000, seed=1).frame)


@pytest.mark.slow
def test_it_has_the_shape_of_the_prize_data():
    frame = bkit.simulate(1_000_000, n_items=17_770).frame
    shares = frame["rating"].value_counts(normalize=True).sort("rating")["proportion"]
    np.testing.assert_allclose(shares, STARS, atol=0.015)
    users = frame.group_by("user").agg(pl.len(), days=pl.col("date").n_unique())
    assert users["len"].mean() == pytest.approx(209, rel=0.01)
    assert users["len"].median() == pytest.approx(96, rel=0.1)
    assert users["days"].mean() == pytest.approx(40, rel=0.1)
    films = frame["item"].unique_counts().sort(descending=True) / len(frame)
    assert (films[:100].sum(), films[:1000].sum()) == pytest.approx((0.143, 0.625), abs=0.02)
    assert date(1999, 11, 11) <= frame["date"].min() < frame["date"].max() <= date(2005, 12, 31)
    years = frame.group_by(pl.col("date").dt.year()).agg(pl.len(), pl.mean("rating")).sort("date")
    assert years["len"][-1] / len(frame) == pytest.approx(0.5, abs=0.05)
    assert years["rating"][-1] - years["rating"][-3] == pytest.approx(0.2, abs=0.06)


def test_the_truth_explains_the_ratings_and_a_switch_changes_one_part():
    truth = bkit.simulate(5000).truth
    by_sum = truth.sort(pl.sum_horizontal(list(EFFECTS)))
    assert by_sum["rating"].is_sorted() and by_sum["rating"].n_unique() == 5
    other = bkit.simulate(5000, user_drift=False, taste=2).truth
    expected = truth.with_columns(pl.col("taste") * 2, user_drift=0.0)
    assert other.drop("rating").equals(expected.drop("rating"))
    assert bkit.simulate(5000).take(slice(9, 0, -1)).truth.equals(truth[9:0:-1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_ratings": 0}, "n_ratings"),
        ({"n_ratings": 2**31}, "limit"),
        ({"n_ratings": 100, "drift": False}, "user_drift"),
        ({"n_ratings": 100, "noise": -1}, "noise"),
        ({"n_ratings": 100, "n_users": 2, "n_items": 10}, "at most half"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        bkit.simulate(**settings)


# Each planted effect, a model without its term, and the same model with it.
TERMS = {
    "user_drift": (bkit.baseline(), UserBias(drift=True) + ItemBias()),
    "user_daily": (bkit.baseline(), UserBias(daily=True) + ItemBias()),
    "item_drift": (bkit.baseline(), UserBias() + ItemBias(bins=30)),
    "frequency": (bkit.baseline(), bkit.baseline() + Frequency()),
    "taste_drift": (bkit.svd(16), bkit.baseline() + Factors(16, drift=True)),
    "taste_daily": (bkit.svd(16), bkit.baseline() + Factors(16, daily=True)),
}


def change(effect, strength):
    """What its term does to the RMSE, where `effect` is the only thing that changes with time."""
    effects = dict.fromkeys([*TERMS, "step"], 0) | {effect: strength}
    ratings = bkit.simulate(100_000, n_items=800, **effects)
    return bkit.compare(list(TERMS[effect]), ratings.random_split(0.2)).row(1, named=True)


@pytest.mark.slow
@pytest.mark.parametrize("effect", TERMS)
def test_a_term_finds_its_effect(effect):
    # A day's taste is eight numbers to learn from a few ratings, so only a strong one is found.
    assert change(effect, 4 if effect == "taste_daily" else 2)["high"] < -0.002


@pytest.mark.slow
@pytest.mark.parametrize("effect", TERMS)
def test_a_term_gains_nothing_without_its_effect(effect):
    assert change(effect, 0)["difference"] > -0.0005
