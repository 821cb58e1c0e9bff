"""What every benchmark shares: the data sets, interleaved timing and a plain report."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

import bkit

os.environ["BKIT_QUIET"] = "1"


def dataset(name):
    """'bundled', or a folder in BKIT_DATASETS such as 'ml-1m' or 'movietweetings'."""
    return bkit.load(None if name == "bundled" else Path(os.environ["BKIT_DATASETS"]) / name)


def timed(call, *arguments):
    """(the result, the seconds that it took)."""
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def watched(command, **options):
    """(what it printed, the peak GB of its processes together), sampled from outside."""
    peak = 0
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, **options) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [child, *child.children(True)]))
            time.sleep(0.05)
        if child.returncode:
            raise SystemExit(f"{child.stdout.read()}{command} failed")
        return child.stdout.read(), peak / 1e9


def race(runners, rounds=5, warm_up=True):
    """{name: median seconds}. Runs are interleaved, so that a busy spell hits everyone."""
    seconds = {name: [] for name in runners}
    for _ in range(rounds + warm_up):
        for name, run in runners.items():
            time.sleep(0.2)  # a peer's OpenMP threads go on spinning after it has returned
            seconds[name].append(timed(run)[1])
    return {name: median(times[warm_up:]) for name, times in seconds.items()}


def report(label, **values):
    shown = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in values.items())
    print(f"{label}: {', '.join(shown)}", flush=True)
