"""Ranked lists: making them and scoring them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bkit.core.choice import Choice, liking
from bkit.core.stages import Chain
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, count

Relevant = Collection[Any] | Mapping[Any, float]
ORDERS = "both", "rating", "choice", "popularity"
SHORTLIST = 40  # the likeliest choices, whose ratings are predicted; more than n by this many
STEEPNESS = 1.5  # as if a rating lay about its prediction with a deviation of 1 / STEEPNESS
FEW = 10  # a film with this many ratings keeps half of its similarity


class Top(NamedTuple):
    """The rows of several users' lists, each best first."""

    asker: Ints  # a place among the users asked for
    i: Ints
    prediction: Floats  # unclipped
    because: Ints  # an item, or -1


def liked_from(data: Data) -> float:
    """The least rating that counts as liked, in the models' unit: on MovieLens, 3.8 stars."""
    return min(data.mean + 0.2, data.high / data.unit)


def top_unrated(
    chain: Chain, host: Data, u: Ints, t: Ints, n: int, by: str, among: Ints | None = None
) -> Top:
    """The best `n` for the users `u` of `chain`, which is trained on `host` or is its guest."""
    data, bar = chain.data, liked_from(host)
    choice = Choice.of(host) if by in ("both", "choice") else None
    if among is None:
        among = choice.films if choice else np.flatnonzero(host.item_support)
    items = np.unique(among).astype(np.int32)
    column = np.full(data.n_items, -1)
    column[items] = np.arange(len(items))
    bounds = parallel.blocks(len(u), (1 << 19) // max(len(items), 1))
    scorer = chain if len(bounds) < 3 else replace(chain, threads=1)

    def work(low: int, high: int) -> Top:
        users, days = u[low:high], t[low:high]
        if choice:
            table = choice.scores(data, users, items)
        elif by == "popularity":
            table = np.tile(host.item_support[items].astype(float), (len(users), 1))
        else:
            every = users.repeat(len(items)), np.tile(items, len(users)), days.repeat(len(items))
            table = scorer.predict(Rows(*every)).reshape(len(users), len(items))
        asker, rows = data.histories(users)
        rated = column[data.i[rows]]
        table[asker[rated >= 0], rated[rated >= 0]] = -np.inf
        asker, k = _largest(table, n + SHORTLIST * (by == "both"))
        i, scores = items[k], table[asker, k]
        predicted = scores if by == "rating" else scorer.predict(Rows(users[asker], i, days[asker]))
        if by == "both":
            scores = scores * liking(STEEPNESS * (predicted - bar))
        best = _first(asker, scores, n)
        asker, i = asker[best], i[best]
        because = choice.reasons(data, users, asker, i) if choice else np.full(len(i), -1)
        return Top(asker + low, i, predicted[best], because)

    with parallel.serial_blas():
        parts = parallel.in_pieces(work, bounds if len(u) else [0, 0], chain.threads)
    return Top(*map(np.concatenate, zip(*parts, strict=True)))


def _largest(table: Floats, n: int) -> tuple[Ints, Ints]:
    """(row, column) of each row's `n` largest finite values; ties go to the lower column."""
    n = min(n, table.shape[1])
    least = np.partition(table, -n, axis=1)[:, -n, None] if n else table
    row, column = np.divmod(np.flatnonzero(~(table < least) & (table != -np.inf)), table.shape[1])
    best = _first(row, table[row, column], n)
    return row[best], column[best]


def _first(asker: Ints, scores: Floats, n: int) -> Ints:
    """The places of each asker's `n` best scores, in order. `asker` is sorted."""
    return np.lexsort((-scores, asker))[ranks(asker) < n]


def ranks(asker: Ints) -> Ints:
    """Each row's rank in its list, from 0."""
    return np.arange(len(asker)) - np.searchsorted(asker, asker)


def evidence(data: Data, item: int) -> Floats:
    """How far each film's likeness to `item` is to be believed, from 0 to 1.

    It is the cosine between the two films' sets of raters, shrunk if the other has few.
    """
    raters = count(data.u[data.i == item], data.n_users) > 0
    common, n = count(data.i[raters.repeat(data.user_support)], data.n_items), data.item_support
    return common / np.sqrt(n * n[item]).clip(1) * n / (n + FEW)


def discounts(n: int, lecture: bool = False) -> Floats:
    """What a hit is worth at ranks k = 1 .. n: 1 / log2(k + 1), or the lecture's 1 / log2 k."""
    k = np.arange(1, n + 1)
    return 1 / np.log2(k.clip(2) if lecture else k + 1)


def dcg(ranking: Sequence[Any], relevant: Relevant, *, lecture: bool = True) -> float:
    """Discounted cumulative gain, as in the lecture: rel_1 + sum over k > 1 of rel_k / log2 k.

    So ranks 1 and 2 count alike. `lecture=False` divides by log2(k + 1), as do `compare_lists`
    and scikit-learn. `relevant` holds the items that count 1, or maps items to their gains.
    """
    if len(set(ranking)) < len(ranking):
        raise ValueError("a ranking cannot list an item twice")
    gains = _gains(relevant)
    return float(np.dot([gains.get(x, 0) for x in ranking], discounts(len(ranking), lecture)))


def ndcg(ranking: Sequence[Any], relevant: Relevant, *, lecture: bool = True) -> float:
    """`dcg` as a share of the best that a list of this length could get; 0 if none is relevant."""
    gains = _gains(relevant)
    best = sorted(gains, key=gains.__getitem__, reverse=True)[: len(ranking)]
    ideal = dcg(best, gains, lecture=lecture)
    return dcg(ranking, gains, lecture=lecture) / ideal if ideal else 0.0


def _gains(relevant: Relevant) -> Mapping[Any, float]:
    return relevant if isinstance(relevant, Mapping) else dict.fromkeys(relevant, 1.0)
