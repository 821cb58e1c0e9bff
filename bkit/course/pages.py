"""The handout: a page for each notebook, a deck of slides, and an index to them."""

import re
from copy import deepcopy
from functools import cache
from html import escape
from pathlib import Path
from urllib.parse import quote

from nbconvert import HTMLExporter, SlidesExporter
from nbformat import NotebookNode
from nbformat.v4 import new_notebook

from bkit.course import notebooks

INDEX = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>The BellKor 2008 solution to the Netflix Prize</title>
<style>
  :root {{ color-scheme: light dark }}
  body {{ font: 1rem/1.5 system-ui, sans-serif; max-width: 60rem; margin: auto; padding: 1rem }}
  h2 {{ font-size: 1.2rem; margin: 2rem 0 0 }}
  p {{ margin: .3rem 0; overflow-wrap: anywhere }}
  img {{ height: 7rem; max-width: 100%; object-fit: contain; margin: .3rem .6rem 0 0 }}
</style>
<h1>The BellKor 2008 solution to the Netflix Prize</h1>
<p>A course that runs. Each page is one of bkit's notebooks, with its results. {slides}</p>
{sections}
</html>
"""
PAGE = """{% extends "lab/index.html.j2" %}
{% block body_header %}{{ super() }}<p><a href="index.html">← All notebooks</a></p>{% endblock %}
{% block any_cell scoped %}{% if "solution" in cell.metadata.get("tags", []) %}
<details><summary style="margin-left:6em">Solution</summary>{{ super() }}</details>
{% else %}{{ super() }}{% endif %}{% endblock %}
"""
_exporter = cache(lambda: HTMLExporter(raw_template=PAGE))


def write_page(notebook: NotebookNode, path: Path) -> None:
    _export(_exporter(), _for_the_web(notebook), _title(notebook), path)


def write_index(out: Path) -> None:
    """Cover every notebook that has been run into `out`, now or earlier."""
    found = {path.stem: notebooks.read(path) for path in sorted(out.glob("notebooks/*.ipynb"))}
    found = {name: notebook for name, notebook in found.items() if "bkit" in notebook.metadata}
    marked = [
        cell
        for notebook in found.values()
        for cell in _for_the_web(notebook)
        if cell.metadata.get("slideshow", {}).get("slide_type", "skip") != "skip"
    ]
    if marked:
        deck = SlidesExporter(exclude_input=True, exclude_output_prompt=True, reveal_scroll=True)
        _export(deck, marked, "The Netflix Prize in one lecture", out / "slides.html")
    slides = f"There are also {_link('slides.html', 'slides for one lecture')}." if marked else ""
    sections = "\n".join(_section(name, notebook) for name, notebook in found.items())
    (out / "index.html").write_text(INDEX.format(slides=slides, sections=sections), "utf-8")


def _section(name: str, notebook: NotebookNode) -> str:
    facts = notebook.metadata.bkit
    notes = [f"Data: {facts.data}", *facts.left_out]
    notes += [f"Stopped {facts.error}"] if facts.error else []
    files = [(f"{kind}/{file}", file) for kind, file in facts.files]
    pictures = [
        f'<a href="{quote(path)}"><img src="{quote(path)}" alt="{escape(file)}"></a>'
        for path, file in files
        if file.endswith(".png")
    ]
    others = " · ".join(_link(path, file) for path, file in files if not file.endswith(".png"))
    lines = [*map(escape, notes), "".join(pictures), f"<small>{others}</small>"]
    heading = f"<h2>{_link(f'{name}.html', _title(notebook))}</h2>"
    return "\n".join([heading, *(f"<p>{line}</p>" for line in lines)])


def _export(exporter: HTMLExporter, cells: list[NotebookNode], title: str, path: Path) -> None:
    for n, cell in enumerate(cells):
        cell.id = f"cell-{n}"
    notebook = new_notebook(cells=cells, metadata={"title": title})
    path.write_text(exporter.from_notebook_node(notebook)[0], "utf-8")


def _for_the_web(notebook: NotebookNode) -> list[NotebookNode]:
    """A copy of the cells, with links to pages, and with the alt text that nbconvert drops."""
    cells = deepcopy(notebook.cells)
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"(\]\(\d\d-[\w-]+)\.ipynb", r"\1.html", cell.source)
        for output in cell.get("outputs", ()):
            if look := output.get("metadata", {}).get("image/png"):
                source = f"data:image/png;base64,{output.data['image/png']}"
                attributes = "".join(f' {key}="{escape(str(look[key]))}"' for key in look)
                output.data = {"text/html": f'<img src="{source}"{attributes}>'}
    return cells


def _title(notebook: NotebookNode) -> str:
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def _link(target: str, text: str) -> str:
    return f'<a href="{quote(target)}">{escape(text)}</a>'
