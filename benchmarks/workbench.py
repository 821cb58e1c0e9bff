"""Seconds to make and render each of the workbench's plots: workbench.py [RATINGS ...]

The ratings are simulated, and no predictions come from the cache.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial

import polars as pl
from harness import report, timed

import bkit
from bkit.course import output, workbench

PLOTS = {
    name: getattr(workbench, name)
    for name in ["distribution", "supports", "by_date", "by_age", "ladder"]
}
for by in ("user support", "film support", "genre", "date"):
    PLOTS[f"errors by {by}"] = partial(workbench.errors, by=by)


def simulated(n):
    """With made-up years, and two of twenty genres for each film."""
    ratings, k = bkit.simulate(n), pl.int_range(pl.len())
    genres = pl.format("{}|{}", k % 10, 10 + k // 10 % 10)
    films = ratings.items.to_frame("item").with_columns(year=1930 + k % 70, genres=genres)
    return replace(ratings, catalog=films)


def draw(plot, ratings):
    output.png(plot(ratings))


for plot in PLOTS.values():  # compiles
    draw(plot, simulated(5000))
for n in sys.argv[1:] or ["1e6"]:
    ratings = simulated(int(float(n)))
    for name, plot in PLOTS.items():
        with tempfile.TemporaryDirectory() as os.environ["BKIT_CACHE"]:
            start, seconds = time.process_time(), timed(draw, plot, ratings)[1]
        report(
            f"{len(ratings):,} ratings, {name}", seconds=seconds, cpu=time.process_time() - start
        )
