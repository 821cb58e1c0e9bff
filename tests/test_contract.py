"""What every model promises. A test module joins by listing its models in CONTRACT."""

import pickle
import tracemalloc
from datetime import date
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import shapes

import bkit
from bkit.core.stages import Chain
from bkit.core.task import Task
from bkit.support.arrays import rms

FILES = sorted(Path(__file__).parent.glob("test_*.py"))
MODULES = [path.stem for path in FILES if "\nCONTRACT = " in path.read_text("utf-8")]
MODELS = [model for name in MODULES for model in import_module(name).CONTRACT]

EFFECTS = bkit.GlobalEffects()
# Each family with its default settings. Those in the second list have no bias for the user, so
# they have only to keep up with the mean where that is worse than the baseline.
WITH_BIASES = [
    *(make(20) for make in (bkit.svd, bkit.asymmetric_svd, bkit.svdpp, bkit.svdpp3)),
    bkit.integrated(20),
    bkit.baseline() + bkit.GlobalNgbr(20),
    EFFECTS,
    *(make() for make in (bkit.SimuFctr, bkit.NNMF, bkit.LassoNNMF, bkit.IncFctr)),
    *(make() for make in (bkit.NSVD2, bkit.Sigmoid1, bkit.Sigmoid2, bkit.bayesian)),
    bkit.SimuFctr().then(bkit.GaussFctr()),
    bkit.NNMF().then(bkit.Adaptive()),
    *(EFFECTS.then(make()) for make in (bkit.Regression, bkit.RBM, bkit.GaussianRBM, bkit.KNN)),
    *(EFFECTS.then(make()) for make in (bkit.JointKNN, bkit.SameDay, bkit.SimilarRecent)),
    *(EFFECTS.then(bkit.KNN(30, bkit.Similarity(kind))) for kind in ("support", "naive support")),
    EFFECTS.then(bkit.KNN(30, bkit.Similarity("mse", power=10))),
    *(EFFECTS.then(bkit.Regression(name)) for name in ("BIN-SVD3", "BIN-SVD3-USER")),
    bkit.blend([bkit.baseline(), bkit.SimuFctr()]),
]
WITHOUT = [bkit.BinarySVD(), bkit.RBM(), bkit.GaussianRBM()]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: repr(model)[:70])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def fit(model, split, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        return model.fit(split)


def is_blind(model):
    """Does it see only who rated what? In the made-up ratings, that is pure chance."""
    return isinstance(model, bkit.BinarySVD)


def test_a_model_is_an_immutable_value(model):
    twin = pickle.loads(pickle.dumps(model))
    assert (twin, hash(twin), repr(twin)) == (model, hash(model), repr(model))
    with pytest.raises(AttributeError):
        setattr(model, next(iter(vars(model)), "setting"), 1)


def test_it_beats_the_mean_and_stays_on_the_scale(fit, split):
    predictions = fit.predict(split.hidden)
    assert predictions.min() >= 1 and predictions.max() <= 5
    share = fit.rmse(split.hidden) / rms(split.hidden.r - fit.mean)
    assert share == pytest.approx(1, abs=0.01) if is_blind(fit.model) else share < 0.8
    assert fit.n_parameters >= split.known.n_users + split.known.n_items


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


@pytest.mark.parametrize("year", [1900, 2004, 2030])
def test_with_a_stranger_the_known_side_decides(fit, split, year):
    nobody = {"user": -1, "item": -1, "date": date(year, 1, 1)}
    assert fit.predict(pl.DataFrame([nobody]))[0] == pytest.approx(fit.mean, abs=0.2)
    for side in ("user", "item"):
        means = split.known.frame.group_by(side).agg(pl.col("rating").mean())
        pairs = means.with_columns(**{name: nobody[name] for name in nobody if name != side})
        expected = fit.mean if is_blind(fit.model) else means["rating"].to_numpy()
        assert rms(fit.predict(pairs, clip=False) - expected) < 0.75 * means["rating"].std()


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
    top = fit.recommend(103, 5, day, by="rating")
    assert set(top["item"]) <= set(unrated)
    np.testing.assert_allclose(top["prediction"], np.sort(scores)[::-1][:5], atol=1e-5)
    top = fit.recommend(103, 5, day)
    assert top["because"].is_in(known.filter(user=103)["item"].cast(str).implode()).all()
    expected = scores[[unrated.index(item) for item in top["item"]]]
    np.testing.assert_allclose(top["prediction"], expected, atol=1e-5)


def test_four_users_are_enough_to_fit(model, frame):
    tiny = bkit.load(frame.filter(pl.col("user") < 112, pl.col("item") < 100))
    fit = model.fit(tiny)
    assert fit.rmse(tiny) < (1.001 if is_blind(model) else 0.97) * tiny.r.std()
    np.testing.assert_allclose(fit.predict(frame[:50], clip=False), 3, atol=2.5)


@pytest.mark.parametrize("model", WITH_BIASES + WITHOUT, ids=lambda model: repr(model)[-70:])
@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_defaults_keep_up_with_the_baseline_on_any_shape(shape, model):
    train, test = shape().random_split(0.25)
    if model.needs_dates and not train.dated:
        pytest.skip("undated")
    ours, theirs = (m.fit(train).predict(test) - test.r for m in (model, bkit.baseline()))
    if model in WITHOUT:
        theirs = max(theirs, train.r.mean() - test.r, key=rms)
    excess = ours**2 - (1.02 * theirs) ** 2
    assert excess.mean() < 1.96 * excess.std() / len(excess) ** 0.5


@pytest.fixture(scope="module")
def large():
    return bkit.simulate(400_000).prize_split()


@pytest.mark.parametrize(
    "model",
    [
        *(m for m in WITH_BIASES + WITHOUT if not isinstance(m.last, bkit.GaussFctr)),
        bkit.SimuFctr(128, epochs=1).then(bkit.GaussFctr()),  # the size that it allows for
        bkit.KNN(by="user"),
        bkit.Regression("STRESS"),
        bkit.Regression("BIN-SVD3-USER"),
    ],
    ids=lambda model: repr(model)[-70:],
)
def test_the_memory_estimate_is_near_the_measured_peak(model, large, split, monkeypatch):
    monkeypatch.setattr(bkit.support.parallel, "cores", lambda: 1)
    model = model.using(epochs=2) if hasattr(model.last, "epochs") else model
    model.fit(split)  # so that compiling is not counted
    task = Task.of(large)
    parent = model.parent.train(task) if model.parent else Chain(task.data, task.data.mean)
    tracemalloc.start()  # it sees numba's arrays too
    try:
        model.last.learn(task, parent)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    members = getattr(model, "members", ())  # a blend leaves each to answer for itself
    estimate = model.last.memory(task.data) + max((m.memory(task.data) for m in members), default=0)
    assert 0.9 * peak - 1e5 <= estimate <= 2.5 * peak
