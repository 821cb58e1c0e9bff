import logging
import re
from datetime import date
from itertools import permutations

import numpy as np
import polars as pl
import pytest
import shapes
from conftest import made_up
from hypothesis import given
from hypothesis import strategies as st
from plain_sums import PlainSum

import bkit
from bkit import Bias, Factors, FixedBiases, Frequency, GlobalNgbr, ItemBias, UserBias
from bkit.models.additive import layout
from bkit.models.additive.parameters import Parameters
from bkit.models.additive.symbols import SYMBOLS

TIME = UserBias(drift=True, daily=True) + ItemBias(bins=4)
EVERYTHING = (
    TIME
    + Frequency(2)
    + Factors(5, implicit=True, asymmetric=True, drift=True, daily=True)
    + GlobalNgbr(8, decay=True, sigmoid=True)
)
CONTRACT = [
    bkit.baseline(),
    bkit.svd(4),
    bkit.asymmetric_svd(4),
    bkit.svdpp3(20),
    FixedBiases() + Factors(4, implicit=True, daily=True, compact=True),
    bkit.integrated(4, k=10),
    bkit.GlobalEffects().then(GlobalNgbr()),
    EVERYTHING,
    bkit.svd(4).using(scaled=True),
    bkit.svd(4) + Bias("user", "weekday") + Bias("month"),
]


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (bkit.svd(20), 1e-4),
        (bkit.svdpp(3), 1e-4),
        (TIME.using(scaled=True), 1e-3),  # c_u moves little, so float32 shows
        (bkit.svdpp3(3) + Frequency(2), 1e-4),
        (TIME + Factors(3, daily=True, compact=True), 1e-4),
        (bkit.integrated(3, k=6), 1e-4),
        (TIME + GlobalNgbr(decay=True), 1e-4),
        (bkit.baseline() + GlobalNgbr(6, sigmoid=True), 1e-4),
        (bkit.asymmetric_svd(3), 0.01),  # x_j's steps are batched, which is right to first order
    ],
    ids=repr,
)
def test_the_kernel_is_plain_gradient_descent(model, tolerance, monkeypatch):
    train, test = bkit.load(made_up(12, 14, 0.7)).random_split(0.2)
    sweep, twins = Parameters.sweep, []

    def both(rule, users, visits, rates, *rest):
        if rates:
            twins[:] = twins or [PlainSum(rule), PlainSum(rule)]
            for u in users:
                twins[0].begin_turn(u)
                for n in visits.order[visits.start[u] : visits.start[u + 1]]:
                    twins[0].step(n, visits.r[n], rates)
                twins[0].end_turn(u, rates)
        return sweep(rule, users, visits, rates, *rest)

    monkeypatch.setattr(Parameters, "sweep", both)
    shrinkage = {SYMBOLS[s].name: 5.0 if s in ("x", "y") else 0.5 for s in model.symbols}
    model = model.using(epochs=3, spread=1, rate=0.03, penalty=0.1, shrinkage=shrinkage)
    fit = model.fit(train, pairs=test)
    rule, (plain, start) = fit.chain.stages[0], twins
    learnt = [{**m, "p_ut": x.a_uj} if len(x.a_uj) else m
              for x, m in ((rule, rule.values), (plain, plain.m), (start, start.m))]  # fmt: skip
    for symbol in model.symbols:
        ours, expected, first = (values[symbol] for values in learnt)
        assert np.abs(ours - expected).max() < 5 * tolerance * np.abs(expected - first).max(), (
            symbol
        )
    plain.begin_turn(0)
    for pairs in (test.pairs, test.pairs.with_columns(date=date(2009, 1, 1))):
        rows = rule.data.encode(pairs)
        expected = [plain.rule_and_slopes(*x)[0] for x in zip(rows.u, rows.i, rows.t, strict=True)]
        np.testing.assert_allclose(rule.added(rows, 1), expected, atol=tolerance)


