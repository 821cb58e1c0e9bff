"""Training on several threads, with the same digits every time.

Threads that write to one film's vector spend their time passing it between their caches. So each
has its own users and its own copy of the films' parameters, and the copies are merged in rounds.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from bkit.models.additive import layout
from bkit.models.additive.arguments import Steps, Visits
from bkit.models.additive.rule import Additive
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, offsets
from bkit.support.jit import kernel

ROUND, FEWEST = 250, 4  # ratings per film in a round; rounds in an epoch
# At most how much of its way a parameter goes in a step, as a multiple of its rate; else 1.
# The y_j all pull together, and every rating moves the sigmoid's height.
CURVATURE = {"q": 0.3, "c": 0.3, "w": 0.1, "d": 0.1, "y": 1e9, "height": 1e9}


class Crew:
    def __init__(self, rule: Additive, threads: int) -> None:
        self.rule, self.threads, data = rule, threads, rule.data
        self.rounds = max(len(data) // (ROUND * data.n_items), FEWEST)
        self.n = np.maximum(data.item_support, 1) / self.rounds  # each film's steps in a round
        self.copies = {}
        for symbol in layout.copied(rule.model, data):
            self.copies[symbol] = layout.zeros((threads, *rule.values[symbol].shape))
            self.copies[symbol][:] = rule.values[symbol]
        self.hands = [
            rule.but(values=rule.values | {s: copies[k] for s, copies in self.copies.items()})
            for k in range(threads)
        ]

    def sweep(self, users: Ints, visits: Visits, steps: Steps) -> float:
        """One epoch. Returns the sum of squared errors."""
        rows, everyone = offsets(np.diff(visits.start)[users]), range(self.threads + 1)
        cuts = np.searchsorted(rows, np.linspace(0, rows[-1], self.rounds * self.threads + 1))
        shares, squares = np.split(users, cuts[1:-1]), 0.0

        def learn(first: int, k: int, _: int) -> float:
            return self.hands[k].sweep(shares[first + k], visits, steps, 1)

        for first in range(0, len(shares), self.threads):
            squares += sum(parallel.spread(partial(learn, first), everyone, self.threads))
            parallel.spread(partial(self._merge, steps), everyone, self.threads)
        return squares

    def _merge(self, steps: Steps, *part: int) -> None:
        for symbol, copies in self.copies.items():
            x = self.rule.values[symbol].reshape(copies.shape[1], -1)
            pace = CURVATURE.get(symbol, 1) * float(getattr(steps.gamma, symbol))
            low, high = (len(x) * k // self.threads for k in part)
            merge(x, copies.reshape(-1, *x.shape), pace, self.n, low, high)


@kernel
def merge(x: Floats, copies: Floats, pace: float, n: Floats, low: int, high: int) -> None:
    """x += weight * (the sum of the copies' moves), and every copy starts again from x.

    n steps go 1 - exp(-pace n) of the way, and the weight makes T copies of n / T steps go as far.
    So a rare film's moves add up, and a popular film's, each all the way already, are averaged.
    """
    T, moved = len(copies), np.empty(x.shape[1], np.float32)
    for i in range(low, high):
        dose = pace * n[i] + 1e-9
        weight = np.float32(np.expm1(-dose) / np.expm1(-dose / T) / T)
        for k in range(len(moved)):
            moved[k] = 0
        for t in range(T):
            for k in range(len(moved)):
                moved[k] += copies[t, i, k] - x[i, k]
        for k in range(len(moved)):
            x[i, k] += weight * moved[k]
        for t in range(T):
            for k in range(len(moved)):
                copies[t, i, k] = x[i, k]
