"""A student's own code: a fit/predict object, or a subclass of one of bkit's classes."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import bkit

USERS = bkit.GlobalEffects(2)


class Mean:
    def __init__(self, by):
        self.by = by

    def fit(self, ratings):
        self.means = dict(ratings.frame.group_by(self.by).agg(pl.mean("rating")).rows())
        return self

    def predict(self, pairs):
        return np.array([self.means.get(key, 0) for key in pairs[self.by]])


@dataclass(frozen=True)
class Shifted(bkit.Learnt):
    by: object

    def predict(self, rows, base, threads):
        return base + self.by


class Shift(bkit.Model):
    def __init__(self, by):
        self.by = by

    def learn(self, task, parent):
        return Shifted(self.by)


def by_hand(first, second, split):
    known = split.known
    left = known.frame.with_columns(rating=known.r - first(known.pairs))
    return first(split.qualifying) + second.fit(bkit.Ratings.of(left)).predict(split.qualifying)


def test_a_predictor_fits_its_parents_residuals(split):
    parent = USERS.fit(split)
    expected = by_hand(lambda pairs: parent.predict(pairs, clip=False), Mean("date"), split)
    fit = USERS.then(Mean("date")).fit(split)
    np.testing.assert_allclose(fit.predict(split.hidden, clip=False), expected, atol=1e-4)
    parts = fit.explain(*split.qualifying.row(0))
    assert parts["term"][-1] == "Mean"
    assert parts["value"].sum() == pytest.approx(expected[0], abs=1e-4)


def test_a_predictor_is_a_parent(split):
    expected = by_hand(Mean("item").fit(split.known).predict, Mean("user"), split)
    found = bkit.predictions([bkit.as_model(Mean("item")).then(Mean("user"))], split, clip=False)
    np.testing.assert_allclose(found.to_series(), expected, atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda m: bkit.blend([m]), lambda m: bkit.Imputed(m, USERS)])
def test_the_parent_of_a_wrapped_predictor_is_not_dropped(wrap, split):
    mine = Mean("item")
    models = [USERS.then(wrap(mine)), wrap(USERS.then(mine)), wrap(mine)]
    after, within, alone = bkit.compare(models, split)["rmse"]
    assert after == pytest.approx(within) and after < alone - 0.05


def test_a_predictor_teaches(split):
    taught = bkit.Imputed(USERS, Mean("item"))
    assert bkit.compare([taught], split)["rmse"][0] == pytest.approx(
        taught.fit(split).rmse(split.hidden)
    )


def test_given_predictions_cannot_follow_a_parent(split):
    mine = bkit.given(split, split.probe.r, split.hidden.r, "mine")
    for stage in (mine, bkit.blend([USERS, mine]), bkit.Imputed(mine, USERS)):
        with pytest.raises(TypeError, match="mine is a fixed set of predictions"):
            USERS.then(stage)


def test_a_students_error_keeps_its_type_and_message(split):
    class Broken(Mean):
        def predict(self, pairs):
            return {}[2]

    for model in (Broken("item"), bkit.blend([USERS, USERS.then(Broken("item"))])):
        with pytest.raises(KeyError, match=r"Broken\)? failed") as caught:
            bkit.compare([model], split)
        assert caught.value.args == (2,)
        assert bkit.compare([USERS, model], split)["error"].to_list() == [None, "KeyError: 2"]


def test_a_stage_of_the_wrong_shape_never_reaches_a_kernel(split):
    with pytest.raises(ValueError, match=r"Shifted: expected \d+ predictions"):
        Shift(np.zeros((2, 1))).then(USERS).fit(split)


NESTS = {
    "alone": lambda m: m,
    "stage": USERS.then,
    "parent": lambda m: m.then(bkit.GlobalEffects(1)),
    "blend": lambda m: bkit.blend([USERS, m], penalty=1),
    "student": lambda m: bkit.Imputed(m, USERS),
    "teacher": lambda m: bkit.Imputed(USERS, m),
}


@pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)
def test_a_subclass_always_gets_its_own_score(nest, split, monkeypatch):
    def scores():
        models = [nest(Shift(0.1)), nest(Shift(0.9))]
        found = bkit.compare(models, split)["rmse"].to_list()
        assert found == pytest.approx([model.fit(split).rmse(split.hidden) for model in models])
        return found

    assert Shift(1) == Shift(1) != Shift(2)
    before = scores()
    monkeypatch.setattr(Shifted, "predict", lambda self, rows, base, _: base + self.by * rows.u % 2)
    assert len({*before, *scores()}) == 4 or nest is NESTS["blend"]  # its intercept undoes a shift


def test_a_model_with_a_similarity_subclass_is_never_cached(split):
    class Mine(bkit.Similarity):
        pass

    model = USERS.then(bkit.KNN(5, similarity=Mine()))
    bkit.compare([model], split)
    assert not os.path.exists(os.environ["BKIT_CACHE"])


@pytest.mark.slow
def test_an_edited_subclass_is_fitted_again_after_a_restart():
    code = """
import bkit
class Mine(bkit.GlobalEffects):
    def learn(self, task, parent):
        return bkit.GlobalEffects({}).learn(task, parent)
split = bkit.load().sample_users(40).prize_split()
assert abs(bkit.compare([Mine()], split)["rmse"][0] - Mine().fit(split).rmse(split.hidden)) < 1e-9
"""
    for effects in (0, 2):
        subprocess.run([sys.executable, "-c", code.format(effects)], check=True)
