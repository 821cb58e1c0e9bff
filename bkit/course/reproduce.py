"""Runs the notebooks without a browser, and keeps what they make."""

import asyncio
import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from bkit.course import notebooks, pages
from bkit.course.claims import FAILED
from bkit.course.output import WIDGET
from bkit.course.source import LEFT_OUT, ratings
from bkit.support import checks, parallel, paths


def reproduce(chosen: list[Path], out: Path) -> list[str]:
    """Fill `out` with figures, tables and pages. Return the names of the notebooks that failed."""
    for copy in (out / "notebooks" / path.name for path in chosen):
        if copy.exists() and "bkit" not in notebooks.read(copy).metadata:
            raise FileExistsError(f"{copy} would be overwritten; choose another --out")
    data = ratings()  # a bad source is refused once, and a large one parsed once
    print(f"Running {len(chosen)} of the course's notebooks on {data!r}", flush=True)
    if os.environ.get("BKIT_DATA"):
        notebooks.keep_from_git(out, ["/*.html", "/figures/", "/tables/", "/notebooks/"])
    for kind in ("figures", "tables", "notebooks"):
        (out / kind).mkdir(parents=True, exist_ok=True)
    # A second notebook draws while the first fits, if the largest models of both have room.
    roomy = checks.free_memory() > 2 * (1e9 + 8000 * len(data))
    runs, failed = [Run(path, data.name) for path in chosen], []
    ended = parallel.in_pool(Run.execute, runs, min(1 + roomy, parallel.cores()), patient=True)
    try:
        for _, run in ended:
            run.keep(out)
            facts = run.notebook.metadata.bkit
            outcome = f"FAILED {facts.error}" if facts.error else "done"
            print(f"{run.name}: {outcome}", *facts.left_out, sep="\n    ", flush=True)
            failed += [run.name] if facts.error else []
    finally:
        ended.close()
        for run in runs:
            run.scratch.cleanup()
    pages.write_index(out)
    return failed


class Run:
    """One notebook in a kernel and a folder of its own."""

    def __init__(self, path: Path, data: str) -> None:
        self.name, self.notebook, self.data = path.stem, notebooks.for_the_data(path), data
        self.scratch = tempfile.TemporaryDirectory(prefix="bkit-", ignore_cleanup_errors=True)
        self.results = Path(self.scratch.name, "results")

    def execute(self) -> "Run":
        code = [cell for cell in self.notebook.cells if cell.cell_type == "code"]
        notebooks.clear(self.notebook)  # a failure must not leave other data's outputs behind it
        # With no folders to search, the only kernel is this interpreter's.
        kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        client = NotebookClient(
            self.notebook, kernel, record_timing=False, store_widget_state=False,
            coalesce_streams=True, startup_timeout=300, shutdown_kernel="immediate",
            extra_arguments=["--log-level=ERROR"],
        )  # fmt: skip
        metadata, error = self.notebook.metadata.copy(), ""
        try:
            run_sync(self._until_stopped)(client)
        except CellExecutionError as failure:
            error = f"in cell {client.code_cells_executed}: {failure.ename}: {failure.evalue}"
        except DeadKernelError:
            error = f"in cell {client.code_cells_executed}: the kernel died; try --jobs 1"
        outputs = [output for cell in code for output in cell.outputs]
        for output in outputs:  # without a kernel, a control gives way to its picture
            output.get("data", {}).pop(WIDGET, None)
        lines = "".join(output.get("text", "") for output in outputs).splitlines()
        made = sorted(path.relative_to(self.results) for path in self.results.glob("*/*"))
        metadata["bkit"] = {
            "data": self.data,
            "error": " ".join(error.split()),
            "files": [path.parts for path in made],
            "left_out": [line for line in lines if line.startswith(LEFT_OUT)],
        }
        self.notebook.metadata = nbformat.from_dict(metadata)
        return self

    async def _until_stopped(self, client: NotebookClient) -> None:
        env = os.environ | {"BKIT_QUIET": "1", "BKIT_RESULTS": str(self.results)}
        work = client.async_execute(cwd=self.scratch.name, env=env, cleanup_kc=True)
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
        pages.write_page(self.notebook, out / f"{self.name}.html")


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
