"""What the notebooks share: their data, their look, and the checks on their prose."""

from bkit.course.output import show, table
from bkit.course.plots import (
    COLOURS,
    GREY,
    beside,
    curves,
    figure,
    forest,
    label,
    ladder,
    plain,
    waterfall,
)
from bkit.course.source import caveat, finding, has, ratings, runnable

__all__ = [
    "COLOURS",
    "GREY",
    "beside",
    "caveat",
    "curves",
    "figure",
    "finding",
    "forest",
    "has",
    "label",
    "ladder",
    "plain",
    "ratings",
    "runnable",
    "show",
    "table",
    "waterfall",
]
