"""Choosing the k most similar candidates, which is where a kNN spends its time."""

import numpy as np

from bkit.ratings.sparse import Lists
from bkit.support.arrays import Floats, Ints
from bkit.support.jit import kernel


def choose(
    s: Floats, rows: Ints, lists: Lists, owners: Ints, k: int, threshold: float = 0.0
) -> tuple[Ints, Floats]:
    """For query q, the k members j of list owners[q] with the largest s[rows[q], j] > threshold.

    Returns their places in `lists`, padded with -1, and their similarities, padded with 0. They
    keep the list's order, and a tie goes to the earlier one.
    """
    places, scores = np.full((len(rows), k + 1), -1, np.int32), np.zeros((len(rows), k), np.float32)
    floor = int(np.float32(threshold).view(np.int32))
    _choose(s.view(np.int32), rows, lists, owners, floor, places, scores.view(np.int32))
    return places[:, :k], scores


@kernel
def _choose(
    s: Ints, rows: Ints, lists: Lists, owners: Ints, floor: int, places: Ints, scores: Ints
) -> None:
    """Bisect for the cut that k candidates exceed: counting vectorises, and a heap does not.

    Positive floats sort as their bits do, so the search runs on integers and ends.
    """
    k, bits = places.shape[1] - 1, np.zeros(s.shape[1] + 64, np.int32)
    for q in range(len(rows)):
        row, first = s[rows[q]], lists.start[owners[q]]
        members = lists.member[first : lists.start[owners[q] + 1]]
        size, top = len(members), np.int32(floor)
        for n in range(size):
            bits[n] = row[np.uint32(members[n])]
            top = max(top, bits[n])
        padded = (size + 63) // 64 * 64
        bits[size:padded] = 0
        low, high, ties, cut = floor, int(top), k, floor
        while True:  # more than k exceed `low`, and k - ties exceed `high`
            above = np.int32(0)
            for n in range(padded):
                above = np.int32(above + (bits[n] > np.int32(cut)))
            if above == k or (above < k and cut == floor):
                high, ties = cut, 0
                break
            low, high, ties = (cut, high, ties) if above > k else (low, cut, k - above)
            if high - low <= 1:
                break
            cut = max((low + high) // 2, high - (1 << 24))  # at most a factor of 4 down
        for n in range(size if ties else 0):
            if bits[n] == high and ties:
                bits[n], ties = high + 1, ties - 1
        chosen, found = places[q], np.uint64(0)
        for n in range(size):  # without a branch, which would be mispredicted
            chosen[found] = n
            found += np.uint64(bits[n] > high)
        for n in range(found):
            scores[q, n] = row[np.uint32(members[np.uint32(chosen[n])])]
            chosen[n] += first
        chosen[found] = -1
