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
from bkit.support.arrays import Floats, Ints, offsets, single, spans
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

    def reach(self, items: Ints) -> Ints:
        """How many ratings the raters of each item gave. No more items share a rater with it."""
        return _reach(self.raters, self.rated.start, items)

    def blocks(self) -> Ints:
        """Bounds that cut the items into pieces whose rows are quick and small."""
        return by_cost(self.reach(np.arange(self.size, dtype=np.int32)) + 10 * self.size)

    def all_pairs(self, rows: Callable[[Ints], Floats], threads: int) -> Floats:
        """The square matrix of which `rows(items)` gives some rows."""
        size = self.size
        checks.memory(4 * size**2, f"All {size:,} x {size:,} similarities", "Keep the top k.")
        matrix = np.empty((size, size), np.float32)

        def work(low: int, high: int) -> None:
            matrix[low:high] = rows(np.arange(low, high, dtype=np.int32))

        parallel.in_pieces(work, self.blocks(), threads)
        return matrix

    def sums(self, items: Ints) -> Floats:
        """n, sum(x y), sum(x^2), sum(y^2) over the common raters of each of `items` and each j."""
        sums = np.zeros((len(items), self.size, 4), np.float32)
        _common_sums(self.raters, self.rated, items, sums)
        return sums

    def overlaps(self, items: Ints) -> tuple[Ints, Ints, Floats]:
        """Only the `sums` with n > 0, as (place in `items`, j, sums), in that order."""
        row, own = spans(self.raters.start, items)
        rating, other = spans(self.rated.start, self.raters.member[own])
        keys, pair = np.unique(row[rating] * self.size + self.rated.member[other], False, True)
        x, y = self.raters.value[own[rating]], self.rated.value[other]
        sums = [np.bincount(pair, term) for term in (None, x * y, x * x, y * y)]
        return *np.divmod(keys, self.size), single(np.column_stack(sums))

    def singular_vectors(
        self, factors: int, rng: np.random.Generator, threads: int, rounds: int = 4
    ) -> tuple[Floats, Floats]:
        """US for the raters and VS for the items, where the matrix is USV', by power iteration."""
        v = rng.standard_normal((self.size, factors + 8))  # spares speed it up
        with parallel.serial_blas():
            for _ in parallel.progress(range(rounds), "SVD"):
                v = self.raters.times(self.rated.times(v, threads), threads).astype(float)
                power, turn = (part[..., ::-1] for part in np.linalg.eigh(v.T @ v))  # power is S^4
                power = np.where(power > 1e-11 * power[0], power, np.inf)  # 0 beyond the rank
                v = v @ (turn / np.sqrt(power))
        us = self.rated.times(v[:, :factors], threads)
        return us, single(v[:, :factors] * np.linalg.norm(us, axis=0))

    def check(self, size: int) -> None:
        self.raters.check(size, len(self.rated.sizes))
        self.rated.check(len(self.rated.sizes), size)


@kernel
def _reach(raters: Lists, start: Ints, items: Ints) -> Ints:
    total = np.zeros(len(items), np.int64)
    for row, i in enumerate(items):
        for v in raters.member[raters.start[i] : raters.start[i + 1]]:
            total[row] += start[v + 1] - start[v]
    return total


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
