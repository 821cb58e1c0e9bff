"""The commands, on small made-up notebooks."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import polars as pl
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import bkit
from bkit.cli import main
from bkit.course import notebooks, reproduce
from bkit.support import disk, paths

FIGURE = """
import sys, bkit
from bkit import course
ratings = course.ratings()
split = ratings.prize_split()
models = course.runnable({"=two": bkit.GlobalEffects(2), "timed": bkit.ItemBias(bins=2)}, split)
scores = bkit.compare(models, split)
course.table(scores, "00-scores", "Scores.")
course.show(course.forest(scores), "00-forest", "A forest.", alt="Some intervals.")
print(sys.executable)
"""
DATED = '# needs: dates\ncourse.table(scores, "00-dated", "Only with dates.")'
LECTURE = """{% from "macros.md" import figure, number with context %}
# Mine
It is {{ number("00-scores", "timed") }}.
{{ figure("00-forest") }}{{ figure("01-absent") }}
"""


def write(folder, name, *cells):
    title = new_markdown_cell(f"# {name}\nSee [more](01-second.ipynb).")
    nbformat.write(new_notebook(cells=[title, *cells]), folder / f"{name}.ipynb")


@pytest.fixture(autouse=True)
def course_folder(tmp_path, monkeypatch):
    """A checkout with two notebooks. The commands' changes to the environment end with the test."""
    folder = tmp_path / "checkout" / "notebooks"
    folder.mkdir(parents=True)
    answer = new_code_cell("print('the secret')", metadata={"tags": ["solution"]})
    write(folder, "00-first", new_code_cell(FIGURE), new_code_cell(DATED), answer)
    write(folder, "01-second", new_code_cell("1 / 0"))
    monkeypatch.setattr(paths, "ROOT", folder.parent)
    monkeypatch.setattr(paths, "NOTEBOOKS", folder)
    monkeypatch.chdir(tmp_path)
    before = os.environ.copy()
    yield folder
    os.environ.clear()
    os.environ.update(before)


