"""What training leaves behind: one learnt rule per stage, chained from the mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bkit.ratings.encoding import Data, Rows
from bkit.support.arrays import Floats, single
from bkit.support.lazy import lazy


class Share(NamedTuple):
    """One line of an explanation. `item` is the code of the rated film behind it, if any."""

    term: str
    value: float
    item: int | None = None


class Learnt:
    """One trained stage. It works in the codes and unit of its `Data`.

    A subclass is a frozen dataclass of arrays, plain values, tuples, dicts, models and other
    such dataclasses, which is what lets one function save them all.
    """

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        """Improve on `base`, the earlier stages' unclipped predictions, without changing it."""
        raise NotImplementedError

    @property
    def n_parameters(self) -> int:
        raise NotImplementedError

    @property
    def label(self) -> str:
        return type(self).__name__

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        """Shares that sum to what this stage adds to `base` for one row."""
        return [Share(self.label, float(self.predict(row, base, 1)[0] - base[0]))]

    def fold_in(self, guest: Chain) -> Learnt:
        """This rule for the one user of `guest.data`; `guest` holds the earlier stages."""
        raise TypeError(f"{self.label} cannot take a new user without retraining")

    def item_similarity(self, item: int) -> Floats | None:
        """How like `item` each item is, if this stage has a view on that."""
        return None

    def tables(self, data: Data) -> dict[str, pl.DataFrame]:
        """The learnt arrays, with ids, on the caller's scale."""
        return {}

    def check(self, data: Data) -> None:
        """Once read from a file, `expect` each array's shape and range: kernels trust them."""


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """A whole predictor: the mean, then each stage in turn."""

    data: Data
    mean: float
    stages: tuple[Learnt, ...] = ()
    threads: int = 1

    def predict(self, rows: Rows) -> Floats:
        predictions = np.full(len(rows), self.mean, np.float32)
        for stage in self.stages:
            predictions = single(stage.predict(rows, predictions, self.threads))
            if predictions.shape != (len(rows),):  # the next stage's kernel would read past them
                shape = predictions.shape
                raise ValueError(f"{stage.label}: expected {len(rows)} predictions, got {shape}")
        return predictions

    @lazy
    def residuals(self) -> Floats:
        """What is left of each training rating for the next stage to fit."""
        return (self.data.r - self.predict(self.data)).astype(np.float32, copy=False)

    def then(self, stage: Learnt) -> Chain:
        return Chain(self.data, self.mean, (*self.stages, stage), self.threads)

    def explain(self, row: Rows) -> list[Share]:
        shares, base = [Share("mean", self.mean)], np.full(1, self.mean, np.float32)
        for stage in self.stages:
            shares += stage.explain(row, base)
            base = single(stage.predict(row, base, 1))
        return shares

    def fold_in(self, guest: Data) -> Chain:
        chain = Chain(guest, self.mean, (), self.threads)
        for stage in self.stages:
            chain = chain.then(stage.fold_in(chain))
        return chain

    def item_similarity(self, item: int) -> Floats | None:
        """The view of the last stage that has one."""
        views = (stage.item_similarity(item) for stage in reversed(self.stages))
        return next((view for view in views if view is not None), None)

    def last_with(self, name: str) -> Any:
        """The attribute `name` of the last stage that has one."""
        for stage in reversed(self.stages):
            if hasattr(stage, name):
                return getattr(stage, name)
        raise TypeError(f"this model has no {name}")

    @property
    def n_parameters(self) -> int:
        return sum(stage.n_parameters for stage in self.stages)

    def check(self, data: Data) -> None:
        """Refuse arrays that do not suit each other, or the users and items of `data`."""
        self.data.check(data.n_users, data.n_items)
        for stage in self.stages:
            stage.check(self.data)
