"""Adaptive user factors: a user's vector, fitted again for each film that is asked about."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.least_squares.als import Factorisation, Solver, factorisation
from bkit.models.similarity.measures import Similarities, Similarity
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.sparse import Lists
from bkit.support.arrays import Floats, Ints, expect, offsets
from bkit.support.settings import Fraction, NonNegative, Positive

MSE_SIM = Similarity("mse", power=6)
SWEEPS = 2  # from the old vector; more change the RMSE by about .0001


@dataclass(frozen=True, repr=False)
class Adaptive(Model):
    """To predict film i, refit b_u and p_u of the model before it, weighting each rated film j by

        (1 - focus + focus s_ij / mean_j s_ij) exp(-|t_ui - t_uj| / days)

    rescaled to average 1. The report's `focus` is 1, which asks for well-measured similarities.
    `lasso` adds an L1 penalty to a non-negative model's refit.
    """

    similarity: Similarity = MSE_SIM
    focus: Fraction = 0.8
    days: Positive = 600
    lasso: NonNegative = 0

    def learn(self, task: Task, parent: Chain) -> Learnt:
        old, data = factorisation(parent, self), task.data
        if self.lasso and old.solver.floor:
            raise ValueError("lasso needs non-negative factors: put Adaptive after bkit.NNMF()")
        y = old.predict(data, parent.residuals, task.cores)
        solver = old.solver._replace(lasso=old.solver.lasso + self.lasso)
        return Adapted(self, old, solver, data, y, self.similarity.of(data, y))

    def memory(self, data: Data) -> int:
        return 24 * len(data)


@dataclass(frozen=True, eq=False, repr=False)
class Adapted(Learnt):
    model: Adaptive
    old: Factorisation
    solver: Solver
    data: Data
    y: Floats  # what `old` was fitted to
    table: Similarities

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        out = base.astype(np.float32)

        def work(queries: Ints, s: Floats, row: Ints) -> None:
            out[queries] += self._change(rows.take(queries), s, row)

        self.table.visit(rows.i, 100 * (8 + self.data.user_support[rows.u]), work, threads)
        return out

    def _change(self, rows: Rows, s: Floats, row: Ints) -> Floats:
        """Each query becomes an owner of the normal equations, with its user's ratings as rows."""
        data, model, n = self.data, self.model, self.data.user_support[rows.u]
        query, rated = data.histories(rows.u)

        def relative(w: Floats) -> Floats:
            w = w.astype(float) + 1e-30  # all equal, if all are 0
            return w * np.repeat(n / np.maximum(np.bincount(query, w, len(n)), 1e-30), n)

        s = relative(s[row[query], data.i[rated]].clip(0))
        recency = np.exp(np.abs(rows.t[query] - data.t[rated]) / -model.days)
        weight = relative((1 - model.focus + model.focus * s) * recency)
        p, q = self.old.p[rows.u], self.old.q
        films_of = Lists(offsets(n), data.i[rated], self.y[rated])
        self.solver.improve(p, films_of, q, 1, SWEEPS, weight)
        p -= self.old.p[rows.u]
        return p[:, 0] + (p[:, 1:] * q[rows.i, 1:]).sum(axis=1)

    def fold_in(self, guest: Chain) -> Learnt:
        old = factorisation(guest, self.model)
        y = old.predict(guest.data, guest.residuals, 1)
        return replace(self, old=old, data=guest.data, y=y)

    @property
    def n_parameters(self) -> int:
        return 0

    def check(self, data: Data) -> None:
        self.data.check(data.n_users, data.n_items)
        self.old.check(data)
        self.table.check(data.n_items)
        expect(self.y, len(self.data))