@pytest.mark.slow
def test_reproduce_writes_a_handout_and_replaces_only_its_own_files(tmp_path, frame, capsys):
    out = tmp_path / "results"
    Path("mine.md").write_text(LECTURE)
    assert main(["reproduce", "0", "--refresh", "--lecture", "mine.md"]) == 0
    page = (out / "00-first.html").read_text("utf-8")
    assert all(part in page for part in ('alt="Some intervals."', "<details", "00-scores.tex"))
    assert "01-second" not in page
    rmse = pl.read_csv(out / "tables" / "00-scores.csv")["rmse"][1]
    slides = (out / "slides.html").read_text("utf-8")
    assert all(part in slides for part in ("A forest.", f"is {rmse:.4f}", "has no 01-absent"))
    for file in re.findall(r'href="((?:figures|tables)/[^"]*)', page):
        assert (out / file).stat().st_size
    assert (out / "tables" / "00-dated.csv").exists()
    assert (out / "figures" / "00-forest.pdf").exists()
    assert [path.name for path in (paths.ROOT / "figures").iterdir()] == ["00-forest.png"]
    stored = notebooks.read(paths.NOTEBOOKS / "00-first.ipynb")
    assert stored.cells[1].outputs[-1].text.strip() == sys.executable
    assert "bkit" not in stored.metadata

    (out / "tables" / "00-mine.csv").touch()
    frame.write_csv("dated.csv")
    assert main(["reproduce", "--data", "dated.csv", "--no-date", "--jobs", "2"]) == 1
    said = capsys.readouterr()
    assert "Columns left out: 'date'." in said.out
    assert "Left out: timed needs dates." in said.out
    assert "01-second: FAILED\n    Stopped in cell 1: ZeroDivisionError" in said.out
    assert said.err == "bkit: these notebooks stopped early: 01-second\n"
    assert {path.stem for path in out.glob("tables/*")} == {"00-mine", "00-scores"}
    assert pl.read_csv(out / "tables" / "00-scores.csv")["model"].to_list() == ["'=two"]
    index = (out / "index.html").read_text("utf-8")
    assert all(part in index for part in ("00-first.html", "Left out", "Stopped", "00-dated needs"))
    assert "01-second.html" in (out / "00-first.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_stops_reproduce_and_its_kernels(tmp_path, course_folder, jobs):
    for name in ("00-first", "01-second", "02-third"):
        note = f"open({str(tmp_path / 'started')!r} + str(os.getpid()), 'w').close()"
        write(course_folder, name, new_code_cell(f"import os, time\n{note}\ntime.sleep(120)"))
    script = (
        "import pathlib, bkit.support.paths, bkit.cli as cli\n"
        f"bkit.support.paths.NOTEBOOKS = pathlib.Path({str(course_folder)!r})\n"
        f"raise SystemExit(cli.main(['reproduce', '--jobs={jobs}']))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as run:
        while not list(tmp_path.glob("started*")) and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[1] == "bkit: stopped. The finished fits are kept.\n"
    kernels = [int(path.name.removeprefix("started")) for path in tmp_path.glob("started*")]
    assert 1 <= len(kernels) <= jobs
    assert not any(map(psutil.pid_exists, kernels))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reproduce 42", "no notebook '42'"),
        ("reproduce --jobs 0", "--jobs must be"),
        ("reproduce --data absent.csv", "absent.csv"),
        ("reproduce --data ml-1m --refresh", "bundled"),
        ("reproduce --out checkout", "another --out"),
        ("reproduce --lecture absent.md", "absent.md"),
        ("lab --data absent.csv", "absent.csv"),
        ("lab --edit --data ratings.csv", "bundled"),
        ("lab checkout/notebooks", "originals"),
        ("lab --student checkout/notebooks", "originals"),
        ("prize score absent", "absent"),
    ],
)
def test_an_error_is_one_line(arguments, cause, frame, capsys):
    frame.write_csv("ratings.csv")
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.slow
def test_a_long_run_says_how_long_and_shows_its_fits(course_folder, monkeypatch, capsys):
    slow = "for _ in bkit.support.parallel.progress(range(15), 'epochs'):\n    time.sleep(0.1)\n"
    write(course_folder, "00-first", new_code_cell(f"import bkit, time\n{slow}print('after')"))
    shown = []
    monkeypatch.setattr(reproduce.tqdm, "set_description_str", lambda _, text: shown.append(text))
    monkeypatch.setattr(reproduce.checks, "free_memory", lambda: 1e9)
    monkeypatch.setitem(reproduce.COSTS, "00", 7200 / 0.5 / 0.6)  # five splits of 0.1 million
    assert main(["reproduce", "0", "--jobs", "1"]) == 0
    said = capsys.readouterr().out
    assert said.index("roughly 2 hours") < said.index("00-first: done")
    assert any(text.startswith("epochs") for text in shown)
    (printed,) = notebooks.read(Path("results/notebooks/00-first.ipynb")).cells[1].outputs
    assert printed.text == "after\n"


def test_work_that_notebooks_share_is_expected_once(bundled, monkeypatch):
    monkeypatch.setattr(reproduce, "USUAL", 0)

    def expected(*numbers):
        return reproduce.expected([Path(f"{n}-name.ipynb") for n in numbers], bundled)

    assert expected("08") < expected("10") == expected("08", "10", "11")
    assert expected("07") < expected("04", "07") < expected("04") + expected("07")
    assert expected("00", "02") == pytest.approx(expected("00") + expected("02"))


def test_students_get_no_solutions(tmp_path):
    assert main(["lab", "--student", "homework"]) == 0
    text = (tmp_path / "homework" / "00-first.ipynb").read_text("utf-8")
    assert "the secret" not in text
    assert "Your answer" in text
    assert "course.forest" in text


@pytest.fixture
def launched(monkeypatch):
    log = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", log.append)
    return log


def test_a_folder_for_students_stays_without_solutions(tmp_path, launched, capsys):
    main(["lab", "--student", "homework"])
    (tmp_path / "homework" / "00-first.ipynb").unlink()
    main(["lab", "homework"])
    main(["lab", "homework"])
    assert "the secret" not in (tmp_path / "homework" / "00-first.ipynb").read_text("utf-8")
    assert "Kept" not in capsys.readouterr().out


@pytest.mark.parametrize("where", [[], ["new/folder"], ["."]])
def test_other_data_reaches_neither_git_nor_a_handout(where, frame, launched, tmp_path):
    def untracked():
        return subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)

    frame.write_csv("survey.csv")
    subprocess.run(["git", "init", "-q"], check=True)
    before = untracked()
    main(["lab", *where, "--data", "survey.csv"])
    opened = Path(launched[0][0], "00-first.ipynb")
    opened.write_text(opened.read_text("utf-8").replace("Scores.", "Ann"), "utf-8")
    assert untracked().removeprefix(".gitignore\n") == before
    main(["lab", "--student", "homework"])
    assert "Ann" not in (tmp_path / "homework" / "00-first.ipynb").read_text("utf-8")


