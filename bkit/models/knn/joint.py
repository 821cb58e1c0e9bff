"""Jointly derived interpolation weights (Bell and Koren, ICDM 2007), and their variants."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from bkit.core.model import Model
from bkit.core.task import Task
from bkit.models.knn.weighted import Local, Neighbourhood
from bkit.models.similarity.matrix import Sparse, stored_bytes
from bkit.models.similarity.measures import Similarity
from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, expect, rms, single, unit_length
from bkit.support.jit import kernel
from bkit.support.settings import NonNegative, Positive, Range
from bkit.support.simd import LANES, lanes, nonzero, zero

# The shrinkage, which is cut to half the number of raters, and the ridge for each kind of weights.
DEFAULTS = {"residuals": (500.0, 0), "binary": (0, 0.3), "factors": (0, 1), "slow": (50, 0)}
MOST_NEIGHBOURS = 1000
MOST_LAID = 1 << 24  # differences that Slow-kNN holds at once
TINY = np.float32(1e-20)
SWEEPS, TOLERANCE = 50, 1e-4
DOUBT = 1.0  # the precision of "the residual is 0", which Slow-kNN weighs against its neighbours


@dataclass(frozen=True, repr=False)
class JointKNN(Local):
    """The report's "kNN": w minimises w'(A + ridge I)w - 2 b'w, with 0 <= w <= 1.

    A_jk is the inner product of neighbours j and k, and b_j that of j and i. `weights` says which:

        residuals  (sum_v res_vj res_vk + shrinkage phi^2) / (n_jk + shrinkage), over their
                   n_jk common raters v, with residuals scaled to variance 1; phi is the
                   correlation of rating j at all with rating k at all, or 0 if that is negative,
                   and phi^2 is at most 3 standard errors above what those raters show
        binary     Bin-kNN: n_jk / sqrt(n_j n_k), the cosine in the rated/unrated matrix
        factors    Fctr-kNN: the cosine between the item vectors of `source`
        slow       Slow-kNN: the mean of (res_vj - res_vi)(res_vk - res_vi), shrunk towards 1
                   (2 if j = k), over the 2,048 busiest raters of i;
                   b = 1, and w is then divided by sum(w) + 1

    Otherwise a `source` lends its residuals to the similarities and to A (section 2.1).
    """

    k: Annotated[int, Range(1, MOST_NEIGHBOURS)] = 30
    similarity: Similarity = Similarity("support")  # noqa: RUF009
    weights: Annotated[str, DEFAULTS] = "residuals"
    source: Model | None = None
    shrinkage: Positive | None = None
    ridge: NonNegative | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights == "factors" and self.source is None:
            raise TypeError(f"source must be a bkit model, not {self.source!r}")
        if self.source and self.by == "user":
            raise ValueError('a source works with by="item" only')

    def build(self, data: Data, residuals: Floats, task: Task | None) -> Neighbourhood:
        source = self.source.train(task, keep=True) if task and self.source else None
        vectors, compared = None, residuals
        if source and self.weights == "factors":
            vectors = unit_length(single(source.last_with("item_vectors")))
        elif source:
            compared = source.residuals
        sparse = Sparse.of(data, compared / np.float32(rms(compared) or 1), self.by)
        shrinkage, ridge = DEFAULTS[self.weights]
        shrinkage = self.shrinkage or min(shrinkage, len(sparse.rated.sizes) / 2)
        ridge = ridge if self.ridge is None else self.ridge
        weigher = Joint(self.weights, shrinkage, ridge, sparse, vectors)
        by_pair = self.weights in ("residuals", "binary")
        if task and by_pair and stored_bytes(sparse.size, len(data)):
            weigher = weigher.stored(task.cores)
        return Neighbourhood.of(self, data, residuals, compared, weigher, task)

    def memory(self, data: Data) -> int:
        raters = data.n_users if self.by == "item" else data.n_items
        scratch = 8 * raters * (self.k or 0) * parallel.cores()
        return 2 * super().memory(data) + scratch + (self.source.memory(data) if self.source else 0)


class Joint(NamedTuple):
    kind: str
    shrinkage: float
    ridge: float
    sparse: Sparse
    vectors: Floats | None
    matrix: Floats | None = None  # every inner product, if they are few enough
    leeway: float = 3.0  # standard errors by which phi^2 may exceed the measured mean product
    most: int = 2048  # of the raters of i that Slow-kNN consults

    def weights(self, i: Ints, places: Ints, s: Floats, lists: Lists) -> Floats:
        items = np.column_stack((np.where(places < 0, -1, lists.member[places]), i))
        a, w = self.products(items), np.zeros(places.shape, np.float32)
        _solve(a, (places >= 0).sum(1), np.float32(self.ridge), w)
        return w / (w.sum(1, keepdims=True) + DOUBT) if self.kind == "slow" else w

    def products(self, items: Ints) -> Floats:
        """For each row of neighbours, then i: the matrix A with b as its last row."""
        if self.vectors is not None:
            with parallel.serial_blas():
                return self.vectors[items] @ self.vectors[items].mT
        a = np.zeros((*items.shape, items.shape[1]), np.float32)
        if self.matrix is not None:
            _look_up(self.matrix, items, a)
            return a
        n = np.zeros_like(a)
        if self.kind != "slow":
            _local_sums(self.sparse.raters, len(self.sparse.rated.start), items, n, a)
            support = self.sparse.raters.sizes[items].astype(np.float32)
            return self._shrunk(n, a, support[..., None], support[:, None])
        bounds = np.flatnonzero(np.diff(items[:, -1], prepend=-1, append=-1))
        with parallel.serial_blas():
            for low, high in pairwise(bounds):
                self._slow_sums(items[low:high], n[low:high], a[low:high])
        prior = 1 + np.eye(items.shape[1], dtype=np.float32)  # as if residuals were independent
        a = (a + self.shrinkage * prior) / (n + self.shrinkage)
        a[:, -1] = 1
        return a

    def _slow_sums(self, items: Ints, n: Floats, xy: Floats) -> None:
        """For queries about one i, which share the differences of the neighbours they share."""
        (raters, rated), i = self.sparse, items[0, -1]
        own = np.arange(raters.start[i], raters.start[i + 1])
        if len(own) > self.most:  # the busiest have rated the most pairs of neighbours
            v = raters.member[own]
            own = own[np.argpartition(rated.start[v] - rated.start[v + 1], self.most)[: self.most]]
        v, res_i = raters.member[own], raters.value[own]
        step = MOST_LAID // (items.shape[1] * (len(own) + 1)) + 1
        for low in range(0, len(items), step):
            distinct, rows = np.unique(items[low : low + step], return_inverse=True)
            laid = _differences(rated, self.sparse.size, v, res_i, distinct)
            for q, these in enumerate(rows, low):
                both = laid.take(these, axis=1)
                xy[q], n[q] = both @ both.mT

    def _shrunk(self, n: Floats, xy: Floats, n_j: Floats, n_k: Floats) -> Floats:
        if self.kind == "binary":
            return n / np.sqrt(np.maximum(n_j * n_k, 1))
        everyone = len(self.sparse.rated.start)  # and one more, so that no item is rated by all
        variance_j, variance_k = (np.maximum(m * (1 - m / everyone), 1e-3) for m in (n_j, n_k))
        phi2 = np.maximum(n - n_j / everyone * n_k, 0) ** 2 / variance_j / variance_k
        m = np.maximum(n, 1)
        phi2 = np.minimum(phi2, (xy.clip(0) + self.leeway * np.sqrt(m)) / m)
        return (xy + self.shrinkage * phi2) / (n + self.shrinkage)

    def stored(self, threads: int) -> Joint:
        support = single(self.sparse.raters.sizes)

        def rows(j: Ints) -> Floats:
            n, xy, _, _ = np.moveaxis(self.sparse.sums(j), -1, 0)
            return self._shrunk(n, xy, support[j, None], support)

        return self._replace(matrix=self.sparse.all_pairs(rows, threads))

    def cost(self, k: int) -> float:
        if self.kind == "slow":  # on the low side, so that many queries share a piece
            return 10 * k * k
        lookup = self.matrix is not None or self.vectors is not None
        return 5 * k * (k + (0 if lookup else len(self.sparse.rated.member) / self.sparse.size / 5))

    def on_data_of(self, other: Joint) -> Joint:
        return self._replace(sparse=other.sparse, matrix=None)

    def check(self, size: int) -> None:
        self.sparse.check(size)
        if self.vectors is not None:
            expect(self.vectors, size, self.vectors.shape[1])
        if self.matrix is not None:
            expect(self.matrix, size, size)


@kernel
def _look_up(matrix: Floats, items: Ints, a: Floats) -> None:
    for q, these in enumerate(items):
        for j in range(len(these)):
            row = matrix[these[j]]
            for k in range(j + 1):
                a[q, j, k] = a[q, k, j] = row[these[k]]


@kernel
def _local_sums(raters: Lists, n_raters: int, items: Ints, n: Floats, xy: Floats) -> None:
    """Lay sixteen items' values out by rater, and multiply each item so far by all sixteen."""
    laid, sums = np.zeros((n_raters, LANES), np.float32), np.zeros((2, LANES), np.float32)
    block, totals = lanes(laid), lanes(sums)
    for q, these in enumerate(items):
        for first in range(0, len(these), LANES):
            last = min(first + LANES, len(these))
            for k in range(first, last):
                for v, y in zip(*_list(raters, these[k])):  # noqa: B905
                    laid[np.uint32(v), k - first] = y or TINY  # so that 0 means "unrated"
            for j in range(last):
                product = common = zero()
                for v, x in zip(*_list(raters, these[j])):  # noqa: B905
                    product += x * block[np.uint32(v), 0]
                    common += nonzero(block[np.uint32(v), 0])
                totals[0, 0], totals[1, 0] = product, common
                for k in range(first, last):
                    xy[q, j, k] = xy[q, k, j] = sums[0, k - first]
                    n[q, j, k] = n[q, k, j] = sums[1, k - first]
            for k in range(first, last):
                for v in _list(raters, these[k])[0]:
                    laid[np.uint32(v), k - first] = 0


