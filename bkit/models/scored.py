"""N(u) with each rating as one of five scores, for the models that treat a rating as a category."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, group, offsets, single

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
        rows = data.implicit
        shuffle = rng.permutation(np.arange(len(rows), dtype=np.int32))
        start, order = group(rows.u, data.n_users, shuffle)
        y = y.clip(-FARTHEST, FARTHEST)
        y, scores = (np.pad(values, (0, len(data.pairs))) for values in (y, score(data)))
        return Scored(start, rows.i[order], single(y[order]), scores[order])

    @staticmethod
    def memory(data: Data, floats: int) -> int:
        """The bytes for making these lists, and for a model's `floats`."""
        return 52 * (len(data) + len(data.pairs)) + 4 * floats

    def sums(self, weight: Floats, x: Floats, threads: int) -> Floats:
        """|N(u)|^-1/2 sum_j weight[score_uj] x_j for each user."""
        total = Lists(self.start, self.i, weight[self.score]).times(x, threads)
        total /= np.sqrt(np.maximum(np.diff(self.start), 1))[:, None]
        return total

    def shuffled(self, rng: np.random.Generator, width: int) -> list[Ints]:
        """All users in a random order, in pieces short enough for Ctrl-C."""
        users = rng.permutation(np.flatnonzero(np.diff(self.start)))
        bounds = parallel.pieces(offsets(np.diff(self.start)[users]), 1e8 / (width + 50))
        return np.split(users, bounds[1:-1])

    def epochs(
        self, model: Any, rng: np.random.Generator, width: int, *learnt: Floats
    ) -> Iterator[tuple[Ints, np.float32]]:
        """(some users, the rate for them), over all of `model.epochs`. Watches `learnt` diverge."""
        # The usual rate suits up to 100,000 ratings; more of them call for smaller steps.
        safe = model.usual_rate * max(np.count_nonzero(self.score) / 100_000, 1) ** -0.25
        rate, decay = safe if model.rate is None else model.rate, getattr(model, "decay", None)
        for epoch in parallel.progress(range(model.epochs), type(model).__name__):
            fall = 1 - epoch / model.epochs if decay is None else decay**epoch
            for users in self.shuffled(rng, width):
                yield users, np.float32(rate * fall)
            if not all(np.abs(array).max(initial=0) < 1e3 for array in learnt):
                raise FloatingPointError(f"training diverged at rate={rate:g}: use rate={safe:.2g}")
