"""A validation curve, and early stopping."""

from typing import Any

import numpy as np
import polars as pl

from bkit.core.fit import on_scale
from bkit.core.stages import Chain
from bkit.ratings.encoding import Data
from bkit.ratings.ratings import Ratings
from bkit.support import checks
from bkit.support.arrays import rms


class Validation:
    """Scores a model after each epoch, and keeps the best."""

    best: Chain

    def __init__(self, data: Data, ratings: Any, patience: int | None) -> None:
        checks.integer("patience", patience, optional=True)
        ratings = ratings if isinstance(ratings, Ratings) else Ratings.of(ratings)
        self.rows, self.r, self.patience = data.encode(ratings), ratings.r, patience
        self.curve: list[tuple[int, float, float]] = []
        if shared := np.count_nonzero(data.locate(self.rows) >= 0):
            raise ValueError(
                f"{shared:,} of the validation ratings are also training ratings. "
                "With a Split, use fit(split.train, validation=split.probe)"
            )

    def stops(self, chain: Chain, epoch: int, rmse: float) -> bool:
        """Note the model after `epoch`, with its training error. Has patience run out?"""
        predictions = np.nan_to_num(chain.predict(self.rows))  # divergence is training's to report
        error = rms(on_scale(predictions, chain.data) - self.r)
        self.curve = [row for row in self.curve if row[0] < epoch]  # training may start afresh
        self.curve.append((epoch, float(rmse) * chain.data.unit, error))
        best = min(self.curve, key=lambda row: row[2])[0]
        if best == epoch:
            self.best = chain
        return self.patience is not None and epoch - best >= self.patience

    @property
    def history(self) -> pl.DataFrame:
        return pl.DataFrame(self.curve, ["epoch", "rmse", "validation"], orient="row")
