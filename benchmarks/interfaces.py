"""Time each public call, warm, on a small and a large input: python benchmarks/interfaces.py

Prints a Markdown table of seconds. The large input is simulated, so nothing was tuned to it.
"""

import os
import tempfile
from pathlib import Path

from harness import dataset, timed

import bkit


def calls(ratings, folder):
    """Yield (name, seconds)."""
    ratings.frame.write_csv(folder / "ratings.csv")
    split, seconds = timed(ratings.prize_split)
    yield "`prize_split`", seconds
    export = dict.fromkeys(ratings.films["title"][:500], 4.5)
    train, test = ratings.random_split()
    for name, call in {
        "`random_split`": ratings.random_split,
        "`prize_splits(5)`": lambda: ratings.prize_splits(5),
        "`widened`": split.widened,
        "`folds(5)`": lambda: ratings.folds(5),
        "`time_split`": lambda: ratings.time_split(0.2),
        "`describe`": ratings.describe,
        "`find`, the first time": lambda: ratings.find("toy story"),
        "`match`, 500 titles": lambda: ratings.match(export),
        "`load`, a CSV file": lambda: bkit.load(folder / "ratings.csv"),
        "`simulate`": lambda: bkit.simulate(len(ratings)),
        "`compare`, two models": lambda: bkit.compare([bkit.baseline(), bkit.svd()], split),
        "the same, cached": lambda: bkit.compare([bkit.baseline(), bkit.svd()], split),
        "the same, by user support": lambda: bkit.compare(
            [bkit.baseline(), bkit.svd()], split, by="user support"
        ),
        "`compare_lists`, one model": lambda: bkit.compare_lists([bkit.svd()], split),
        "`svd(50).fit(validation=)`": lambda: bkit.svd().fit(train, validation=test),
    }.items():
        yield name, timed(call)[1]
    for recipe in (
        "GlobalEffects()", "svd(50)", "asymmetric_svd(50)", "svdpp3(50)", "SimuFctr(50)",
        "NNMF(50)", "GlobalEffects().then(RBM(100))", "GlobalEffects().then(KNN())",
        "GlobalEffects().then(JointKNN())", "blend([baseline(), svd(50)])", "bayesian(14, 50)",
        "svd(50) + Bias('user', 'weekday')", "svd(50).using(scaled=True)", "integrated(50)",
    ):  # fmt: skip
        model = eval(recipe, vars(bkit))
        fit, seconds = timed(lambda model=model: model.fit(split))
        yield (
            f"`{recipe}`: fit and predict",
            seconds + timed(lambda f=fit: f.predict(split.hidden))[1],
        )
    user, item = split.test.pairs.row(0)[:2]
    theirs, everyone = ratings.frame.filter(user=user), ratings.users.to_list()
    for name, call in {
        "`explain`": lambda: fit.explain(user, item),
        "`recommend`, the first time": lambda: fit.recommend(user),
        "`recommend`": lambda: fit.recommend(user),
        "`recommend` by rating": lambda: fit.recommend(user, by="rating"),
        "`recommend` by rating, 500 users": lambda: fit.recommend(everyone[:500], by="rating"),
        "`similar`": lambda: fit.similar(item),
        "`with_user`": lambda: fit.with_user(-1, theirs),
        "`arrays`": lambda: fit.arrays,
        "`save`": lambda: fit.save(folder / "fit"),
        "`load_fit`": lambda: bkit.load_fit(folder / "fit"),
    }.items():
        yield f"{name}, of the last fit", timed(call)[1]


if __name__ == "__main__":
    columns = []
    for ratings in (bkit.simulate(5000), dataset("bundled"), bkit.simulate(1_000_000, seed=7)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BKIT_CACHE"] = folder
            columns.append(dict(calls(ratings, Path(folder))))
    _, small, large = columns  # the first only compiles
    print("| Call | Bundled | 1 million simulated |\n|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.3f} | {large[name]:.3f} |")
