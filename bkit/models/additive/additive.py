"""A trained sum of terms as a stage: it predicts, explains, and shows what it has learnt."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bkit.core.stages import Chain, Learnt, Share
from bkit.models.additive import groups, layout, training
from bkit.models.additive.parameters import Parameters
from bkit.models.additive.symbols import SYMBOLS
from bkit.ratings.encoding import Data, Rows
from bkit.support.arrays import Floats, cosines, expect


@dataclass(frozen=True, eq=False)
class Additive(Parameters, Learnt):
    def fold_in(self, guest: Chain) -> Learnt:
        return training.fold_in(self, guest)

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        added = self.added(rows, threads)
        added += base
        return added

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        """Switch the symbols on one by one: each gets what it adds to the rule so far."""
        by_film = {s: SYMBOLS[s].by_film for s in self.model.symbols if SYMBOLS[s].by_film}
        if "p" in self.values and "x" not in self.values:  # beside p_u, the y_j get a single line
            by_film.pop("y", None)
        single = [s for s in self.model.symbols if s not in ("q", "b_g", *by_film)]
        rules = {SYMBOLS[s].name: self.only(single[: n + 1]) for n, s in enumerate(single)}
        for n, table in enumerate(self.groups):
            so_far = self.groups[: n + 1]
            rules[groups.label(table)] = self.only([*single, "b_g"]).but(groups=so_far)
        gains = np.diff([rule.added(row, 1)[0] for rule in rules.values()], prepend=0)
        shares = list(map(Share, (name.replace("_", " ") for name in rules), gains.tolist()))
        for term in sorted(set(by_film.values())):
            share = np.zeros(self.data.n_items, np.float32)
            self.only([s for s in by_film if by_film[s] == term]).added(row, 1, share)
            films = np.argsort(-np.abs(share), kind="stable")[: np.count_nonzero(share)]
            shares += [Share(term, float(share[j]), int(j)) for j in films]
        return shares

    @property
    def item_vectors(self) -> Floats:
        return self.values.get("q", np.empty((0, 0)))[:, : self.model.option("factors", 0)]

    def item_similarity(self, item: int) -> Floats | None:
        """The cosine between factor vectors, or else the weights w_ij."""
        if "q" in self.values:
            return cosines(self.item_vectors, item)
        if (w := self.values.get("w")) is None:
            return None
        return np.bincount(self.nearest[item], w[item], len(w)) if self.nearest.size else w[item]

    @property
    def n_parameters(self) -> int:
        """As the report counts them: p_ut as whole vectors, however it is kept."""
        days = self.calendar.support if self.calendar else 0
        supports: Any = {
            "user": self.data.user_support,
            "item": self.data.item_support,
            "day": days,
        }
        rows = {owner: int(np.count_nonzero(n)) for owner, n in supports.items()}
        neighbours = self.nearest.shape[1] or rows["item"] - 1
        columns: Any = {"": 1, "factors": self.model.option("factors", 0), "neighbours": neighbours}
        return sum(
            int(rows.get(SYMBOLS[s].owner, len(x)) * columns.get(SYMBOLS[s].columns, x.shape[-1]))
            for s, x in self.values.items()
        )

    def tables(self, data: Data) -> dict[str, pl.DataFrame]:
        frames = self._owners()
        for symbol in self.model.symbols:
            if len(self.values[symbol]) and symbol != "b_g":  # a compact p_ut has no vectors
                owner = SYMBOLS[symbol].owner
                frame = frames.get(owner, pl.DataFrame({"term": ["sigmoid"]}))
                column = pl.Series(symbol, self._on_scale(symbol)[: len(frame)])
                frames[owner] = frame.with_columns(column)
        frames = {owner if owner == "model" else f"{owner}s": x for owner, x in frames.items()}
        ids = {"user": self.data.users, "item": self.data.items}
        for table, span in zip(self.groups, groups.spans(self.groups), strict=True):
            named = {key: ids[key].gather(table[key]) for key in ids if key in table}
            bias = self._on_scale("b_g")[span]
            frames[groups.label(table)] = table.with_columns(**named, bias=bias)
        return frames

    def _owners(self) -> dict[str, pl.DataFrame]:
        """The users, films and user-days, with what the rule knows of them without learning."""
        data, calendar = self.data, self.calendar
        users, items = data.users.to_frame("user"), data.films.select("item", "title")
        if len(self.b_j):
            items = items.with_columns(b_j=self.b_j[:-1] * data.unit)
        if self.nearest.size:
            ids = data.items.extend_constant(None, 1).gather(self.nearest[:-1].ravel())
            items = items.with_columns(nearest=ids.reshape(self.nearest[:-1].shape))
        if calendar is None:
            return {"user": users, "item": items}
        users = users.with_columns(t_u=calendar.t_u[:-1], dev_mean=calendar.centre[:-1])
        u, t = calendar.days
        days = pl.DataFrame({"user": data.users.gather(u), "date": pl.Series(t).cast(pl.Date)})
        days = days.with_columns(frequency=calendar.frequency)
        return {"user": users, "item": items, "day": days}

    def _on_scale(self, symbol: str) -> Floats:
        """A symbol's values in the caller's unit, without padding or the stranger's column."""
        facts, values = SYMBOLS[symbol], self.values[symbol]
        if facts.columns == "factors":
            values = values[:, : self.model.option("factors")]
        elif facts.columns == "neighbours" and not self.nearest.size:
            values = values[:, :-1]
        in_sigmoid = symbol in ("w", "c") and "height" in self.values  # there, nothing has a unit
        scale = self.data.unit ** (facts.unit - in_sigmoid)
        scale /= self.calendar.dev_unit if self.calendar and facts.time == "dev" else 1
        return values * np.float32(scale) + np.float32(facts.origin)

    def check(self, data: Data) -> None:
        self.data.check(data.n_users, data.n_items)
        n, n_days, symbols = len(self.data), 0, self.model.symbols
        if self.calendar or self.model.needs_dates:
            self.calendar.check(data)  # type: ignore[union-attr]
            n_days = len(self.calendar.keys)  # type: ignore[union-attr]
        shapes = layout.shapes(self.model, data, n_days)
        by_level = [symbol for symbol in shapes if SYMBOLS[symbol].columns == "levels"]
        for symbol in by_level:  # any number will do, if all agree: a guest has the host's
            shapes[symbol] = shapes[symbol][0], max(self.values[by_level[0]].shape[1], 1)
        if "b_g" in shapes:
            shapes["b_g"] = (sum(map(len, self.groups)),)
        for symbol in {*symbols, *self.values}:
            expect(self.values[symbol], *shapes[symbol])
        if layout.is_compact(self.model, n_days):
            expect(self.a_uj, n)
            expect(self.known.day, n, below=n_days)
        if "w" in symbols or "x" in symbols:
            expect(self.res, n)
            expect(self.b_j, data.n_items)
        k = layout.neighbours(self.model, data) or 0
        expect(self.nearest, k and data.n_items, k, below=data.n_items)
        expect(self.nearness, max(len(self.nearness), 1))
