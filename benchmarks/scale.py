"""Time and memory on simulated ratings in the Prize's shape: python benchmarks/scale.py N CASE...

Each case runs in a process of its own, so that its peak memory is its own. With no CASE, all run.
"""

import multiprocessing
import sys
import threading
import time

import psutil
from harness import report

import bkit

GE = bkit.GlobalEffects(2)
# name: (model, threads)
CASES = {
    "svdpp3-30-epochs": (bkit.svdpp3(50).using(epochs=30), 2),
    "svdpp3-1-thread": (bkit.svdpp3(50).using(epochs=3), 1),
    "svdpp3-2-threads": (bkit.svdpp3(50).using(epochs=3), 2),
    "svd": (bkit.svd(50).using(epochs=3), 1),
    "svdpp3-2000": (bkit.svdpp3(2000).using(epochs=1), 2),
    "integrated-200": (bkit.integrated(200).using(epochs=1), 2),
    "global-effects": (bkit.GlobalEffects(), 2),
}


def run(n, case):
    model, threads = CASES[case]
    model.fit(bkit.simulate(20_000)).predict(bkit.simulate(20_000).pairs[:10])  # compile
    split, peak, me = bkit.simulate(n).prize_split(), [0], psutil.Process()

    def watch():
        while True:
            peak[0] = max(peak[0], me.memory_info().rss)
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    fit = model.fit(split, threads=threads)
    fitted = time.perf_counter()
    rmse = fit.rmse(split.test.take(slice(10_000)))
    report(f"{case}, {n:,} simulated", fit_seconds=fitted - start, rmse=rmse,
           predict_seconds=time.perf_counter() - fitted, peak_gb=peak[0] / 1e9)  # fmt: skip


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        child = multiprocessing.get_context("spawn").Process(
            target=run, args=(int(float(sys.argv[1])), case)
        )
        child.start()
        child.join()
