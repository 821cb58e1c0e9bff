"""The manual's code runs, and the committed notebooks keep the course's promises."""

import re
from pathlib import Path

import pytest

from bkit.course import notebooks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(text(p))], ids=lambda p: p.name)
def test_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in BLOCK.finditer(text(page)):
        above = "\n" * text(page).count("\n", 0, block.start(1))  # errors name the page's line
        exec(compile(above + block[1], str(page), "exec"), names)


@pytest.mark.parametrize("path", notebooks.find(), ids=lambda path: path.stem)
def test_notebook_is_ready_to_read(path):
    notebook = notebooks.read(path)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert path.stat().st_size < 1e6
    assert "widgets" not in notebook.metadata
    assert all(cell.execution_count for cell in code), "nbval does not compare a cell never run"
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    pictures = [o for o in outputs if "image/png" in o.get("data", {})]
    assert all(o.metadata.get("image/png", {}).get("alt") for o in pictures)
    assert sum(map(notebooks.is_solution, code)) >= 2
    assert "**Assumes**" in notebook.cells[0].source


def test_links_between_notebooks_lead_somewhere():
    links = {name for p in notebooks.find() for name in re.findall(r"\]\((\d\d-[^)#]*)", text(p))}
    assert links <= {path.name for path in notebooks.find()}
