"""Factors refitted under a normal prior that is learnt by EM (section 3, #47 to #49)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.least_squares.als import factor_memory, factorisation
from bkit.models.least_squares.equations import Equations
from bkit.models.least_squares.product import Product
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats
from bkit.support.settings import Count, Positive, Range


@dataclass(frozen=True, repr=False)
class GaussFctr(Model):
    """Refit the factor model before it, under a normal prior N(m, S) that is learnt by EM.

        C_u = (S^-1 + Q'Q / noise)^-1         m = mean of p_u
        p_u = m + C_u Q'(r - Q m) / noise     S = mean of C_u + (p_u - m)(p_u - m)'

    `item_epochs` rounds on the films' side come before `epochs` on the users'. `noise` is set,
    not learnt: Q has already fitted these ratings, so their errors understate it.
    """

    epochs: Count = 3
    item_epochs: Annotated[int, Range(0)] = 0
    noise: Positive = 1.0
    sample: ClassVar[int] = 1000  # the prior is learnt from this many users or films

    def learn(self, task: Task, parent: Chain) -> Learnt:
        old, data = factorisation(parent, self), task.data
        y, p, q = old.predict(data, parent.residuals, task.cores), old.p, old.q
        with parallel.serial_blas():
            if self.item_epochs:
                q = self._refit(
                    old.solver.equations(Lists.of(data, y, "user"), p), self.item_epochs, task
                )
            p = self._refit(old.solver.equations(Lists.of(data, y), q), self.epochs, task)
        return Refitted(Product(p, q, p.shape[1] * (p.shape[1] + 3) // 2), old)

    def memory(self, data: Data) -> int:
        """A stage cannot see its parent's size, so this allows for 128 factors."""
        owners = min(self.sample, max(data.n_users, data.n_items))
        return factor_memory(data, 128) + 44 * owners * 128**2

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

    def check(self, data: Data) -> None:
        self.new.check(data)
        self.old.check(data)
