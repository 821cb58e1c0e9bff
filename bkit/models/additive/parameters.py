"""A sum's parameters, and how they and the ratings are handed to the kernel."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from bkit.models.additive import groups, layout
from bkit.models.additive.formula import Formula
from bkit.models.additive.kernel.arguments import SEEN, Known, Rate, Scratch, Visits
from bkit.models.additive.kernel.sweep import sweep_for
from bkit.models.additive.symbols import SYMBOLS, Symbols
from bkit.ratings.calendar import BASE, Calendar
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, group, offsets
from bkit.support.lazy import lazy

NO_FLOATS, NO_INTS = np.empty(0, np.float32), np.empty(0, np.int32)
NO_GROUPS = offsets(NO_INTS), NO_INTS, NO_FLOATS
ABSENT = {s: np.empty((0, 0) if x.columns else 0, np.float32) for s, x in SYMBOLS.items()}
STILL = Rate(*np.zeros(3, np.float32))


@dataclass(frozen=True, eq=False)
class Parameters:
    model: Formula
    settings: dict[str, Any]
    data: Data
    calendar: Calendar | None
    values: dict[str, Floats]  # by symbol
    a_uj: Floats  # p_ut in compact form
    res: Floats  # r_uj - b_uj
    b_j: Floats  # the films' part of b_uj
    groups: tuple[pl.DataFrame, ...]  # of each `Bias`, in the order of b_g
    nearest: Ints
    nearness: Floats  # the weight of d_ij by the days apart
    history: Floats

    def added(self, rows: Rows, threads: int, share: Floats = NO_FLOATS) -> Floats:
        """What the terms add to the earlier stages. `share` receives each film's part in it."""
        added = np.empty(len(rows), np.float32)
        if len(rows):
            visits = self.visits(rows, added, *group(rows.u, self.data.n_users))
            users = np.flatnonzero(np.diff(visits.start)).astype(np.uint32)
            self.sweep(users, visits, {}, threads, share)
        return added

    def sweep(self, users: Ints, visits: Visits, rates: dict[str, Rate], threads: int,
              share: Floats = NO_FLOATS) -> float:  # fmt: skip
        """Run the kernel over `users`, a piece at a time. Without `rates` it only predicts."""
        f, values, known = layout.width(self.model), ABSENT | self.values, self.known
        sweep = sweep_for(self.model.symbols, f)
        steps = Symbols(*(rates.get(symbol, STILL) for symbol in SYMBOLS))

        def work(low: int, high: int) -> float:
            m, scratch = dict(values), self._scratch(f, share)
            if len(self.a_uj):  # room for one user's days at a time
                m["p_ut"] = layout.zeros(1 + _sizes(known.day_start, users).max(), f)
            arguments = visits, known, Symbols(**m), self.a_uj, steps, bool(rates), scratch
            return sweep(users[low:high], *arguments)

        seen, rows = self.data.user_support[users], _sizes(visits.start, users)
        neighbours = (self.nearest.shape[1] or seen) if "w" in self.values else 0
        cost = offsets(rows * (50 + f + 10 * neighbours) + seen * f)  # in about 0.2 ns
        pieces = threads * np.ceil(cost[-1] / threads / 5e8) if cost[-1] > 5e6 else 1
        return sum(
            parallel.in_pieces(work, parallel.pieces(cost, max(cost[-1], 1) / pieces), threads)
        )

    def visits(self, rows: Rows, r: Floats, start: Ints, order: Ints) -> Visits:
        found = groups.look_up(self.groups, self.data, rows) if self.groups else NO_GROUPS
        return Visits(start, order, rows.u, rows.i, rows.t, r, *self._dates(rows), *found)  # type: ignore

    def only(self, symbols: Collection[str]) -> Self:
        """The same rule without the other symbols."""
        values = {s: x for s, x in self.values.items() if s in symbols or s == "q"}
        return self.but(values=values, a_uj=self.a_uj if "p_ut" in symbols else NO_FLOATS)

    def but(self, **changes: Any) -> Self:
        """`replace`, keeping `known`, which is slow to derive."""
        changed = replace(self, **changes)
        vars(changed)["known"] = self.known
        return changed

    @lazy
    def known(self) -> Known:
        data, day, day_start = self.data, NO_INTS, offsets(NO_INTS)
        if self.calendar and len(self.a_uj):
            date, *_, days = self._dates(data)
            day, day_start = days[date], self.calendar.start
        sizes = np.concatenate([NO_FLOATS, *(table["ratings"] for table in self.groups)])
        return Known(
            start=data.start,
            j=data.i,
            t=data.t,
            res=self.res,
            day=day,
            pair_start=data.pair_start,
            pair_j=data.pairs.i,
            day_start=day_start,
            per_day=_inverse(self.calendar.support if self.calendar else NO_INTS),
            per_user=_inverse(data.user_support),
            per_item=_inverse(data.item_support),
            per_group=_inverse(sizes),
            nearest=self.nearest,
            nearness=self.nearness,
        )

    def _dates(self, rows: Rows) -> tuple[Any, ...]:
        if self.calendar is None:
            return NO_INTS, NO_FLOATS, NO_INTS, NO_INTS, NO_INTS
        widths = {SYMBOLS[symbol].columns: x.shape[-1] for symbol, x in self.values.items()}
        bins, levels = widths.get("bins", 1), widths.get("levels", 1)
        return self.calendar.user_days(rows, bins, self.model.option("base", BASE), levels)

    def _scratch(self, f: int, share: Floats) -> Scratch:
        n = self.data.n_items if len(self.res) else 0
        vectors = layout.zeros(1, f), layout.zeros(2, f), layout.zeros(2, f), layout.zeros(1)
        by_film = np.zeros(n, SEEN), np.zeros(n, np.int32)
        lines = np.empty(n, np.uint32), np.empty(n, SEEN), *layout.zeros(4, n)
        return Scratch(*vectors, *by_film, *lines, share)  # type: ignore


def _inverse(n: Ints) -> Floats:
    return 1 / np.maximum(n, 1).astype(np.float32)


def _sizes(start: Ints, users: Ints) -> Ints:
    return start[users + 1] - start[users]
