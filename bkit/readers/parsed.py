"""Large sources are parsed once, and then mapped from the cache."""

import hashlib
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bkit.ratings.ratings import Ratings
from bkit.support import disk, packing
from bkit.support.arrays import digest

LARGE = 4_000_000  # bytes; anything smaller parses in a moment


def remembered(files: list[Path], options: Any, parse: Callable[[], Ratings]) -> Ratings:
    """An entry is named by the source's path and is valid for its content and bkit's code."""
    if sum(file.stat().st_size for file in files) < LARGE:
        return parse()
    entry = disk.cache_folder() / "sources" / f"{digest(files[0].resolve(), options)}.bkit"
    before = _stamps(files)
    key = digest(disk.CODE, *map(_content, files))
    with suppress(OSError, ValueError):  # absent or damaged: either way, parse again
        stored, ratings = packing.read(entry, "source", 1, mapped=True)
        if stored == key:
            return ratings
    ratings = parse()
    try:
        if _stamps(files) == before:
            entry.parent.mkdir(parents=True, exist_ok=True)
            packing.write((key, ratings), entry, "source", 1)
    except OSError as error:
        warnings.warn(f"the parsed ratings were not cached: {error.strerror}", stacklevel=1)
    return ratings


def _content(file: Path) -> tuple[str, str]:
    with file.open("rb") as stream:
        return file.name, hashlib.file_digest(stream, "sha256").hexdigest()


def _stamps(files: list[Path]) -> list[int]:
    return [file.stat().st_mtime_ns for file in files]
