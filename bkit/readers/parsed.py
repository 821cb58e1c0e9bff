"""Large sources are parsed once, and then mapped from the cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bkit.ratings.ratings import Ratings
from bkit.support import cache, disk
from bkit.support.arrays import digest

LARGE = 4_000_000  # bytes; anything smaller parses in a moment


def remembered(files: list[Path], options: Any, parse: Callable[[], Ratings]) -> Ratings:
    """An entry is named by the source's path and is valid for its content and bkit's code."""
    if sum(file.stat().st_size for file in files) < LARGE:
        return parse()
    entry = f"sources/{digest(files[0].resolve(), options)}"
    before = _stamps(files)
    key = digest(disk.CODE, *map(_content, files))
    if (ratings := cache.get(entry, key, mapped=True)) is None:
        ratings = parse()
        if _stamps(files) == before:
            cache.put(entry, key, ratings)
    return ratings


def _content(file: Path) -> tuple[str, str]:
    with file.open("rb") as stream:
        return file.name, hashlib.file_digest(stream, "sha256").hexdigest()


def _stamps(files: list[Path]) -> list[int]:
    return [file.stat().st_mtime_ns for file in files]
