"""Long runs: shared between processes, killed, interrupted, and sent to a cluster."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from polars.testing import assert_frame_equal

import bkit
from bkit.experiments import jobs
from bkit.support import disk, parallel

HERE = Path(__file__).parent


@dataclass(frozen=True, repr=False)
class Gated(bkit.GlobalEffects):
    """Notes each fit in `folder`. From the third effect on, it waits for a file called go."""

    folder: str = ""
    cacheable = True  # it stands for a slow model of bkit's own

    def learn(self, task, parent):
        Path(self.folder, f"fit-{self.effects}-{os.getpid()}-{time.monotonic_ns()}").touch()
        for _ in parallel.progress(range(6000), "waiting"):
            if self.effects < 3 or Path(self.folder, "go").exists():
                break
            time.sleep(0.02)
        return super().learn(task, parent)


def table(folder):
    models = {str(n): Gated(n, folder=str(folder)) for n in range(1, 7)}
    return bkit.compare(models, bkit.load().sample_users(40).prize_split())


def fits(folder, effects="*"):
    return sorted(folder.glob(f"fit-{effects}-*"))


def wait_for(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    pytest.fail("waited two minutes in vain")


@pytest.fixture
def expected():
    models = {str(n): bkit.GlobalEffects(n) for n in range(1, 7)}
    return bkit.compare(models, bkit.load().sample_users(40).prize_split())


@pytest.fixture
def start(tmp_path):
    """Starts Python on some arguments, and ends what is left of it after the test."""
    started = []

    def start(*arguments, **settings):
        path = os.pathsep.join([str(HERE), str(HERE.parent)])
        env = os.environ | {"PYTHONPATH": path} | settings
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, env=env, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def in_background(start, folder, cores):
    script = f"import test_jobs; test_jobs.table({str(folder)!r})"
    return start("-c", script, BKIT_JOBS=str(cores))


@pytest.mark.slow
def test_a_killed_run_resumes_from_its_finished_fits(start, tmp_path, expected):
    run = in_background(start, tmp_path, cores=1)
    wait_for(lambda: fits(tmp_path, 3))
    run.kill()
    run.wait()
    (tmp_path / "go").touch()
    assert_frame_equal(table(tmp_path), expected, check_exact=True)
    assert [len(fits(tmp_path, n)) for n in range(1, 7)] == [1, 1, 2, 1, 1, 1]


@pytest.mark.slow
def test_two_processes_fit_each_model_once(start, tmp_path, expected):
    other = in_background(start, tmp_path, cores=1)
    wait_for(lambda: fits(tmp_path, 3))
    with ThreadPoolExecutor() as pool, pytest.MonkeyPatch.context() as patch:
        patch.setenv("BKIT_JOBS", "2")
        ours = pool.submit(table, tmp_path)
        wait_for(lambda: fits(tmp_path, 4))
        (tmp_path / "go").touch()
        assert_frame_equal(ours.result(), expected, check_exact=True)
    assert other.wait(60) == 0
    assert len(fits(tmp_path)) == 6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_stops_a_compare(start, tmp_path, cores):
    run = in_background(start, tmp_path, cores)
    wait_for(lambda: fits(tmp_path, 3))
    run.send_signal(signal.SIGINT)
    assert run.wait(20) != 0  # left alone, it would wait for two minutes
    assert not fits(tmp_path, 6)


def test_a_plain_fit_never_sends_ratings_to_a_cluster(split, monkeypatch):
    monkeypatch.setenv("BKIT_SCHEDULER", "tcp://127.0.0.1:1")
    monkeypatch.setattr(jobs, "connect", lambda address: pytest.fail("it connected"))
    blend = bkit.blend([bkit.GlobalEffects(1), bkit.GlobalEffects(2)])
    bkit.Imputed(blend, blend).fit(split)
    with pytest.raises(pytest.fail.Exception):
        bkit.compare([bkit.GlobalEffects(3)], split)


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, monkeypatch, split):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BKIT_CACHE", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="not cached"):
        assert len(bkit.compare([bkit.GlobalEffects(2)], split)) == 1


@pytest.fixture
def cluster(start, tmp_path, monkeypatch, expected):
    """A scheduler and two worker processes on the loopback, each with a cache of its own."""
    distributed = pytest.importorskip("distributed")
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **quiet) as local:
        for name in "ab":
            start(
                "-m", "distributed.cli.dask_worker", local.scheduler_address, "--no-nanny",
                "--nthreads=1", "--host=127.0.0.1", "--no-dashboard",
                "--dashboard-address=127.0.0.1:0", BKIT_CACHE=str(tmp_path / name),
            )  # fmt: skip
        local.wait_for_workers(2, timeout=120)
        monkeypatch.setenv("BKIT_SCHEDULER", local.scheduler_address)
        yield


@pytest.mark.slow
@pytest.mark.parametrize("kill", [False, True])
def test_a_cluster_gives_the_same_table(cluster, tmp_path, expected, kill):
    def workers():
        return {int(path.name.split("-")[2]) for path in fits(tmp_path, "[3-6]")}

    with ThreadPoolExecutor() as pool:
        result = pool.submit(table, tmp_path)
        wait_for(lambda: result.done() or len(workers()) == 2)
        assert os.getpid() not in workers()
        if kill:
            psutil.Process(min(workers())).kill()
        (tmp_path / "go").touch()
        assert_frame_equal(result.result(120), expected, check_exact=True)
    made = len(fits(tmp_path))
    assert made > 6 if kill else made == 6
    entries = list(disk.cache_folder().glob("predictions/*.bkit"))
    assert len(entries) == 12  # with those of `expected`


@pytest.mark.slow
def test_a_cluster_fits_stages_and_refuses_other_code(cluster, split, monkeypatch):
    model = bkit.GlobalEffects(2).then(bkit.GlobalEffects(6))
    found = bkit.compare([model], split)["rmse"][0]
    assert found == pytest.approx(model.fit(split).rmse(split.hidden))
    monkeypatch.setattr(disk, "CODE", "edited")
    with pytest.raises(RuntimeError, match="another version"):
        bkit.compare([model], split)
