"""The controls that take something of the reader's own: a file, or their taste in films."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import ipywidgets as w
import numpy as np
import polars as pl
from IPython.display import display

from bkit.core.choice import Choice
from bkit.core.fit import Fit
from bkit.course.live import Drawing, code, live, written
from bkit.course.output import WIDGET, escape
from bkit.course.plots import figure, margin, plain, rows
from bkit.ratings.ratings import Ratings

OFFERED, SUGGESTED = 50, 6
UPLOAD = "Run this cell to get an upload button."
_uploads: list[Path] = []


def upload() -> Path | None:
    """Show a button, and return the file that it last received. That lasts as the kernel does."""
    button, note = w.FileUpload(description="Your file"), w.HTML()

    def keep(_: Any) -> None:
        _uploads.append(_received(button))
        note.value = f"Got {escape(_uploads[-1].name)}. Now choose Run, then Run All Cells."

    button.observe(keep, "value")
    panel = w.VBox([button, note]).add_class("bkit-upload")
    view = {"model_id": panel.model_id, "version_major": 2, "version_minor": 0}
    display({WIDGET: view, "text/plain": UPLOAD}, raw=True)
    return _uploads[-1] if _uploads else None


def newcomer(ratings: Ratings) -> Any:
    """A user id that nobody has."""
    last: Any = ratings.users.max()
    return f"{last} and you" if isinstance(last, str) else last + 1


def rater(fit: Fit, ratings: Ratings) -> None:
    """Search for films and rate them, or upload an export, and get recommendations."""
    titles, you = ratings.titles, newcomer(ratings)
    Choice.of(fit.chain.data)  # now, so that the first rating gets its answer at once
    given: dict[Any, float] = {}
    items = titles.films["item"]
    steps = np.unique(ratings.r)[::-1]
    steps = steps if len(steps) <= 11 else np.linspace(steps[0], steps[-1], 11)
    search = w.Text(
        description="search", placeholder="a title, then Enter", continuous_update=False
    )
    film = w.Dropdown(description="film")
    stars = w.Dropdown(description="your rating")
    stars.options = [("not seen", None), *((f"{step:g}", float(step)) for step in steps)]
    export = w.FileUpload(description="Your export")
    news = {"search": "", "export": ""}

    def offer(_: Any = None) -> None:
        if found := titles.search(search.value)[:OFFERED]:
            film.options = [(titles.label(row), items[row]) for row in found]
            film.index = 0
        news["search"] = "" if found else f"No title is like {search.value}."

    def recall(_: Any) -> None:
        mine = given.get(film.value)
        stars.index = 0 if mine is None else 1 + int(np.abs(steps - mine).argmin())
        if mine is not None:  # an export's rating may lie between two steps
            given[film.value] = mine

    def rate(_: Any) -> None:
        given.pop(film.value, None)
        if stars.value is not None:
            given[film.value] = stars.value

    def read(_: Any) -> None:
        try:
            mine = ratings.match(_received(export))
        except (ValueError, TypeError, MemoryError) as error:
            news["export"] = str(error)
            return
        given.update(mine.drop_nulls("item").select("item", "rating").rows())
        left = mine.filter(pl.col("item").is_null())["title"]
        news["export"] = f"Matched {len(mine) - len(left):,} of the export's {len(mine):,} titles."
        if len(left):
            news["export"] += f" Left out: {'; '.join(left[:10])}{' …' * (len(left) > 10)}"
        recall(None)

    for control, answer in ((search, offer), (film, recall), (stars, rate), (export, read)):
        control.observe(answer, "value")
    offer()

    def draw() -> Drawing:
        said = "".join(f"{escape(text)}<br>" for text in news.values() if text)
        if not given:
            best = ratings.find("").head(SUGGESTED)
            fig, ax = figure(height=3.2, xlabel="ratings", title="The most rated films")
            rows(best["title"], ax).barh(range(len(best)), best["ratings"], 0.6, label="ratings")
            return fig, f"{said}You have rated nothing yet. Pick a film, and give it a rating."
        mine = {"item": [*given], "rating": [*given.values()]}
        best = fit.with_user(you, mine).recommend(you, SUGGESTED)
        if best.is_empty():
            raise ValueError("You have rated every film, so none is left to recommend.")
        fig, ax = figure(height=3.2, xlabel="predicted rating", title="For you, best first")
        rows(best["title"], ax).plot(best["prediction"], range(len(best)), "o", ms=8)
        ax.margins(x=0.2)
        margin(ax, [plain(title or "", 30) for title in best["because"]], "because you rated")
        names = (f"{titles.label(items.index_of(i))}: {r:g}" for i, r in [*given.items()][::-1][:8])  # type: ignore[arg-type]
        said += f"You have rated {len(given):,}. {escape('; '.join(names))}"
        call = f"{written(fit, 'fit')}.with_user({you!r}, {mine}).recommend({you!r}, {SUGGESTED})"
        return fig, said + " …" * (len(given) > 8) + code(call)

    caption = "Live: search for films and rate them, or upload a Letterboxd or IMDb export."
    alt = "The most rated films, which give way to recommendations once you rate one."
    live([search, film, stars, export], draw, "13-rater", caption, alt)


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="bkit-uploads-")


def _received(button: w.FileUpload) -> Path:
    """The button's latest file, on disk. ipywidgets 7 gives a dict by name, and 8 a tuple."""
    files = button.value
    name, file = [*files.items()][-1] if isinstance(files, dict) else (files[-1]["name"], files[-1])
    path = Path(tempfile.mkdtemp(dir=_folder().name), Path(name).name)
    path.write_bytes(file["content"])
    return path
