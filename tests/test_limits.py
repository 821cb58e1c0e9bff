"""Memory, cores, Ctrl-C and forks."""

import os
import subprocess
import sys
import threading

import pytest

import bkit
from bkit.support import machine, parallel

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits and signals")


def run(code, **variables):
    env = os.environ | variables
    return subprocess.run(
        [sys.executable, "-c", code], env=env, text=True, capture_output=True, timeout=100
    )


CONTAINERS = {
    "0::/pod/box": {
        "pod/box/memory.max": "max",
        "pod/box/memory.current": "1",
        "pod/box/cpu.max": "max 100000",
        "pod/memory.max": "9000",
        "pod/memory.current": "5000",
        "pod/memory.stat": "anon 4000\nactive_file 300\ninactive_file 700",
        "pod/cpu.max": "50000 100000",
    },
    "4:memory:/seen/from/the/host\n2:cpu,cpuacct:/\n0::/": {
        "memory/memory.limit_in_bytes": "9000",
        "memory/memory.usage_in_bytes": "5000",
        "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 1000",
        "cpu,cpuacct/cpu.cfs_quota_us": "100000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("membership", CONTAINERS, ids=["v2", "v1"])
def test_a_containers_limits_are_seen(membership, tmp_path, monkeypatch, split):
    for name, text in (CONTAINERS[membership] | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert (machine.free_memory(), machine.cores.__wrapped__()) == (5000, 1)
    with pytest.raises(MemoryError, match="is free"):
        bkit.svd(50).fit(split)


@linux
@pytest.mark.parametrize(("limit", "held"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_processs_limit_gives_the_usual_refusal(limit, held):
    done = run(f"""
import bkit, psutil
ratings, me = bkit.load(), psutil.Process()
bkit.GlobalEffects(1).fit(ratings)
me.rlimit(psutil.{limit}, [me.memory_info().{held} + 5 * 10**8] * 2)
bkit.SimuFctr(20_000).fit(ratings)
""")
    assert "GB is free" in done.stderr.splitlines()[-1]


def test_one_job_means_one_thread(monkeypatch):
    def threads():
        return set(parallel.in_pieces(lambda *_: threading.current_thread(), range(9), threads=4))

    monkeypatch.delenv("BKIT_JOBS", raising=False)
    assert threading.current_thread() not in threads()
    monkeypatch.setenv("BKIT_JOBS", "1")
    assert (threads(), parallel.cores()) == ({threading.current_thread()}, 1)


def test_one_job_holds_the_libraries_too():
    code = """
import bkit, polars, threadpoolctl
print({polars.thread_pool_size(), *(x["num_threads"] for x in threadpoolctl.threadpool_info())})
"""
    assert run(code, BKIT_JOBS="1").stdout == "{1}\n"


@linux
def test_ctrl_c_ends_a_wait_for_threads():
    done = run("""
import bkit, itertools, os, signal, time
from bkit.support import parallel
def work(low, high):
    time.sleep(0.3)
    if not low:
        os.kill(os.getpid(), signal.SIGINT)
    for _ in parallel.progress(itertools.count(), "for ever"):
        time.sleep(0.01)
parallel.in_pieces(work, range(9), threads=2)
""")
    assert done.stderr.splitlines()[-1] == "KeyboardInterrupt"


@linux
def test_a_fork_is_refused_where_it_would_hang():
    done = run("""
import bkit, multiprocessing
def attempt(code):
    try:
        return eval(code) and "works"
    except RuntimeError as error:
        return "spawn" in str(error) and "refused"
def in_fork(*codes):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(attempt, codes).get(60))
in_fork("bkit.load()")
ratings = bkit.load()
fit = bkit.GlobalEffects(1).fit(ratings)
in_fork("bkit.load()", "ratings.films", "fit.rmse(ratings.frame)", "len(ratings)")
""")
    assert done.stdout == "works\nrefused refused refused works\n"
