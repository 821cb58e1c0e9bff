"""The prediction rule that most older models end in: two biases and an inner product."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from bkit.core.stages import Learnt, Share
from bkit.ratings.encoding import Data, Rows
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, cosines, expect, single
from bkit.support.jit import kernel


@dataclass(frozen=True, eq=False, repr=False)
class Product(Learnt):
    """b_u + b_i + p_u . q_i. Column 0 of `p` and of `q` holds the bias."""

    p: Floats
    q: Floats
    size: int  # how many numbers were learnt; p or q may be derived from others

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        return add_products(base.astype(np.float32), rows, self.p, self.q, threads, biases=True)

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        p, q = self.p[row.u[0]], self.q[row.i[0]]
        parts = {"user bias": p[0], "film bias": q[0], "factors": p[1:] @ q[1:]}
        return [Share(term, float(value)) for term, value in parts.items()]

    @property
    def n_parameters(self) -> int:
        return self.size

    @property
    def item_vectors(self) -> Floats:
        return self.q[:, 1:]

    def item_similarity(self, item: int) -> Floats:
        return cosines(self.item_vectors, item)

    def tables(self, data: Data) -> dict[str, pl.DataFrame]:
        def table(ids: pl.DataFrame, x: Floats) -> pl.DataFrame:
            factors = x[:-1, 1:].astype(float) * data.unit**0.5
            return ids.with_columns(bias=x[:-1, 0].astype(float) * data.unit, factors=factors)

        users, items = data.users.to_frame("user"), data.films.select("item", "title")
        return {"users": table(users, self.p), "items": table(items, self.q)}

    def check(self, data: Data) -> None:
        expect(self.p, data.n_users, max(self.q.shape[1], 1))
        expect(self.q, data.n_items, self.p.shape[1])


def with_bias(bias: Floats | float, vectors: Floats) -> Floats:
    return single(np.insert(vectors, 0, bias, axis=1))


def add_products(
    out: Floats, rows: Rows, p: Floats, q: Floats, threads: int, *, biases: bool
) -> Floats:
    """Add p_u . q_i to `out` for each row. With `biases`, the first columns add instead."""
    if len(rows) and (rows.u.max() >= len(p) or rows.i.max() >= len(q)):
        raise IndexError("these rows have codes from other data")
    bounds = parallel.blocks(len(rows), (1 << 24) // p.shape[1])
    parallel.in_pieces(lambda a, b: _add(rows.u, rows.i, p, q, biases, out, a, b), bounds, threads)
    return out


@kernel
def _add(u: Ints, i: Ints, p: Floats, q: Floats, biases: bool, out: Floats, a: int, b: int) -> None:
    for row in range(a, b):
        user, item, total = u[row], i[row], np.float32(0)
        if biases:
            total = p[user, 0] + q[item, 0]
        for k in range(np.uint64(biases), np.uint64(p.shape[1])):
            total += p[user, k] * q[item, k]
        out[row] += total
