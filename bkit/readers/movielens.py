"""MovieLens 100K to 32M and MovieTweetings, from a folder, a zip or GroupLens's server."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import polars as pl

from bkit.files import grids, headers
from bkit.files.archives import File
from bkit.files.options import Options
from bkit.ratings.ratings import Ratings
from bkit.readers.tables import convert
from bkit.support import disk

URL = "https://files.grouplens.org/datasets/movielens/"
SHA256 = {
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
}
RETRIES = 2
FILMS = {"u.data": "u.item", "ratings.dat": "movies.dat", "ratings.csv": "movies.csv"}
GENRES_100K = (
    "Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir "
    "Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)


def download(name: str) -> Path:
    import pooch

    folder, file = disk.cache_folder() / "downloads", f"{name}.zip"
    pooch.get_logger().setLevel(logging.WARNING)
    store = pooch.create(folder, URL, registry={file: SHA256[name]}, retry_if_failed=RETRIES)
    try:
        return Path(store.fetch(file, progressbar=not os.environ.get("BKIT_QUIET")))
    except (OSError, ValueError) as error:
        raise OSError(
            f"{name} could not be downloaded ({error}). Fetch {URL}{file} by hand, "
            f"and save it as {folder / file} or pass its path to bkit.load."
        ) from error


def parts(file: File) -> list[File]:
    """A ratings file, and the list of films if one lies beside it."""
    films = file.parent / FILMS[file.name.lower()]
    return [file, films] if films.exists() else [file]


def read(files: list[File], options: Options) -> Ratings:
    file, *films = files
    if file.name.lower() != "ratings.csv" and not options.columns:
        options = options.numbered(4)
    ratings = convert.from_file(file, options)
    if not films:
        return ratings
    table = _films(films[0], options)
    if ratings.items.dtype != pl.String:
        table = table.with_columns(pl.col("item").str.strip_suffix(".0").cast(int, strict=False))
    if "title" in table and "year" not in table:
        year = r"\s*\(([0-9]{4})\)$"
        title = pl.col("title")
        table = table.with_columns(title.str.replace(year, ""), year=title.str.extract(year))
    reading = f"{ratings.reading}\nThe films' details are from {films[0].name}."
    return replace(ratings, catalog=convert.catalog(table.drop_nulls("item")), reading=reading)


def _films(file: File, options: Options) -> pl.DataFrame:
    encoding = options.encoding
    if file.name == "u.item" or "ml-1m" in file.parent.name.lower():
        encoding = encoding or "latin-1"  # later editions are UTF-8
    separator = {"u.item": "|", "movies.dat": "::"}.get(file.name)
    (grid,) = grids.read(file, replace(options, encoding=encoding, separator=separator))
    if separator is None:
        row = headers.find(grid, Options(), ["item"])
        if row is None:
            raise ValueError(f"{file.name}: expected a header such as movieId,title,genres")
        return headers.select(*headers.below(grid, row), Options()).cells
    genres = GENRES_100K.split()
    width = 3 if file.name == "movies.dat" else 6 + len(genres)
    if grid.cells.is_empty() or grid.cells.width < width:
        raise ValueError(f"{file.name}, line 1: expected {width} fields, separated by {separator}")
    flags = (pl.when(pl.nth(k) == "1").then(pl.lit(genre)) for k, genre in enumerate(genres, 6))
    listed = pl.nth(2) if width == 3 else pl.concat_str(flags, separator="|", ignore_nulls=True)
    _, body = headers.below(grid, 0, headerless=True)
    return body.cells.select(item=pl.nth(0), title=pl.nth(1), genres=listed)
