"""Long work in short pieces, so that it can use threads, show progress and be stopped."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np

from bkit.support import checks, machine
from bkit.support.arrays import Ints

T = TypeVar("T")

# Each thread's own: its `pool`, and in a worker, which never receives Ctrl-C, its `stop`.
_own = threading.local()


def cores() -> int:
    """`BKIT_JOBS`, or else all that this process may use."""
    if not (wanted := os.environ.get("BKIT_JOBS")):
        return machine.cores()
    checks.integer("BKIT_JOBS", int(wanted) if wanted.isdecimal() else wanted)
    return int(wanted)


def _heed_stop() -> None:
    if hasattr(_own, "stop") and _own.stop.is_set():
        raise CancelledError


def progress(steps: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Iterate, with a bar once a second has passed. `BKIT_QUIET=1` hides it."""
    background = threading.current_thread() is not threading.main_thread()
    if not (background or os.environ.get("BKIT_QUIET")):
        steps = _with_bar(steps, label, total)
    for step in steps:
        _heed_stop()
        yield step


def _with_bar(steps: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    from tqdm import tqdm

    stream = sys.stdout if "ipykernel" in sys.modules else None  # Jupyter paints stderr red
    with tqdm(steps, label, total, leave=False, file=stream, delay=1) as bar:
        if bar.pos:  # a loop within a loop: the outer bar says enough
            bar.close()
            yield from steps
        else:
            yield from bar


def pieces(start: Ints, size: float) -> Ints:
    """Bounds that cut runs (say users) into pieces of about `size` rows; `start` has offsets."""
    cuts = np.searchsorted(start, np.arange(size, start[-1], size))
    return np.unique(np.concatenate(([0], cuts, [len(start) - 1])))


def blocks(n_rows: int, size: int) -> list[int]:
    """Bounds that cut rows into pieces of `size`."""
    return [*range(0, n_rows, max(size, 1)), n_rows]


def in_pieces(work: Callable[[int, int], T], bounds: Iterable[Any], threads: int) -> list[T]:
    """Call work(low, high) for each piece. Keep pieces short: Ctrl-C waits for one to end."""
    spans = [(int(low), int(high)) for low, high in pairwise(bounds)]
    if os.environ.get("BKIT_JOBS"):
        threads = min(threads, cores())
    if threads == 1 or len(spans) < 2:
        return [work(*span) for span in progress(spans, "working")]
    done = dict(progress(in_pool(lambda span: work(*span), spans, threads), "working", len(spans)))
    return [done[n] for n in range(len(spans))]


def in_pool(
    work: Callable[[Any], T], items: Sequence[Any], threads: int, patient: bool = False
) -> Generator[tuple[int, T], None, None]:
    """(n, work(items[n])) as each ends. After an error or Ctrl-C, the rest are told to stop.

    They hear it in `progress`. If `patient`, wait until they have.
    """
    key = threads, os.getpid()  # a forked process inherits no threads
    if getattr(_own, "key", None) != key:  # kept: a new thread takes milliseconds to find a core
        _own.key, _own.pool = key, ThreadPoolExecutor(threads)
    stop, ended = threading.Event(), SimpleQueue[Future[T]]()

    def run(item: Any) -> T:
        _own.stop = stop
        _heed_stop()
        return work(item)

    places: dict[Future[T], int] = {}
    try:
        for n, item in enumerate(items):
            places[future := _own.pool.submit(run, item)] = n
            future.add_done_callback(ended.put)
        while places:
            _heed_stop()
            try:  # once polars is imported, Ctrl-C no longer ends a wait that has no timeout
                future = ended.get(timeout=0.1)
            except Empty:
                continue
            yield places.pop(future), future.result()
    finally:
        stop.set()
        if patient:
            wait(places)


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def limit_libraries() -> None:
    """Hold BLAS to `BKIT_JOBS` too, and polars, which reads its limit when it is imported."""
    if os.environ.get("BKIT_JOBS", "").lstrip("0").isdecimal():
        os.environ.setdefault("POLARS_MAX_THREADS", str(cores()))
        _libraries().limit(limits=min(cores(), machine.cores()))


limit_libraries()


@cache
def guard_forks() -> None:
    """Once polars has run, it would wait for ever in a fork for the threads left behind."""

    def refuse(*_: Any, **__: Any) -> None:
        raise RuntimeError(
            "polars, and so bkit, cannot work in a fork of a process that has used it. Start the "
            'workers with spawn: multiprocessing.get_context("spawn").Pool()'
        )

    def disable_polars() -> None:
        import polars

        polars.LazyFrame.__new__ = refuse  # type: ignore  # its eager calls all make one too

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=disable_polars)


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
