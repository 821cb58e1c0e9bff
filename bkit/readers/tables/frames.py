"""From a frame, a Parquet file, delimited text or a workbook to Ratings."""

from dataclasses import replace
from typing import Any

import polars as pl

from bkit.ratings import columns
from bkit.ratings.ratings import MAX_ROWS, Ratings
from bkit.readers import archives
from bkit.readers.archives import File
from bkit.readers.options import Options
from bkit.readers.tables import cells, grids, headers, surveys
from bkit.readers.tables.grids import Grid
from bkit.support import checks

NEEDED = ("user", "item", "rating")
ROW = 100  # bytes per row while a frame becomes Ratings


def from_frame(table: Any, options: Options, source: str = "") -> Ratings:
    """A frame's ids keep their types."""
    if any(getattr(getattr(table, "index", None), "names", ())):  # pandas keeps ids in the index
        table = table.reset_index(drop=set(table.index.names) <= set(table.columns))
    frame = columns.as_frame(table)
    body = Grid(frame, pl.int_range(len(frame), eager=True), source)
    found = headers.matches(frame.columns, options)
    if not options.wide and all(found[role] for role in NEEDED):
        return _ratings(headers.select(frame.columns, body, options), options)
    if options.wide is not False and (long := surveys.melt(frame.columns, body, options)):
        return _ratings(long, options)
    raise _unknown_layout(frame.columns, source or "the table", options)


def from_file(file: File, options: Options) -> Ratings:
    if file.name.lower().endswith((".parquet", ".pq")):
        return replace(from_frame(_parquet(file), options, file.name), name=file.name)
    sheets = [grid for grid in grids.read(file, options) if len(grid.cells)]
    if not sheets:
        raise ValueError(f"{file.name} is empty: it has no ratings")
    tables = [] if options.wide else [t for grid in sheets if (t := _long(grid, options))]
    if not tables and options.wide is not False:
        tables = [t for grid in sheets if (t := surveys.melt(*surveys.split(grid), options))]
    if not tables:
        header, _ = surveys.split(max(sheets, key=lambda grid: len(grid.cells)))
        raise _unknown_layout(header, file.name, options)
    if len(tables) > 1:
        both = " and ".join(table.source for table in tables)
        raise ValueError(f"{both} each hold ratings; choose one with sheet=")
    table = tables.pop()
    del sheets
    with table.located():
        typed = table.cells.with_columns(cells.ids(table.cells[role]) for role in ("user", "item"))
    table = replace(table, cells=typed)
    return replace(_ratings(table, options), name=file.name)


def _parquet(file: File) -> pl.DataFrame:
    try:
        with archives.opened(file) as stream:
            rows = pl.scan_parquet(stream).select(pl.len()).collect().item()
        if rows > MAX_ROWS:
            raise ValueError(f"{file.name}: {rows:,} rows are more than the limit of {MAX_ROWS:,}")
        checks.memory(rows * ROW, f"Reading {file.name}")
        with archives.opened(file) as stream:
            return pl.read_parquet(stream)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{file.name} is damaged or not a Parquet file ({error})") from None


def _long(grid: Grid, options: Options) -> Grid | None:
    row = headers.find(grid, options, NEEDED)
    if row is None:
        return None
    header, body = headers.below(grid, row, options.headerless)
    return headers.select([""] * len(header) if options.headerless else header, body, options)


def _unknown_layout(header: headers.Header, source: str, options: Options) -> ValueError:
    found = headers.matches(header, options)
    lacking = next((role for role in NEEDED if not found[role]), "film")
    return ValueError(
        f"{source}: no column {options.columns.get(lacking, lacking)!r} among "
        f"{[name for name in header if name][:12]}. Name the columns, as in "
        'user="Who", item="What", rating="Mark", or number them from 0 if there is no header. '
        "For a row per person and a column per film, pass wide=True."
    )


def _ratings(table: Grid, options: Options) -> Ratings:
    if table.cells.is_empty():
        raise ValueError(f"{table.source or 'the table'} is empty: it has no ratings")
    frame = table.cells.with_columns(cells.numbers(table.cells["rating"]))
    if "date" in frame:
        with table.located():
            frame = frame.with_columns(date=cells.times(frame["date"], options))
    table = replace(table, cells=frame)
    if options.keep:
        table = table[_latest(frame)]
    with table.located():
        return Ratings.of(table.cells, catalog(table.cells))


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
