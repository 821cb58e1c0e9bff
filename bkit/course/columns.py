"""A figure laid out again for a column of a paper, so that its type need not shrink."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bkit.course.plots import OURS
from bkit.support.arrays import digest

WIDTH, PANEL = 4.8, 2.4  # inches: printed 3.4 wide, the type is 8 points; and a panel's least
CODE = digest(Path(__file__).read_bytes())  # the cache's files are redrawn when this changes


def versions(figure: Figure) -> dict[str, Figure]:
    """The figure for each PDF file, by how its name ends."""
    found = {".pdf": figure, "-column.pdf": narrow(figure)}
    if any(ax.get_title("left").startswith(OURS) for ax in figure.axes):
        found["-ours.pdf"] = narrow(figure, OURS)
    return found


def narrow(figure: Figure, title: str = "") -> Figure:
    """A copy with the panels one above another: those whose title starts with `title`."""
    figure = deepcopy(figure)
    panels: list[Any] = [ax for ax in figure.axes if ax.get_subplotspec()]
    if not panels:
        return figure
    height = figure.get_figheight() / panels[0].get_gridspec().nrows
    for ax in [ax for ax in panels if not ax.get_title("left").startswith(title)]:
        panels.remove(ax)
        figure.delaxes(ax)
    places = sorted({ax.get_subplotspec().num1 for ax in panels})  # twins share a place
    grid = figure.add_gridspec(len(places), 1)
    for ax in panels:
        ax.set_subplotspec(grid[places.index(ax.get_subplotspec().num1)])
        ax.tick_params(labelleft=ax.yaxis.get_label_position() == "left")  # shared ones were off
        ax.xaxis.label.set_wrap(True)
        ax.set_title(ax.get_title("left"), wrap=True)
    texts = [text for ax in panels for text in (*ax.get_yticklabels(), *ax.texts)]
    widths = [text.get_window_extent().width for text in texts if text.get_in_layout()]
    longest = max(widths, default=0) / figure.dpi
    figure.set_size_inches(max(WIDTH, PANEL + longest + 0.8), height * len(places))
    return figure
