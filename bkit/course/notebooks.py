"""Finding the course's notebooks, and handing out copies."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from bkit.support import paths

HANDOUT = "without-solutions.txt"  # marks a folder for students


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


def copy(folder: Path, student: bool = False, outputs: bool = True) -> list[Path]:
    """Copy the notebooks that `folder` lacks. Return those that it holds with other cells."""
    folder.mkdir(parents=True, exist_ok=True)
    if student:
        (folder / HANDOUT).write_bytes(b"bkit lab copies no solutions into this folder.\n")
    different = []
    for source in find():
        notebook, target = read(source), folder / source.name
        for n, cell in enumerate(notebook.cells):
            if is_solution(cell) and (folder / HANDOUT).exists():
                kind = getattr(nbformat.v4, f"new_{cell.cell_type}_cell")
                prompt = "# Your answer\n" if cell.cell_type == "code" else "*Your answer*"
                notebook.cells[n] = kind(prompt, id=cell.id)
            elif cell.cell_type == "code" and not outputs:
                cell.outputs, cell.execution_count = [], None
        if not target.exists():
            nbformat.write(notebook, target)
        elif not _matches(target, notebook, outputs=student):
            different.append(target)
    return different


def _matches(path: Path, notebook: NotebookNode, outputs: bool) -> bool:
    with suppress(ValueError, AttributeError, nbformat.ValidationError):  # no notebook at all
        ours, theirs = ([(c.source, outputs and c.get("outputs")) for c in version.cells]
                        for version in (notebook, read(path)))  # fmt: skip
        return ours == theirs
    return False


def keep_from_git(folder: Path, patterns: list[str]) -> None:
    """Have git ignore all of a new folder, or these names in one that holds other things too."""
    folder.mkdir(parents=True, exist_ok=True)
    patterns = patterns if any(folder.iterdir()) else ["*"]
    with (folder / ".gitignore").open("a+", encoding="utf-8") as file:
        file.seek(0)
        listed = file.read().splitlines()
        if missing := [p for p in patterns if p not in listed and "*" not in listed]:
            print("\n# bkit: these may show people's ratings", *missing, sep="\n", file=file)
