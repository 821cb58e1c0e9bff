"""The least-squares, regression and asymmetric families against plain statements of them."""

import numpy as np
import polars as pl
import pytest
import shapes
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit.core.task import Task
from bkit.models import nsvd as asymmetric
from bkit.models.least_squares import als, regression
from bkit.models.scored import Scored, score
from bkit.models.similarity.measures import Similarity

EFFECTS = bkit.GlobalEffects(2)
CONTRACT = [
    bkit.SimuFctr(4),
    bkit.NNMF(4),
    bkit.LassoNNMF(4),
    bkit.IncFctr(4),
    bkit.SimuFctr(4).then(bkit.GaussFctr(item_epochs=1)),
    bkit.NNMF(4).then(bkit.Adaptive()),
    bkit.NSVD2(4),
    EFFECTS.then(bkit.Sigmoid1(4)),
    bkit.Sigmoid2(4),
    EFFECTS.then(bkit.Regression("STRESS", 4)),
    EFFECTS.then(bkit.Regression("BIN-SVD3-USER", 64)),
    bkit.BinarySVD(4),
    bkit.Imputed(bkit.SimuFctr(4), bkit.NNMF(3), probe=False),
]


@pytest.fixture(scope="module")
def task(split):
    return Task.of(split)


def dense(data, rows, y):
    matrix = np.zeros((data.n_users, data.n_items))
    matrix[rows.u, rows.i] = y
    return matrix


def regression_of(data, u, q, y):
    """User u's design matrix, with a column for the bias, and targets."""
    mine = data.u == u
    return np.c_[np.ones(mine.sum()), q[data.i[mine], 1:]], y[mine] - q[data.i[mine], 0]


def ridge(x, y, penalty, weight=1):
    diagonal = np.diag([als.BIAS_PENALTY] + [penalty] * (x.shape[1] - 1))
    return np.linalg.solve(x.T * weight @ x + diagonal, x.T * weight @ y)


@pytest.mark.parametrize("family", [bkit.SimuFctr, bkit.NNMF, bkit.LassoNNMF])
def test_alternating_ends_where_neither_side_can_improve(task, family):
    model, data = family(3, epochs=400, penalty=1), task.data
    chain = model.train(task)
    found, e = chain.stages[0], dense(data, data, chain.residuals)
    for x, other, errors, n in (
        (found.p, found.q, e, data.user_support),
        (found.q, found.p, e.T, data.item_support),
    ):
        x, errors, n = x[:-1], errors[:-1], n[:-1]  # the stranger is not fitted
        np.testing.assert_allclose(errors.sum(axis=1), als.BIAS_PENALTY * x[:, 0], atol=0.01)
        penalty = (model.penalty + model.growth * n)[:, None] * x[:, 1:] + model.solver.lasso
        downhill, free = errors @ other[:, 1:] - penalty, x[:, 1:] > model.floor
        assert free.any() and x[:, 1:].min() >= model.floor
        assert np.abs(downhill[free]).max() < 0.01 and downhill.max() < 0.01


def test_incfctr_fits_each_factor_to_the_shrunk_remainder(task):
    model, data = bkit.IncFctr(2, penalty=1), task.data
    chain = model.train(task)
    p, q = chain.stages[0].p[data.u, 2], chain.stages[0].q[:, 2]
    n = np.minimum(data.user_support[data.u], data.item_support[data.i])
    y = (chain.residuals + p * q[data.i]) * n / (n + 2 * model.shrinkage)
    top, bottom = (np.bincount(data.i, v, data.n_items) for v in (y * p, p * p))
    assert np.abs(q).max() > 0.1
    np.testing.assert_allclose(q, top / (bottom + 1 + model.growth * data.item_support), atol=1e-5)


def test_gaussfctr_is_em(task):
    first, data = bkit.SimuFctr(3, penalty=2, growth=0), task.data
    old, refitted = first.then(bkit.GaussFctr(2, noise=0.5)).train(task).stages
    users = [regression_of(data, u, old.q, data.r - data.mean) for u in range(data.n_users - 1)]
    m, s = np.zeros(4), np.diag(0.5 / np.array([als.BIAS_PENALTY, 2, 2, 2]))
    for _ in range(3):
        c = [np.linalg.inv(np.linalg.inv(s) + x.T @ x / 0.5) for x, _ in users]
        p = [
            cu @ (np.linalg.solve(s, m) + x.T @ y / 0.5)
            for cu, (x, y) in zip(c, users, strict=True)
        ]
        m, s = np.mean(p, axis=0), np.mean(c, axis=0) + np.cov(np.transpose(p), bias=True)
    np.testing.assert_allclose(refitted.new.p[:-1], p, atol=1e-4)


