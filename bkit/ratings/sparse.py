"""A sparse matrix, row by row: each user's films, or each film's raters, with a value for each.

`Lists` read one way, and hold no ids or dates. A similarity's `Sparse` is a pair that reads both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bkit.ratings.encoding import Data
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, expect, gather, group, single
from bkit.support.jit import kernel


class Lists(NamedTuple):
    """List n holds member[start[n]:start[n + 1]], and a value for each."""

    start: Ints
    member: Ints
    value: Floats

    @staticmethod
    def of(data: Data, values: Floats, members: str = "item") -> Lists:
        """Each user's items, or each item's users, in rising order."""
        if values.shape != (len(data),):
            raise ValueError(f"expected one value for each of {len(data):,} ratings")
        if members == "item":
            return Lists(data.start, data.i, single(values))
        start, order = data.by_item
        return Lists(start, gather(data.u, order), gather(single(values), order))

    @staticmethod
    def grouped(owner: Ints, member: Ints, values: Floats, size: int) -> Lists:
        """`size` lists, from rows in any order."""
        start, order = group(owner, size)
        return Lists(start, gather(member, order), gather(single(values), order))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.start)

    def times(self, v: Floats, threads: int = 1) -> Floats:
        """The product with a dense matrix: sum_j value_j v_j for each list."""
        out, v = np.zeros((len(self.start) - 1, v.shape[1]), np.float32), single(v)
        self.each(v, threads, lambda a, b: _times(*self, v, out, a, b))
        return out

    def each(self, v: Floats, threads: int, work: Callable[[int, int], None]) -> None:
        """Call work(first list, last list) in pieces, for a kernel that reads v[member]."""
        if len(self.member) and not 0 <= self.member.min() <= self.member.max() < len(v):
            raise IndexError(f"members must lie in 0 .. {len(v) - 1}")
        cost = self.start + 8 * np.arange(len(self.start))  # a list costs as much as a few members
        parallel.in_pieces(work, parallel.pieces(cost, 4e6 / (v.shape[1] + 8)), threads)

    def check(self, size: int, members: int) -> None:
        expect(self.start, size + 1, below=len(self.member) + 1, rising=True)
        expect(self.member, self.start[-1] - self.start[0], below=members)
        expect(self.value, len(self.member))


@kernel
def _times(start: Ints, member: Ints, y: Floats, v: Floats, out: Floats, a: int, b: int) -> None:
    for n in range(a, b):
        for place in range(start[n], start[n + 1]):
            j, value = member[place], y[place]
            for k in range(v.shape[1]):
                out[n, k] += value * v[j, k]
