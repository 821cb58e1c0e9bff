"""The site and the lecture. The notebooks become Markdown, and Sphinx builds it as pages/ says."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

import jinja2
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from bkit.course import notebooks, results
from bkit.support import paths

LINK = re.compile(r"\[([^\]\[]*)\]\((?!https?:)([\w./-]+\.\w+)(#[^)]*)?\)")  # to a local file
UNUSED = shutil.ignore_patterns(  # of what Sphinx writes
    "*.map", "*.scss", "*.esm.js", "*.eot", "*.ttf", "highlight", "_sources", "*.inv", ".build*"
)


def template(path: Path) -> jinja2.Template:
    """A source of pages/, or a lecturer's own. It may import that folder's macros."""
    folder = jinja2.FileSystemLoader(paths.PAGES)
    try:
        return jinja2.Environment(loader=folder, autoescape=True).from_string(
            path.read_text("utf-8-sig")
        )
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.message}") from None


def build(found: Mapping[str, NotebookNode], out: Path, lecture: jinja2.Template) -> None:
    """Write a page for each notebook, the front page and the slides."""
    facts = {
        "results": results.collect(found, out),
        "notebooks": found,
        "omissions": {name: [*dict.fromkeys(results.omissions(found[name]))] for name in found},
        "not_run": [path.stem for path in notebooks.find() if path.stem not in found],
    }
    site = {name: "\n\n".join(_markdown(found[name], found, out)) for name in found}
    site["index"] = template(paths.PAGES / "index.md").render(facts)
    try:
        slides = {"slides": lecture.render(facts)}
    except (jinja2.TemplateError, TypeError) as error:
        raise ValueError(f"the lecture's source has a mistake: {error}") from None
    _sphinx("revealjs", "slides", slides, out)
    _sphinx("html", "index", site, out)  # second, as the two share some names in _static


def _sphinx(builder: str, root: str, sources: Mapping[str, str], out: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="bkit-") as scratch, docutils_namespace():
        source, built, trees = (Path(scratch, name) for name in ("source", "built", "trees"))
        source.mkdir()
        for name, text in sources.items():
            (source / f"{name}.md").write_text(text, "utf-8")
        Sphinx(source, paths.PAGES, built, trees, builder, {"root_doc": root}, None).build()
        shutil.copytree(built, out, ignore=UNUSED, dirs_exist_ok=True)


def _markdown(notebook: NotebookNode, pages: Mapping[str, object], out: Path) -> Iterator[str]:
    def link(match: re.Match[str]) -> str:
        """After a partial run, a link to a page that is not there is only its text."""
        page = match[2].removesuffix(".ipynb")
        return f"[{match[1]}]({page}.md)" if page in pages else match[1]

    for cell in notebook.cells:
        if folded := notebooks.is_solution(cell):
            yield "<details><summary>Solution</summary>"
        if cell.cell_type == "markdown":
            yield LINK.sub(link, cell.source)
        else:
            yield _fenced("python", cell.source.removeprefix("# Solution\n"))
        yield from (_output(output, out) for output in cell.get("outputs", ()))
        if folded:
            yield "</details>"


def _output(output: NotebookNode, out: Path) -> str:
    data = output.get("data", {})
    if "image/png" in data:
        page = results.picture(output)
    elif text := data.get("text/latex") or data.get("text/markdown"):
        return text
    elif not (page := data.get("text/html")):
        error = f"{output.get('ename')}: {output.get('evalue')}"
        page = f"<pre>{escape(data.get('text/plain', output.get('text', error)))}</pre>"
    name = output.get("metadata", {}).get("bkit")
    links = results.downloads(name, out) if name else ""
    return _fenced("{raw} html", f'<div class="output">{page}</div>{links}')


def _fenced(kind: str, text: str) -> str:
    fence = "```" + max(re.findall("`*", text), key=len)  # longer than any in the text
    return f"{fence}{kind}\n{text}\n{fence}"
