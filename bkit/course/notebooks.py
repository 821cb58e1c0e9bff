"""Finding the course's notebooks, and handing out copies."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from bkit.course.output import WIDGET
from bkit.course.personal import UPLOAD
from bkit.course.source import features, has, ratings
from bkit.support import paths
from bkit.support.arrays import digest

HANDOUT = "without-solutions.txt"  # marks a folder for students
FOLDED = "<details><summary>Solution</summary>\n\n{}\n\n</details>"


def find(wanted: Sequence[str] = ()) -> list[Path]:
    """The notebooks with these numbers or names, or else all."""
    every, chosen = sorted(paths.NOTEBOOKS.glob("[0-9][0-9]-*.ipynb")), set()
    for word in wanted:
        found = {path for path in every if Path(word).stem.zfill(2) in (path.stem, path.stem[:2])}
        if not found:
            numbers = ", ".join(path.stem[:2] for path in every)
            raise ValueError(f"there is no notebook {word!r}; choose from {numbers}")
        chosen |= found
    return sorted(chosen) or every


def read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def is_solution(cell: NotebookNode) -> bool:
    return "solution" in cell.metadata.get("tags", ())


def for_the_data(path: Path) -> NotebookNode:
    """The notebook less any cell with a tag, such as "bundled", that the ratings do not meet."""
    notebook, lacking = read(path), {name for name, present in features().items() if not present}
    notebook.cells = [c for c in notebook.cells if lacking.isdisjoint(c.metadata.get("tags", ()))]
    return notebook


def clear(notebook: NotebookNode) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None


def keep_pictures(model: dict[str, Any], **_: Any) -> None:
    """Jupyter calls this as it saves. A control ends with its kernel, so store only its picture."""
    for cell in model["content"]["cells"] if model["type"] == "notebook" else ():
        for output in cell.get("outputs", ()):
            if "image/png" in output.get("data", {}) or UPLOAD in output.get("data", {}).values():
                output["data"].pop(WIDGET, None)


def copy(folder: Path, student: bool = False) -> list[str]:
    """Give `folder` copies for the ratings in use. Say which it holds that had to be kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if student:
        (folder / HANDOUT).write_bytes(b"bkit lab copies no solutions into this folder.\n")
    kept = []
    for source in find():
        ours, target = _to_work_in(source, not (folder / HANDOUT).exists()), folder / source.name
        theirs = ours if not target.exists() else new_notebook()
        with suppress(OSError, ValueError, AttributeError, nbformat.ValidationError):
            theirs = read(target)
        made = theirs.metadata.get("bkit_copy", {})
        edited, other = made.get("cells") != _digest(theirs), made.get("data") != ratings().name
        if not target.exists() or (not edited and made != ours.metadata.bkit_copy):
            nbformat.write(ours, target)
        elif edited or (student and theirs.cells != ours.cells):
            risk = ", and may hold solutions or private data" * student
            risk += f". Its text and outputs are for {made['data']}" if made and other else ""
            kept.append(f"Kept {target}, which differs from the course's{risk}.")
    return kept


def _to_work_in(source: Path, solutions: bool) -> NotebookNode:
    """Each solution becomes a cell to answer in, over folded text, which Shift+Enter cannot run."""
    notebook, cells = for_the_data(source), []
    for cell in notebook.cells:
        if not is_solution(cell):
            cells.append(cell)
            continue
        code, text = cell.cell_type == "code", cell.source.removeprefix("# Solution\n")
        answer = new_code_cell("# Your answer\n") if code else new_markdown_cell("*Your answer*")
        if not (cells and cells[-1].id.endswith("-solution")):
            cells.append(NotebookNode(answer | {"id": cell.id}))
        text = FOLDED.format(f"```python\n{text}\n```" if code else text)
        cells.append(new_markdown_cell(text, id=f"{cell.id}-solution"))
    notebook.cells = [cell for cell in cells if solutions or not cell.id.endswith("-solution")]
    if not has("bundled"):
        clear(notebook)
    notebook.metadata["bkit_copy"] = {"data": ratings().name, "cells": _digest(notebook)}
    return notebook


def _digest(notebook: NotebookNode) -> str:
    return digest(*(cell.source for cell in notebook.cells))


def keep_from_git(folder: Path, patterns: list[str]) -> None:
    """Have git ignore all of a new folder, or these names in one that holds other things too."""
    folder.mkdir(parents=True, exist_ok=True)
    patterns = patterns if any(folder.iterdir()) else ["*"]
    with (folder / ".gitignore").open("a+", encoding="utf-8") as file:
        file.seek(0)
        listed = file.read().splitlines()
        if missing := [p for p in patterns if p not in listed and "*" not in listed]:
            print("\n# bkit: these may show people's ratings", *missing, sep="\n", file=file)
