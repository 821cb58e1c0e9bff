"""Matrix factorisation by alternating least squares (section 3, #32 to #49)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bkit import checks, parallel
from bkit.arrays import Floats
from bkit.data import Data, Rows
from bkit.learnt import Chain, Learnt
from bkit.model import Model
from bkit.older.equations import NONE, Equations, Side
from bkit.older.product import Product, with_bias
from bkit.task import Task

BIAS_PENALTY = 3.0


class Solver(NamedTuple):
    """How a bias and a vector are fitted while the other side's stay fixed."""

    ridge: float
    growth: float = 0.0
    floor: float = -np.inf
    lasso: float = 0.0

    def equations(self, side: Side, fixed: Floats, weight: Floats = NONE) -> Equations:
        v = fixed.copy()
        v[:, 0] = 1
        ridge, growth = _row(BIAS_PENALTY, self.ridge, v), _row(0, self.growth, v)
        return Equations(side, v, ridge, growth, fixed[:, 0], weight)

    def improve(
        self, x: Floats, side: Side, fixed: Floats, threads: int, sweeps: int, weight: Floats = NONE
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
        self.solver.improve(p, Side.users(guest.data, guest.residuals), self.q, 1, sweeps=200)
        return replace(self, p=p)


@dataclass(frozen=True, repr=False)
class SimuFctr(Model):
    """Fit every user's factors with the films' fixed, then the reverse, `epochs` times over.

        min  sum_i (res_ui - b_u - b_i - p_u . q_i)^2  +  (penalty + growth n_u) |p_u|^2

    Each epoch takes one sweep of coordinate descent from the last solution: solving exactly would
    be wasted, as the other side is about to move.
    """

    factors: int = 40
    epochs: int = 12
    penalty: float = 6.0
    growth: float = 0.035
    floor: ClassVar[float] = -np.inf

    def __post_init__(self) -> None:
        checks.integer("factors", self.factors)
        checks.integer("epochs", self.epochs)
        checks.number("penalty", self.penalty, 1e-3)
        checks.number("growth", self.growth)

    @property
    def solver(self) -> Solver:
        return Solver(self.penalty, self.growth, self.floor)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, solver = task.data, self.solver
        users, items = Side.users(data, parent.residuals), Side.items(data, parent.residuals)
        p = np.zeros((data.n_users, 1 + self.factors), np.float32)
        q = with_bias(0, np.maximum(_noise(task, self.factors) / self.factors**0.5, self.floor))
        for _ in parallel.progress(range(self.epochs), type(self).__name__):
            solver.improve(p, users, q, task.cores, 1)
            solver.improve(q, items, p, task.cores, 1)
        solver.improve(p, users, q, task.cores, 1)
        return Factorisation(p, q, p[1:].size + q[1:].size, solver)

    def memory(self, data: Data) -> int:
        return factor_memory(data, self.factors)


@dataclass(frozen=True, repr=False)
class NNMF(SimuFctr):
    """SimuFctr with no factor below 0. The two biases are free, so rare films fall back on them."""

    penalty: float = 3.0
    growth: float = 0.025
    floor: ClassVar[float] = 0.0


@dataclass(frozen=True, repr=False)
class LassoNNMF(NNMF):
    """NNMF with the penalty 2 lasso sum_k p_uk, which sets most factors to exactly 0."""

    penalty: float = 2.0
    growth: float = 0.02
    lasso: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("lasso", self.lasso)

    @property
    def solver(self) -> Solver:
        return super().solver._replace(lasso=self.lasso)


@dataclass(frozen=True, repr=False)
class IncFctr(SimuFctr):
    """One factor at a time, each for `epochs` rounds on what the earlier ones left.

    Factor k sees each residual shrunk by n / (n + shrinkage k), where n = min(n_u, n_i), so the
    later factors speak only where the ratings are many.
    """

    epochs: int = 5
    penalty: float = 5.0
    growth: float = 0.015
    shrinkage: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("shrinkage", self.shrinkage)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, left, q = task.data, parent.residuals.copy(), with_bias(0, _noise(task, self.factors))
        users, items, order = Side.users(data, left), Side.items(data, left), data.by_item[1]
        p = np.zeros((data.n_users, 1 + self.factors), np.float32)
        n = np.minimum(data.user_support[data.u], data.item_support[data.i]).astype(np.float32)
        for k in parallel.progress(range(1 + self.factors), "IncFctr"):
            y = left * n / (n + np.float32(self.shrinkage * k))
            users, items = users._replace(y=y), items._replace(y=y[order])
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


@dataclass(frozen=True, repr=False)
class GaussFctr(Model):
    """Refit the factor model before it, under a normal prior N(m, S) that is learnt by EM.

        C_u = (S^-1 + Q'Q / noise)^-1         m = mean of p_u
        p_u = m + C_u Q'(r - Q m) / noise     S = mean of C_u + (p_u - m)(p_u - m)'

    `item_epochs` rounds on the films' side come before `epochs` on the users'. `noise` is set,
    not learnt: Q has already fitted these ratings, so their errors understate it.
    """

    epochs: int = 3
    item_epochs: int = 0
    noise: float = 1.0
    sample: ClassVar[int] = 1000  # the prior is learnt from this many users or films

    def __post_init__(self) -> None:
        checks.integer("epochs", self.epochs)
        checks.integer("item_epochs", self.item_epochs, 0)
        checks.number("noise", self.noise, 1e-3)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        old, data = factorisation(parent, self), task.data
        y, p, q = old.predict(data, parent.residuals, task.cores), old.p, old.q
        with parallel.serial_blas():
            if self.item_epochs:
                q = self._refit(
                    old.solver.equations(Side.items(data, y), p), self.item_epochs, task
                )
            p = self._refit(old.solver.equations(Side.users(data, y), q), self.epochs, task)
        return Refitted(Product(p, q, p.shape[1] * (p.shape[1] + 3) // 2), old)

    def memory(self, data: Data) -> int:
        """A stage cannot see its parent's size, so this allows for 128 factors."""
        return factor_memory(data, 128) + 32 * min(self.sample, len(data)) * 128**2

    def _refit(self, eq: Equations, epochs: int, task: Task) -> Floats:
        start, other, y = eq.side
        owners = task.rng().permutation(np.flatnonzero(np.diff(start)))[: self.sample]
        rows = [slice(start[u], start[u + 1]) for u in owners]
        vs = (eq.v[other[s]].astype(float) for s in rows)
        sums = [
            (v.T @ v, v.T @ (y[s] - eq.offset[other[s]])) for v, s in zip(vs, rows, strict=True)
        ]
        a, b = (np.array(part) / self.noise for part in zip(*sums, strict=True))
        m = np.zeros(len(eq.ridge))
        s = np.diag(self.noise / (eq.ridge + eq.growth * len(y) / (len(start) - 1)))
        for _ in parallel.progress(range(epochs), "GaussFctr"):
            c = np.linalg.inv(np.linalg.inv(s) + a)
            x = m + np.einsum("ujk,uk->uj", c, b - a @ m)
            m = x.mean(axis=0)
            s = c.mean(axis=0) + (x - m).T @ (x - m) / len(x)
        root = np.linalg.cholesky(s)  # x = m + root z gives z a plain ridge penalty
        plain = Equations(eq.side, eq.v @ root, self.noise, offset=eq.offset + eq.v @ m)
        return (m + plain.solve(task.cores) @ root.T).astype(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class Refitted(Learnt):
    """A stage that takes back an earlier product and puts another in its place."""

    new: Product
    old: Product

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        return self.new.predict(rows, -self.old.predict(rows, -base, threads), threads)

    @property
    def n_parameters(self) -> int:
        return self.new.size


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
