"""The shapes of a sum's arrays, and so its memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from bkit.models.additive.defaults import KINDS
from bkit.ratings.calendar import frequency_level
from bkit.ratings.encoding import Data
from bkit.support import checks
from bkit.support.arrays import Floats
from bkit.support.simd import LANES

if TYPE_CHECKING:
    from bkit.models.additive.sums import Sum

STORED_LIMIT = 2e9  # bytes of p_ut; a constant, so that the result is the same on every machine
# The ratings from which threads are used when asked for, and from which two are used unasked.
THREADED, LARGE, MOST_THREADS = 500_000, 5_000_000, 8


def width(model: Sum) -> int:
    return LANES * math.ceil(model.option("factors", 0) / LANES)


def neighbours(model: Sum, data: Data) -> int | None:
    """k, or None when that is every other film."""
    k = model.option("k")
    return k if k is not None and k < data.n_items - 2 else None


def is_compact(model: Sum, n_days: int) -> bool:
    too_large = 4 * n_days * width(model) > STORED_LIMIT
    return "p_ut" in model.symbols and model.option("compact", too_large)


def shapes(model: Sum, data: Data, n_days: int, busiest: int) -> dict[str, tuple[int, ...]]:
    """The shape of every kind of parameter; that of a kind the model lacks has no rows."""
    users, items, f = data.n_users, data.n_items, width(model)
    k = neighbours(model, data) or items
    levels = 1 + int(frequency_level(np.array(busiest), model.option("base", 2)))
    full = {
        "b_u": (users,), "alpha_u": (users,), "b_ut": (n_days,),
        "b_i": (items,), "b_it": (items, model.option("bins", 1)), "b_if": (items, levels),
        "q": (items, f), "p": (users, f), "a": (users, f),
        "p_ut": (0 if is_compact(model, n_days) else n_days, f), "y": (items, f), "x": (items, f),
        "w": (items, k), "c": (items, k), "d": (items, k), "height": (1,),
    }  # fmt: skip
    return {s: shape if s in model.symbols else (0, *shape[1:]) for s, shape in full.items()}


def copied(model: Sum, data: Data) -> list[str]:
    """The kinds of parameter that each thread has a copy of. All films by all are too many."""
    shared = () if neighbours(model, data) else ("w", "c", "d")
    return [s for s in model.symbols if KINDS[s].owner in ("item", "model") and s not in shared]


def threads(model: Sum, data: Data, asked: int | None) -> int:
    """How many threads train. It moves the last digits, so the machine has no say in it."""
    racing = "w" in model.symbols and "w" not in copied(model, data)
    usual = 2 if len(data) >= LARGE and not racing else 1
    return min(asked or usual, MOST_THREADS) if len(data) >= THREADED else 1


def copies(model: Sum, data: Data, threads: int) -> int:
    """The bytes of the threads' copies."""
    sizes = shapes(model, data, 0, 2**15)
    return 4 * threads * sum(math.prod(sizes[s]) for s in copied(model, data)) * (threads > 1)


def zeros(shape: tuple[int, ...]) -> Floats:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(math.prod(shape) + LANES, np.float32)
    skip = -buffer.ctypes.data // 4 % LANES
    return buffer[skip : skip + math.prod(shape)].reshape(shape)


def memory(model: Sum, data: Data) -> int:
    days = len(data.user_days[0]) if model.needs_dates else 0
    sizes = {s: math.prod(shape) for s, shape in shapes(model, data, days, 2**15).items()}
    search = 2 * sizes["w"] if neighbours(model, data) else 0
    crew = copies(model, data, threads(model, data, None))
    return 4 * (sum(sizes.values()) + search) + crew + 24 * len(data) + 60 * days


def advice(model: Sum, data: Data) -> str | None:
    if "w" not in model.symbols:
        return "Use fewer factors, or fewer users (ratings.sample_users)."
    k = int(checks.free_memory() / 2 / (4 * 5 * data.n_items))
    fits = 0 < k < (neighbours(model, data) or data.n_items)
    return f"GlobalNgbr(k={round(k, 1 - len(str(k)))}) would fit." if fits else None
