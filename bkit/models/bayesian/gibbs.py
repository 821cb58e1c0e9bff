"""The parts of a sweep. Each holds some parameters, and can draw them given all the others."""

from dataclasses import dataclass

import numpy as np

from bkit.models.bayesian import kernels
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, count, group
from bkit.support.simd import LANES

OMEGA = 1.6  # how far a draw goes towards its conditional mean, on average; plain Gibbs has 1
NU = 10  # the common noise level counts for this many of a user's own ratings
PRIOR = 10  # before any ratings, a precision is about this, on the evidence of as many values
PIECE = 1 << 17  # ratings per call of a kernel


@dataclass(eq=False)
class State:
    """What every part shares: each rating's error e, and the precision tau of its noise."""

    e: Floats
    tau: Floats
    rng: np.random.Generator
    threads: int = 1
    omega: float = OMEGA

    def normal(self, *shape: int) -> Floats:
        return self.rng.standard_normal(shape, np.float32)

    def precision(self, x: Floats) -> Floats:
        """A draw for each column of x ~ N(0, 1 / lambda), where lambda ~ chi^2(PRIOR)."""
        squares = np.einsum("n...,n...->...", x, x)
        return np.asarray(
            self.rng.chisquare(PRIOR + len(x), squares.shape) / (1 + squares), np.float32
        )

    def equations(self, code: Ints, x: Floats, tau: Floats, size: int) -> Floats:
        """For each code, the sums of tau x e and of tau x^2."""
        sums = np.zeros((2, size))
        kernels.add_up(code, x, tau, self.e, *sums)
        return sums


class Vectors:
    """One vector per user, or per film. Column `fixed` is 1: it meets the other side's bias.

    x_u = m + |N(u)|^-1/2 sum of y_j over N(u) + own_u,   own ~ N(0, 1/lam),   y ~ N(0, 1/lam_y)
    """

    def __init__(
        self, owner: Ints, other: Ints, n: int, factors: int, fixed: int, draws: int = 1
    ) -> None:
        self.size = factors + 2
        self.start, self.order = group(owner, n)
        self.other = other[self.order]
        self.x, self.own = np.zeros((2, n, padded(factors)), np.float32)
        self.x[:, fixed] = 1
        self.kept = np.empty((n, draws, self.size), np.float32)
        self.chance = np.zeros((n, self.size), np.float32)
        column = np.arange(padded(factors))
        self.free = ((column != fixed) & (column < self.size)).astype(np.float32)
        self.m, self.y = np.zeros_like(self.free), self.x[:0]
        self.lam_y = np.full_like(self.free, 45)  # only the first sweeps use these
        self.lam = np.where(column < 2, np.float32(8), self.lam_y)

    def add_implicit(self, owner: Ints, j: Ints, n: int) -> None:
        """Give each of the n on the other side a y_j; (owner, j) lists all of N."""
        self.y = np.zeros((n, self.x.shape[1]), np.float32)
        self.y_start, order = group(j, n)
        self.y_owner = owner[order]
        self.norm = np.maximum(count(owner, len(self.x)), 1).astype(np.float32) ** -0.5
        self.reach = np.bincount(j, self.norm[owner] ** 2, n).astype(np.float32)[:, None]

    def draw(self, state: State, v: Floats) -> None:
        given = self.start, self.order, self.other, v, state.tau, state.e, self.x, self.own
        lam, noise = (self.lam * self.free)[: self.size], state.normal(len(self.x), self.size)
        parallel.in_pieces(
            lambda a, b: kernels.draw_vectors(*given, lam, noise, state.omega, a, b),
            parallel.pieces(self.start, PIECE),
            state.threads,
        )
        if len(self.y):
            self._draw_implicit(state)
        variance = self.free / (PRIOR + self.lam * len(self.x))  # m ~ N(0, 1 / PRIOR)
        step = variance * (self.lam * self.own.sum(axis=0) - PRIOR * self.m)
        step += np.sqrt(variance) * state.normal(len(step))
        self.m += step
        self.own -= step

    def draw_precisions(self, state: State) -> None:
        self.lam, self.lam_y = state.precision(self.own), state.precision(self.y)

    def keep(self, draw: int) -> None:
        self.kept[:, draw] = self.x[:, : self.size]
        self.chance += self.own[:, : self.size] / self.kept.shape[1]

    def summary(self) -> Floats:
        """The kept draws. Without ratings `own` averages to 0 in the long run, so make it so."""
        unrated = np.diff(self.start) == 0
        self.kept[unrated] -= self.chance[unrated, None]
        return self.kept

    def _draw_implicit(self, state: State) -> None:
        """x stays where it is: what y gains, `own` loses."""
        omega, variance = state.omega, self.free / (self.lam_y + self.lam * self.reach)
        step = np.sqrt(omega * (2 - omega) * variance) * state.normal(*self.y.shape)
        step -= omega * self.lam_y * variance * self.y
        given = self.y_start, self.y_owner, self.norm, omega * self.lam * variance, step, self.own
        bounds = parallel.pieces(self.y_start, 8 * PIECE)
        parallel.in_pieces(lambda a, b: kernels.draw_implicit(*given, a, b), bounds, 1)
        self.y += step


