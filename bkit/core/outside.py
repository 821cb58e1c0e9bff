"""Predictors from outside bkit, which work in the caller's ids and on the caller's scale."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from bkit.core.stages import Chain, Learnt
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import Ratings
from bkit.support.arrays import Floats


def vector(values: Any, length: int, name: str) -> Floats:
    """Check that `values` are `length` finite numbers."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: the predictions are not numbers ({error})") from error
    if array.shape != (length,):
        raise ValueError(f"{name}: expected {length} predictions, got shape {array.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        raise ValueError(f"{name}: prediction {bad[0]} is {array[bad[0]]}")
    return array


@dataclass(frozen=True, eq=False)
class Outside(Learnt):
    """A fitted predictor: of the ratings if it is the first stage, and else of the residuals."""

    name: str
    fitted: Any
    data: Data
    first: bool

    @staticmethod
    def fit(name: str, predictor: Any, parent: Chain) -> Learnt:
        data, p, first = parent.data, parent.data.decode(parent.data), not parent.stages
        # Undo the unit, and round away the float32 error so that a 4 is 4 again.
        digits = 5 - int(np.floor(np.log10(max(abs(data.low), abs(data.high)))))
        r = np.round((data.r if first else parent.residuals) * np.float64(data.unit), digits)
        ratings = Ratings(p.users, p.items, p.u.copy(), p.i.copy(), p.t, r, data.films)
        # A copy, since many predictors return themselves and a blend fits each one twice.
        fitted = deepcopy(predictor).fit(ratings)
        if not callable(getattr(fitted, "predict", None)):
            raise TypeError(f"{name}.fit must return an object with predict(pairs)")
        return Outside(name, fitted, data, first)

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        values = vector(self.fitted.predict(self.data.decode(rows).pairs), len(rows), self.name)
        return values / self.data.unit + (0 if self.first else base)

    @property
    def label(self) -> str:
        return self.name

    @property
    def n_parameters(self) -> int:
        return int(getattr(self.fitted, "n_parameters", 0))


@dataclass(frozen=True, eq=False)
class Given:
    """A predictor that only looks its answers up."""

    name: str
    table: pl.DataFrame  # user, item, prediction

    def fit(self, ratings: Ratings) -> Self:
        return self

    def predict(self, pairs: pl.DataFrame) -> pl.Series:
        found = pairs.join(self.table, ["user", "item"], "left", maintain_order="left")
        if len(unknown := found.filter(pl.col("prediction").is_null())):
            user, item = unknown.row(0)[:2]
            raise ValueError(f"{self.name} has no prediction for user {user!r}, item {item!r}")
        return found["prediction"]
