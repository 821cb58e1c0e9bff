"""From a frame, a matrix, a Parquet file, delimited text or a workbook to Ratings."""

import re
from ast import literal_eval
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bkit.files import binary, cells, grids, headers
from bkit.files.archives import File
from bkit.files.grids import Grid
from bkit.files.options import ROLES, Options
from bkit.ratings import columns, exports
from bkit.ratings.pairs import MAX_ROWS
from bkit.ratings.ratings import Ratings
from bkit.readers.tables import scales, surveys
from bkit.support import checks
from bkit.support.arrays import Floats

NEEDED = ("user", "item", "rating")
ROW = 100  # bytes per row while a frame becomes Ratings


def from_frame(table: Any, options: Options, source: str = "the table") -> Ratings:
    """A frame's ids keep their types. pandas may keep them in the index."""
    if hasattr(table, "iloc") and (any(table.index.names) or table.index.dtype.kind == "O"):
        table = table.reset_index(drop=set(table.index.names) <= set(table.columns))
    frame = columns.as_frame(table)
    body = Grid(frame, pl.int_range(len(frame), eager=True), source)
    found = headers.matches(frame.columns, options)
    if not (options.wide or options.films) and all(found[role] for role in NEEDED):
        return _ratings(headers.select(frame.columns, body, options), options)
    if options.wide is not False and (long := surveys.melt(frame.columns, body, options)):
        return _ratings(long, options)
    raise _unknown_layout(frame.columns, source, options)


def from_matrix(matrix: Any, options: Options) -> Ratings:
    """A row per user and a column per item. NaN, and what a sparse matrix omits, is no rating."""
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo()
        u, i, r = entries.row, entries.col, entries.data
    elif options.columns:
        return from_frame(pl.DataFrame(np.asarray(matrix), orient="row"), options, "the matrix")
    else:
        dense: Floats = np.asarray(np.ma.asarray(matrix, float).filled(np.nan))
        u, i = np.nonzero(~np.isnan(dense))
        r = dense[u, i]
        if dense.shape[1] in (3, 4) and not options.wide:
            raise ValueError(
                "the matrix could have a row per user (pass wide=True) "
                "or a row per rating (pass user=0, item=1, rating=2)"
            )
        if r.size == dense.size and not (r.all() or options.missing or options.scale is not None):
            raise ValueError(
                "the matrix has zeros and no NaN; pass missing=0 if they mean no rating, "
                f"or else {options.spell(scale=(float(r.min()), float(r.max())))}"
            )
    frame = pl.DataFrame({"user": u.astype(int), "item": i.astype(int), "rating": r})
    table = Grid(frame, frame["user"], "the matrix")
    return _ratings(table.noting("A row per user and a column per item, both from 0."), options)


def from_file(file: File, options: Options) -> Ratings:
    if file.name.lower().endswith((".parquet", ".pq")):
        return replace(from_frame(_parquet(file), options, file.name), name=file.name)
    sheets = [grid for grid in grids.read(file, options) if len(grid.cells)]
    if not sheets:
        raise ValueError(f"{file.name} is empty: it has no ratings")
    told = options.wide or options.films
    tables = [] if told else [t for grid in sheets if (t := _long(grid, options))]
    if not tables and options.wide is not False:
        tables = [t for grid in sheets if (t := _wide(grid, options))]
    if not tables:
        header, _ = surveys.split(max(sheets, key=lambda grid: len(grid.cells)))
        raise _unknown_layout(header, file.name, options)
    if len(tables) > 1:
        both = " and ".join(table.source for table in tables)
        first = literal_eval(tables[0].source.removeprefix(f"{file.name}, sheet "))
        raise ValueError(f"{both} each hold ratings; choose, as in {options.spell(sheet=first)}")
    table = tables.pop()
    del sheets
    with table.located():
        typed = table.cells.with_columns(
            cells.ids(table.cells[role], options) for role in ("user", "item")
        )
    table = replace(table, cells=typed)
    return replace(_ratings(table, options), name=file.name)