@pytest.mark.parametrize("kind", ["mse", "corr", "support", "naive support", "edit"])
def test_adaptive_factors_are_a_weighted_refit(task, kind, monkeypatch):
    monkeypatch.setattr(bkit.models.least_squares.adaptive, "SWEEPS", 200)
    stage, data, rows = bkit.Adaptive(Similarity(kind), 0.8, 300), task.data, task.data.pairs
    chain = bkit.SimuFctr(3, penalty=2, growth=0).then(stage).train(task)
    q, y = chain.stages[0].q, data.r - data.mean
    s = stage.similarity.of(data, y).rows(np.arange(data.n_items))
    for u, i, t, found in list(zip(rows.u, rows.i, rows.t, chain.predict(rows), strict=True))[::20]:
        similar = s[i, data.i[data.u == u]] + 1e-30
        w = (0.2 + 0.8 * similar / similar.mean()) * np.exp(-abs(t - data.t[data.u == u]) / 300)
        p = ridge(*regression_of(data, u, q, y), 2, w / w.mean())
        assert found == pytest.approx(data.mean + q[i, 0] + p[0] + p[1:] @ q[i, 1:], abs=1e-3)


@pytest.mark.parametrize("stage", [bkit.Adaptive(), bkit.GaussFctr()])
def test_a_refit_needs_factors_before_it(ratings, stage):
    for model in (stage, EFFECTS.then(stage)):
        with pytest.raises(TypeError, match="must follow"):
            model.fit(ratings)


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_new_user_gets_the_factors_of_their_twin(ratings, adaptive):
    model = bkit.SimuFctr(3, epochs=100)
    fit = (model.then(bkit.Adaptive()) if adaptive else model).fit(ratings)
    theirs = ratings.frame.filter(user=103)
    twin = fit.with_user(1, theirs.drop("user")).predict(theirs.with_columns(user=1))
    np.testing.assert_allclose(twin, fit.predict(theirs), atol=0.01)


def test_singular_vectors_match_lapack(task):
    rows, y = regression.binary(task.data)
    u, s, vt = np.linalg.svd(dense(task.data, rows, y))
    us, vs = regression.singular_vectors(task, rows, y, 3, rounds=40)
    np.testing.assert_allclose(abs(us), abs(u[:, :3] * s[:3]), atol=1e-3)
    np.testing.assert_allclose(abs(vs), abs(vt[:3].T * s[:3]), atol=1e-3)


@pytest.mark.parametrize("vectors", regression.PENALTIES)
def test_a_regression_leaves_errors_that_balance_its_penalty(task, vectors):
    chain = EFFECTS.then(bkit.Regression(vectors, 3, penalty=2)).train(task)
    p, q, e = chain.stages[1].p, chain.stages[1].q, dense(task.data, task.data, chain.residuals)
    x, slope = (q, e.T @ p) if vectors.endswith("USER") else (p, e @ q)
    assert abs(x[:, 1:]).max() > 0.05
    np.testing.assert_allclose(slope[:, 1:], 2 * x[:, 1:], atol=1e-3)


@given(st.integers(0, 999))
def test_majorising_never_raises_the_stress(seed):
    rng = np.random.default_rng(seed)
    x, marks = rng.normal(size=(9, 3)), rng.normal(size=(5, 3))
    distance, weight = rng.uniform(0, 3, (9, 5)), rng.integers(0, 4, (9, 5))
    before, after = (
        (weight * (np.linalg.norm(at[:, None] - marks, axis=2) - distance) ** 2).sum(axis=1)
        for at in (x, regression.majorise(x, marks, distance, weight))
    )
    assert (after <= before + 1e-9).all() and after.sum() < before.sum()


def test_binary_factors_never_see_a_rating(frame):
    q = [
        bkit.BinarySVD(3).fit(bkit.load(f)).chain.stages[0].item_vectors
        for f in (frame, frame.with_columns(pl.col("rating").reverse()))
    ]
    np.testing.assert_array_equal(*q)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("sigmoid", [False, True])
