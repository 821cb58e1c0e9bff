"""Ranked lists: making them and scoring them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bkit.core.stages import Chain
from bkit.ratings.encoding import Rows
from bkit.support.arrays import Floats, Ints
from bkit.support.parallel import spread


def top_unrated(chain: Chain, u: Ints, t: Ints, items: Ints, n: int) -> tuple[Ints, Ints, Floats]:
    """(place in u, item, unclipped score) of each user's best `n` among `items`, best first."""
    data, items, n = chain.data, items.astype(np.int32), min(n, len(items))
    scorer = chain if len(u) == 1 else replace(chain, threads=1)
    best, scores = np.zeros((len(u), n), np.int32), np.zeros((len(u), n))

    def work(low: int, high: int) -> None:
        users, days = np.repeat(u[low:high], len(items)), np.repeat(t[low:high], len(items))
        table = np.full((high - low, data.n_items), -np.inf, np.float32)
        rows = Rows(users, np.tile(items, high - low), days)
        table[:, items] = scorer.predict(rows).reshape(high - low, -1)
        for place, (user, row) in enumerate(zip(u[low:high], table, strict=True), low):
            row[data.i[data.start[user] : data.start[user + 1]]] = -np.inf
            top = np.flatnonzero(~(row < np.partition(row, -n)[-n]))  # ties go to the lower id
            best[place] = top[np.argsort(-row[top], kind="stable")[:n]]
            scores[place] = row[best[place]]

    spread(work, [*range(0, len(u), max(1, 200_000 // len(items))), len(u)], chain.threads)
    found = scores != -np.inf
    return np.nonzero(found)[0], best[found], scores[found]


def dcg(ranking: Sequence[Any], relevant: Collection[Any] | Mapping[Any, float]) -> float:
    """Discounted cumulative gain, as in the lecture: rel_1 + sum over k > 1 of rel_k / log2 k.

    `relevant` holds the items that count 1, or maps items to their gains.
    """
    if len(set(ranking)) < len(ranking):
        raise ValueError("a ranking cannot list an item twice")
    gains = _gains(relevant)
    return float(sum(gains.get(x, 0) / np.log2(max(k, 2)) for k, x in enumerate(ranking, 1)))


def ndcg(ranking: Sequence[Any], relevant: Collection[Any] | Mapping[Any, float]) -> float:
    """DCG as a share of the best that a list of this length could get; 0 if nothing is relevant."""
    gains = _gains(relevant)
    ideal = dcg(sorted(gains, key=gains.__getitem__, reverse=True)[: len(ranking)], gains)
    return dcg(ranking, gains) / ideal if ideal else 0.0


def _gains(relevant: Collection[Any] | Mapping[Any, float]) -> Mapping[Any, float]:
    return relevant if isinstance(relevant, Mapping) else dict.fromkeys(relevant, 1.0)
