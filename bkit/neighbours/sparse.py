"""The ratings as a sparse matrix that reads both ways, so that items and users share all code.

The kernels speak of items i, j and their raters v. Between users, the two swap roles.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bkit.arrays import Floats, Ints, group, kernel, offsets
from bkit.data import Data
from bkit.parallel import pieces


class Lists(NamedTuple):
    """List n holds member[start[n]:start[n + 1]], in rising order, and a value for each."""

    start: Ints
    member: Ints
    value: Floats

    @property
    def sizes(self) -> Ints:
        return np.diff(self.start)

    def totals(self, values: Floats) -> Floats:
        """The sum of `values` over each list, in float64."""
        totals = np.zeros(len(self.start) - 1)
        _add_up(self.start, values.astype(np.float32, copy=False), totals)
        return totals


class Sparse(NamedTuple):
    raters: Lists  # of each item
    rated: Lists  # by each rater

    @staticmethod
    def of(data: Data, values: Floats, by: str = "item") -> Sparse:
        if values.shape != (len(data),):
            raise ValueError(f"expected one value for each of {len(data):,} ratings")
        values = np.ascontiguousarray(values, np.float32)
        start, order = data.by_item
        sides = Lists(start, data.u[order], values[order]), Lists(data.start, data.i, values)
        return Sparse(*sides) if by == "item" else Sparse(*reversed(sides))

    @staticmethod
    def of_words(titles: list[str]) -> Sparse:
        """Each word "rates" the titles that hold it, so common raters are shared words."""
        codes: dict[str, int] = {}
        words = ((i, word) for i, title in enumerate(titles) for word in sorted({*title.split()}))
        pairs = [(i, codes.setdefault(word, len(codes))) for i, word in words]
        i, v = np.array(pairs, np.int32).reshape(-1, 2).T.copy()
        ones = np.ones(len(i), np.float32)
        start, order = group(v, len(codes))
        return Sparse(Lists(group(i, len(titles))[0], v, ones), Lists(start, i[order], ones))

    @property
    def size(self) -> int:
        return len(self.raters.start) - 1

    def blocks(self, items: Ints | None = None) -> Ints:
        """Bounds that cut `items`, or all of them, into pieces whose rows are quick and small."""
        sizes = self.raters.sizes if items is None else self.raters.sizes[items]
        mean_list = len(self.rated.member) / len(self.rated.start)
        return pieces(offsets(sizes * mean_list + 10 * self.size), 1e7)

    def minus(self, centre: Floats) -> Sparse:
        """Take centre[i] from each value of item i."""
        raters, rated = self
        centre = centre.astype(np.float32)
        return Sparse(
            raters._replace(value=raters.value - np.repeat(centre, raters.sizes)),
            rated._replace(value=rated.value - centre[rated.member]),
        )

    def sums(self, items: Ints) -> Floats:
        """n, sum(x y), sum(x^2), sum(y^2) over the common raters of each of `items` and each j."""
        sums = np.zeros((len(items), self.size, 4), np.float32)
        _common_sums(self.raters, self.rated, items, sums.reshape(len(items), 4 * self.size))
        return sums


@kernel
def _add_up(start: Ints, values: Floats, totals: Floats) -> None:
    for n in range(len(totals)):
        for place in range(start[n], start[n + 1]):
            totals[n] += values[place]


@kernel
def _common_sums(raters: Lists, rated: Lists, items: Ints, sums: Floats) -> None:
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for row, i in enumerate(items):
        total = sums[row]
        for place in range(raters.start[i], raters.start[i + 1]):
            v, x = raters.member[place], raters.value[place]
            # Unsigned indices spare numba its test for negative ones.
            for other in range(np.uint64(rated.start[v]), np.uint64(rated.start[v + 1])):
                j, y = four * np.uint64(rated.member[other]), rated.value[other]
                total[j] += np.float32(1)
                total[j + one] += x * y
                total[j + two] += x * x
                total[j + three] += y * y
