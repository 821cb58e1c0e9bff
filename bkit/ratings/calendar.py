"""From a user and a date to dev_u(t), Bin(t), the user-day and its frequency."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bkit.ratings.encoding import Data, Rows, day_key, split_day_key
from bkit.support.arrays import Floats, Ints, count, expect, offsets

BETA = 0.4
BASE = 6.76  # of the logarithm that turns a day's frequency into a level


class UserDays(NamedTuple):
    """Each row's place in a table of user-days, and that table."""

    place: Ints
    dev: Floats
    bin: Ints
    level: Ints
    day: Ints


@dataclass(frozen=True, eq=False)
class Calendar:
    first: int  # the span of the training data, which the bins divide
    last: int
    keys: Ints  # every user-day of N(u), sorted
    frequency: Ints  # the films of N(u) on each
    support: Ints  # the films of R(u) on each
    t_u: Floats
    centre: Floats
    beta: float  # the power in dev_u(t)
    reach: float  # days outside the span for which a drift goes on: as long as it was watched

    @staticmethod
    def of(data: Data, host: Calendar | None = None) -> Calendar:
        """A user who is added later keeps to the `host`'s span."""
        first, last = (host.first, host.last) if host else (int(data.t.min()), int(data.t.max()))
        beta, reach = (host.beta, host.reach) if host else (BETA, last - first + 1)
        rated, place = data.user_days
        asked = day_key(data.pairs.u, data.pairs.t)
        keys = np.sort(np.concatenate((rated, asked)))
        keys = keys[np.diff(keys, prepend=-1) > 0]  # np.unique hashes, which is far slower here
        support = np.zeros(len(keys), np.int32)
        support[np.searchsorted(keys, rated)] = count(place, len(rated))
        held = count(np.searchsorted(keys, asked), len(keys))
        u, t = split_day_key(keys)
        n = np.maximum(data.user_support, 1)
        t = t.astype(float).clip(first - reach, last + reach)
        t_u = np.bincount(u, support * t, data.n_users) / n
        centre = np.bincount(u, support * _deviation(t - t_u[u], beta), data.n_users) / n
        frequency = (support + held).astype(np.int32)
        return Calendar(first, last, keys, frequency, support, t_u, centre, beta, reach)

    @property
    def dev_unit(self) -> float:
        """The kernel sees dev in this unit, so that a rate suits a span of weeks or of decades."""
        return (self.last - self.first + 1) ** self.beta / 4

    @property
    def days(self) -> tuple[Ints, Ints]:
        return split_day_key(self.keys)

    @property
    def start(self) -> Ints:
        return offsets(count(self.days[0], len(self.t_u)))

    def user_days(self, rows: Rows, bins: int, base: float, levels: int) -> UserDays:
        keys, place = rows.user_days
        u, t = split_day_key(keys)
        day = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        seen = self.keys[day] == keys
        since = t.astype(float).clip(self.first - self.reach, self.last + self.reach) - self.t_u[u]
        dev = (_deviation(since, self.beta) - self.centre[u]) / self.dev_unit
        bin = (t.astype(np.int64) - self.first) * bins // (self.last - self.first + 1)
        level = frequency_level(np.where(seen, self.frequency[day], 1), base)
        return UserDays(
            place,
            dev.astype(np.float32),
            bin.clip(0, bins - 1).astype(np.int32),
            level.clip(0, levels - 1).astype(np.int32),
            np.where(seen, day, -1).astype(np.int32),
        )

    def check(self, data: Data) -> None:
        expect(self.keys, len(self.keys), below=data.n_users << 32, rising=True)
        for counts in (self.frequency, self.support):
            expect(counts, len(self.keys), below=data.n_items)
        for x in (self.t_u, self.centre):
            expect(x, data.n_users)


def frequency_level(frequency: Ints, base: float) -> Ints:
    """floor(log_base F), safe from rounding at exact powers."""
    return (np.log(frequency) / np.log(base) + 1e-9).astype(np.int32)


def _deviation(days: Floats, beta: float) -> Floats:
    return np.sign(days) * np.abs(days) ** beta
