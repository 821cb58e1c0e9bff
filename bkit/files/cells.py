"""Ids, numbers and dates as people write them. What could mean two things is refused."""

import re

import polars as pl

from bkit.files.options import Options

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
PLAIN = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%b-%y")
ORDERS = {  # what comes first: its forms, and the option that says so
    "day": (("%d-%m-%Y", "%d-%m-%y"), {"dayfirst": True}),
    "month": (("%m-%d-%Y", "%m-%d-%y"), {"dayfirst": False}),
    "year": (("%y-%m-%d",), {"yearfirst": True}),
}
SHAPES = {"%Y": r"\d{4}", "%y": r"\d\d", "%b": "[A-Za-z]{3}"}
SCIENTIFIC = r"^\d(?:[.,](\d+))?[eE]\+(\d+)$"


def refuse(bad: pl.Series, column: pl.Series, problem: str) -> None:
    """Name the first offending row, counted from 0 as polars and pandas do."""
    if bad.any():
        row = bad.arg_true()[0]
        problem, semicolon, advice = problem.partition("; ")
        said = f"the {column.name} {problem} ({column[row]!r}){semicolon}{advice}"
        raise ValueError(f"row {row}: {said}")


def text(column: pl.Series) -> pl.Series:
    """Accents in one form, since macOS and Windows store them differently; null if empty."""
    return column.cast(pl.String).str.normalize("NFC").replace("", None)


def ids(column: pl.Series, options: Options) -> pl.Series:
    """Whole numbers if every id is written as one. Otherwise, as for 007, text as typed."""
    column = column.cast(pl.String)
    whole = column.str.contains(r"^(0|-?[1-9][0-9]{0,17})(\.0+)?$").fill_null(False)
    if whole.all():
        return column.str.replace(r"\.0+$", "").cast(pl.Int64)
    blank = column.str.to_lowercase().is_in(BLANKS) if whole.any() else column == ""
    if (blank | column.str.contains(r"^[0-9.]+$")).all():
        refuse(blank, column, "id is missing")
        grouped = column.str.contains(r"^\d{1,3}(\.\d{3})+$")
        problem = "id could have a thousands separator; save the ids without one"
        refuse(grouped & (not column.str.contains(r"\.").all()), column, problem)
    spoilt = column.str.contains(r"^(#N/A|#NAME\?|#(REF|VALUE|NUM|DIV/0)!)$") | _rounded(column)
    refuse(spoilt, column, "id was lost to a spreadsheet's rounding or error")
    bare = column.str.replace(r"^(-?\d+)[.,]0+$", "${1}")  # 6.0 is 6, if there is a 6
    column = text(column.zip_with(~bare.is_in(column.implode()), bare))
    return column if options.alike is False else _one_spelling(column, options)


def _one_spelling(column: pl.Series, options: Options) -> pl.Series:
    """Ids that differ only in case, spaces or small punctuation may be one, or may not."""
    written = column.unique(maintain_order=True).drop_nulls()
    key = written.str.normalize("NFKC").str.to_lowercase()
    key = key.str.replace_all(r"['’,\s\p{Cf}]|\.$", "")
    if key.n_unique() == len(key):
        return column
    firsts = written.to_frame("id").select(pl.col("id").first().over(key)).to_series()
    same = column.replace(written, firsts)
    if not options.alike:
        one, two = options.spell(alike=True), options.spell(alike=False)
        earlier = same.filter(same != column)[0]
        problem = f"id is much like {earlier!r} above; pass {one} if they are one, or else {two}"
        refuse(same != column, column, problem)
    return same


def _rounded(column: pl.Series) -> pl.Series:
    """1.70E+09 has fewer digits than the whole number that it stands for."""
    decimals, exponent = column.str.extract_groups(SCIENTIFIC).struct.unnest()
    return (decimals.str.len_chars().fill_null(0) < exponent.cast(float)).fill_null(False)


def unlabelled(column: pl.Series) -> pl.Series:
    """The 5 of a form's "5 - Loved it", "5 (Loved it)" or "5 stars"."""
    return column.str.replace(r"^(-?\d\d?(?:[.,]\d)?)\s*(?:[-–—=(:]\s*\p{L}\D*|stars?)$", "${1}")


