"""Training on several threads, with the same digits every time.

Threads that write to one film's vector spend their time passing it between their caches. So each
has its own users and its own copy of the films' parameters, and the copies are merged in rounds.
"""

from functools import partial

import numpy as np

from bkit.models.additive import layout
from bkit.models.additive.kernel.arguments import Rate, Visits
from bkit.models.additive.parameters import Parameters
from bkit.models.additive.symbols import SYMBOLS
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, offsets
from bkit.support.jit import kernel

ROUND, FEWEST = 250, 4  # ratings per film in a round; rounds in an epoch


class Replicas:
    """Stands in for `rule` while it trains."""

    def __init__(self, rule: Parameters, threads: int) -> None:
        self.rule, data = rule, rule.data
        self.rounds = max(len(data) // (ROUND * data.n_items), FEWEST)
        self.n = np.maximum(data.item_support, 1) / self.rounds  # each film's steps in a round
        self.copies = {}
        for symbol in layout.copied(rule.model, data):
            self.copies[symbol] = layout.zeros(threads, *rule.values[symbol].shape)
            self.copies[symbol][:] = rule.values[symbol]
        self.replicas = [
            rule.but(values=rule.values | {s: copies[k] for s, copies in self.copies.items()})
            for k in range(threads)
        ]

    def sweep(self, users: Ints, visits: Visits, rates: dict[str, Rate], threads: int) -> float:
        """One epoch. Returns the sum of squared errors."""
        rows, everyone = offsets(np.diff(visits.start)[users]), range(threads + 1)
        cuts = np.searchsorted(rows, np.linspace(0, rows[-1], self.rounds * threads + 1))
        shares, squares = np.split(users, cuts[1:-1]), 0.0
        large = sum(x.size for x in self.copies.values()) > 2e6  # enough to wake the threads for

        def learn(first: int, k: int, _: int) -> float:
            return self.replicas[k].sweep(shares[first + k], visits, rates, 1)

        for first in range(0, len(shares), threads):
            squares += sum(parallel.in_pieces(partial(learn, first), everyone, threads))
            parallel.in_pieces(partial(self._merge, rates), everyone, threads if large else 1)
        return squares

    def _merge(self, rates: dict[str, Rate], *part: int) -> None:
        for symbol, copies in self.copies.items():
            x = self.rule.values[symbol].reshape(copies.shape[1], -1)
            pace = SYMBOLS[symbol].curvature * float(rates[symbol].gamma)
            low, high = (len(x) * k // len(copies) for k in part)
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