def test_editing_the_originals_takes_a_flag(launched, course_folder):
    main(["lab", "--edit"])
    assert launched[0][0] == str(course_folder)


def test_lab_keeps_an_edited_notebook_and_jupyters_defaults(tmp_path, launched, capsys):
    main(["lab", "mine"])
    (tmp_path / "mine" / "00-first.ipynb").write_text("my work")
    (tmp_path / "mine" / "01-second.ipynb").unlink()
    main(["lab", "mine", "--no-browser"])
    assert (tmp_path / "mine" / "00-first.ipynb").read_text() == "my work"
    assert (tmp_path / "mine" / "01-second.ipynb").exists()
    assert capsys.readouterr().out.count("Kept") == 1
    folder, yes, hook = launched[0]
    assert (folder, yes) == (str(tmp_path / "mine"), "-y")
    assert launched[1] == [folder, yes, hook, "--no-browser"]


def test_a_solution_cannot_be_run_by_stepping_through(tmp_path, launched):
    main(["lab", "mine"])
    *_, answer, solution = notebooks.read(tmp_path / "mine" / "00-first.ipynb").cells
    assert (answer.cell_type, answer.source) == ("code", "# Your answer\n")
    assert solution.cell_type == "markdown"
    assert solution.source.startswith("<details>") and "the secret" in solution.source


def test_copies_follow_the_data_unless_edited(tmp_path, course_folder, frame, launched, capsys):
    for name in ("00-first", "01-second"):
        prose = new_markdown_cell("SVD wins.", metadata={"tags": ["bundled"]})
        ran = new_code_cell("1", outputs=[new_output("stream", text="Toy Story")])
        write(course_folder, name, prose, ran)
    main(["lab", "mine"])
    first, second = sorted(tmp_path.glob("mine/*.ipynb"))
    assert all(part in first.read_text() for part in ("SVD wins.", "Toy Story"))
    second.write_text(second.read_text().replace("SVD wins.", "My notes"))
    frame.write_csv("survey.csv")
    main(["lab", "mine", "--data", "survey.csv"])
    assert not any(part in first.read_text() for part in ("SVD wins.", "Toy Story"))
    assert "My notes" in second.read_text()
    assert "Its text and outputs are for MovieLens" in capsys.readouterr().out


def test_clearing_the_cache_spares_other_files(split, capsys):
    bkit.compare([bkit.GlobalEffects(1), bkit.GlobalEffects(2)], split)
    others = ["thesis.tex", "predictions/mine.zip", "sources/main.c", "downloads/ml-1m.zip"]
    for name in [*others, f"sources/{'a' * 64}.bkit"]:
        (disk.cache_folder() / name).parent.mkdir(exist_ok=True)
        (disk.cache_folder() / name).touch()
    main(["cache"])
    assert "predictions: 2 stored" in capsys.readouterr().out
    main(["cache", "--clear"])
    left = [path for path in disk.cache_folder().rglob("*") if path.is_file()]
    assert sorted(left) == sorted(disk.cache_folder() / name for name in others)


def test_a_prize_from_start_to_finish(tmp_path, frame, capsys):
    frame.write_csv("ratings.csv")
    assert main(["prize", "make", "prize", "--data", "ratings.csv"]) == 0
    pairs = pl.read_csv(tmp_path / "prize" / "students" / "qualifying.csv")
    for team, guess in {"low": 2.0, "high": 4.0, "wordy": "good"}.items():
        entry = pairs.with_columns(prediction=pl.lit(guess))
        entry.write_csv(tmp_path / "prize" / "submissions" / f"{team}.csv")
    capsys.readouterr()
    assert main(["prize", "score", "prize", "--out", "board"]) == 0
    said = capsys.readouterr().out
    assert said.index("high") < said.index("low") < said.index("wordy was not scored")
    assert "test" not in said.splitlines()[0]
    assert (tmp_path / "board" / "leaderboard.png").exists()
    assert main(["prize", "score", "prize", "--reveal", "--merge", "low", "high"]) == 0
    assert "test" in capsys.readouterr().out.splitlines()[0]
