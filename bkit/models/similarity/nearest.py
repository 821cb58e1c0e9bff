"""Each item's k nearest neighbours in the whole catalogue."""

import numpy as np

from bkit.models.similarity.matrix import by_cost
from bkit.models.similarity.measures import Similarity
from bkit.models.similarity.top_k import choose
from bkit.ratings.encoding import Data
from bkit.ratings.sparse import Lists
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, Ints, offsets


def nearest(
    data: Data, values: Floats, similarity: Similarity, k: int, threads: int, by: str = "item"
) -> tuple[Ints, Floats]:
    """Each item's k most similar others, best first, and their similarities.

    Only positive similarities count; short lists are padded with -1 and 0.
    """
    checks.integer("k", k)
    table = similarity.of(data, values, by)
    size = table.sparse.size
    checks.memory(8 * size * k, f"{k:,} neighbours for each of {size:,} {by}s", "Lower k.")
    index, score = np.empty((size, k), np.int32), np.empty((size, k), np.float32)
    everyone = Lists(offsets(np.array([size])), np.arange(size, dtype=np.int32), table.norm)
    cost, thin = table.work(everyone.member)

    def keep(items: Ints, j: Ints, s: Floats) -> None:
        keys = np.sort(-s.view(np.int32).astype(np.int64) << 32 | j.astype(np.uint32))
        index[items] = keys.astype(np.int32)
        score[items] = (-(keys >> 32)).astype(np.int32).view(np.float32)

    def work(low: int, high: int) -> None:
        items = everyone.member[low:high]
        few, many = items[thin[items]], items[~thin[items]]
        rows = np.arange(len(many), dtype=np.int32)
        keep(many, *choose(table.rows(many), rows, everyone, np.zeros_like(rows), k))
        if len(few):  # their entries, end to end, stand in for one row
            row, j, s = table.entries(few)
            owners = np.arange(len(few), dtype=np.int32)
            start = np.searchsorted(row, np.arange(len(few) + 1))
            lists = Lists(start, np.arange(len(j), dtype=np.int32), s)
            places, near = choose(s[None], np.zeros_like(owners), lists, owners, k)
            keep(few, np.append(j, -1)[places], near)

    parallel.in_pieces(work, by_cost(cost + 20 * k), threads)
    return index, score
