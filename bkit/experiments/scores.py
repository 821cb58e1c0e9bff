"""Experiments: held-out predictions, their errors, and how sure a difference is."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bkit.core.fit import on_scale
from bkit.core.model import Request, as_model
from bkit.core.outside import vector
from bkit.core.task import Task
from bkit.experiments.jobs import forecast
from bkit.experiments.slices import SLICES, sliced
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import QUIZ, Split
from bkit.support import checks
from bkit.support.arrays import Floats, Ints, sort_by

Trial = Split | tuple[Ratings, Ratings]
RESAMPLES = 2000
GROUPS = 5000  # more users than this are resampled in so many random groups
FEW = 5  # a slice with fewer users gets no interval
POWERS = {"rmse": 2, "mae": 1}  # each metric is (mean |error|^p)^(1/p)


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    splits: Trial | Sequence[Trial],
    *,
    metrics: str | Sequence[str] = "rmse",
    by: str | None = None,
    against: str | None = None,
    pairs: bool | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> pl.DataFrame:
    """model, rmse, difference, low, high: each model against the first, or the one named.

    A Split is scored on Quiz and Test together, and a (train, test) tuple on test. Several splits
    are pooled, and the k-th is trained with `seed` + k, so that the intervals cover seed noise.
    As in `fit`, only a Split's held-out pairs count in N(u); `pairs` overrules that.

    `metrics` are "rmse" and "mae"; the difference is in the first. `by` gives a row per slice:
    "user support", "film support", "genre", "date", "fold", or "half" for Quiz and Test apart. A
    model that fails has null scores and its reason in an `error` column, unless all fail,
    which raises.
    """
    trials, models = as_trials(splits), named(models)
    _metrics(metrics)
    checks.choice("against", against, [None, *models])
    checks.choice("by", by, [None, *SLICES, "half"])
    predicted = _predict(models, trials, pairs, seed, threads, clip=True, tolerant=True)
    truth = pl.concat([held_out(trial).frame.select("user", "rating") for trial in trials],
                      how="vertical_relaxed")  # fmt: skip
    if by == "half":
        truth = truth.with_columns(half=pl.concat(map(_halves, trials)))
    elif by:
        sides = ((t.known if isinstance(t, Split) else t[0], held_out(t)) for t in trials)
        truth = truth.with_columns(sliced(by, sides))
    failed = {name: error for name, error in predicted.items() if isinstance(error, Exception)}
    if against in failed or len(failed) == len(models):
        raise failed[against or next(iter(failed))]
    working = {name: values for name, values in predicted.items() if name not in failed}
    table = score(working, truth, metrics=metrics, by=by, against=against)
    if not failed:
        return table
    reasons = {name: f"{type(error).__name__}: {error}" for name, error in failed.items()}
    for name, reason in reasons.items():
        logging.getLogger("bkit").warning("%s has no score. %s", name, reason)
    rows = pl.DataFrame({"model": [*models], "error": [*map(reasons.get, models)]})
    if by:
        rows = table.select(by).unique(maintain_order=True).join(rows, how="cross")
    rows = rows.join(table, ["model", by] if by else "model", "left", maintain_order="left")
    return rows.select(*table.columns, "error")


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
    return pl.DataFrame(_predict(named(models), as_trials(split), pairs, seed, threads, clip))


def score(
    predicted: Any,
    truth: Ratings | pl.DataFrame,
    *,
    metrics: str | Sequence[str] = "rmse",
    by: str | None = None,
    against: str | None = None,
) -> pl.DataFrame:
    """The table of `compare`, for predictions that are already made. `by` is a column of `truth`.

    low and high bound a 95% interval for the difference. One user's errors go together, so the
    bootstrap resamples users, and the same users for every model.
    """
    frame = truth.frame if isinstance(truth, Ratings) else truth
    given = predicted.to_dict() if isinstance(predicted, pl.DataFrame) else dict(predicted)
    names, metrics = list(given), _metrics(metrics)
    checks.choice("against", against, [None, *names])
    checks.choice("by", by, [None, *frame.columns])
    reference = 0 if against is None else names.index(against)
    (user, draws), r = resamples(frame["user"]), frame["rating"].to_numpy()
    errors = [np.abs(vector(given[name], len(r), name) - r) for name in names]

    def table(rows: Any) -> pl.DataFrame:
        theirs, p, n = user[rows], POWERS[metrics[0]], draws.shape[1]
        sizes = np.bincount(theirs, minlength=n)
        sums = [np.bincount(theirs, e[rows] ** p, n) for e in errors]
        totals = draws @ np.column_stack([sizes, *sums])
        totals = totals[totals[:, 0] > 0]
        drawn = (totals[:, 1:] / totals[:, :1]) ** (1 / p)
        low, high = np.quantile(drawn - drawn[:, [reference]], [0.025, 0.975], axis=0)
        scores = {
            metric: np.array([np.mean(e[rows] ** POWERS[metric]) for e in errors])
            ** (1 / POWERS[metric])
            for metric in metrics
        }
        gaps = scores[metrics[0]] - scores[metrics[0]][reference]
        found = pl.DataFrame(
            {"model": names, **scores, "difference": gaps, "low": low, "high": high}
        )
        if by is None:
            return found
        enough = pl.when(len(sizes.nonzero()[0]) >= FEW).then(pl.col("low", "high"))
        return found.with_columns(enough, ratings=len(theirs))

    if by is None:
        return table(slice(None))
    slices = frame.select(by).with_row_index("row")
    slices = slices.explode(by) if frame[by].dtype == pl.List else slices
    slices = slices.group_by(by).agg("row").sort(by)
    tables = pl.concat(table(rows.to_numpy()) for rows in slices["row"])
    return tables.insert_column(0, slices[by].gather(np.arange(len(tables)) // len(names)))


def resamples(users: pl.Series) -> tuple[Ints, Floats]:
    """A number for each row's user, and how often each resample draws each number."""
    user = users.rank("dense").to_numpy() - 1
    rng, n = np.random.default_rng(0), int(user.max()) + 1
    if n > GROUPS:
        user, n = (rng.permutation(n) % GROUPS)[user], GROUPS
    draws = [np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(RESAMPLES)]
    return user, np.array(draws, float)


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


