"""Alternating least squares against cmfrec and LensKit: seconds to the same RMSE on MovieLens 1M.

    python benchmarks/als.py          time the settings below, and score them on a random 10%
    python benchmarks/als.py --two-threads
    python benchmarks/als.py --tune   find them again, on a validation split of the other 90%

Each library starts from its own data structure, and bkit's time includes sorting the ratings.
"""

import os
import sys
import time
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from harness import dataset, race, report
from threadpoolctl import threadpool_limits

import bkit

THREADS = 2 if "--two-threads" in sys.argv else 1
os.environ.update(LK_NUM_THREADS=str(THREADS), LK_NUM_BACKEND_THREADS="1")

# By validation RMSE: factors, epochs, penalty, penalty per rating, and cmfrec's gradient steps.
TUNED = {
    0.870: {"bkit": (7, 4, 12, 0), "cmfrec": (5, 5, 13, 0, 2), "LensKit": (11, 5, 0, 0.08)},
    0.853: {"bkit": (11, 6, 6, 0.01), "cmfrec": (11, 7, 13, 0, 3)},  # out of LensKit's reach
}
FACTORS = (5, 7, 11, 15)
EPOCHS = (10, 8, 7, 6, 5, 4, 3, 2)
PENALTIES = {  # in the forms that each library offers
    "bkit": [(8, 0), (12, 0), (6, 0.01), (3, 0.02)],
    "cmfrec": [(8, 0, 3), (13, 0, 3), (13, 0, 2), (0, 0.05, 3)],
    "LensKit": [(0, 0.04), (0, 0.06), (0, 0.08), (0, 0.1)],
}


def ours(train, test, threads):
    def fit(factors, epochs, penalty, growth):
        return bkit.SimuFctr(factors, epochs, penalty, growth).fit(train, threads=threads)

    return fit, lambda fitted: fitted.predict(test)


def cmfrec(train, test, threads):
    from cmfrec import CMF
    from scipy.sparse import coo_matrix

    shape = len(train.users), len(train.items)
    matrix = coo_matrix((train.r.astype(np.float32), (train.u, train.i)), shape)

    def fit(factors, epochs, penalty, growth, steps):
        model = CMF(factors, float(penalty or growth), scale_lam=not penalty, niter=epochs,
                    max_cg_steps=steps, finalize_chol=False, precompute_for_predictions=False,
                    nthreads=threads)  # fmt: skip
        return model.fit(matrix)

    return fit, lambda fitted: fitted.predict(test.u, test.i)


def lenskit(train, test, threads):
    from lenskit.als import BiasedMFScorer
    from lenskit.data import from_interactions_df
    from lenskit.training import TrainingOptions

    data = from_interactions_df(
        pd.DataFrame({"user_id": train.u, "item_id": train.i, "rating": train.r})
    )
    data.interactions().matrix()

    def fit(factors, epochs, penalty, growth):
        model = BiasedMFScorer(embedding_size=factors, epochs=epochs, regularization=growth)
        model.train(data, TrainingOptions(rng=0))
        return model

    def predict(model):
        u, i = model.users.numbers(test.u), model.items.numbers(test.i, missing="negative")
        p, q, bias = (
            np.asarray(model.user_embeddings),
            np.asarray(model.item_embeddings),
            model.bias,
        )
        film = bias.item_biases[i] + (p[u] * q[i]).sum(axis=1)
        return bias.global_bias + bias.user_biases[u] + np.where(i >= 0, film, 0)

    return fit, predict


LIBRARIES = {"bkit": ours, "cmfrec": cmfrec, "LensKit": lenskit}


def rmse(predictions, test):
    return float(np.sqrt(np.mean((np.clip(predictions, 1, 5) - test.r) ** 2)))


def tune(train):
    """Each library's quickest setting that reaches each target."""
    train, valid = train.random_split(0.1, seed=1)
    for name, library in LIBRARIES.items():
        fit, predict = library(train, valid, 1)
        threadpool_limits(1, "blas")

        @cache
        def run(*settings, fit=fit, predict=predict):
            start = time.process_time()
            fitted = fit(*settings)
            return time.process_time() - start, rmse(predict(fitted), valid)

        run(2, 1, *PENALTIES[name][0])  # compiles
        for target in TUNED:
            best, chosen = np.inf, None
            for factors, penalty in product(FACTORS, PENALTIES[name]):
                one, two = (run(factors, epochs, *penalty)[0] for epochs in (1, 2))
                for epochs in EPOCHS:
                    if one + 0.8 * (two - one) * (epochs - 1) > best:
                        continue
                    seconds, error = run(factors, epochs, *penalty)
                    if error > target:
                        break
                    if seconds < best:
                        best, chosen = seconds, (factors, epochs, *penalty)
            report(f"{name} to {target}", settings=chosen, seconds=best)


def main():
    train, test = dataset("ml-1m").random_split(0.1, seed=0)
    if "--tune" in sys.argv:
        return tune(train)
    fits = {name: library(train, test, THREADS) for name, library in LIBRARIES.items()}
    threadpool_limits(1, "blas")  # each library runs its own threads over the rows
    for target, settings in TUNED.items():
        runners = {name: partial(fits[name][0], *settings[name]) for name in settings}
        seconds = race(runners)
        for name, run in runners.items():
            error, ratio = rmse(fits[name][1](run()), test), seconds[name] / seconds["bkit"]
            label = f"{name} to {target}, {THREADS} thread(s)"
            report(label, test_rmse=error, seconds=seconds[name], times_bkit=ratio)


if __name__ == "__main__":
    main()
