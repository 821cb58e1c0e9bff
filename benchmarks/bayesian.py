"""bkit.bayesian beside myfm's timeSVD++ flipped. Both see the dates and the held-out pairs.

    python benchmarks/bayesian.py bundled prize [--blend] [--rounds 5]
    python benchmarks/bayesian.py ml-1m random --tune

Times run from ratings in memory to predictions, on one thread, compilation aside.
"""

import argparse
import contextlib
import io

import numpy as np
import polars as pl
from harness import dataset, race, report
from scipy import sparse

import bkit

# (factors, sweeps). myfm's are its best under --tune. bkit has its default factors.
MYFM = {
    "bundled": {"prize": (32, 100), "random": (16, 100)},
    "ml-1m": {"prize": (32, 200), "random": (32, 200)},
}
QUICK = {"bundled": (14, 100), "ml-1m": (30, 80)}


def hold_out(ratings, kind):
    """(what a model is fitted to, the same as plain ratings, the held-out ratings)."""
    if kind == "prize":
        split = ratings.prize_split()
        return split, split.known, split.hidden
    train, test = ratings.random_split(0.1)
    return (train, test), train, test


def flipped(train, test, rank, sweeps, checkpoints=None):
    """myfm's predictions after each checkpoint, averaged over all sweeps but the first five."""
    from myfm import MyFMRegressor, RelationBlock

    pairs, n = pl.concat([train.pairs, test.pairs]), len(train)
    u, i, t = (pairs[name].rank("dense").to_numpy().astype(int) - 1 for name in pairs.columns)
    rated = sparse.csr_matrix((np.ones(len(u)), (u, i)))

    def block(matrix):
        implicit = sparse.diags(matrix.getnnz(axis=1) ** -0.5) @ matrix
        return sparse.hstack([sparse.eye(matrix.shape[0]), implicit], format="csr")

    days = sparse.csr_matrix((np.ones(len(t)), (np.arange(len(t)), t)))
    sides = (u, block(rated)), (i, block(rated.T.tocsr()))
    fitted, asked = (
        [RelationBlock(codes[rows], features) for codes, features in sides]
        for rows in (slice(n), slice(n, None))
    )
    draws = []

    def keep(sweep, fm, *_):
        if sweep >= 5:
            draws.append(fm.predict_score(days[n:], asked))
        return False, None

    groups = [days.shape[1], *rated.shape, *rated.shape[::-1]]
    with contextlib.redirect_stderr(io.StringIO()):
        MyFMRegressor(rank).fit(
            days[:n], train.r, fitted, n_iter=sweeps, n_kept_samples=1, group_shapes=groups,
            callback=keep,
        )  # fmt: skip
    scale = train.r.min(), train.r.max()
    return [np.mean(draws[: k - 5], axis=0).clip(*scale) for k in checkpoints or [sweeps]]


def sampled(train, test, factors, sweeps):
    return bkit.bayesian(factors, sweeps).fit(train, pairs=test.pairs, threads=1).predict(test)


def rmse(predictions, test):
    return float(np.sqrt(np.mean((predictions - test.r) ** 2)))


def tune(train, kind, who):
    """The same grid for both, on a split of the training ratings."""
    _, train, test = hold_out(train, kind)
    grid = (25, 50, 100, 200)
    for rank in (8, 16, 32):
        if who == "myfm":
            found = flipped(train, test, rank, grid[-1], grid)
        else:
            found = [sampled(train, test, rank, sweeps) for sweeps in grid]
        scores = {f"sweeps {k}": rmse(p, test) for k, p in zip(grid, found, strict=True)}
        report(f"{who}, {rank} factors", **scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=MYFM)
    parser.add_argument("kind", choices=("prize", "random"))
    parser.add_argument("--blend", action="store_true", help="also the 107 and their blend")
    parser.add_argument("--tune", nargs="*", choices=("myfm", "bkit"))
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    ratings = dataset(args.data)
    trial, train, test = hold_out(ratings, args.kind)
    if args.tune is not None:
        for who in args.tune or ("myfm", "bkit"):
            tune(trial.train if args.kind == "prize" else train, args.kind, who)
        return

    sampled(*ratings.sample_users(20).random_split(), 4, 5)  # compiles
    found, theirs, ours = {}, MYFM[args.data][args.kind], QUICK[args.data]
    seconds = race(
        {
            "myfm": lambda: found.update(myfm=flipped(train, test, *theirs)[0]),
            "bkit": lambda: found.update(bkit=sampled(train, test, *ours)),
        },
        args.rounds,
        warm_up=False,
    )
    peer, case = rmse(found["myfm"], test), f"{args.data}, {args.kind}"
    report(f"{case}, myfm {theirs}", rmse=peer, seconds=seconds["myfm"])
    report(
        f"{case}, bkit {ours}",
        rmse=rmse(found["bkit"], test),
        seconds=seconds["bkit"],
        share_of_time=seconds["bkit"] / seconds["myfm"],
    )
    fit = bkit.bayesian().fit(train, pairs=test.pairs)
    low, high = fit.interval(test, 0.9).to_numpy().T
    inside = float(np.mean((low <= test.r) & (test.r <= high)))
    width = float(np.mean(high - low))
    report(f"{case}, bkit's defaults", rmse=fit.rmse(test), inside_90=inside, width=width)

    if args.blend:
        solution = bkit.solution()
        later = {"bayesian": bkit.bayesian()}
        smoothed = {
            "kNN on it": bkit.bayesian().then(bkit.JointKNN(30, bkit.Similarity("support")))
        }
        blends = {
            "the 107": bkit.blend(solution),
            "the 107 and bayesian": bkit.blend(solution | later),
            "the 107, bayesian and kNN on it": bkit.blend(solution | later | smoothed),
        }
        table = bkit.compare({**solution, **blends}, trial, pairs=True)
        scores = dict(table["model", "rmse"].iter_rows())
        best = min(solution, key=scores.get)
        report(f"{case}, best of the 107 ({best})", rmse=scores[best])
        for name in blends:
            gaps = {"below_best": scores[best] - scores[name], "below_myfm": peer - scores[name]}
            report(f"{case}, blend of {name}", rmse=scores[name], **gaps)


if __name__ == "__main__":
    main()
