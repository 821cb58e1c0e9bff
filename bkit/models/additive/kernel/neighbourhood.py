"""Section 2.2's sums over the user's films among the neighbours of i, and their steps.

    |R^k|^-1/2 sum (r_uj - b_uj) w_ij + |N^k|^-1/2 sum c_ij + sum exp(-|t - t_uj| / 2) d_ij

With a sigmoid, the first two sums S lose their normalisers and give lambda (sigma(S) - 1/2).
"""

from typing import Any, NamedTuple

import numpy as np

from bkit.models.additive.kernel.arguments import Known, Row, Scratch
from bkit.models.additive.kernel.descent import HALF, ONE, ZERO, descend, index, kept, normaliser
from bkit.models.additive.kernel.implicit import film, sizes
from bkit.support.arrays import Floats, Ints
from bkit.support.jit import inlined

UNSEEN, IN_N, IN_R = np.float32(0), np.float32(1), np.float32(2)  # R(u) is part of N(u)


class Neighbours(NamedTuple):
    """The candidates j side by side, so that the loops below run in vector registers."""

    j: Ints
    seen: Any  # records of `status` and `res`, which is r_uj - b_uj, or 0 outside R(u)
    w: Floats
    c: Floats
    d: Floats
    recent: Floats  # exp(-|t - t_uj| / 2), or 0 outside R(u)


class Sums(NamedTuple):
    """The term's value, and its slopes along the sums of w, c and d, and along lambda."""

    value: Any
    w: Any
    c: Any
    d: Any
    height: Any


@inlined
def predict(m: Any, near: Neighbours, scratch: Scratch) -> Sums:
    sum_w = sum_c = sum_d = n_r = n_n = n_d = ZERO
    for k in range(len(near.j)):
        in_r = np.float32(near.seen[k].status >= IN_R)
        in_n = np.float32(near.seen[k].status >= IN_N)
        sum_w += near.seen[k].res * near.w[k]
        sum_c += in_n * near.c[k]
        n_r += in_r
        n_n += in_n
    weight_w, weight_c, sigma, slope = normaliser(n_r), normaliser(n_n), ZERO, ONE
    value = weight_w * sum_w + weight_c * sum_c
    if len(m.height):
        sigma = ONE / (ONE + np.exp(-sum_w - sum_c)) - HALF
        value, slope = m.height[0] * sigma, m.height[0] * (HALF + sigma) * (HALF - sigma)
        weight_w = weight_c = value / (sum_w + sum_c) if sum_w + sum_c else ZERO
    for k in range(len(near.j) if len(m.d) else 0):
        sum_d += near.recent[k] * near.d[k]
        n_d += near.recent[k] * near.recent[k]
    for k in range(len(near.j) if len(scratch.share) else 0):
        if near.seen[k].status >= IN_N:
            own = weight_w * near.seen[k].res * near.w[k] + weight_c * near.c[k]
            scratch.share[near.j[k]] += own + (near.recent[k] * near.d[k] if len(m.d) else ZERO)
    # The report leaves the sigmoid's and d's sums unnormalised. Their steps are normalised all
    # the same, or one long sitting would throw them far off.
    slope_w, slope_c = slope * normaliser(n_r), slope * normaliser(n_n)
    return Sums(value + sum_d, slope_w, slope_c, normaliser(n_d), sigma)


@inlined
def step(m: Any, row: Row, e: Any, near: Neighbours, slopes: Sums, rates: Any,
         known: Known) -> None:  # fmt: skip
    keep_w, keep_c = kept(rates.w, row.per_item), kept(rates.c, row.per_item)
    pull_w, pull_c = rates.w.gamma * e * slopes.w, rates.c.gamma * e * slopes.c
    for k in range(len(near.j) if rates.w.gamma or rates.c.gamma else 0):
        in_r = np.float32(near.seen[k].status >= IN_R)
        in_n = np.float32(near.seen[k].status >= IN_N)
        near.w[k] += in_r * ((keep_w - ONE) * near.w[k] + pull_w * near.seen[k].res)
        near.c[k] += in_n * ((keep_c - ONE) * near.c[k] + pull_c)
    keep_d, pull_d = kept(rates.d, row.per_item), rates.d.gamma * e * slopes.d
    for k in range(len(near.j) if len(m.d) and rates.d.gamma else 0):
        felt = np.float32(near.recent[k] > 0)
        near.d[k] += felt * (keep_d - ONE) * near.d[k] + pull_d * near.recent[k]
    if not len(known.nearest):  # those were copies
        _put(m.w, row.i, near.j, near.w)
        _put(m.c, row.i, near.j, near.c)
        _put(m.d, row.i, near.j, near.d)
    descend(m.height, 0, e * slopes.height, rates.height, ZERO)


@inlined
def candidates(m: Any, row: Row, known: Known, scratch: Scratch) -> Neighbours:
    """The k nearest films to i or, if every film is a neighbour, those of N(u). Never i itself."""
    i, d, recent = row.i, scratch.line_d, scratch.line_recent
    if len(m.w) and len(known.nearest):
        j, w, c, d = known.nearest[i], m.w[i], m.c[i], m.d[i] if len(m.d) else d
    else:
        n = sizes(known, row.u)[1] if len(m.w) else 0
        j, w, c = scratch.line_j[:n], scratch.line_w[:n], scratch.line_c[:n]
        for k in range(n):
            j[k] = film(known, row.u, k)
        _take(m.w, i, j, w)
        _take(m.c, i, j, c)
        _take(m.d, i, j, d)
    if len(m.w):
        own = scratch.seen[i]
        status, res, own.status, own.res = own.status, own.res, UNSEEN, ZERO
        for k in range(len(j)):
            scratch.line_seen[k] = scratch.seen[j[k]]
        own.status, own.res = status, res
    for k in range(len(j) if len(m.d) else 0):
        days = index(min(abs(row.t - scratch.t[j[k]]), len(known.nearness) - 1))
        recent[k] = known.nearness[days] * np.float32(scratch.line_seen[k].status >= IN_R)
    return Neighbours(j, scratch.line_seen, w, c, d, recent)


@inlined
def mark(u: int, known: Known, scratch: Scratch) -> None:
    """Note by film what the user made of it, and when."""
    for n in range(known.pair_start[u], known.pair_start[u + 1]):
        scratch.seen[known.pair_j[n]].status = IN_N
    for n in range(known.start[u], known.start[u + 1]):
        j = known.j[n]
        scratch.seen[j].status, scratch.seen[j].res, scratch.t[j] = IN_R, known.res[n], known.t[n]


@inlined
def unmark(u: int, known: Known, scratch: Scratch) -> None:
    for n in range(sizes(known, u)[1]):
        j = film(known, u, n)
        scratch.seen[j].status, scratch.seen[j].res = UNSEEN, ZERO


@inlined
def _take(x: Any, i: int, j: Ints, line: Floats) -> None:
    """line = x[i, j], if the model has x. Memory serves one long row faster than two at once."""
    for k in range(len(j) if len(x) else 0):
        line[k] = x[i, j[k]]


@inlined
def _put(x: Any, i: int, j: Ints, line: Floats) -> None:
    for k in range(len(j) if len(x) else 0):
        x[i, j[k]] = line[k]
