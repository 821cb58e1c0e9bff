"""Ids, numbers and dates as people write them. What could mean two things is refused."""

import polars as pl

from bkit.ratings.columns import refuse
from bkit.readers.options import Options

BLANKS = ("", "-", "–", "?", "na", "n/a", "#n/a", "nan", "null", "none")
DAY = 86_400
# What a number in a date column counts, by its size: (from, below, seconds per unit, zero).
CLOCKS = (
    (25_569, 73_051, DAY, 25_569),  # a spreadsheet's days, 1970 to 2099
    (1e8, 1e10, 1, 0),
    (1e11, 1e13, 1e-3, 0),
    (1e14, 1e16, 1e-6, 0),
    (1e17, 1e19, 1e-9, 0),
)
TIME = r"(?i)[T ,]+(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?.*$"
PLAIN = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y")
DAY_FIRST, MONTH_FIRST = ("%d-%m-%Y", "%d-%m-%y"), ("%m-%d-%Y", "%m-%d-%y")


def text(column: pl.Series) -> pl.Series:
    """Accents in one form, since macOS and Windows store them differently; null if empty."""
    return column.cast(pl.String).str.normalize("NFC").replace("", None)


def ids(column: pl.Series) -> pl.Series:
    """Whole numbers if every id is written as one. Otherwise, as for 007, text as typed."""
    column = column.cast(pl.String)
    whole = column.str.contains(r"^(0|-?[1-9][0-9]{0,17})(\.0+)?$").fill_null(False)
    if whole.all():
        return column.str.replace(r"\.0+$", "").cast(pl.Int64)
    blank = column.str.to_lowercase().is_in(BLANKS) if whole.any() else column == ""
    if (blank | column.str.contains(r"^[0-9]+$")).all():
        refuse(blank, column, "id is missing")
    spoilt = column.str.contains(r"^(\d(\.\d+)?E\+\d+|#N/A|#NAME\?|#(REF|VALUE|NUM|DIV/0)!)$")
    refuse(spoilt, column, "id was lost to a spreadsheet's rounding or error")
    return text(column)


def numbers(column: pl.Series) -> pl.Series:
    """Text with decimal commas made points. 1,234 counts only beside the likes of 1,5."""
    if column.dtype != pl.String:
        return column
    if column.str.contains(r"^-?\d*,(\d\d?|\d{4,})$").any():
        column = column.str.replace(r"^(-?\d*),(\d+)$", "${1}.${2}")
    return column.replace("", None)


def times(column: pl.Series, options: Options) -> pl.Series:
    """Dates or times. The time of day matters only to `keep="latest"`."""
    if column.dtype.is_temporal() or column.is_empty():
        return column
    if not column.dtype.is_numeric():
        column = column.cast(pl.String).replace("", None)
    advice = "pass date=False to do without dates"
    refuse(column.is_null(), column, f"is missing; fill it in, or {advice}")
    if form := options.date_format:
        parsed = column.cast(pl.String).str.to_datetime(form, strict=False)
        refuse(parsed.is_null(), column, f"is not of the form {form}")
        return parsed
    counts = numbers(column).cast(pl.Float64, strict=False)
    if counts[0] is not None and not 1e7 <= counts[0] < 3e7:  # 20240131 is a written date
        low, high, unit, zero = next((c for c in CLOCKS if c[0] <= counts[0] < c[1]), CLOCKS[1])
        odd = ~counts.is_between(low, high, closed="left").fill_null(False)
        problem = "is no date, nor a likely count of seconds or milliseconds since 1970"
        refuse(odd, column, f"{problem}; pass date_format=, or {advice}")
        return ((counts - zero) * (unit * 1000)).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    column = column.cast(pl.String)
    days = _days(column, options.dayfirst)
    return days.cast(pl.Datetime("ms")) + _time_of_day(column) if options.keep else days


def _days(column: pl.Series, dayfirst: bool | None) -> pl.Series:
    """One form must fit the whole column, and any other that fits must agree with it."""
    written = column.str.replace(TIME, "")
    distinct = written.unique()
    tidy = distinct.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    tidy = tidy.str.replace_all(r"[-/., ]+", "-")
    forms = PLAIN + DAY_FIRST * (dayfirst is not False) + MONTH_FIRST * (dayfirst is not True)
    readings = [tidy.str.to_date(form, strict=False) for form in forms]
    readings = [days.set(days.dt.year() < 1000, None) for days in readings]  # %Y takes "24" too
    fewest = min(days.null_count() for days in readings)
    best, *rivals = (
        written.replace_strict(distinct, days) for days in readings if days.null_count() == fewest
    )
    problem = "is no date in the form of the others; write YYYY-MM-DD, or pass date_format="
    refuse(best.is_null(), column, problem)
    for rival in rivals:
        refuse(rival != best, column, "could have day or month first; pass dayfirst=True or False")
    return best


def _time_of_day(column: pl.Series) -> pl.Series:
    parts = column.str.extract_groups(TIME).struct.unnest()
    hour, minute, second = (pl.nth(k).cast(pl.Float64, strict=False).fill_null(0) for k in range(3))
    half = pl.nth(3).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    milliseconds = (1000 * (3600 * hour + 60 * minute + second)).cast(pl.Int64)
    return parts.select(milliseconds.cast(pl.Duration("ms"))).to_series()
