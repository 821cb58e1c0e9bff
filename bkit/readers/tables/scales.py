"""Which cells are ratings: markers for "unrated" go, and what is off the scale is refused."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bkit.files import cells
from bkit.files.cells import refuse
from bkit.files.grids import Grid
from bkit.files.options import Options
from bkit.support.arrays import Floats, Ints

FEW = 5  # markers that advice will list


def marked(column: pl.Series, options: Options) -> pl.Series:
    """The cells that `missing` names, as text or as a number. "" also names null."""
    markers = pl.Series(options.missing, dtype=pl.String)
    numbers = markers.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    text = column.cast(pl.String).fill_null("")
    same = text.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
    return same | text.is_in(markers.implode())


def checked(table: Grid, options: Options) -> Grid:
    """The rows that hold a rating, with that rating as a number."""
    if options.missing:
        gone = marked(table.cells["rating"], options)
        table = table.filter(~gone).noting(f"Dropped as missing: {gone.sum():,} of the ratings.")
    with table.located():
        written = table.cells["rating"]
        r = cells.numbers(written, options, table.separator)
        if not len(r):
            raise ValueError(f"{table.source} is empty: it has no ratings")
        if (bad := ~r.is_finite().fill_null(False)).any():
            markers = written.filter(bad).cast(pl.String).fill_null("").unique(maintain_order=True)
            problem = "is not a finite number" if markers[0] else "is missing"
            refuse(bad, written, f"{problem}; correct it{_drop(markers.to_list(), options)}")
        if options.scale is not None:
            far, problem = ~r.is_between(*options.scale), "is outside the declared scale"
        else:
            far, problem = ~r.is_between(*bulk(r)), "is far off the scale of the rest"
        if far.any():
            advice = _drop([_short(value) for value in r.filter(far).unique().sort()], options)
            whole = options.spell(scale=(_short(r.min()), _short(r.max())))
            refuse(far, written, f"{problem}; correct it{advice}, or allow it with {whole}")
    return replace(table, cells=table.cells.with_columns(r))


def _drop(markers: list, options: Options) -> str:
    return f", or drop it with {options.spell(missing=markers)}" if len(markers) <= FEW else ""


def _short(value: Any) -> float:
    return int(value) if value.is_integer() else value


def bulk(r: pl.Series) -> tuple[float, float]:
    """The range of the ratings, without those that a wide gap sets apart."""
    values, counts = np.unique(r.to_numpy(), return_counts=True)
    end = _before_gap(values, counts)
    values, counts = values[:end], counts[:end]
    start = end - _before_gap(-values[::-1], counts[::-1])
    start = min(start, int(np.sum(values <= 0)))  # a low rating above 0 is only a harsh one
    if len(values) > 3 and values[0] < 0 <= values[1] and values[0] % 1 == 0:
        start = max(start, 1)  # one negative number, such as -1, is a marker
    return values[start], values[-1]


def _before_gap(values: Floats, counts: Ints) -> int:
    """How many of the sorted distinct values come before the first gap too wide to be meant."""
    gaps, widths, below = np.diff(values), values - values[0], np.cumsum(counts)
    widths[:20] = np.maximum(widths[:20], 4)  # a few values may be only a part of five stars
    for k in np.flatnonzero(gaps >= widths[:-1] / 2):
        if k == 0 or (2 * (k + 1) < len(values) and 2 * below[k] < below[-1]):
            continue  # too little below the gap to be the scale
        median = values[np.searchsorted(below, below[k] / 2)]
        skewed = values[k] - median > 3 * (median - values[0])
        thin = counts[k : k + 2].max() <= max(2, below[k] / 50)
        if k >= 4 and skewed and thin and (values[k] > 10 or k > 10):
            allowed = 100.0  # a long tail thins out, so wide gaps belong to it
        else:
            allowed = 0.5 if k >= 4 and counts[k] >= 5 else 3  # a well-used top ends a scale
        if gaps[k] >= allowed * widths[k]:
            return int(k) + 1
    return len(values)
