"""What a member's weight may depend on: the four kinds of blend in section 2.3.2."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bkit.ratings.encoding import Data, Rows
from bkit.support.arrays import Floats, Ints

KINDS = ("ridge", "bins", "personal", "support")
BINS = 15


class Covariate(NamedTuple):
    """Adds value * coefficients[code] to the weights of each row."""

    size: int
    code: Ints
    value: Floats


@dataclass(frozen=True, eq=False)
class Covariates:
    kind: str
    user_support: Ints
    item_support: Ints
    edges: Floats  # of the bins, which hold equal shares of the Probe
    centres: tuple[float, float]  # the Probe's mean log support of users and of films

    @staticmethod
    def of(kind: str, data: Data, probe: Rows) -> Covariates:
        n_u, n_i = data.user_support[probe.u], data.item_support[probe.i]
        edges = np.quantile(np.minimum(n_u, n_i), np.arange(1, BINS) / BINS)
        centres = float(np.log1p(n_u).mean()), float(np.log1p(n_i).mean())
        return Covariates(kind, data.user_support, data.item_support, edges, centres)

    def at(self, rows: Rows) -> list[Covariate]:
        """What varies a weight. A user's own comes last, for `fold_in` to replace."""
        n_u, n_i = self.user_support[rows.u], self.item_support[rows.i]
        zero, one = np.broadcast_to(0, len(rows)), np.broadcast_to(1.0, len(rows))
        film = Covariate(len(self.item_support), rows.i, one)
        match self.kind:
            case "bins":
                return [Covariate(BINS, np.searchsorted(self.edges, np.minimum(n_u, n_i)), one)]
            case "personal":
                return [film, Covariate(len(self.user_support), rows.u, one)]
            case "support":
                m_u, m_i = np.log1p(n_u) - self.centres[0], np.log1p(n_i) - self.centres[1]
                return [film, Covariate(1, zero, m_i), Covariate(1, zero, m_u)]
        return []

    def matrix(self, rows: Rows) -> Any:
        """A sparse row per rating, and a column per coefficient that a member has besides a."""
        from scipy import sparse

        n = len(rows)
        blocks = [
            sparse.csr_array((t.value.copy(), t.code.copy(), np.arange(n + 1)), shape=(n, t.size))
            for t in self.at(rows)
        ]
        return sparse.hstack([sparse.csr_array((n, 0)), *blocks], format="csr")
