"""What the notebooks share: their data, their look, and the checks on their prose."""

from bkit.course.claims import Interval, finding, gap
from bkit.course.output import say, show, table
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
from bkit.course.source import caveat, compact, has, ratings, runnable, sample, splits, where

__all__ = [
    "COLOURS",
    "GREY",
    "Interval",
    "beside",
    "caveat",
    "compact",
    "curves",
    "figure",
    "finding",
    "forest",
    "gap",
    "has",
    "label",
    "ladder",
    "plain",
    "ratings",
    "runnable",
    "sample",
    "say",
    "show",
    "splits",
    "table",
    "waterfall",
    "where",
]
