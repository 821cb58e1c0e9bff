"""bkit's own objects in one checksummed file, without pickle.

    "bkit <kind> <version>\\n" | arrays and Parquet frames | JSON | its offset | SHA-256 of all that

The JSON is a list of nodes. A node refers to earlier ones as [index], so what is shared is
stored once. A class goes by its name alone, and may move between modules.
"""

import hashlib
import io
import json
import os
import re
import sys
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from bkit.support import checks, parallel
from bkit.support.disk import atomic

ALIGN = 64
COLLECTIONS = {kind.__name__: kind for kind in (tuple, list, frozenset)}


def write(value: Any, path: Path, kind: str, version: int) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        packer = _Packer(file)
        packer.append(f"bkit {kind} {version}\n".encode())
        packer.pack(value)
        start, _ = packer.append(json.dumps(packer.nodes).encode())
        packer.append(start.to_bytes(8, "little"), align=1)
        file.write(packer.checksum.digest())
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file


def read(path: Path, kind: str, version: int, mapped: bool = False, migrate: Any = None) -> Any:
    """If `mapped`, arrays stay on disk, where processes share them; changes stay private.

    migrate(the file's version, class name, fields) gives today's name and fields for an object.
    """
    parallel.guard_forks()
    with path.open("rb") as file:
        if not (first := re.fullmatch(rb"bkit (\w+) (\d+)\n", file.readline(ALIGN))):
            raise ValueError(f"{path.name} is not a {kind} saved by bkit, or is damaged")
        if first[1].decode() != kind:
            raise ValueError(f"{path.name} is not a {kind} saved by bkit")
        checks.memory(0 if mapped else path.stat().st_size, f"Opening {path.name}")
        file.seek(0)
        raw = np.asarray(np.memmap(file, mode="c")) if mapped else np.fromfile(file, np.uint8)
    if hashlib.sha256(raw[:-32].data).digest() != raw[-32:].tobytes():
        raise ValueError(f"{path.name} is cut off or damaged: its checksum is wrong")
    if int(first[2]) > version:
        raise ValueError(
            f"{path.name} has format version {int(first[2])}, and this bkit reads up to "
            f"version {version}. Upgrade bkit."
        )
    made: list[Any] = []
    try:
        start = int.from_bytes(raw[-40:-32].tobytes(), "little")
        for node in json.loads(raw[start:-40].tobytes()):
            made.append(_unpack(node, made, raw, migrate and partial(migrate, int(first[2]))))
        return made[-1]
    except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path.name} holds something this bkit cannot make: {error}") from error


class _Packer:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.checksum = file, hashlib.sha256()
        self.nodes: list[dict[str, Any]] = []
        self.seen: dict[int, tuple[int, Any]] = {}  # holding the value keeps its id its own

    def append(self, content: Any, align: int = ALIGN) -> tuple[int, int]:
        padding = bytes(-self.file.tell() % align)
        start = self.file.tell() + len(padding)
        for piece in (padding, content):
            self.file.write(piece)
            self.checksum.update(piece)
        return start, self.file.tell()

    def pack(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, float, str):
            return value
        if id(value) not in self.seen:
            self.nodes.append(self.node(value))
            self.seen[id(value)] = len(self.nodes) - 1, value
        return [self.seen[id(value)][0]]

    def node(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            order: Any = "F" if np.isfortran(np.asarray(value)) else "C"
            span = self.append(np.ravel(value, order).view(np.uint8).data)
            shape = value.shape if isinstance(value, np.ndarray) else None
            return {"array": value.dtype.str, "shape": shape, "order": order, "span": span}
        if isinstance(value, pl.DataFrame | pl.Series):
            frame = value.to_frame() if isinstance(value, pl.Series) else value
            buffer = io.BytesIO()
            frame.clone().write_parquet(buffer)  # as in Data.digest
            return {"polars": kind.__name__, "span": self.append(buffer.getvalue())}
        if kind in COLLECTIONS.values():
            return {"collection": kind.__name__, "items": [self.pack(item) for item in value]}
        if kind is dict:
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if kind not in classes().get(kind.__name__, ()):
            raise TypeError(f"a {kind.__name__} cannot be saved: only bkit's own classes can")
        parts = {name: self.pack(getattr(value, name)) for name in _fields(kind)}
        return {"class": kind.__name__, "fields": parts}


def _unpack(node: dict[str, Any], made: list[Any], raw: Any, migrate: Any) -> Any:
    def get(item: Any) -> Any:
        return made[item[0]] if isinstance(item, list) else item

    if "array" in node:
        array = raw[slice(*node["span"])].view(np.dtype(node["array"]))
        scalar = node["shape"] is None
        return array[0] if scalar else array.reshape(node["shape"], order=node["order"])
    if "polars" in node:
        frame = pl.read_parquet(raw[slice(*node["span"])].tobytes())
        return frame.to_series() if node["polars"] == "Series" else frame
    if "collection" in node:
        return COLLECTIONS[node["collection"]](map(get, node["items"]))
    if "dict" in node:
        return {get(key): get(item) for key, item in node["dict"]}
    name, parts = node["class"], {field: get(item) for field, item in node["fields"].items()}
    if migrate:
        name, parts = migrate(name, parts)
    if name == "dict":
        return parts
    for kind in classes().get(name, ()):
        later = fields(kind) if is_dataclass(kind) else ()
        whole = {f.name: f.metadata["before"] for f in later if "before" in f.metadata} | parts
        if whole.keys() == set(_fields(kind)):  # so that a missing field never takes a default
            return kind(**whole)
    raise ValueError(f"there is no {name} of exactly {', '.join(parts)}")


@cache
def classes() -> dict[str, list[type]]:
    """The dataclasses and NamedTuples that `import bkit` defines: all that a file can ask for."""
    found: dict[str, list[type]] = {}
    for home, module in sorted(sys.modules.copy().items()):
        if re.match(r"bkit\.(?!course|readers|files)", home):
            for name, kind in vars(module).items():
                own = isinstance(kind, type) and (kind.__module__, kind.__name__) == (home, name)
                if own and (is_dataclass(kind) or hasattr(kind, "_fields")):
                    found.setdefault(name, []).append(kind)
    return found


def _fields(kind: Any) -> list[str]:
    return [f.name for f in fields(kind) if f.init] if is_dataclass(kind) else list(kind._fields)
