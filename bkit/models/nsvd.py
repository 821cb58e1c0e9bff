"""Factor models that describe a user only by the films they rated (section 3, #1 to #6)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.least_squares.product import Product, with_bias
from bkit.models.scored import LEVELS, Scored
from bkit.ratings.encoding import Data
from bkit.support.arrays import Floats, Ints
from bkit.support.jit import kernel
from bkit.support.settings import Count, NonNegative

FIRST_WEIGHTS = (0, -2, -1.3, -0.5, 0.3, 1)  # hidden, then the five scores


@dataclass(frozen=True, repr=False)
class NSVD2(Model):
    """b_u + b_i + q_i . |N(u)|^-1/2 sum_{j in N(u)} q_j: one vector per film plays both parts."""

    factors: Count = 40
    epochs: Count = 20
    rate: NonNegative | None = None
    penalty: NonNegative = 0.02
    best_rate: ClassVar[float] = 0.013
    tied: ClassVar[bool] = True
    sigmoid: ClassVar[bool] = False

    @property
    def usual_rate(self) -> float:
        return min(self.best_rate, 0.25 / max(self.penalty, 1))  # rate * penalty must stay small

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, rng, f = task.data, task.rng(), self.factors
        rated = Scored.of(data, parent.residuals, rng)
        bu, bi, c = (np.zeros(n, np.float32) for n in (data.n_users, data.n_items, f))
        q = rng.standard_normal((data.n_items, f), np.float32) * np.float32(0.05 / f**0.5)
        q[data.item_support == 0] = 0
        x = q if self.tied else q.copy()
        w = np.array(FIRST_WEIGHTS if self.sigmoid else [1] * (1 + LEVELS), np.float32)
        penalty = np.float32(self.penalty)
        for users, rate in rated.epochs(self, rng, f, q, x, bu, bi):
            _epoch(users, *rated, bu, bi, q, x, c, w, self.sigmoid, rate, penalty)
        s = c + rated.sums(w, x, task.cores)
        size = len(bu) - 1 + q[1:].size * (2 - self.tied) + len(q) - 1 + self.sigmoid * (f + len(w))
        return Product(with_bias(bu, np.tanh(s) if self.sigmoid else s), with_bias(bi, q), size)

    def memory(self, data: Data) -> int:
        return Scored.memory(data, 3 * self.factors * (data.n_users + data.n_items))


@dataclass(frozen=True, repr=False)
class Sigmoid1(NSVD2):
    """b_u + b_i + q_i . tanh(c + |N(u)|^-1/2 sum_{j in N(u)} w[score_uj] x_j).

    tanh is the report's sigmoid, centred. w has one weight for each of five scores and one for
    "rated, but hidden", which is also how a film sees itself in training.
    """

    penalty: NonNegative = 0.08
    best_rate: ClassVar[float] = 0.018
    tied: ClassVar[bool] = False
    sigmoid: ClassVar[bool] = True


@dataclass(frozen=True, repr=False)
class Sigmoid2(Sigmoid1):
    """Sigmoid1 with x = q."""

    best_rate: ClassVar[float] = 0.013
    tied: ClassVar[bool] = True


@kernel
def _tanh(s: Any) -> Any:
    """A continued fraction, right to four places. Unlike the library's, it vectorises."""
    f = np.float32
    s = min(max(s, f(-4.97)), f(4.97))
    t = s * s
    top = f(135135) + t * (f(17325) + t * (f(378) + t))
    return s * top / (f(135135) + t * (f(62370) + t * (f(3150) + t * f(28))))


@kernel
def _epoch(
    users: Ints, start: Ints, items: Ints, y: Floats, score: Ints, bu: Floats, bi: Floats,
    q: Floats, x: Floats, c: Floats, w: Floats, sigmoid: bool, rate: Any, penalty: Any,
) -> None:  # fmt: skip
    """SGD user by user: sum the x_j once, gather their gradient in `total`, move them once."""
    f, one = len(c), np.float32(1)
    s, z, total = np.empty(f, np.float32), np.empty(f, np.float32), np.empty(f, np.float32)
    dw = np.empty(len(w), np.float32)
    for u in users:
        norm = np.float32((start[u + 1] - start[u]) ** -0.5)
        dw[:] = 0
        for k in range(f):
            s[k], total[k] = c[k], 0
        for row in range(start[u], start[u + 1]):
            j, weight = items[row], norm * w[score[row]]
            for k in range(f):
                s[k] += weight * x[j, k]
        for row in range(start[u], start[u + 1]):
            if score[row] == 0:
                continue
            i, own = items[row], norm * (w[score[row]] - w[0])  # what would give the rating away
            e = y[row] - bu[u] - bi[i]
            for k in range(f):
                z[k] = _tanh(s[k] - own * x[i, k]) if sigmoid else s[k]
                e -= q[i, k] * z[k]
            bu[u] += rate * e
            bi[i] += rate * (e - penalty * bi[i])
            for k in range(f):
                g = e * q[i, k] * (one - z[k] * z[k] if sigmoid else one)
                q[i, k] += rate * (e * z[k] - penalty * q[i, k])
                total[k] += g
                z[k] = g
            if sigmoid:
                slope = np.float32(0)
                for k in range(f):
                    slope += z[k] * x[i, k]
                    x[i, k] -= rate * own * z[k]
                dw[score[row]] -= slope
                dw[0] += slope
        for row in range(start[u], start[u + 1]):
            j, weight, slope = items[row], norm * w[score[row]], np.float32(0)
            for k in range(f):
                slope += total[k] * x[j, k]
                x[j, k] += rate * (weight * total[k] - penalty * x[j, k])
            dw[score[row]] += slope
        if sigmoid:  # every user moves these few, so they take small steps
            for k in range(f):
                c[k] += rate * norm * norm * total[k]
            for k in range(len(w)):
                w[k] += rate * norm * norm * dw[k]