def _metrics(metrics: str | Sequence[str]) -> list[str]:
    chosen = [metrics] if isinstance(metrics, str) else list(metrics)
    for metric in chosen or [""]:
        checks.choice("each metric", metric, POWERS)
    return chosen


def as_trials(splits: Any) -> list[Trial]:
    single = isinstance(splits, Split) or (
        isinstance(splits, tuple) and len(splits) == 2 and isinstance(splits[0], Ratings)
    )
    trials: list[Any] = [splits] if single else list(splits) if isinstance(splits, Sequence) else []
    if not trials:
        raise TypeError("expected a Split, a (train, test) tuple, or a list of them")
    return trials


def _halves(trial: Trial) -> pl.Series:
    if not isinstance(trial, Split):
        raise TypeError("only a Split has Quiz and Test: make one with ratings.prize_split()")
    return pl.Series(["Quiz", "Test", "Quiz and Test"]).gather(
        trial.part[trial.part >= QUIZ] - QUIZ
    )


def held_out(trial: Trial) -> Ratings:
    return trial.hidden if isinstance(trial, Split) else trial[1]


def _predict(
    models: dict[str, Any],
    trials: list[Trial],
    pairs: bool | None,
    seed: int,
    threads: int | None,
    clip: bool,
    tolerant: bool = False,
) -> dict[str, Any]:
    """Each model's predictions for all trials in turn or, if `tolerant`, its first error."""
    checks.choice("pairs", pairs, (None, True, False))
    requests, plans = [], []
    checks.integer("seed", seed, 0)
    for k, trial in enumerate(trials):
        if isinstance(trial, Split):
            task = Task.of(trial, pairs, seed + k, threads)
        else:
            task = Task.of(trial[0], trial[1] if pairs else pairs, seed + k, threads)
        rows = task.data.encode(held_out(trial))
        order = sort_by(rows.u, rows.i, rows.t)  # one cache entry serves any order of rows
        rows = rows.take(order)
        requests += [Request(model, task, rows) for model in models.values()]
        plans.append((task.data, np.argsort(order)))
    results = forecast(requests, tolerant=tolerant)

    def joined(parts: list[Any]) -> Floats | Exception:
        if errors := [part for part in parts if isinstance(part, Exception)]:
            return errors[0]
        pieces = zip(parts, plans, strict=True)
        return np.concatenate([on_scale(part[back], data, clip) for part, (data, back) in pieces])

    return {name: joined(results[k :: len(models)]) for k, name in enumerate(models)}
