"""The whole 2008 solution, as models to run and as a table to read."""

import polars as pl

from bkit.catalogue.recipes import NEWER, OLDER, READINGS
from bkit.core.model import Model
from bkit.support import checks

_FAMILIES = {"2.1": "SVD++", "2.2": "global neighbourhood", "2.3": "integrated",
             "2.3.1": "correction", "2.3.2": "combination"}  # fmt: skip
_ROWS = [
    *((section, _FAMILIES[section], r) for section, recipes in NEWER.items() for r in recipes),
    *(("3", family, r) for family, recipes in OLDER.items() for r in recipes),
]


def solution(dated: bool = True) -> dict[str, Model]:
    """The 107 predictors by name. `solution(ratings.dated)` keeps those that the data allows."""
    checks.choice("dated", dated, (True, False))
    return {r.name: r.model for _, _, r in _ROWS if dated or not r.model.needs_dates}


def solution_table() -> pl.DataFrame:
    """A row per predictor. `published` is its RMSE on the Netflix Quiz set at `size`.

    `our_size` is empty unless ours is smaller, and `reading` unless the report left a choice.
    """
    rows = [
        {
            "name": r.name,
            "section": section,
            "family": family,
            "published": r.published,
            "size": r.size,
            "our_size": r.ours,
            "needs_dates": r.model.needs_dates,
            "reading": " ".join(READINGS[key] for key in r.readings.split()),
            "recipe": repr(r.model),
        }
        for section, family, r in _ROWS
    ]
    return pl.DataFrame(rows)
