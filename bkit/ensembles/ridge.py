"""Ridge regression of ratings on predictions, with the penalty chosen by cross-validation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bkit.support.arrays import Floats, Ints
from bkit.support.parallel import progress, serial_blas

FOLDS = 5
PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5)  # per rating
LOCAL_PENALTIES = (1e4, 1e3, 100.0, 10.0)  # per coefficient


class Line(NamedTuple):
    """intercept + x @ weights, and the setting that gave it."""

    intercept: float
    weights: Floats
    penalty: float
    signed: bool  # may a weight be negative?


def fold_of(u: Ints, i: Ints, salt: int = 0) -> Ints:
    """A fixed hash of user and item, so that a row's fold does not depend on its batch."""
    h = (u.astype(np.uint64) << np.uint64(32) | i.astype(np.uint64)) + np.uint64(salt)
    for _ in range(2):
        h *= np.uint64(0x9E3779B97F4A7C15)
        h ^= h >> np.uint64(32)
    return (h % np.uint64(FOLDS)).astype(np.int8)


def moments(x: Floats, y: Floats) -> Floats:
    """Z'Z for Z = [1, x, y]: all that a regression needs to know about its rows."""
    z = np.column_stack([np.ones(len(y)), x, y])
    return z.T @ z


def covariance(sums: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of [x, y], from their `moments`."""
    n = max(sums[0, 0], 1)
    mean = sums[0, 1:] / n
    return mean, sums[1:, 1:] / n - np.outer(mean, mean)


def lines(sums: Floats, settings: Sequence[tuple[float, bool]]) -> list[Line]:
    """For each (penalty, signed), minimise mean (y - c - x @ w)^2 + penalty * |w - 1/s|^2."""
    from scipy.optimize import nnls

    mean, cov = covariance(sums)
    values, vectors = np.linalg.eigh(cov[:-1, :-1])
    found = []
    for penalty, signed in settings:
        # The same problem as |root * (vectors' w) - target|^2, which stays sound when collinear.
        root = np.sqrt(values.clip(0) + max(penalty, 1e-9))
        target = vectors.T @ (cov[:-1, -1] + penalty / len(root)) / root
        if signed:
            w = vectors @ (target / root)
        else:
            w = nnls(root[:, None] * vectors.T, target, maxiter=100 * len(root))[0]
        found.append(Line(float(mean[-1] - mean[:-1] @ w), w, penalty, signed))
    return found


def regress(x: Floats, y: Floats, fold: Ints, penalty: float | None = None) -> Line:
    """Plain ridge at a given penalty; else the penalty and sign rule that cross-validate best."""
    with serial_blas():
        parts = [moments(x[fold == f], y[fold == f]) for f in range(FOLDS)]
        total = np.sum(parts, axis=0)
        if penalty is not None:
            return lines(total, [(penalty, True)])[0]
        settings = [(p, signed) for signed in (False, True) for p in PENALTIES]
        errors = np.zeros(len(settings))
        for part in parts:
            for n, line in enumerate(lines(total - part, settings)):
                v = np.r_[line.intercept, line.weights, -1]
                errors[n] += v @ part @ v
        # The two sign rules often agree; rounding must not choose between them.
        best = np.argmax(errors <= errors.min() + 1e-9 * len(y))
        return lines(total, [settings[best]])[0]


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
