"""bkit's neighbourhood models against each other, and new users: python benchmarks/integrated.py"""

import polars as pl
from harness import dataset, race, report

import bkit

MODELS = {
    "KNN": bkit.GlobalEffects().then(bkit.KNN()),
    "JointKNN": bkit.GlobalEffects().then(bkit.JointKNN()),
    "Asymmetric-SVD": bkit.asymmetric_svd(50),
    "SVD++(3)": bkit.svdpp3(50),
    "integrated": bkit.integrated(50),
}


def order(name):
    split, integrated = dataset(name).prize_split(), bkit.integrated(50)
    models = {
        "the lecture's kNN": bkit.GlobalEffects().then(bkit.KNN(30, bkit.Similarity(), damping=0)),
        "KNN": MODELS["KNN"],
        "global, k=300": bkit.baseline() + bkit.GlobalNgbr(300),
        "global, all": bkit.baseline() + bkit.GlobalNgbr(),
        "factor part": integrated.using(terms=integrated.terms[:-1]),
        "integrated": integrated,
    }
    report(f"{name}, Quiz and Test", **dict(bkit.compare(models, split)["model", "rmse"].rows()))


def one_user():
    """200 users are left out of training and added afterwards."""
    split = dataset("ml-1m").prize_split()
    known, hidden = split.known.frame, split.hidden.frame
    late = pl.col("user").is_in(split.hidden.sample_users(200).frame["user"].implode())
    for name, model in MODELS.items():
        fit = grown = model.fit(bkit.load(known.filter(~late)))
        seen = pl.col("item").is_in(known.filter(~late)["item"].implode())
        for (user,), own in known.filter(late, seen).partition_by("user", as_dict=True).items():
            grown = grown.with_user(user, own.drop("user"))
        scores = {"trained in": model.fit(split.known), "added": grown}
        report(f"{name}, new users", **{k: f.rmse(hidden.filter(late)) for k, f in scores.items()})
        report(f"{name}, milliseconds", **latencies(fit, known.filter(~late), own.drop("user")))


def latencies(fit, train, newcomer):
    user, item = train.row(len(train) // 2)[:2]
    runners = {
        "explain": lambda: fit.explain(user, item),
        "recommend": lambda: fit.recommend(user),
        "with_user": lambda: fit.with_user(-1, newcomer),
    }
    return {name: 1000 * seconds for name, seconds in race(runners).items()}


if __name__ == "__main__":
    order("bundled")
    order("ml-1m")
    one_user()
