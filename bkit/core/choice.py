"""Later work than the report: which films would a user choose to watch?

The model is EASE (Steck, 2019), a ridge regression of each film's column of the rated/unrated
matrix X on all the other columns. It is section 2.2's c_ij in closed form:

    c_ij = -P_ji / P_ii,    P = (X' W X + Lambda)^-1
    choice_ui = (sum over R(u) of x_uj c_ij + popularity_i) (1 + u's taste for i's genres)

It learns from R(u) alone: a held-out pair would give away what the user went on to choose.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from bkit.ratings.encoding import Data, day_key
from bkit.ratings.ratings import genres_of
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, offsets, single
from bkit.support.jit import kernel

PENALTY, PER_RATING = 200, 0.5  # lambda_j grows with the film's support
DAMPING = 0.35  # W: a user counts in proportion to |R(u)|^-DAMPING
RECENCY = 15  # a rating counts 1 + RECENCY / (4 + the user's ratings from that day on) times
TASTE = 4  # the most that one genre adds to a film's factor
POPULARITY = 0.05  # as if each user had also rated this much of a film that everybody has
SIDE = 6000  # no matrix holds more than SIDE^2 numbers, which is 144 MB
GENRES = 64  # the most common ones: a catalogue may list thousands of tags

_latest: dict[str, Choice] = {}  # by the digest of its data, so that fits share it


def liking(z: Floats) -> Floats:
    """From 0 to 1, and a half at z = 0: the logistic curve that is nearest the normal one."""
    return 0.5 + 0.5 * np.tanh(0.85 * z)


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """c_ij = left[j] . right[i], at each film's `place`. The last place is for films left out."""

    films: Ints
    place: Ints
    left: Floats
    right: Lists
    popularity: Floats  # by item
    genres: Floats  # place x genre, 0 or 1
    usual: Floats  # each genre's share of all ratings
    mean: float

    @staticmethod
    def of(data: Data) -> Choice:
        if (found := _latest.get(data.digest)) is None:
            _latest.clear()
            found = _latest[data.digest] = _learn(data)
        return found

    def histories(self, data: Data, u: Ints) -> tuple[Lists, Floats, Ints]:
        """The lists x_uj, in which liked and recent films count more; each liking; each item."""
        asker, rows = data.histories(u)
        start, days = offsets(data.user_support[u]), day_key(asker, data.t[rows])
        since = start[asker + 1] - np.searchsorted(np.sort(days), days)
        liked = single(liking(data.r[rows] - self.mean + 1))  # even a middling film was chosen
        x = single(liked * (1 + RECENCY / (4 + since)))
        return Lists(start, self.place[data.i[rows]], x), liked, data.i[rows]

    def scores(self, data: Data, u: Ints, items: Ints) -> Floats:
        """choice_ui as a table of users by `items`. `data` holds these users' ratings."""
        x, liked, _ = self.histories(data, u)
        share = x._replace(value=liked).times(self.genres) / x.sizes.clip(1)[:, None]
        taste = single(TASTE * (share - self.usual).clip(0) ** 2)
        table = single(self.right.times(x.times(self.left).T)[self.place[items]].T)
        table.clip(0, out=table)
        table += self.popularity[items]
        table *= 1 + taste @ self.genres[self.place[items]].T
        return table

    def reasons(self, data: Data, u: Ints, asker: Ints, i: Ints) -> Ints:
        """For each (place in `u`, item), the rated film with the largest x_uj c_ij, or -1.

        A film that the user disliked may add to the score, but is no reason to give them.
        """
        x, liked, items = self.histories(data, u)
        x = x._replace(value=x.value * (liked >= 0.5))
        rows = np.full(len(i), -1)
        _largest(*x, self.left, *self.right, asker, self.place[i], rows)
        return np.append(items, -1)[rows]


