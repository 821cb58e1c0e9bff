"""Ratings as models see them: dense codes, one fixed order, unit variance.

`Rows` say who, what and when, in any order and without a value: they are what a model is asked.
`Data` is the rows to learn from, sorted and with their ratings. `sparse.py` regroups it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import polars as pl

from bkit.ratings import columns
from bkit.ratings.pairs import Pairs
from bkit.ratings.ratings import Ratings, catalogued
from bkit.support.arrays import (
    Floats,
    Ints,
    Mask,
    count,
    digest,
    expect,
    gather,
    group,
    offsets,
    sort_by,
    spans,
)
from bkit.support.jit import kernel
from bkit.support.lazy import lazy


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """User, item and day of each row, as int32. The days are all 0 in undated data."""

    u: Ints
    i: Ints
    t: Ints
    asked: Pairs | None = field(default=None, kw_only=True)  # the ids, if some have no code

    def __len__(self) -> int:
        return len(self.u)

    def __getstate__(self) -> dict[str, Any]:
        """Send a worker the fields, but nothing that it can derive from them."""
        return {f.name: getattr(self, f.name) for f in fields(self)}

    def take(self, rows: Ints | Mask | slice) -> Rows:
        asked = None if self.asked is None else self.asked.take(rows)
        return Rows(self.u[rows], self.i[rows], self.t[rows], asked=asked)

    def join(self, other: Rows) -> Rows:
        pairs = (self.u, other.u), (self.i, other.i), (self.t, other.t)
        return Rows(*map(np.concatenate, pairs))

    @property
    def keys(self) -> Ints:
        """One number per user and item, which sorts as they do."""
        return self.u.astype(np.int64) << 32 | self.i

    @lazy
    def user_days(self) -> tuple[Ints, Ints]:
        """The distinct user-days as sorted `day_key`s, and each row's place among them."""
        place, examples = np.empty(len(self), np.int32), np.empty(len(self), np.int32)
        first, last = (int(self.t.min()), int(self.t.max())) if len(self) else (0, 0)
        latest = np.full(last - first + 1, -1, np.int32)
        examples = examples[: _number_days(self.u, self.t, first, latest, place, examples)]
        keys, renumber = np.unique(day_key(self.u[examples], self.t[examples]), return_inverse=True)
        return keys, gather(renumber.astype(np.int32), place)

    @lazy
    def digest(self) -> str:
        return digest(self.u, self.i, self.t)


NO_ROWS = Rows(*np.empty((3, 0), np.int32))


