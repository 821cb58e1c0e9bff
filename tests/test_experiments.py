"""Folds, splits by date, slices, sweeps and validation curves."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import bkit

MODELS = {"biases": bkit.baseline(), "SVD": bkit.svd(4)}


def test_describe_counts_only_what_is_there():
    days = ["2020-01-01", "2020-01-03", "2020-01-02", "2021-01-01"]
    table = {"user": [1, 1, 2, 3], "item": [7, 8, 7, 9], "rating": [1, 5, 3, 2], "date": days}
    found = bkit.load(table).take(slice(3)).describe().row(0)
    assert found[:13] == (3, 2, 2, 0.75, 1, 1.5, 2, 1, 1.5, 2, 1, 5, 3)
    assert found[13:] == (pytest.approx(np.std([1, 5, 3])), date(2020, 1, 1), date(2020, 1, 3))
    assert bkit.load(table, date=False).describe()["first date"][0] is None


def test_folds_test_each_rating_once_whatever_the_order_of_rows(ratings):
    folds = ratings.folds(5, seed=1)
    tests = pl.concat(test.frame for _, test in folds)
    assert tests.sort("user", "item").equals(ratings.frame.sort("user", "item"))
    for train, test in folds:
        assert len(train) + len(test) == len(ratings) and abs(len(test) - len(ratings) / 5) < 1
        assert train.frame.join(test.frame, ["user", "item"]).is_empty()
    again = ratings.take(slice(None, None, -1)).folds(5, seed=1)
    assert again[0][1].frame.reverse().equals(folds[0][1].frame)
    with pytest.raises(ValueError, match="n must be"):
        ratings.folds(1)


def test_a_split_by_date_keeps_days_whole(ratings, frame):
    train, test = ratings.time_split(0.2)
    assert train.t.max() < test.t.min() and len(test) / len(ratings) == pytest.approx(0.2, abs=0.01)
    for start in ("2004-06-01", date(2004, 6, 1)):
        later = frame.filter(pl.col("date") >= date(2004, 6, 1))
        assert ratings.time_split(start)[1].frame.equals(later)
    one_day = bkit.load(frame.with_columns(date=date(2020, 1, 1)))
    for these, start in ((ratings, "2030-01-01"), (ratings, 0), (one_day, 0.2)):
        with pytest.raises(ValueError, match="leaves a side empty"):
            these.time_split(start)
    with pytest.raises(ValueError, match="no dates"):
        bkit.load(frame.drop("date")).time_split()


@pytest.mark.parametrize("by", ["user support", "film support", "genre", "date", "fold"])
def test_each_slice_scores_as_it_would_by_hand(frame, by):
    genres = pl.when(pl.col("item") % 2 == 0).then(pl.lit("Comedy | War|War|"))  # as typed by hand
    folds = bkit.load(frame.with_columns(genres=genres)).folds(2)
    table = bkit.compare(MODELS, folds, metrics=("mae", "rmse"), by=by)
    errors = {}
    for k, (train, test) in enumerate(folds):
        predicted = MODELS["SVD"].fit(train, seed=k).predict(test)
        for (user, item, r, day), p in zip(test.frame.rows(), predicted, strict=True):
            n = len(train.frame.filter(**{"user": user} if "user" in by else {"item": item}))
            support = "0" if not n else "1–2" if n < 3 else "3–9" if n < 10 else "10–29"
            genre = ["unknown"] if item % 2 else ["Comedy", "War"]
            for key in {"genre": genre, "date": [f"{day:%Y-%m}"], "fold": [k]}.get(by, [support]):
                errors.setdefault(key, []).append(p - r)
    rows = table.filter(model="SVD").select(by, "mae", "rmse", "ratings").rows()
    assert {row[0] for row in rows} == set(errors)
    for key, *scores in rows:
        e = np.array(errors[key])
        assert scores == pytest.approx([np.abs(e).mean(), np.sqrt((e**2).mean()), len(e)])
    gaps = table["mae"][1::2] - table["mae"][::2]
    assert table["difference"][1::2].to_list() == pytest.approx(gaps.to_list())


def test_slices_without_dates_genres_or_enough_users(frame):
    split = bkit.load(frame.drop("date")).prize_split()
    for by in ("date", "genre"):
        table = bkit.compare(MODELS, split, by=by)
        assert set(table[by]) == {"unknown"}
        assert table.drop(by, "ratings").equals(bkit.compare(MODELS, split))
    truth = split.test.frame.with_columns(first=pl.col("user") == split.test.frame["user"][0])
    table = bkit.score({"three": np.full(len(truth), 3)}, truth, by="first")
    assert table["low"].to_list() == [0, None]
    for wrong in ({"by": "age"}, {"metrics": "mse"}, {"metrics": ()}):
        with pytest.raises(ValueError, match="must be one of"):
            bkit.compare(MODELS, split, **wrong)


def test_grouping_many_users_keeps_the_interval():
    rng = np.random.default_rng(0)
    truth = pl.DataFrame({"user": np.arange(40_000) // 2, "rating": 0.0})
    error = rng.random(20_000).repeat(2)
    table = bkit.score({"a": 0 * error, "b": error}, truth, metrics="mae")
    width = 2 * 1.96 * error.std() / 20_000**0.5
    assert table["high"][1] - table["low"][1] == pytest.approx(width, rel=0.08)


@pytest.mark.parametrize("by", [None, "fold"])
def test_a_sweep_goes_on_past_a_model_that_fails(ratings, by):
    sweep = {x: bkit.svd(4).using(rate_scale=x) for x in (1000, 1, 0.5)}
    table = bkit.compare(sweep, ratings.folds(2), by=by)
    assert "Lower the rate_scale" in table["error"][0] and table["rmse"][0] is None
    alone = bkit.compare({"1": bkit.svd(4), "0.5": sweep[0.5]}, ratings.folds(2), by=by)
    assert table.drop_nulls("rmse").drop("error").equals(alone)
    with pytest.raises(FloatingPointError):
        bkit.compare(sweep, ratings.folds(2), against="1000")


def test_rate_scale_multiplies_the_tuned_rates_only():
    usual = bkit.svd(4).settings(1000)["rate"]
    scaled = bkit.svd(4).using(rate_scale=2, rate={"user_bias": 0.1}).settings(1000)["rate"]
    assert scaled == {name: 2 * rate for name, rate in usual.items()} | {"user_bias": 0.1}


OVERFITS = bkit.svd(16).using(penalty=0, shrinkage=0, epochs=80)


@pytest.mark.parametrize(
    "model", [OVERFITS, bkit.baseline().then(OVERFITS), bkit.SimuFctr(4), bkit.UserBias()], ids=repr
)
def test_validation_keeps_the_best_epoch_and_changes_no_step(model, ratings, tmp_path):
    train, valid = ratings.random_split(0.3)
    fit = model.fit(train, validation=valid)
    assert fit.history.columns == ["epoch", "rmse", "validation"]
    assert fit.rmse(valid) == pytest.approx(fit.history["validation"].min())
    assert fit.history["validation"][-1] == pytest.approx(model.fit(train).rmse(valid))
    fit.save(tmp_path / "fit")
    assert bkit.load_fit(tmp_path / "fit").history.equals(fit.history)


def test_patience_stops_training_and_misuse_is_refused(ratings, split):
    train, valid = ratings.random_split(0.3)
    history = OVERFITS.fit(train, validation=valid, patience=3).history
    assert len(history) == history["validation"].arg_min() + 4 < 80
    with pytest.raises(ValueError, match="also training ratings"):
        OVERFITS.fit(split, validation=split.probe)
    with pytest.raises(TypeError, match="no epochs"):
        bkit.KNN().fit(train, validation=valid)
    with pytest.raises(ValueError, match="without validation"):
        OVERFITS.fit(train, patience=3)
