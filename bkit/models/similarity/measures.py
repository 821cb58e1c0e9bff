"""How alike two items are, or two users."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from bkit.models.similarity.edit_distance import LONGEST, Titles
from bkit.models.similarity.matrix import Sparse, by_cost, stored_bytes
from bkit.ratings.encoding import Data
from bkit.support import checks, parallel
from bkit.support.arrays import (
    Floats,
    Ints,
    Mask,
    expect,
    gather,
    group,
    rms,
    single,
    unit_length,
)
from bkit.support.jit import kernel
from bkit.support.settings import NonNegative, Range, Settings

SHRINKAGE = {"pearson": 100, "corr": 100, "cosine": 30, "mse": 40, "support": 10,
             "naive support": 10, "edit": 0, "factors": 0}  # fmt: skip
PEARSON, CORR, COSINE, MSE, SUPPORT, NAIVE_SUPPORT, EDIT, FACTORS = range(len(SHRINKAGE))
RANK = 32  # of the "factors" similarity
THIN = 1 / 30  # a row with a smaller share of entries is quicker worked out as a list of them
LARGEST = 1e25  # leaves float32 room to add similarities up


@dataclass(frozen=True, repr=False)
class Similarity(Settings):
    """s_ij, from the values x and y that their n common raters gave to i and j.

        pearson        rho = c sum(x y) / sqrt(sum(x^2) sum(y^2)), each item centred on its mean
        corr           rho^2 / (1 - rho^2) for positive rho
        cosine         c sum(x y) / (|x| |y|), the lengths taken over all of an item's raters
        mse            (n + shrinkage) / (sum((x - y)^2) / (2 variance) + shrinkage), or 1 / MSE
        support        c n / mean(N_i N_j / (N - N_i), N_i N_j / (N - N_j)), N_i = sum_j n_ij
        naive support  c n / (n_i n_j / the number of ratings)
        edit           from titles and years alone; see `Titles`
        factors        the cosine in a rank-32 fit of who rated what: quick between many users

    where c = n / (n + shrinkage). The result is raised to `power`, keeping its sign.
    """

    kind: Annotated[str, SHRINKAGE] = "pearson"
    shrinkage: NonNegative | None = None
    power: Annotated[float, Range(0.01, 100)] = 1

    def of(self, data: Data, values: Floats, by: str = "item") -> Similarities:
        """Prepare to compare items or users on `values`, one for each rating."""
        check_similarity(self, by)
        if self.kind == "edit":
            titles = [*data.films["title"].str.to_lowercase(), ""]
            words, norm = Sparse.of_words(titles), np.zeros(len(titles), np.float32)
            return Similarities(self, words, norm, 0.0, Titles.of(titles, data.films))
        if self.kind == "factors":
            rated = Sparse.of(data, np.ones(len(data), np.float32), by)
            vectors = unit_length(rated.singular_vectors(RANK, np.random.default_rng(0), 1)[1])
            # Products of these are exact, so that ties fall alike in whatever order BLAS adds.
            vectors = np.round(vectors * 2048) / 2048
            return Similarities(self, rated, single(rated.raters.sizes), 0.0, vectors=vectors)
        side, other = "iu" if by == "item" else "ui"
        norm, total = data.support(side), float(len(data))
        if self.kind in ("pearson", "corr"):
            means = data.total(side, values) / np.maximum(norm, 1)
            values = values - gather(single(means), getattr(data, side))
        elif self.kind == "cosine":
            norm = np.sqrt(data.total(side, values**2))
        elif self.kind == "mse":
            values = values - np.float32(values.mean(dtype=np.float64))
            total = 2 * rms(values) ** 2
        elif self.kind == "support":
            norm = data.total(side, gather(single(data.support(other) - 1), getattr(data, other)))
            total = float(norm.sum())
        return Similarities(self, Sparse.of(data, values, by), single(norm), total)

    def memory(self, data: Data, by: str = "item") -> int:
        """The ratings both ways, a model's own lists, and all pairs if they are stored."""
        size = data.n_items if by == "item" else data.n_users
        vectors = 24 * RANK * (data.n_users + data.n_items) * (self.kind == "factors")
        return 32 * len(data) + vectors + stored_bytes(size, len(data))


def check_similarity(similarity: Similarity, by: str) -> None:
    checks.choice("by", by, ("item",) if similarity.kind == "edit" else ("item", "user"))


