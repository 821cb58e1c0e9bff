"""Runs the notebooks without a browser, and keeps what they make."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from tqdm import tqdm

from bkit.course import notebooks, pages, results, source
from bkit.course.claims import FAILED
from bkit.ratings.ratings import Ratings
from bkit.support import checks, parallel, paths

# Core-seconds for a million ratings in one split, with the papers' epochs, by the notebooks that
# share the work. They come from the runs and the projection in docs/benchmarks.md.
COSTS = {"00": 14, "02": 8, "03": 11, "04": 15, "04 07": 170, "07": 65, "05": 600, "06": 200,
         "09": 150, "12": 300, "15": 25}  # fmt: skip
SOLUTION = {"08 10 11 12": 1550, "10 11 12": 1200}  # on one split, with its Probe and without
ASIDES, USUAL = {"06": 180}, 20  # on the sample
OUR_EPOCHS = 0.6  # of the time that the papers' take
BAR = re.compile(r"\r[^\r\n]*(?=\r|\Z)|\r")  # a kernel's progress bar, as it redraws itself


def reproduce(chosen: list[Path], out: Path, lecture: Path) -> list[str]:
    """Fill `out` with figures, tables and pages. Return the names of the notebooks that failed."""
    for copy in (out / "notebooks" / path.name for path in chosen):
        if copy.exists() and "bkit" not in notebooks.read(copy).metadata:
            raise FileExistsError(f"{copy} would be overwritten; choose another --out")
    slides = pages.template(lecture)
    data = source.ratings()  # a bad source is refused once, and a large one parsed once
    print(f"Running {len(chosen)} of the course's notebooks on {data!r}")
    if (minutes := expected(chosen, data) / 60) > 2:
        span = f"{minutes:.0f} minutes" if minutes < 100 else f"{minutes / 60:,.0f} hours"
        print(f"From an empty cache, expect roughly {span}. If you stop, finished fits are kept.")
    if os.environ.get("BKIT_DATA"):
        made = ["/*.html", "/searchindex.js", "/figures/", "/tables/", "/notebooks/"]
        notebooks.keep_from_git(out, made)
    for kind in ("figures", "tables", "notebooks"):
        (out / kind).mkdir(parents=True, exist_ok=True)
    # A second notebook draws while the first fits, if the largest models of both have room.
    roomy = checks.free_memory() > 2 * (1e9 + 8000 * len(data))
    failed, quiet = [], True if os.environ.get("BKIT_QUIET") else None  # None: only in a terminal
    bar = tqdm(
        total=0, leave=False, disable=quiet, bar_format="{n}/{total} cells, {elapsed} {desc}"
    )
    runs = [Run(path, data.name, bar, alone=not roomy) for path in chosen]
    del data
    source.forget()  # each kernel loads its own
    ended = parallel.in_pool(Run.execute, runs, min(1 + roomy, parallel.cores()), patient=True)
    try:
        for _, run in ended:
            run.keep(out)
            error = run.notebook.metadata.bkit.error
            outcome = "FAILED" if error else f"done in {run.seconds:,.0f} s"
            lines = f"{run.name}: {outcome}", *dict.fromkeys(results.omissions(run.notebook))
            with tqdm.external_write_mode():
                print(*lines, sep="\n    ", flush=True)
            failed += [run.name] if error else []
    finally:
        ended.close()
        bar.close()
        for run in runs:
            run.scratch.cleanup()
    every = {path.stem: notebooks.read(path) for path in sorted(out.glob("notebooks/*.ipynb"))}
    pages.build({name: ran for name, ran in every.items() if "bkit" in ran.metadata}, out, slides)
    return failed


def expected(chosen: list[Path], data: Ratings) -> float:
    """Seconds from an empty cache, if time grows in step with the ratings."""
    numbers = {path.stem[:2] for path in chosen}

    def needed(costs: dict[str, int]) -> int:
        return sum(cost for names, cost in costs.items() if numbers & {*names.split()})

    pooled = 5 if 6 * data.n_users < source.AMPLE else 1  # a split hides about six per user
    pace = OUR_EPOCHS if data.official_probe is None else 1
    sampled = min(source.EXPLORED / data.n_users, 1)
    cost = pace * (pooled * needed(COSTS) + needed(SOLUTION))
    cost += pooled * sampled * sum(ASIDES.get(number, USUAL) for number in numbers)
    return cost * len(data) / 1e6 / parallel.cores()


class Client(NotebookClient):
    """Shows a kernel's progress bars in ours, and keeps them out of the notebook."""

    bar: tqdm

    def output(self, outs: Any, msg: Any, display_id: Any, cell_index: int) -> Any:
        if msg["msg_type"] == "stream" and "\r" in (text := msg["content"]["text"]):
            self.bar.set_description_str(max(BAR.findall(text), key=len).strip())
            msg["content"]["text"] = BAR.sub("", text)
            if not msg["content"]["text"]:
                return None
        return super().output(outs, msg, display_id, cell_index)


