"""The shapes of a sum's arrays, and so its memory and its threads."""

import math

import numpy as np

from bkit.models.additive.formula import Formula
from bkit.models.additive.symbols import SYMBOLS
from bkit.ratings.calendar import BASE, frequency_level
from bkit.ratings.encoding import Data
from bkit.support import checks
from bkit.support.arrays import Floats
from bkit.support.simd import LANES

STORED_LIMIT = 2e9  # bytes of p_ut; a constant, so that the result is the same on every machine
# The ratings from which threads are used when asked for, and from which two are used unasked.
THREADED, LARGE, MOST_THREADS = 500_000, 5_000_000, 8


def width(model: Formula) -> int:
    """The length of a vector, padded to whole blocks."""
    return LANES * math.ceil(model.option("factors", 0) / LANES)


def neighbours(model: Formula, data: Data) -> int | None:
    """k, or None when that is every other film."""
    k = model.option("k")
    return k if k is not None and k < data.n_items - 2 else None


def is_compact(model: Formula, n_days: int) -> bool:
    too_large = 4 * n_days * width(model) > STORED_LIMIT
    return "p_ut" in model.symbols and model.option("compact", too_large)


def shapes(
    model: Formula, data: Data, n_days: int = 0, busiest: int = 2**15
) -> dict[str, tuple[int, ...]]:
    """The shape of each of the model's symbols. `busiest` is the most films on one user-day."""
    rows = {"user": data.n_users, "item": data.n_items, "day": n_days, "group": 0, "model": 1}
    columns = {
        "": (),
        "factors": (width(model),),
        "neighbours": (neighbours(model, data) or data.n_items,),
        "bins": (model.option("bins"),),
        "levels": (1 + int(frequency_level(np.array(busiest), model.option("base", BASE))),),
    }
    for symbol in model.symbols:
        if not all(columns[size := SYMBOLS[symbol].columns]):
            raise ValueError(f"{symbol} needs a term in the sum that sets the number of {size}")
    found = {s: (rows[SYMBOLS[s].owner], *columns[SYMBOLS[s].columns]) for s in model.symbols}
    return found | ({"p_ut": (0, width(model))} if is_compact(model, n_days) else {})


def copied(model: Formula, data: Data) -> list[str]:
    """The symbols that each thread has a copy of. All films by all are too many."""
    films = [s for s in model.symbols if SYMBOLS[s].owner in ("item", "model")]
    return [s for s in films if SYMBOLS[s].columns != "neighbours" or neighbours(model, data)]


def threads(model: Formula, data: Data, asked: int | None) -> int:
    """How many threads train. It moves the last digits, so the machine has no say in it."""
    racing = "w" in model.symbols and "w" not in copied(model, data)
    usual = 2 if len(data) >= LARGE and not racing else 1
    possible = len(data) >= THREADED and not model.group_keys
    return min(asked or usual, MOST_THREADS) if possible else 1


def copies(model: Formula, data: Data, threads: int) -> int:
    """The bytes of the threads' copies."""
    sizes = shapes(model, data)
    return 4 * threads * sum(math.prod(sizes[s]) for s in copied(model, data)) * (threads > 1)


def zeros(*shape: int) -> Floats:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(math.prod(shape) + LANES, np.float32)
    skip = -buffer.ctypes.data // 4 % LANES
    return buffer[skip : skip + math.prod(shape)].reshape(shape)


def memory(model: Formula, data: Data) -> int:
    days = len(data.user_days[0]) if model.needs_dates else 0
    sizes = {s: math.prod(shape) for s, shape in shapes(model, data, days).items()}
    search = 2 * sizes["w"] + 3 * len(data) if neighbours(model, data) else 0
    copied = copies(model, data, threads(model, data, None))
    per_rating = 24 + sum(250 if "genre" in keys else 100 for keys in model.group_keys)
    return 4 * (sum(sizes.values()) + search) + copied + per_rating * len(data) + 60 * days


def advice(model: Formula, data: Data) -> str | None:
    if "w" not in model.symbols:
        return "Use fewer factors, or fewer users (ratings.sample_users)."
    k = int(checks.free_memory() / 2 / (4 * 5 * data.n_items))
    fits = 0 < k < (neighbours(model, data) or data.n_items)
    return f"GlobalNgbr(k={round(k, 1 - len(str(k)))}) would fit." if fits else None
