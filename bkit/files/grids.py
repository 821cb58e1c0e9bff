"""Delimited text and workbooks as grids of text, before any cell is given a meaning."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import polars as pl

from bkit.files import archives, binary
from bkit.files.archives import File
from bkit.files.options import Options
from bkit.support import checks

SEPARATORS = ("::", "\t", ";", ",", "|")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_LINE, MAX_COLUMNS, MAX_WORKBOOK = 1_000_000, 20_000, 200_000_000
CELL = 48  # bytes that a cell takes by the time it is a number
ADVICE = "Save the columns you need as Parquet, which needs less."


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows that remember their place. In a file, an empty cell is "" and an absent one null."""

    cells: pl.DataFrame
    places: pl.Series
    source: str = "the table"
    unit: str = "row"
    separator: str = ""
    notes: tuple[str, ...] = ()  # how it has been read so far

    def __getitem__(self, rows: Any) -> Grid:
        return replace(self, cells=self.cells[rows], places=self.places[rows])

    def filter(self, kept: pl.Series) -> Grid:
        return replace(self, cells=self.cells.filter(kept), places=self.places.filter(kept))

    def noting(self, *notes: str) -> Grid:
        return replace(self, notes=self.notes + notes)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.places[row]}"

    @contextmanager
    def located(self) -> Iterator[None]:
        """Checks count this grid's rows from 0; have their errors name the source's own places."""
        try:
            yield
        except ValueError as error:
            said = re.sub(r"^row (\d+)(?=:)", lambda m: self.where(int(m[1])), str(error))
            if said == str(error):
                raise
            earlier = r"(?<= in )row (\d+)(?=\. To keep)"
            said = re.sub(earlier, lambda m: f"{self.unit} {self.places[int(m[1])]}", said)
            raise ValueError(said) from None


def read(file: File, options: Options) -> list[Grid]:
    """One grid for a text file, and one per sheet for a workbook."""
    if file.name.lower().endswith(WORKBOOKS):
        return _sheets(file, options.sheet)
    with archives.opened(file) as raw:
        blocks = _blocks(archives.text(raw, file.name, options), file.name, options)
        return [_delimited(blocks, file.name, options.separator)]


def _filled(grid: Grid) -> Grid:
    """Without the blank rows."""
    return grid.filter(
        grid.cells.select(pl.any_horizontal(pl.all() != "")).to_series().fill_null(False)
    )


def _delimited(blocks: Iterator[str], name: str, separator: str | None) -> Grid:
    first = next(blocks, "\n").removeprefix("# ")  # as NumPy marks a header
    separator = separator or _separator(first[: 1 << 16])
    pieces, places, rows, width = [], [], 0, 0
    for lines, fields in _records(chain([first], blocks), separator, name):
        lengths = fields.list.len()
        rows, width = rows + len(lines), max(width, lengths.max(), 1)  # type: ignore[type-var,assignment]
        if width > MAX_COLUMNS:
            line = lines[(lengths > MAX_COLUMNS).arg_true()[0]]
            raise ValueError(f"{name}, line {line}: more than the limit of {MAX_COLUMNS:,} columns")
        checks.memory(rows * width * (CELL - 16), f"Reading the rest of {name}", ADVICE)
        cell = (pl.first().list.get(k, null_on_oob=True).alias(str(k)) for k in range(width))
        pieces.append(fields.to_frame().select(cell).select(pl.all().str.strip_chars()))
        places.append(lines)
    return _filled(
        Grid(pl.concat(pieces, how="diagonal"), pl.concat(places), name, "line", separator)
    )


def _blocks(pieces: Iterator[str], name: str, options: Options) -> Iterator[str]:
    """Whole lines."""
    rest = ""
    for piece in pieces:
        if "\0" in piece:
            advice = options.spell(encoding="utf-16-le")
            raise ValueError(f"{name} is damaged or not text; if it is UTF-16, pass {advice}")
        block, end, rest = (rest + piece).rpartition("\n")
        if len(rest) >= MAX_LINE:
            raise ValueError(f"{name} has a line past the limit of {MAX_LINE:,} characters")
        if end:
            yield block + end
    if rest:
        yield rest + "\n"


def _separator(sample: str) -> str:
    """Names and titles hold spaces, so a space separates only where nothing else does."""
    best = max(SEPARATORS, key=lambda s: _regularity(sample, s))
    spaces = _regularity(re.sub(r"(?m)^ +| +$| (?= )", "", sample), " ")
    score, width = _regularity(sample, best)
    return " " if width < 3 <= spaces[1] and spaces[0] > 1.4 * score else best


def _regularity(sample: str, separator: str) -> tuple[int, int]:
    """How many lines `separator` cuts into the same number of fields, and that number."""
    lines = re.sub(r'"[^"]*"', "", sample).split("\n")
    widths = Counter(line.count(separator) + 1 for line in lines if separator in line)
    return max(((n * min(width, 3), width) for width, n in widths.items()), default=(0, 0))


def _records(blocks: Iterator[str], separator: str, name: str) -> Iterator[tuple[pl.Series, ...]]:
    """Batches of line numbers and lists of fields. Until a quote turns up, splitting is enough."""
    done = 0
    for block in blocks:
        if separator == " " or (len(separator) == 1 and '"' in block):
            lines = chain.from_iterable(map(io.StringIO, chain([block], blocks)))
            records = _quoted(lines, separator, name, done)
            while batch := list(islice(records, 50_000)):
                numbers, joined = zip(*batch, strict=True)
                yield pl.Series(numbers, dtype=pl.Int64), pl.Series(joined).str.split("\0")
            return
        split = pl.Series([block[:-1]]).str.split("\n")[0].str.split(separator)
        yield pl.int_range(done + 1, done + 1 + len(split), eager=True), split
        done += len(split)


def _quoted(lines: Iterator[str], sep: str, name: str, done: int) -> Iterator[tuple[int, str]]:
    """Each record's first line, and its fields joined by NUL: polars takes text far faster."""
    plain = (line.rstrip(" \n") + "\n" for line in lines) if sep == " " else lines
    reader, line = csv.reader(plain, delimiter=sep, skipinitialspace=True, strict=True), done + 1
    try:
        for fields in reader:
            yield line, "\0".join(fields)
            line = done + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {line}: a field that starts with a quote must end with one, "
            f"and quotes inside it must be doubled ({error})"
        ) from None


def _sheets(file: File, sheet: str | None) -> list[Grid]:
    with archives.opened(file) as stream:
        content = stream.read(MAX_WORKBOOK + 1)
    if len(content) > MAX_WORKBOOK:
        raise ValueError(f"{file.name} is past the limit of {MAX_WORKBOOK // 10**6} MB. {ADVICE}")
    memory = min(checks.free_memory() / 2, 5e8 + 300 * len(content))  # ample for any real table
    failure = (
        f"{file.name} is damaged, or too large to read. A stray cell far from the rest makes a "
        "sheet so: copy the table into a new workbook."
    )
    sheets = binary.parse("workbook", content, sheet, memory, failure)
    if isinstance(sheets, str):
        raise ValueError(f"{file.name} is damaged, locked or not a workbook ({sheets})")
    checks.choice("sheet", sheet, [None, *sheets])
    grids = []
    for name, cells in sheets.items():
        if cells.width:
            cells = cells.select(pl.all().str.strip_chars().fill_null(""))
            places = pl.int_range(1, len(cells) + 1, eager=True)
            grids.append(_filled(Grid(cells, places, f"{file.name}, sheet {name!r}")))
    return grids
