"""Local kNN against Surprise's KNNBaseline and LensKit's ItemKNN.

    python benchmarks/neighbours.py           accuracy, then speed on MovieLens 1M
    python benchmarks/neighbours.py --tune    the search for TUNED, on Probe or a validation set

Every runner starts from a data frame and ends with predictions.
"""

import sys

import numpy as np
import surprise
from harness import dataset, race, report
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.knn import ItemKNNScorer

import bkit

# Surprise's shrinkage or LensKit's least similarity, then k.
GRIDS = {
    "surprise": ([100, 400, 1600], [15, 30, 60]),
    "lenskit": ([1e-6, 0.02, 0.05], [10, 15, 20, 30, 60]),
}
TUNED = {
    ("bundled", "Prize"): {"surprise": (1600, 30), "lenskit": (1e-6, 15)},
    ("bundled", "random"): {"surprise": (1600, 60), "lenskit": (1e-6, 30)},
    ("ml-1m", "Prize"): {"surprise": (400, 30), "lenskit": (1e-6, 20)},
    ("ml-1m", "random"): {"surprise": (400, 30), "lenskit": (1e-6, 15)},
}
OURS = {
    "KNN": bkit.GlobalEffects().then(bkit.KNN()),
    "JointKNN": bkit.GlobalEffects().then(bkit.JointKNN()),
    "KNN without dates": bkit.GlobalEffects().then(bkit.KNN()),
    "JointKNN without dates": bkit.GlobalEffects().then(bkit.JointKNN()),
}


def fit_ours(name, train, threads=None):
    ratings = bkit.load(train.drop("date") if "without" in name else train)
    return OURS[name].fit(ratings, threads=threads)


class Surprise:
    def __init__(self, train, shrinkage, k):
        reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
        table = train.select("user", "item", "rating").to_pandas()
        options = {"name": "pearson_baseline", "user_based": False, "shrinkage": shrinkage}
        self.algorithm = surprise.KNNBaseline(k, sim_options=options, verbose=False)
        self.algorithm.fit(surprise.Dataset.load_from_df(table, reader).build_full_trainset())

    def using(self, k):
        self.algorithm.k = k
        return self

    def predict(self, test):
        pairs = test.select("user", "item").iter_rows()
        return np.array([self.algorithm.predict(user, item).est for user, item in pairs])


class LensKit:
    """The scorer is called directly, which is quicker than LensKit's pipelines."""

    def __init__(self, train, min_sim, k):
        table = train.select(user_id="user", item_id="item", rating="rating").to_pandas()
        self.data = from_interactions_df(table)
        self.scorer = ItemKNNScorer(min_sim=min_sim, max_nbrs=k)
        self.scorer.train(self.data)
        self.histories = self.data.interactions().matrix()

    def using(self, k):
        self.scorer.config.max_nbrs = k
        return self

    def score(self, user, items):
        history = self.histories.row_items(user)
        return self.scorer(RecQuery(user_id=user, history_items=history), items).scores()

    def predict(self, test):
        predictions = np.empty(len(test))
        groups = test.with_row_index().group_by("user").agg("index", "item")
        for user, rows, items in groups.iter_rows():
            predictions[rows] = self.score(user, ItemList(item_ids=np.array(items)))
        return predictions

    def recommend(self, users):
        items = ItemList(item_nums=np.arange(self.data.item_count), vocabulary=self.data.items)
        for user in users:
            scores = np.nan_to_num(self.score(user, items), nan=-np.inf)
            scores[self.histories.row_items(user).numbers()] = -np.inf
            np.argpartition(scores, -10)[-10:]


PEERS = {"surprise": Surprise, "lenskit": LensKit}


def rmse(fit, train, test):
    """Where LensKit has no neighbour it gives NaN; a bias model stands in, as it advises."""
    predictions = fit.predict(test)
    if np.isnan(predictions).any():
        fallback = bkit.GlobalEffects(2).fit(bkit.load(train)).predict(test)
        predictions = np.where(np.isnan(predictions), fallback, predictions)
    predictions = predictions.clip(train["rating"].min(), train["rating"].max())
    return float(np.sqrt(np.mean((predictions - test["rating"].to_numpy()) ** 2)))


def parts(name, kind, tuning=False):
    """Frames to train on and to score. Tuning stays inside what the model may know."""
    ratings = dataset(name)
    if kind == "Prize":
        split = ratings.prize_split()
        train, test = (split.train, split.probe) if tuning else (split.known, split.hidden)
    else:
        train, test = ratings.random_split()
        if tuning:
            train, test = train.random_split()
            test = test.sample_users(800)
    return train.frame, test.frame


def tune(name, kind):
    train, test = parts(name, kind, tuning=True)
    for peer, (values, ks) in GRIDS.items():
        for value in values:
            fit = PEERS[peer](train, value, ks[0])
            scores = {f"k {k}": rmse(fit.using(k), train, test) for k in ks}
            report(f"{name}, {kind}, {peer} at {value}", **scores)
    report(f"{name}, {kind}", **{ours: rmse(fit_ours(ours, train), train, test) for ours in OURS})


def accuracy(name, kind):
    train, test = parts(name, kind)
    scores = {p: rmse(PEERS[p](train, *TUNED[name, kind][p]), train, test) for p in PEERS}
    scores |= {ours: rmse(fit_ours(ours, train), train, test) for ours in OURS}
    report(f"RMSE, {name}, {kind} split", **scores)


def speed():
    """bkit is held to one thread, since the peers predict on one. `accuracy` has warmed all up."""
    train, test = parts("ml-1m", "random")
    tuned, ours = TUNED["ml-1m", "random"], ["KNN without dates", "JointKNN without dates"]
    runners = {name: lambda name=name: fit_ours(name, train, 1).predict(test) for name in ours}
    runners["lenskit"] = lambda: LensKit(train, *tuned["lenskit"]).predict(test)
    seconds = race(runners, rounds=3, warm_up=False)
    slow = {"surprise": lambda: Surprise(train, *tuned["surprise"]).predict(test)}
    seconds |= race(slow, rounds=1, warm_up=False)
    report("seconds to fit and predict", **seconds)
    for name in ours:
        report(f"{name}, times as fast as", **{p: seconds[p] / seconds[name] for p in PEERS})

    users = train["user"].unique().sort().to_list()
    fit, peer = fit_ours(ours[0], train, 1), LensKit(train, *tuned["lenskit"])
    runners = {
        "KNN": lambda: fit.recommend(users, by="rating"),
        "lenskit": lambda: peer.recommend(users),
    }
    seconds = race(runners, rounds=1, warm_up=False)
    report("seconds for every top 10", **seconds, times=seconds["lenskit"] / seconds["KNN"])


if __name__ == "__main__":
    for name, kind in TUNED:
        (tune if "--tune" in sys.argv else accuracy)(name, kind)
    if "--tune" not in sys.argv:
        speed()
