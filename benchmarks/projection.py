"""The time of the whole solution at the Prize's size: python benchmarks/projection.py FOLDER

Run scale.py on FOLDER first, with --ratings 1_000_000 and 100_000_000. This times every distinct
stage of the 107 on the smaller archive, and multiplies its seconds by the growth that scale.py
found for its family. A blend needs each stage twice: without the Probe, and with it. Run it
twice if the kernels have not been compiled yet.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from harness import report
from loading import archive
from scale import CASES, COLUMNS

import bkit
from bkit.core.task import Task
from bkit.ensembles.blend import Blend
from bkit.models.additive.sums import Sum, Term

SMALL, LARGE, QUERIES = 1_000_000, 100_000_000, 2000


def family(stage):
    """The case of scale.py that does the most similar work."""
    if isinstance(stage, Sum | Term):
        model = stage if isinstance(stage, Sum) else Sum((stage,))
        if "w" in model.symbols:  # over all films, the work is KNN's: every pair of a user's films
            return "integrated, f=200" if model.option("k") else "KNN"
        return "SVD++(3), f=2000" if model.option("factors", 0) > 500 else "Asymmetric-SVD"
    if getattr(stage, "by", None) == "user":
        return "JointKNN, by user"
    if getattr(stage, "weights", None) == "slow":
        return "JointKNN, slow"
    kinds = {bkit.NSVD2: "Sigmoid1", bkit.SimuFctr: "NNMF", bkit.SameDay: "SimilarRecent"}
    return next(k.__name__ if k.__name__ in CASES else kinds[k]
                for k in type(stage).__mro__ if k.__name__ in CASES or k in kinds)  # fmt: skip


def chains(model):
    """Every chain of stages that `model` trains, parents first. A blend's own work is slight."""
    for part in model.last.parts:
        if not isinstance(part, Term) or not isinstance(model.last, Sum):
            yield from chains(part)
    if model.parent:
        yield from chains(model.parent)
    if not any(isinstance(stage, Blend | bkit.Imputed) for stage in (model.parent, model.last)):
        yield model


def main(folder):
    runs = pl.read_csv(folder / "scale.csv", has_header=False, new_columns=COLUMNS)
    runs = {(run["case"], run["ratings"]): run for run in runs.filter(threads=2).to_dicts()}
    split = bkit.load(archive(folder, SMALL)).prize_split()
    task, hours = Task.of(split), Counter()
    rows = task.data.encode(split.hidden.take(slice(QUERIES)))
    asked = LARGE / SMALL * (len(split.probe) + len(split.hidden))
    for model in dict.fromkeys(c for recipe in bkit.solution().values() for c in chains(recipe)):
        small, large = (runs[family(model.last), size] for size in (SMALL, LARGE))
        start = time.process_time()
        stage = model.train(task, keep=True).stages[-1]
        fitted = time.process_time()
        stage.predict(rows, np.zeros(len(rows), np.float32), 1)
        fit, query = fitted - start, (time.process_time() - fitted) / len(rows)
        growth = {step: large[step] / small[step] for step in ("fit", "predict")}
        growth["predict"] *= small["queries"] / large["queries"]
        seconds = 2 * fit * growth["fit"] + asked * query * growth["predict"]
        hours[small["case"]] += seconds / 3600
    for name, value in [*hours.most_common(), ("the whole solution", hours.total())]:
        report(name, core_hours=value)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
