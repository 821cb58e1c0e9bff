"""EditSim: films are alike if their titles and years are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from bkit.support.arrays import Floats, Ints
from bkit.support.jit import kernel

LONGEST = 63  # bytes of a title that count, so that a column of the edit table fits in one word


class Titles(NamedTuple):
    letters: Ints
    length: Ints
    year: Floats  # NaN if unknown

    @staticmethod
    def of(titles: list[str], films: pl.DataFrame) -> Titles:
        text = np.array([title.encode() for title in titles], f"S{LONGEST}")
        year = np.full(len(titles), np.nan, np.float32)
        if "year" in films:
            year[:-1] = films["year"].cast(pl.Float32, strict=False).to_numpy()
        return Titles(text.view(np.uint8).reshape(-1, LONGEST), np.strings.str_len(text), year)

    def similarity(self, items: Ints, shared_words: Floats) -> Floats:
        """((0.2 |year gap| + d) 0.7^(shared words))^-0.3, with d as in `_distances`."""
        d = np.empty(shared_words.shape, np.float32)
        _distances(self.letters, self.length, items, d)
        gap = np.nan_to_num(np.abs(self.year[items, None] - self.year))
        s = (np.maximum(0.2 * gap + d, 0.01) * 0.7**shared_words) ** -0.3
        s[:, -1] = s[items == len(self.year) - 1] = 0  # the stranger has no title
        return s


@kernel
def _distances(letters: Ints, length: Ints, items: Ints, d: Floats) -> None:
    """Edit distance / (the longer length * a bonus of 1 to 5 for a common prefix).

    Myers's method: bits of `up` and `down` mark where a column of the table rises or falls.
    """
    for row, i in enumerate(items):
        m, places = length[i], np.zeros(256, np.int64)
        for n in range(m):
            places[letters[i, n]] |= 1 << n
        for j in range(len(length)):
            up, down, edits, prefix = -1, 0, length[j], 0
            for n in range(length[j]):
                same = places[letters[j, n]]
                level = (((same & up) + up) ^ up) | same | down
                more, less = (down | ~(level | up)) << 1 | 1, (up & level) << 1
                up, down = less | ~(level | more), more & level
            for n in range(m):
                edits += (up >> n & 1) - (down >> n & 1)
            while prefix < min(m, length[j]) and letters[i, prefix] == letters[j, prefix]:
                prefix += 1
            d[row, j] = edits / (max(m, length[j], 1) * min(max(prefix / 3, 1), 5))
