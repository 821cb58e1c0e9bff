"""Experiments: held-out predictions, their RMSE, and how sure a difference is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bkit.core.fit import on_scale
from bkit.core.model import Request, as_model
from bkit.core.outside import vector
from bkit.core.task import Task
from bkit.experiments.jobs import forecast
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.support import checks
from bkit.support.arrays import Floats, sort_by

Trial = Split | tuple[Ratings, Ratings]
RESAMPLES = 2000


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    splits: Trial | Sequence[Trial],
    *,
    against: str | None = None,
    pairs: bool | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> pl.DataFrame:
    """model, rmse, difference, low, high: each model against the first, or the one named.

    A Split is scored on Quiz and Test together, and a (train, test) tuple on test. Several splits
    are pooled, and the k-th is trained with `seed` + k, so that the intervals cover seed noise.
    As in `fit`, only a Split's held-out pairs count in N(u); `pairs` overrules that.
    """
    trials = _trials(splits)
    if against is not None:
        checks.choice("against", against, named(models))
    tables = _predict(models, trials, pairs, seed, threads, clip=True)
    truth = pl.concat([_held_out(trial).frame.select("user", "rating") for trial in trials],
                      how="vertical_relaxed")  # fmt: skip
    return score(pl.concat(tables), truth, against=against)


def predictions(
    models: Mapping[str, Any] | Sequence[Any],
    split: Trial | Sequence[Trial],
    *,
    pairs: bool | None = None,
    seed: int = 0,
    threads: int | None = None,
    clip: bool = True,
) -> pl.DataFrame:
    """A column per model, and a row per rating of `split.hidden` (or of test, for a tuple).

    The rows of a list of splits follow one another, with seeds as in `compare`.
    """
    return pl.concat(_predict(models, _trials(split), pairs, seed, threads, clip))


def score(
    predicted: Any, truth: Ratings | pl.DataFrame, *, against: str | None = None
) -> pl.DataFrame:
    """The table of `compare`, for columns of predictions that are already made.

    low and high bound a 95% interval for the difference in RMSE. One user's errors go together,
    so the bootstrap resamples users, and the same users for every model.
    """
    frame = truth.frame if isinstance(truth, Ratings) else truth
    given = predicted.to_dict() if isinstance(predicted, pl.DataFrame) else dict(predicted)
    names = list(given)
    checks.choice("against", against, [None, *names])
    reference = 0 if against is None else names.index(against)
    user, r = frame["user"].rank("dense").to_numpy() - 1, frame["rating"].to_numpy()
    squares = ((vector(given[name], len(r), name) - r) ** 2 for name in names)
    sums = np.column_stack([np.bincount(user), *(np.bincount(user, s) for s in squares)])
    rng, n = np.random.default_rng(0), len(sums)
    draws = [np.bincount(rng.integers(n, size=n), minlength=n) @ sums for _ in range(RESAMPLES)]
    totals = np.array([sums.sum(axis=0), *draws])
    rmse = np.sqrt(totals[:, 1:] / totals[:, :1])
    gaps = rmse - rmse[:, [reference]]
    low, high = np.quantile(gaps[1:], [0.025, 0.975], axis=0)
    return pl.DataFrame(
        {"model": names, "rmse": rmse[0], "difference": gaps[0], "low": low, "high": high}
    )


def named(models: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    """Models by name; those in a list go by their description."""
    if not isinstance(models, Mapping | list | tuple):
        models = [models]
    if not models:
        raise ValueError("no models were given")
    if isinstance(models, Mapping):
        return {str(name): as_model(model) for name, model in models.items()}
    found: dict[str, Any] = {}
    for n, model in enumerate(map(as_model, models), 1):
        found[f"{model!r} #{n}" if repr(model) in found else repr(model)] = model
    return found


def _trials(splits: Any) -> list[Trial]:
    single = isinstance(splits, Split) or (
        isinstance(splits, tuple) and len(splits) == 2 and isinstance(splits[0], Ratings)
    )
    trials: list[Any] = [splits] if single else list(splits) if isinstance(splits, Sequence) else []
    if not trials:
        raise TypeError("expected a Split, a (train, test) tuple, or a list of them")
    return trials


def _held_out(trial: Trial) -> Ratings:
    return trial.hidden if isinstance(trial, Split) else trial[1]


def _predict(
    models: Any, trials: list[Trial], pairs: bool | None, seed: int, threads: int | None, clip: bool
) -> list[pl.DataFrame]:
    checks.choice("pairs", pairs, (None, True, False))
    models, requests, plans = named(models), [], []
    checks.integer("seed", seed, 0)
    for k, trial in enumerate(trials):
        if isinstance(trial, Split):
            task = Task.of(trial, pairs, seed + k, threads)
        else:
            task = Task.of(trial[0], trial[1] if pairs else pairs, seed + k, threads)
        rows = task.data.encode(_held_out(trial))
        order = sort_by(rows.u, rows.i, rows.t)  # one cache entry serves any order of rows
        rows = rows.take(order)
        requests += [Request(model, task, rows) for model in models.values()]
        plans.append((task.data, np.argsort(order)))
    results = iter(forecast(requests))
    tables: list[dict[str, Floats]] = [
        {name: on_scale(next(results)[back], data, clip) for name in models} for data, back in plans
    ]
    return [pl.DataFrame(table) for table in tables]
