"""The files in a folder or an archive, read where they are: nothing is ever unpacked."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

File = Any  # a Path, or a zipfile.Path, which behaves as one
DEPTH = 3  # enough for netflix/download/training_set/
DAMAGE = (EOFError, tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)


def is_tar(file: File) -> bool:
    return file.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def walk(folder: File, depth: int = DEPTH) -> Iterator[File]:
    """The files in a folder or zip, without hidden ones and those that macOS adds."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.is_file():
            yield entry
        elif depth and entry.is_dir():
            yield from walk(entry, depth - 1)


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    with file.open("rb") as raw:
        stream: Any = gzip.open(raw) if file.name.lower().endswith("gz") else raw  # noqa: SIM115
        yield stream


@contextmanager
def text(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[IO[str]]:
    """The stream as text, with every kind of line end made one."""
    try:
        yield io.TextIOWrapper(stream, encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 10]
        raise ValueError(
            f"{name} is not {encoding or 'UTF-8'} text, near {near!r}. Name its encoding: "
            'encoding="cp1252" is usual for Excel\'s CSV, and "utf-16" for its Unicode text.'
        ) from None


def streams(file: File) -> Iterator[tuple[str, IO[bytes]]]:
    """(name, content) of a file, or of each file in a tar and in the tars inside it."""
    with opened(file) as stream:
        yield from _members(stream) if is_tar(file) else [(file.name, stream)]
        while is_tar(file) and stream.read(1 << 20):  # gzip's checksum comes at the very end
            pass


def _members(stream: IO[bytes], outer: bool = True) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if member.isfile() and not name.startswith("."):
                content: Any = archive.extractfile(member)
                nested = outer and name.endswith(".tar")
                yield from _members(content, False) if nested else [(name, content)]


@contextmanager
def intact(name: str) -> Iterator[None]:
    """Give the many errors of a damaged archive one form."""
    try:
        yield
    except DAMAGE as error:
        raise ValueError(f"{name} is cut off or damaged ({error}). Get a fresh copy.") from error
