"""A student's own term."""

from collections import defaultdict

import polars as pl
import pytest
from conftest import made_up

import bkit
from bkit import Bias
from bkit.models.additive.parameters import Parameters

GENRES = ["Horror", "Comedy|Horror", None, "Comedy|Drama|Horror", "Drama"]
MODEL = bkit.svd(3) + Bias("user", "genre") + Bias("year") + Bias("weekday", "decade")


@pytest.fixture(scope="module")
def frame():
    film = pl.col("item") // 7
    genres = film.replace_strict(range(20), GENRES * 4, return_dtype=pl.String)
    return made_up(15, 20, 0.6).with_columns(
        genres=genres, year=pl.when(film > 1).then(1985 + film)
    )


def groups_of(row):
    """(table, keys, weight) for one rating, straight from the definition."""
    genres = (row["genres"] or "").split("|") if row["genres"] else []
    found = [("user × genre", (row["user"], genre), 1 / len(genres)) for genre in genres]
    if row["year"]:
        decade = row["date"].isoweekday(), row["year"] // 10 * 10
        found += [("year", (row["year"],), 1), ("weekday × decade", decade, 1)]
    return found


def biases(fit):
    tables = (name for name in fit.arrays if name not in ("users", "items", "days"))
    return {(name, row[:-2]): row[-1] for name in tables for row in fit.arrays[name].rows()}


def test_it_is_plain_gradient_descent(frame, monkeypatch):
    frame, sweep = frame.sort("user", "item"), Parameters.sweep
    rows, b, n = frame.rows(named=True), defaultdict(float), defaultdict(int)
    for row in rows:
        for *group, _ in groups_of(row):
            n[*group] += 1

    def both(rule, users, visits, rates, *rest):
        for u in users if rates else ():
            for k in visits.order[visits.start[u] : visits.start[u + 1]]:
                (gamma, lam, kappa), groups = rates["b_g"], groups_of(rows[k])
                e = visits.r[k] - sum(weight * b[name, keys] for name, keys, weight in groups)
                for name, keys, weight in groups:
                    g = name, keys
                    b[g] += gamma * min(1, 30 / n[g]) * (e * weight - (lam + kappa / n[g]) * b[g])
        return sweep(rule, users, visits, rates, *rest)

    monkeypatch.setattr(Parameters, "sweep", both)
    model = Bias("user", "genre") + Bias("year") + Bias("weekday", "decade")
    fit = model.using(epochs=3, rate=0.1).fit(bkit.load(frame))
    expected = {group: value * frame["rating"].std(ddof=0) for group, value in b.items()}
    assert biases(fit) == pytest.approx(expected, abs=1e-5)


def test_genres_are_averaged_and_what_is_unknown_adds_nothing(frame, tmp_path):
    train, test = frame.filter(pl.int_range(pl.len()) % 4 > 0), frame[::4]
    MODEL.fit(bkit.load(train)).save(tmp_path / "fit")
    fit = bkit.load_fit(tmp_path / "fit")
    b = biases(fit)
    for row in test.rows(named=True):
        shown = dict(fit.explain(row["user"], row["item"], row["date"]).rows())
        for term in ("user × genre", "year", "weekday × decade"):
            parts = [w * b.get((name, keys), 0) for name, keys, w in groups_of(row) if name == term]
            assert shown[term] == pytest.approx(sum(parts), abs=1e-5)
    assert dict(fit.explain(100, -1).rows())["user × genre"] == 0


def test_a_new_user_learns_their_own_groups_and_no_others(frame):
    fit = MODEL.fit(bkit.load(frame))
    fan = fit.with_user(1, {"item": [0, 35, 70, 28, 63], "rating": [5, 5, 5, 1, 1]})
    horror, drama = (dict(fan.explain(1, item).rows()) for item in (105, 133))
    assert horror["user × genre"] > 0.1 and drama["user × genre"] < -0.1
    assert horror["year"] == pytest.approx(dict(fit.explain(100, 105).rows())["year"], abs=1e-6)


def test_it_is_a_value_and_is_typeset():
    assert Bias("year") + Bias("genre", "user") == Bias("user", "genre") + Bias("year")
    assert eval(repr(MODEL), vars(bkit)) == MODEL
    assert r"b_{u,\mathrm{genre}(i)}" in MODEL._repr_latex_()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Bias(), "each key of a Bias"),
        (lambda: Bias("colour"), "'genre'.*not 'colour'"),
        (lambda: Bias("year") + Bias("year"), "repeated"),
        (lambda: Bias("genre").fit(bkit.load(made_up())), "needs the films' genres"),
        (lambda: Bias("weekday").fit(bkit.load(made_up().drop("date"))), "needs dates"),
    ],
)
def test_what_cannot_work_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
