"""RBMs against exact enumeration of a machine with three hidden units and three films."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import bkit
from bkit.models import rbm
from bkit.models.least_squares.equations import NONE

CONTRACT = [
    bkit.GlobalEffects(2).then(bkit.RBM(8)),
    bkit.GlobalEffects(2).then(bkit.GaussianRBM(8, conditional=False, steps=2, decay=0.9)),
]
HIDDEN = np.array(list(product([-0.5, 0.5], repeat=3)))
SCORES, GAIN = np.int8([5, 2, 0]), 0.8  # the third film is rated, but its rating is held out


class Tiny:
    def __init__(self, levels):
        rng = np.random.default_rng(0)
        shapes = (3, levels, 3), (3, levels), 3, (3, 3), 3, 5
        self.w, self.b, self.c, self.d, self.y, self.prior = (
            np.float32(rng.normal(0, 0.8, shape)) for shape in shapes
        )
        self.values, self.softmax = np.float32([-1, -0.5, 0, 0.5, 1]), levels > 1
        self.tie = rbm._tie(self.values if self.softmax else NONE) / (2 if self.softmax else 1)
        v0 = np.exp(self.prior + self.y[:2, None] * self.values)
        self.v0 = v0 / v0.sum(axis=1, keepdims=True)
        if self.softmax:
            self.states = np.eye(5)[list(product(range(5), repeat=2))]
            self.seen = np.eye(5)[SCORES[:2] - 1]
        else:  # a fine grid stands in for the integral
            self.states = np.array(list(product(np.linspace(-8, 8, 65), repeat=2)))[..., None]
            self.seen = self.y[:2, None].astype(float)

    def weights(self, v):
        """exp(-energy) for each visible state in v and each hidden state."""
        own = np.log(self.v0) * v if self.softmax else -(v**2) / 2
        field = np.einsum("njk,jkf->nf", v - self.v0 if self.softmax else v, self.w[:2])
        field = self.c + self.d.sum(axis=0) / 3**0.5 + GAIN * field
        return np.exp((own + self.b[:2] * v).sum(axis=(1, 2))[:, None] + field @ HIDDEN.T)

    def log_likelihood(self):
        return np.log(self.weights(self.seen[None]).sum() / self.weights(self.states).sum())

    def visit(self, times, steps, rate):
        h, rng = np.zeros((1, 3), np.float32), np.random.default_rng(0)
        scale = (self.prior, self.values) if self.softmax else (NONE, NONE)
        tie = self.tie
        rbm._visit(np.zeros(times, np.int64), np.array([0, 3]), np.int32([0, 1, 2]), self.y, SCORES,
                   *scale, np.float32([GAIN]), self.w, self.b, self.c, self.d, h,
                   np.zeros(3, np.float32), tie @ tie, rng, steps, np.float32(rate))  # fmt: skip
        return h[0]


@pytest.mark.parametrize("levels", [1, 5])
def test_hidden_probabilities_are_exact(levels):
    tiny = Tiny(levels)
    [weights] = tiny.weights(tiny.seen[None])
    np.testing.assert_allclose(tiny.visit(1, 0, 0), weights @ HIDDEN / weights.sum(), atol=1e-6)


@pytest.mark.parametrize("levels", [1, 5])
def test_a_long_chain_climbs_the_exact_likelihood(levels):
    tiny, moved = Tiny(levels), Tiny(levels)
    moved.visit(10_000, 10, 2e-6)
    for name, pace in {"w": 1, "b": rbm.RATE_B, "c": rbm.RATE_C, "d": rbm.RATE_D}.items():
        array, slopes = getattr(tiny, name), []
        for index in np.ndindex(array.shape):
            old, heights = array[index], []
            for step in (0.01, -0.01, 0):
                array[index] = old + step
                heights.append(tiny.log_likelihood())
            slopes.append((heights[0] - heights[1]) / 0.02)
        if name == "w":
            slopes = (tiny.tie @ tiny.tie @ np.reshape(slopes, array.shape)).ravel()
        assert np.abs(slopes).max() > 0.05
        found = (getattr(moved, name) - array).ravel() / (0.02 * pace)
        np.testing.assert_allclose(found, slopes, atol=0.04, rtol=0.1)


def test_the_prediction_is_the_expected_rating_given_h():
    tiny = Tiny(5)
    weights = tiny.weights(tiny.states)[:, 5]
    expected = weights @ (tiny.states @ tiny.values) / weights.sum()
    machine = rbm.Machine(GAIN * HIDDEN[5:], tiny.w, tiny.b, tiny.prior, tiny.values, 0)
    rows = bkit.ratings.encoding.Rows(np.int32([0, 0]), np.int32([0, 1]), np.int32([0, 0]))
    np.testing.assert_allclose(machine.predict(rows, tiny.v0 @ tiny.values, 1), expected, atol=1e-3)


@pytest.mark.parametrize("family", [bkit.RBM, bkit.GaussianRBM])
@pytest.mark.parametrize("scale", ["0 to 100", "continuous", "like or not"])
def test_any_scale_is_learnt(frame, family, scale):
    r = frame["rating"].to_numpy() + np.random.default_rng(0).uniform(-0.5, 0.5, len(frame))
    r = {"0 to 100": np.round(20 * r - 10), "continuous": r / 7 - 3, "like or not": 1.0 * (r > 3)}
    train, test = bkit.load(frame.with_columns(rating=pl.Series(r[scale]))).random_split(0.2)
    assert family(16, epochs=60).fit(train).rmse(test) < 0.95 * test.r.std()