def test_the_formula_on_the_public_arrays_gives_the_prediction(frame):
    split = bkit.load(frame.with_columns(pl.col("rating") * 20)).prize_split()
    factors = Factors(5, implicit=True, asymmetric=True, drift=True, daily=True)
    fit = (TIME + Frequency(2) + factors + GlobalNgbr(8, decay=True)).using(rate=0.03).fit(split)
    users, items = (
        fit.arrays[k].rows_by_key(k[:-1], named=True, unique=True) for k in ("users", "items")
    )
    days = fit.arrays["days"].rows_by_key(["user", "date"], named=True, unique=True)
    known, epoch = split.known.frame, date(1970, 1, 1)
    first, last = known["date"].min(), known["date"].max()
    for (u, i, t), prediction in zip(
        split.test.pairs.rows(), fit.predict(split.test, clip=False), strict=True
    ):
        user, item, day, rated = users[u], items[i], days[u, t], known.filter(user=u)
        R, N = rated["item"].to_list(), split.ratings.frame.filter(user=u)["item"].to_list()
        res = rated["rating"].to_numpy() - fit.mean - [items[j]["b_j"] for j in R]
        res -= res.sum() / (10 + len(R))
        gap = (t - epoch).days - user["t_u"]
        dev = np.sign(gap) * abs(gap) ** 0.4 - user["dev_mean"]
        z = np.array(user["p"]) + dev * np.array(user["a"]) + day["p_ut"]
        z += np.sum([items[j]["y"] for j in N], axis=0) / len(N) ** 0.5
        z += res @ [items[j]["x"] for j in R] / len(R) ** 0.5
        w, c, d = (dict(zip(item["nearest"], item[s], strict=True)) for s in "wcd")
        near_r = [w[j] * x for j, x in zip(R, res, strict=True) if j in w]
        near_n = [c[j] for j in N if j in c]
        dated = rated["item", "date"].rows()
        by_hand = (
            fit.mean + user["b_u"] + user["alpha_u"] * dev + day["b_ut"] + item["b_i"]
            + item["b_it"][np.clip((t - first).days * 4 // ((last - first).days + 1), 0, 3)]
            + item["b_if"][int(np.log2(day["frequency"]))] + z @ item["q"]
            + sum(near_r) / max(len(near_r), 1) ** 0.5 + sum(near_n) / max(len(near_n), 1) ** 0.5
            + sum(d.get(j, 0) * np.exp(-abs((t - s).days) / 2) for j, s in dated)
        )  # fmt: skip
        assert prediction == pytest.approx(by_hand, abs=1e-3)


def test_fixed_biases_are_shrunk_averages(frame, ratings):
    left = pl.col("rating") - pl.col("rating").mean()
    table = frame.with_columns(left=left)
    table = table.with_columns(b_i=(pl.col("left").sum() / (25 + pl.len())).over("item"))
    table = table.with_columns(
        b_u=((pl.col("left") - pl.col("b_i")).sum() / (10 + pl.len())).over("user")
    )
    expected = frame["rating"].mean() + table["b_i"] + table["b_u"]
    np.testing.assert_allclose(FixedBiases().fit(ratings).predict(ratings), expected, atol=1e-5)


def test_sums_are_order_free_and_refuse_a_repeat():
    terms = (
        UserBias(True, True),
        ItemBias(bins=30),
        Factors(50, implicit=True, drift=True, daily=True),
    )
    assert {a + (b + c) for a, b, c in permutations(terms)} == {bkit.svdpp3(50)}
    assert (
        eval(repr(tuned := bkit.svd().using(epochs=3, rate={"item_bias": 0.1})), vars(bkit))
        == tuned
    )
    for extra in (Factors(3), UserBias(drift=True), FixedBiases()):
        with pytest.raises(ValueError, match="repeated"):
            bkit.svd() + extra


def test_the_rule_is_typeset_with_just_its_terms():
    assert r"\mu + b_u + b_i + q_i^T p_u" in bkit.svd()._repr_latex_()
    assert "p_{u,t}" in bkit.svdpp3()._repr_latex_()
    assert "p_{u,t}" not in bkit.integrated()._repr_latex_()


@pytest.mark.parametrize("setting", ["rate", "penalty", "shrinkage"])
def test_every_setting_has_an_effect(setting, ratings):
    model = (EVERYTHING + Bias("user", "month")).using(scaled=True, epochs=3, rate=0.02, spread=1)
    usual = model.fit(ratings).predict(ratings)
    for kind in SYMBOLS.values():
        if (setting, kind.owner) != ("shrinkage", "model"):
            changed = model.using(**{setting: {kind.name: 0.001 if setting == "rate" else 7}})
            assert (changed.fit(ratings).predict(ratings) != usual).any(), kind.name


@pytest.mark.parametrize("model", [bkit.svdpp(4), bkit.svdpp3(4).using(compact=True)], ids=repr)
@pytest.mark.parametrize("shape", [shapes.dense, shapes.counts])
def test_the_defaults_can_be_read_and_written_back(model, shape):
    ratings = shape()
    spelled_out = model.using(**model.settings(len(ratings)))
    np.testing.assert_array_equal(*(m.fit(ratings).predict(ratings) for m in (model, spelled_out)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Factors(0), "factors must be"),
        (lambda: Factors(2.5), "factors must be"),
        (lambda: Factors(own=False), "needs one of"),
        (lambda: ItemBias(bins=0), "bins must be"),
        (lambda: GlobalNgbr(-1), "k must be"),
        (lambda: Frequency(1), "base must be"),
        (lambda: bkit.svd().using(epochs=0), "epochs must be"),
        (lambda: bkit.svd().using(rate=-1), "rate of user_bias must be"),
        (lambda: bkit.svd().using(penalty=float("nan")), "penalty of user_bias must be"),
        (lambda: bkit.svd().using(rate={"implicit": 0.1}), "key of rate must be"),
        (lambda: bkit.svd().using(speed=1), "no setting 'speed'"),
    ],
)
def test_a_setting_out_of_range_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_time_model_needs_dates(frame):
    with pytest.raises(ValueError, match="needs dates"):
        bkit.svdpp1(2).fit(bkit.load(frame.drop("date")))


@pytest.mark.parametrize("name", ["user_bias", "item_factors", "implicit"])
@pytest.mark.parametrize("epochs", [1, 20])
def test_the_advice_after_divergence_works_the_first_time(name, epochs, ratings):
    model = bkit.svdpp(4).using(rate={name: 5000}, epochs=epochs)
    with pytest.raises(FloatingPointError, match=f"Lower the rate of {name}:") as caught:
        model.fit(ratings)
    advised = eval(re.search(r"model\.using.*", str(caught.value))[0])
    assert advised.fit(ratings).rmse(ratings) < ratings.r.std()


def test_a_long_tail_over_sparse_ratings_does_not_diverge(bundled):
    frame = bundled.sample_users(150).frame
    plays = np.ceil(np.random.default_rng(0).lognormal(1, 1.8, len(frame)))
    train, test = bkit.load(frame.with_columns(rating=plays)).random_split(0.25)
    assert bkit.svd(20).fit(train).rmse(test) < 1.02 * bkit.baseline().fit(train).rmse(test)


def test_default_rates_are_halved_until_they_converge(ratings, monkeypatch):
    monkeypatch.setitem(SYMBOLS, "b_u", SYMBOLS["b_u"]._replace(rate=40))
    assert bkit.baseline().fit(ratings).rmse(ratings) < 3 * ratings.r.std()


def test_a_small_survey_is_trained_to_convergence():
    splits = [shapes.survey(seed).random_split(0.2) for seed in range(10)]
    models = bkit.baseline(), bkit.svd(20), bkit.bayesian()
    biases, svd, best = (np.mean([m.fit(a).rmse(b) for a, b in splits]) for m in models)
    assert biases - svd > 2 / 3 * (biases - best) > 0


def test_a_sum_passes_settings_to_its_terms_and_shows_its_size():
    assert bkit.svdpp(10).using(factors=40, epochs=3) == bkit.svdpp(40).using(epochs=3)
    assert "50" in repr(bkit.svd(50))


def test_a_model_too_large_is_refused_with_its_size(ratings, monkeypatch):
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
        bkit.svd(10**10).fit(ratings)
    many = bkit.load(
        pl.DataFrame({"item": range(20_000)}).with_columns(user=1, rating=pl.col("item") % 5)
    )
    monkeypatch.setattr(bkit.support.checks, "free_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"3\.2 GB.*GlobalNgbr\(k=1000\) would fit"):
        GlobalNgbr().fit(many)


def test_a_rating_is_never_its_own_neighbour():
    noise = made_up(150).with_columns(pl.col("rating").shuffle(seed=0))
    lonely = bkit.load(noise.with_columns(user=pl.int_range(pl.len())))  # one rating per user
    for term in (GlobalNgbr(), Factors(4, own=False, asymmetric=True)):
        fit = term.using(rate=0.1).fit(lonely)
        np.testing.assert_allclose(fit.predict(lonely), fit.mean, atol=1e-4)


def test_history_counts_and_titles(bundled):
    fit = bkit.svd(10).fit(bundled)
    assert fit.n_parameters == 11 * (671 + 9066)
    assert fit.history["rmse"].is_sorted(descending=True) and len(fit.history) == 20
    assert fit.history["rmse"][-1] == pytest.approx(fit.rmse(bundled), abs=0.02)
    assert fit.arrays["items"].row(0)[:2] == (1, "Toy Story")


@pytest.mark.slow
def test_compact_day_factors_stand_in_for_stored_ones(bundled, monkeypatch, caplog):
    split = bundled.prize_split().train.prize_split()
    stored = bkit.svdpp3(20).fit(split)
    monkeypatch.setattr(layout, "STORED_LIMIT", 0)
    with caplog.at_level(logging.WARNING):
        compact = bkit.svdpp3(20).fit(split)
    assert "compact form" in caplog.text
    assert "p_ut" not in compact.arrays["days"] and compact.n_parameters == stored.n_parameters
    assert compact.rmse(split.hidden) == pytest.approx(stored.rmse(split.hidden), abs=0.002)


@pytest.mark.parametrize("model", CONTRACT, ids=repr)
def test_a_new_user_changes_nobody_else(model, frame, ratings):
    fit, theirs = model.fit(ratings), frame.filter(user=103)
    before = fit.predict(ratings)
    more = fit.with_user(1, theirs)
    np.testing.assert_array_equal(more.predict(ratings), before)
    twin = theirs.with_columns(user=pl.lit(1))
    assert more.rmse(twin) == pytest.approx(fit.rmse(theirs), abs=0.1)
    total = more.explain(*twin["user", "item", "date"].row(0))["value"].sum()
    assert total == pytest.approx(more.predict(twin, clip=False)[0], abs=1e-4)


@given(st.integers(0, 10**6), st.floats(0.01, 100), st.floats(-50, 50))
def test_any_scale_gives_the_same_model(seed, stretch, shift):
    frame = made_up(15, 10, seed=seed)
    moved = frame.with_columns(pl.col("rating") * stretch + shift * stretch)
    a, b = (bkit.svdpp3(3).fit(bkit.load(f)).predict(frame) for f in (frame, moved))
    np.testing.assert_allclose(b / stretch - shift, a, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("published", [False, True])
def test_the_sigmoid_improves_on_its_parent_when_users_rate_much(published):
    train, test = bkit.simulate(300_000, n_users=1500, n_items=1500).random_split(0.1)
    parent = bkit.GlobalEffects()
    sigmoid = GlobalNgbr(400, sigmoid=True).using(published=published)
    scores = bkit.compare([parent, parent.then(sigmoid)], (train, test))
    assert scores["high"][1] < 0
