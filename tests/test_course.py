"""The notebook kit: what it displays, what it writes, and what it refuses."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from IPython.core.interactiveshell import InteractiveShell

import bkit
from bkit import course
from bkit.course import output, source

AWKWARD = ["=1+1", "<b>bold", "$5 a $day", r"$\frac$", "千と千尋"]


@pytest.fixture
def shown(monkeypatch):
    seen = []
    monkeypatch.setattr(output, "display", lambda forms, **rest: seen.append(forms | rest))
    return seen


@pytest.fixture
def undated(frame, tmp_path, monkeypatch):
    frame.drop("date").write_parquet(tmp_path / "undated.parquet")
    monkeypatch.setenv("BKIT_DATA", str(tmp_path / "undated.parquet"))
    return course.ratings()


def test_a_finding_asserts_on_the_bundled_set(capsys):
    course.finding("A holds.", True)
    assert capsys.readouterr().out == "✓ A holds.\n"
    with pytest.raises(AssertionError, match="B holds"):
        course.finding("B holds.", False)


def test_a_finding_only_reports_on_other_data(undated, capsys):
    course.finding("B holds.", False)
    assert "Not so" in capsys.readouterr().out


def test_a_cell_is_skipped_if_the_data_lacks_what_it_needs(undated, monkeypatch):
    shell = InteractiveShell()
    monkeypatch.setattr(source, "get_ipython", lambda: shell)
    course.ratings()
    cell = "# Solution\n# needs: dates, genres\nx = 1\n"
    assert "Skipped: this cell needs dates and genres." in shell.transform_cell(cell)
    monkeypatch.delenv("BKIT_DATA")
    assert shell.transform_cell(cell) == cell
    with pytest.raises(ValueError, match="'colours'"):
        shell.transform_cell("# needs: colours\n")


@dataclass(frozen=True, repr=False)
class Vast(bkit.GlobalEffects):
    def memory(self, data):
        return 10**15


def test_models_that_cannot_run_are_left_out_by_name(undated, split, capsys):
    models = {"vast": Vast(), "timed": bkit.UserBias(drift=True), "fine": bkit.GlobalEffects()}
    assert list(course.runnable(models, undated.prize_split())) == ["fine"]
    memory, dates = capsys.readouterr().out.splitlines()
    assert memory.startswith("Left out: vast needs 1,000,000.0 GB")
    assert dates == "Left out: timed needs dates."
    assert list(course.runnable(models, split)) == ["timed", "fine"]


def test_a_table_shows_every_row_and_keeps_text_as_text(shown, tmp_path, monkeypatch):
    monkeypatch.setenv("BKIT_RESULTS", str(tmp_path))
    frame = pl.DataFrame({"=title": AWKWARD * 20, "gain": np.arange(100) / -7e5})
    course.table(frame, "titles", "<i>Caption")
    page = shown[0]["text/html"]
    assert page.count("<tr>") == 101
    assert ">0.0000<" in page and ">-0.0001<" in page
    assert not any(raw in page for raw in ("<b>", "<i>", "$5", "-0.0000", "f64"))
    saved = pl.read_csv(tmp_path / "tables" / "titles.csv")
    assert saved["'=title"][:2].to_list() == ["'=1+1", "<b>bold"]
    assert saved["gain"].equals(frame["gain"])
    assert frame.columns[0] == "=title"


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_figure_has_alt_text_a_caption_and_two_files(shown, tmp_path, monkeypatch):
    monkeypatch.setenv("BKIT_RESULTS", str(tmp_path))
    figure = course.waterfall(
        pl.DataFrame({"term": AWKWARD, "value": [3, 1, -1, 0.5, 0.1]}, strict=False), 4
    )
    course.show(figure, "steps", "Caption.", alt="Steps.")
    assert shown[0]["metadata"]["image/png"]["alt"] == "Steps."
    assert shown[1]["text/plain"] == "Caption."
    assert (tmp_path / "figures" / "steps.png").read_bytes() == shown[0]["image/png"]
    assert (tmp_path / "figures" / "steps.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(ValueError, match="alt text"):
        course.show(figure, "steps", "Caption.", alt="")


def test_a_long_waterfall_still_ends_at_the_prediction():
    parts = pl.DataFrame({"term": map(str, range(30)), "value": [3.0, *np.linspace(-0.1, 0.2, 29)]})
    ax = course.waterfall(parts).axes[0]
    assert ax.get_yticklabels()[-2].get_text() == "21 smaller terms"
    assert ax.texts[-1].get_text() == f"{parts['value'].sum():.2f}"


def test_a_forest_draws_each_interval(split):
    scores = bkit.compare([bkit.GlobalEffects(n) for n in (0, 1, 2)], split)
    drawn = [tuple(line.get_xdata()) for line in course.forest(scores).axes[0].lines]
    assert set(scores.select("low", "high").rows()) <= set(drawn)


def test_labels_of_crowded_curves_do_not_overlap():
    figure, left, right = course.beside(xscale="log")
    lines = {f"model {n}": ([10, 100, 1000], [1, 0.5, 0.2 + n / 1e4]) for n in range(5)}
    course.curves(left, lines, marks={name: [20, 50] for name in lines})
    course.curves(right, {"model 3": ([1, 2], [1, 2])})
    output.png(figure)
    boxes = [text.get_window_extent() for text in left.texts if text.get_text()]
    assert len(boxes) == 15
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert right.lines[0].get_color() == left.lines[3].get_color()