def _parquet(file: File) -> pl.DataFrame:
    free = checks.free_memory()
    most = min(MAX_ROWS, free // ROW)
    failure = f"{file.name} is damaged, too large for the memory, or not a Parquet file"
    found = binary.parse("parquet", file.read_bytes(), most, free, failure)
    if isinstance(found, int):
        raise MemoryError(f"{file.name} has {found:,} rows, and there is room for {most:,}")
    return found


def _long(grid: Grid, options: Options) -> Grid | None:
    if not options.columns and _bare(grid):
        options = options.numbered(grid.cells.width)
    row = headers.find(grid, options, NEEDED)
    if row is None:
        return None
    header, body = headers.below(grid, row, options.headerless)
    return headers.select([""] * len(header) if options.headerless else header, body, options)


def _bare(grid: Grid) -> bool:
    """Whether it starts as headerless ratings usually do: two ids, stars and perhaps a time."""
    usual = r"\d+\t\d+\t(\d([.,]\d+)?|10([.,]0+)?)(\t\d{9,}|\t\d{4}-\d\d-.*)?"
    rows = grid.cells.head(headers.TOP).iter_rows()
    return all(re.fullmatch(usual, "\t".join(map(str, row))) for row in rows)


def _wide(grid: Grid, options: Options) -> Grid | None:
    header, row = surveys.split(grid)
    table = surveys.melt(header, grid[row + 1 :], options)
    # Only a survey has to have as many fields as its header: other sheets may hold anything.
    return table and table.noting(*headers.below(grid, row)[1].notes)


def _unknown_layout(header: headers.Header, source: str, options: Options) -> ValueError:
    found = headers.matches(header, options)
    lacking = [role for role in NEEDED if not found[role]]
    wanted = options.columns.get(lacking[0], lacking[0]) if lacking else "of ratings"
    said = f"{source}: no column {wanted!r} among {headers.listed(header)}"
    unnamed = len(lacking) == 3 or options.headerless
    if len(header) >= 3 and re.fullmatch(r"-?[\d.,]+", header[2] or "") and unnamed:
        numbered = options.spell(**dict(zip(ROLES, range(len(header)), strict=False)))
        return ValueError(f"{said}; if there is no header, number the columns, as in {numbered}")
    if exports.is_export(header):
        return ValueError(
            f"{said}. If it is one person's list of films, match it to ratings that you have, "
            f"as in ratings.match({source!r}); otherwise pass {options.spell(user='NAME')}"
        )
    named = options.spell(**dict.fromkeys(lacking or NEEDED, "NAME"))
    rows = "film and a column per person" if found["item"] else "person and a column per film"
    return ValueError(
        f"{said}; for a row per rating, name the columns with {named}, "
        f"and for a row per {rows}, pass {options.spell(wide=True)}"
    )


def _ratings(table: Grid, options: Options) -> Ratings:
    table = scales.checked(table, options)
    frame, rows = table.cells, len(table.cells)
    if "date" in frame:
        with table.located():
            frame = frame.with_columns(date=cells.times(frame["date"], options))
    table = replace(table, cells=frame)
    if options.keep:
        table = table[_latest(frame)]
        table = table.noting(f"Replaced by later ones: {rows - len(table.cells):,} of the ratings.")
    with table.located():
        ratings = Ratings.of(table.cells, catalog(table.cells), keep=options.spell(keep="latest"))
    dates = "undated"
    if ratings.t is not None:
        dates = "dated {} to {}".format(*np.array([ratings.t.min(), ratings.t.max()], "M8[D]"))
    scale = f"from {ratings.r.min():g} to {ratings.r.max():g}"
    summary = f"Read {table.source}: {len(ratings):,} ratings {scale}, {dates}."
    return replace(ratings, reading="\n".join([summary, *table.notes]))


def _latest(frame: pl.DataFrame) -> pl.Series:
    """The rows to keep. Where times tie or are not given, the later row is the later rating."""
    rows = frame.select(pl.col("^(user|item|date)$")).with_row_index("row")
    if "date" in frame:
        rows = rows.sort("date", maintain_order=True, nulls_last=True)
    return rows.unique(["user", "item"], keep="last")["row"].sort()


def catalog(frame: pl.DataFrame) -> pl.DataFrame | None:
    """Each item's first title, year and genres, from whichever of those columns there are."""
    facts = [name for name in ("title", "year", "genres") if name in frame]
    if not facts:
        return None
    if isinstance(frame.schema.get("genres"), pl.List):
        frame = frame.with_columns(pl.col("genres").cast(pl.List(pl.String)).list.join("|"))
    given = pl.col(facts).cast(pl.String).replace("", None).drop_nulls().first()
    films = frame.group_by("item", maintain_order=True).agg(given)
    if films["item"].dtype in (pl.Categorical, pl.Enum):
        films = films.with_columns(pl.col("item").cast(pl.String))
    tidy = {
        "title": pl.col("title").str.normalize("NFC"),
        "year": pl.col("year").str.extract(r"\b([0-9]{4})\b").cast(pl.Int32),
        "genres": pl.col("genres")
        .str.replace_all(r"\s*[|,;]\s*", "|")
        .replace("(no genres listed)", None),
    }
    return films.select("item", *(tidy[name] for name in facts))
