"""How the defaults in the table of symbols follow the data's size and the rest of the model."""

import math

import numpy as np

from bkit.models.additive.symbols import SYMBOLS
from bkit.support.arrays import Floats

EPOCHS, SMALL, MOST_EPOCHS = 20, 10_000, 120  # fewer ratings than SMALL get more epochs
KURTOSIS = 6  # stars have about 3
SPREAD = 0.18  # the length of a film's random starting vector
PRIOR = 0.65  # the share of the best multiple of similarity that w_ij starts from
# The settings at a million ratings, as shares of those at 100,000.
TENFOLD = {"spread": 0.57, "rate": 0.41, "penalty": 0.46, "shrinkage": 0.92}
BESIDE_FACTORS = 0.45  # of the neighbourhood's rates and prior, when factors share the work
IN_SIGMOID = 0.17, 0.2  # of its rates, as the sums are unnormalised; of that, at a million ratings
COMPACT = 0.35  # of p_ut's rate: a_uj q_j goes on growing with q_j, as a stored vector does not


def tenfolds(n_ratings: int) -> float:
    """From 0 to 1 between the two sizes that were tuned, and no further."""
    return min(max(math.log10(n_ratings) - 5, 0), 1)


def scaled(setting: str, value: float, n_ratings: int) -> float:
    return value * TENFOLD[setting] ** tenfolds(n_ratings)


def usual_epochs(n_ratings: int) -> int:
    return round(min(EPOCHS * max(SMALL / n_ratings, 1) ** 0.5, MOST_EPOCHS))


def tail_weight(r: Floats) -> float:
    """1 for stars, and more where a few ratings lie far out, as with counts or rare ones.

    Any term finer than the two biases could fit such a rating alone, and throw off the others.
    """
    x = r[:: 1 + len(r) // 100_000].astype(float)
    squares = np.square(x - x.mean())
    return max(np.mean(squares * squares) / (squares.mean() ** 2 or 1) / KURTOSIS, 1) ** 0.5


def default(setting: str, symbol: str, n_ratings: int, epochs: int, others: list[str]) -> float:
    """A table entry, scaled to the data's size. Fewer epochs take longer steps, up to twice."""
    value = getattr(SYMBOLS[symbol], setting)
    if setting != "rate":
        return scaled(setting, value, n_ratings)
    if symbol in ("w", "c"):  # a pair of films has few ratings at any size
        value *= BESIDE_FACTORS if "q" in others else 1
        value *= IN_SIGMOID[0] * IN_SIGMOID[1] ** tenfolds(n_ratings) if "height" in others else 1
    else:
        value = scaled(setting, value, n_ratings)
    return value * min(math.sqrt(np.clip(epochs, EPOCHS, usual_epochs(n_ratings)) / epochs), 2)
