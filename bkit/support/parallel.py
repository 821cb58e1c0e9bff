"""Long work in short pieces, so that it can use threads, show progress and be stopped."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from bkit.support.arrays import Ints

T = TypeVar("T")

# Set inside a background job, which draws no bar and never receives Ctrl-C itself.
stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@cache
def cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def _heed_stop() -> None:
    event = stop.get()
    if event is not None and event.is_set():
        raise CancelledError


def progress(steps: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Iterate, with a bar once a second has passed. `BKIT_QUIET=1` hides it."""
    background = stop.get() or threading.current_thread() is not threading.main_thread()
    if not (background or os.environ.get("BKIT_QUIET")):
        steps = _with_bar(steps, label, total)
    for step in steps:
        _heed_stop()
        yield step


def _with_bar(steps: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    from tqdm import tqdm

    with tqdm(steps, label, total, leave=False, delay=1) as bar:
        if bar.pos:  # a loop within a loop: the outer bar says enough
            bar.close()
            yield from steps
        else:
            yield from bar


def pieces(start: Ints, size: float) -> Ints:
    """Bounds that cut runs (say users) into pieces of about `size` rows; `start` has offsets."""
    cuts = np.searchsorted(start, np.arange(size, start[-1], size))
    return np.unique(np.concatenate(([0], cuts, [len(start) - 1])))


def spread(work: Callable[[int, int], T], bounds: Iterable[Any], threads: int) -> list[T]:
    """Call work(low, high) for each piece. Keep pieces short: Ctrl-C waits for one to end."""
    spans = [(int(low), int(high)) for low, high in pairwise(bounds)]
    if threads == 1 or len(spans) < 2:
        return [work(*span) for span in progress(spans, "working")]
    futures = [_pool(threads).submit(work, *span) for span in spans]
    try:
        return [future.result() for future in progress(futures, "working")]
    finally:
        wait([future for future in futures if not future.cancel()])


_pools = threading.local()


def _pool(threads: int) -> ThreadPoolExecutor:
    """The caller's own pool. It is kept: a new thread takes milliseconds to find a free core."""
    key = threads, os.getpid()  # a forked process inherits no threads
    if getattr(_pools, "key", None) != key:
        _pools.key, _pools.pool = key, ThreadPoolExecutor(threads)
    return _pools.pool


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its sums change with the number of cores."""
    with _lock:
        _limits.append(None if _limits else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
