"""Each kind of parameter's name, and the rule for its rate and penalties."""

import math
from typing import NamedTuple


class Kind(NamedTuple):
    """Settings at 100,000 ratings of unit variance; benchmarks/tune.py finds them."""

    name: str
    owner: str
    rate: float  # gamma
    penalty: float  # lambda: paid at every rating
    shrinkage: float  # kappa: paid once per owner, so it holds back those with few ratings


KINDS = {
    "b_u": Kind("user_bias", "user", 0.029, 0.012, 2.2),
    "alpha_u": Kind("user_drift", "user", 0.00039, 0.12, 20),
    "b_ut": Kind("user_day", "day", 0.0067, 0.17, 8.6),
    "b_i": Kind("item_bias", "item", 0.072, 0.039, 2.3),
    "b_it": Kind("item_bin", "item", 0.0013, 0.6, 1.5),
    "b_if": Kind("frequency", "item", 0.002, 0.061, 5),
    "q": Kind("item_factors", "item", 0.1, 0.053, 6.5),
    "p": Kind("user_factors", "user", 0.063, 0.045, 1.2),
    "a": Kind("factor_drift", "user", 0.0057, 0.42, 6.4),
    "p_ut": Kind("factor_day", "day", 0.01, 0.064, 1.5),
    "y": Kind("implicit", "item", 0.014, 0.0047, 4.8),
    "x": Kind("asymmetric", "item", 0.081, 0.00036, 7.4),
    "w": Kind("neighbour_rating", "item", 0.009, 0.004, 0.1),
    "c": Kind("neighbour_implicit", "item", 0.005, 0.004, 1),
    "d": Kind("neighbour_decay", "item", 0.0005, 0.05, 1),
    "height": Kind("sigmoid_height", "model", 0.001, 0.001, 0),
}
TEMPORAL = {"alpha_u", "b_ut", "b_it", "b_if", "a", "p_ut", "d"}
EPOCHS = 20
BESIDE_FACTORS = 0.45  # of the neighbourhood's rates and prior, when factors share the work
IN_SIGMOID = 0.17, 0.2  # of its rates, as the sums are unnormalised; of that, at a million ratings
COMPACT = 0.35  # of p_ut's rate: a_uj q_j goes on growing with q_j, as a stored vector does not
RULE = {
    "spread": 0.18,  # the length of a film's random starting vector
    "prior": 0.65,  # the share of the best multiple of similarity that w_ij starts from
    # The settings at a million ratings, as shares of those at 100,000.
    "spread_tenfold": 0.57,
    "rate_tenfold": 0.41,
    "penalty_tenfold": 0.46,
    "shrinkage_tenfold": 0.92,
}


def tenfolds(n_ratings: int) -> float:
    """From 0 to 1 between the two sizes that were tuned, and no further."""
    return min(max(math.log10(n_ratings) - 5, 0), 1)


def scaled(setting: str, value: float, n_ratings: int) -> float:
    return value * RULE[f"{setting}_tenfold"] ** tenfolds(n_ratings)


def default(setting: str, symbol: str, n_ratings: int, epochs: int, others: list[str]) -> float:
    """A table entry, scaled to the data's size. Fewer epochs take longer steps, up to twice."""
    value = getattr(KINDS[symbol], setting)
    if setting != "rate":
        return scaled(setting, value, n_ratings)
    if symbol in ("w", "c"):  # a pair of films has few ratings at any size
        value *= BESIDE_FACTORS if "q" in others else 1
        value *= IN_SIGMOID[0] * IN_SIGMOID[1] ** tenfolds(n_ratings) if "height" in others else 1
    else:
        value = scaled(setting, value, n_ratings)
    return value * min(math.sqrt(EPOCHS / epochs), 2)
