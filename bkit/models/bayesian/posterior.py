"""What the sampler keeps: draws of the vectors, and the mean and variance of each time effect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import polars as pl

from bkit.core.stages import Chain, Learnt, Share
from bkit.models.least_squares.product import add_products
from bkit.ratings.calendar import Calendar
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, cosines, expect, single

BINS = 30
LEVELS = 16  # of log2(ratings on that day)
USUAL_LEVEL = 5
PEERS = 4000  # so many users are enough to show what a new one may be like


def time_terms(
    calendar: Calendar | None, n_items: int, rows: Rows
) -> Iterator[tuple[str, int, Ints, Floats]]:
    """(name, number of coefficients, each row's coefficient, what that multiplies).

    A day that training never saw takes its term's last coefficient, which has no ratings.
    """
    if calendar is None:
        return
    days, span = len(calendar.keys), calendar.last - calendar.first + 1
    when, one = calendar.user_days(rows, BINS, 2, LEVELS), np.ones(len(rows), np.float32)
    day = rows.t - calendar.first
    yield "user day", days + 1, when.day[when.place] % (days + 1), one
    yield "user drift", len(calendar.t_u), rows.u, when.dev[when.place]
    yield "film period", n_items * BINS, rows.i * BINS + when.bin[when.place], one
    yield "frequency", n_items, rows.i, (single(when.level)[when.place] - USUAL_LEVEL) / 2
    yield "day", span + 1, np.where((day >= 0) & (day < span), day, span), one


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Learnt):
    p: Floats  # user x draw x (b_u, 1, factors)
    q: Floats  # item x draw x (1, b_i, factors)
    effects: dict[str, Floats]  # (mean, variance) x coefficient
    noise: Floats  # each user's variance
    calendar: Calendar | None
    history: Floats
    size: int  # the numbers in one draw

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        p, q = (x.reshape(len(x), -1) for x in (self.p, self.q))  # the draws, side by side
        total = add_products(np.zeros(len(rows), np.float32), rows, p, q, threads, biases=False)
        out = total / self.p.shape[1]
        return sum((mean for _, mean, _ in self._in_time(rows)), start=base + out)

    def interval(
        self, rows: Rows, base: Floats, level: float, threads: int
    ) -> tuple[Floats, Floats]:
        """A normal interval, whose variance adds the user's noise to the doubt about each term."""
        centre, variance = self.predict(rows, base, threads), self.noise[rows.u]

        def doubt(a: int, b: int) -> None:
            draws = np.einsum("ndk,ndk->nd", self.p[rows.u[a:b]], self.q[rows.i[a:b]])
            variance[a:b] += draws.var(axis=1)

        parallel.in_pieces(doubt, parallel.blocks(len(rows), (1 << 20) // self.p[0].size), threads)
        variance += sum(part for _, _, part in self._in_time(rows))
        reach = -NormalDist().inv_cdf(max(1 - level, 1e-300) / 2) * np.sqrt(variance)
        return centre - reach, centre + reach

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        parts = (self.p[row.u[0]] * self.q[row.i[0]]).mean(axis=0, dtype=float)
        shares = {"user bias": parts[0], "film bias": parts[1], "factors": parts[2:].sum()}
        shares |= {name: mean[0] for name, mean, _ in self._in_time(row)}
        return [Share(term, float(value)) for term, value in shares.items()]

    def fold_in(self, guest: Chain) -> Learnt:
        """For each draw of the films, draw the guest's vector, with the other users as its prior.

        The guest's own time terms stay at their prior, and the noise is a stranger's.
        """
        data, effects = guest.data, dict(self.effects)
        calendar = self.calendar and Calendar.of(data, self.calendar)
        for name, size, _, _ in time_terms(calendar, len(self.q), data):
            if name.startswith("user"):
                effects[name] = effects[name][:, [-1] * size]
        p, noise = self.p[[-1, -1]], self.noise[[-1, -1]]
        new = replace(self, p=p, effects=effects, noise=noise, calendar=calendar)
        e = guest.residuals - sum(mean for _, mean, _ in new._in_time(data))
        free = np.arange(p.shape[2]) != 1
        z = np.random.default_rng(0).standard_normal((p.shape[1], free.sum()))
        for draw, chance in enumerate(z - z.mean(axis=0)):
            peers, q = self.p[:: 1 + len(self.p) // PEERS, draw, free], self.q[data.i, draw]
            prior = np.linalg.inv(np.cov(peers.T) + 1e-4 * np.eye(len(chance)))
            variance = np.linalg.inv(prior + q[:, free].T @ q[:, free] / noise[0])
            pull = prior @ peers.mean(axis=0) + (e - q[:, 1]) @ q[:, free] / noise[0]
            p[0, draw, free] = variance @ pull + np.linalg.cholesky(variance) @ chance
        return new

    def item_similarity(self, item: int) -> Floats:
        """The cosine between factor vectors, with the draws side by side."""
        return cosines(self.q[:, :, 2:].reshape(len(self.q), -1), item)

    def tables(self, data: Data) -> dict[str, pl.DataFrame]:
        """Posterior means. The factors are left out: they turn freely from draw to draw."""
        b_u, b_i = self.p[:-1, :, 0].mean(axis=1), self.q[:-1, :, 1].mean(axis=1)
        users = {"user": data.users, "b_u": b_u * data.unit}
        return {
            "users": pl.DataFrame(users).with_columns(noise=self.noise[:-1] ** 0.5 * data.unit),
            "items": data.films.select("item", "title", b_i=b_i * data.unit),
        }

    @property
    def n_parameters(self) -> int:
        return self.size

    def _in_time(self, rows: Rows) -> Iterator[tuple[str, Floats, Floats]]:
        for name, _, code, x in time_terms(self.calendar, len(self.q), rows):
            mean, variance = self.effects[name][:, code]
            yield name, mean * x, variance * x * x

    def check(self, data: Data) -> None:
        expect(self.p, data.n_users, *self.q.shape[1:])
        expect(self.q, data.n_items, *self.p.shape[1:])
        expect(self.noise, data.n_users)
        if self.calendar:
            self.calendar.check(data)
        for name, size, _, _ in time_terms(self.calendar, data.n_items, data.take(slice(1))):
            expect(self.effects[name], 2, size)
