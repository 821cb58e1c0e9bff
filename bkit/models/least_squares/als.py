"""Matrix factorisation by alternating least squares (section 3, #32 to #46)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.least_squares.equations import NONE, Equations
from bkit.models.least_squares.product import Product, with_bias
from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats
from bkit.support.settings import Count, NonNegative, Positive

BIAS_PENALTY = 3.0


class Solver(NamedTuple):
    """How a bias and a vector are fitted while the other side's stay fixed."""

    ridge: float
    growth: float = 0.0
    floor: float = -np.inf
    lasso: float = 0.0

    def equations(self, side: Lists, fixed: Floats, weight: Floats = NONE) -> Equations:
        v = fixed.copy()
        v[:, 0] = 1
        ridge, growth = _row(BIAS_PENALTY, self.ridge, v), _row(0, self.growth, v)
        return Equations(side, v, ridge, growth, fixed[:, 0], weight)

    def improve(
        self,
        x: Floats,
        side: Lists,
        fixed: Floats,
        threads: int,
        sweeps: int,
        weight: Floats = NONE,
    ) -> None:
        floor, lasso = _row(-np.inf, self.floor, x), _row(0, self.lasso, x)
        self.equations(side, fixed, weight).descend(x, threads, sweeps, floor, lasso)


def _row(bias: float, factor: float, like: Floats) -> Floats:
    return np.where(np.arange(like.shape[1]) == 0, bias, factor)


@dataclass(frozen=True, eq=False, repr=False)
class Factorisation(Product):
    """A product whose user side can be fitted again: for a new user, or for one query."""

    solver: Solver

    def fold_in(self, guest: Chain) -> Learnt:
        p = np.zeros((guest.data.n_users, self.p.shape[1]), np.float32)
        self.solver.improve(p, Lists.of(guest.data, guest.residuals), self.q, 1, sweeps=200)
        return replace(self, p=p)


@dataclass(frozen=True, repr=False)
class SimuFctr(Model):
    """Fit every user's factors with the films' fixed, then the reverse, `epochs` times over.

        min  sum_i (res_ui - b_u - b_i - p_u . q_i)^2  +  (penalty + growth n_u) |p_u|^2

    Each epoch takes one sweep of coordinate descent from the last solution: solving exactly would
    be wasted, as the other side is about to move.
    """

    factors: Count = 40
    epochs: Count = 12
    penalty: Positive = 6.0
    growth: NonNegative = 0.035
    floor: ClassVar[float] = -np.inf

    @property
    def solver(self) -> Solver:
        return Solver(self.penalty, self.growth, self.floor)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, solver = task.data, self.solver
        users, items = Lists.of(data, parent.residuals), Lists.of(data, parent.residuals, "user")
        p = np.zeros((data.n_users, 1 + self.factors), np.float32)
        q = with_bias(0, np.maximum(_noise(task, self.factors) / self.factors**0.5, self.floor))
        for _ in parallel.progress(range(self.epochs), type(self).__name__):
            solver.improve(p, users, q, task.cores, 1)
            solver.improve(q, items, p, task.cores, 1)
        solver.improve(p, users, q, task.cores, 1)
        if self.floor == 0:  # 0 is then the lowest vector, so the unrated get the average one
            for x, support in ((p, data.user_support), (q, data.item_support)):
                # The rare are shrunk towards 0, so count for less.
                x[support == 0] = np.average(x, axis=0, weights=np.sqrt(support))
        return Factorisation(p, q, p[1:].size + q[1:].size, solver)

    def memory(self, data: Data) -> int:
        return factor_memory(data, self.factors)


@dataclass(frozen=True, repr=False)
class NNMF(SimuFctr):
    """SimuFctr with no factor below 0. The two biases are free, so rare films fall back on them."""

    penalty: Positive = 3.0
    growth: NonNegative = 0.025
    floor: ClassVar[float] = 0.0


@dataclass(frozen=True, repr=False)
class LassoNNMF(NNMF):
    """NNMF with the penalty 2 lasso sum_k p_uk, which sets most factors to exactly 0."""

    penalty: Positive = 2.0
    growth: NonNegative = 0.02
    lasso: NonNegative = 0.3

    @property
    def solver(self) -> Solver:
        return super().solver._replace(lasso=self.lasso)


@dataclass(frozen=True, repr=False)
class IncFctr(SimuFctr):
    """One factor at a time, each for `epochs` rounds on what the earlier ones left.

    Factor k sees each residual shrunk by n / (n + shrinkage k), where n = min(n_u, n_i), so the
    later factors speak only where the ratings are many.
    """

    epochs: Count = 5
    penalty: Positive = 5.0
    growth: NonNegative = 0.015
    shrinkage: NonNegative = 2.0

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, left, q = task.data, parent.residuals.copy(), with_bias(0, _noise(task, self.factors))
        users, items, order = Lists.of(data, left), Lists.of(data, left, "user"), data.by_item[1]
        p = np.zeros((data.n_users, 1 + self.factors), np.float32)
        n = np.minimum(data.user_support[data.u], data.item_support[data.i]).astype(np.float32)
        for k in parallel.progress(range(1 + self.factors), "IncFctr"):
            y = left * n / (n + np.float32(self.shrinkage * k))
            users, items = users._replace(value=y), items._replace(value=y[order])
            pk, qk = p[:, k, None].copy(), q[:, k, None].copy()
            for _ in range(self.epochs):
                for x, side, fixed in ((pk, users, qk), (qk, items, pk)):
                    if k == 0:  # the biases
                        self.solver.improve(x, side, fixed, task.cores, 1)
                    else:
                        Equations(side, fixed, self.penalty, self.growth).descend(x, task.cores)
            p[:, k], q[:, k] = pk[:, 0], qk[:, 0]
            left -= (np.multiply if k else np.add)(pk[:, 0][data.u], qk[:, 0][data.i])
        return Factorisation(p, q, p[1:].size + q[1:].size, self.solver)

    def memory(self, data: Data) -> int:
        return super().memory(data) + 24 * len(data)


def factorisation(parent: Chain, stage: Model) -> Factorisation:
    """The factor model that `stage` builds on."""
    if not parent.stages or not isinstance(last := parent.stages[-1], Factorisation):
        raise TypeError(f"{stage!r} must follow a least-squares model: bkit.NNMF().then({stage!r})")
    return last


def factor_memory(data: Data, factors: int) -> int:
    """Both sides' ratings, the vectors and a copy, and each thread's longest regression."""
    longest = max(data.item_support.max(), data.user_support.max())
    vectors = 2 * data.n_users + 4 * data.n_items + parallel.cores() * int(longest)
    return 24 * len(data) + 4 * (factors + 1) * vectors


def _noise(task: Task, factors: int) -> Floats:
    return task.rng().standard_normal((task.data.n_items, factors), np.float32)
