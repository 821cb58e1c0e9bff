"""Held-out ratings in slices, to show where a model errs."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import polars as pl

from bkit.ratings import columns
from bkit.ratings.ratings import Ratings, catalogued, genres_of
from bkit.support.arrays import count

SLICES = ("user support", "film support", "genre", "date", "fold")
EDGES = np.array([0, *(step * 10**k for k in range(10) for step in (1, 3))])
SUPPORTS = pl.Enum(f"{low:,}–{high - 1:,}" if low else "0" for low, high in pairwise(EDGES))
UNKNOWN = "unknown"


def sliced(by: str, trials: Iterable[tuple[Ratings, Ratings]]) -> pl.Series:
    """The slice of each test rating of each (train, test) in turn; for genres, a list of them."""
    slices = pl.concat([_slices(by, k, *trial) for k, trial in enumerate(trials)])
    if slices.dtype == pl.Date:
        years = slices.dt.year().n_unique()
        months = slices.dt.truncate("1mo").n_unique()
        slices = slices.dt.to_string("%Y" if years > 3 else "%Y-%m" if months > 2 else "%F")
    return slices.alias(by)


def _slices(by: str, fold: int, train: Ratings, test: Ratings) -> pl.Series:
    if by == "fold":
        return pl.repeat(fold, len(test), eager=True)
    if by == "date" and test.dated:
        return test.pairs["date"]
    if by == "genre":
        films = catalogued(test.items, test.catalog if test.catalog is not None else train.catalog)
        listed = genres_of(films).group_by("place").agg("genre")
        films = films.with_row_index("place").join(listed, "place", "left", maintain_order="left")
        return films["genre"].fill_null([UNKNOWN]).gather(test.i)
    if by == "date":
        return pl.repeat(UNKNOWN, len(test), eager=True)
    ids, codes = ("users", "u") if by == "user support" else ("items", "i")
    known = getattr(train, ids)
    support = count(getattr(train, codes), len(known) + 1)  # the last is a stranger's 0
    n = support[columns.codes(getattr(test, ids), known)][getattr(test, codes)]
    return SUPPORTS.categories.cast(SUPPORTS).gather(np.searchsorted(EDGES, n, "right") - 1)
