"""The SGD kernel against LIBMF, cornac and Surprise on MovieLens 1M: python benchmarks/factors.py

The peers' clocks start after their data has been converted; bkit's includes its indexing.
--tune repeats the search for everyone's quickest way to one RMSE, on a validation split.
"""

import sys
from functools import partial
from itertools import product

import cornac
import numpy as np
from accuracy import make, trainset
from harness import dataset, race, report, timed
from libmf import mf

import bkit

# factors, multiple of the usual penalty, multiple of the usual rate, epochs
USUAL = {"LIBMF": (64, 1, 1, 10), "cornac": (64, 1, 1, 30)}
TUNED = {"LIBMF": (64, 0.7, 0.7, 8), "cornac": (64, 0.7, 1, 20), "bkit": (32, 0.7, 1, 8)}
ON_TWO = TUNED | {"bkit": (64, 0.7, 1.5, 5)}  # LIBMF's search on two threads found nothing quicker


def contenders(train, test):
    """{name: function of (threads, settings) that fits and returns a predictor of `test`}"""
    array = np.column_stack([train.u, train.i, train.r]).astype(np.float32)
    asked = np.asfortranarray(np.column_stack([test.u, test.i]), np.float32)
    converted = cornac.data.Dataset.from_uir(train.frame["user", "item", "rating"].rows())

    def libmf(threads, f, penalty, rate, epochs):
        weights = {"lambda_p2": 0.05 * penalty, "lambda_q2": 0.05 * penalty, "eta": 0.1 * rate}
        model = mf.MF(k=f, nr_iters=epochs, nr_threads=threads, lambda_p1=0, lambda_q1=0,
                      quiet=True, **weights)  # fmt: skip
        model.fit(array)
        return lambda: model.predict(asked)

    def cornac_mf(threads, f, penalty, rate, epochs):
        model = cornac.models.MF(k=f, max_iter=epochs, learning_rate=0.01 * rate,
                                 lambda_reg=0.04 * penalty, num_threads=threads)  # fmt: skip
        model.fit(converted)

        def predict():
            u = np.array([converted.uid_map[x] for x in test.frame["user"]])
            i = np.array([converted.iid_map.get(x, -1) for x in test.frame["item"]])
            film = model.i_biases[i] + (model.u_factors[u] * model.i_factors[i]).sum(axis=1)
            return model.global_mean + model.u_biases[u] + film * (i >= 0)

        return predict

    def ours(threads, f, penalty, rate, epochs):
        model = bkit.svd(f).using(epochs=epochs)
        usual = model.settings(len(train))
        scales = {"rate": rate, "penalty": penalty, "shrinkage": penalty}
        scaled = {s: {k: v * by for k, v in usual[s].items()} for s, by in scales.items()}
        return partial(model.using(**scaled).fit(train, threads=threads).predict, test)

    return {"LIBMF": libmf, "cornac": cornac_mf, "bkit": ours}


def rmse(predict, test):
    return float(np.sqrt(np.mean((np.clip(predict(), 1, 5) - test.r) ** 2)))


def tune(train):
    train, held = train.random_split(0.05, seed=1)
    fits = contenders(train, held)
    goals = {name: rmse(fits[name](1, *settings), held) for name, settings in USUAL.items()}
    for (name, fit), threads in product(fits.items(), (1, 2)):
        goal, best = goals.get(name, min(goals.values())), (np.inf,)
        for settings in product((64, 48, 32, 16), (1, 0.7, 1.4), (1, 1.5, 0.7)):
            for epochs in (4, 5, 6, 8, 10, 12, 15, 20, 30):
                predict, seconds = timed(fit, threads, *settings, epochs)
                if seconds > best[0]:
                    break
                if (error := rmse(predict, held)) <= goal + 2e-4:
                    best = seconds, error, (*settings, epochs)
                    break
        report(f"{name}, {threads} threads", goal=goal, best=best)


def time_to_rmse(train, test):
    fits = contenders(train, test)
    for threads, tuned in (1, TUNED), (2, ON_TWO):
        runs = {name: partial(fit, threads, *tuned[name]) for name, fit in fits.items()}
        seconds = race(runs)
        for name, run in runs.items():
            ratio = seconds[name] / seconds["bkit"]
            report(f"{name}, {threads} threads", rmse=rmse(run(), test), seconds=seconds[name],
                   times_bkit=ratio)  # fmt: skip


def epochs(train, test):
    """An epoch is a tenth of the difference between 12 and 2, which leaves the set-up out."""
    fits = {"LIBMF f=64": partial(contenders(train, test)["LIBMF"], 1, 64, 1, 1)}
    models = {"SVD f=64": bkit.svd(64), "SVD++ f=64": bkit.svdpp(64),
              "SVD++(3) f=64": bkit.svdpp3(64), "integrated f=50": bkit.integrated(50)}  # fmt: skip
    for name, model in models.items():
        fits[name] = lambda n, model=model: model.using(epochs=n).fit(train, threads=1)
    seconds = race({(name, n): partial(fit, n) for name, fit in fits.items() for n in (2, 12)})
    each = {name: (seconds[name, 12] - seconds[name, 2]) / 10 for name in fits}
    for name, epoch in each.items():
        speed, ratio = len(train) / epoch / 1e6, epoch / each["LIBMF f=64"]
        report(f"epoch of {name}", million_per_second=speed, times_libmf=ratio)


def svdpp(train):
    sample = train.sample_users(670)  # whole histories: Surprise's time grows with their length
    converted, model = trainset(sample), bkit.svdpp(20).using(epochs=5)
    peer = make("SVD++", {"n_factors": 20, "n_epochs": 5})
    seconds = race({"Surprise": lambda: peer.fit(converted), "bkit": lambda: model.fit(sample)})
    report(f"SVD++, {len(sample)} ratings", **seconds, ratio=seconds["Surprise"] / seconds["bkit"])


if __name__ == "__main__":
    train, test = dataset("ml-1m").random_split(0.1)
    if "--tune" in sys.argv:
        tune(train)
    else:
        time_to_rmse(train, test)
        epochs(train, test)
        svdpp(train)