def _learn(data: Data) -> Choice:
    support, n_users = data.item_support, int(np.count_nonzero(data.user_support))
    films = np.argsort(-support, kind="stable")[: np.count_nonzero(support)]
    if len(films) > (most := SIDE**2 // min(n_users, SIDE)):
        logging.getLogger("bkit").warning(
            f"Lists are drawn from the {most:,} most rated of the {len(films):,} films, to bound "
            'memory. among= or by="rating" reaches the others.'
        )
    films = films[:most]
    place = np.full(data.n_items, len(films), np.int32)
    place[films] = np.arange(len(films))
    weight = (data.user_support.clip(1) * n_users / len(data)) ** -DAMPING
    penalty = np.append(PENALTY + PER_RATING * support[films], np.inf)
    with parallel.serial_blas():
        left, right = _solve(data, place, single(weight**0.5), single(penalty**-0.5))
    popularity = single(POPULARITY * support / (n_users + PENALTY))
    genres = _genres(data.films[films])
    usual = support[films] @ genres[:-1] / len(data)
    return Choice(np.sort(films), place, left, right, popularity, genres, usual, data.mean)


def _solve(data: Data, place: Ints, by_user: Floats, by_film: Floats) -> tuple[Floats, Lists]:
    """With Z = X scaled by user and by film, P is Q = (I + Z'Z)^-1 scaled by film on both sides.

    If there are fewer users than films, the smaller system serves: Q = I - Z' (I + ZZ')^-1 Z.
    """
    m, row = len(by_film), np.cumsum(data.user_support > 0, dtype=np.int32) - 1
    n = int(row[-1]) + 1

    def z(rows: slice) -> tuple[Lists, Lists]:
        kept = place[data.i[rows]] < m - 1
        u, j = data.u[rows][kept], place[data.i[rows][kept]]
        value = by_user[u] * by_film[j]
        return Lists.grouped(row[u], j, value, n), Lists.grouped(j, row[u], value, m)

    gram = np.eye(min(n, m), dtype=np.float32)
    if n < m:
        users, right = z(slice(None))
        _add_gram(users, right, gram)
        left = right.times(_inverse(gram), parallel.cores())
        owner = np.repeat(np.arange(m), right.sizes)
        diagonal = 1 - np.bincount(owner, left[owner, right.member] * right.value, m)
        left *= by_film[:, None]
    else:
        for a, b in parallel.progress(pairwise(parallel.pieces(data.start, 1 << 22)), "choices"):
            users, films = z(slice(data.start[a], data.start[b]))
            _add_gram(films, users, gram)
        left, owner = _inverse(gram), np.arange(m - 1, dtype=np.int32)
        diagonal, right = left.diagonal().copy(), Lists.grouped(owner, owner, np.ones(m - 1), m)
        left *= -by_film[:, None]
    return left, right._replace(value=single(right.value / (by_film * diagonal)[owner]))


def _inverse(gram: Floats) -> Floats:
    """Of a positive definite matrix, which it overwrites. Cholesky takes a third of the time."""
    from scipy.linalg import lapack

    half = lapack.spotri(lapack.spotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    half += np.tril(half, -1).T
    return half


def _genres(films: pl.DataFrame) -> Floats:
    """A row per film and one more, with a 1 for each of its genres."""
    groups = genres_of(films).group_by("genre").agg("place", n=pl.len())
    common = groups.sort("n", "genre", descending=True)["place"][:GENRES]
    table = np.zeros((len(films) + 1, len(common)), np.float32)
    for column, rows in enumerate(common):
        table[rows.to_numpy(), column] = 1
    return table


def _add_gram(z: Lists, z_t: Lists, gram: Floats) -> None:
    """Add the product of a sparse matrix and its transpose."""
    work = partial(_gram_rows, *z, *z_t, gram)
    parallel.in_pieces(work, parallel.pieces(z.start, 200_000), parallel.cores())


@kernel
def _gram_rows(
    start: Ints, v: Ints, z: Floats, start_t: Ints, b: Ints, z_t: Floats, gram: Floats,
    low: int, high: int,
) -> None:  # fmt: skip
    for a in range(low, high):
        for p in range(start[a], start[a + 1]):
            for q in range(np.uint64(start_t[v[p]]), np.uint64(start_t[v[p] + 1])):
                gram[a, np.uint32(b[q])] += z[p] * z_t[q]


@kernel
def _largest(
    history: Ints, j: Ints, x: Floats, left: Floats, start: Ints, v: Ints, z: Floats,
    asker: Ints, places: Ints, rows: Ints,
) -> None:  # fmt: skip
    right_i = np.zeros(left.shape[1], np.float32)
    for n, i in enumerate(places):
        members = v[start[i] : start[i + 1]]
        if len(members) == 0:
            continue
        # Spread out in full from its first member to its last, right[i] suits vector registers.
        low, high, best = np.uint64(members[0]), np.uint64(members[-1] + 1), np.float32(0)
        right_i[low:high] = 0
        right_i[members] = z[start[i] : start[i + 1]]
        for row in range(history[asker[n]], history[asker[n] + 1]):
            c_ij, left_j = np.float32(0), left[j[row]]
            for k in range(low, high):
                c_ij += left_j[k] * right_i[k]
            if x[row] * c_ij > best:
                best, rows[n] = x[row] * c_ij, row
