"""Who rated what and when, without the ratings' values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from bkit.ratings import columns
from bkit.support.arrays import Ints, Mask, count

MAX_ROWS = 2**31 - 1


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """Who rated what and when. `u` and `i` index the sorted ids; `t` counts days from 1970."""

    users: pl.Series
    items: pl.Series
    u: Ints
    i: Ints
    t: Ints | None

    @staticmethod
    def of(table: Any) -> Pairs:
        """The pairs of Ratings or of a frame; any rating values stay behind."""
        if isinstance(table, Pairs):
            return Pairs(table.users, table.items, table.u, table.i, table.t)
        frame = columns.as_frame(table, "user", "item")
        if len(frame) > MAX_ROWS:
            raise ValueError(f"{len(frame):,} rows are more than the limit of {MAX_ROWS:,}")
        users, u = columns.vocabulary(frame["user"])
        items, i = columns.vocabulary(frame["item"])
        return Pairs(users, items, u, i, columns.days(frame["date"]) if "date" in frame else None)

    def __len__(self) -> int:
        return len(self.u)

    @property
    def dated(self) -> bool:
        return self.t is not None

    @property
    def n_users(self) -> int:
        return int(np.count_nonzero(count(self.u, len(self.users))))

    @property
    def n_items(self) -> int:
        return int(np.count_nonzero(count(self.i, len(self.items))))

    @property
    def pairs(self) -> pl.DataFrame:
        """user, item and, if known, date."""
        frame = pl.DataFrame({"user": self.users.gather(self.u), "item": self.items.gather(self.i)})
        return frame if self.t is None else frame.with_columns(date=pl.Series(self.t).cast(pl.Date))

    def take(self, rows: Ints | Mask | slice) -> Self:
        t = None if self.t is None else self.t[rows]
        return replace(self, u=self.u[rows], i=self.i[rows], t=t)
