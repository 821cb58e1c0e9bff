"""Predictions on disk, keyed by everything that decides them."""

import warnings
import zipfile
from pathlib import Path

import numpy as np

from bkit.core.model import Request
from bkit.support.arrays import Floats, digest
from bkit.support.disk import CODE, atomic, cache_folder


def key(request: Request) -> str:
    return digest(CODE, request.model, request.task.digest, request.rows.digest)


def _path(request: Request) -> Path:
    return cache_folder() / "predictions" / f"{key(request)}.zip"


def get(request: Request) -> Floats | None:
    """The stored predictions. A damaged entry fails the zip checksum and counts as absent."""
    if not request.model.cacheable:
        return None
    try:
        with zipfile.ZipFile(_path(request)) as archive:
            return np.frombuffer(archive.read(key(request)), np.float32).copy()
    except Exception:  # damage surfaces as many kinds of error, and all have the same cure
        return None


def put(request: Request, predictions: Floats) -> None:
    if not request.model.cacheable:
        return
    try:
        _path(request).parent.mkdir(parents=True, exist_ok=True)
        with atomic(_path(request)) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(key(request), predictions.astype(np.float32).tobytes())
    except OSError as error:
        warnings.warn(f"predictions were not cached: {error.strerror}", stacklevel=1)
