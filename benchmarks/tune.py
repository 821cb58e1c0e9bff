"""Search for the table in bkit/models/additive/symbols.py: python benchmarks/tune.py STAGE [FITS]

One table serves every model and data set. The stages are run in order, and each prints the entries
to copy. Only Probe ratings are scored: each data set's own and, since the bundled one is small, a
second cut from its training part. Quiz and Test ratings are never read.
"""

import sys

import cma
import numpy as np
import polars as pl
from harness import dataset

import bkit
from bkit.core.fit import on_scale
from bkit.core.task import Task
from bkit.models.additive import defaults
from bkit.models.additive.symbols import SYMBOLS

TIME = bkit.UserBias(drift=True, daily=True) + bkit.ItemBias(bins=30)
NEAR = bkit.GlobalNgbr(300)
# stage: the models scored, and the kinds of parameter whose settings may move
STAGES = {
    "factors": (
        [TIME + bkit.Frequency(), bkit.svd(48), bkit.svdpp(48), bkit.svdpp3(48)],
        "b_u alpha_u b_ut b_i b_it b_if q p a p_ut y",
    ),
    "asymmetric": ([bkit.asymmetric_svd(48)], "x"),
    "neighbours": ([bkit.baseline() + NEAR, bkit.integrated(16)], "w c"),
    "decay": ([TIME + NEAR.using(decay=True)], "d"),
    "size": ([bkit.svd(48), bkit.svdpp3(48)], ""),
}
SETTINGS = "rate", "penalty", "shrinkage"


def trial(train, probe, other_pairs):
    task = Task.of(train, pl.concat([probe.pairs, other_pairs]))
    return task, task.data.encode(probe), probe.r


def trials(stage):
    """The table is for small sets, so it sees a sample of MovieLens 1M; the size rule sees all."""
    large = dataset("ml-1m").prize_split()
    if stage == "size":
        return [trial(large.train, large.probe, large.qualifying)]
    bundled, sparse = (dataset(name).prize_split() for name in ("bundled", "movietweetings"))
    inner = bundled.train.prize_split(), large.known.sample_users(800).prize_split()
    return [trial(s.train, s.probe, s.qualifying) for s in (bundled, sparse)] + [
        trial(s.known, s.hidden, s.qualifying[:0]) for s in inner
    ]


def error(model, task, rows, r):
    """RMSE in standard deviations of the ratings."""
    try:
        predictions = on_scale(model.train(task).predict(rows), task.data)
    except FloatingPointError:
        return 1.0
    return np.sqrt(np.mean((predictions - r) ** 2)) / task.data.unit


def search(stage, fits):
    (models, symbols), cases = STAGES[stage], trials(stage)
    table = dict(SYMBOLS)
    constants = defaults.TENFOLD if stage == "size" else vars(defaults)
    rules = {"factors": ["SPREAD"], "neighbours": ["PRIOR"], "size": [*constants]}.get(stage, [])
    first = {name: constants[name] for name in rules}

    def errors(logs):
        factors = iter(np.exp(logs))
        for symbol in symbols.split():
            moved = {name: getattr(table[symbol], name) * next(factors) for name in SETTINGS}
            SYMBOLS[symbol] = table[symbol]._replace(**moved)
        constants.update({name: first[name] * next(factors) for name in rules})
        return np.array([[error(model, *case) for case in cases] for model in models])

    start = np.zeros(3 * len(symbols.split()) + len(rules))
    options = {"seed": 1, "maxfevals": fits, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(start, 0.3 if stage == "size" else 0.5, options)
    strategy.optimize(lambda logs: errors(logs).mean())
    for logs in (start, strategy.result.xfavorite):
        print((errors(logs) * [task.data.unit for task, _, _ in cases]).round(4))
    for symbol in symbols.split():
        print(symbol, *(f"{getattr(SYMBOLS[symbol], name):.2g}" for name in SETTINGS))
    print({name: round(float(constants[name]), 3) for name in rules}, flush=True)


if __name__ == "__main__":
    search(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 300)
