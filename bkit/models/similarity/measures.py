"""How alike two items are, or two users."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from bkit.models.similarity.edit_distance import LONGEST, Titles
from bkit.models.similarity.matrix import Sparse, by_cost, stored_bytes
from bkit.models.similarity.top_k import choose
from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, Ints, expect, gather, group, offsets, rms, single
from bkit.support.jit import kernel
from bkit.support.settings import NonNegative, Range, Settings

SHRINKAGE = {"pearson": 100, "corr": 100, "cosine": 30, "mse": 40, "support": 10,
             "naive support": 10, "edit": 0}  # fmt: skip
PEARSON, CORR, COSINE, MSE, SUPPORT, NAIVE_SUPPORT, EDIT = range(len(SHRINKAGE))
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
        return 32 * len(data) + stored_bytes(size, len(data))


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

    def rows(self, items: Ints) -> Floats:
        """s_ij for each i in `items` and every j."""
        items = np.arange(self.sparse.size, dtype=np.int32)[items]  # refuses a bad index
        if self.matrix is not None:
            return self.matrix[items]
        s = np.empty((len(items), self.sparse.size), np.float32)
        step = max(1, 30_000 // self.sparse.size)  # so that the sums stay in the processor's cache
        for n in range(0, len(items), step):
            s[n : n + step] = self._compute(items[n : n + step])
        s[np.arange(len(items)), items] = 0
        return s

    def visit(
        self, items: Ints, cost: Floats, work: Callable[[Ints, Floats, Ints], None], threads: int
    ) -> None:
        """Call work(queries, s, rows) in pieces, where s[rows] is the row of each query's item.

        An item's queries go together, to share its row. `cost` is nanoseconds for each query.
        """
        start, order = group(items, self.sparse.size)
        cost, asked = cost[order].astype(float), np.diff(start) > 0
        if self.matrix is None:
            cost[start[:-1][asked]] += self.sparse.work[asked]

        def piece(low: int, high: int) -> None:
            queries = order[low:high]
            if self.matrix is not None:
                return work(queries, self.matrix, items[queries])
            distinct, rows = np.unique(items[queries], return_inverse=True)
            return work(queries, self.rows(distinct), rows.astype(np.int32))

        parallel.spread(piece, by_cost(cost), threads)

    def _compute(self, items: Ints) -> Floats:
        kind, shrinkage, power = vars(self.similarity).values()
        sums = self.sparse.sums(items)
        if self.titles is not None:
            s = self.titles.similarity(items, sums[..., 0])
        else:
            s = np.empty(sums.shape[:2], np.float32)
            alpha = np.float32(SHRINKAGE[kind] if shrinkage is None else shrinkage)
            code, flat = list(SHRINKAGE).index(kind), sums.reshape(len(items), -1)
            _formula(code, alpha, self.norm, np.float32(self.total), items, flat, s)
        if power == 1:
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
        if self.titles is not None:
            expect(self.titles.letters, size, LONGEST, below=256)
            expect(self.titles.length, size, below=LONGEST + 1)
            expect(self.titles.year, size)


def nearest(
    data: Data, values: Floats, similarity: Similarity, k: int, threads: int, by: str = "item"
) -> tuple[Ints, Floats]:
    """Each item's k most similar others, best first, and their similarities.

    Only positive similarities count; short lists are padded with -1 and 0.
    """
    checks.integer("k", k)
    table = similarity.of(data, values, by)
    size = table.sparse.size
    checks.memory(8 * size * k, f"{k:,} neighbours for each of {size:,} {by}s", "Lower k.")
    index, score = np.empty((size, k), np.int32), np.empty((size, k), np.float32)
    everyone = Lists(offsets(np.array([size])), np.arange(size, dtype=np.int32), table.norm)

    def work(low: int, high: int) -> None:
        rows = np.arange(high - low, dtype=np.int32)
        j, s = choose(table.rows(low + rows), rows, everyone, np.zeros_like(rows), k)
        keys = np.sort(-s.view(np.int32).astype(np.int64) << 32 | j.view(np.uint32))
        index[low:high] = keys.astype(np.int32)
        score[low:high] = (-(keys >> 32)).astype(np.int32).view(np.float32)

    parallel.spread(work, table.sparse.blocks(), threads)
    return index, score


@kernel
def _formula(
    kind: int, alpha: np.float32, norm: Floats, total: np.float32, items: Ints, sums: Floats,
    s: Floats,
) -> None:  # fmt: skip
    zero, one, two, tiny = np.float32(0), np.float32(1), np.float32(2), np.float32(1e-6)
    for row, i in enumerate(items):
        these, out, own = sums[row], s[row], norm[i]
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
