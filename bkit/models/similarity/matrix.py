"""The ratings as a sparse matrix that reads both ways, so that items and users share all code.

The kernels speak of items i, j and their raters v. Between users, the two swap roles.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support.arrays import Floats, Ints, offsets
from bkit.support.jit import kernel
from bkit.support.parallel import pieces

PIECE = 1e7  # nanoseconds of work, roughly


def compact(size: int, n_ratings: int) -> bool:
    """Is a matrix of all pairs small enough, beside the ratings, to be worth storing?"""
    return size**2 <= min(64 * n_ratings, 2**29)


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
        return pieces(offsets(self.work), PIECE)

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
        _common_sums(self.raters, self.rated, items, sums)
        return sums


@intrinsic
def _add_four(_: Any, array: Any, n: Any, x: Any, y: Any) -> Any:
    """array[n] += x * y for rows of four, as one vector instruction, which numba will not find."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        four = ir.VectorType(ir.FloatType(), 4)
        x = y = ir.Constant(four, None)
        for k in range(4):
            x = builder.insert_element(x, builder.extract_value(args[2], k), ir.IntType(32)(k))
            y = builder.insert_element(y, builder.extract_value(args[3], k), ir.IntType(32)(k))
        first = context.make_array(signature.args[0])(context, builder, args[0]).data
        row = builder.gep(builder.bitcast(first, four.as_pointer()), [args[1]])
        builder.store(builder.fadd(builder.load(row, align=4), builder.fmul(x, y)), row, align=4)

    return numba.void(array, n, x, y), generate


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
                _add_four(total, members[n], xs, ys)  # type: ignore[call-arg]
