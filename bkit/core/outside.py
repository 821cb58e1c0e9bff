"""A student's predictor, dressed as a model so that it can be compared and blended."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import Ratings
from bkit.support.arrays import Floats


def as_model(predictor: Any) -> Model:
    """Accept any object whose `fit(ratings)` returns something with `predict(pairs)`."""
    if isinstance(predictor, Model):
        return predictor
    if isinstance(predictor, type) or not callable(getattr(predictor, "fit", None)):
        raise TypeError(f"{predictor!r} is not a model: it must be an object with fit(ratings)")
    return Custom(predictor)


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


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Model):
    predictor: Any

    __eq__, __hash__ = object.__eq__, object.__hash__  # the predictor may be mutable

    def __repr__(self) -> str:
        return type(self.predictor).__name__

    @property
    def cacheable(self) -> bool:
        return False

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data = task.data
        p = data.decode(data)
        # Undo the unit, and round away the float32 error so that a 4 is 4 again.
        r = np.round(data.r * np.float64(data.unit), 5 - _magnitude(data))
        ratings = Ratings(p.users, p.items, p.u.copy(), p.i.copy(), p.t, r, data.films)
        # A copy, since many predictors return themselves and a blend fits each one twice.
        fitted = deepcopy(self.predictor).fit(ratings)
        if not callable(getattr(fitted, "predict", None)):
            raise TypeError(f"{self!r}.fit must return an object with predict(pairs)")
        return CustomRule(repr(self), fitted, data)


@dataclass(frozen=True, eq=False)
class CustomRule(Learnt):
    name: str
    fitted: Any
    data: Data

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        values = self.fitted.predict(self.data.decode(rows).pairs)
        return (vector(values, len(rows), self.name) / self.data.unit).astype(np.float32)

    @property
    def n_parameters(self) -> int:
        return int(getattr(self.fitted, "n_parameters", 0))


def _magnitude(data: Data) -> int:
    return int(np.floor(np.log10(max(abs(data.low), abs(data.high)) or 1)))
