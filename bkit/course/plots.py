"""One look for every figure, and the plots that several notebooks draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler

from bkit.course.labels import CURVE, LEADER, POINT
from bkit.course.source import in_hand
from bkit.ratings.ratings import Ratings

# Okabe and Ito's colours, which the colour-blind can tell apart, less the yellow.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222"
GREY = "#777777"
OURS = "Ours: "
MARKERS = "osD^vPX"
# For titles in Chinese, Japanese or Korean: the usual fonts of Linux, macOS and Windows.
CJK = ("Noto Sans CJK JP", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Hiragino Sans",
       "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic")  # fmt: skip
# The paper stays white in a dark theme, so that one picture serves every reader.
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12,
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.facecolor": "white",
    "font.family": ["DejaVu Sans", *(name for name in CJK if name in fontManager.get_font_names())],
    "font.size": 11.5,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
}
mpl.rcParams.update(STYLE)


def plain(text: Any, width: int = 48) -> str:
    """A title as matplotlib should print it: not too long, and never read as a formula."""
    text = str(text)
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def figure(
    columns: int = 1, rows: int = 1, *, height: float = 3.8, **settings: Any
) -> tuple[Figure, Any]:
    """A figure and its axes. Settings such as xlabel, title or xscale go to every panel."""
    fig = Figure((8 if columns == 1 else 10, height), layout="constrained")
    shared: Any = {name: settings.pop(name, False) for name in ("sharex", "sharey")}
    axes = fig.subplots(rows, columns, **shared)
    for ax in fig.axes:
        ax.locator_params(axis="x", nbins=6)
        ax.set(**settings)
    return fig, axes


def beside(
    ours: str = "Quiz and Test",
    published: str = "Netflix Quiz",
    data: Ratings | None = None,
    **settings: Any,
) -> tuple[Figure, Axes, Axes]:
    """A panel for our result and one for the published, each titled with its data.

    Ours is on the notebook's `ratings`, unless `data` is a sample of them.
    """
    fig, (left, right) = figure(2, **settings)
    left.set_title(f"{OURS}{plain((data or in_hand()).name, 24)}\n{ours}")
    right.set_title(f"Published: {published}")
    return fig, left, right


def curves(
    ax: Axes,
    lines: Mapping[str, tuple[Any, Any]],
    marks: Mapping[str, Sequence[Any]] | None = None,
    **style: Any,
) -> None:
    """Draw {name: (x, y)} with names in the margin, and any marks beside the points.

    A name has the same colour in every panel of its figure.
    """
    drawn = [line.get_label() for panel in ax.figure.axes for line in panel.lines]
    names = [name for name in dict.fromkeys([*drawn, *lines]) if not str(name).startswith("_")]
    for name, (xs, ys) in lines.items():
        x, y, n = list(xs), list(ys), names.index(name) % len(COLOURS)
        if not x:
            continue
        look: Any = {"color": COLOURS[n], "marker": MARKERS[n] if len(x) < 26 else ""} | style
        ax.plot(x, y, label=name, **look)
        ax.annotate(
            plain(name), (x[-1], y[-1]), (1.02, 0.5), textcoords=ax.transAxes,
            color=look["color"], va="center", label=CURVE, annotation_clip=False,
        )  # fmt: skip
        for *point, mark in zip(x, y, (marks or {}).get(name, ()), strict=False):
            label(ax, point[0], point[1], mark, color=look["color"], fontsize=9.5)
    if marks:
        ax.margins(0.08)


def label(ax: Axes, x: Any, y: Any, text: Any, **style: Any) -> None:
    """Name a point. When the figure is shown, the text moves to where it covers the least."""
    look: Any = {"fontsize": 10, "ha": "center", "va": "center", "in_layout": False} | style
    ax.annotate(plain(text, 36), (x, y), (0, 0), textcoords="offset points", label=POINT, **look)


def forest(scores: pl.DataFrame, ax: Axes | None = None) -> Figure:
    """The table of `bkit.compare`: each difference in RMSE, with its interval."""
    ax = rows(scores["model"], ax)
    for y, (difference, low, high) in enumerate(scores.select("difference", "low", "high").rows()):
        colour = COLOURS[0] if high < 0 else COLOURS[1] if low > 0 else GREY
        ax.plot([low, high], [y, y], color=colour, lw=2, label="_95% interval")
        face = colour if low * high > 0 else "white"
        ax.plot(difference, y, "o", color=colour, ms=7, mfc=face, label="_difference")
    reference = scores.filter(difference=0, low=0, high=0)["model"]
    against = f" from {plain(reference[0])}" if len(reference) else ""
    ax.axvline(0, color=GREY, lw=1, gid=LEADER)
    ax.set_xlabel(f"difference in RMSE{against}, with 95% interval")
    if "rmse" in scores:
        margin(ax, [f"{rmse:.4f}" for rmse in scores["rmse"]], "RMSE")
    return _figure_of(ax)


def ladder(ax: Axes, scores: Mapping[str, float], color: str = COLOURS[0]) -> None:
    """{name: RMSE} as a staircase, with a row for each name."""
    values, y = list(scores.values()), range(len(scores))
    rows(list(scores), ax).step(values, y, color=color, where="pre", lw=1, alpha=0.5, gid=LEADER)
    ax.plot(values, y, "o", color=color, ms=8, label="_RMSE")
    ax.margins(x=0.08)
    margin(ax, [f"{value:.4f}" for value in values])


def waterfall(
    explanation: pl.DataFrame, actual: float | None = None, most: int = 10, ax: Axes | None = None
) -> Figure:
    """The table of `fit.explain`, as steps from its first term to the prediction."""
    terms, values = explanation["term"].to_list(), explanation["value"].to_numpy()
    if len(terms) > most:
        keep = np.sort(np.argsort(-np.abs(values), kind="stable")[: most - 1])
        terms = [*(terms[n] for n in keep), f"{len(terms) - len(keep)} smaller terms"]
        values = np.append(values[keep], values.sum() - values[keep].sum())
    ends, y = values.cumsum(), np.arange(len(values))
    ax = rows([*terms, "prediction"], ax)
    ax.use_sticky_edges = False
    colours = [COLOURS[int(value < 0)] for value in values[1:]]
    ax.barh(y[1:], values[1:], 0.6, left=ends[:-1], color=colours)
    ax.vlines(ends, y, y + 1, color=GREY, lw=0.8)
    ax.plot(ends[[0, -1]], [0, len(y)], "o", color=COLOURS[-1], ms=8)
    if actual is not None:
        ax.axvline(actual, color=COLOURS[2], ls="--")
        label(ax, actual, 0, "true rating", color=COLOURS[2])
    ax.set_xlabel("rating")
    margin(
        ax,
        [
            f"{ends[0]:.2f}",
            *(f"{v:+z.2f}".replace("-", "−") for v in values[1:]),
            f"{ends[-1]:.2f}",
        ],
    )
    return _figure_of(ax)


def rows(names: Any, ax: Axes | None) -> Axes:
    """Axes with a named row for each name, the first on top."""
    ax = ax or figure(height=1.1 + 0.3 * len(names))[1]
    ax.set_yticks(range(len(names)), map(plain, names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(left=False)
    ax.spines.left.set_visible(False)
    return ax


def margin(ax: Axes, texts: list[str], heading: str = "", **style: Any) -> None:
    """A text to the right of each row."""
    for y, text in enumerate([heading, *texts], -1):
        ax.text(1.02, y, text, transform=ax.get_yaxis_transform(), va="center", **style)


def _figure_of(ax: Axes) -> Figure:
    assert isinstance(ax.figure, Figure)
    return ax.figure
