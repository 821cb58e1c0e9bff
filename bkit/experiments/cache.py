"""Predictions on disk, keyed by everything that decides them. `BKIT_CACHE` moves the folder."""

import os
import uuid
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs

from bkit.core.task import Request
from bkit.support.arrays import Floats, digest

_PACKAGE = Path(__file__).parents[1]
# Read at import: what is on disk later may not be the code that is running.
CODE = digest(
    *(
        path.read_text(encoding="utf-8")
        for path in sorted(_PACKAGE.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(_PACKAGE).parts[0] not in ("course", "cli.py", "shipped")
    ),
    version("numpy").split(".")[:2],  # its random streams may change between releases
)


def folder() -> Path:
    return Path(os.environ.get("BKIT_CACHE") or platformdirs.user_cache_dir("bkit")).expanduser()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write. Readers see the old file or the whole new one, never a part."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def key(request: Request) -> str:
    return digest(CODE, request.model, request.task.digest, request.rows.digest)


def _path(request: Request) -> Path:
    return folder() / "predictions" / f"{key(request)}.zip"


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
