"""The parts of a user's vector that are sums over their films, formed once per user.

Let n = |N(u)| and Y = n^-1/2 sum y_j. A rating moves each y_j by gamma (n^-1/2 e q_i - lambda y_j).
Adding up the n of them and dividing by n^1/2, it moves Y by gamma (e q_i - lambda Y): a step that
needs no y_j. So we step Y alone. After the user's T ratings, with d = (1 - gamma lambda)^T,

    Y   = d Y_before   + G              where G gathers the decayed gamma e q_i
    y_j = d y_j,before + n^-1/2 G       since every y_j took the same steps, times n^-1/2

Hence G = Y - d Y_before, and one pass over N(u) gives exactly what T passes would.

X = |R(u)|^-1/2 sum (r_uj - b_uj) x_j is alike, but its step is s = mean (r_uj - b_uj)^2 times as
long. A rating must not predict itself, so x_i is taken out of X, which is right to first order.
"""

from typing import Any

import numpy as np

from bkit.models.additive.kernel.arguments import Known, Row, Scratch
from bkit.models.additive.kernel.descent import ONE, ZERO, descend, index, normaliser
from bkit.support.jit import inlined
from bkit.support.simd import lanes, total, zero

NOW, BEFORE = 0, 1  # the rows of Y and X


@inlined
def sums(m: Any, row: Row, k: int, scratch: Scratch) -> Any:
    """Block k of Y + X."""
    Y = lanes(scratch.Y)[NOW, k] if len(m.y) else zero()
    X = lanes(scratch.X)[NOW, k] - row.own * lanes(m.x)[row.i, k] if len(m.x) else zero()
    return Y + X


@inlined
def step(m: Any, row: Row, k: int, e_q: Any, rates: Any, scratch: Scratch) -> None:
    if len(m.y):
        descend(lanes(scratch.Y), (NOW, k), e_q, rates.y, ZERO)
    if len(m.x) and rates.x.gamma:
        descend(lanes(scratch.X), (NOW, k), scratch.s[0] * e_q, rates.x, ZERO)
        lanes(m.x)[row.i, k] -= rates.x.gamma * row.own * e_q


@inlined
def form(m: Any, u: int, known: Known, scratch: Scratch) -> None:
    """Y and X, as the user's turn begins."""
    n_r, n_n = sizes(known, u)
    Y, X, s = lanes(scratch.Y), lanes(scratch.X), ZERO
    for k in range(Y.shape[1] if len(m.y) or len(m.x) else 0):
        Y[BEFORE, k] = X[BEFORE, k] = zero()
    for n in range(n_n if len(m.y) else 0):
        _add(Y, BEFORE, ONE, normaliser(n_n), lanes(m.y), film(known, u, n))
    for n in range(known.start[u], known.start[u + 1] if len(m.x) else 0):
        _add(X, BEFORE, ONE, normaliser(n_r) * known.res[n], lanes(m.x), known.j[n])
        s += known.per_user[u] * known.res[n] * known.res[n]
    for k in range(Y.shape[1] if len(m.y) or len(m.x) else 0):
        Y[NOW, k], X[NOW, k], scratch.s[0] = Y[BEFORE, k], X[BEFORE, k], s


@inlined
def hand_back(m: Any, u: int, known: Known, rates: Any, scratch: Scratch) -> None:
    """Give each y_j and x_j its part of G, as the user's turn ends."""
    (n_r, n_n), s = sizes(known, u), scratch.s[0]
    if len(m.y) and rates.y.gamma:
        G, d = _gathered(scratch.Y, rates.y, n_r)
        for n in range(n_n):
            j = film(known, u, n)
            _add(lanes(m.y), j, d * _shrunk(rates.y, known, j), normaliser(n_n), G, NOW)
    if len(m.x) and rates.x.gamma and s > 0:
        G, d = _gathered(scratch.X, rates.x, n_r)
        for n in range(known.start[u], known.start[u + 1]):
            j, weight = known.j[n], normaliser(n_r) * known.res[n] / s
            _add(lanes(m.x), j, d * _shrunk(rates.x, known, j), weight, G, NOW)


@inlined
def share_out(m: Any, u: int, i: int, known: Known, share: Any) -> None:
    """When explaining: what each film adds to the prediction through its y_j and x_j."""
    n_r, n_n = sizes(known, u)
    for n in range(n_n if len(m.y) else 0):
        j = film(known, u, n)
        share[j] += normaliser(n_n) * _dot(m.q, i, m.y, j)
    for n in range(known.start[u], known.start[u + 1] if len(m.x) else 0):
        j = known.j[n]
        share[j] += normaliser(n_r) * known.res[n] * _dot(m.q, i, m.x, j) if j != i else ZERO


@inlined
def form_days(m: Any, u: int, known: Known, a_uj: Any) -> None:
    """The compact p_ut of each of the user's days: the sum of a_uj q_j over that day's films."""
    p_ut, first = lanes(m.p_ut), known.day_start[u]
    for day in range(known.day_start[u + 1] - first):
        for k in range(p_ut.shape[1]):
            p_ut[day, k] = zero()
    for n in range(known.start[u], known.start[u + 1]):
        _add(p_ut, known.day[n] - first, ONE, a_uj[n], lanes(m.q), known.j[n])


@inlined
def sizes(known: Known, u: int) -> tuple[int, int]:
    """|R(u)| and |N(u)|"""
    n_r = known.start[u + 1] - known.start[u]
    return n_r, n_r + known.pair_start[u + 1] - known.pair_start[u]


@inlined
def film(known: Known, u: int, n: int) -> int:
    """The n-th film of N(u): first those of R(u), then the pairs."""
    n_r, first, first_pair = sizes(known, u)[0], known.start[u], known.pair_start[u]
    return index(known.j[first + n] if n < n_r else known.pair_j[first_pair + n - n_r])


@inlined
def _gathered(Y: Any, rate: Any, T: int) -> tuple[Any, Any]:
    """G, in the place of Y, and d."""
    d = (ONE - rate.gamma * rate.lam) ** np.float32(T)
    _add(lanes(Y), NOW, ONE, -d, lanes(Y), BEFORE)
    return lanes(Y), d


@inlined
def _shrunk(rate: Any, known: Known, j: int) -> Any:
    """Film j pays its shrinkage once per user."""
    return max(ONE - rate.gamma * rate.kappa * known.per_item[j], ZERO)


@inlined
def _add(x: Any, row: int, keep: Any, weight: Any, v: Any, j: int) -> None:
    for k in range(x.shape[1]):
        x[row, k] = keep * x[row, k] + weight * v[j, k]


@inlined
def _dot(q: Any, i: int, v: Any, j: int) -> Any:
    product = zero()
    for k in range(lanes(q).shape[1]):
        product += lanes(q)[i, k] * lanes(v)[j, k]
    return total(product)
