"""N(u) with each rating as one of five scores, for the models that treat a rating as a category."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, group

LEVELS = 5
FARTHEST = 8  # deviations: a step towards a value beyond this could throw the factors off


def score(data: Data) -> Ints:
    """1 to 5: the nearest of five evenly spaced points, so that five stars stay as they are.

    A stray rating, far beyond the middle 98%, takes the end point and does not stretch the rest.
    """
    low, high = np.quantile(data.r[:: 1 + len(data) // 20_000], (0.01, 0.99))
    usual = np.abs(data.r - (low + high) / 2) <= 2.5 * ((high - low) or np.inf)
    low, high = data.r.min(where=usual, initial=np.inf), data.r.max(where=usual, initial=-np.inf)
    share = (data.r.clip(low, high) - low) / ((high - low) or 1)
    return (1.501 + (LEVELS - 1) * share).astype(np.int8)


class Scored(NamedTuple):
    """Each user's films in a random order, with a value y and a score (0 for a held-out pair)."""

    start: Ints
    i: Ints
    y: Floats
    score: Ints

    @staticmethod
    def of(data: Data, y: Floats, rng: np.random.Generator) -> Scored:
        u = np.concatenate((data.u, data.pairs.u))
        start, order = group(u, data.n_users, rng.permutation(np.arange(len(u), dtype=np.int32)))
        y = y.clip(-FARTHEST, FARTHEST)
        y, scores = (np.pad(values, (0, len(data.pairs))) for values in (y, score(data)))
        i = np.concatenate((data.i, data.pairs.i))
        return Scored(start, i[order], y[order].astype(np.float32, copy=False), scores[order])

    def sums(self, weight: Floats, x: Floats, threads: int) -> Floats:
        """|N(u)|^-1/2 sum_j weight[score_uj] x_j for each user."""
        total = Lists(self.start, self.i, weight[self.score]).times(x, threads)
        total /= np.sqrt(np.maximum(np.diff(self.start), 1))[:, None]
        return total

    def shuffled(self, rng: np.random.Generator, width: int) -> list[Ints]:
        """All users in a random order, in pieces short enough for Ctrl-C."""
        users = rng.permutation(np.flatnonzero(np.diff(self.start)))
        start = np.concatenate(([0], np.cumsum(np.diff(self.start)[users])))
        return np.split(users, parallel.pieces(start, 1e8 / (width + 50))[1:-1])


def default_rate(rate: float, data: Data) -> float:
    """`rate` suits up to 100,000 ratings; more of them call for smaller steps."""
    return rate * max(len(data) / 100_000, 1) ** -0.25


def check_finite(rate: float, safe: float, *arrays: Floats) -> None:
    if not all(np.abs(array).max(initial=0) < 1e3 for array in arrays):
        raise FloatingPointError(f"training diverged at rate={rate:g}: use rate={safe:.2g}")
