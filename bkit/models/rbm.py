"""Restricted Boltzmann machines (section 3, #19 to #28), trained by contrastive divergence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.least_squares.equations import NONE
from bkit.models.least_squares.product import Product, with_bias
from bkit.models.scored import LEVELS, Scored, score
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, cosines, expect, rms, single, unit_length
from bkit.support.jit import kernel
from bkit.support.settings import Count, Fraction, NonNegative

TILTS = np.linspace(-8, 8, 321)
ALONG, APART = 2.0, 0.4  # a weight's spread along the rating scale, and for each score on its own
BUSY = 50  # g_u = (1 + n_u / BUSY)^-1/2
RATE_B, RATE_C, RATE_D = np.float32(0.1), np.float32(0.1), np.float32(10)  # as multiples of W's


@dataclass(frozen=True, repr=False)
class RBM(Model):
    """One machine per user, all sharing their weights, with a five-way softmax for each rated film.

        P(h_f = 1 | v) = sigmoid(c_f + g_u sum_j (v_j - v0_j) . W_jf + |N(u)|^-1/2 sum_j D_jf)
        P(v_i = k | h) = softmax_k(log v0_ik + b_ik + g_u sum_f (h_f - 1/2) W_ikf)

    v0 is what the earlier stages expect, so the machine learns what they missed. The gain g_u
    falls with n_u, or a busy user's hidden units would saturate. D, which reads all of N(u), is
    what makes it `conditional`. `steps` is the length of the Gibbs chain. The rate falls to 0 in
    a straight line, or by the factor `decay` each epoch.

    A softmax does not know that 4 lies between 3 and 5, and few films have the ratings to teach it.
    So the five W_i.f start and move mostly together, in proportion to their scores' values.
    """

    hidden: Count = 100
    conditional: bool = True
    epochs: Count = 14
    rate: NonNegative | None = None
    penalty: NonNegative = 5.0
    steps: Count = 1
    decay: Fraction | None = None
    usual_rate: ClassVar[float] = 0.075
    levels: ClassVar[int] = LEVELS

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data = task.data
        counts = np.bincount(scores := score(data) - 1, minlength=LEVELS)
        values = np.bincount(scores, data.r, LEVELS) / np.maximum(counts, 1)
        base, prior = data.r - parent.residuals, np.log(counts + 1e-3)
        sample = base[:: 1 + len(base) // 20_000]
        for _ in range(5):  # until v0 expects each score as often as it occurs
            expected = _softmax(prior + _tilt(sample, prior, values)[:, None] * values).mean(axis=0)
            prior += np.log((counts + 1e-3) / len(data) / expected)
        h, w, b = self._train(task, _tilt(base, prior, values), single(prior), single(values))
        return Machine(h, w, b, prior, values, self._size(data))

    def _train(self, task: Task, y: Floats, prior: Floats, values: Floats) -> tuple[Floats, ...]:
        """Each user's g_u (P(h = 1 | v) - 1/2), and W and b."""
        data, rng, f = task.data, task.rng(), self.hidden
        rated, gain = Scored.of(data, y, rng), single((1 + data.user_support / BUSY) ** -0.5)
        tie = _tie(values)
        w = tie @ rng.standard_normal((data.n_items, self.levels, f), np.float32)
        w *= single(0.5 / f**0.5 * data.item_support / (data.item_support + 50))[:, None, None]
        b, c = np.zeros((data.n_items, self.levels), np.float32), np.zeros(f, np.float32)
        d = np.zeros((data.n_items * self.conditional, f), np.float32)
        h = np.zeros((data.n_users, f), np.float32)
        # A film meets its penalty once per rating, so it is shared out among them.
        shrink = single(self.penalty / np.maximum(data.item_support, 1))
        machine = *rated, prior, values, gain, w, b, c, d, h, shrink, tie @ tie, rng
        for users, rate in rated.epochs(self, rng, f * self.levels * self.steps, b, c, w[:, 0, 0]):
            _visit(users, *machine, self.steps, rate)
        for users in rated.shuffled(rng, f * self.levels):
            _visit(users, *machine, 0, np.float32(0))
        h *= gain[:, None]
        return h, w, b

    def _size(self, data: Data) -> int:
        per_film = self.levels * (self.hidden + 1) + self.conditional * self.hidden
        return (data.n_items - 1) * per_film + self.hidden

    def memory(self, data: Data) -> int:
        return Scored.memory(data, 2 * self._size(data) + 2 * data.n_users * self.hidden)


@dataclass(frozen=True, repr=False)
class GaussianRBM(RBM):
    """The same machine with one normal unit per film, which holds the residual.

    P(v_i | h) = N(b_i + g_u sum_f (h_f - 1/2) W_if, 1), in units of the residuals' deviation.
    """

    usual_rate: ClassVar[float] = 0.032
    levels: ClassVar[int] = 1

    def learn(self, task: Task, parent: Chain) -> Learnt:
        deviation = max(rms(parent.residuals), 1e-3)
        h, w, b = self._train(task, parent.residuals / deviation, NONE, NONE)
        q = deviation * with_bias(b[:, 0], w[:, 0])
        return Product(with_bias(0, h), q, self._size(task.data))


