"""Default lists from svdpp3 against plain EASE and the ALS of `implicit`: nDCG@10, and time.

    python benchmarks/lists.py [bundled] [ml-1m] [families]

Each peer tries 12 settings on a validation split within each training set, and keeps its best
for that set. bkit keeps its defaults, which are the same for all. Times are processor seconds
on one thread, for learning and a top ten for every user; svdpp3's own training is left out.
`families` looks at each family's similar films and at its lists for fans, on the bundled set.
"""

import os
import sys
import time
from itertools import product

os.environ["BKIT_JOBS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import polars as pl
from harness import dataset, report
from implicit.als import AlternatingLeastSquares
from scipy import sparse

import bkit
from bkit.core import choice

N, LIKED, DISLIKED = 10, 4, 2
GENRES = "Horror", "Children", "Musical", "Sci-Fi", "Documentary"
WORTH = 1 / np.log2(np.arange(N) + 2)


def ease(R, least, penalty):
    """Steck's closed form, through the users' system where that is the smaller one."""
    X = (R.toarray() >= least).astype(np.float32)
    if X.shape[0] < X.shape[1]:
        Y = np.linalg.inv(X @ X.T + penalty * np.eye(len(X), dtype=np.float32)) @ X
        scores = X - penalty * Y / (1 - (X * Y).sum(axis=0))
    else:
        P = np.linalg.inv(X.T @ X + penalty * np.eye(X.shape[1], dtype=np.float32))
        scores = X @ (P / -P.diagonal())
    scores[R.nonzero()] = -np.inf
    top = np.argpartition(-scores, N, axis=1)[:, :N]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)


def als(R, least, factors, penalty, alpha):
    X = sparse.csr_matrix(R >= least, dtype=np.float32)  # noqa: SIM300
    model = AlternatingLeastSquares(factors, penalty, alpha, num_threads=1, random_state=0)
    model.fit(X, show_progress=False)
    return model.recommend(np.arange(R.shape[0]), R, N)[0]


SIZES = [(32, 10, 2), (32, 30, 4), (64, 20, 2), (64, 50, 4), (128, 30, 2), (128, 60, 4)]
PEERS = {  # each learns from all ratings, or from the liked ones
    "EASE": (ease, list(product((0.5, LIKED), (50, 100, 200, 400, 800, 1600)))),
    "ALS": (als, [(least, *size) for least in (0.5, LIKED) for size in SIZES]),
}


class Trial:
    """Training ratings as a matrix R, and the held-out ones in the same codes."""

    def __init__(self, train, test):
        self.data = data = bkit.GlobalEffects(1).fit(train).chain.data
        rows = data.encode(train)
        self.R = sparse.csr_matrix((train.r.astype(np.float32), (rows.u, rows.i)))
        rows, self.truth = data.encode(test), np.zeros((data.n_users, data.n_items), np.float32)
        self.truth[rows.u, rows.i] = test.r
        self.wanted = np.bincount(rows.u[test.r >= LIKED], minlength=data.n_users)[:-1]

    def score(self, top):
        """Each user's nDCG, and the share of hits that were disliked."""
        stars, judged = np.take_along_axis(self.truth[:-1], top, 1), self.wanted > 0
        ideal = WORTH.cumsum()[self.wanted[judged].clip(max=N) - 1]
        return (stars[judged] >= LIKED) @ WORTH / ideal, (stars[stars > 0] <= DISLIKED).mean()


def ours(fit):
    choice._latest.clear()
    data = fit.chain.data
    items = fit.recommend(data.users, N)["item"]
    return data.items.search_sorted(items).to_numpy().reshape(-1, N)


def clocked(run, *arguments):
    """(the result, the least processor time of three runs)."""
    seconds = []
    for _ in range(3):
        start, result = time.process_time(), run(*arguments)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def cut(ratings, kind, seed):
    if kind == "random":
        return ratings.random_split(0.2, seed)
    split = ratings.prize_split(seed)
    return split.known, split.hidden


def contest(name, kind):
    train, test = cut(dataset(name), kind, 0)
    trial, validation = Trial(train, test), Trial(*cut(train, kind, 1))
    fit = bkit.svdpp3().fit(train)
    top, seconds = clocked(ours, fit)
    mine, disliked = trial.score(top)
    one = clocked(fit.recommend, trial.data.users[0])[1]
    label = f"{name}, {kind}"
    report(f"{label}, bkit", ndcg=mine.mean(), disliked=float(disliked), seconds=seconds, one=one)
    popular = bkit.compare_lists(bkit.GlobalEffects(1), (train, test), by="popularity", liked=LIKED)
    report(
        f"{label}, most popular", **popular.select(pl.col("ndcg", "disliked")).row(0, named=True)
    )
    for peer, (run, grid) in PEERS.items():
        best = max(grid, key=lambda s: validation.score(run(validation.R, *s))[0].mean())
        top, seconds = clocked(run, trial.R, *best)
        theirs, disliked = trial.score(top)
        gain, reach = (mine - theirs).mean(), 1.96 * (mine - theirs).std() / len(mine) ** 0.5
        lead = f"{gain / theirs.mean():+.1%} ({gain - reach:+.4f} to {gain + reach:+.4f})"
        found = {"ndcg": theirs.mean(), "disliked": float(disliked), "seconds": seconds}
        report(f"{label}, {peer}{best}", **found, our_lead=lead)


def families():
    ratings = dataset("bundled")
    films, effects = ratings.films.sort("ratings", "item", descending=True), bkit.GlobalEffects(2)
    genres = [films.filter(pl.col("genres").str.contains(genre)) for genre in GENRES]
    models = [bkit.svd(), bkit.svdpp3(), bkit.baseline() + bkit.GlobalNgbr(100), bkit.bayesian()]
    models += [effects.then(bkit.KNN()), effects.then(bkit.JointKNN()), bkit.JointKNN()]
    models += [bkit.SimuFctr(), bkit.NNMF(), bkit.NSVD2(), bkit.BinarySVD(), bkit.RBM()]
    for model in [*models, bkit.blend([bkit.svd(), effects.then(bkit.KNN())])]:
        fit = model.fit(ratings)
        near = pl.concat(fit.similar(item) for item in films["item"][:100]).join(films, "item")
        sequel = fit.similar(1, len(films))["title"].index_of("Toy Story 2") + 1
        try:
            fans = [fit.with_user(0, some[:10].select("item", rating=5)) for some in genres]
            theirs = [
                len(f.recommend(0).join(g, "item")) for f, g in zip(fans, genres, strict=True)
            ]
        except TypeError:  # this family takes no new user
            theirs = None
        report(repr(model), rare=(near["ratings"] <= 5).mean(), sequel_rank=sequel, of_genre=theirs)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["bundled", "ml-1m", "families"]:
        if name == "families":
            families()
        else:
            contest(name, "random")
            contest(name, "Prize")
