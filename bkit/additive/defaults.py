"""Each kind of parameter's name, and the rule for its rate and penalties."""

from typing import NamedTuple


class Kind(NamedTuple):
    """Settings at 100,000 ratings of unit variance; benchmarks/tune.py finds them."""

    name: str
    owner: str
    rate: float  # gamma
    penalty: float  # lambda: paid at every rating
    shrinkage: float  # kappa: paid once per owner, so it holds back those with few ratings


KINDS = {
    "b_u": Kind("user_bias", "user", 0.01, 0.01, 4),
    "alpha_u": Kind("user_drift", "user", 0.002, 0.2, 20),
    "b_ut": Kind("user_day", "day", 0.005, 0.05, 5),
    "b_i": Kind("item_bias", "item", 0.01, 0.01, 3),
    "b_it": Kind("item_bin", "item", 0.002, 0.5, 2),
    "b_if": Kind("frequency", "item", 0.002, 0.2, 2),
    "q": Kind("item_factors", "item", 0.04, 0.05, 1),
    "p": Kind("user_factors", "user", 0.04, 0.05, 2),
    "a": Kind("factor_drift", "user", 0.003, 0.1, 5),
    "p_ut": Kind("factor_day", "day", 0.01, 0.05, 1),
    "y": Kind("implicit", "item", 0.01, 0.01, 2),
    "x": Kind("asymmetric", "item", 0.01, 0.01, 2),
    "w": Kind("neighbour_rating", "item", 0.005, 0.05, 1),
    "c": Kind("neighbour_implicit", "item", 0.002, 0.05, 1),
    "d": Kind("neighbour_decay", "item", 0.0005, 0.05, 1),
    "height": Kind("sigmoid_height", "model", 0.001, 0.001, 0),
}
TEMPORAL = {"alpha_u", "b_ut", "b_it", "b_if", "a", "p_ut", "d"}
EPOCHS = 20
RULE = {"spread": 0.1, "rate": 0.1, "penalty": 0.2, "shrinkage": 0.01}


def default(setting: str, symbol: str, n_ratings: int) -> float:
    """More ratings call for smaller steps and lighter penalties."""
    return float(
        getattr(KINDS[symbol], setting) * (max(n_ratings, 100_000) / 100_000) ** -RULE[setting]
    )
