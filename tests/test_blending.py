from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st

import bkit
from bkit.core.task import Task
from bkit.ensembles import ridge
from bkit.ensembles.weights import KINDS, Covariates
from bkit.ratings import splits

FILM, BOTH, ALL = (bkit.GlobalEffects(n) for n in (1, 2, 10))
PAIR = [FILM, ALL]
CONTRACT = [
    *(bkit.blend(PAIR, kind) for kind in KINDS),
    bkit.blend({"film": FILM, "all": ALL}, "support", refit=False),
    bkit.blend([bkit.blend(PAIR, "bins").then(BOTH), BOTH]),
]


class UserMean:
    def fit(self, ratings):
        self.means = ratings.frame.group_by("user").agg(pl.col("rating").mean())
        return self

    def predict(self, pairs):
        return pairs.join(self.means, on="user", how="left", maintain_order="left")["rating"]


def columns(n=400, s=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(3, 1, n)
    return {f"m{k}": 3 + 0.5 * (y - 3) + rng.normal(0, 0.2 + 0.1 * k, n) for k in range(s)}, y


def stack(predicted):
    return np.column_stack(list(predicted.values()))


@given(st.integers(0, 99), st.integers(1, 6), st.floats(1e-4, 1))
def test_ridge_matches_its_equation(seed, s, penalty):
    predicted, y = columns(s=s, seed=seed)
    x = stack(predicted) - stack(predicted).mean(axis=0)
    lam = penalty * y.var()
    w = np.linalg.solve(x.T @ x / len(y) + lam * np.eye(s), x.T @ y / len(y) + lam / s)
    mixed = bkit.mix(predicted, y, penalty)
    np.testing.assert_allclose(mixed.weights["weight"], w, atol=1e-8)
    np.testing.assert_allclose(mixed.predict(predicted), (y.mean() + x @ w).clip(y.min(), y.max()))


def test_the_usual_penalty_frees_a_needed_sign_and_tames_noise():
    rng = np.random.default_rng(0)
    y, shared = rng.normal(size=(2, 20_000))
    needed = bkit.mix({"noisy": y + shared, "noise": shared}, y)
    assert needed.penalty == pytest.approx(0.15 * (2 / 20_000) ** 0.5)
    np.testing.assert_allclose(needed.weights["weight"], [1, -1], atol=0.01)
    signal, noise = rng.normal(size=(2, 2000))
    many = pl.DataFrame(signal[:, None] + rng.normal(0, 0.1, (2000, 60)))
    r = signal + noise
    tuned, plain = (bkit.mix(many[:100], r[:100], p).predict(many) for p in (None, 0))
    assert np.std((tuned - r)[100:]) < 1.1 < 1.3 < np.std((plain - r)[100:])


@pytest.mark.parametrize("kind", KINDS[1:])
def test_local_coefficients_match_dense_ridge(split, kind):
    task = Task.of(split)
    z = Covariates.of(kind, task.rehearsal.data, task.probe.rows).matrix(task.probe.rows)
    rng = np.random.default_rng(0)
    x, left = rng.normal(size=(z.shape[0], 2)), rng.normal(size=z.shape[0])
    design = (z.toarray()[:, :, None] * x[:, None]).reshape(len(x), -1)
    dense = np.linalg.solve(design.T @ design + 10 * np.eye(design.shape[1]), design.T @ left)
    np.testing.assert_allclose(ridge._table(z, x, left, 10).ravel(), dense, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_kind_finds_the_pattern_it_is_for(bundled, kind):
    """Two members, of which the right one depends on the user or on the support."""
    split = bundled.prize_split()
    support = dict(split.train.frame.group_by("item").len().iter_rows())

    def member(side):
        def guess(ratings):
            rare = np.array([support.get(item, 0) < 25 for item in ratings.frame["item"]])
            good = (ratings.u % 2 == 0) if kind == "personal" else rare
            noise = np.random.default_rng(side).normal(0, 1, len(ratings))
            return ratings.r + noise * (good == side)

        return bkit.given(split, guess(split.probe), guess(split.hidden))

    members = [member(0), member(1)]
    rmse = bkit.compare([bkit.blend(members), bkit.blend(members, kind)], split)["rmse"]
    assert rmse[1] < rmse[0] - 0.01


@pytest.mark.parametrize("refit", [True, False])
def test_the_protocol_by_hand(split, refit):
    pairs = pl.concat([split.probe.pairs, split.qualifying])
    early = [m.fit(split.train, pairs=pairs) for m in PAIR]
    late = [m.fit(split) for m in PAIR] if refit else early
    x, h = (
        np.column_stack([np.ones(len(rows)), *(f.predict(rows, clip=False) for f in fits)])
        for fits, rows in ((early, split.probe), (late, split.hidden))
    )
    fit = bkit.blend(PAIR, refit=refit, penalty=0).fit(split)
    expected = h @ np.linalg.lstsq(x, split.probe.r)[0]
    np.testing.assert_allclose(fit.predict(split.hidden, clip=False), expected, atol=1e-4)


@pytest.fixture(scope="module")
def long_histories():
    """Nine ratings a user are too few for a Probe here."""
    return bkit.load(made_up(30, 200, 0.7))


@pytest.mark.parametrize("dated", [True, False])
def test_widening_takes_a_tenth_from_the_latest_in_any_order_of_rows(long_histories, dated):
    frame = long_histories.frame if dated else long_histories.frame.drop("date")
    split = bkit.load(frame).prize_split()
    wide = split.widened()
    assert len(split.probe) < len(wide.probe) == len(split.known) // 10
    assert set(zip(split.part, wide.part, strict=True)) == {(0, 0), (0, 1), (1, 1), (2, 2), (3, 3)}
    assert wide.widened() is wide
    other = bkit.load(frame.reverse().with_columns(rating=6 - pl.col("rating"))).prize_split()
    assert other.widened().part[::-1].tolist() == wide.part.tolist()
    if dated:
        train = frame.with_columns(new=wide.part).filter(split.part == 0)
        back = train.with_columns(pl.col("date").rank("min", descending=True).over("user"))
        assert back.filter(new=1)["date"].max() <= 3 * train["new"].sum() / 30 + 1


def test_an_ample_probe_is_left_alone():
    u, part = np.arange(2_000_000) // 200, (np.arange(2_000_000) % 20 == 0).astype(np.uint8)
    assert not len(splits.widening(u, u, None, part))
    part[0] = 0
    assert len(splits.widening(u, u, None, part)) == 1


def test_which_blends_widen(long_histories):
    split = long_histories.prize_split()
    probe, hidden = bkit.probe_predictions(PAIR, split), bkit.predictions(PAIR, split, clip=False)
    narrow = bkit.mix(probe, split.probe).weights["weight"]
    mine = bkit.given(split, probe[:, 1], hidden[:, 1])
    for model in bkit.blend(PAIR, refit=False), bkit.blend([FILM, mine]):
        np.testing.assert_allclose(model.fit(split).arrays["weights"]["weight"], narrow, atol=1e-4)
    bkit.blend([FILM, bkit.blend([FILM, mine])]).fit(split)  # it has nothing for a wider Probe
    plain = Task.of(long_histories)
    assert len(plain.probe.r) < len(plain.widened.probe.r) == len(long_histories) // 10


@pytest.mark.parametrize("penalty", [None, 0.1])
def test_columns_give_what_the_model_gives(long_histories, penalty):
    split = long_histories.prize_split()
    models, wide = {"film": FILM, "all": bkit.blend(PAIR, "bins")}, split.widened()
    mixed = bkit.mix(bkit.probe_predictions(models, wide, seed=1), wide.probe, penalty)
    fit = bkit.blend(models, penalty=penalty).fit(split, seed=1)
    hidden = bkit.predictions(models, split, seed=1, clip=False)
    np.testing.assert_allclose(mixed.predict(hidden), fit.predict(split.hidden), atol=1e-5)
    np.testing.assert_allclose(fit.arrays["weights"]["weight"], mixed.weights["weight"], atol=1e-5)
    assert fit.explain(100, 7)["term"].to_list() == ["mean", "intercept", "film", "all"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_probe_rating_never_sets_the_weights_that_predict_it(split, kind):
    model = bkit.blend(PAIR, kind).then(bkit.GlobalEffects(0))
    task = Task.of(split).rehearsal
    r = task.probe.r.copy()
    r[0] += 3
    changed = replace(task, given_probe=task.probe._replace(r=r))
    before, after = (model.train(t).predict(task.probe.rows) for t in (task, changed))
    assert before[0] == after[0] and np.abs(before - after).max() > 0.01


def test_a_parent_goes_to_every_member():
    assert BOTH.then(bkit.blend(PAIR, "bins")) == bkit.blend([BOTH.then(m) for m in PAIR], "bins")


def test_identical_constant_and_collinear_members_blend(split):
    alone = bkit.blend([ALL]).fit(split).rmse(split.hidden)
    crowd = bkit.blend([ALL, ALL, bkit.GlobalEffects(0)]).fit(split).rmse(split.hidden)
    assert crowd == pytest.approx(alone, abs=0.01)
    predicted, y = columns(s=2)
    more = predicted | {"twin": predicted["m0"], "sum": sum(predicted.values()), "flat": y * 0 + 9}
    for penalty in (0, None):
        few, many = (bkit.mix(p, y, penalty).predict(p) for p in (predicted, more))
        np.testing.assert_allclose(few, many, atol=0.05)
    assert sorted(bkit.forward_selection(more, y)) == sorted(more)


def test_a_students_predictor_and_its_vectors_blend_alike(split):
    probe = UserMean().fit(split.train).predict(split.probe.pairs)
    vectors = bkit.given(split, probe, UserMean().fit(split.known).predict(split.qualifying))
    models = [FILM, bkit.blend([FILM, UserMean()]), bkit.blend([FILM, vectors])]
    alone, with_object, with_vectors = bkit.compare(models, split)["rmse"]
    assert with_object == pytest.approx(with_vectors, abs=1e-5) and with_object < alone - 0.02


def test_bad_members_are_refused_by_name(split):
    probe, hidden = split.probe.r, split.hidden.r
    with pytest.raises(ValueError, match=r"mine \(Probe\): expected"):
        bkit.given(split, probe[1:], hidden, "mine")
    with pytest.raises(ValueError, match=r"mine \(qualifying\): prediction 0 is nan"):
        bkit.given(split, probe, hidden * np.nan, "mine")
    with pytest.raises(ValueError, match="mine has no prediction for user"):
        bkit.blend([bkit.given(split, probe, hidden, "mine")]).fit(split).predict(split.train)
    with pytest.raises(TypeError, match=r"'raw' is a bare vector.*bkit\.given"):
        bkit.blend({"all": ALL, "raw": hidden})
    with pytest.raises(ValueError, match="short: expected"):
        bkit.mix({"fine": probe, "short": probe[1:]}, split.probe)
    with pytest.raises(ValueError, match="fine: this member has no column"):
        bkit.mix({"fine": probe}, split.probe).predict({"other": hidden})
    with pytest.raises(ValueError, match="kind must be one of"):
        bkit.blend(PAIR, "neural")
    with pytest.raises(ValueError, match="no models"):
        bkit.blend([])


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_user_folds_into_every_member(split, kind):
    fit = bkit.blend([FILM, BOTH], kind).fit(split)
    kind_user = fit.with_user(1, pl.DataFrame({"item": [0, 7, 14, 21, 28], "rating": 5.0}))
    pairs = pl.DataFrame({"user": [1, 100], "item": 35})
    change = kind_user.predict(pairs, clip=False) - fit.predict(pairs, clip=False)
    assert change[0] > 0.2 and change[1] == 0


def test_plain_ratings_bring_their_own_probe(ratings):
    train, test = ratings.random_split(0.2)
    assert bkit.blend(PAIR).fit(train).rmse(test) < FILM.fit(train).rmse(test) - 0.02


@given(st.integers(0, 99), st.sampled_from([None, 0, 0.3]))
def test_forward_selection_matches_mixing_with_every_column(seed, penalty):
    predicted, y = columns(60, 6, seed)

    def loss(names):
        mixed = bkit.mix({name: predicted[name] for name in names}, y, penalty)
        w = mixed.weights["weight"].to_numpy()
        errors = y - mixed.intercept - w @ [predicted[name] for name in names]
        return np.mean(errors**2) / y.var() + mixed.penalty * np.sum((w - 1 / len(w)) ** 2)

    order = []
    while left := [name for name in predicted if name not in order]:
        order.append(min(left, key=lambda name: loss([*order, name])))
    assert bkit.forward_selection(predicted, y, penalty) == order


def test_rounded_scores_recover_the_regression_on_the_quiz():
    predicted, y = columns()
    predicted["m1"] += 0.3
    rmses = {name: np.sqrt(np.mean((x - y) ** 2)) for name, x in predicted.items()}
    quiz = bkit.quiz_blend(predicted, rmses, y.mean(), y.var(), penalty=0)
    direct = bkit.mix(predicted, y, 0)
    np.testing.assert_allclose(quiz.weights["weight"], direct.weights["weight"], atol=2e-3)
    assert quiz.intercept == pytest.approx(direct.intercept, abs=5e-3)
    rounded = [round(value, 4) for value in rmses.values()]
    same = bkit.quiz_blend(predicted, rounded, y.mean(), y.var(), penalty=0)
    assert same.weights.equals(quiz.weights)
