"""The notebook kit: what it displays, what it writes, and what it refuses."""

import runpy
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from IPython.core.interactiveshell import InteractiveShell
from notebook_checks import Roughly

import bkit
from bkit import course
from bkit.course import columns, output, plotted, source
from bkit.models.additive import layout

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


def test_a_failed_finding_stops_only_the_tests(monkeypatch, capsys):
    monkeypatch.delenv("BKIT_STRICT")
    course.finding("A holds.", True)
    course.finding("B holds.", False)
    assert capsys.readouterr().out == "✓ A holds.\n✗ Not so on these ratings: B holds.\n"
    monkeypatch.setenv("BKIT_STRICT", "1")
    with pytest.raises(AssertionError, match="B holds"):
        course.finding("B holds.", False)


@pytest.mark.parametrize(
    ("low", "high", "mark", "small"),
    [(-3, -2, "✓", "no"), (-3, 0, "?", "undecided"), (-0.5, 0.5, "?", "yes"), (2, 3, "✗", "no")],
)
def test_a_difference_is_undecided_while_its_interval_holds_0(
    low, high, mark, small, undated, capsys
):
    scores = pl.DataFrame({"model": "A", "difference": (low + high) / 2, "low": low, "high": high})
    course.finding("A wins.", course.gap(scores, "A") < 0)
    assert capsys.readouterr().out[0] == mark
    assert course.gap(scores).words("✓", "✗", "?") == mark
    assert str(course.gap(scores).within(1)) == small
    assert -course.gap(scores) == course.Interval(-(low + high) / 2, -high, -low)


def test_features_are_those_of_the_ratings_in_hand(frame, monkeypatch):
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    runpy.run_path(source.__file__)
    cell = "# Solution\n# needs: dates, genres, bundled\nx = 1\n"
    assert shell.transform_cell(cell) == cell
    shell.user_ns["ratings"] = bkit.load(frame.drop("date"))
    assert "needs dates and genres and the bundled ratings." in shell.transform_cell(cell)
    shell.user_ns["ratings"] = bkit.load()
    assert shell.transform_cell(cell) == cell
    with pytest.raises(ValueError, match="'colours'"):
        shell.transform_cell("# needs: colours\n")


def test_only_small_data_gets_five_splits(ratings, monkeypatch):
    five = course.splits(ratings)
    assert len({split.part.tobytes() for split in five}) == 5
    assert course.where(five).endswith("pooled over 5 splits")
    monkeypatch.setattr(source, "AMPLE", len(five[0].hidden))
    (one,) = course.splits(ratings)
    assert np.array_equal(one.part, ratings.prize_split().part)


def test_table_1_keeps_one_form_of_day_factors_at_every_size(frame, split, monkeypatch):
    assert course.compact(split) is None
    days = frame.select("user", "date").n_unique()
    monkeypatch.setattr(layout, "STORED_LIMIT", 4 * 1000 * days)  # too little for f=2000 alone
    assert course.compact(split) is True
    assert course.compact(bkit.load(frame.drop("date")).prize_split()) is None


def test_whatever_a_figure_draws_is_read_back():
    figure, (left, right) = course.figure(2)
    course.curves(left, {"by day": (np.array(["2005-01-02"], "M8[D]"), [3.5])})
    left.axhline(2)
    course.ladder(right, {"SVD": 0.9})
    right.barh([0], [7], label="bar")
    right.scatter([4], [5], label="dot")
    course.label(right, 4, 5, "Heat")
    right.imshow([[6]])
    rows = plotted.values(figure).drop("panel").rows()
    assert ("by day", "2005-01-02", 12785, 3.5, None) in rows
    assert ("series 2", None, None, 2, None) in rows
    assert ("RMSE", "SVD", 0.9, 0, None) in rows
    assert rows[-3:-1] == [("bar", "SVD", 7, 0, None), ("dot", "Heat", 4, 5, None)]
    assert rows[-1][-1] == 6


@pytest.mark.parametrize("n", [3, 400])
def test_one_changed_point_changes_what_nbval_compares(n, shown):
    for last in (0.9, 0.95):
        figure, ax = course.figure()
        ax.plot([0.9] * (n - 1) + [last])
        course.show(figure, "line", "Caption.", alt="A line.")
    assert Roughly(shown[0][output.PLOTTED]) != Roughly(shown[2][output.PLOTTED])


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
    latex = (tmp_path / "tables" / "titles.tex").read_text("utf-8")
    assert r"\$\textbackslash{}frac\$ & 0.0000 \\" in latex


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_figure_has_alt_text_a_caption_and_its_files(shown, tmp_path, monkeypatch):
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


def test_a_column_gets_the_panels_stacked_or_ours_alone():
    figure, left, right = course.beside()
    course.curves(left, {"SVD++(3)": ([1, 2], [1, 2])})
    course.ladder(right, {"Netflix's Cinematch": 0.95})
    versions = columns.versions(figure)
    column, ours = versions["-column.pdf"], versions["-ours.pdf"]
    output.png(column)
    above, below = (ax.get_tightbbox() for ax in column.axes)
    assert above.y0 > below.y1
    assert all(column.bbox.containsx(x) for x in (above.x1, below.x0, below.x1))
    assert left.xaxis.label.get_fontsize() * 3.4 / column.get_figwidth() > 7.5
    assert [ax.get_title("left") for ax in ours.axes] == [left.get_title("left")]
    assert (figure.axes, figure.get_figwidth()) == ([left, right], 10)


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
