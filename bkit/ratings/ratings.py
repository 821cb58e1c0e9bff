"""Ratings under the caller's own ids, and the ways to hold some of them out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import numpy as np
import polars as pl

from bkit.files.options import Options
from bkit.ratings import columns, exports
from bkit.ratings.pairs import Pairs
from bkit.ratings.splits import PROBE, Split
from bkit.ratings.titles import Titles
from bkit.support import checks
from bkit.support.arrays import Floats, Ints, Mask, count, sort_by
from bkit.support.lazy import lazy

KEEP = 'bkit.load(source, keep="latest")'


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(Pairs):
    """At most one rating per user and item, in the order given. Make them with `bkit.load`."""

    r: Floats
    catalog: pl.DataFrame | None = None  # item, and any of title, year and genres
    name: str = "ratings"
    official_probe: Mask | None = None  # these two come with the Netflix archive
    official_qualifying: Pairs | None = None
    reading: str = ""  # how `bkit.load` read the source: its columns, scale and what was left out
    _answers: Split[Ratings] | None = None  # to the official qualifying pairs, under the same codes

    @staticmethod
    def of(
        table: Any, catalog: pl.DataFrame | None = None, name: str = "ratings", keep: str = KEEP
    ) -> Ratings:
        """Check a frame whose columns are already called user, item, rating and perhaps date."""
        frame = columns.as_frame(table, "user", "item", "rating")
        if frame.is_empty():
            raise ValueError("the table is empty: it has no ratings")
        p = Pairs.of(frame)
        ratings = Ratings(p.users, p.items, p.u, p.i, p.t, columns.values(frame["rating"]))
        if repeat := ratings.first_repeat():
            user, item = frame.select("user", "item").row(repeat[1])
            raise ValueError(
                f"row {repeat[1]}: user {user!r} already rated item {item!r} in row {repeat[0]}. "
                f"To keep the latest of each pair, use {keep}"
            )
        return replace(ratings, catalog=catalog, name=name)

    def first_repeat(self) -> tuple[int, int] | None:
        """The first row that repeats a pair, after the row that it repeats."""
        order = sort_by(self.u, self.i)
        same = np.flatnonzero((np.diff(self.u[order]) == 0) & (np.diff(self.i[order]) == 0))
        if not len(same):
            return None
        first = same[np.argmin(order[same + 1])]
        return int(order[first]), int(order[first + 1])

    def __repr__(self) -> str:
        counts = f"{len(self):,} ratings by {self.n_users:,} users of {self.n_items:,} items"
        return f"<{self.name}: {counts}{'' if self.dated else ', undated'}>"

    @property
    def frame(self) -> pl.DataFrame:
        """user, item, rating and, if known, date."""
        return self.pairs.insert_column(2, pl.Series("rating", self.r, pl.Float64))

    @property
    def films(self) -> pl.DataFrame:
        """One row per rated item: item, title, any year and genres, and its number of ratings."""
        support = count(self.i, len(self.items))
        films = catalogued(self.items, self.catalog)
        return films.with_columns(ratings=support).filter(support > 0)

    @lazy
    def titles(self) -> Titles:
        return Titles(self.films)

    def find(self, text: str) -> pl.DataFrame:
        """The films of this title, then those with all its words, then near misses.

        Accents, punctuation and the article's place do not count. A year may follow the title.
        """
        return self.titles.films[self.titles.search(str(text))]

    def match(self, source: Any, **options: Any) -> pl.DataFrame:
        """item, title, rating and any date, from one person's list, on these ratings' scale.

        `source` is a Letterboxd or IMDb export, any file or frame of titles and ratings, or a dict.
        The item is null unless title and year name one film. The options are those of `load`.
        """
        low, high = float(self.r.min()), float(self.r.max())
        return exports.match(source, self.titles, low, high, Options(**options))

    def describe(self) -> pl.DataFrame:
        """One row: the counts, density, supports, scale and dates."""
        row: dict[str, Any] = {"ratings": len(self), "users": self.n_users, "items": self.n_items}
        row["density"] = len(self) / (row["users"] * row["items"])
        for side, codes, ids in (("user", self.u, self.users), ("item", self.i, self.items)):
            n = pl.Series(count(codes, len(ids))).replace(0, None)
            names = (f"{side} support, {which}" for which in ("least", "median", "most"))
            row |= dict(zip(names, (n.min(), n.median(), n.max()), strict=True))
        r = pl.Series(self.r)
        row |= {"lowest": r.min(), "highest": r.max(), "mean": r.mean(), "deviation": r.std(0)}
        days = pl.Series(self.t, dtype=pl.Int32).cast(pl.Date)
        return pl.DataFrame([row]).with_columns(
            pl.lit(days.min(), pl.Date).alias("first date"),
            pl.lit(days.max(), pl.Date).alias("last date"),
        )

    def take(self, rows: Ints | Mask | slice) -> Self:
        plain = replace(self, official_probe=None, official_qualifying=None, _answers=None)
        return Pairs.take(replace(plain, r=self.r[rows]), rows)

    def sample_users(self, n: int, seed: int = 0) -> Ratings:
        """`n` users at random, each with their whole history. The name says so."""
        checks.integer("n", n)
        present = np.flatnonzero(count(self.u, len(self.users)))
        chosen = np.zeros(len(self.users), bool)
        chosen[np.random.default_rng(seed).permutation(present)[:n]] = True
        rows, probe, unrated = chosen[self.u], self.official_probe, self.official_qualifying
        if unrated is not None:
            theirs = unrated.users.is_in(self.users.filter(chosen).implode()).to_numpy()
            unrated = unrated.take(theirs[unrated.u])
        probe = None if probe is None else probe[rows]
        answers = self._answers and self._answers.take(chosen[self._answers.ratings.u])
        some = replace(self.take(rows), official_probe=probe, official_qualifying=unrated)
        name = f"{n:,} users of {self.name}" if n < len(present) else self.name
        return replace(some, name=name, _answers=answers)

    def random_split(self, fraction: float = 0.1, seed: int = 0) -> tuple[Ratings, Ratings]:
        """Train and test, with `fraction` of the ratings in test."""
        checks.number("fraction", fraction, 0, 1)
        size = round(fraction * len(self))
        if not 0 < size < len(self):
            raise ValueError(f"a fraction of {fraction} of {len(self)} ratings leaves a side empty")
        return self._holding_out(self._shuffled(seed)[:size])

    def folds(self, n: int = 5, seed: int = 0) -> list[tuple[Ratings, Ratings]]:
        """`n` times (train, test), at random, with each rating in exactly one test."""
        checks.integer("n", n, 2, len(self))
        return [self._holding_out(rows) for rows in np.array_split(self._shuffled(seed), n)]

    def time_split(self, start: float | str | date = 0.2) -> tuple[Ratings, Ratings]:
        """Train, and as test the ratings from a date on, or the latest fraction in whole days."""
        if self.t is None:
            raise ValueError("these ratings have no dates to split by; use random_split or folds")
        first, last = self.t.min(), self.t.max()
        if isinstance(start, str | date):
            day = columns.days(pl.Series("date", [start]))[0]
        else:
            checks.number("start, unless it is a date,", start, 0, 1)
            before = count(self.t - first, last - first + 2).cumsum()[: max(last - first, 1)]
            day = first + 1 + np.abs(before - (1 - start) * len(self)).argmin()
        if not first < day <= last or start in (0, 1):
            span = "{} to {}".format(*np.array([first, last], "M8[D]"))
            raise ValueError(f"a split at {start} leaves a side empty: the dates run from {span}")
        return self._holding_out(self.t >= day)

    def prize_split(self, seed: int = 0) -> Split[Ratings]:
        """Deal each user's last min(9, n // 2) ratings at random to Probe, Quiz and Test.

        Of the Netflix data, the official Probe is dealt. With its answers, all sets are official.
        """
        return self._official_split or Split.dealt(self, self.official_probe, seed)

    @lazy
    def _official_split(self) -> Split[Ratings] | None:
        if self._answers is None or self.official_probe is None:
            return None
        both = {x: np.r_[getattr(self, x), getattr(self._answers.ratings, x)] for x in "uitr"}
        part = np.r_[self.official_probe * np.uint8(PROBE), self._answers.part]
        return Split(replace(self.take(slice(0)), **both), part, official=True)

    def prize_splits(self, n: int = 5) -> list[Split[Ratings]]:
        """The Prize splits with seeds 0 to n - 1, for `compare` to pool."""
        checks.integer("n", n)
        return [self.prize_split(seed) for seed in range(n)]

    def _shuffled(self, seed: int) -> Ints:
        """The rows in a random order, on which their own order has no bearing."""
        return np.random.default_rng(seed).permutation(sort_by(self.u, self.i))

    def _holding_out(self, rows: Ints | Mask) -> tuple[Ratings, Ratings]:
        held = np.zeros(len(self), bool)
        held[rows] = True
        return self.take(~held), self.take(held)


def catalogued(items: pl.Series, catalog: pl.DataFrame | None) -> pl.DataFrame:
    """The catalog's row for each item. An item without a title goes by its id."""
    frame = items.to_frame("item")
    if catalog is not None:
        listed = catalog.with_columns(item=columns.like(catalog["item"], items))
        listed = listed.unique("item", keep="first", maintain_order=True)
        frame = frame.join(listed, on="item", how="left", maintain_order="left")
    names = [name for name in ("title", "item") if name in frame]
    title = pl.coalesce(pl.col(name).cast(pl.String) for name in names).alias("title")
    return frame.select("item", title, pl.exclude("item", "title"))


def genres_of(films: pl.DataFrame) -> pl.DataFrame:
    """place, genre: a row for each genre of the film at each place in `films`."""
    text = pl.col("genres").cast(pl.String) if "genres" in films else pl.lit("")
    listed = films.with_row_index("place").select("place", genre=text.fill_null("").str.split("|"))
    listed = listed.explode("genre").with_columns(pl.col("genre").str.strip_chars())
    return listed.filter(pl.col("genre") != "").unique(maintain_order=True)
