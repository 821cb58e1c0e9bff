"""One person's ratings by title, such as a Letterboxd or IMDb export, matched to known films."""

import logging
import os
from pathlib import Path
from typing import Any

import polars as pl

from bkit.files import archives, cells, grids, headers
from bkit.files.grids import Grid
from bkit.files.options import Options
from bkit.ratings import columns
from bkit.ratings.titles import Titles

NAMES = {
    "item": (headers.NAMES["title"][0], "film movie item", "name"),
    "user": headers.NAMES["user"][:2],
    "rating": ("yourrating myrating userrating", "rating", "stars score grade", "ratings"),
    "date": ("watcheddate", *headers.NAMES["date"]),
    "year": headers.NAMES["year"],
    "original": ("originaltitle",),
    "kind": ("titletype",),
}
SITES = {"letterboxduri": (0.5, 5), "const": (1, 10), "titletype": (1, 10)}  # a column: its scale
NOT_A_FILM = r"(?i)series|episode|game"
LISTED = 20


def match(source: Any, titles: Titles, low: float, high: float, options: Options) -> pl.DataFrame:
    """See `Ratings.match`. `low` and `high` are the ends of the scale to convert to."""
    header, table = _table(source, options)
    written = table.cells["rating"].cast(pl.String).fill_null("")
    table = table.filter(~written.str.to_lowercase().is_in([*cells.BLANKS, *options.missing]))
    frame = table.cells
    if frame.is_empty():
        raise ValueError(f"{table.source} is empty: it has no ratings")
    if "user" in frame and frame["user"].n_unique() > 1:
        raise ValueError(f"{table.source} holds several people's ratings; bkit.load reads those")
    site = next((SITES[name] for name in map(headers.plain, header) if name in SITES), None)
    with table.located():
        title = cells.text(frame["item"]).alias("title")
        cells.refuse(title.is_null(), title, "is missing")
        r = cells.numbers(frame["rating"], options, table.separator)
        cells.refuse(~r.is_finite().fill_null(False), frame["rating"], "is not a finite number")
        mine = pl.DataFrame([title, _converted(r, options.scale or site, low, high, options)])
        if "date" in frame:
            dates = pl.Series(columns.days(cells.times(frame["date"], options)))
            mine = mine.with_columns(date=dates.cast(pl.Date))
    facts = frame.select(pl.all().cast(pl.String)).to_dicts()
    years = [int(y[:4]) if (y := row.get("year") or "")[:4].isdecimal() else None for row in facts]
    rows = [
        titles.identify(name, year) or titles.identify(row.get("original") or name, year)
        for name, year, row in zip(title, years, facts, strict=True)
    ]
    film = pl.Series([found[0] if len(found) == 1 else None for found in rows], dtype=pl.UInt32)
    mine = mine.with_columns(
        item=titles.films["item"].gather(film),
        year=pl.Series(years, dtype=pl.Int32),
        listed=pl.Series(titles.years, dtype=pl.Int32).gather(film),
        kind=frame["kind"].fill_null("") if "kind" in frame else pl.lit(""),
    )
    mine = _one_rating_each(mine)
    _report(mine, titles)
    return mine.select("item", "title", "rating", pl.col("^date$"))


def is_export(header: headers.Header) -> bool:
    """Are these the columns of titles and ratings, such as `match` reads?"""
    roles = headers.matches(header, Options(), NAMES)
    return bool(roles["item"] and roles["rating"])


def _table(source: Any, options: Options) -> tuple[headers.Header, Grid]:
    if isinstance(source, str | os.PathLike):
        file = Path(source).expanduser()
        with archives.intact(file.name):
            sheets = grids.read(file, options)
        found = ((g, headers.find(g, options, ("item", "rating"), NAMES)) for g in sheets)
        tables = [headers.below(g, n, options.headerless) for g, n in found if n is not None]
        if len(tables) > 1:
            raise ValueError(
                f"several sheets hold ratings; choose, as in {options.spell(sheet='NAME')}"
            )
        name = file.name
    else:
        if isinstance(source, dict) and all(isinstance(v, int | float) for v in source.values()):
            source = list(source.items())
        if isinstance(source, list | tuple):
            source = {"title": [str(t) for t, _ in source], "rating": [r for _, r in source]}
        frame, name = columns.as_frame(source), "the table"
        roles = headers.matches(frame.columns, options, NAMES)
        body = Grid(frame, pl.int_range(len(frame), eager=True))
        tables = [(frame.columns, body)] if roles["item"] and roles["rating"] else []
    if not tables:
        raise ValueError(
            f"{name} has no columns called title and rating. Name them, as in "
            f"{options.spell(item='NAME', rating='NAME')}, or without a header number them from 0"
        )
    header, body = tables[0]
    return header, headers.select(header, body, options, NAMES)


def _converted(r: pl.Series, scale: Any, low: float, high: float, options: Options) -> pl.Series:
    """In proportion, so that 8 of 10 is 4 of 5. A list that names no scale must show one."""
    least, most = r.to_numpy().min(), r.to_numpy().max()
    if scale is None:
        usual = next((top for top in (5, 10, 100) if most <= top), max(most, high))
        if min(low, 0) <= least and most <= high and (high <= usual or least < 0):
            return r.clip(low, high)
        if most <= high or not (most <= 10 or 50 < most <= 100):
            raise ValueError(
                f"the ratings run from {least:g} to {most:g}, and could be on several scales; "
                f"say which, as in {options.spell(scale=(1, usual))}"
            )
        scale = 0, usual
    advice = f"correct it, or pass the right ends, as in {options.spell(scale=(1, 10))}"
    cells.refuse(~r.is_between(*scale), r, f"is off the scale {scale[0]} to {scale[1]}; {advice}")
    theirs, ours = min(scale[0], 0), min(low, 0)
    return (ours + (r - theirs) * (high - ours) / (scale[1] - theirs)).clip(low, high)


def _one_rating_each(mine: pl.DataFrame) -> pl.DataFrame:
    """A series is not the film of its name, two years are two films, and a rewatch replaces."""
    item, year = pl.col("item"), pl.col("year")
    rival = (year.drop_nulls().n_unique().over("item") > 1) & year.ne_missing(pl.col("listed"))
    mine = mine.with_columns(item=pl.when(~pl.col("kind").str.contains(NOT_A_FILM)).then(item))
    mine = mine.with_columns(item=pl.when(~rival).then(item)).with_row_index()
    latest = mine.sort("date" if "date" in mine else "index", maintain_order=True)
    return latest.filter(item.is_null() | item.is_last_distinct()).sort("index")


def _report(mine: pl.DataFrame, titles: Titles) -> None:
    left = mine.filter(pl.col("item").is_null())
    lines = [f"{len(left):,} of {len(mine):,} titles match no one film, so their item is null:"]
    for title, year in left.select("title", "year").head(LISTED).rows():
        near = " or ".join(map(titles.label, titles.search(title)[:2]))
        lines.append(f"  {title}{f' ({year})' if year else ''}{near and f'; nearest: {near}'}")
    if len(left):
        logging.getLogger("bkit").warning("\n".join(lines + ["  ..."] * (len(left) > LISTED)))
