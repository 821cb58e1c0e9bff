"""Many fits side by side, through the cache.

Kernels release the GIL, so jobs are threads that share one copy of the data. `BKIT_JOBS` limits
their number, and `BKIT_SCHEDULER` sends them to a Dask cluster instead.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bkit import cache, checks, parallel
from bkit.arrays import Floats
from bkit.model import Model
from bkit.task import Request

_stops: dict[int, threading.Event] = {}  # by number, since an Event cannot travel to a worker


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
    from joblib import Parallel, delayed

    families = defaultdict(list)
    for request in sorted(requests, key=lambda r: -len(_lineage(r.model))):  # children first
        families[request.task, _root(request.model)].append(request)
    jobs = sorted(families.values(), key=lambda job: -_memory(job))
    local = local or not all(request.model.cacheable for request in requests)
    done: dict[Request, Floats] = {}
    stop = threading.Event()
    _stops[id(stop)] = stop
    try:
        with _backend(jobs, local) as settings:
            pool = Parallel(return_as="generator_unordered", batch_size=1, **settings)
            results = pool(delayed(_work)(n, job, id(stop)) for n, job in enumerate(jobs))
            for n, predictions in parallel.progress(results, "fitting", len(jobs)):
                done |= dict(zip(jobs[n], predictions, strict=True))
                for request in jobs[n]:
                    if cache.get(request) is None:  # a worker elsewhere has a disk of its own
                        cache.put(request, done[request])
    finally:
        _stops.pop(id(stop)).set()
    return done


def _work(n: int, job: list[Request], stop: int) -> tuple[int, list[Floats]]:
    """Fit models that share a parent, storing each result as soon as it is there."""
    token = parallel.stop.set(_stops.get(stop, threading.Event()))
    task, results = replace(job[0].task, cached=True), []
    try:
        for request in job:
            again = sum(other.model == request.model for other in job) > 1
            predictions = task.train(request.model, keep=again).predict(request.rows)
            if not np.isfinite(predictions).all():
                raise FloatingPointError("its predictions are not finite")
            results.append(predictions.astype(np.float32))
            cache.put(request, results[-1])
    except Exception as error:
        plain = type(error) in (ValueError, TypeError, MemoryError, FloatingPointError)
        kind = type(error) if plain else RuntimeError
        raise kind(f"{request.model!r} failed: {error}") from error
    finally:
        parallel.stop.reset(token)
    return n, results


@contextmanager
def _backend(jobs: list[list[Request]], local: bool) -> Iterator[dict[str, Any]]:
    address = os.environ.get("BKIT_SCHEDULER")
    if address and not local:
        from distributed import Client

        with Client(address):
            yield {"backend": "dask", "n_jobs": -1}
        return
    wanted = os.environ.get("BKIT_JOBS") or str(parallel.cores())
    checks.integer("BKIT_JOBS", int(wanted) if wanted.isdecimal() else wanted)
    largest = np.cumsum([_memory(job) for job in jobs])
    room = int(np.searchsorted(largest, checks.free_memory()))
    yield {"backend": "threading", "n_jobs": max(1, min(int(wanted), room))}


def _memory(job: list[Request]) -> int:
    return max(request.model.memory(request.task.data) for request in job)


def _lineage(model: Model) -> list[Model]:
    return [model] if model.parent is None else [*_lineage(model.parent), model]


def _root(model: Model) -> Model:
    """The earliest ancestor that is worth sharing."""
    return next((m for m in _lineage(model) if not m.last.cheap), model)
