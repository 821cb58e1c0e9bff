"""The groups of ratings that a `Bias` tells apart, such as each user's ratings of each genre."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import genres_of
from bkit.support.arrays import Floats, Ints, group, offsets, single

_date = pl.col("date").cast(pl.Date)
# key: what it is made from, how, and how a formula shows it
KEYS = {
    "user": ("user", pl.col("user"), "u"),
    "item": ("item", pl.col("item"), "i"),
    "day": ("date", _date, "t"),
    "weekday": ("date", _date.dt.weekday(), r"\mathrm{weekday}(t)"),
    "month": ("date", _date.dt.month(), r"\mathrm{month}(t)"),
    "genre": ("genres", pl.col("genres"), r"\mathrm{genre}(i)"),
    "year": ("year", pl.col("year"), r"\mathrm{year}(i)"),
    "decade": ("year", pl.col("year") // 10 * 10, r"\mathrm{decade}(i)"),
}


def found_in(keys: Sequence[str], data: Data) -> pl.DataFrame:
    """A row per group in the training data: its keys, and its number of ratings."""
    return _memberships(keys, data, data).group_by(keys).len("ratings").sort(keys)


def look_up(tables: Iterable[pl.DataFrame], data: Data, rows: Rows) -> tuple[Ints, Ints, Floats]:
    """(start, group, weight): row n is in the groups group[start[n]:start[n + 1]].

    Groups are numbered through all `tables`. One that training never saw is left out.
    """
    first, found = 0, []
    for table in tables:
        keys, numbered = table.columns[:-1], table.with_row_index("group", first)
        known = _memberships(keys, data, rows).join(numbered, keys, maintain_order="left")
        found.append(known.select("row", "group", "weight"))
        first += len(table)
    row, number, weight = (column.to_numpy() for column in pl.concat(found))
    start, order = group(row.astype(np.int32), len(rows))
    return start, number[order].astype(np.int32), single(weight[order])


def spans(tables: Sequence[pl.DataFrame]) -> list[slice]:
    """Where each table's groups are among them all."""
    start = offsets(np.array([len(table) for table in tables], int))
    return [slice(*start[n : n + 2]) for n in range(len(tables))]


def label(table: pl.DataFrame) -> str:
    return " × ".join(table.columns[:-1])


def _memberships(keys: Sequence[str], data: Data, rows: Rows) -> pl.DataFrame:
    """row, weight and the keys. A film of several genres shares its weight among them."""
    facts = sorted({KEYS[key][0] for key in keys} - {"user", "item", "date"})
    if lacking := [fact for fact in facts if fact not in data.films]:
        raise ValueError(f"Bias{(*keys,)} needs the films' {lacking[0]}, which these ratings lack")
    films = data.films.select(*facts, item=pl.int_range(pl.len(), dtype=pl.Int32), weight=1.0)
    if "genres" in facts:
        listed = genres_of(films).with_columns(share=1 / pl.len().over("place"))
        films = films[listed["place"]].with_columns(genres=listed["genre"], weight=listed["share"])
    frame = pl.DataFrame({"user": rows.u, "item": rows.i, "date": rows.t}).with_row_index("row")
    frame = frame.join(films, "item", "left", maintain_order="left_right")
    weight = pl.col("weight").fill_null(1.0)  # an unknown film's
    return frame.select("row", weight, **{key: KEYS[key][1] for key in keys}).drop_nulls()
