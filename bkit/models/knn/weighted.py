"""Local kNN: predict a residual from the same user's residuals on the k most similar items."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt, Share
from bkit.core.task import Task
from bkit.models.similarity.matrix import by_cost, stored_bytes
from bkit.models.similarity.measures import Similarities, Similarity, check_similarity
from bkit.models.similarity.top_k import choose
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints
from bkit.support.settings import Count, NonNegative, Range

Work = Callable[[Ints, Ints, Ints, Floats], None]
FEWEST = 4
MOST_HELD = 1 << 26  # similarities, when they are not all stored


class Weigher(Protocol):
    def weights(self, i: Ints, places: Ints, s: Floats, lists: Lists) -> Floats:
        """w for each query's neighbours, lists.member[places], whose similarities to i are s."""

    def cost(self, k: int) -> float:
        """Roughly the nanoseconds that one query takes."""

    def on_data_of(self, other: Any) -> Weigher:
        """The same constants, with the ratings that another of its class holds."""

    def check(self, size: int) -> None:
        """As `Learnt.check`, for `size` items."""


@dataclass(frozen=True, repr=False)
class Local(Model):
    """r_ui = base + sum_j w_j res_uj, over the k items that u rated which are most like i.

    With `by="user"`, the sum is over the k raters of i who are most like u. Only similarities
    above `threshold` count, and `k=None` takes them all. A subclass says where w comes from.
    """

    k: Count | None = 30
    similarity: Similarity = Similarity("cosine", power=2)  # noqa: RUF009
    by: str = "item"
    threshold: Annotated[float, Range(0, 1e30)] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_similarity(self.similarity, self.by)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return self.build(task.data, parent.residuals, task)

    def build(self, data: Data, residuals: Floats, task: Task | None) -> Neighbourhood:
        """Without a task, store no matrix: the result is for one new user."""
        raise NotImplementedError

    def memory(self, data: Data) -> int:
        return self.similarity.memory(data, self.by)


