"""Checks on the columns of a frame, and their conversion to codes and day numbers."""

from typing import Any

import numpy as np
import polars as pl

from bkit.files.cells import refuse
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints

FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # the years 1 and 9999, in days from 1970


def as_frame(table: Any, *required: str) -> pl.DataFrame:
    """A polars frame from a polars or pandas frame or a dict of columns."""
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if not (isinstance(table, dict) or hasattr(table, "columns")):
        raise TypeError(f"expected a frame of {', '.join(required)}, not {type(table).__name__}")
    if isinstance(table, dict) and "rating" in table:  # [5, 4.5] mixes types, and that is fine
        table = table | {"rating": pl.Series(table["rating"], strict=False)}
    if hasattr(table, "iloc"):
        if not table.columns.is_unique:
            raise ValueError(f"two columns have one name among {list(table.columns)}")
        table = {str(name): _from_pandas(column) for name, column in table.items()}
    frame = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
    if missing := [name for name in required if name not in frame.columns]:
        raise ValueError(f"no column {missing[0]!r} among {frame.columns}")
    return frame


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow for anything but plain numbers."""
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_localize(None)
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return pl.Series(column.astype(object).where(column.notna(), None).tolist(), strict=False)


def ids(column: pl.Series) -> pl.Series:
    parallel.guard_forks()
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    refuse(column.is_null(), column, "id is missing")
    if column.dtype == pl.String:
        refuse(column.str.strip_chars() == "", column, "id is missing")
    elif column.dtype.is_float():
        refuse(~column.is_finite(), column, "id is missing")
    elif len(column) and not column.dtype.is_integer():
        raise TypeError(f"{column.name} ids must be numbers or text, not {column.dtype}")
    return column


def values(column: pl.Series) -> Floats:
    """Ratings, in float32 where that loses nothing."""
    refuse(column.is_null(), column, "is missing")
    if column.dtype.is_temporal():
        raise TypeError(f"ratings must be numbers, not {column.dtype}")
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    numbers = column.cast(pl.Float64, strict=False)
    refuse(numbers.is_null() | ~numbers.is_finite(), column, "is not a finite number")
    short = numbers.cast(pl.Float32)
    refuse(~short.is_finite(), column, "is too large")
    return (short if (short == numbers).all() else numbers).to_numpy(writable=True)


def days(column: pl.Series) -> Ints:
    """Dates, times or ISO text as days from 1970."""
    refuse(column.is_null(), column, "is missing")
    if column.dtype == pl.String:
        iso = column.str.extract(r"^(\d{4}-\d\d-\d\d)(?:[T ].*)?$")
        dates = iso.str.to_date("%Y-%m-%d", strict=False)
        refuse(dates.is_null(), column, "is not of the form YYYY-MM-DD")
    elif column.dtype in (pl.Date, pl.Datetime):
        dates = column.dt.date()
    elif len(column):
        raise TypeError(f"dates must be dates, times or YYYY-MM-DD text, not {column.dtype}")
    else:
        dates = column.cast(pl.Date)
    numbers = dates.cast(pl.Int32)
    refuse(~numbers.is_between(FIRST_DAY, LAST_DAY), numbers, "is outside the years 1 to 9999")
    return numbers.to_numpy(writable=True)


def vocabulary(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The sorted distinct ids, and each row's place among them."""
    known = ids(column).unique().sort()
    return known, codes(ids(column), known)


def codes(column: pl.Series, known: pl.Series) -> Ints:
    """Each id's place in `known`; an unknown id gets len(known)."""
    if not len(column):
        return np.empty(0, np.int32)
    places = pl.int_range(len(known), dtype=pl.Int32, eager=True)
    found = like(column, known).replace_strict(
        known, places, default=len(known), return_dtype=pl.Int32
    )
    return found.to_numpy(writable=True)


def like(column: pl.Series, known: pl.Series) -> pl.Series:
    """Ids in the type of `known`, null where that type cannot hold them. "6" never passes for 6."""
    if len(column) and (column.dtype == pl.String) != (known.dtype == pl.String):
        kind = "text" if known.dtype == pl.String else "numbers"
        raise TypeError(
            f"row 0: {known.name} id {column[0]!r} has the wrong type: "
            f"these ids are {kind}, such as {known[0]!r}"
        )
    if column.dtype == known.dtype:
        return column
    cast = column.cast(known.dtype, strict=False)
    exact = cast.cast(column.dtype, strict=False) == column
    return pl.select(pl.when(exact).then(cast).alias(known.name)).to_series()
