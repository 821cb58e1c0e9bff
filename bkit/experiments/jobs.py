"""Many fits side by side, through the cache.

Kernels release the GIL, so jobs are threads that share one copy of the data. `BKIT_JOBS` limits
their number, and `BKIT_SCHEDULER` sends them to a Dask cluster instead.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from bkit.core.model import Model, Request
from bkit.core.task import Task
from bkit.experiments import cache
from bkit.support import checks, disk, parallel
from bkit.support.arrays import Floats

Job = list[Request]  # requests that share a task and a parent
Results = Generator[tuple[Job, list[Floats]], None, None]
PATIENCE = 20  # seconds to wait for a scheduler, and for its first worker


def forecast(requests: Sequence[Request]) -> list[Floats]:
    """Each request's unclipped predictions, in the models' unit."""
    done: dict[Request, Floats] = {}
    levels: dict[Request, int] = {}

    def plan(request: Request) -> int:
        """How many rounds must finish before this request can run; -1 if it need not."""
        if request not in done and request not in levels:
            if (stored := cache.get(request)) is not None:
                done[request] = stored
            else:
                needs = request.model.needs(request.task, request.rows)
                below = [plan(need) for need in needs if need.model.cacheable]
                levels[request] = 1 + max([0, *below]) if needs else 0
        return levels.get(request, -1)

    for request in requests:
        plan(request)
    for level in sorted(set(levels.values())):
        done |= _run([r for r in levels if levels[r] == level], local=level > 0)
    return [done[request] for request in requests]


def _run(requests: list[Request], local: bool) -> dict[Request, Floats]:
    families = defaultdict(list)
    for request in sorted(requests, key=lambda r: -len(_lineage(r.model))):  # children first
        families[request.task, _root(request.model)].append(request)
    jobs = sorted(families.values(), key=lambda job: -_memory(job))
    address = os.environ.get("BKIT_SCHEDULER")
    if address and not local and all(request.model.cacheable for request in requests):
        results = _on_cluster(jobs, address)
    else:
        results = _on_threads(jobs)
    done: dict[Request, Floats] = {}
    with closing(results):
        for job, predictions in parallel.progress(results, "fitting", len(jobs)):
            done |= dict(zip(job, predictions, strict=True))
    return done


def _on_threads(jobs: list[Job]) -> Results:
    from joblib import Parallel, delayed

    wanted = os.environ.get("BKIT_JOBS") or str(parallel.cores())
    checks.integer("BKIT_JOBS", int(wanted) if wanted.isdecimal() else wanted)
    largest = np.cumsum([_memory(job) for job in jobs])
    threads = max(1, min(int(wanted), int(np.searchsorted(largest, checks.free_memory()))))
    pool = Parallel(threads, "threading", return_as="generator_unordered", batch_size=1)
    stop = threading.Event()
    try:
        yield from pool(delayed(lambda job: (job, _work(job, stop)))(job) for job in jobs)
    finally:
        stop.set()


def connect(address: str) -> Any:
    """A client of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError('a scheduler needs Dask: pip install "dask[distributed]"') from error
    return Client(address, timeout=PATIENCE, set_as_default=False)


def _on_cluster(jobs: list[Job], address: str) -> Results:
    """Dask's own client is used, since joblib's waits for ever for a job that Dask has given up."""
    with connect(address) as client:
        from distributed import as_completed

        client.wait_for_workers(1, timeout=PATIENCE)
        # Every worker gets the data once, so that losing a worker loses no data.
        tasks = list({job[0].task for job in jobs})
        copies = client.scatter([replace(task) for task in tasks], broadcast=True, hash=False)
        sent = {}
        for job in jobs:
            orders = {cache.key(r): r._replace(task=None) for r in job}  # type: ignore[arg-type]
            work = partial(_work_elsewhere, orders)
            sent[client.submit(work, copies[tasks.index(job[0].task)], pure=False)] = job
        for future in as_completed(sent, loop=client.loop):
            job, predictions = sent[future], future.result()
            for request, values in zip(job, predictions, strict=True):
                cache.put(request, values)  # the worker has a disk of its own
            yield job, predictions


def _work_elsewhere(orders: dict[str, Request], task: Task) -> list[Floats]:
    job = [request._replace(task=task) for request in orders.values()]
    if list(map(cache.key, job)) != list(orders):
        raise RuntimeError("a worker has another version of bkit or NumPy; install the same on all")
    return _work(job, threading.Event())


def _work(job: Job, stop: threading.Event) -> list[Floats]:
    """Fit models that share a parent, storing each result as soon as it is there."""
    token = parallel.stop.set(stop)
    task, results = replace(job[0].task, cached=True), []
    try:
        for request in job:
            with _turn(request):
                if (predictions := cache.get(request)) is None:
                    again = sum(other.model == request.model for other in job) > 1
                    predictions = request.model.train(task, keep=again).predict(request.rows)
                    if not np.isfinite(predictions).all():
                        raise FloatingPointError("its predictions are not finite")
                    cache.put(request, predictions)
            results.append(predictions.astype(np.float32))
    except Exception as error:
        plain = type(error) in (ValueError, TypeError, MemoryError, FloatingPointError)
        kind = type(error) if plain else RuntimeError
        raise kind(f"{request.model!r} failed: {error}") from error
    finally:
        parallel.stop.reset(token)
    return results


@contextmanager
def _turn(request: Request) -> Iterator[None]:
    """Wait while another process makes these predictions. A killed one loses its lock."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        for _ in parallel.progress(count() if request.model.cacheable else (), "waiting"):
            try:
                path = disk.cache_folder() / "predictions" / f"{cache.key(request)}.lock"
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
