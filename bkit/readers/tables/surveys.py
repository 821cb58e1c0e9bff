"""A class survey in wide form: a row per person, a column per film."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from bkit.ratings.columns import refuse
from bkit.readers.options import Options
from bkit.readers.tables import cells, headers
from bkit.readers.tables.grids import Grid
from bkit.readers.tables.headers import Header

UNSEEN = (*cells.BLANKS, "not seen", "unseen", "haven't seen", "haven't seen it")
NOT_FILMS = ("id", "timestamp", "date", "starttime", "completiontime", "total", "average", "mean")


def split(grid: Grid) -> tuple[Header, Grid]:
    """The header is the first row that is about as full as any."""
    filled = np.array([sum(map(bool, row)) for row in grid.cells.head(headers.TOP).iter_rows()])
    row = int(np.argmax(filled >= filled.max() - 1))
    return grid.cells.row(row), grid[row + 1 :]


def melt(header: Header, body: Grid, options: Options) -> Grid | None:
    """user, item and rating; None unless the table is plainly a survey, or is said to be one."""
    roles = headers.matches(header, options)
    if body.cells.is_empty() or (roles["item"] + roles["rating"] and not options.wide):
        return None
    ignored = {k for name in options.ignore for k in headers.named(header, name)}
    ignored |= {k for k, kind in enumerate(body.cells.dtypes) if kind.is_nested()}
    texts = {k: _text(column) for k, column in enumerate(body.cells) if k not in ignored}
    texts = {k: column for k, column in texts.items() if (column != "").any()}
    marks = {k: _marks(column) for k, column in texts.items()}
    values = {k: column.cast(pl.Float64, strict=False) for k, column in marks.items()}
    names = {k: headers.plain(header[k]) for k in texts}
    films = [k for k in texts if values[k].count() and names[k] not in NOT_FILMS]

    labels = [k for k in texts if names[k] in ("", "id") or _labels(marks[k], values[k])]
    labels = [k for k in labels if names[k] not in NOT_FILMS[1:]]
    person = next((k for k in roles["user"] + labels if k in texts), None)
    if options.user is not None and person not in roles["user"]:
        return None
    films = [k for k in films if k != person]
    people = body.places if person is None else body.cells.to_series(person)
    plainly = len(films) >= (8 if person is None else 3) and people.n_unique() > 0.75 * len(people)
    plainly &= any(names[k] and not names[k].isdecimal() for k in films)  # or is it no header?
    if not (films and (plainly or options.wide)):
        return None

    top = max(5.0, float(np.median([values[k].abs().max() for k in films])))
    titles = Counter(header[k] for k in films)
    with body.located():
        summary = _text(people).str.to_lowercase().is_in(["total", "average", "mean"])
        refuse(summary, people.alias("row"), "is a summary, not a person; delete it")
        for k in films:
            column = marks[k].alias(f"answer in column {k + 1}")
            if not header[k] or titles[header[k]] > 1:
                refuse(column.is_not_null(), column, "needs a title of its own above it")
            if values[k].abs().median() > 2 * top:  # type: ignore[operator]
                advice = f"is far off the others' scale; if no film, pass ignore={header[k]!r}"
                refuse(values[k].abs() > 2 * top, column, advice)
    table = pl.DataFrame({str(k): marks[k] for k in films}).with_row_index("row")
    long = table.unpivot(index="row").drop_nulls().sort("row", maintain_order=True)
    item = long["variable"].replace_strict({str(k): header[k] for k in films})
    melted = pl.DataFrame({"user": people[long["row"]], "item": item, "rating": long["value"]})
    return replace(body, cells=melted, places=body.places[long["row"]])


def _labels(marks: pl.Series, values: pl.Series) -> bool:
    """Whether a column holds names, or numbers the rows."""
    counts = len(values) > 5 and (values.diff().slice(1) == 1).fill_null(False).all()
    return counts or marks.count() > values.count() == 0


def _text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String, strict=False).fill_null("")


def _marks(column: pl.Series) -> pl.Series:
    """Null where the film was not seen."""
    return cells.numbers(column.set(column.str.to_lowercase().is_in(UNSEEN), None))