class Similarities(NamedTuple):
    """All similarities, worked out a few rows at a time unless they are stored. s_ii is 0."""

    similarity: Similarity
    sparse: Sparse
    norm: Floats  # each item's |x|, n_i or N_i, and
    total: float  # the constant in the formula, for the kinds that have them
    titles: Titles | None = None
    matrix: Floats | None = None
    vectors: Floats | None = None

    def rows(self, items: Ints) -> Floats:
        """s_ij for each i in `items` and every j."""
        items = np.asarray(items, np.int32)
        if len(items) and not 0 <= items.min() <= items.max() < self.sparse.size:
            raise IndexError(f"items must lie in 0 .. {self.sparse.size - 1}")
        if self.matrix is not None:
            return self.matrix[items]
        s = np.zeros((len(items), self.sparse.size), np.float32)
        thin = self.work(items)[1]
        if thin.any():
            row, j, values = self.entries(items[thin])
            s[np.flatnonzero(thin)[row], j] = values
        # A few rows at a time, so that their sums stay in the processor's cache.
        step = max(1, 30_000 // self.sparse.size) if self.vectors is None else 64
        full = np.flatnonzero(~thin)
        for n in range(0, len(full), step):
            s[full[n : n + step]] = self._raised(self._full(items[full[n : n + step]]))
        s[np.arange(len(items)), items] = 0
        return s

    def entries(self, items: Ints) -> tuple[Ints, Ints, Floats]:
        """(place in `items`, j, s_ij) for the pairs that have a common rater."""
        row, j, sums = self.sparse.overlaps(items)
        s = self._raised(self._from_sums(items[row], self.norm[j, None], sums))[:, 0]
        return row, j, s * (items[row] != j)

    def work(self, items: Ints) -> tuple[Ints, Mask]:
        """Roughly the nanoseconds for each item's row, and whether `entries` is the quicker way."""
        size = self.sparse.size
        if self.titles is not None or self.vectors is not None:
            return np.full(len(items), 10 * size), np.zeros(len(items), bool)
        reach = self.sparse.reach(items)
        return np.where(thin := reach < THIN * size, 100 * reach, reach + 10 * size), thin

    def visit(
        self, items: Ints, cost: Floats, work: Callable[[Ints, Floats, Ints], None], threads: int
    ) -> None:
        """Call work(queries, s, rows) in pieces, where s[rows] is the row of each query's item.

        An item's queries go together, to share its row. `cost` is nanoseconds for each query.
        """
        start, order = group(items, self.sparse.size)
        cost = total = cost[order].astype(float)
        if self.matrix is None:
            asked = np.flatnonzero(sizes := np.diff(start)).astype(np.int32)
            own, total = self.work(asked)[0] + self.sparse.size, cost.copy()
            total[start[asked]] += own
            # Each piece works its rows out afresh, so it is made at least ten times as long as one.
            total /= np.repeat(np.maximum(own / 1e6, 1), sizes[asked])

        def piece(low: int, high: int) -> None:
            queries = order[low:high]
            if self.matrix is not None:
                return work(queries, self.matrix, items[queries])
            distinct, rows = np.unique(items[queries], return_inverse=True)
            s, rows = self.rows(distinct), rows.astype(np.int32)
            for first, last in pairwise(by_cost(cost[low:high])):
                work(queries[first:last], s, rows[first:last])
            return None

        parallel.in_pieces(piece, by_cost(total), threads)

    def _full(self, items: Ints) -> Floats:
        if self.vectors is not None:
            with parallel.serial_blas():
                return self.vectors[items] @ self.vectors.T
        sums = self.sparse.sums(items)
        if self.titles is not None:
            return self.titles.similarity(items, sums[..., 0])
        return self._from_sums(items, self.norm[None], sums.reshape(len(items), -1))

    def _from_sums(self, items: Ints, others: Floats, sums: Floats) -> Floats:
        kind, shrinkage, _ = vars(self.similarity).values()
        alpha = np.float32(SHRINKAGE[kind] if shrinkage is None else shrinkage)
        s, code = np.empty((len(items), others.shape[1]), np.float32), list(SHRINKAGE).index(kind)
        _formula(code, alpha, self.norm[items], others, np.float32(self.total), sums, s)
        return s

    def _raised(self, s: Floats) -> Floats:
        if (power := self.similarity.power) == 1:
            return s
        size = np.abs(s).clip(max=LARGEST ** (1 / max(power, 1))) + (s == 0)  # 0**x is slow
        return np.sign(s) * size ** np.float32(power)

    def stored(self, threads: int = 1) -> Similarities:
        """The same table with every pair worked out."""
        return self._replace(matrix=self.sparse.all_pairs(self.rows, threads))

    def check(self, size: int) -> None:
        self.sparse.check(size)
        expect(self.norm, size)
        if self.matrix is not None:
            expect(self.matrix, size, size)
        if self.vectors is not None:
            expect(self.vectors, size, self.vectors.shape[1])
        if self.titles is not None:
            expect(self.titles.letters, size, LONGEST, below=256)
            expect(self.titles.length, size, below=LONGEST + 1)
            expect(self.titles.year, size)


@kernel
def _formula(
    kind: int, alpha: np.float32, norms: Floats, others: Floats, total: np.float32, sums: Floats,
    s: Floats,
) -> None:  # fmt: skip
    zero, one, two, tiny = np.float32(0), np.float32(1), np.float32(2), np.float32(1e-6)
    for row, own in enumerate(norms):
        these, out, norm = sums[row], s[row], others[row % len(others)]
        for j in range(len(norm)):
            n, xy, xx, yy = these[4 * j], these[4 * j + 1], these[4 * j + 2], these[4 * j + 3]
            if kind <= CORR:
                top, bottom = xy, np.sqrt(xx * yy)
            elif kind == COSINE:
                top, bottom = xy, own * norm[j]
            elif kind == SUPPORT:
                top = two * n
                bottom = own * norm[j] * (one / (total - own) + one / (total - norm[j]))
            else:
                top, bottom = n * total, own * norm[j]
            value = top / bottom * n / (n + alpha)
            if kind == CORR:
                value = max(value, zero) * value / max(one - value * value, tiny)
            elif kind == MSE:
                value = (n + alpha) / max(alpha + (xx + yy - two * xy) / max(total, tiny), tiny)
            out[j] = value if n > 0 and bottom > tiny else zero
