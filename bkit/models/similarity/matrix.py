"""The ratings as a sparse matrix that reads both ways, so that items and users share all code.

The kernels speak of items i, j and their raters v. Between users, the two swap roles.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, Ints, offsets
from bkit.support.jit import kernel
from bkit.support.simd import add_four


def by_cost(nanoseconds: Floats) -> Ints:
    """Bounds that cut jobs into pieces of about a hundredth of a second."""
    return parallel.pieces(offsets(nanoseconds), 1e7)


def stored_bytes(size: int, n_ratings: int) -> int:
    """Of a matrix of all pairs; 0 if, beside the ratings, it is too large to be worth storing."""
    return 4 * size**2 if size**2 <= min(64 * n_ratings, 2**29) else 0


class Sparse(NamedTuple):
    raters: Lists  # of each item
    rated: Lists  # by each rater

    @staticmethod
    def of(data: Data, values: Floats, by: str = "item") -> Sparse:
        other = "user" if by == "item" else "item"
        return Sparse(Lists.of(data, values, other), Lists.of(data, values, by))

    @staticmethod
    def of_words(titles: list[str]) -> Sparse:
        """Each word "rates" the titles that hold it, so common raters are shared words."""
        codes: dict[str, int] = {}
        words = ((i, word) for i, title in enumerate(titles) for word in sorted({*title.split()}))
        pairs = [(i, codes.setdefault(word, len(codes))) for i, word in words]
        i, v = np.array(pairs, np.int32).reshape(-1, 2).T.copy()
        ones = np.ones(len(i), np.float32)
        return Sparse(Lists.grouped(i, v, ones, len(titles)), Lists.grouped(v, i, ones, len(codes)))

    @property
    def size(self) -> int:
        return len(self.raters.start) - 1

    @property
    def work(self) -> Floats:
        """Roughly the nanoseconds that each item's row of similarities takes."""
        return self.raters.sizes * (len(self.rated.member) / len(self.rated.start)) + 10 * self.size

    def blocks(self) -> Ints:
        """Bounds that cut the items into pieces whose rows are quick and small."""
        return by_cost(self.work)

    def all_pairs(self, rows: Callable[[Ints], Floats], threads: int) -> Floats:
        """The square matrix of which `rows(items)` gives some rows."""
        size = self.size
        checks.memory(4 * size**2, f"All {size:,} x {size:,} similarities", "Keep the top k.")
        matrix = np.empty((size, size), np.float32)

        def work(low: int, high: int) -> None:
            matrix[low:high] = rows(np.arange(low, high, dtype=np.int32))

        parallel.spread(work, self.blocks(), threads)
        return matrix

    def sums(self, items: Ints) -> Floats:
        """n, sum(x y), sum(x^2), sum(y^2) over the common raters of each of `items` and each j."""
        sums = np.zeros((len(items), self.size, 4), np.float32)
        _common_sums(self.raters, self.rated, items, sums)
        return sums

    def check(self, size: int) -> None:
        self.raters.check(size, len(self.rated.sizes))
        self.rated.check(len(self.rated.sizes), size)


@kernel
def _common_sums(raters: Lists, rated: Lists, items: Ints, sums: Floats) -> None:
    one = np.float32(1)
    for row, i in enumerate(items):
        total = sums[row]
        for place in range(raters.start[i], raters.start[i + 1]):
            v, x = raters.member[place], raters.value[place]
            theirs = slice(rated.start[v], rated.start[v + 1])
            members, values = rated.member[theirs], rated.value[theirs]
            for n in range(len(members)):
                y = values[n]
                xs, ys = (one, x, x * x, one), (one, y, one, y * y)
                add_four(total, members[n], xs, ys)  # type: ignore[call-arg]
