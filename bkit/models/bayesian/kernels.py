"""The sampler's loops. Each draws some parameters given all others, and keeps the errors e current.

A draw is over-relaxed (Adler, 1981): it lands beyond its conditional mean, on the far side from
where it was. That leaves the posterior as it is, and crosses narrow valleys in fewer sweeps.
"""

import numpy as np

from bkit.support.arrays import Floats, Ints
from bkit.support.jit import kernel
from bkit.support.simd import lanes, total, zero


@kernel
def draw_vectors(
    start: Ints, order: Ints, other: Ints, v: Floats, tau: Floats, e: Floats, x: Floats,
    own: Floats, lam: Floats, noise: Floats, omega: float, first: int, last: int,
) -> None:  # fmt: skip
    """Each owner's x, a coordinate at a time, from the normal equations of ALS.

    Its ratings are order[start[n]:start[n + 1]], with features v[other] and precisions tau.
    `own` is x less its prior mean, and `lam` the prior's precision: 0 marks a fixed column.
    """
    size, width = len(lam), x.shape[1]
    gram = np.empty((size + 2, width), np.float32)  # V'TV, then V'Te, then the step
    A, V, slope, step = lanes(gram), lanes(v), size, size + 1
    jitter = np.float32(np.sqrt(omega * (2 - omega)))
    for n in range(first, last):
        for c in range(A.shape[1]):
            for k in range(size + 2):
                A[k, c] = zero()
            for m in range(start[n], start[n + 1]):
                row, j = order[m], other[m]
                weighted = V[j, c] * tau[row]
                A[slope, c] += weighted * e[row]
                for k in range(size):
                    A[k, c] += weighted * v[j, k]
        for k in range(size):
            if lam[k] > 0:
                variance = np.float32(1) / (gram[k, k] + lam[k])
                to_mean = (gram[slope, k] - lam[k] * own[n, k]) * variance
                move = np.float32(omega) * to_mean + jitter * np.sqrt(variance) * noise[n, k]
                gram[step, k] = move
                x[n, k] += move
                own[n, k] += move
                for c in range(A.shape[1]):
                    A[slope, c] -= A[k, c] * move
        for m in range(start[n], start[n + 1]):
            change = zero()
            for c in range(A.shape[1]):
                change += A[step, c] * V[other[m], c]
            e[order[m]] -= total(change)


@kernel
def draw_implicit(
    start: Ints, owner: Ints, norm: Floats, gain: Floats, step: Floats, own: Floats,
    first: int, last: int,
) -> None:  # fmt: skip
    """Each y_j in turn: add gain * sum of norm_u own_u to its step, which those owners give up."""
    G, S, D = lanes(gain), lanes(step), lanes(own)
    for j in range(first, last):
        for c in range(D.shape[1]):
            pull = zero()
            for m in range(start[j], start[j + 1]):
                pull += D[owner[m], c] * norm[owner[m]]
            move = S[j, c] + G[j, c] * pull
            S[j, c] = move
            for m in range(start[j], start[j + 1]):
                D[owner[m], c] -= move * norm[owner[m]]


@kernel
def add_up(code: Ints, x: Floats, tau: Floats, e: Floats, slope: Floats, square: Floats) -> None:
    """The normal equation of each coefficient of a one-variable effect."""
    for row in range(len(code)):
        slope[code[row]] += tau[row] * x[row] * e[row]
        square[code[row]] += tau[row] * x[row] * x[row]


@kernel
def settle(code: Ints, x: Floats, step: Floats, e: Floats) -> None:
    for row in range(len(code)):
        e[row] -= step[code[row]] * x[row]
