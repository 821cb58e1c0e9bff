"""Refusals that name their cause: settings out of range, and work too large for memory."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from bkit.support.machine import free_memory


def integer(
    name: str, value: Any, low: float = 1, high: float = math.inf, *, optional: bool = False
) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number {_limits(low, high)}, not {value!r}")


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, optional: bool = False
) -> None:
    if value is None and optional:
        return
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and low <= value <= high):
        raise ValueError(f"{name} must be a finite number {_limits(low, high)}, not {value!r}")


def _limits(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"


def choice(name: str, value: Any, options: Collection[Any]) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def memory(needed: float, what: str, advice: str = "") -> None:
    """Refuse before allocating, since the system would kill the process rather than raise."""
    free = free_memory()
    if needed > free:
        sizes = f"{what} needs {needed / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free."
        raise MemoryError(f"{sizes} {advice}".strip())
