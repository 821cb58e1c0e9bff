"""Core-hours for the 107 predictors, projected from samples of simulated ratings.

    python benchmarks/projection.py                              at the Prize's size
    python benchmarks/projection.py --ratings 3_000_000 --check  and then a real run, to compare

A sample has all the films and as many ratings for each user, but fewer users. Each distinct stage
is timed on two samples, on one core, and the line through the two is extended. It stores what it
would store at full size, runs two of its epochs, and predicts whole hold-outs.

A kNN gets larger samples, since its table of all pairs would drown the growth of small ones. It
predicts some users' or films' whole hold-outs. Where a prediction costs more as a film gains
raters, in User-kNN and Slow-kNN, no line will do: those are timed at full size, in about 8 GB.

"One pass" trains each predictor once and predicts Quiz and Test, which is what `--check` runs.
"The whole solution" adds a second training without the Probe, as the final blend needs.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
from harness import report

import bkit
from bkit.core.task import Task
from bkit.ensembles.blend import Blend
from bkit.models.additive import layout
from bkit.models.knn import corrections, joint, weighted
from bkit.models.similarity import measures
from bkit.models.similarity.matrix import stored_bytes
from bkit.ratings.simulation import RATINGS, shape
from bkit.support import parallel

SAMPLES, QUERIES = (50_000, 400_000), {"user": 3000, "item": 12_000}
PROBE = 0.5  # as a share of Quiz and Test


def steps(model, use):
    """(chain, use) for each chain that `model` trains. A use says on which ratings."""
    stage = model.last
    for part in filter(None, (model.parent, getattr(stage, "source", None))):
        yield from steps(part, use)
    if isinstance(stage, Blend):  # its own work is slight
        for member in stage.members:
            yield from steps(member, "rehearsal")
            yield from steps(member, use if stage.refit else "rehearsal")
    elif isinstance(stage, bkit.Imputed):
        yield from steps(stage.teacher, use)
        yield from steps(stage.student, f"{use} of {stage}")
    else:
        yield model, use


def stand_in(chain):
    """What is timed for a chain's last stage. Only a refit's time depends on the stage before."""
    stage = chain.last
    if isinstance(stage, weighted.Local) and not reads_raters(stage):  # all much alike
        stage = bkit.JointKNN(50) if isinstance(stage, bkit.JointKNN) else bkit.KNN()
    refit = isinstance(stage, bkit.Adaptive | bkit.GaussFctr)
    if refit or (chain.parent is None and not isinstance(stage, weighted.Local)):
        return chain
    return bkit.GlobalEffects(2).then(stage)


def reads_raters(stage):
    return getattr(stage, "by", None) == "user" or getattr(stage, "weights", None) == "slow"


class Clock:
    """Processor time, as if the epochs that `shortened` skips had run."""

    skipped = 0.0

    def __call__(self):
        return time.process_time() + self.skipped

    def shortened(self, loop, *_):
        if not isinstance(loop, range):
            yield from loop
            return
        for n in loop[:2]:
            start = self()
            yield n
        self.skipped += len(loop[2:]) * (self() - start) if loop else 0


@contextmanager
def sample(n, total, films=None):
    """(task, hold-outs, clock) for `n` ratings that are treated as `total` would be."""
    users, all_films = shape(total)
    ratings = bkit.simulate(n, n_users=round(users * n / total), n_items=films or all_films)
    split, clock = ratings.prize_split(), Clock()
    task = Task.of(split, threads=1)

    def stored(size, _):
        return stored_bytes(all_films if size == task.data.n_items else users, total)

    with ExitStack() as stack:
        for module, name, value in (
            *((module, "stored_bytes", stored) for module in (weighted, joint, corrections)),
            (layout, "STORED_LIMIT", layout.STORED_LIMIT * n / total),
            (measures, "THIN", 0),  # at full size few rows are
            (parallel, "progress", clock.shortened),
        ):
            stack.enter_context(patch.object(module, name, value))
        yield task, task.data.encode(split.hidden), clock


def seconds(model, task, rows, clock, residuals=False):
    """For the last stage: to fit, to predict `rows`, and if asked the training ratings too."""
    if model.parent:
        model.parent.train(task, keep=True).residuals  # noqa: B018  (not this stage's work)
    times = [clock()]
    stage = model.train(task).stages[-1]
    times.append(clock())
    for asked in (rows, task.data if residuals else rows.take(slice(0))):
        stage.predict(asked, np.zeros(len(asked), np.float32), 1)
        times.append(clock())
    return np.diff(times)


def some_hold_outs(rows, stage):
    """Those of every so many users, or films."""
    by = getattr(stage, "by", "item")
    owner = rows.u if by == "user" else rows.i
    sizes = np.bincount(owner)
    order = np.argsort(sizes, kind="stable")  # so that small and large ones are both drawn
    step = len(rows) // QUERIES[by] + 1
    return rows.take(np.isin(owner, order[step // 2 :: step]))


def at_full_size(stage, task, rows, clock):
    """The seconds that a kNN takes to predict all `rows`."""
    residuals = bkit.GlobalEffects(2).train(task, keep=True).residuals
    rule, some = stage.build(task.data, residuals, None), some_hold_outs(rows, stage)
    start = clock()
    rule.predict(some, np.zeros(len(some), np.float32), 1)
    return (clock() - start) * len(rows) / len(some)


def extend(sizes, times, total):
    slope = np.maximum(times[1] - times[0], 0) / (sizes[1] - sizes[0])
    return times[1] + slope * (total - sizes[1])


def measure(models, parents, total):
    """{model: its `seconds` at `total` ratings}"""
    with sample(5000, total, films=500) as given:  # compiles
        for model in models:
            seconds(model, *given)
    found = {model: [] for model in models}
    knn = [model for model in models if isinstance(model.last, weighted.Local | bkit.SimilarRecent)]
    larger = max(total // 50, SAMPLES[1] // 2), max(total // 10, 2 * SAMPLES[1])
    for n in SAMPLES:
        with sample(n, total) as given:
            for model in (m for m in models if m not in knn):
                found[model].append(seconds(model, *given, model in parents))
    for n in larger:
        with sample(n, total) as (task, rows, clock):
            for model in knn:
                some = some_hold_outs(rows, model.last)
                some = some.take(slice(1)) if reads_raters(model.last) else some
                in_all = len(rows) / len(some)
                found[model].append(seconds(model, task, some, clock) * [1, in_all, 0])
    costs = {m: extend(larger if m in knn else SAMPLES, found[m], total) for m in models}
    with sample(total, total) as given:
        for model in (m for m in knn if reads_raters(m.last)):
            costs[model][1] = at_full_size(model.last, *given)
    return costs


def hours(work, costs):
    """Core-hours by family."""
    by_family = Counter()
    for chain, use in work:
        fit, predict, residuals = costs[stand_in(chain)]
        share = PROBE if use.startswith("rehearsal") else 1
        by_family[family(chain.last)] += (fit + share * predict + residuals) / 3600
    return by_family


def family(stage):
    if reads_raters(stage):
        return "User-kNN" if stage.by == "user" else "Slow-kNN"
    if hasattr(stage, "symbols") and "w" in stage.symbols:
        return "Sum with GlobalNgbr"
    return type(stage).__name__


def real_hours(recipes, total):
    split = bkit.simulate(total).prize_split()
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, BKIT_CACHE=cache):
        start = sum(os.times()[:4])
        bkit.predictions(recipes, split)
        return (sum(os.times()[:4]) - start) / 3600


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=RATINGS)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--published", action="store_true", help="the papers' epochs and k")
    parser.add_argument("--only", default="", help="keep the recipes with this in their name")
    args = parser.parse_args()
    os.environ["BKIT_JOBS"] = "1"
    solution = bkit.solution(published=args.published)
    recipes = {name: model for name, model in solution.items() if args.only in name}
    once, again = (
        dict.fromkeys(step for model in recipes.values() for step in steps(model, use))
        for use in ("final", "rehearsal")
    )
    chains = [chain for chain, _ in once]
    parents = {
        stand_in(c.parent) for c in chains if c.parent and not isinstance(c.last, bkit.SameDay)
    }
    costs = measure(dict.fromkeys(map(stand_in, chains)), parents, args.ratings)
    for model, (fit, predict, residuals) in costs.items():
        report(repr(model), fit=fit, predict=predict, residuals=residuals)
    whole, one_pass = hours(once | again, costs), hours(once, costs).total()
    for name, value in [*whole.most_common(), ("the whole solution", whole.total())]:
        report(name, core_hours=value)
    report("one pass", core_hours=one_pass)
    if args.check:
        real = real_hours(recipes, args.ratings)
        report("one pass, run", core_hours=real, projected_over_real=one_pass / real)


if __name__ == "__main__":
    main()
