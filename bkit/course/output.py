"""Figures and tables, on the page and, under `bkit reproduce`, in files."""

import html
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

from bkit.course import columns, plotted
from bkit.course.labels import arrange
from bkit.course.source import caveat
from bkit.support import cache
from bkit.support.arrays import digest

DPI = 160  # twice what is displayed, for sharp screens and projectors
WIDGET, PLOTTED = "application/vnd.jupyter.widget-view+json", "text/vnd.bkit.plotted"
LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"[": "{[}", "*": "{*}", "−": "$-$", "\n": " "}  # after a row's end, [ and * are options
)


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a title in a script that no font here has
        yield


def say(text: str) -> None:
    """Display a paragraph that was made from results. It is plain text, so it may hold titles."""
    page = f'<p style="max-width:46em">{escape(text)}</p>'
    display({"text/html": page, "text/plain": text}, raw=True)


def show(figure: Figure, name: str, caption: str, alt: str, *, live: Any = None) -> None:
    """Display a figure over its caption. `alt` describes it to a reader who cannot see it.

    A reader with a kernel gets the widget `live` in its place.
    """
    if not (caption and alt):
        raise ValueError(f"figure {name!r} needs both a caption and alt text")
    drawn, path = plotted.values(figure), _result("figures", f"{name}.png")
    original = deepcopy(figure) if path else figure  # `png` fixes the layout and the labels
    picture = png(figure)
    if path:
        path.write_bytes(picture)
        write_csv(drawn, path.with_suffix(".csv"))
        for ending, pdf in _pdfs(original, picture).items():
            path.with_name(name + ending).write_bytes(pdf.tobytes())
    sizes = {"width": round(figure.get_figwidth() * DPI / 2), "alt": alt}
    forms: dict[str, Any] = {"image/png": picture, "text/plain": alt}
    forms[PLOTTED] = plotted.summary(drawn)  # no browser shows this, but nbval compares it
    if live:
        forms[WIDGET] = {"model_id": live.model_id, "version_major": 2, "version_minor": 0}
    display(forms, metadata={"image/png": sizes, "bkit": f"figures/{name}"}, raw=True)
    display({"text/html": _caption(caption), "text/plain": caption}, raw=True)


@_quietly()
def _pdfs(figure: Figure, picture: bytes) -> dict[str, Any]:
    """Each file's bytes. They take most of a second to draw, so the cache keeps them."""
    entry = f"figures/{digest(picture)}"
    if not (pdfs := cache.get(entry, columns.CODE)):
        pdfs = {}
        for ending, version in columns.versions(figure).items():
            arrange(version)
            version.savefig(file := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
            pdfs[ending] = np.frombuffer(file.getvalue(), np.uint8)
        cache.put(entry, columns.CODE, pdfs)
    return pdfs


def table(frame: pl.DataFrame, name: str | None = None, caption: str = "", digits: int = 4) -> None:
    """Display every row of a frame. Only a table with a name is written to files."""
    if any("published" in column.lower() for column in frame.columns):
        caption = f"{caption} {caveat()}".strip()
    page = as_html(frame, digits) + (_caption(caption) if caption else "")
    forms = {"text/html": page, "text/plain": caption or "A table."}
    display(forms, metadata={"bkit": f"tables/{name}"} if name else {}, raw=True)
    if name and (path := _result("tables", f"{name}.csv")):
        write_csv(frame, path)
        path.with_suffix(".tex").write_text(as_latex(frame, caption, digits), "utf-8")


@_quietly()
def png(figure: Figure) -> bytes:
    """The figure in 256 colours, which keeps a notebook small enough for GitHub to show."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(DPI)
    canvas, file = FigureCanvasAgg(figure), io.BytesIO()
    arrange(figure)
    canvas.draw()
    picture = Image.frombytes("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))
    picture.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(file, "png")
    return file.getvalue()


def as_html(frame: pl.DataFrame, digits: int = 4) -> str:
    sides = ["right" if kind.is_numeric() else "left" for kind in frame.dtypes]

    def row(tag: str, texts: Any) -> str:
        cells = zip(sides, map(escape, texts), strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in cells)

    body = "".join(f"<tr>{row('td', r)}</tr>\n" for r in _texts(frame, digits))
    head = f"<thead><tr>{row('th', frame.columns)}</tr></thead>"
    return f'<table style="margin-left:0">{head}<tbody>\n{body}</tbody></table>'


def as_latex(frame: pl.DataFrame, caption: str = "", digits: int = 4) -> str:
    """A table for a paper that uses the package booktabs."""

    def row(texts: Any) -> str:
        return " & ".join(text.translate(LATEX) for text in texts) + r" \\"

    sides = "".join("r" if kind.is_numeric() else "l" for kind in frame.dtypes)
    head = r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(LATEX)}}}"
    rules = rf"\begin{{tabular}}{{{sides}}}", r"\toprule", row(frame.columns), r"\midrule"
    foot = r"\bottomrule", r"\end{tabular}", r"\end{table}", ""
    return "\n".join([*head, *rules, *map(row, _texts(frame, digits)), *foot])


def _texts(frame: pl.DataFrame, digits: int) -> list[list[str]]:
    return [[_text(v, column, digits) for column, v in row.items()] for row in frame.to_dicts()]


def escape(text: str) -> str:
    """Text that is neither markup nor, between two dollar signs, a formula."""
    return html.escape(text).replace("$", "<span>$</span>")


def _text(value: Any, column: str, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:z,.{digits}f}"
    if type(value) is int and column not in ("user", "item", "year"):
        return f"{value:,}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)


def _caption(text: str) -> str:
    return f'<p style="max-width:46em"><em>{escape(text)}</em></p>'


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """A CSV file, with an apostrophe before text that a spreadsheet would run as a formula."""

    def guard(text: Any) -> Any:
        return text.str.replace(r"^([=+\-@\t\r])", "'$1")

    lists = [name for name, kind in frame.schema.items() if kind == pl.List]
    frame = frame.with_columns(pl.col(lists).cast(pl.List(pl.String)).list.join(", "))
    frame = frame.with_columns(guard(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)))
    frame.columns = guard(pl.Series(frame.columns)).to_list()
    frame.write_csv(path, include_bom=True)  # the mark tells Excel that it is UTF-8


def _result(kind: str, name: str) -> Path | None:
    if not (results := os.environ.get("BKIT_RESULTS")):
        return None
    Path(results, kind).mkdir(parents=True, exist_ok=True)
    return Path(results, kind, name)
