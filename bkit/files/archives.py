"""The files in a folder or an archive, read where they are: nothing is ever unpacked."""

import codecs
import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import webencodings

from bkit.files.options import Options

File = Any  # a Path, or a zipfile.Path, which behaves as one
BLOCK = 1 << 23  # bytes of text at a time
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


def text(stream: IO[bytes], name: str, options: Options, usual: str = "UTF-8") -> Iterator[str]:
    """Pieces of text, with every kind of line end made one. A byte-order mark sets the encoding."""
    label = options.encoding or usual
    encoding = webencodings.Encoding(label, codecs.lookup(label))
    ends = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        pieces, _ = webencodings.iter_decode(
            iter(lambda: stream.read(BLOCK), b""), encoding, "strict"
        )
        yield from map(ends.decode, pieces)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 10]
        raise ValueError(
            f"{name} is not {label} text, near {near!r}. Save it as UTF-8, or name its encoding: "
            f"{options.spell(encoding='cp1252')} is usual for Excel's CSV."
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
