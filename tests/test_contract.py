"""What every model promises. A test module joins by listing its models in CONTRACT."""

import pickle
from datetime import date
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bkit

FILES = sorted(Path(__file__).parent.glob("test_*.py"))
MODULES = [path.stem for path in FILES if "\nCONTRACT = " in path.read_text("utf-8")]
MODELS = [model for name in MODULES for model in import_module(name).CONTRACT]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: repr(model)[:70])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def fit(model, split, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        return model.fit(split)


def test_a_model_is_an_immutable_value(model):
    twin = pickle.loads(pickle.dumps(model))
    assert (twin, hash(twin), repr(twin)) == (model, hash(model), repr(model))
    with pytest.raises(AttributeError):
        setattr(model, next(iter(vars(model)), "setting"), 1)


def test_it_beats_the_mean_and_stays_on_the_scale(fit, split):
    predictions = fit.predict(split.hidden)
    assert predictions.min() >= 1 and predictions.max() <= 5
    assert fit.rmse(split.hidden) < split.hidden.r.std() + 0.02
    assert fit.n_parameters >= 0


def test_hidden_ratings_row_order_and_cores_have_no_say(model, fit, split, monkeypatch):
    hidden = pl.Series(split.part >= 2)
    frame = split.ratings.frame.with_columns(
        rating=pl.when(hidden).then(9 - pl.col("rating")).otherwise("rating")
    )
    order = np.random.default_rng(1).permutation(len(frame))
    monkeypatch.setattr(bkit.support.parallel, "cores", lambda: 1)
    other = model.fit(bkit.Split(bkit.load(frame[order]), split.part[order]))
    np.testing.assert_array_equal(other.predict(split.qualifying), fit.predict(split.qualifying))


def test_a_prediction_does_not_depend_on_its_batch(fit, split):
    pairs = split.qualifying.sample(25, seed=0, shuffle=True)
    alone = [fit.predict(pairs[n])[0] for n in range(len(pairs))]
    np.testing.assert_allclose(fit.predict(pairs), alone, atol=1e-5)
    assert fit.predict(pairs[:0]).shape == (0,)


def test_the_cache_gives_what_a_plain_fit_gives(model, fit, split):
    for _ in ("cold", "warm"):
        cached = bkit.predictions({"m": model}, split)["m"]
        np.testing.assert_allclose(cached, fit.predict(split.qualifying), atol=1e-5)


def test_strangers_get_a_sensible_prediction(fit):
    pairs = pl.DataFrame({"user": [-1, 100, -1, 100], "item": [7, -1, -1, 7]})
    for day in (date(1900, 1, 1), date(2004, 1, 1), date(2030, 1, 1)):
        predictions = fit.predict(pairs.with_columns(date=day), clip=False)
        assert np.abs(predictions - 3).max() < 3.5
    assert abs(fit.predict(pairs)[2] - fit.mean) < 0.75


def test_the_scale_does_not_matter(model, fit, split):
    frame = split.ratings.frame.with_columns(pl.col("rating") * 16)
    other = model.fit(bkit.Split(bkit.load(frame), split.part))
    np.testing.assert_allclose(other.predict(split.test) / 16, fit.predict(split.test), atol=1e-4)


def test_an_explanation_sums_to_the_prediction(fit, split):
    for pairs in (split.qualifying[0], split.train.pairs[5]):
        total = fit.explain(*pairs.row(0))["value"].sum()
        assert total == pytest.approx(fit.predict(pairs, clip=False)[0], abs=1e-4)


def test_recommendations_are_the_best_unrated_films(fit, split):
    known, day = split.known.frame, date(2004, 1, 1)
    unrated = sorted(set(known["item"]) - set(known.filter(user=103)["item"]))
    scores = fit.predict(pl.DataFrame({"item": unrated}).with_columns(user=103, date=day))
    top = fit.recommend(103, 5, day)
    assert set(top["item"]) <= set(unrated)
    np.testing.assert_allclose(top["prediction"], np.sort(scores)[::-1][:5], atol=1e-5)


def test_tiny_and_constant_ratings_fit(model, frame):
    tiny = frame.filter(pl.col("user") < 112, pl.col("item") < 100).with_columns(rating=4.0)
    predictions = model.fit(bkit.load(tiny)).predict(frame[:50], clip=False)
    np.testing.assert_allclose(predictions, 4, atol=1)
