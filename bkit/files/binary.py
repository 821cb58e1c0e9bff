"""Workbooks and Parquet files as frames.

Their parsers abort when they cannot allocate, which one stray cell or one damaged byte can bring
about. So they run in a process of their own: this file, as a script.
"""

import pickle
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

import polars as pl
import psutil


def parse(kind: str, content: bytes, argument: Any, memory: float, failure: str) -> Any:
    """What the function `kind` returns. If it dies or needs more than `memory`, say `failure`."""
    with TemporaryFile() as question, TemporaryFile() as answer:
        pickle.dump((kind, content, argument), question)
        question.seek(0)
        command = [sys.executable, "-P", __file__]
        child = subprocess.Popen(command, stdin=question, stdout=answer, stderr=subprocess.DEVNULL)
        try:
            with suppress(psutil.NoSuchProcess):
                while child.poll() is None and _memory(psutil.Process(child.pid)) < memory:
                    time.sleep(0.01)
                child.kill()
            child.wait()
        finally:
            child.kill()
        if child.returncode:
            raise ValueError(failure)
        answer.seek(0)
        return pickle.load(answer)


def _memory(process: psutil.Process) -> int:
    """With its children, since on Windows a virtual environment's Python is only a launcher."""
    return sum(one.memory_info().rss for one in (process, *process.children()))


def workbook(content: bytes, sheet: str | None) -> dict[str, pl.DataFrame] | str:
    """Each sheet as text, or only `sheet` if there is one of that name; or what is wrong."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        return {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in [name for name in book.sheet_names if name == sheet] or book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        return str(error).splitlines()[0]


def parquet(content: bytes, most: int) -> pl.DataFrame | int:
    """The frame, or only its number of rows if that is above `most`."""
    rows = pl.scan_parquet(content).select(pl.len()).collect().item()
    return rows if rows > most else pl.read_parquet(content)


if __name__ == "__main__":
    name, *arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
