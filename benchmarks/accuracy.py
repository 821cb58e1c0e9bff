"""bkit's frozen defaults against tuned Surprise, with no pairs: python benchmarks/accuracy.py

--tune repeats the search for Surprise's settings, on Probe.
"""

import sys

import surprise
from harness import dataset, report

import bkit

KINDS = {"SVD": surprise.SVD, "SVD++": surprise.SVDpp}
START = {"n_factors": 100, "n_epochs": 50, "lr_all": 0.01, "reg_all": 0.1, "init_std_dev": 0.02}
SMALL = START | {"n_factors": 20, "n_epochs": 30}  # SVD++ takes minutes even so
TUNED = {
    ("bundled", "SVD"): START | {"reg_all": 0.05},
    ("movietweetings", "SVD"): START | {"lr_all": 0.005, "init_std_dev": 0.01},
    ("ml-1m", "SVD"): START | {"reg_all": 0.05, "lr_all": 0.005, "init_std_dev": 0.04},
    ("bundled", "SVD++"): SMALL | {"reg_all": 0.025},
    ("movietweetings", "SVD++"): SMALL | {"reg_all": 0.2, "init_std_dev": 0.01},
}


def trainset(ratings):
    reader = surprise.Reader(rating_scale=(float(ratings.r.min()), float(ratings.r.max())))
    frame = ratings.frame["user", "item", "rating"].to_pandas()
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def make(kind, settings):
    extra = {"cache_ratings": True} if kind == "SVD++" else {}
    return KINDS[kind](random_state=0, **settings, **extra)


def predict(kind, settings, train, test):
    fit = make(kind, settings).fit(train)
    return [fit.predict(user, item).est for user, item in test.pairs["user", "item"].rows()]


def tune(name, kind):
    """Double or halve one setting at a time for as long as it helps, as tune.py does for bkit."""
    split = dataset(name).prize_split()
    train, best = trainset(split.train), TUNED[name, kind]

    def error(settings):
        return bkit.score({"": predict(kind, settings, train, split.probe)}, split.probe)["rmse"][0]

    lowest = error(best)
    for key in ("reg_all", "lr_all", "init_std_dev", "n_epochs"):
        for factor in (2, 0.5):
            before = lowest
            while (
                new := error(trial := best | {key: type(best[key])(best[key] * factor)})
            ) < lowest - 1e-4:
                best, lowest = trial, new
            if lowest < before:
                break
    report(f"{name} {kind}", probe=lowest, **best)


def measure(name, kind):
    split, settings = dataset(name).prize_split(), TUNED[name, kind]
    ours = {kind: (bkit.svd if kind == "SVD" else bkit.svdpp)(settings["n_factors"])}
    if kind == "SVD":
        ours["SVD++(3)"] = bkit.svdpp3(100)
    columns = {"Surprise": predict(kind, settings, trainset(split.known), split.hidden)}
    columns |= bkit.predictions(ours, split, pairs=False).to_dict()
    if kind == "SVD":
        columns |= bkit.predictions({"SVD++(3) with pairs": bkit.svdpp3(100)}, split).to_dict()
    for row in bkit.score(columns, split.hidden).to_dicts():
        report(f"{name} against Surprise {kind}", **row)


if __name__ == "__main__":
    for case in TUNED:
        (tune if "--tune" in sys.argv else measure)(*case)