@dataclass(frozen=True, eq=False, repr=False)
class Data(Rows):
    """R(u) for every user, sorted by user and item. With `pairs`, sorted alike, it makes N(u).

    `r` is the rating divided by `unit`, its standard deviation, so that one set of defaults
    serves every scale. The last user and the last item stand for all unknown ids. They have no
    ratings, so a kernel needs no special case for a stranger.
    """

    r: Floats
    pairs: Rows
    users: pl.Series
    films: pl.DataFrame  # item, title, and any year and genres, in the order of the codes
    dated: bool
    unit: float
    low: float  # the lowest and highest rating, on the caller's scale
    high: float

    @staticmethod
    def of(ratings: Ratings, *unrated: Pairs) -> Data:
        if not len(ratings):
            raise ValueError("the table is empty: it has no ratings")
        sets = [ratings, *(pairs for pairs in unrated if len(pairs))]
        if ratings.dated and not all(pairs.dated for pairs in sets):
            raise ValueError("the ratings have dates, so the pairs need a date column too")
        users = _union([(pairs.users, pairs.u) for pairs in sets])
        items = _union([(pairs.items, pairs.i) for pairs in sets])
        rows, *others = (_recode(pairs, users, items, ratings.dated) for pairs in sets)
        order = sort_by(rows.u, rows.i)
        u, i, t, r = (gather(column, order) for column in (rows.u, rows.i, rows.t, ratings.r))
        low, high = float(r.min()), float(r.max())
        unit = _deviation(r) if high > low else 1.0
        r = np.divide(r, unit, out=r).astype(np.float32, copy=False)
        films = catalogued(items, ratings.catalog)
        data = Data(u, i, t, r, NO_ROWS, users, films, ratings.dated, unit, low, high)
        for pairs in others:
            data = data.with_pairs(pairs)
        return data

    def with_pairs(self, rows: Rows) -> Data:
        """The same ratings with more of N(u). A pair counts once, and not at all if it is rated."""
        rows = self.pairs.join(rows)
        rows = rows.take(sort_by(rows.u, rows.i, rows.t))
        new = (np.diff(rows.keys, prepend=-1) > 0) & (self.locate(rows) < 0)
        return replace(self, pairs=rows.take(new))

    def with_ratings(self, rows: Rows, r: Floats) -> Data:
        """Other ratings under the same codes and unit. Pairs that they cover stop being pairs."""
        order = sort_by(rows.u, rows.i)
        rows, r = rows.take(order), r[order].astype(np.float32, copy=False)
        data = replace(self, u=rows.u, i=rows.i, t=rows.t, r=r, pairs=NO_ROWS)
        return data.with_pairs(self.pairs)

    def hide(self, rows: Rows) -> Data:
        """Forget the ratings of `rows`, and keep them as pairs."""
        keep = np.ones(len(self) + 1, bool)
        keep[self.locate(rows)] = False
        left, r = self.take(keep[:-1]), self.r[keep[:-1]]
        return replace(self, u=left.u, i=left.i, t=left.t, r=r).with_pairs(rows)

    def locate(self, rows: Rows) -> Ints:
        """Where each pair is among the ratings, or -1."""
        if not len(rows) or not len(self):
            return np.full(len(rows), -1)
        keys, wanted = self.keys, rows.keys
        places = np.minimum(np.searchsorted(keys, wanted), len(self) - 1)
        return np.where(keys[places] == wanted, places, -1)

    def encode(self, table: Any) -> Rows:
        """Codes for a caller's pairs. Without dates, the day after each user's last is assumed."""
        pairs = Pairs.of(table)
        rows = _recode(pairs, self.users, self.items, self.dated and pairs.dated)
        if self.dated and not pairs.dated:
            rows = replace(rows, t=self.next_day[rows.u])
        strangers = (rows.u == self.n_users - 1).any() or (rows.i == self.n_items - 1).any()
        return replace(rows, asked=pairs) if strangers else rows

    def decode(self, rows: Rows) -> Pairs:
        """The caller's ids for `rows`."""
        if rows.asked is not None:
            return rows.asked
        return Pairs(self.users, self.items, rows.u, rows.i, rows.t if self.dated else None)

    def histories(self, u: Ints) -> tuple[Ints, Ints]:
        """(place in `u`, row) for every rating of each of the users `u` in turn."""
        return spans(self.start, u)

    def support(self, side: str) -> Ints:
        """The number of ratings of each user ("u") or item ("i")."""
        return self.user_support if side == "u" else self.item_support

    def total(self, side: str, values: Floats) -> Floats:
        """The sum of a value per rating for each user or item, in float64."""
        if values.shape != (len(self),):
            raise ValueError(f"expected one value for each of {len(self):,} ratings")
        sums = np.zeros(len(self.support(side)))
        _add_up(getattr(self, side), values, sums)
        return sums

    def off_scale(self, r: Floats) -> Mask:
        """Which of a new user's ratings cannot be meant. Nobody need have used a scale's ends."""
        low = min(self.low, 0.5) if self.low >= 0 else 5 * np.floor(self.low / 5)
        high = 1 if self.high <= 1 else 5 * np.ceil(self.high / 5)
        return (r < low) | (r > high)

    @property
    def implicit(self) -> Rows:
        """All of N(u): the ratings' rows, then the pairs."""
        return self.join(self.pairs)

    @property
    def items(self) -> pl.Series:
        return self.films["item"]

    @property
    def n_users(self) -> int:
        return len(self.users) + 1

    @property
    def n_items(self) -> int:
        return len(self.films) + 1

    @lazy
    def mean(self) -> float:
        return float(self.r.mean(dtype=np.float64))

    @lazy
    def start(self) -> Ints:
        """User u's ratings are the rows start[u] .. start[u + 1] - 1."""
        return offsets(self.user_support)

    @lazy
    def pair_start(self) -> Ints:
        """Like `start`, for `pairs`."""
        return offsets(count(self.pairs.u, self.n_users))

    @lazy
    def user_support(self) -> Ints:
        return np.diff(np.searchsorted(self.u, np.arange(self.n_users + 1, dtype=np.int32)))

    @lazy
    def item_support(self) -> Ints:
        return count(self.i, self.n_items)

    @lazy
    def by_item(self) -> tuple[Ints, Ints]:
        """(start, order): item i's ratings are the rows order[start[i]:start[i + 1]], by user."""
        return group(self.i, self.n_items)

    @lazy
    def next_day(self) -> Ints:
        """The day after each user's last in N(u); for a stranger, after everyone's."""
        last = np.full(self.n_users, columns.FIRST_DAY, np.int32)
        for rows in (self, self.pairs):
            np.maximum.at(last, rows.u, rows.t)
        last[-1] = last.max()
        return last + 1

    @lazy
    def digest(self) -> str:
        # Titles and years feed one similarity. Writing locks a frame while it waits for the GIL,
        # which deadlocks with a thread that reads the same frame: hence the clone.
        films = self.films.clone().write_json()
        return digest(self.u, self.i, self.t, self.r, self.pairs.digest, self.n_users, films,
                      self.dated, self.unit, self.low, self.high)  # fmt: skip

    def check(self, n_users: int, n_items: int) -> None:
        """Refuse saved ratings that break the rules above, or are for other users or items."""
        if (self.n_users, self.n_items) != (n_users, n_items):
            raise ValueError("its parts are for different users or items")
        expect(self.r, len(self))
        first, last = columns.FIRST_DAY, columns.LAST_DAY
        for rows in (self, self.pairs):
            expect(rows.u, len(rows), below=n_users, rising=True)
            expect(rows.i, len(rows), below=n_items)
            expect(rows.t - first, len(rows), below=last - first + 2)


