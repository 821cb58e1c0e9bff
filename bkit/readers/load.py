"""`load`: tell what a source is, and hand it to its reader."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from bkit.files import archives, grids
from bkit.files.archives import File
from bkit.files.options import DECLARED, Options
from bkit.ratings.ratings import Ratings
from bkit.readers import answers, movielens, netflix, parsed
from bkit.readers.tables import convert
from bkit.support.paths import DATA

TABLES = (".csv", ".tsv", ".parquet", *grids.WORKBOOKS)
Plan = tuple[list[File], Callable[[], Ratings]]  # the files that matter, and how to read them


def load(source: Any = None, **options: Any) -> Ratings:
    """Ratings from the bundled set, a name like "ml-1m", a file, folder, archive, frame or matrix.

    Their `reading` says how the source was read. Most sources need no options, and an error names
    the one that would settle it:
    """
    return read(source, Options(**options))


load.__doc__ = f"{load.__doc__}" + "".join(
    f"\n    {name:<13}{text}" for name, (_, text) in DECLARED.items()
)


def read(source: Any, options: Options) -> Ratings:
    if source is None:
        films, name = pl.read_parquet(DATA / "films.parquet"), "MovieLens latest-small"
        ratings = convert.from_frame(pl.read_parquet(DATA / "ratings.parquet"), options, name)
        return replace(ratings, catalog=films, name=name)
    if isinstance(source, Ratings):
        if options == Options():
            return source
        return replace(read(source.frame, options), catalog=source.catalog, name=source.name)
    if isinstance(source, str | os.PathLike):
        path = _locate(source)
        with archives.intact(path.name):
            return _from_path(path, options)
    if isinstance(source, dict | pl.LazyFrame) or hasattr(source, "columns"):
        return convert.from_frame(source, options)
    if getattr(source, "ndim", None) == 2:
        return convert.from_matrix(source, options)
    raise TypeError(f"expected a path, a name, a frame or a matrix, not {type(source).__name__}")


def _locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if source != "" and path.exists():
        return Path(os.path.abspath(path))
    if source in movielens.SHA256:
        return movielens.download(str(source))
    names = ", ".join(movielens.SHA256)
    raise FileNotFoundError(f"{str(source)!r} is no file or folder, nor one of {names}")


def _from_path(path: Path, options: Options) -> Ratings:
    if path.is_dir():
        files, parse = _plan_folder(path, path.name, options, [])
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            near = answers.beside(path)
            _, parse = _plan_folder(zipfile.Path(archive), path.stem, options, near)
            return parsed.remembered([path, *near], options, parse)
    else:
        files, parse = _plan_file(path, options, answers.beside(path))
    return parsed.remembered(files, (path, options), parse)


def _plan_file(file: File, options: Options, near: list[File]) -> Plan:
    """`near` are the files of answers that go with it, should it be the Netflix data."""
    if netflix.TRAINING.fullmatch(file.name) or archives.is_tar(file):
        whole = not netflix.TRAINING.fullmatch(file.name)
        files = [file, *near] if whole else [file]
        return files, lambda: netflix.read(files, options, whole)
    if file.name.lower() in ("u.data", "ratings.dat"):
        files = movielens.parts(file)
        return files, lambda: movielens.read(files, options)
    return [file], lambda: convert.from_file(file, options)


def _plan_folder(folder: File, name: str, options: Options, near: list[File]) -> Plan:
    everything = list(archives.walk(folder))
    near = near + [file for file in everything if file.name in answers.NAMES]
    everything = [file for file in everything if file.name not in answers.NAMES]
    if any(netflix.TRAINING.fullmatch(file.name) for file in everything):
        files = netflix.parts(everything) + near
        return files, lambda: netflix.read(files, options)
    editions = [file for file in everything if file.name.lower() in movielens.FILMS]
    found = editions or [
        f for f in everything if f.name.lower().endswith(TABLES) or archives.is_tar(f)
    ]
    if len(found) != 1:
        some = ", ".join(f"{file.parent.name}/{file.name}" for file in found[:5])
        raise ValueError(
            f"{name} holds several sources ({some}); pass one of them"
            if found
            else f"{name} holds no Netflix or MovieLens files, and no table of ratings"
        )
    if not editions:
        return _plan_file(found[0], options, near)
    files = movielens.parts(found[0])
    return files, lambda: replace(movielens.read(files, options), name=name)
