"""The cache's folder, which `BKIT_CACHE` moves, and writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import platformdirs

from bkit.support.arrays import digest
from bkit.support.paths import PACKAGE

# Read at import: what is on disk later may not be the code that is running.
CODE = digest(
    *(
        path.read_text(encoding="utf-8")
        for path in sorted(PACKAGE.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(PACKAGE).parts[0] not in ("course", "cli.py", "shipped")
    ),
    version("numpy").split(".")[:2],  # its random streams may change between releases
)


def cache_folder() -> Path:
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