@dataclass(frozen=True, eq=False, repr=False)
class Machine(Learnt):
    """Adds the expected rating given the hidden units' means, less the one that v0 expects."""

    h: Floats
    w: Floats
    b: Floats
    prior: Floats  # log v0_k = prior_k + tilt values_k, up to a constant
    values: Floats  # the mean rating behind each score
    size: int

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        out = base.astype(np.float32)

        def work(low: int, high: int) -> None:
            u, i = rows.u[low:high], rows.i[low:high]
            v0 = self.prior + _tilt(base[low:high], self.prior, self.values)[:, None] * self.values
            v = v0 + self.b[i] + np.einsum("nkf,nf->nk", self.w[i], self.h[u])
            out[low:high] += ((_softmax(v) - _softmax(v0)) * self.values).sum(axis=1)

        parallel.in_pieces(work, parallel.blocks(len(rows), (1 << 17) // self.h.shape[1]), threads)
        return out

    def item_similarity(self, item: int) -> Floats:
        """The cosine between the ways in which the hidden units move two films' ratings."""
        share = _softmax(self.prior[None])[0]
        slope = share * (self.values - share @ self.values)
        return cosines(np.einsum("ikf,k->if", self.w, slope), item)

    @property
    def n_parameters(self) -> int:
        return self.size

    def check(self, data: Data) -> None:
        _, scores, hidden = self.w.shape
        expect(self.h, data.n_users, hidden)
        expect(self.w, data.n_items, scores, hidden)
        expect(self.b, data.n_items, scores)
        for x in (self.prior, self.values):
            expect(x, scores)


def _tie(values: Floats) -> Floats:
    """The root of the prior covariance between one weight's scores. A normal unit has only one."""
    if not len(values):
        return np.ones((1, 1), np.float32)
    [x] = unit_length(values[None] - values.mean())
    return single(ALONG * np.outer(x, x) + APART * np.eye(LEVELS))


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _tilt(mean: Floats, prior: Floats, values: Floats) -> Floats:
    """The t at which softmax(prior + t values) expects the rating `mean`."""
    means = (_softmax(prior + TILTS[:, None] * values) * values).sum(axis=1)
    return single(np.interp(mean, means, TILTS))


@kernel
def _visit(
    users: Ints, start: Ints, items: Ints, y: Floats, score: Ints, prior: Floats, values: Floats,
    gain: Floats, w: Floats, b: Floats, c: Floats, d: Floats, h: Floats, shrink: Floats,
    together: Floats, rng: Any, steps: int, rate: Any,
) -> None:  # fmt: skip
    """For each user: find h from the data, dream for `steps` steps, and move towards the data."""
    _, levels, f = w.shape
    fixed, dream_h = np.empty(f, np.float32), np.empty(f, np.float32)
    drawn, odds = np.empty(f, np.float32), np.empty(levels, np.float32)
    for u in users:
        first, n, g = start[u], start[u + 1] - start[u], gain[u]
        norm = np.float32(n**-0.5)
        # v and dream_v are less v0. A held-out pair has no visible unit, so it stays 0 in both.
        space = np.zeros((3, n, levels), np.float32)
        v0, v, dream_v = space[0], space[1], space[2]
        for k in range(f):
            fixed[k] = c[k]
        for m in range(n):
            j, level = items[first + m], score[first + m] - 1
            for k in range(f if len(d) else 0):
                fixed[k] += norm * d[j, k]
            if level >= 0 and levels == 1:
                v[m, 0] = y[first + m]
            elif level >= 0:
                total = np.float32(0)
                for s in range(levels):
                    v0[m, s] = np.exp(prior[s] + y[first + m] * (values[s] - values[level]))
                    total += v0[m, s]
                for s in range(levels):
                    v0[m, s] /= total
                    v[m, s] = (s == level) - v0[m, s]
        _hidden(items[first:], v, w, g, fixed, h[u])
        for step in range(steps):
            for k in range(f):
                drawn[k] = g * ((rng.random() - 0.5 < (dream_h[k] if step else h[u, k])) - 0.5)
            for m in range(n):
                if score[first + m] == 0:
                    continue
                j, total = items[first + m], np.float32(0)
                for s in range(levels):
                    field = b[j, s]
                    for k in range(f):
                        field += w[j, s, k] * drawn[k]
                    odds[s] = field if levels == 1 else v0[m, s] * np.exp(field)
                    total += odds[s]
                if levels == 1:
                    dream_v[m, 0] = total + rng.standard_normal()
                    continue
                dart = rng.random() * total
                for s in range(levels):
                    dream_v[m, s] = (0 <= dart < odds[s]) - v0[m, s]
                    dart -= odds[s]
            _hidden(items[first:], dream_v, w, g, fixed, dream_h)
        if steps == 0:
            continue
        for m in range(n):
            j = items[first + m]
            keep = np.float32(1) / (np.float32(1) + rate * shrink[j])
            for k in range(f if len(d) else 0):
                d[j, k] = keep * (d[j, k] + RATE_D * rate * norm * (h[u, k] - dream_h[k]))
            for s in range(levels if score[first + m] else 0):
                up = down = np.float32(0)
                for t in range(levels):
                    up += rate * g * together[s, t] * v[m, t]
                    down += rate * g * together[s, t] * dream_v[m, t]
                b[j, s] = keep * (b[j, s] + RATE_B * rate * (v[m, s] - dream_v[m, s]))
                for k in range(f):
                    w[j, s, k] = keep * (w[j, s, k] + up * h[u, k] - down * dream_h[k])
        for k in range(f):
            c[k] += RATE_C * rate * (h[u, k] - dream_h[k])


@kernel
def _hidden(items: Ints, v: Floats, w: Floats, g: float, fixed: Floats, h: Floats) -> None:
    """h = P(h = 1 | v) - 1/2."""
    for k in range(len(h)):
        h[k] = fixed[k]
    for m in range(len(v)):
        for s in range(v.shape[1]):
            j, value = items[m], g * v[m, s]
            for k in range(len(h)):
                h[k] += value * w[j, s, k]
    for k in range(len(h)):
        h[k] = 1 / (1 + np.exp(-h[k])) - 0.5
