"""Plain vectors of predictions, dressed as a model so that they can join a blend."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bkit.core.model import Model
from bkit.core.outside import vector
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import Split
from bkit.support.arrays import Floats


def given(split: Split, probe: Any, qualifying: Any, name: str = "given") -> Model:
    """A member that only knows its predictions for `split.probe` and `split.qualifying`.

    Make the first without the Probe's ratings, or the blend will trust this member too much.
    """
    parts = {"Probe": (split.probe, probe), "qualifying": (split.hidden, qualifying)}
    tables = (
        ratings.pairs.with_columns(prediction=vector(values, len(ratings), f"{name} ({label})"))
        for label, (ratings, values) in parts.items()
    )
    return Given(name, pl.concat(tables))


@dataclass(frozen=True, eq=False, repr=False)
class Given(Model):
    name: str
    table: pl.DataFrame

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return self.name

    @property
    def cacheable(self) -> bool:
        return False

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return Lookup(self, task.data)


@dataclass(frozen=True, eq=False)
class Lookup(Learnt):
    model: Given
    data: Data

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        asked = self.data.decode(rows).pairs
        found = asked.join(self.model.table, ["user", "item"], "left", maintain_order="left")
        if len(unknown := found.filter(pl.col("prediction").is_null())):
            user, item = unknown.row(0)[:2]
            raise ValueError(f"{self.model!r} has no prediction for user {user!r}, item {item!r}")
        return (found["prediction"].to_numpy() / self.data.unit).astype(np.float32)

    @property
    def n_parameters(self) -> int:
        return 0
