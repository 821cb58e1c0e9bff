"""One small regression per user or per film: the normal equations that the factor models share.

Owner u has the rows j of its list, each naming a fixed vector v_j, and looks for the x of

    min  sum_j weight_j (y_j - offset_j - v_j . x)^2  +  sum_k (ridge_k + n_u growth_k) x_k^2

`solve` finds it exactly. `descend` improves a guess, which costs far less, and can keep x from
going negative. Owners are independent, so any number of threads gives the same digits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, single
from bkit.support.jit import kernel

NONE = np.empty(0, np.float32)


class Equations(NamedTuple):
    side: Lists
    v: Floats  # one vector per column of `side`
    ridge: Any  # a number, or one per coordinate; above 0
    growth: Any = 0.0  # the penalty's increase with each row
    offset: Floats = NONE  # one per column of `side`
    weight: Floats = NONE  # one per row of `side`

    def solve(self, threads: int = 1) -> Floats:
        """Every owner's x."""
        x = np.zeros((len(self.side.start) - 1, self.v.shape[1]), np.float32)
        given = self._arguments()
        with parallel.serial_blas():
            self.side.each(self.v, threads, lambda a, b: _solve(*given, x, a, b))
        return x

    def descend(
        self, x: Floats, threads: int = 1, sweeps: int = 1, floor: Any = -np.inf, lasso: Any = 0.0
    ) -> None:
        """Improve x in place, one coordinate at a time, keeping x >= `floor`.

        `lasso` adds 2 lasso_k x_k to the loss, which is an L1 penalty where the floor is 0.
        """
        if x.shape != (len(self.side.start) - 1, self.v.shape[1]):
            raise ValueError("x needs one vector for each owner")
        given = *self._arguments(), x, self._by_coordinate(floor), self._by_coordinate(lasso)
        self.side.each(self.v, threads, lambda a, b: _descend(*given, sweeps, a, b))

    def _by_coordinate(self, value: Any) -> Floats:
        return np.full(self.v.shape[1], value, np.float32)

    def _arguments(self) -> tuple[Ints, Ints, Floats, Floats, Floats, Floats, Floats, Floats]:
        if len(self.offset) not in (0, len(self.v)):
            raise ValueError("there must be one offset for each vector")
        if len(self.weight) not in (0, len(self.side.value)):
            raise ValueError("there must be one weight for each row")
        penalty = self._by_coordinate(self.ridge), self._by_coordinate(self.growth)
        return *self.side, single(self.v), single(self.offset), single(self.weight), *penalty


@kernel
def _lay_out(
    first: int, other: Ints, y: Floats, v: Floats, offset: Floats, weight: Floats, x: Floats,
    vt: Floats, e: Floats,
) -> None:  # fmt: skip
    """One owner's vectors as the columns of vt, and the errors of x, both times root weight."""
    f, n = vt.shape
    for m in range(n):
        j = other[first + m]
        e[m] = y[first + m] - offset[j] if len(offset) else y[first + m]
        for k in range(f):
            vt[k, m] = v[j, k]
    for k in range(f):
        value = x[k]
        if value != 0:
            for m in range(n):
                e[m] -= value * vt[k, m]
    if len(weight):
        root = np.empty(n, np.float32)
        for m in range(n):
            root[m] = np.sqrt(weight[first + m])
            e[m] *= root[m]
        for k in range(f):
            for m in range(n):
                vt[k, m] *= root[m]


@kernel
def _descend(
    start: Ints, other: Ints, y: Floats, v: Floats, offset: Floats, weight: Floats, ridge: Floats,
    growth: Floats, x: Floats, floor: Floats, lasso: Floats, sweeps: int, a: int, b: int,
) -> None:  # fmt: skip
    f, longest = v.shape[1], 0
    for u in range(a, b):
        longest = max(longest, start[u + 1] - start[u])
    space, e = np.empty(f * longest, np.float32), np.empty(longest, np.float32)
    for u in range(a, b):
        n = start[u + 1] - start[u]
        vt = space[: f * n].reshape(f, n)
        _lay_out(start[u], other, y, v, offset, weight, x[u], vt, e)
        for _ in range(sweeps):
            for k in range(f):
                slope = square = np.float32(0)
                for m in range(n):
                    slope += vt[k, m] * e[m]
                    square += vt[k, m] * vt[k, m]
                penalty = ridge[k] + np.float32(n) * growth[k]
                best = max((slope + square * x[u, k] - lasso[k]) / (square + penalty), floor[k])
                step, x[u, k] = best - x[u, k], best
                if step != 0:
                    for m in range(n):
                        e[m] -= step * vt[k, m]


@kernel
def _solve(
    start: Ints, other: Ints, y: Floats, v: Floats, offset: Floats, weight: Floats, ridge: Floats,
    growth: Floats, x: Floats, a: int, b: int,
) -> None:  # fmt: skip
    """With Z = penalty^-1/2 V', solve (I + ZZ') s = Ze, or the smaller s = Z (I + Z'Z)^-1 e."""
    for u in range(a, b):
        f, n = v.shape[1], start[u + 1] - start[u]
        if n == 0:
            continue
        z, e = np.empty((f, n), np.float32), np.empty(n, np.float32)
        _lay_out(start[u], other, y, v, offset, weight, x[u], z, e)
        scale = np.float32(1) / np.sqrt(ridge + np.float32(n) * growth)
        for k in range(f):
            for m in range(n):
                z[k, m] *= scale[k]
        s = z @ _ridge(z.T @ z, e) if n < f else _ridge(z @ z.T, z @ e)
        for k in range(f):
            x[u, k] = scale[k] * s[k]


@kernel
def _ridge(a: Floats, b: Floats) -> Floats:
    """b = (I + a)^-1 b, by way of LL' = I + a. L overwrites a, its diagonal inverted.

    On systems this small, LAPACK's solver makes a whole `Regression` 15 to 30% slower.
    """
    n, one = len(a), np.float32(1)
    for k in range(n):
        pivot, left = a[k, k] + one, b[k]
        for m in range(k):
            pivot -= a[k, m] * a[k, m]
            left -= a[k, m] * b[m]
        a[k, k] = inverse = one / np.sqrt(max(pivot, one))  # only rounding takes a pivot below 1
        b[k] = left * inverse
        for i in range(k + 1, n):
            total = a[i, k]
            for m in range(k):
                total -= a[i, m] * a[k, m]
            a[i, k] = total * inverse
    for k in range(n - 1, -1, -1):
        b[k] = value = b[k] * a[k, k]
        for m in range(k):
            b[m] -= value * a[k, m]
    return b
