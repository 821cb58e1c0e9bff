"""Blending columns of predictions that are already made: quick enough for a live control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bkit.core.fit import on_scale
from bkit.core.model import Request
from bkit.core.outside import vector
from bkit.core.task import Task
from bkit.ensembles.ridge import regress, select
from bkit.experiments.jobs import forecast
from bkit.experiments.scores import named
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.support import checks
from bkit.support.arrays import Floats, sort_by
from bkit.support.parallel import serial_blas


@dataclass(frozen=True, eq=False)
class Mix:
    """intercept + sum of weight * column, clipped to `scale`."""

    weights: pl.DataFrame  # member, weight
    intercept: float
    penalty: float
    scale: tuple[float, float]

    def predict(self, predicted: Any) -> Floats:
        """Blend the columns of `predicted` that are named in `weights`."""
        _, x = _matrix(predicted, names=self.weights["member"].to_list())
        return (self.intercept + x @ self.weights["weight"].to_numpy()).clip(*self.scale)


def probe_predictions(
    models: Mapping[str, Any] | Sequence[Any],
    split: Split,
    *,
    pairs: bool = True,
    seed: int = 0,
    threads: int | None = None,
) -> pl.DataFrame:
    """What a blend sees: a column per model trained without the Probe, a row per Probe rating.

    The predictions are unclipped, and cached. Pass `split.widened()` for the Probe of `blend`.
    """
    if not isinstance(split, Split):
        raise TypeError("only a Split has a Probe: make one with ratings.prize_split()")
    task, models = Task.of(split, pairs, seed, threads), named(models)
    rows = task.data.encode(split.probe)
    back = np.argsort(sort_by(rows.u, rows.i))
    columns = forecast([Request(m, task.rehearsal, task.probe.rows) for m in models.values()])
    scaled = (on_scale(column[back], task.data, clip=False) for column in columns)
    return pl.DataFrame(dict(zip(models, scaled, strict=True)))


def mix(predicted: Any, truth: Any, penalty: float | None = None) -> Mix:
    """The weights of `blend`, for a frame or dict of predictions of `truth` (Ratings or values)."""
    checks.number("penalty", penalty, optional=True)
    r = _values(truth)
    names, x = _matrix(predicted, len(r))
    line = regress(x, r, penalty)
    weights = pl.DataFrame({"member": names, "weight": line.weights})
    return Mix(weights, line.intercept, line.penalty, (float(r.min()), float(r.max())))


def forward_selection(predicted: Any, truth: Any, penalty: float | None = None) -> list[str]:
    """Figure 2's order: next comes the column that most lowers the loss of `mix` on `truth`."""
    checks.number("penalty", penalty, optional=True)
    r = _values(truth)
    names, x = _matrix(predicted, len(r))
    return [names[k] for k in select(x, r, penalty)]


def quiz_blend(
    predicted: Any,
    rmses: Any,
    mean: float,
    variance: float,
    *,
    penalty: float = 0.001,
    scale: tuple[float, float] = (-np.inf, np.inf),
) -> Mix:
    """Appendix A: regress on the Quiz ratings without seeing them.

    `predicted` covers the whole qualifying set. `rmses` has each column's Quiz RMSE, which is
    rounded to four places as on the leaderboard; `mean` and `variance` are the Quiz's. Then

        cov(x, r) = (variance + var(x) + (mean(x) - mean)^2 - RMSE^2) / 2

    is all that ridge lacked. `penalty` is in squared ratings, as the report's .001 is.
    """
    checks.number("mean", mean, -np.inf)
    checks.number("variance", variance)
    checks.number("penalty", penalty)
    names, x = _matrix(predicted)
    if isinstance(rmses, Mapping):
        rmses = [rmses.get(name) for name in names]
    rmses = vector(rmses, len(names), "rmses").round(4)
    with serial_blas():
        centres = x.mean(axis=0)
        gram = (x - centres).T @ (x - centres) / len(x)
        cov = (variance + gram.diagonal() + (centres - mean) ** 2 - rmses**2) / 2
        w = np.linalg.lstsq(gram + penalty * np.eye(len(names)), cov)[0]
    weights = pl.DataFrame({"member": names, "weight": w})
    return Mix(weights, float(mean - centres @ w), penalty, scale)


def _values(truth: Any) -> Floats:
    return vector(truth.r if isinstance(truth, Ratings) else truth, len(truth), "truth")


def _matrix(
    predicted: Any, length: int | None = None, names: list[str] | None = None
) -> tuple[list[str], Floats]:
    """The names and values of the columns, each checked."""
    if not isinstance(predicted, pl.DataFrame | Mapping) and not hasattr(predicted, "columns"):
        raise TypeError("the predictions must be a frame or dict, with a named column per member")
    columns = predicted.to_dict() if isinstance(predicted, pl.DataFrame) else dict(predicted)
    columns = {str(name): column for name, column in columns.items()}
    names = names or list(columns)
    if missing := [name for name in names if name not in columns]:
        raise ValueError(f"{missing[0]}: this member has no column of predictions")
    if not names or length == 0:
        raise ValueError("there are no predictions to blend")
    length = length or np.size(columns[names[0]])
    return names, np.column_stack([vector(columns[name], length, name) for name in names])
