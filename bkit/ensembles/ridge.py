"""Ridge regression of ratings on predictions; one penalty rule serves to select and to mix."""

from typing import Any, NamedTuple

import numpy as np

from bkit.support.arrays import Floats, Ints
from bkit.support.parallel import progress, serial_blas

FOLDS = 5
LOCAL_PENALTIES = (1e4, 1e3, 100.0, 10.0)  # per coefficient


class Line(NamedTuple):
    """intercept + x @ weights, and the penalty that gave it."""

    intercept: float
    weights: Floats
    penalty: float


def fold_of(u: Ints, i: Ints, salt: int = 0) -> Ints:
    """A fixed hash of user and item, so that a row's fold does not depend on its batch."""
    h = (u.astype(np.uint64) << np.uint64(32) | i.astype(np.uint64)) + np.uint64(salt)
    for _ in range(2):
        h *= np.uint64(0x9E3779B97F4A7C15)
        h ^= h >> np.uint64(32)
    return (h % np.uint64(FOLDS)).astype(np.int8)


def usual_penalty(members: int, ratings: int) -> float:
    """More for more weights to learn, and less for more ratings to learn them from."""
    return 0.15 * (members / ratings) ** 0.5


def regress(x: Floats, y: Floats, penalty: float | None = None) -> Line:
    """Minimise mean (y - c - x @ w)^2 / var(y) + penalty * |w - 1/s|^2, for s columns."""
    s = x.shape[1]
    penalty = usual_penalty(s, len(y)) if penalty is None else penalty
    with serial_blas():
        w = np.linalg.solve(*_equations(_covariance(x, y), penalty, s))
        return Line(float(y.mean() - x.mean(axis=0) @ w), w, penalty)


def select(x: Floats, y: Floats, penalty: float | None = None) -> list[int]:
    """The columns in greedy order: next comes the one that leaves `regress` the least loss."""
    left, chosen = list(range(x.shape[1])), list[int]()
    with serial_blas():
        cov = _covariance(x, y)
        for s in range(1, len(left) + 1):
            A, b = _equations(cov, usual_penalty(s, len(y)) if penalty is None else penalty, s)
            # Take out of each candidate what the chosen columns already explain.
            shared = A[np.ix_(chosen, left)]
            z = np.linalg.solve(A[np.ix_(chosen, chosen)], shared)
            gain = (b[left] - b[chosen] @ z) ** 2 / (A[left, left] - (shared * z).sum(axis=0))
            chosen.append(left.pop(int(gain.argmax())))
    return chosen


def _covariance(x: Floats, y: Floats) -> Floats:
    """Of [x, y], with y's variance as the unit."""
    z = np.column_stack([x, y])
    z -= z.mean(axis=0)
    return z.T @ z / len(y) / (y.var() or 1)


def _equations(cov: Floats, penalty: float, s: int) -> tuple[Floats, Floats]:
    """A w = b. A trace of penalty keeps it solvable when columns are collinear."""
    penalty = max(penalty, 1e-9)
    return cov[:-1, :-1] + penalty * np.eye(len(cov) - 1), cov[:-1, -1] + penalty / s


def regress_locally(z: Any, x: Floats, left: Floats, fold: Ints) -> Floats:
    """The table B for which row n's extra weights, z[n] @ B, best explain `left`. z is sparse."""

    def error(penalty: float) -> float:
        total = 0.0
        for held in (fold == f for f in range(FOLDS)):
            table = _table(z[~held], x[~held], left[~held], penalty)
            total += np.square(left[held] - (z[held] @ table * x[held]).sum(axis=1)).sum()
        return total

    with serial_blas():
        return _table(z, x, left, min(progress(LOCAL_PENALTIES, "blending"), key=error))


def _table(z: Any, x: Floats, left: Floats, penalty: float) -> Floats:
    from scipy.sparse.linalg import LinearOperator, lsqr

    shape, zt = (z.shape[1], x.shape[1]), z.T
    design = LinearOperator(
        (len(x), shape[0] * shape[1]),
        matvec=lambda table: (z @ table.reshape(shape) * x).sum(axis=1),
        rmatvec=lambda errors: (zt @ (errors[:, None] * x)).ravel(),
        dtype=float,
    )
    return lsqr(design, left, damp=penalty**0.5, atol=1e-8, btol=1e-8)[0].reshape(shape)
