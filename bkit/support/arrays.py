"""The array types and the grouping that all kernels share."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bkit.support.jit import kernel

Ints = NDArray[Any]
Floats = NDArray[Any]
Mask = NDArray[np.bool_]


@kernel
def _tally(keys: Ints, counts: Ints) -> None:
    for key in keys:
        counts[key] += 1


@kernel
def _place(keys: Ints, rows: Ints, cursor: Ints, order: Ints) -> None:
    for row in rows:
        key = keys[row]
        order[cursor[key]] = row
        cursor[key] += 1


@kernel
def _pick(values: Floats, rows: Ints, picked: Floats) -> None:
    for n, row in enumerate(rows):
        picked[n] = values[row]


def _check(keys: Ints, size: int) -> None:
    if keys.size and not 0 <= keys.min() <= keys.max() < size:
        raise IndexError(f"codes must lie in 0 .. {size - 1}")


def expect(x: Any, *shape: int, below: int | None = None, rising: bool = False) -> None:
    """Refuse a saved array of another shape or, given `below`, with an index out of range."""
    if x.shape != shape:
        raise ValueError(f"an array has shape {x.shape} where {shape} belongs")
    if below is not None:
        _check(x, below)
    if rising and (x[1:] < x[:-1]).any():
        raise ValueError("an array is out of order")


def gather(values: Floats, rows: Ints) -> Floats:
    """values[rows], without NumPy's 64-bit copy of `rows`."""
    _check(rows, len(values))
    picked = np.empty(len(rows), values.dtype)
    _pick(values, rows, picked)
    return picked


def count(keys: Ints, size: int) -> Ints:
    """How often each of 0 .. size - 1 occurs; unlike bincount, without a 64-bit copy."""
    _check(keys, size)
    counts = np.zeros(size, np.int64)
    _tally(keys, counts)
    return counts


def offsets(counts: Ints) -> Ints:
    """Where each run starts, and where the last ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def group(keys: Ints, size: int, rows: Ints | None = None) -> tuple[Ints, Ints]:
    """A stable counting sort: order[start[k]:start[k + 1]] are the rows with key k.

    `rows` is a permutation that decides ties.
    """
    start = offsets(count(keys, size))
    order = np.empty(len(keys), np.int32)
    _place(
        keys, np.arange(len(keys), dtype=np.int32) if rows is None else rows, start.copy(), order
    )
    return start, order


def sort_by(*keys: Ints, rows: Ints | None = None) -> Ints:
    """The order that sorts by small integer keys, the most significant first."""
    for key in reversed(keys):
        low = key.min() if len(key) else 0
        rows = group(key - low if low else key, int(key.max(initial=low) - low) + 1, rows)[1]
    assert rows is not None
    return rows


def single(values: Floats) -> Floats:
    """The one kind of float array that the kernels are compiled for."""
    return np.ascontiguousarray(values, np.float32)


def rms(values: Floats) -> float:
    """The root mean square, summed in float64. Of errors, it is the RMSE."""
    return float(np.sqrt(np.mean(np.square(values), dtype=np.float64)))


def spans(start: Ints, owners: Ints) -> tuple[Ints, Ints]:
    """(place in `owners`, row) for the rows start[n]:start[n + 1] of each owner n in turn."""
    sizes = start[owners + 1] - start[owners]
    place = np.repeat(np.arange(len(owners)), sizes)
    return place, np.arange(len(place)) + (start[owners] - offsets(sizes)[:-1])[place]


def unit_length(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


def cosines(vectors: Floats, row: int) -> Floats:
    """Between one row of `vectors` and each."""
    directions = unit_length(vectors)
    return np.einsum("jk,k", directions, directions[row])


def digest(*parts: Any) -> str:
    """A fingerprint of arrays and of values with an exact repr."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(f"{part!r};".encode())
    return state.hexdigest()
