"""Time and peak memory of each model family, on the simulated archive that loading.py writes.

    python benchmarks/scale.py FOLDER [--ratings 100_000_000] [CASE ...]

A case is one epoch and 10,000 predictions on two threads, unless its name says otherwise. Every
`fit` starts by sorting the ratings; that is done once here, and reported as "prepare". The
"fit" and "predict" figures are core-seconds. The pairs are scattered, so they share no work;
projection.py times whole hold-outs.
"""

import argparse
import gc
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
from harness import report, timed
from loading import archive

import bkit
from bkit.core.task import Task

ONCE, QUERIES = {"epochs": 1}, 10_000
SIMU = bkit.SimuFctr(40, **ONCE)
# A stage is timed on its own: what comes before it is in the peak memory, but not in the seconds.
CASES = {
    "SVD++(3), 30 epochs": bkit.svdpp3(50).using(epochs=30),
    "SVD": bkit.svd(50).using(**ONCE),
    "SVD++(3), f=2000": bkit.svdpp3(2000).using(**ONCE),
    "integrated, f=200": bkit.integrated(200).using(**ONCE),
    "Asymmetric-SVD": bkit.asymmetric_svd(60).using(**ONCE),
    "GlobalEffects": bkit.GlobalEffects(),
    "Sigmoid1": bkit.Sigmoid1(100, **ONCE),
    "Regression": bkit.Regression("BIN-SVD3-USER", 65),
    "Regression, STRESS": bkit.Regression("STRESS", 40),
    "BinarySVD": bkit.BinarySVD(10),
    "RBM": bkit.RBM(100, **ONCE),
    "GaussianRBM": bkit.GaussianRBM(256, **ONCE),
    "NNMF": bkit.NNMF(128, **ONCE),
    "IncFctr": bkit.IncFctr(10, **ONCE),
    "GaussFctr": SIMU.then(bkit.GaussFctr(**ONCE)),
    "Adaptive": SIMU.then(bkit.Adaptive()),
    "KNN": bkit.KNN(),
    "JointKNN": bkit.JointKNN(50),
    "JointKNN, slow": bkit.JointKNN(50, weights="slow"),
    "JointKNN, by user": bkit.JointKNN(100, by="user"),
    "SimilarRecent": bkit.SimilarRecent(),
    "Imputed": bkit.Imputed(SIMU, SIMU),
    "Blend": bkit.blend([bkit.svd(50).using(**ONCE), SIMU], "support"),
    "Bayesian": bkit.bayesian(**ONCE),
}


@contextmanager
def peak_memory():
    """Yield a list whose one entry is the most that this process has held so far, in GB."""
    peak, done, me = [0.0], threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.02):
            peak[0] = max(peak[0], me.memory_info().rss / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def measure(model, task, test):
    task = replace(task, data=replace(task.data))  # forget what other cases derived
    gc.collect()
    held = psutil.Process().memory_info().rss / 1e9
    with peak_memory() as peak:
        if model.parent:
            model.parent.train(task, keep=True)
        start = time.process_time()
        chain, seconds = timed(task.train, model)
        fitted = time.process_time()
        rmse = bkit.Fit(model, chain).rmse(test)
    cpu = {"fit": fitted - start, "predict": time.process_time() - fitted}
    memory = {"peak_gb": peak[0], "foreseen_gb": held + model.memory(task.data) / 1e9}
    return {"seconds_to_fit": seconds, **cpu, "rmse": rmse, **memory}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" | ".join(CASES))
    parser.add_argument("--ratings", type=int, default=10_000_000)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_intermixed_args()
    cases, few = {name: CASES[name] for name in args.cases or CASES}, bkit.simulate(5000)
    for model in cases.values():  # compiles
        model.fit(few).predict(few.pairs[:10])
    report("before loading", gb=psutil.Process().memory_info().rss / 1e9)
    path = archive(args.folder, args.ratings)
    with peak_memory() as peak:
        split, splitting = timed(bkit.load(path).prize_split)
        task, seconds = timed(Task.of, split, None, 0, args.threads)
    report("prepare", split=splitting, seconds=seconds, peak_gb=peak[0])
    test = split.hidden.take(slice(None, None, max(len(split.hidden) // QUERIES, 1)))
    test = test.take(slice(QUERIES))
    for name, model in cases.items():
        report(name, **measure(model, task, test))


if __name__ == "__main__":
    main()
