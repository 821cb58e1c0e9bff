"""A student's first minutes: `bkit lab` in real Chromium, with every live control moved."""

import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import nbformat
import pytest
from jupyter_server.serverapp import list_running_servers
from nbformat.v4 import new_code_cell, new_notebook

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no chromium on the PATH")]

CELL = """
import bkit
from bkit import course
from bkit.course import widgets

ratings = course.ratings()
split = ratings.prize_split()
fit = bkit.svdpp(20).fit(split)
models = {f"{n} effects": bkit.GlobalEffects(n) for n in (1, 2, 6, 10)}
probe, hidden = bkit.probe_predictions(models, split), bkit.predictions(models, split, clip=False)

widgets.upload()
widgets.builder(split)
widgets.timeline(split)
widgets.film_map(fit)
widgets.rater(fit, ratings)
widgets.blender(probe, split.probe, hidden, split.hidden)
"""


def search(panel):
    panel.get_by_role("textbox").fill("star wars")
    panel.get_by_role("textbox").press("Enter")


MOVES = {
    "04-builder": lambda panel: panel.get_by_label("user bias by day").check(),
    "02-timeline": lambda panel: panel.locator("select").select_option(label="Forrest Gump (1994)"),
    "03-film-map": search,
    "13-rater": lambda panel: panel.locator("select").last.select_option(label="5"),
    "10-blender": lambda panel: panel.get_by_label("10 effects").uncheck(),
}


ONE_CONTROL = """
from bkit import course
from bkit.course.live import live, tick

box = tick("rising")

def draw():
    figure, ax = course.figure()
    ax.plot([0, box.value])
    return figure, f"It is {box.value}."

live([box], draw, "line", "A line.", "The picture of a control")
"""


def write(tmp_path, source):
    (tmp_path / "mine").mkdir()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = new_notebook(cells=[new_code_cell(source)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "mine" / "controls.ipynb")


@contextmanager
def serving(tmp_path):
    homes = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command = [sys.executable, "-m", "bkit", "lab", "mine", "--no-browser", "--allow-root"]
    with subprocess.Popen([*command, *offline], cwd=tmp_path, env=os.environ | homes) as process:
        try:
            while not (found := list(tmp_path.glob("RUNTIME/jpserver-*-open.html"))):
                assert process.poll() is None
                time.sleep(0.1)
            yield next(list_running_servers(str(found[0].parent)))
        finally:
            process.terminate()


@contextmanager
def opened(tmp_path):
    """The notebook in a new server and a new browser."""
    with serving(tmp_path) as server, playwright.sync_playwright() as tools:
        assert server["hostname"] == "localhost"
        with pytest.raises(urllib.error.HTTPError, match="403"):  # the token is still asked for
            urllib.request.urlopen(f"{server['url']}api/contents")
        page = tools.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(240_000)
        page.goto(f"{server['url']}lab/tree/controls.ipynb?token={server['token']}")
        page.get_by_text("| Idle").wait_for()
        yield page


def run(page):
    page.locator(".jp-CodeCell .cm-content").click()
    page.keyboard.press("Control+Enter")


def test_a_saved_control_reopens_as_its_picture(tmp_path):
    write(tmp_path, ONE_CONTROL)
    with opened(tmp_path) as page:
        run(page)
        page.get_by_label("rising").check()
        page.get_by_text("It is True.").wait_for()
        with page.expect_response(lambda r: r.request.method == "PUT" and ".ipynb" in r.url):
            page.keyboard.press("Control+s")
    with opened(tmp_path) as page:
        picture = page.locator(".jp-OutputArea img")
        picture.or_(page.get_by_text("Error displaying widget")).wait_for()
        assert picture.evaluate("picture => picture.decode().then(() => picture.naturalWidth)")
        assert "widget" not in page.locator(".jp-OutputArea").inner_text()


def test_each_control_answers(tmp_path):
    write(tmp_path, CELL)
    with opened(tmp_path) as page:
        run(page)
        for name, move in MOVES.items():
            panel = page.locator(f".bkit-{name}")
            picture, note = panel.locator("img"), panel.locator(".bkit-note")
            before = picture.get_attribute("src"), note.text_content()
            move(panel)
            playwright.expect(picture).not_to_have_attribute("src", before[0], timeout=60_000)
            playwright.expect(note).not_to_have_text(before[1], timeout=60_000)
        for name, said in ("upload", "Got mine.csv"), ("13-rater", "Matched 1 of"):
            with page.expect_file_chooser() as chooser:
                page.locator(f".bkit-{name} .widget-upload").click()
            text = b"Name,Year,Rating\nHeat,1995,4\n"
            chooser.value.set_files({"name": "mine.csv", "mimeType": "text/csv", "buffer": text})
            page.locator(f".bkit-{name}").get_by_text(said).wait_for()
        page.set_viewport_size({"width": 820, "height": 900})  # half a screen
        for name in MOVES:
            grid = page.locator(f".bkit-{name} .widget-gridbox")
            assert grid.evaluate("grid => grid.scrollWidth <= grid.clientWidth"), name
        page.locator(".bkit-04-builder mjx-container").wait_for()  # the formula is typeset
