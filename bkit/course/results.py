"""What the notebooks that were run have made, by name, for the front page and the lecture."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from nbformat import NotebookNode

from bkit.course.source import LEFT_OUT, SKIPPED

NAME = re.compile(r'"(\d\d-[\w-]+)"')  # of a figure or table, in a cell's code
FILES = {
    ".png": "PNG",
    ".pdf": "PDF",
    "-column.pdf": "PDF for a column",
    "-ours.pdf": "PDF of our panel",
    ".csv": "CSV",
    ".tex": "LaTeX",
}


@dataclass(frozen=True)
class Result:
    """A figure or a table, as HTML."""

    page: str
    body: str
    caption: str
    downloads: str

    @property
    def rows(self) -> list[dict[str, str]]:
        """A table's cells as its page shows them, so that a number is the same everywhere."""
        table = ElementTree.fromstring(self.body)
        head, *rows = (["".join(cell.itertext()) for cell in row] for row in table.iter("tr"))
        return [dict(zip(head, row, strict=True)) for row in rows]


def collect(found: Mapping[str, NotebookNode], out: Path) -> dict[str, Result]:
    """Every result, under a name such as "figures/00-headline"."""
    results = {}
    for page, notebook in found.items():
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        for output, after in zip(outputs, [*outputs[1:], None], strict=False):
            if name := output.get("metadata", {}).get("bkit"):
                if "image/png" in output.data:  # its caption is the next output
                    body, output = picture(output), after
                else:
                    body = output.data["text/html"].partition("</table>")[0] + "</table>"
                results[name] = Result(page, body, output.data["text/plain"], downloads(name, out))
    return results


def picture(output: NotebookNode) -> str:
    look = {"alt": output.data.get("text/plain", "")} | output.metadata.get("image/png", {})
    attributes = "".join(f' {key}="{escape(str(value))}"' for key, value in look.items())
    return f'<img src="data:image/png;base64,{output.data["image/png"].strip()}"{attributes}>'


def downloads(name: str, out: Path) -> str:
    files = {text: name + end for end, text in FILES.items() if (out / (name + end)).exists()}
    links = (f'<a href="{quote(file)}">{text}</a>' for text, file in files.items())
    return f'<p class="downloads">{" · ".join(links)}</p>'


def omissions(notebook: NotebookNode) -> Iterator[str]:
    """A line for each model that was left out, each cell that was skipped, and any error."""
    for cell in notebook.cells:
        names = ", ".join(dict.fromkeys(NAME.findall(cell.source)))
        lines = "".join(output.get("text", "") for output in cell.get("outputs", ())).splitlines()
        yield from (line for line in lines if line.startswith(LEFT_OUT))
        for line in (line for line in lines if line.startswith(SKIPPED)):
            yield line.replace("this cell", names or "a cell")
    if error := notebook.metadata.get("bkit", {}).get("error"):
        yield f"Stopped {error}"
