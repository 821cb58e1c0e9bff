"""Ranked lists, scored on held-out ratings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bkit.core.ranking import ORDERS, discounts, liked_from, ranks, top_unrated
from bkit.core.stages import Chain
from bkit.core.task import Task
from bkit.experiments.scores import Trial, as_trials, held_out, named, resamples
from bkit.ratings.ratings import Ratings
from bkit.support import checks, parallel

YARDSTICKS = {"most popular": "popularity", "choice alone": "choice"}


def compare_lists(
    models: Mapping[str, Any] | Sequence[Any],
    splits: Trial | Sequence[Trial],
    n: int = 10,
    *,
    by: str = "both",
    liked: float | None = None,
    against: str = "most popular",
    seed: int = 0,
    threads: int | None = None,
) -> pl.DataFrame:
    """model, ndcg, recall, difference, low, high, stars, disliked, films: everyone's top `n`.

    A held-out film is relevant from a rating of `liked`; by default, a fifth of a standard
    deviation above the training mean. low and high bound a 95% interval for the difference in
    nDCG. A hit is a listed film with a held-out rating: `stars` is their mean, and `disliked` the
    share a whole deviation below the training mean. `films` counts those that get offered.

    Splits and seeds are as in `compare`, but no model sees the held-out pairs: they are the answer.
    """
    checks.integer("n", n)
    checks.choice("by", by, ORDERS)
    checks.number("liked", liked, -np.inf, optional=True)
    models = named(models)
    if taken := YARDSTICKS.keys() & models:
        raise ValueError(f"the table always has a row {taken.pop()!r}; rename your model")
    names = [*YARDSTICKS, *models]
    checks.choice("against", against, names)
    tables: dict[str, list[pl.DataFrame]] = {name: [] for name in names}
    for k, trial in enumerate(as_trials(splits)):
        task = Task.of(trial[0] if isinstance(trial, tuple) else trial, False, seed + k, threads)
        mean = Chain(task.data, task.data.mean, (), task.cores)
        for name in parallel.progress(names, "listing"):
            chain = models[name].train(task) if name in models else mean
            table = _per_user(chain, held_out(trial), n, YARDSTICKS.get(name, by), liked)
            tables[name].append(table)
    rows = [pl.concat(parts, how="vertical_relaxed") for parts in tables.values()]
    if not rows[0]["judged"].sum():
        raise ValueError("no user has both training ratings and a held-out film that they liked")
    judged = [table.filter("judged") for table in rows]
    user, draws = resamples(judged[0]["user"])
    sums = np.column_stack([np.bincount(user), *(np.bincount(user, t["ndcg"]) for t in judged)])
    totals = np.vstack([sums.sum(axis=0), draws @ sums])
    ndcg = totals[:, 1:] / totals[:, :1]
    gaps = ndcg - ndcg[:, [names.index(against)]]
    low, high = np.quantile(gaps[1:], [0.025, 0.975], axis=0)
    summary = {
        "recall": pl.sum("recall") / pl.sum("judged"),
        "stars": pl.sum("stars") / pl.sum("hits"),
        "disliked": pl.sum("disliked") / pl.sum("hits"),
        "films": pl.mean("films").round().cast(int),
    }
    table = pl.concat(table.select(**summary) for table in rows).fill_nan(None)
    first = {"model": names, "ndcg": ndcg[0], "recall": table["recall"], "difference": gaps[0]}
    return pl.DataFrame(first | {"low": low, "high": high}).hstack(table.drop("recall"))


def _per_user(chain: Chain, held: Ratings, n: int, by: str, liked: float | None) -> pl.DataFrame:
    """The sums behind each score. A user is judged if they liked any held-out film."""
    data = chain.data
    u = np.flatnonzero(data.user_support).astype(np.int32)
    top = top_unrated(chain, data, u, data.next_day[u], n, by)
    rows, r = data.encode(held), held.r / data.unit
    bar = (liked_from(data) if liked is None else liked / data.unit) - 1e-5  # for float32's sake
    wanted = np.bincount(rows.u[r >= bar], minlength=data.n_users)[u]
    listed = pl.DataFrame({"u": u[top.asker], "i": top.i, "asker": top.asker})
    truth = pl.DataFrame({"u": rows.u, "i": rows.i, "r": r})
    hits = listed.with_columns(rank=ranks(top.asker)).join(truth, ["u", "i"], maintain_order="left")
    asker, rank, r = (hits[name].to_numpy() for name in ("asker", "rank", "r"))
    worth = discounts(min(n, data.n_items + len(held)))
    ideal = worth.cumsum()[wanted.clip(1, n) - 1]
    parts = {
        "ndcg": (r >= bar) * worth[rank] / ideal[asker],
        "recall": (r >= bar) / wanted[asker].clip(1),
        "hits": None,
        "stars": r * data.unit,
        "disliked": r <= data.mean - 1,
    }
    sums = {name: np.bincount(asker, part, len(u)).astype(float) for name, part in parts.items()}
    users = {"user": data.users.gather(u), "judged": wanted > 0}
    return pl.DataFrame(users | sums).with_columns(films=len(np.unique(top.i)))
