from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import lsq_linear
from test_similarity import dense, plain_similarity

import bkit
from bkit import KNN, GlobalEffects, JointKNN, SameDay, Similarity, SimilarRecent
from bkit.models.knn import joint
from bkit.models.knn import weighted as knn
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.sparse import Lists

BASE = GlobalEffects(2)
STAGES = [
    KNN(),
    KNN(None, Similarity("mse", power=10), "user", threshold=0.01),
    JointKNN(),
    JointKNN(10, by="user"),
    JointKNN(10, Similarity("factors"), "user"),
    JointKNN(10, weights="slow"),
    JointKNN(10, Similarity("support"), weights="binary"),
    JointKNN(10, source=GlobalEffects()),
    SameDay(),
    SimilarRecent(),
]
CONTRACT = [BASE.then(stage) for stage in (*STAGES, KNN(5, Similarity("edit")))]
PEARSON = Similarity("pearson", 3)
LECTURE = """1.3..5..5.4.
             ..54..4..213
             24.12.3.435.
             .24.5..4..2.
             ..4342....25
             1.3.3..2..4."""


@pytest.fixture(scope="module")
def small():
    return bkit.load(made_up(22, 16, 0.7, seed=2))  # no two similarities are tied


@pytest.fixture(params=[True, False], ids=["stored", "on demand"])
def either_way(request, monkeypatch):
    for module in (knn, joint, bkit.models.knn.corrections):
        monkeypatch.setattr(module, "stored_bytes", lambda *sizes: request.param)


def added(model, ratings, by="item"):
    """What the last stage adds for every pair, and the residuals: both are items by raters."""
    chain = model.fit(ratings).chain
    data, parent = chain.data, replace(chain, stages=chain.stages[:-1])
    i, u = np.indices((data.n_items, data.n_users), np.int32).reshape(2, -1)
    rows = Rows(u, i, np.zeros_like(u))
    table = (chain.predict(rows) - parent.predict(rows)).reshape(data.n_items, -1)
    return table if by == "item" else table.T, dense(data, parent.residuals, by)


def plain_knn(res, s, k, weigh, threshold=0):
    table = np.zeros(res.shape)
    for i, u in np.ndindex(res.shape):
        rated = [j for j in np.argsort(-s[i], kind="stable") if j != i and not np.isnan(res[j, u])]
        if near := [j for j in rated[:k] if s[i, j] > threshold]:
            table[i, u] = weigh(i, near) @ res[near, u]
    return table


def plain_solve(a, b):
    root = np.linalg.cholesky(a)
    return lsq_linear(root.T, np.linalg.solve(root, b), (0, 1), "bvls").x


def test_the_lectures_example():
    cells = [(user, film, float(r)) for film, line in enumerate(LECTURE.split(), 1)
             for user, r in enumerate(line, 1) if r != "."]  # fmt: skip
    fit = KNN(2, damping=0).fit(
        bkit.load(pl.DataFrame(cells, ["user", "item", "rating"], orient="row"))
    )
    (stage,) = fit.chain.stages
    stage.table.matrix[0] = [0, 0, 0.2, 0, 0, 0.3, 0]  # as the lecture states them
    assert fit.predict(pl.DataFrame({"user": [5], "item": [1]})) == pytest.approx([2.6])


