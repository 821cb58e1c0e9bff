"""Finding the course's notebooks, and handing out copies."""

from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from bkit.support import paths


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


def copy(folder: Path, solutions: bool = True) -> list[Path]:
    """Copy the notebooks that `folder` lacks. Return those that it holds in another form."""
    folder.mkdir(parents=True, exist_ok=True)
    different = []
    for source in find():
        notebook, target = read(source), folder / source.name
        for n, cell in enumerate(notebook.cells):
            if is_solution(cell) and not solutions:
                kind = getattr(nbformat.v4, f"new_{cell.cell_type}_cell")
                prompt = "# Your answer\n" if cell.cell_type == "code" else "*Your answer*"
                notebook.cells[n] = kind(prompt, id=cell.id)
        text = f"{nbformat.writes(notebook)}\n".encode()
        if not target.exists():
            target.write_bytes(text)
        elif target.read_bytes() != text:
            different.append(target)
    return different
