"""Many fits side by side, through the cache.

Kernels release the GIL, so jobs are threads that share one copy of the data. `BKIT_JOBS` limits
their number, and `BKIT_SCHEDULER` sends them to a Dask cluster instead.
"""

import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np

from bkit.core.model import Model, Request
from bkit.core.task import Task
from bkit.support import cache, checks, disk, parallel
from bkit.support.arrays import Floats, digest

Job = list[Request]  # requests that share a task and a parent
Results = Generator[tuple[Job, list[Floats]], None, None]
PLAIN = ValueError, TypeError, MemoryError, FloatingPointError  # errors that are just a message
PATIENCE = 20  # seconds to wait for a scheduler, and for its first worker


def key(request: Request) -> str:
    """A fingerprint of everything that decides the predictions."""
    return digest(disk.CODE, request.model, request.task.digest, request.rows.digest)


def stored(request: Request) -> Floats | None:
    return (
        cache.get(f"predictions/{key(request)}", key(request)) if request.model.cacheable else None
    )


def _store(request: Request, predictions: Floats) -> None:
    if request.model.cacheable:
        cache.put(f"predictions/{key(request)}", key(request), predictions)


def forecast(requests: Sequence[Request], local: bool = False, tolerant: bool = False) -> list[Any]:
    """Each request's unclipped predictions, in the models' unit. If `local`, no data leaves.

    If `tolerant`, a request that fails gets its error in their place, and the others go on.
    """
    done: dict[Request, Floats] = {}
    levels: dict[Request, int] = {}

    def plan(request: Request) -> int:
        """How many rounds must finish before this request can run; -1 if it need not."""
        if request not in done and request not in levels:
            if (found := stored(request)) is not None:
                done[request] = found
            else:
                needs = request.model.needs(request.task, request.rows)
                below = [plan(need) for need in needs if need.model.cacheable]
                levels[request] = 1 + max([0, *below]) if needs else 0
        return levels.get(request, -1)

    for request in requests:
        plan(request)
    for level in sorted(set(levels.values())):
        done |= _run([r for r in levels if levels[r] == level], local or level > 0, tolerant)
    return [done[request] for request in requests]


def _run(requests: list[Request], local: bool, tolerant: bool) -> dict[Request, Floats]:
    families = defaultdict(list)
    for request in sorted(requests, key=lambda r: -len(_lineage(r.model))):  # children first
        families[request.task, _root(request.model)].append(request)
    jobs = sorted(families.values(), key=lambda job: -_memory(job))
    # The caller's own code runs in the caller's thread, where Ctrl-C and a debugger reach it.
    theirs = [job for job in jobs if not all(request.model.cacheable for request in job)]
    ours = [job for job in jobs if all(request.model.cacheable for request in job)]
    address = None if local or not ours else os.environ.get("BKIT_SCHEDULER")
    done: dict[Request, Floats] = {}
    with closing(_on_cluster(ours, address) if address else _on_threads(ours)) as results:
        everything = chain(((job, _work(job)) for job in theirs), results)
        for job, predictions in parallel.progress(everything, "fitting", len(jobs)):
            done |= dict(zip(job, predictions, strict=True))
            if not tolerant and (errors := [x for x in predictions if isinstance(x, Exception)]):
                raise errors[0]
    return done


def _on_threads(jobs: list[Job]) -> Results:
    room = int(np.searchsorted(np.cumsum([_memory(job) for job in jobs]), checks.free_memory()))
    if (threads := min(parallel.cores(), room)) > 1:
        yield from ((jobs[n], found) for n, found in parallel.in_pool(_work, jobs, threads))
    else:
        yield from ((job, _work(job)) for job in jobs)


def connect(address: str) -> Any:
    """A client of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError('a scheduler needs Dask: pip install "dask[distributed]"') from error
    return Client(address, timeout=PATIENCE, set_as_default=False)


def _on_cluster(jobs: list[Job], address: str) -> Results:
    with connect(address) as client:
        from distributed import as_completed

        client.wait_for_workers(1, timeout=PATIENCE)
        # Every worker gets the data once, so that losing a worker loses no data.
        tasks = list({job[0].task for job in jobs})
        copies = client.scatter([replace(task) for task in tasks], broadcast=True, hash=False)
        sent = {}
        for job in jobs:
            orders = {key(r): r._replace(task=None) for r in job}  # type: ignore[arg-type]
            work = partial(_work_elsewhere, orders)
            sent[client.submit(work, copies[tasks.index(job[0].task)], pure=False)] = job
        for future in as_completed(sent, loop=client.loop):
            job, predictions = sent[future], future.result()
            for request, values in zip(job, predictions, strict=True):
                if not isinstance(values, Exception):
                    _store(request, values)  # the worker has a disk of its own
            yield job, predictions


def _work_elsewhere(orders: dict[str, Request], task: Task) -> list[Floats]:
    job = [request._replace(task=task) for request in orders.values()]
    if list(map(key, job)) != list(orders):
        raise RuntimeError("a worker has another version of bkit or NumPy; install the same on all")
    return _work(job)


def _work(job: Job) -> list[Any]:
    """Fit models that share a parent, storing each result as soon as it is there."""
    task = replace(job[0].task, cached=True)
    return [_answer(r, task, sum(other.model == r.model for other in job) > 1) for r in job]


def _answer(request: Request, task: Task, again: bool) -> Floats | Exception:
    try:
        with _turn(request):
            if (predictions := stored(request)) is None:
                predictions = request.model.train(task, keep=again).predict(request.rows)
                if not np.isfinite(predictions).all():
                    raise FloatingPointError("its predictions are not finite")
                _store(request, predictions)
        return predictions
    except CancelledError:
        raise
    except Exception as error:
        if request.model.cacheable and type(error) in PLAIN:
            return type(error)(f"{request.model!r} failed: {error}")
        error.add_note(f"{request.model!r} failed.")
        return error


@contextmanager
def _turn(request: Request) -> Iterator[None]:
    """Wait while another process makes these predictions. A killed one loses its lock."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        for _ in parallel.progress(count() if request.model.cacheable else (), "waiting"):
            try:
                path = disk.cache_folder() / "predictions" / f"{key(request)}.lock"
                held.enter_context(FileLock(path, timeout=0.2))
                break
            except Timeout:
                continue
            except (OSError, NotImplementedError):  # no locks on this disk: at worst, fit twice
                break
        yield


def _memory(job: Job) -> int:
    return max(request.model.memory(request.task.data) for request in job)


def _lineage(model: Model) -> list[Model]:
    return [model] if model.parent is None else [*_lineage(model.parent), model]


def _root(model: Model) -> Model:
    """The earliest ancestor that is worth sharing."""
    return next((m for m in _lineage(model) if not m.last.cheap), model)