class Coefficients:
    """theta[code] * x, with theta ~ N(0, 1/lam). Only the codes that have ratings are drawn."""

    def __init__(self, size: int, code: Ints, x: Floats) -> None:
        self.seen = count(code, size) > 0
        self.code, self.x = (np.cumsum(self.seen, dtype=np.int32) - 1)[code], x
        self.theta, self.lam = np.zeros(self.seen.sum()), 200.0
        self.sums = np.zeros((2, len(self.theta)))
        self.prior: list[float] = []

    def draw(self, state: State) -> None:
        slope, square = state.equations(self.code, self.x, state.tau, len(self.theta))
        variance = 1 / (square + self.lam)
        step = (slope - self.lam * self.theta) * variance
        step += np.sqrt(variance) * state.normal(len(step))
        kernels.settle(self.code, self.x, step, state.e)
        self.theta += step
        self.lam = float(state.precision(self.theta))

    def keep(self) -> None:
        self.sums += self.theta, self.theta**2
        self.prior.append(1 / self.lam)

    def summary(self) -> Floats:
        """Each coefficient's mean and variance; one without ratings has the prior's."""
        mean, square = self.sums / len(self.prior)
        table = np.zeros((2, len(self.seen)), np.float32)
        table[1] = np.mean(self.prior)
        table[:, self.seen] = mean, (square - mean**2).clip(0)
        return table


class Noise:
    """Each user's precision is Gamma(NU / 2, NU level / 2); or one precision serves all."""

    def __init__(self, u: Ints, support: Ints, personal: bool) -> None:
        self.u, self.support, self.personal = u, support, personal
        self.level, self.one = 0.7, np.ones(len(u), np.float32)

    def draw(self, state: State) -> Floats:
        """Set `state.tau`, and return the expected variance of each user's noise."""
        n, rng = self.support, state.rng
        squares = state.equations(self.u, state.e, self.one, len(n))[0]
        if not self.personal:
            state.tau[:] = state.precision(state.e)
            return np.full(len(n), 1 / state.tau[0])
        rate = NU * self.level + squares
        tau = rng.chisquare(NU + n) / rate
        # The floor matters only if the ratings can be fitted exactly.
        self.level = max(rng.chisquare(1 + NU * len(n)) / (1 + NU * tau.sum()), 1e-3)
        np.take(tau.astype(np.float32), self.u, out=state.tau, mode="clip")
        return rate / (NU + n - 2)


def padded(factors: int) -> int:
    """The two bias columns and the factors, in whole vector registers."""
    return -(-(factors + 2) // LANES) * LANES