class Run:
    """One notebook in a kernel and a folder of its own. If `alone`, its fits show their bars."""

    def __init__(self, path: Path, data: str, bar: tqdm, alone: bool) -> None:
        self.name, self.notebook, self.data = path.stem, notebooks.for_the_data(path), data
        self.scratch = tempfile.TemporaryDirectory(prefix="bkit-", ignore_cleanup_errors=True)
        self.results, self.bar = Path(self.scratch.name, "results"), bar
        self.env = {"BKIT_QUIET": "" if alone else "1", "BKIT_RESULTS": str(self.results)}
        if not alone:  # BLAS's threads spin while they wait for a core that the other kernel has
            self.env["OPENBLAS_NUM_THREADS"] = str(max(parallel.cores() // 2, 1))
        bar.total += sum(cell.cell_type == "code" for cell in self.notebook.cells)

    def execute(self) -> "Run":
        notebooks.clear(self.notebook)  # a failure must not leave other data's outputs behind it
        # With no folders to search, the only kernel is this interpreter's.
        kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        client = Client(
            self.notebook, kernel, record_timing=False, store_widget_state=False,
            coalesce_streams=True, startup_timeout=300, shutdown_kernel="immediate",
            extra_arguments=["--log-level=ERROR"], on_cell_executed=lambda **_: self.bar.update(),
        )  # fmt: skip
        metadata, error = self.notebook.metadata.copy(), ""
        client.bar, start = self.bar, time.monotonic()
        try:
            run_sync(self._until_stopped)(client)
        except CellExecutionError as failure:
            error = f"in cell {client.code_cells_executed}: {failure.ename}: {failure.evalue}"
        except DeadKernelError:
            error = f"in cell {client.code_cells_executed}: the kernel died; try --jobs 1"
        self.seconds = time.monotonic() - start
        notebooks.keep_pictures({"type": "notebook", "content": self.notebook})
        made = sorted(path.relative_to(self.results) for path in self.results.glob("*/*"))
        metadata["bkit"] = {
            "data": self.data,
            "error": " ".join(error.split()),
            "files": [path.parts for path in made],
        }
        self.notebook.metadata = nbformat.from_dict(metadata)
        return self

    async def _until_stopped(self, client: NotebookClient) -> None:
        work = client.async_execute(
            cwd=self.scratch.name, env=os.environ | self.env, cleanup_kc=True
        )
        task = asyncio.create_task(work)
        try:
            for _ in parallel.progress(count(), "running"):
                if (await asyncio.wait([task], timeout=0.1))[0]:
                    break
        finally:  # cancelling kills the kernel, if the notebook has not finished
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                (first := task if task in tasks else tasks.pop()).cancel()
                await asyncio.gather(first, return_exceptions=True)
        task.result()

    def keep(self, out: Path) -> None:
        """Replace what an earlier run of this notebook left in `out`, and nothing else."""
        copy = out / "notebooks" / f"{self.name}.ipynb"
        if copy.exists():
            for kind, name in notebooks.read(copy).metadata.bkit.files:
                if kind in ("figures", "tables"):
                    (out / kind / Path(name).name).unlink(missing_ok=True)
        for kind, name in self.notebook.metadata.bkit.files:
            shutil.copyfile(self.results / kind / name, out / kind / name)
        nbformat.write(self.notebook, copy)


def refresh(chosen: list[Path], out: Path) -> None:
    """Store a run's outputs in the checkout's notebooks, and its pictures in figures/."""
    gallery, failed = paths.ROOT / "figures", []
    gallery.mkdir(exist_ok=True)
    for path in chosen:
        notebook: NotebookNode = notebooks.read(out / "notebooks" / path.name)
        for old in gallery.glob(f"{path.stem[:3]}*.png"):
            old.unlink()
        for kind, name in notebook.metadata.pop("bkit").files:
            if name.endswith(".png"):
                shutil.copyfile(out / kind / name, gallery / name)
        nbformat.write(notebook, path)
        texts = (output.get("text", "") for c in notebook.cells for output in c.get("outputs", ()))
        failed += [line for line in "".join(texts).splitlines() if line.startswith(FAILED)]
    if failed:
        raise ValueError("\n".join(["the outputs are stored, but these fail the tests:", *failed]))
