"""Results kept on disk. Losing one costs only time."""

import warnings
from contextlib import suppress
from typing import Any

from bkit.support import disk, packing


def get(entry: str, key: str, mapped: bool = False) -> Any:
    """What was put in `entry` under this key; None if it is absent, out of date or damaged."""
    with suppress(OSError, ValueError):
        stored, value = packing.read(disk.cache_folder() / f"{entry}.bkit", "result", 1, mapped)
        if stored == key:
            return value
    return None


def put(entry: str, key: str, value: Any) -> None:
    path = disk.cache_folder() / f"{entry}.bkit"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        packing.write((key, value), path, "result", 1)
    except OSError as error:
        warnings.warn(f"{path.parent.name} were not cached: {error.strerror}", stacklevel=1)
