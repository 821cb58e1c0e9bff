"""Regressions on vectors that are found first and then held fixed (section 3, #7 to #18, #84)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.least_squares.als import Factorisation, Solver, factor_memory
from bkit.models.least_squares.product import Product, with_bias
from bkit.models.similarity.matrix import Sparse
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.sparse import Lists
from bkit.support import parallel
from bkit.support.arrays import Floats, single, unit_length
from bkit.support.settings import Count, Positive

PENALTIES = {
    "PCA": 10.0, "STRESS": 10.0, "BIN-SVD": 1.5, "BIN-SVD3": 1.5,
    "PCA-USER": 10.0, "BIN-SVD-USER": 7.0, "BIN-SVD3-USER": 5.0,
}  # fmt: skip
SHRINK = 100.0  # a film needs this many ratings for half its say in a covariance
RARE = 10.0  # and this many for half its length among the binary vectors
SHORT = 10  # with fewer ratings than this for each user, the penalties grow
LANDMARKS = 200


@dataclass(frozen=True, repr=False)
class Regression(Model):
    """One ridge regression per user on fixed film vectors, res_ui = b_u + p_u . x_i.

    PCA takes x from the films' covariance, STRESS from a map of their distances, BIN-SVD from who
    rated what, and BIN-SVD3 from who rated what in the upper half of the scale. A name ending in
    -USER sums each user's films into a user vector, and runs one regression per film on those.
    """

    vectors: Annotated[str, PENALTIES] = "PCA"
    factors: Count = 40
    penalty: Positive | None = None

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, res = task.data, parent.residuals
        # A short history is much of what the vectors were made from, so they fit it too well.
        short = max(SHORT * np.count_nonzero(data.user_support) / len(data), 1)
        solver = Solver(self.penalty or PENALTIES[self.vectors] * short**2)
        if self.vectors.startswith("BIN"):
            liked = data.r >= (data.low + data.high) / 2 / data.unit - 1e-4
            rows, y = binary(data, liked if "3" in self.vectors else None)
        else:
            rows, y = data, res / np.sqrt(data.item_support + SHRINK, dtype=np.float32)[data.i]
        users, films = singular_vectors(task, rows, y, self.factors)
        if self.vectors.endswith("-USER"):
            p = with_bias(0, unit_length(users))
            q = solver.equations(Lists.of(data, res, "user"), p).solve(task.cores)
            return Product(p, q, q[1:].size)
        if self.vectors == "STRESS":
            films = stress(task, res, films)
        if self.vectors.startswith("BIN"):
            q = with_bias(0, unit_length(films) * _trust(data, RARE))
        else:  # unit length on average only, since a rare film's direction is mostly noise
            q = with_bias(0, films / _typical_length(films, data))
        p = solver.equations(Lists.of(data, res), q).solve(task.cores)
        return Factorisation(p, q, p[1:].size, solver)

    def memory(self, data: Data) -> int:
        maps = 48 * LANDMARKS * data.n_items * (self.vectors == "STRESS")
        return _svd_memory(data, self.factors) + maps


@dataclass(frozen=True, repr=False)
class BinarySVD(Model):
    """A low-rank fit of who rated what, as the only regressor of the ratings (#84).

    The factors never see a rating's value: only one slope and one intercept do.
    """

    factors: Count = 40

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data = task.data
        users, films = singular_vectors(task, *binary(data), self.factors)
        users /= np.maximum(np.linalg.norm(users, axis=0), 1e-6)
        rated = Product(with_bias(0, users), with_bias(0, films), users[1:].size + films[1:].size)
        x = rated.predict(data, np.zeros(len(data), np.float32), task.cores)
        centre = float(x.mean(dtype=float))
        x -= centre
        slope = float((x * parent.residuals).sum(dtype=float) / ((x * x).sum(dtype=float) + 1))
        return Product(with_bias(-slope * centre, slope * users), rated.q, rated.size)

    def memory(self, data: Data) -> int:
        return _svd_memory(data, self.factors)


def binary(data: Data, values: Floats | None = None) -> tuple[Rows, Floats]:
    """All of N(u), with 1 for each pair and `values` (or 1) for each rating."""
    y = np.ones(len(data) + len(data.pairs), np.float32)
    y[: len(data)] = 1 if values is None else values
    return data.implicit, y


def singular_vectors(
    task: Task, rows: Rows, y: Floats, factors: int, rounds: int = 4
) -> tuple[Floats, Floats]:
    """US and VS for the matrix USV' that holds y at `rows` and 0 elsewhere."""
    users = Lists.grouped(rows.u, rows.i, y, task.data.n_users)
    films = Lists.grouped(rows.i, rows.u, y, task.data.n_items)
    return Sparse(films, users).singular_vectors(factors, task.rng(), task.cores, rounds)


def stress(task: Task, res: Floats, start: Floats, rounds: int = 15) -> Floats:
    """Place films so that their distances to the most rated ones match the root-MSE between them.

    A distance counts once for each common rater. A film is then shrunk by how few it has.
    """
    data, marks = task.data, np.argsort(-task.data.item_support, kind="stable")[:LANDMARKS]
    sparse, ids = Sparse.of(data, res), marks.astype(np.int32)
    sums = parallel.in_pieces(lambda a, b: sparse.sums(ids[a:b]), range(len(ids) + 1), task.cores)
    n, xy, xx, yy = np.concatenate(sums).T.copy()
    n[marks, np.arange(len(marks))] = 0
    distance = np.sqrt(np.maximum(yy - 2 * xy + xx, 0) / np.maximum(n, 1))
    x = start / _typical_length(start, data)
    with parallel.serial_blas():
        for _ in parallel.progress(range(rounds), "STRESS"):
            x = majorise(x, x[marks], distance, n)
    x -= x[marks].mean(axis=0)
    return x * _trust(data, SHRINK)


def majorise(x: Floats, marks: Floats, distance: Floats, weight: Floats) -> Floats:
    """A step that cannot raise sum_j weight_ij (|x_i - marks_j| - distance_ij)^2 for any i."""
    squares = (x * x).sum(axis=1)[:, None] + (marks * marks).sum(axis=1) - 2 * x @ marks.T
    push = weight * distance / np.sqrt(np.maximum(squares, 1e-4))
    total = (weight - push) @ marks + push.sum(axis=1)[:, None] * x
    return total / np.maximum(weight.sum(axis=1), 1)[:, None]


def _trust(data: Data, half: float) -> Floats:
    return single(data.item_support / (data.item_support + half))[:, None]


def _typical_length(films: Floats, data: Data) -> float:
    square = np.average((films * films).sum(axis=1), weights=data.item_support)
    return max(float(square), 1e-8) ** 0.5


def _svd_memory(data: Data, factors: int) -> int:
    vectors = 24 * (factors + 8) * (data.n_items + factors)
    return factor_memory(data, factors + 8) + 20 * (len(data) + len(data.pairs)) + vectors
