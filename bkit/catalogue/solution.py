"""The whole 2008 solution, as models to run and as a table to read."""

from dataclasses import replace
from typing import Any

import polars as pl

from bkit.catalogue.readings import readings
from bkit.catalogue.recipes import NEWER, OLDER, Recipe
from bkit.core.model import Model
from bkit.models.additive.sums import Sum, Term
from bkit.models.additive.terms import GlobalNgbr
from bkit.support import checks

_FAMILIES = {"2.1": "SVD++", "2.2": "global neighbourhood", "2.3": "integrated",
             "2.3.1": "correction", "2.3.2": "combination"}  # fmt: skip
_ROWS = [
    *((section, _FAMILIES[section], r) for section, recipes in NEWER.items() for r in recipes),
    *(("3", family, r) for family, recipes in OLDER.items() for r in recipes),
]


def solution(dated: bool = True, published: bool = False) -> dict[str, Model]:
    """The 107 predictors by name. `solution(ratings.dated)` keeps those that the data allows.

    `published` is for the Netflix data: every sum of terms trains with the papers' constants, and
    five neighbourhoods that we cut down get their published k.
    """
    checks.choice("dated", dated, (True, False))
    checks.choice("published", published, (True, False))
    return {r.name: _model(r, published) for *_, r in _ROWS if dated or not r.model.needs_dates}


def solution_table(published: bool = False) -> pl.DataFrame:
    """A row per predictor of `solution`. The column `published` is its Quiz RMSE at `size`.

    `our_size` is empty unless ours is smaller. `reading` says where we chose or departed.
    """
    models = solution(published=published)
    rows = [
        {
            "name": r.name,
            "section": section,
            "family": family,
            "published": r.published,
            "size": r.size,
            "our_size": f"k={r.k}" if r.k and not published else "",
            "needs_dates": r.model.needs_dates,
            "reading": " ".join([r.note, *readings(models[r.name])]).strip(),
            "recipe": repr(models[r.name]),
        }
        for section, family, r in _ROWS
    ]
    return pl.DataFrame(rows)


def _model(recipe: Recipe, published: bool) -> Model:
    def adjusted(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(adjusted, part))
        if published and isinstance(part, Term | Sum):
            return part.using(published=True)
        if recipe.k and isinstance(part, GlobalNgbr):
            return replace(part, k=recipe.k)
        if isinstance(part, Model):
            return replace(part, **{name: adjusted(value) for name, value in vars(part).items()})
        return part

    return adjusted(recipe.model)
