"""A figure that is drawn again whenever one of its controls moves."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import ipywidgets as w
from IPython import get_ipython
from matplotlib.figure import Figure

from bkit.course.output import DPI, escape, png, show
from bkit.ratings.splits import Split

Drawing = tuple[Figure, str]  # with a line of HTML, which may hold a formula


def live(
    controls: Sequence[w.Widget], draw: Callable[[], Drawing], name: str, caption: str, alt: str
) -> None:
    """Show `draw()` under `controls`. Its first state is the picture for those without a kernel."""
    figure, text = draw()
    width = f"{figure.get_figwidth() * DPI / 2:.0f}px"
    picture = w.Image(value=png(deepcopy(figure)), layout={"width": width, "max_width": "100%"})
    note = w.HTMLMath(text).add_class("bkit-note")

    def redraw(_: Any) -> None:
        try:
            figure, text = draw()
            picture.value, picture.layout.visibility, note.value = png(figure), None, text
        except (ValueError, MemoryError, FloatingPointError) as error:  # Jupyter would hide it
            picture.layout.visibility, note.value = "hidden", escape(str(error))

    for control in controls:
        control.observe(redraw, "value")
        control.description = control.description.replace("$", r"\$")  # text, not a formula
        control.style.description_width = "initial"
        control.layout.width = "auto"
    layout = {
        "grid_template_columns": "repeat(auto-fill, minmax(185px, 1fr))",
        "max_width": "800px",
    }
    panel = w.VBox([w.GridBox(controls, layout=layout), note, picture])
    show(figure, name, caption, alt, live=panel.add_class(f"bkit-{name}"))


def code(line: str) -> str:
    """The line that gives a control's numbers, as HTML for its note."""
    style = "white-space:pre-wrap; overflow:auto; max-height:5em; line-height:1.3; margin:0.3em 0"
    return f'<pre style="{style}">{escape(line)}</pre>'


def written(value: Any, otherwise: str) -> str:
    """The notebook's name for `value`, such as "fit" or "split.probe"."""
    names = {k: v for k, v in getattr(get_ipython(), "user_ns", {}).items() if k[0] != "_"}
    splits = [(name, vars(v)) for name, v in names.items() if isinstance(v, Split)]
    names |= {f"{name}.{part}": v for name, parts in splits for part, v in parts.items()}
    return next((name for name, v in names.items() if v is value), otherwise)


def tick(text: str, on: bool = False) -> w.Checkbox:
    return w.Checkbox(on, description=text, indent=False)
