"""From files to Ratings."""

from typing import Any

import polars as pl

from bkit.paths import DATA
from bkit.ratings import Ratings

__all__ = ["load"]


def load(source: Any = None) -> Ratings:
    if source is not None:
        return Ratings.of(source)
    films = pl.read_parquet(DATA / "films.parquet")
    return Ratings.of(pl.read_parquet(DATA / "ratings.parquet"), films, "MovieLens latest-small")
