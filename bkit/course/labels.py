"""Moves the labels of a finished figure apart. Positions here are in pixels."""

from itertools import pairwise, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

CURVE, POINT, LEADER = "curve label", "point label", "leader"
DIRECTIONS = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)


def arrange(figure: Figure) -> None:
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        if crowded := [ax for ax in figure.axes if _crowded(ax.get_xticklabels())]:
            for text in (text for ax in crowded for text in ax.get_xticklabels()):
                text.set(rotation=35, ha="right", rotation_mode="anchor")
            engine.execute(figure)
        figure.set_layout_engine("none")  # or moving a label would move the axes again
    for ax in figure.axes:
        notes = [text for text in ax.texts if isinstance(text, Annotation)]
        _stack(ax, [note for note in notes if note.get_label() == CURVE])
        _scatter(ax, [note for note in notes if note.get_label() == POINT])


def _crowded(texts: list[Text]) -> bool:
    boxes = [
        t.get_window_extent().padded(2) for t in texts if t.get_text() and not t.get_rotation()
    ]
    return any(a.overlaps(b) for a, b in pairwise(boxes))


def _stack(ax: Axes, notes: list[Annotation]) -> None:
    """Keep the margin's labels in order, a line apart, and as near their curves as can be."""
    if not notes:
        return
    wanted = ax.transData.transform([_anchor(ax, note) for note in notes])[:, 1]
    order = np.argsort(wanted, kind="stable")
    steps = 1.25 * notes[0].get_window_extent().height * np.arange(len(notes))
    # Without the steps the heights need only rise: take the middle of the two ways to do that.
    slack = wanted[order] - steps
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    heights = slack.clip(ax.bbox.y0, ax.bbox.y1 - steps[-1]) + steps
    for n, height in zip(order, heights, strict=True):
        end, margin = _anchor(ax, notes[n]), (1.02, (height - ax.bbox.y0) / ax.bbox.height)
        notes[n].set_position(margin)
        line = {"arrowstyle": "-", "color": notes[n].get_color(), "lw": 0.7, "ls": ":"}
        ax.annotate("", end, margin, textcoords=ax.transAxes, arrowprops=line)
        notes[n].set_label("")


def _scatter(ax: Axes, notes: list[Annotation]) -> None:
    """Give each label the nearest spot that is clear of the frame, the lines and other labels."""
    if not notes:
        return
    points = ax.transData.transform([_anchor(ax, note) for note in notes])
    paths = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]
    ink = np.concatenate([points, *(path.interpolated(30).vertices for path in paths)])
    taken: list[Bbox] = []
    for note, point in zip(notes, points, strict=True):
        half, spots = np.divide(note.get_window_extent().size, 2) + 2, []
        others = points[(points != point).any(axis=1)]
        for gap, direction in product((10, 26, 48, 78), DIRECTIONS):
            centre = point + (half + gap / np.hypot(*direction)) * direction
            box = Bbox([centre - half, centre + half])
            outside = 4 - ax.bbox.count_contains(box.corners())
            hidden = box.count_overlaps(taken) + box.padded(5).count_contains(others) + outside
            clashes = 9 * hidden + min(box.count_contains(ink), 3)
            spots.append((clashes + gap / 15, centre, box, gap))
        _, centre, box, gap = min(spots, key=lambda spot: spot[0])
        note.set_position(tuple((centre - point) * 72 / ax.figure.dpi))
        if gap > 10:
            near = ax.transData.inverted().transform([point, point.clip(box.min, box.max)])
            ax.plot(*near.T, color=note.get_color(), lw=0.5, gid=LEADER, scalex=False, scaley=False)
        note.set_label("")
        taken.append(box)


def _anchor(ax: Axes, note: Annotation) -> tuple[float, float]:
    return float(ax.convert_xunits(note.xy[0])), float(ax.convert_yunits(note.xy[1]))
