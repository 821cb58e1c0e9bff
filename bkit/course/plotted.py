"""The numbers that a figure draws, read back from it: for its CSV file, and for the tests."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.dates import DateLocator
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator

from bkit.course.labels import LEADER

UNNAMED = re.compile(r"|_(child|container|nolegend).*")  # what matplotlib calls such a series
NUMBERS, MOST = ("x", "y", "value"), 40
SCHEMA: Any = dict.fromkeys(("panel", "series", "label"), pl.String)
SCHEMA |= dict.fromkeys(NUMBERS, pl.Float64)


def values(figure: Figure) -> pl.DataFrame:
    """A row per point, bar or cell. `label` holds its name or date, and `value` its colour."""
    frames = [pl.DataFrame(schema=SCHEMA)]
    for n, ax in enumerate((ax for ax in figure.axes if ax.get_label() != "<colorbar>"), 1):
        panel, labels = ax.get_title("left").replace("\n", ", ") or f"panel {n}", _labels(ax)
        for k, (name, points) in enumerate(_series(ax), 1):
            frame = pl.DataFrame(dict(zip(NUMBERS, np.asarray(points, float).T, strict=False)))
            frames.append(
                frame.with_columns(
                    panel=pl.lit(panel),
                    series=pl.lit(f"series {k}" if UNNAMED.fullmatch(name) else name.lstrip("_")),
                    label=labels,
                )
            )
    return pl.concat(frames, how="diagonal").fill_nan(None)


def summary(frame: pl.DataFrame) -> str:
    """A line per series, short enough to store: a long one goes by the means of its stretches."""
    lines = []
    for key, series in frame.group_by("panel", "series", maintain_order=True):
        stretch = (pl.int_range(pl.len()) * MOST // pl.len()).alias("stretch")
        means = series.group_by(stretch, maintain_order=True).agg(pl.col(NUMBERS).mean())
        numbers = (f"{v:z.4f}" for name in NUMBERS for v in means[name].drop_nulls())
        lines.append(f"{': '.join(map(str, key))}: {' '.join(numbers)}\n")
    return "".join(lines)


def _series(ax: Axes) -> Iterator[tuple[Any, Any]]:
    for line in ax.lines:
        if line.get_gid() != LEADER:  # a rule across the panel has only an x, or only a y
            rules = ax.get_yaxis_transform(), ax.get_xaxis_transform()
            in_data = [line.get_transform() is not rule for rule in rules]
            yield line.get_label(), np.where(in_data, line.get_xydata(), np.nan)
    groups = [group for group in ax.containers if isinstance(group, BarContainer)]
    for group in groups:
        points = np.reshape([bar.get_center() for bar in group], (-1, 2))
        points[:, int(group.orientation == "vertical")] = group.datavalues
        yield group.get_label(), points
    bars = {bar for group in groups for bar in group}
    for patch in (patch for patch in ax.patches if patch not in bars):
        yield patch.get_label(), patch.get_patch_transform().transform(patch.get_path().vertices)
    for shapes in ax.collections:
        if isinstance(shapes, PathCollection):
            yield shapes.get_label(), shapes.get_offsets()
        else:
            corners: Any = [path.vertices for path in shapes.get_paths()]
            yield shapes.get_label(), np.vstack([np.empty((0, 2)), *corners])
    for image in ax.images:
        cells: Any = np.ma.filled(np.ma.asarray(image.get_array(), float), np.nan)
        y, x = np.indices(cells.shape)[:2]
        yield image.get_label(), np.column_stack([x.ravel(), y.ravel(), cells.ravel()])


def _labels(ax: Axes) -> pl.Expr:
    """The text that names a point, or else its row, its column or its date."""
    label: pl.Expr = pl.lit(None, pl.String)
    for name, axis in ("x", ax.xaxis), ("y", ax.yaxis):
        if isinstance(axis.get_major_locator(), DateLocator):
            label = pl.col(name).cast(pl.Int32, strict=False).cast(pl.Date).cast(pl.String)
        elif isinstance(axis.get_major_locator(), FixedLocator):
            places = [float(place) for place in axis.get_majorticklocs()]
            texts = pl.Series(
                [str(text) for text in axis.get_major_formatter().format_ticks(places)],
                dtype=pl.String,
            )
            label = pl.col(name).round(6).replace_strict(places, texts, default=label)
    for note in ax.texts:
        if isinstance(note, Annotation) and note.get_text() and note.anncoords == "offset points":
            x, y = float(ax.convert_xunits(note.xy[0])), float(ax.convert_yunits(note.xy[1]))
            label = pl.when(x=x, y=y).then(pl.lit(note.get_text())).otherwise(label)
    return label
