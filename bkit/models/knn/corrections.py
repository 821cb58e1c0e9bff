"""Section 2.3.1: pull a finished prediction towards what the user has just been giving."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt, Share
from bkit.core.task import Task
from bkit.models.similarity.matrix import by_cost, stored_bytes
from bkit.models.similarity.measures import Similarities, Similarity
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints
from bkit.support.settings import NonNegative, Range

STAR = 1.0846  # the deviation of Netflix's ratings: the report's alphas are per squared star


@dataclass(frozen=True, repr=False)
class SameDay(Model):
    """(beta prediction + c m) / (beta + c), where c = n exp(-alpha V).

    n, m and V are the number, mean and variance of the user's other ratings of that day.
    """

    alpha: NonNegative = 8
    beta: Annotated[float, Range(1e-06)] = 11

    @property
    def needs_dates(self) -> bool:
        return True

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return Correction("same day", task.data, self.alpha, self.beta)

    def memory(self, data: Data) -> int:
        return 0


@dataclass(frozen=True, repr=False)
class SimilarRecent(SameDay):
    """Like `SameDay`, with each of the user's ratings weighted by s_ij^2 exp(-theta days apart).

    The report's s is the plain correlation, `Similarity(shrinkage=0)`. That is 1 or -1 for many
    pairs with few common raters, so the default shrinks it a little.
    """

    alpha: NonNegative = 5
    beta: Annotated[float, Range(1e-06)] = 1
    theta: NonNegative = 0.2
    similarity: Similarity = Similarity(shrinkage=10)  # noqa: RUF009

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data = task.data
        table = self.similarity.of(data, data.r)
        if stored_bytes(data.n_items, len(data)):
            table = table.stored(task.cores)
        return Correction("similar and recent", data, self.alpha, self.beta, self.theta, table)

    def memory(self, data: Data) -> int:
        return self.similarity.memory(data)


@dataclass(frozen=True, eq=False)
class Correction(Learnt):
    name: str
    data: Data
    alpha: float
    beta: float
    theta: float = 0.0
    table: Similarities | None = None  # without one, only the same day counts

    def _pulls(
        self, rows: Rows, base: Floats, s: Floats | None, row: Ints | None
    ) -> tuple[Ints, Ints, Floats]:
        """(query, rated item, how far that rating moves the query's prediction)."""
        data, (q, places) = self.data, self.data.histories(rows.u)
        j, r, days = data.i[places], data.r[places], np.abs(data.t[places] - rows.t[q])
        if s is None or row is None:
            w = ((days == 0) & (j != rows.i[q])).astype(float)
        else:
            w = s[row[q], j].astype(float) ** 2 * np.exp(-self.theta * days)
        gap = (r - base[q]).astype(float)
        n, first, second = (np.bincount(q, x, len(rows)) for x in (w, w * gap, w * gap**2))
        n = np.maximum(n, 1e-100)
        trust = np.exp(-self.alpha * STAR**2 * np.maximum(second / n - (first / n) ** 2, 0))
        return q, j, (trust / (self.beta + n * trust))[q] * w * gap

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        predictions, cost = base.copy(), 30 * (self.data.user_support[rows.u] + 1)

        def work(queries: Ints, s: Floats | None = None, row: Ints | None = None) -> None:
            q, _, pulls = self._pulls(rows.take(queries), base[queries], s, row)
            predictions[queries] += np.bincount(q, pulls, len(queries))

        if self.table is None:
            parallel.in_pieces(lambda low, high: work(np.arange(low, high)), by_cost(cost), threads)
        else:
            self.table.visit(rows.i, cost, work, threads)
        return predictions

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        s = None if self.table is None else self.table.rows(row.i)
        _, j, pulls = self._pulls(row, base, s, np.zeros(1, int))
        order = np.argsort(-np.abs(pulls), kind="stable")
        return [Share(self.name, float(pulls[n]), int(j[n])) for n in order if abs(pulls[n]) > 1e-9]

    def fold_in(self, guest: Chain) -> Learnt:
        return replace(self, data=guest.data)

    @property
    def n_parameters(self) -> int:
        return 0

    def check(self, data: Data) -> None:
        self.data.check(data.n_users, data.n_items)
        if self.table:
            self.table.check(data.n_items)
