"""The Prize's way to hold ratings out: train, Probe, Quiz and Test."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from bkit.ratings.pairs import Pairs
from bkit.support.arrays import Ints, Mask, count, sort_by
from bkit.support.lazy import lazy

TRAIN, PROBE, QUIZ, TEST, QUIZ_OR_TEST = range(5)
# A Probe to blend on: its share of the known ratings, a size that is ample, and the pool per row.
SHARE, AMPLE, POOL = 0.1, 100_000, 3
R = TypeVar("R", bound=Pairs)  # Ratings, in practice: splitting never reads a rating's value


@dataclass(frozen=True, eq=False, repr=False)
class Split(Generic[R]):
    """The four disjoint sets of the Prize. If `official`, Quiz and Test are Netflix's own."""

    ratings: R
    part: Ints
    official: bool = False

    @staticmethod
    def dealt(ratings: R, held: Mask | None, seed: int) -> Split[R]:
        """Deal the `held` rows, or else each user's latest, at random to Probe, Quiz and Test."""
        rng = np.random.default_rng(seed)
        rows = latest(ratings.u, ratings.i, ratings.t, rng) if held is None else held.nonzero()[0]
        if len(rows) < 3:
            raise ValueError("too few ratings for a Prize split: three must be held out")
        part = np.full(len(ratings), TRAIN, np.uint8)
        part[rng.permutation(rows)] = PROBE + np.arange(len(rows)) % 3
        return Split(ratings, part)

    def __repr__(self) -> str:
        train, probe, quiz, test, both = np.bincount(self.part, minlength=5)
        hidden = f"Quiz {quiz:,}, Test {test:,}" if self.marked else f"Quiz and Test {both:,}"
        sizes = f"{'official ' * self.official}train {train:,}, Probe {probe:,}, {hidden}"
        return f"<{getattr(self.ratings, 'name', 'pairs')}: {sizes}>"

    def widened(self) -> Split[R]:
        """The same Quiz and Test, with a Probe large enough to blend on: see `widening`."""
        x = self.ratings
        if not len(more := widening(x.u, x.i, x.t, self.part)):
            return self
        part = self.part.copy()
        part[more] = PROBE
        return replace(self, part=part)

    def take(self, rows: Ints | Mask) -> Split[R]:
        """Some of the ratings, each in the set that it was in."""
        return replace(self, ratings=self.ratings.take(rows), part=self.part[rows])

    @property
    def marked(self) -> bool:
        """Can Quiz be told from Test? Not every file of Netflix's answers says which is which."""
        return bool(self.part.max(initial=TRAIN) < QUIZ_OR_TEST)

    # The two large sets are not kept: each is nearly a copy of the whole.
    @property
    def train(self) -> R:
        return self.ratings.take(self.part == TRAIN)

    @property
    def known(self) -> R:
        """Train and Probe."""
        return self.ratings.take(self.part <= PROBE)

    @lazy
    def probe(self) -> R:
        return self.ratings.take(self.part == PROBE)

    @lazy
    def quiz(self) -> R:
        return self._half(QUIZ)

    @lazy
    def test(self) -> R:
        return self._half(TEST)

    @lazy
    def hidden(self) -> R:
        """Quiz and Test together, in the order of `qualifying`."""
        return self.ratings.take(self.part >= QUIZ)

    @property
    def qualifying(self) -> pl.DataFrame:
        """The pairs of Quiz and Test, with nothing to tell which is which."""
        return self.hidden.pairs

    def _half(self, half: int) -> R:
        if not self.marked:
            raise ValueError(
                "the answers do not mark Quiz and Test, so score them together, as split.hidden. "
                "The answers in qual_ratings.csv do mark them."
            )
        return self.ratings.take(self.part == half)


def latest(u: Ints, i: Ints, t: Ints | None, rng: np.random.Generator) -> Ints:
    """The rows of each user's last min(9, n // 2) ratings."""
    n, back = count(u, int(u.max()) + 1), np.arange(1, 10)
    return _in_time(u, i, t, rng)[(np.cumsum(n)[:, None] - back)[back <= n[:, None] // 2]]


def widening(u: Ints, i: Ints, t: Ints | None, part: Ints) -> Ints:
    """The training rows that bring Probe up to a tenth of the known ratings, or to 100,000.

    They are a random third of the latest, taken equally far back for every user, so that they are
    like the ratings to be predicted and yet leave most recent ones to train on.
    """
    wanted = min(int(SHARE * np.count_nonzero(part <= PROBE)), AMPLE)
    if (lacking := wanted - np.count_nonzero(part == PROBE)) <= 0:
        return np.empty(0, int)
    rng, rows = np.random.default_rng(0), np.flatnonzero(part == TRAIN)
    rows = rows[_in_time(u[rows], i[rows], None if t is None else t[rows], rng)]
    user = u[rows]
    back = np.cumsum(np.bincount(user))[user] - np.arange(len(rows))
    spare = np.diff(user, prepend=-1) == 0  # a user's first rating stays
    pool = rows[spare][np.argsort(back[spare], kind="stable")[: POOL * lacking]]
    return rng.permutation(pool)[:lacking]


def _in_time(u: Ints, i: Ints, t: Ints | None, rng: np.random.Generator) -> Ints:
    """The order by user and day; chance orders the ratings of one day."""
    order = sort_by(u, i)  # so that the rows' own order has no say
    rng.shuffle(order)
    return sort_by(*([u] if t is None else [u, t]), rows=order)