def day_key(u: Ints, t: Ints) -> Ints:
    """One number per user and day, which sorts as they do."""
    return (u.astype(np.int64) << 32) + t + 2**31


def split_day_key(keys: Ints) -> tuple[Ints, Ints]:
    return (keys >> 32).astype(np.int32), ((keys & 2**32 - 1) - 2**31).astype(np.int32)


@kernel
def _number_days(u: Ints, t: Ints, first: int, latest: Ints, place: Ints, rows: Ints) -> int:
    """Number the user-days as they turn up, and note a row of each."""
    found = 0
    for n in range(len(u)):
        s = latest[t[n] - first]
        if s < 0 or u[rows[s]] != u[n]:
            s = latest[t[n] - first] = found
            rows[s] = n
            found += 1
        place[n] = s
    return found


@kernel
def _add_up(owner: Ints, values: Floats, sums: Floats) -> None:
    for n in range(len(owner)):
        sums[owner[n]] += values[n]


def _union(sets: list[tuple[pl.Series, Ints]]) -> pl.Series:
    """The sorted ids that are in use."""
    first, *others = (ids.filter(count(codes, len(ids)) > 0) for ids, codes in sets)
    if not others:
        return first
    return (
        pl.concat([first, *(columns.like(ids, first) for ids in others)])
        .unique()
        .sort()
        .drop_nulls()
    )


def _recode(pairs: Pairs, users: pl.Series, items: pl.Series, dated: bool) -> Rows:
    u, i = (
        codes if ids.equals(known) else gather(columns.codes(ids, known), codes)
        for ids, codes, known in ((pairs.users, pairs.u, users), (pairs.items, pairs.i, items))
    )
    t = pairs.t if dated and pairs.t is not None else np.zeros(len(u), np.int32)
    return Rows(*map(np.ascontiguousarray, (u, i, t)))  # or every kernel would compile again


def _deviation(r: Floats, block: int = 1 << 15) -> float:
    """The standard deviation in float64, without a float64 copy of everything."""
    mean = r.mean(dtype=np.float64)
    squares = sum(np.square(r[n : n + block] - mean).sum() for n in range(0, len(r), block))
    return float(np.sqrt(squares / len(r)))
