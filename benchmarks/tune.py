"""Search for the table in bkit/additive/defaults.py: python benchmarks/tune.py factors|neighbours

One table serves every model, and it is scored on all of them at once, so none is tuned more than
another. Only Probe ratings are scored: each data set's own, and for the bundled set, whose Probe is
small, a second one cut from its training part. Quiz and Test ratings are never read.
"""

import sys
from functools import cache

import numpy as np
import polars as pl
from harness import dataset

import bkit
from bkit.additive import defaults, training
from bkit.fit import on_scale
from bkit.task import Task

TIME = bkit.UserBias(drift=True, daily=True) + bkit.ItemBias(bins=30)
FAMILIES = {
    "factors": [bkit.baseline(), TIME + bkit.Frequency()]
    + [f(32) for f in (bkit.svd, bkit.asymmetric_svd, bkit.svdpp, bkit.svdpp1, bkit.svdpp3)],
    "neighbours": [
        bkit.baseline() + bkit.GlobalNgbr(300),
        bkit.baseline() + bkit.GlobalNgbr(300, sigmoid=True),
        TIME + bkit.GlobalNgbr(300, decay=True),
        bkit.integrated(32),
    ],
}
NEIGHBOURS = {"w", "c", "d", "height"}
GAIN = 1e-5  # a move must gain this much in mean RMSE, in standard deviations of the ratings


def trial(train, probe, other_pairs):
    task = Task.of(train, pl.concat([probe.pairs, other_pairs]))
    return task, task.data.encode(probe), probe.r


def trials(names):
    for name in names:
        split = dataset(name).prize_split()
        yield trial(split.train, split.probe, split.qualifying)
        if name == "bundled":
            inner = split.train.prize_split()
            yield trial(inner.known, inner.hidden, split.qualifying[:0])


def error(model, task, rows, r):
    try:
        predictions = on_scale(task.train(model).predict(rows), task.data)
    except FloatingPointError:
        return np.inf
    return np.sqrt(np.mean((predictions - r) ** 2)) / task.data.unit


def search(models, cases, knobs, factors):
    """Multiply or divide one knob at a time, for as long as that helps."""

    @cache
    def loss(model, case, _settings):
        return error(model, *cases[case])

    def losses():
        sizes = list(enumerate(len(task.data) for task, _, _ in cases))
        return np.array([[loss(m, c, repr(m.settings(n))) for c, n in sizes] for m in models])

    def turn(symbol, setting, factor):
        if symbol:
            kind = defaults.KINDS[symbol]
            defaults.KINDS[symbol] = kind._replace(**{setting: getattr(kind, setting) * factor})
        else:
            defaults.RULE[setting] *= factor

    best = losses().mean()
    for size in factors:
        for symbol, setting in knobs:
            for factor in (size, 1 / size) if symbol else (size**0.5, size**-0.5):
                before = best
                for _ in range(3):
                    turn(symbol, setting, factor)
                    if (mean := losses().mean()) > best - GAIN:
                        turn(symbol, setting, 1 / factor)
                        break
                    best = mean
                if best < before:
                    break
        print(
            f"mean {best:.5f}", (losses() * [t.data.unit for t, _, _ in cases]).round(4), sep="\n"
        )
        for symbol, kind in defaults.KINDS.items():
            print(symbol, *(f"{value:.2g}" for value in kind[2:]))
        print({name: round(value, 3) for name, value in defaults.RULE.items()}, flush=True)


if __name__ == "__main__":
    family, *names = sys.argv[1:]
    near, found = training._nearest, {}
    training._nearest = lambda data, *rest: (
        found[data] if data in found else found.setdefault(data, near(data, *rest))
    )
    symbols = [s for s in defaults.KINDS if (s in NEIGHBOURS) == (family == "neighbours")]
    knobs = [(s, setting) for s in symbols for setting in ("rate", "penalty", "shrinkage")]
    if family == "factors":
        knobs = [(None, name) for name in defaults.RULE] + knobs
    cases = list(trials(names or ["bundled", "movietweetings", "ml-1m"]))
    search(FAMILIES[family], cases, knobs, (2, 2, 1.4))