def test_an_asymmetric_step_follows_the_gradient(tied, sigmoid):
    rng, scores, rate = np.random.default_rng(0), np.int8([5, 0, 2, 3]), np.float32(3e-4)
    y, q, x, c, w = (np.float32(rng.normal(0, 0.6, n)) for n in (4, (4, 3), (4, 3), 3, 6))
    bu, bi = np.zeros(1, np.float32), np.zeros(4, np.float32)
    x, w = q if tied else x, w if sigmoid else np.ones(6, np.float32)

    def loss():
        total = 0
        for i in np.flatnonzero(scores):
            s = c + w[np.where(np.arange(4) == i, 0, scores)] @ x.astype(float) / 2
            total += (y[i] - bu[0] - bi[i] - q[i] @ (np.tanh(s) if sigmoid else s)) ** 2 / 2
        return total

    def downhill(array, index):
        old, losses = array[index], []
        for step in (-0.01, 0.01, 0):
            array[index] = old + step
            losses.append(loss())
        return (losses[0] - losses[1]) / 0.02

    paces = [(bu, 1), (bi, 1), (q, 1), (x, 1), (c, sigmoid / 4), (w, sigmoid / 2)]
    wanted = [[pace * downhill(a, k) for k in np.ndindex(a.shape)] for a, pace in paces]
    before = [a.copy() for a, _ in paces]
    rated = Scored(np.array([0, 4]), np.arange(4, dtype=np.int32), y, scores)
    asymmetric._epoch(np.array([0]), *rated, bu, bi, q, x, c, w, sigmoid, rate, np.float32(0))
    for (after, _), old, slope in zip(paces, before, wanted, strict=True):
        np.testing.assert_allclose((after - old).ravel() / rate, slope, atol=0.01)


def test_nsvd2_sums_its_own_film_vectors(task):
    found, n = bkit.NSVD2(3).train(task).stages[0], dense(task.data, *regression.binary(task.data))
    expected = n @ found.item_vectors / np.sqrt(n.sum(axis=1, keepdims=True).clip(1))
    np.testing.assert_allclose(found.p[:, 1:], expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        bkit.NSVD2(rate=50),
        bkit.Sigmoid1(rate=1, penalty=900),
        bkit.GaussianRBM(rate=1e7, penalty=0),
    ],
)
@pytest.mark.parametrize("shape", [shapes.survey, shapes.counts])
def test_the_rate_advised_after_divergence_works(shape, model):
    with pytest.raises(FloatingPointError, match="use rate=") as error:
        model.fit(shape())
    advised = model.using(rate=float(str(error.value).rpartition("=")[2]))
    assert advised.fit(shape()).rmse(shape()) < shape().r.std()


def test_a_stray_rating_does_not_stretch_the_scores():
    data = Task.of(shapes.one_typo()).data
    stars = (data.r * data.unit).clip(max=5)
    np.testing.assert_array_equal(score(data), np.round(1 + (stars - 0.5) / 4.5 * 4))


@pytest.mark.parametrize("model", [bkit.NNMF(), bkit.LassoNNMF()])
def test_without_negative_factors_a_stranger_is_still_average(model, ratings):
    fit = model.fit(ratings)
    for side in ("user", "item"):
        unknown = fit.predict(ratings.pairs.with_columns(**{side: pl.lit(-1)}), clip=False)
        assert unknown.mean() == pytest.approx(fit.mean, abs=0.03)


def test_five_stars_are_their_own_scores(task):
    np.testing.assert_allclose(score(task.data), task.data.r * task.data.unit, atol=1e-5)


def test_imputing_is_training_on_the_teachers_predictions(split):
    student, teacher = bkit.GlobalEffects(2), bkit.SimuFctr(3)
    filled = split.qualifying.with_columns(rating=teacher.fit(split).predict(split.qualifying))
    for probe, real in ((True, split.known), (False, split.train)):
        expected = student.fit(bkit.load(pl.concat([real.frame, filled], how="diagonal")))
        found = bkit.Imputed(student, teacher, probe).fit(split)
        np.testing.assert_allclose(
            found.predict(split.test), expected.predict(split.test), atol=1e-4
        )


def test_without_pairs_there_is_nothing_to_impute():
    ratings, student = bkit.load(made_up(seed=1).drop("date")), bkit.SimuFctr(3)
    found = bkit.Imputed(student, bkit.NNMF(3)).fit(ratings)
    np.testing.assert_array_equal(found.predict(ratings), student.fit(ratings).predict(ratings))


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: bkit.SimuFctr(0), "factors"),
        (lambda: bkit.NNMF(penalty=0), "penalty"),
        (lambda: bkit.Regression("ICA"), "vectors"),
        (lambda: bkit.Adaptive(focus=2), "focus"),
        (lambda: bkit.Adaptive("mse"), "similarity"),
        (lambda: bkit.RBM(decay=float("nan")), "decay"),
        (lambda: bkit.Imputed(bkit.NNMF(), "blend"), "teacher"),
    ],
)
def test_bad_settings_are_refused_by_name(make, name):
    with pytest.raises((ValueError, TypeError), match=name):
        make()
