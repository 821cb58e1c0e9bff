"""A trained sum of terms: it lays its arrays out for the kernel, and reads them back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from bkit.core.stages import Chain, Learnt, Share
from bkit.models.additive import layout, sgd
from bkit.models.additive.arguments import Desk, Past, Steps, Symbols, Visits
from bkit.models.additive.defaults import KINDS
from bkit.ratings.calendar import Calendar, Moments
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, cosines, group, offsets
from bkit.support.lazy import lazy
from bkit.support.simd import LANES

if TYPE_CHECKING:
    from bkit.models.additive.sums import Sum

NONE = SimpleNamespace(floats=np.empty(0, np.float32), ints=np.empty(0, np.int32))
TIMELESS = Moments(NONE.ints, NONE.floats, NONE.ints, NONE.ints, NONE.ints)
_STILL = Symbols(*np.zeros(len(KINDS), np.float32))
PREDICT = Steps(_STILL, _STILL, _STILL, False, False)


@dataclass(frozen=True, eq=False)
class Additive(Learnt):
    model: Sum
    settings: dict[str, Any]
    data: Data
    calendar: Calendar | None
    values: dict[str, Floats]  # by symbol
    compact: Floats  # a_uj, when p_ut is not stored
    res: Floats  # r_uj - b_uj
    b_j: Floats  # the films' part of b_uj
    nearest: Ints
    history: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def plain(self) -> bool:
        """Is this no more than SVD?"""
        return {"b_u", "b_i", "p", "q"}.issuperset(self.model.symbols)

    def moments(self, rows: Rows) -> Moments:
        if self.calendar is None:
            return TIMELESS
        bins, levels = self.values["b_it"].shape[1], self.values["b_if"].shape[1]
        return self.calendar.moments(rows, bins, self.model.option("base", 2), levels)

    def visits(self, rows: Rows, r: Floats, start: Ints, order: Ints) -> Visits:
        return Visits(start, order, rows.u, rows.i, rows.t, r, *self.moments(rows))

    @lazy
    def past(self) -> Past:
        data, day, day_start, per_day = self.data, NONE.ints, offsets(NONE.ints), NONE.floats
        if self.calendar:
            per_day = 1 / np.maximum(self.calendar.support, 1, dtype=np.float32)
        if self.calendar and len(self.compact):
            moments = self.moments(data)
            day, day_start = moments.day[moments.place], self.calendar.start
        per_user = 1 / np.maximum(data.user_support, 1, dtype=np.float32)
        per_item = 1 / np.maximum(data.item_support, 1, dtype=np.float32)
        return Past(data.start, data.i, data.t, self.res, day, data.pair_start, data.pairs.i,
                        day_start, per_day, per_user, per_item, self.nearest)  # fmt: skip

    def sweep(self, users: Ints, visits: Visits, steps: Steps, threads: int,
              share: Floats = NONE.floats) -> float:  # fmt: skip
        """Run the kernel over `users`, a piece at a time."""
        past, m, f = self.past, Symbols(**self.values), layout.width(self.model)
        films = bool(m.w.size or m.x.size or share.size)
        time = self.calendar is not None
        plus = films or not self.plain
        sweep = sgd.kernel(plus, time, films, 0 if plus or f > 64 else f // LANES)
        n = self.data.n_items if films else 0
        days = int(_sizes(past.day_start, users).max(initial=0)) if len(self.compact) else 0

        def work(low: int, high: int) -> float:
            desk = Desk(
                vectors=layout.zeros((5, f)),
                days=layout.zeros((days, f)),
                mark=np.full(n, sgd.UNSEEN),
                t=np.zeros(n, np.int32),
                films=np.empty(n, np.uint32),
                marks=layout.zeros((n,)),
                w=layout.zeros((n,)),
                c=layout.zeros((n,)),
                share=share,
            )
            return sweep(users[low:high], visits, past, m, self.compact, steps, desk)

        seen, rows = self.data.user_support[users], _sizes(visits.start, users)
        neighbours = (self.nearest.shape[1] or seen) if m.w.size else 0
        cost = offsets(rows * (50 + f + 10 * neighbours) + seen * f)  # in about 0.2 ns
        pieces = threads * np.ceil(cost[-1] / threads / 5e8) if cost[-1] > 5e6 else 1
        return sum(parallel.spread(work, parallel.pieces(cost, cost[-1] / pieces), threads))

    def added(self, rows: Rows, threads: int, share: Floats = NONE.floats) -> Floats:
        """What the terms add to the earlier stages."""
        added = np.empty(len(rows), np.float32)
        if len(rows):
            visits = self.visits(rows, added, *group(rows.u, self.data.n_users))
            users = np.flatnonzero(np.diff(visits.start)).astype(np.uint32)
            self.sweep(users, visits, PREDICT, threads, share)
        return added

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        added = self.added(rows, threads)
        added += base
        return added

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        """The rule is a sum, so each part is the rule with the other parts left out."""
        symbols = self.model.symbols
        by_film = {"neighbour": {"w", "c", "d", "height"}}
        if "x" in symbols or "p" not in symbols:
            by_film["rated"] = {"x", "y"}
        single = [s for s in symbols if s != "q" and not any(s in g for g in by_film.values())]
        shares = [
            Share(KINDS[s].name.replace("_", " "), float(self.only({s}).added(row, 1)[0]))
            for s in single
        ]
        for term, kinds in by_film.items():
            if kinds.intersection(symbols):
                share = np.zeros(self.data.n_items, np.float32)
                self.only(kinds).added(row, 1, share)
                films = np.argsort(-np.abs(share), kind="stable")[: np.count_nonzero(share)]
                shares += [Share(term, float(share[j]), int(j)) for j in films]
        return shares

    def only(self, symbols: set[str]) -> Additive:
        """The same rule without the other kinds of parameter."""
        values = {s: x if s in symbols or s == "q" else x[:0] for s, x in self.values.items()}
        compact = self.compact if "p_ut" in symbols else self.compact[:0]
        nearest = self.nearest if "w" in symbols else self.nearest[:0]
        return self.but(values=values, compact=compact, nearest=nearest)

    def but(self, **changes: Any) -> Additive:
        """`replace`, keeping `past`, which is slow to derive."""
        rule = replace(self, **changes)
        vars(rule)["past"] = self.past._replace(nearest=rule.nearest)
        return rule

    def fold_in(self, guest: Chain) -> Learnt:
        from bkit.models.additive.training import fold_in

        return fold_in(self, guest)

    @property
    def item_vectors(self) -> Floats:
        return self.values["q"][:, : self.model.option("factors", 0)]

    def item_similarity(self, item: int) -> Floats | None:
        """The cosine between factor vectors, or else the weights w_ij."""
        if len(q := self.item_vectors):
            return cosines(q, item)
        if len(w := self.values["w"]):
            return (
                np.bincount(self.nearest[item], w[item], len(w)) if self.nearest.size else w[item]
            )
        return None

    @property
    def n_parameters(self) -> int:
        """As the report counts them: p_ut as whole vectors, however it is kept."""
        data, f = self.data, self.model.option("factors", 0)
        owners = {
            "user": np.count_nonzero(data.user_support),
            "item": np.count_nonzero(data.item_support),
            "day": np.count_nonzero(self.calendar.support) if self.calendar else 0,
            "model": 1,
        }
        each = dict.fromkeys(("q", "p", "a", "p_ut", "x", "y"), f)
        each |= dict.fromkeys("wcd", self.nearest.shape[1] or owners["item"] - 1)
        each |= {s: self.values[s].shape[1] for s in ("b_it", "b_if")}
        return int(sum(owners[KINDS[s].owner] * each.get(s, 1) for s in self.model.symbols))

    def tables(self, data: Data) -> dict[str, pl.DataFrame]:
        from bkit.models.additive.tables import tables

        return tables(self)


def _sizes(start: Ints, users: Ints) -> Ints:
    return start[users + 1] - start[users]