@dataclass(frozen=True, repr=False)
class KNN(Local):
    """The lecture's weighted average: w_j = s_ij / (sum_j s_ij + damping * the typical such sum).

    Damping pulls a prediction with weak neighbours towards the base; the lecture has none. Only
    a correlation says that a neighbour predicts, so under other similarities a damped average is
    also over at least 4 neighbours, with residuals of 0 for those that are missing.
    """

    damping: NonNegative = 0.3

    def build(self, data: Data, residuals: Floats, task: Task | None) -> Neighbourhood:
        rule = Neighbourhood.of(self, data, residuals, residuals, Average(0.0), task)
        if not (task and self.damping):
            return rule
        sample = data.take(slice(None, None, len(data) // 200 + 1))
        totals = np.zeros(len(sample))
        rule.visit(sample, lambda q, i, places, s: totals.put(q, s.sum(1)), task.cores)
        typical = float(np.median(totals[totals > 0])) if totals.any() else 0.0
        fewest = 0 if self.similarity.kind in ("pearson", "corr", "cosine") else FEWEST
        return replace(rule, weigher=Average(self.damping * typical, fewest))


class Average(NamedTuple):
    damping: float
    fewest: int = 0

    def weights(self, i: Ints, places: Ints, s: Floats, lists: Lists) -> Floats:
        total = np.maximum(np.einsum("qk->q", s), 1e-37)[:, None]
        usual = np.einsum("qk,qk->q", s / total, s)[:, None]
        return s / np.maximum(total + self.damping, self.fewest * usual)

    def cost(self, k: int) -> float:
        return 10 * k

    def on_data_of(self, other: Average) -> Average:
        return self

    def check(self, size: int) -> None:
        pass


@dataclass(frozen=True, eq=False)
class Neighbourhood(Learnt):
    model: Local
    data: Data
    lists: Lists  # the candidates and their residuals: each user's items, or each item's raters
    table: Similarities
    weigher: Weigher
    guest: bool = False  # by user: is the stranger's place taken by a new user?

    @staticmethod
    def of(
        model: Local, data: Data, residuals: Floats, compared: Floats, weigher: Weigher,
        task: Task | None,
    ) -> Neighbourhood:  # fmt: skip
        table = model.similarity.of(data, compared, model.by)
        if task and stored_bytes(table.sparse.size, len(data)):
            table = table.stored(task.cores)
        return Neighbourhood(model, data, Lists.of(data, residuals, model.by), table, weigher)

    def visit(self, rows: Rows, work: Work, threads: int) -> None:
        """Call work(queries, their i, their neighbours' places in `lists`, and s), in pieces."""
        u = np.full_like(rows.u, self.data.n_users - 1) if self.guest else rows.u
        i, owner = (rows.i, u) if self.model.by == "item" else (u, rows.i)
        sizes = self.lists.sizes[owner]
        k = int(min(self.model.k or np.inf, sizes.max(initial=0))) or 1

        def piece(q: Ints, s: Floats, row: Ints) -> None:
            work(q, i[q], *choose(s, row, self.lists, owner[q], k, self.model.threshold))

        cost = sizes + self.weigher.cost(k)
        few = len(i) and 0 < sizes[0] < min(len(i) / 4, MOST_HELD / self.table.sparse.size)
        if few and self.table.matrix is None and (owner == owner[0]).all():
            self._visit_one(owner[0], i, k, cost, work, threads)
        else:
            self.table.visit(i, cost, piece, threads)

    def _visit_one(self, u: int, i: Ints, k: int, cost: Floats, work: Work, threads: int) -> None:
        """One user and many films, as in a top list: s_ij = s_ji, and their own films are fewer."""
        i = np.arange(self.table.sparse.size, dtype=np.int32)[i]  # refuses a bad index
        first, last = self.lists.start[u : u + 2]
        s = self.table.rows(self.lists.member[first:last]).T.copy()
        own = Lists(np.array([0, last - first]), np.arange(last - first, dtype=np.int32), s[0])

        def piece(low: int, high: int) -> None:
            asked = i[low:high]
            places, near = choose(s, asked, own, np.zeros_like(asked), k, self.model.threshold)
            places[places >= 0] += first
            work(np.arange(low, high), asked, places, near)

        parallel.in_pieces(piece, by_cost(cost), threads)

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        predictions = base.copy()

        def work(q: Ints, i: Ints, places: Ints, s: Floats) -> None:
            w = self.weigher.weights(i, places, s, self.lists)
            predictions[q] += np.einsum("qk,qk->q", w, self.lists.value.take(places))

        self.visit(rows, work, threads)
        return predictions

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        shares: list[Share] = []

        def work(q: Ints, i: Ints, places: Ints, s: Floats) -> None:
            w = self.weigher.weights(i, places, s, self.lists)
            members, parts = self.lists.member[places[w > 0]], (w * self.lists.value[places])[w > 0]
            for j, part in zip(members.tolist(), parts.tolist(), strict=True):
                if self.model.by == "item":
                    shares.append(Share("neighbour", part, j))
                else:
                    shares.append(Share(f"neighbour: user {self.data.users[j]}", part))

        self.visit(row, work, 1)
        return sorted(shares, key=lambda share: -abs(share.value))

    def fold_in(self, guest: Chain) -> Learnt:
        new, data = guest.data, self.data
        if self.model.by == "item":
            return replace(self, lists=Lists.of(new, guest.residuals))
        # The new user has to be compared with the others, so joins them in the stranger's place.
        rows = data.join(Rows(np.full_like(new.u, data.n_users - 1), new.i, new.t))
        residuals = np.empty(len(rows), np.float32)
        residuals[data.by_item[1]], residuals[len(data) :] = self.lists.value, guest.residuals
        both = replace(data, u=rows.u, i=rows.i, t=rows.t, r=np.concatenate((data.r, new.r)))
        rule = self.model.build(both, residuals, None)
        return replace(rule, weigher=self.weigher.on_data_of(rule.weigher), guest=True)

    def item_similarity(self, item: int) -> Floats | None:
        return self.table.rows(np.array([item]))[0] if self.model.by == "item" else None

    @property
    def n_parameters(self) -> int:
        return 0  # the weights are derived for each prediction, not learnt

    def check(self, data: Data) -> None:
        self.data.check(self.data.n_users, data.n_items)  # a guest's are still the old users
        by_item = self.model.by == "item"
        size = data.n_items if by_item else self.data.n_users
        self.lists.check(data.n_users if by_item else data.n_items, size)
        self.table.check(size)
        self.weigher.check(size)
