"""Reading one parameter, and moving it."""

from typing import Any

import numpy as np

from bkit.models.additive.kernel.arguments import Rate
from bkit.support.jit import inlined
from bkit.support.simd import zero_like

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)  # a bare 0.5 would be float64
index: Any = np.uint32  # numba checks a signed index for wrap-around at every use


@inlined
def get(x: Any, row: int, *column: int) -> Any:
    """x[row, column], or 0 if the model lacks x or training never saw that day."""
    return x[(row,) + column] if row < len(x) else zero_like(x)  # noqa: RUF005


@inlined
def descend(x: Any, at: Any, gradient: Any, rate: Rate, per_n: Any) -> None:
    """x += gamma * (gradient - (lambda + kappa / n) * x), if the model has x and learns it."""
    if len(x) and rate.gamma:
        x[at] = kept(rate, per_n) * x[at] + rate.gamma * gradient


@inlined
def kept(rate: Rate, per_n: Any) -> Any:
    """The share of a parameter that one step of its penalty leaves."""
    return max(ONE - rate.gamma * (rate.lam + rate.kappa * per_n), ZERO)


@inlined
def paced(rate: Rate, per_n: Any) -> Rate:
    """A group of many ratings takes short steps, or it would follow whichever user is at hand."""
    return Rate(rate.gamma * min(ONE, np.float32(30) * per_n), rate.lam, rate.kappa)


@inlined
def normaliser(n: Any) -> Any:
    """n^-1/2, or 1 for an empty sum."""
    return ONE / np.sqrt(max(np.float32(n), ONE))
