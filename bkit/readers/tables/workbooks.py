"""A workbook's sheets as frames of text.

The parser aborts when a sheet does not fit in memory, which one stray cell can bring about. So it
runs in a process of its own: this file, as a script.
"""

import pickle
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryFile

import polars as pl
import psutil


def sheets(content: bytes, name: str, sheet: str | None, free: int) -> dict[str, pl.DataFrame]:
    """Only `sheet`, if there is one of that name."""
    limit = min(free / 2, 5e8 + 300 * len(content))  # more than any table of this size needs
    with TemporaryFile() as given, TemporaryFile() as answer:
        given.write(content)
        given.seek(0)
        command = [sys.executable, "-P", __file__, sheet or ""]
        child = subprocess.Popen(command, stdin=given, stdout=answer, stderr=subprocess.DEVNULL)
        try:
            with suppress(psutil.NoSuchProcess):
                while child.poll() is None and _memory(psutil.Process(child.pid)) < limit:
                    time.sleep(0.01)
                child.kill()
            child.wait()
        finally:
            child.kill()
        if child.returncode:
            raise ValueError(
                f"{name} is damaged, or too large to read. A stray cell far from the rest makes "
                "a sheet so: copy the table into a new workbook, or save it as CSV."
            )
        answer.seek(0)
        found = pickle.load(answer)
    if isinstance(found, str):
        raise ValueError(f"{name} is damaged, locked or not a workbook ({found})")
    return found


def _memory(process: psutil.Process) -> int:
    """With its children, since on Windows a virtual environment's Python is only a launcher."""
    return sum(one.memory_info().rss for one in (process, *process.children()))


def _parse(content: bytes, sheet: str) -> dict[str, pl.DataFrame] | str:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        return {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([sheet] if sheet in book.sheet_names else book.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        return str(error).splitlines()[0]


if __name__ == "__main__":
    pickle.dump(_parse(sys.stdin.buffer.read(), sys.argv[1]), sys.stdout.buffer)