@pytest.mark.parametrize("by", ["item", "user"])
@pytest.mark.parametrize(("k", "threshold"), [(3, 0), (None, 0.2), (2, 0.2)])
def test_the_weighted_average(small, either_way, by, k, threshold):
    ours, res = added(BASE.then(KNN(k, PEARSON, by, threshold, damping=0)), small, by)
    s = plain_similarity(res, "pearson", 3)
    expected = plain_knn(res, s, k, lambda i, near: s[i, near] / s[i, near].sum(), threshold)
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_damping_is_a_share_of_the_typical_total(small):
    ours, res = added(BASE.then(KNN(3, PEARSON, damping=0.5)), small)
    s = plain_similarity(res, "pearson", 3)
    totals = plain_knn(res * 0 + 1, s, 3, lambda i, near: s[i, near]).T[~np.isnan(res.T)]
    sample = totals[:: len(totals) // 200 + 1]
    extra = 0.5 * np.median(sample[sample > 0])
    expected = plain_knn(res, s, 3, lambda i, near: s[i, near] / (s[i, near].sum() + extra))
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def shrunk_products(x, prior=None):
    rated = (~np.isnan(x)).astype(float)
    n, xy = rated @ rated.T, np.nan_to_num(x) @ np.nan_to_num(x).T
    if prior is None:
        with np.errstate(invalid="ignore"):
            phi = np.corrcoef(np.pad(rated, ((0, 0), (0, 1))))
        m = n.clip(1)
        prior = np.minimum(np.nan_to_num(phi).clip(0) ** 2, xy.clip(0) / m + 3 / m**0.5)
    return (xy + 20 * prior) / (n + 20)


@pytest.mark.parametrize("by", ["item", "user"])
@pytest.mark.parametrize("weights", ["residuals", "binary", "slow"])
def test_joint_weights(small, either_way, by, weights):
    model = JointKNN(4, PEARSON, by, weights=weights, shrinkage=20, ridge=0.05)
    ours, res = added(BASE.then(model), small, by)
    x, rated = res / np.sqrt(np.nanmean(res**2)), ~np.isnan(res)
    ridge = 0.05 * np.eye(len(x))

    def weigh(i, near):
        if weights == "slow":
            a = shrunk_products(x - x[i], 1 + np.eye(len(x))) + ridge
            w = plain_solve(a[np.ix_(near, near)], np.ones(len(near)))
            return w / (w.sum() + joint.DOUBT)
        unit = rated / np.sqrt(rated.sum(1, keepdims=True).clip(1))
        a = (unit @ unit.T if weights == "binary" else shrunk_products(x)) + ridge
        return plain_solve(a[np.ix_(near, near)], a[i, near])

    expected = plain_knn(res, plain_similarity(res, "pearson", 3), 4, weigh)
    np.testing.assert_allclose(ours, expected, atol=2e-3)


@given(st.integers(0, 99), st.integers(1, 40))
def test_local_sums_over_several_blocks_with_zeros_and_padding(ratings, seed, size):
    data, rng = Data.of(ratings), np.random.default_rng(seed)
    values = rng.integers(-1, 2, len(data)).astype(np.float32)  # a third are exactly 0
    x, rated = np.zeros((2, data.n_items, data.n_users))  # the last row serves the padding
    x[data.i, data.u], rated[data.i, data.u] = values, 1
    items = rng.integers(-1, data.n_items - 1, (3, size), np.int32)
    n, xy = np.zeros((2, 3, size, size), np.float32)
    joint._local_sums(Lists.of(data, values, "user"), data.n_users, items, n, xy)
    np.testing.assert_array_equal(n, rated[items] @ rated[items].mT)
    np.testing.assert_allclose(xy, x[items] @ x[items].mT, atol=1e-6)


def test_slow_knn_consults_the_busiest_raters(ratings, monkeypatch):
    chain = BASE.then(JointKNN(weights="slow", shrinkage=20)).fit(ratings).chain
    x = dense(chain.data, replace(chain, stages=chain.stages[:-1]).residuals)
    x, busy = x / np.sqrt(np.nanmean(x**2)), chain.data.user_support * ~np.isnan(x[0])
    least = np.sort(busy)[-10]
    weigher = chain.stages[-1].weigher._replace(most=(busy >= least).sum())
    assert weigher.most < np.count_nonzero(busy)
    expected = shrunk_products((x - x[0])[:, busy >= least], 1 + np.eye(len(x)))
    items = np.int32([[3, 1, 2, 0], [2, 5, 3, 0], [4, 1, 6, 0]])
    for held in (1, 10**6):  # one query at a time, and all together
        monkeypatch.setattr(joint, "MOST_LAID", held)
        for a, near in zip(weigher.products(items), items[:, :-1], strict=True):
            np.testing.assert_allclose(a[:-1, :-1], expected[np.ix_(near, near)], atol=1e-4)


def test_a_row_is_worked_out_once_for_many_costly_queries(ratings, monkeypatch):
    data, calls, seen = BASE.fit(ratings).chain.data, [], []
    table = PEARSON.of(data, data.r)
    monkeypatch.setattr(type(table), "work", lambda _, i: (np.full(len(i), 1e9), None))
    monkeypatch.setattr(type(table), "rows", lambda _, i: calls.append(i))
    table.visit(np.zeros(500, np.int32), np.full(500, 1e7), lambda q, *_: seen.append(q), 1)
    assert len(calls) == 1 and len(seen) == 500


def test_weights_from_another_models_residuals(small):
    model = JointKNN(4, PEARSON, source=GlobalEffects(1), shrinkage=20, ridge=0)
    ours, res = added(BASE.then(model), small)
    lent = added(GlobalEffects(1).then(KNN()), small)[1]
    a = shrunk_products(lent / np.sqrt(np.nanmean(lent**2)))
    s = plain_similarity(lent, "pearson", 3)
    expected = plain_knn(res, s, 4, lambda i, near: plain_solve(a[np.ix_(near, near)], a[i, near]))
    np.testing.assert_allclose(ours, expected, atol=2e-3)


def test_weights_from_item_vectors(small, monkeypatch):
    q = np.random.default_rng(0).normal(size=(17, 3))
    monkeypatch.setattr(bkit.models.global_effects.Effects, "item_vectors", q, raising=False)
    model = JointKNN(4, PEARSON, weights="factors", source=GlobalEffects(1), ridge=0.5)
    ours, res = added(BASE.then(model), small)
    q = q / np.linalg.norm(q, axis=1, keepdims=True)
    a, s = q @ q.T + 0.5 * np.eye(17), plain_similarity(res, "pearson", 3)
    expected = plain_knn(res, s, 4, lambda i, near: plain_solve(a[np.ix_(near, near)], a[i, near]))
    np.testing.assert_allclose(ours, expected, atol=2e-3)


@given(arrays(np.float32, (1, 5, 5), elements=st.sampled_from([-1e6, -1, 0, 2**-70, 1, 1e6])))
def test_a_singular_or_indefinite_system_gives_bounded_weights(a):
    w = np.zeros((1, 4), np.float32)
    joint._solve(a + a.mT, np.array([4]), np.float32(0), w)
    assert ((w >= 0) & (w <= 1)).all()


@pytest.mark.parametrize("model", [SameDay(1, 2), SimilarRecent(1, 0.5, 0.01, PEARSON)], ids=repr)
def test_corrections_follow_the_report(small, either_way, model):
    chain = BASE.then(model).fit(small).chain
    data = chain.data
    s = plain_similarity(dense(data, data.r), "pearson", 3)
    expected = BASE.fit(small).chain.predict(data)
    for n, (u, i, t) in enumerate(zip(data.u, data.i, data.t, strict=True)):
        others = (data.u == u) & (data.i != i)
        r, days = data.r[others], np.abs(data.t[others] - t)
        w = (
            days == 0
            if type(model) is SameDay
            else s[i, data.i[others]] ** 2 * np.exp(-0.01 * days)
        )
        if w.any():
            m = np.average(r, weights=w)
            c = w.sum() * np.exp(-np.average((1.0846 * (r - m)) ** 2, weights=w))
            expected[n] = (model.beta * expected[n] + c * m) / (model.beta + c)
    np.testing.assert_allclose(chain.predict(data), expected, atol=1e-5)


@pytest.mark.parametrize("model", [SameDay(), SimilarRecent()], ids=repr)
def test_corrections_need_dates_but_no_residuals(frame, ratings, model, monkeypatch):
    with pytest.raises(ValueError, match="needs dates"):
        model.fit(bkit.load(frame.drop("date")))
    monkeypatch.delattr(bkit.core.stages.Chain, "residuals")
    assert model.fit(ratings).predict(ratings).std() > 0


@pytest.mark.parametrize("stage", STAGES, ids=repr)
def test_a_twin_added_later_is_predicted_like_the_original(frame, ratings, stage):
    fit, own = BASE.then(stage).fit(ratings), frame.filter(user=103)
    unrated = frame.filter(~pl.col("item").is_in(own["item"].implode())).unique("item")
    asked = unrated.select("item").with_columns(user=103, date=own["date"][0])
    base, before = BASE.fit(ratings).predict(asked), fit.predict(asked)
    grown = fit.with_user(1, own.drop("user"))
    twin = grown.predict(asked.with_columns(user=1))
    assert np.abs(twin - before).max() < 0.1 * np.abs(base - before).max() + 1e-6
    np.testing.assert_array_equal(grown.predict(asked), before)
    total = grown.explain(1, asked["item"][0], own["date"][0])["value"].sum()
    assert np.clip(total, 1, 5) == pytest.approx(twin[0], abs=1e-5)


@pytest.mark.parametrize("stage", [KNN(5), JointKNN(5), SimilarRecent(theta=0)], ids=repr)
def test_an_explanation_names_the_users_other_films(frame, ratings, stage):
    own = frame.filter(user=103)["item"].cast(str).to_list()
    terms = stage.fit(ratings).explain(103, int(own[0]), date(2004, 1, 1))["term"][1:]
    named = {term.split(": ")[1] for term in terms}
    assert named and named <= set(own[1:])


def test_the_defaults_help_on_a_small_dense_survey():
    train, test = bkit.load(made_up(30, 20, 0.9)).random_split(0.2)
    for stage in (KNN(), JointKNN()):
        assert BASE.then(stage).fit(train).rmse(test) < BASE.fit(train).rmse(test) - 0.05


def test_similar_films(ratings):
    fit = KNN(similarity=PEARSON).fit(ratings)
    data = fit.chain.data
    best = np.sort(plain_similarity(dense(data, data.r), "pearson", 3)[1])[::-1][:3]
    np.testing.assert_allclose(fit.similar(7, 3, by="rating")["similarity"], best, atol=1e-5)
    with pytest.raises(TypeError, match="no notion of similar films"):
        KNN(by="user").fit(ratings).similar(7)


@pytest.mark.parametrize("model", [KNN(by="user"), JointKNN(by="user")], ids=repr)
def test_many_users_never_get_a_matrix(model):
    u = np.arange(400_000)
    r = np.random.default_rng(0).integers(1, 6, len(u))
    ratings = bkit.load(pl.DataFrame({"user": u // 2, "item": u % 1000, "rating": r}))
    fit = model.fit(ratings)
    assert fit.chain.stages[0].table.matrix is None and model.memory(fit.chain.data) < 2e8
    assert fit.predict(ratings.pairs[:20]).std() > 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: KNN(0), "k must be"),
        (lambda: KNN(similarity="pearson"), "must be a bkit.Similarity"),
        (lambda: KNN(by="film"), "by must be"),
        (lambda: KNN(threshold=-1), "threshold must be"),
        (lambda: JointKNN(None), "k must be"),
        (lambda: JointKNN(5000), "from 1 to 1000"),
        (lambda: JointKNN(weights="factors"), "source must be a bkit model"),
        (lambda: JointKNN(by="user", source=BASE), 'by="item" only'),
        (lambda: SameDay(beta=0), "beta must be"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("kind", bkit.models.similarity.measures.SHRINKAGE)
@pytest.mark.parametrize("stage", [bkit.KNN, bkit.JointKNN])
def test_one_users_films_are_predicted_as_in_a_mixed_batch(stage, kind, bundled):
    ratings = bundled.sample_users(25)
    fit = bkit.GlobalEffects(2).then(stage(5, bkit.Similarity(kind))).fit(ratings)
    assert fit.chain.stages[1].table.matrix is None
    lightest = ratings.frame.group_by("user").len().sort("len", "user")["user"][0]
    theirs = ratings.films.select("item", user=lightest, date=ratings.frame["date"].max())
    mixed = pl.concat(
        [theirs, ratings.pairs.filter(pl.col("user") != lightest)[0]], how="diagonal_relaxed"
    )
    np.testing.assert_allclose(fit.predict(theirs), fit.predict(mixed)[:-1], atol=1e-5)