@kernel
def _list(lists: Lists, n: int) -> tuple[Ints, Floats]:
    """The members and values of list n. The padding, -1, has none."""
    own = slice(lists.start[n], lists.start[n + 1]) if n >= 0 else slice(0, 0)
    return lists.member[own], lists.value[own]


@kernel
def _differences(rated: Lists, size: int, raters: Ints, res_i: Floats, items: Ints) -> Floats:
    """res_vj - res_vi, and 1 where that exists, for each j of `items` and each of i's `raters`."""
    spare = len(items)  # the row that takes every other item, which saves a branch
    row = np.full(size + 1, spare, np.uint32)
    row[items] = np.arange(spare)
    laid = np.zeros((2, spare + 1, len(raters) | 1), np.float32)  # an even stride thrashes caches
    gap, both = laid[0], laid[1]
    for c, v in enumerate(raters):
        for j, res_j in zip(*_list(rated, v)):  # noqa: B905
            place = row[np.uint32(j)]
            gap[place, c], both[place, c] = res_j - res_i[c], 1
    return laid


@kernel
def _solve(a: Floats, found: Ints, ridge: np.float32, weights: Floats) -> None:
    """Coordinate descent. The bounds keep w finite when A is singular or indefinite."""
    zero, one = np.float32(0), np.float32(1)
    for q, w in enumerate(weights):
        slope = a[q, -1].copy()  # b - Aw
        for _ in range(SWEEPS):
            largest = zero
            for j in range(found[q]):
                row = a[q, j]
                step = (slope[j] - ridge * w[j]) / max(row[j] + ridge, np.float32(1e-6))
                step = min(max(w[j] + step, zero), one) - w[j]
                if step:
                    w[j] += step
                    largest = max(largest, abs(step))
                    for k in range(len(slope)):
                        slope[k] -= step * row[k]
            if largest < TOLERANCE:
                break
