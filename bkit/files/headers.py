"""Which row is the header, and which column is which."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from bkit.files.grids import Grid
from bkit.files.options import Options

FEW = 12  # columns that a message lists
TOP = 100  # the header is among this many rows
WHEN = "(at|on|date|time|timestamp)"
# The usual names of each role, as patterns. A group counts only if no earlier one names a column.
NAMES = {
    "user": (
        "userid uid customerid custid personid studentid reviewerid memberid",
        "user customer person student respondent participant rater reviewer member viewer username",
        "name yourname fullname",
        "email emailaddress",
    ),
    "item": (
        "itemid iid movieid filmid productid bookid",
        "item movie film product book asin isbn imdbid",
        "title movietitle filmtitle moviename filmname",
    ),
    "rating": ("rating ratings", "userrating yourrating myrating bookrating", "stars score grade"),
    "date": (
        f"(date|time)(of)?(rating|rated) rat(ing|ed){WHEN}",
        "date datum",
        "(unix)?timestamp datetime",
        "time day",
        f"(date)?(created|submitted){WHEN}? (unix)?review(ed)?{WHEN}",
        f"date(watched|added) (watched|event){WHEN} (last)?updated{WHEN}? ts",
    ),
    "title": ("title movietitle filmtitle moviename filmname", "item movie film product book"),
    "year": ("releaseyear", "year"),
    "genres": ("genres", "genre"),
}
Names = Mapping[str, Sequence[str]]
Header = Sequence[str | None]


def plain(name: str | None) -> str:
    """'User ID', 'user_id:token' and 'User-id (hashed)' are all 'userid'."""
    return re.sub(r"(?<=\w)\s*[(\[:].*|[\W_]", "", _folded(name or ""))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def matches(header: Header, options: Options, names: Names = NAMES) -> dict[str, list[int]]:
    """The columns that could play each role."""
    chosen = {role: named(header, column) for role, column in options.columns.items()}
    taken = {k for places in chosen.values() for k in places}
    taken |= {k for name in options.ignore for k in named(header, name)}
    free = {k: plain(name) for k, name in enumerate(header) if k not in taken}
    if options.date is False:
        chosen["date"] = []
    for role, groups in names.items():
        patterns = (re.compile(group.replace(" ", "|")) for group in groups)
        found = ([k for k in free if pattern.fullmatch(free[k])] for pattern in patterns)
        chosen.setdefault(role, next(filter(None, found), []))
    return chosen


def named(header: Header, column: str | int) -> list[int]:
    if not isinstance(column, str):
        return [column] if column < len(header) else []
    alike = [k for k, name in enumerate(header) if _folded(name or "") == _folded(column)]
    return [k for k in alike if header[k] == column] or alike


def listed(header: Header, places: Sequence[int] | None = None) -> str:
    """The first few of these columns, by name or else by number."""
    places = [k for k, name in enumerate(header) if name] if places is None else places
    names = ", ".join(repr(header[k]) if header[k] else f"column {k}" for k in places[:FEW])
    return names + f" and {len(places) - FEW:,} more" * (len(places) > FEW)


def unused(header: Header, used: Sequence[int]) -> list[str]:
    """A note on the columns that were left out, if any were."""
    left = sorted({k for k, name in enumerate(header) if name or not any(header)} - set(used))
    return [f"Columns left out: {listed(header, left)}."] if left else []


def find(grid: Grid, options: Options, needed: Sequence[str], names: Names = NAMES) -> int | None:
    """The first row that names all the needed roles."""
    for row, header in enumerate(grid.cells.head(TOP).iter_rows()):
        found = matches(header, options, names)
        if all(found[role] for role in needed):
            return row
    return None


def below(grid: Grid, row: int, headerless: bool = False) -> tuple[Header, Grid]:
    """A header and the rows under it, each of which must have as many fields."""
    header, body = grid.cells.row(row), grid[row + (not headerless) :]
    width = sum(name is not None for name in header)
    last = max(k for k, name in enumerate(header) if name)
    extra = (pl.nth(k).fill_null("") != "" for k in range(width, len(header)))
    uneven = body.cells.select(pl.any_horizontal(pl.nth(last).is_null(), *extra)).to_series()
    if uneven.any():
        bad = uneven.arg_true()[0]
        fields = [field for field in body.cells.row(bad) if field is not None]
        raise ValueError(
            f"{body.where(bad)}: expected {last + 1} fields, like {list(header[: last + 1])[:8]}, "
            f"and found {len(fields)}: {fields[:8]}. A field that holds the separator needs quotes."
        )
    return header, body.noting(*[f"Left out above the header: {row} of the rows."] * (row > 0))


def select(header: Header, body: Grid, options: Options, names: Names = NAMES) -> Grid:
    """The columns that have a role, under that role's name."""
    chosen = {}
    for role, places in matches(header, options, names).items():
        if len(places) > 1 and role not in ("title", "year", "genres"):
            both, first = " and ".join(repr(header[k]) for k in places), header[places[0]] or ""
            choosable = names is NAMES and len(named(header, first)) == 1
            advice = (
                f"choose, as in {options.spell(**{role: first})}" if choosable else "rename one"
            )
            raise ValueError(f"{body.source}: {both} could each be the {role}; {advice}")
        if places:
            chosen[role] = places[0]
        elif role in options.columns:
            raise ValueError(
                f"{body.source}: no column {options.columns[role]!r} among {listed(header)}"
            )
    shown = {role: k for role, k in chosen.items() if role != "title" or k != chosen.get("item")}
    roles = ", ".join(f"{role} from {listed(header, [k])}" for role, k in shown.items())
    body = body.noting(f"A row per rating: {roles}.", *unused(header, list(chosen.values())))
    return replace(
        body, cells=pl.DataFrame({r: body.cells.to_series(k) for r, k in chosen.items()})
    )
