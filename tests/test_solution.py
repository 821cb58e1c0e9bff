import numpy as np
import pytest
from conftest import made_up

import bkit
from bkit.catalogue.readings import READINGS
from bkit.models.additive import training
from bkit.models.additive.sums import Sum, Term
from bkit.models.additive.symbols import SYMBOLS


def test_there_are_23_new_and_84_older_recipes_and_none_twice():
    models, table = bkit.solution(), bkit.solution_table()
    assert list(models) == table["name"].to_list()
    assert len(set(models.values())) == len(models) == 107
    older = table.filter(section="3")["name"]
    assert [name.split()[0] for name in older] == [f"#{n}" for n in range(1, 85)]


def test_the_table_owns_up_to_every_narrowed_neighbourhood():
    for row in bkit.solution_table().iter_rows(named=True):
        if "GlobalNgbr" in row["recipe"] and row["size"].startswith(("k=all", "k=2000")):
            assert row["our_size"] in row["recipe"]
            assert bool(row["our_size"]) == ("GlobalNgbr()" not in row["recipe"])


@pytest.mark.slow
def test_what_is_left_out_without_dates_does_need_them():
    undated, kept = bkit.load(made_up(30, 20, 0.7).drop("date")), bkit.solution(dated=False)
    for name, model in bkit.solution().items():
        if name not in kept:
            with pytest.raises(ValueError, match="needs dates"):
                model.fit(undated)


@pytest.mark.slow
@pytest.mark.parametrize(
    "frame",
    [made_up(30, 20, 0.7).drop("date"), made_up(300, 200, 0.012)],
    ids=["undated survey", "very sparse"],
)
def test_every_recipe_runs_on_hard_data(frame):
    split = bkit.load(frame).prize_split()
    predicted = bkit.predictions(bkit.solution(split.ratings.dated), split, clip=False)
    rmse = np.sqrt(((predicted.to_numpy() - split.hidden.r[:, None]) ** 2).mean(axis=0))
    assert rmse.max() < 1.2 * split.hidden.r.std()


def test_published_restores_every_k_and_reaches_every_sum():
    usual, published = bkit.solution(), bkit.solution(published=True)
    table = bkit.solution_table(published=True)
    assert set(table["our_size"]) == {""}
    for name, size in table.select("name", "size").rows():
        sums = [part for part in published[name].all_parts if isinstance(part, Sum)]
        assert all(part.published for part in sums)
        assert bool(sums) == any(isinstance(part, Term) for part in usual[name].all_parts)
        if size.startswith(("k=all", "k=2000")):
            [k] = (x.k for x in published[name].all_parts if isinstance(x, bkit.GlobalNgbr))
            assert k == (2000 if "2000" in size else None)


def test_published_constants_take_the_papers_steps_in_stars(monkeypatch):
    """Two epochs of plain gradient descent on the stars, with the numbers as printed."""
    monkeypatch.setattr(training, "shuffle", lambda *_: None)  # one user, in the order of the films
    frame = made_up(1, 60, 1).with_columns(rating=np.resize([1.0, 5, 5, 2], 60))
    model = bkit.UserBias(drift=True) + bkit.Factors(3, drift=True)
    fit = model.using(published=True, epochs=2, spread=1).fit(bkit.load(frame))
    still = model.using(rate=0, spread=1).fit(bkit.load(frame))
    q = still.arrays["items"]["q"].to_numpy().astype(float)
    t = frame["date"].cast(int).to_numpy()
    dev = np.sign(t - t.mean()) * abs(t - t.mean()) ** 0.4
    b, alpha, p, a = 0, 0, np.zeros(3), np.zeros(3)
    for pace in 1, 0.9:
        for i, (r, d) in enumerate(zip(frame["rating"], dev - dev.mean(), strict=True)):
            q_i, z = q[i].copy(), p + a * d
            e = r - (fit.mean + b + alpha * d + q_i @ z)
            b += 0.003 * (e - 0.03 * b)
            alpha += 1e-5 * (e * d - 50 * alpha)
            q[i] += pace * 0.008 * (e * z - 0.015 * q_i)
            p += pace * 0.008 * (e * q_i - 0.015 * p)
            a += 1e-5 * (e * d * q_i - 50 * a)
    user = fit.arrays["users"].row(0, named=True)
    for symbol, expected in {"b_u": b, "alpha_u": alpha, "p": p, "a": a}.items():
        np.testing.assert_allclose(user[symbol], expected, rtol=2e-3)


def test_published_asymmetric_factors_pay_their_penalty_once_per_user():
    ratings = bkit.load(made_up(4, 30, 1))
    [rule] = bkit.asymmetric_svd(2).using(published=True).fit(ratings).chain.stages
    decay = {k: rule.settings["rate"][k] * x for k, x in rule.settings["penalty"].items()}
    assert decay["item_factors"] == pytest.approx(0.002 * 0.04)
    assert [30 * decay["implicit"], 30 * decay["asymmetric"]] == pytest.approx([0.002 * 0.04] * 2)


@pytest.mark.parametrize(("option", "ours"), [("decay", {"d"}), ("sigmoid", {"w", "c", "height"})])
def test_unnormalised_sums_do_not_borrow_the_constants_of_normalised_ones(option, ours):
    usual = (bkit.UserBias() + bkit.GlobalNgbr(5, **{option: True})).using(epochs=15)
    published = usual.using(published=True)

    def steps(model, symbol):
        settings, name = model.settings(10**8), SYMBOLS[symbol].name
        return settings["rate"][name], settings["penalty"][name], model.pace(symbol, 7, 15)

    assert {s for s in usual.symbols if steps(published, s) == steps(usual, s)} == ours


@pytest.mark.parametrize("sigmoid", [False, True])
def test_only_published_weights_start_from_0(sigmoid):
    still = bkit.GlobalNgbr(5, sigmoid=sigmoid).using(published=True, rate=0, epochs=1)
    [rule] = still.fit(bkit.simulate(5000)).chain.stages
    assert rule.values["w"].any() == sigmoid


def test_published_survives_a_sum_and_yields_to_a_given_rate():
    model = bkit.UserBias().using(published=True, rate=0.5) + bkit.ItemBias()
    assert model.settings(10)["rate"] == {"user_bias": 0.5, "item_bias": 0.002}
    assert bkit.UserBias().using(published=False) == bkit.UserBias()


def test_every_kind_of_part_has_a_reading_or_is_known_to_be_faithful():
    faithful = Sum, bkit.SameDay, bkit.BinarySVD
    kinds = tuple(kind for kind, *_ in READINGS)
    for model in bkit.solution().values():
        assert all(isinstance(x, kinds) or type(x) in faithful for x in model.all_parts)
    reading = dict(bkit.solution_table().select("name", "reading").rows())
    for word in "centred", "free biases", "Four fifths", "equal, shared":  # all from its members
        assert word in reading["#69 RBM with adaptive NNMF"]
    stand_ins = [name.split()[0] for name, text in reading.items() if "Stand-in" in text]
    assert stand_ins == ["Gaussian", *(f"#{n}" for n in (22, 54, 58, 72, 73, 76, *range(78, 84)))]