def numbers(column: pl.Series, options: Options, separator: str = "") -> pl.Series:
    """Null for what is no number. 1,200 or 1.200 counts only where its mark is beyond doubt."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        raise TypeError(f"{column.name}s must be numbers, not {column.dtype}")
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64)
    column = column.cast(pl.String)
    written = column.unique().drop_nulls()
    tidy, mark = unlabelled(written), options.decimal
    if mark is None:
        for doubtful in ",." if separator == ";" else ",":
            grouped = rf"^-?[1-9]\d{{0,2}}[{doubtful}]\d{{3}}$"
            marked = tidy.filter(tidy.str.contains(rf"^-?\d*[{doubtful}]\d+$"))
            if len(marked) and marked.str.contains(grouped).all():
                point, comma = options.spell(decimal="."), options.spell(decimal=",")
                problem = f"could have decimals or thousands; pass {point} or {comma}"
                refuse(column.str.contains(grouped), column, problem)
    else:
        thousands = "," if mark == "." else "."
        grouped_by = tidy.str.contains(rf"^-?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{mark}]\d+)?$")
        tidy = tidy.str.replace_all(thousands, "", literal=True).zip_with(grouped_by, tidy)
    values = tidy.str.replace(",", ".").cast(pl.Float64, strict=False)
    return column.replace_strict(written, values, default=None, return_dtype=pl.Float64)


def times(column: pl.Series, options: Options) -> pl.Series:
    """Dates or times. The time of day matters only to `keep="latest"`."""
    if column.dtype.is_temporal() or column.is_empty():
        return column
    if not column.dtype.is_numeric():
        column = column.cast(pl.String).replace("", None)
    advice = f"pass {options.spell(date=False)} to do without dates"
    refuse(column.is_null(), column, f"is missing; fill it in, or {advice}")
    if form := options.date_format:
        parsed = column.cast(pl.String).str.to_datetime(form, strict=False)
        refuse(parsed.is_null(), column, f"is not of the form {form}")
        return parsed
    counts = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and column.str.contains("[+,]").any():
        refuse(_rounded(column), column, f"was rounded by a spreadsheet; restore it, or {advice}")
        counts = column.str.replace(",", ".").cast(pl.Float64, strict=False)
    if counts[0] is not None and not 1e7 <= counts[0] < 3e7:  # 20240131 is a written date
        low, high, unit, zero = next((c for c in CLOCKS if c[0] <= counts[0] < c[1]), CLOCKS[1])
        odd = ~counts.is_between(low, high, closed="left").fill_null(False)
        problem = "is no date, nor a likely count of seconds or milliseconds since 1970"
        refuse(odd, column, f"{problem}; correct it, or {advice}")
        return ((counts - zero) * (unit * 1000)).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    column = column.cast(pl.String)
    days = _days(column, options)
    return days.cast(pl.Datetime("ms")) + _time_of_day(column) if options.keep else days


def _days(column: pl.Series, options: Options) -> pl.Series:
    """One form must fit the whole column, and any other that fits must agree with it."""
    written = column.str.replace(TIME, "")
    distinct = written.unique()
    tidy = distinct.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    tidy = tidy.str.replace_all(r"[-/., ]+", "-").str.replace(r"([A-Za-z]{3})[A-Za-z]+", "${1}")
    orders = ["day"] * (options.dayfirst is not False) + ["month"] * (options.dayfirst is not True)
    if options.yearfirst:
        orders = ["year"]
    elif options.yearfirst is None and options.dayfirst is None:
        orders += ["year"] * tidy.str.contains(r"^\d\d-\d\d-\d\d$").all()
    forms = [("", form) for form in PLAIN] + [(o, form) for o in orders for form in ORDERS[o][0]]
    readings = [(order, _parsed(tidy, form)) for order, form in forms]
    fewest = min(days.null_count() for _, days in readings)
    fitting = {
        order: written.replace_strict(distinct, days)
        for order, days in readings
        if days.null_count() == fewest
    }
    best, *rivals = fitting.values()
    example = options.spell(date_format="%d.%m.%Y")
    problem = (
        f"is no date in the form of the others; write YYYY-MM-DD, or give a form like {example}"
    )
    refuse(best.is_null(), column, problem)
    for rival in rivals:
        if (differs := rival != best).any():
            row = differs.arg_true()[0]
            ways = (f"{options.spell(**ORDERS[o][1])} for {d[row]}" for o, d in fitting.items())
            refuse(
                differs,
                column,
                f"could have {' or '.join(fitting)} first; pass {', or '.join(ways)}",
            )
    return best


def _parsed(written: pl.Series, form: str) -> pl.Series:
    """Only what has the form's shape: the parser would take 24 for a year of four digits."""
    shape = re.sub("%.", lambda part: SHAPES.get(part[0], r"\d\d?"), form)
    return written.str.extract(f"^({shape})$").str.to_date(form, strict=False)


def _time_of_day(column: pl.Series) -> pl.Series:
    parts = column.str.extract_groups(TIME).struct.unnest()
    hour, minute, second = (pl.nth(k).cast(pl.Float64, strict=False).fill_null(0) for k in range(3))
    half = pl.nth(3).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    milliseconds = (1000 * (3600 * hour + 60 * minute + second)).cast(pl.Int64)
    return parts.select(milliseconds.cast(pl.Duration("ms"))).to_series()
