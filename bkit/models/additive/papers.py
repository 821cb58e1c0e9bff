"""The papers' training constants, which were chosen for the 100 million Netflix ratings.

K08 is Koren's "Factorization Meets the Neighborhood", and GP the BellKor report of 2009.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from bkit.models.additive.symbols import SYMBOLS

Constants = dict[str, tuple[float, float]]  # gamma and lambda, for ratings in stars


class Units(NamedTuple):
    """What the kernel's units are in the papers'."""

    stars: float = 1
    dev: float = 1  # in days^0.4
    turn: float = 1  # the ratings in one user's turn, averaged over all ratings


def _each(symbols: str, gamma: float, lam: float) -> Constants:
    return dict.fromkeys(symbols.split(), (gamma, lam))


# fmt: off
BIASES = {"b_u": (3e-3, 0.03), "b_ut": (2.5e-3, 5e-3), "alpha_u": (1e-5, 50), "b_i": (2e-3, 0.03),
          "b_it": (5e-5, 0.1), "c_u": (8e-3, 0.01), "c_ut": (2e-3, 5e-3)}  # GP
FREQUENCY = {"b_u": (2.67e-3, 0.0255), "b_ut": (2.57e-3, 2.31e-3), "alpha_u": (3.11e-6, 3.95),
             "b_i": (4.88e-4, 0.0255), "b_it": (1.15e-4, 0.0929), "c_u": (5.64e-3, 0.0476),
             "c_ut": (1.03e-3, 0.019), "b_if": (2.36e-3, 1.1e-8)}  # GP
# fmt: on
FACTORS_IN_TIME = _each("q p y x", 0.008, 0.015) | {"a": (1e-5, 50), "p_ut": (0.004, 0.01)}  # GP


def recipe(symbols: Collection[str]) -> tuple[Constants, int, Collection[str]]:
    """The nearest published model's constants, its epochs, and the symbols whose rates fall."""
    in_time = any(SYMBOLS[s].time for s in symbols)
    biases, epochs = (FREQUENCY, 40) if "b_if" in symbols else (BIASES, 30)
    # K08's steps are for normalised sums. No paper has any for the sigmoid's or d's, which are not.
    weights = "" if "height" in symbols else "w c"
    beside_factors = _each(weights, 0.001, 0.015)  # K08
    if "q" in symbols and in_time:
        return biases | FACTORS_IN_TIME | beside_factors, 40, ["q", "p", "y", "x", *beside_factors]
    if "x" in symbols:  # K08's Asymmetric-SVD
        return _each("b_u b_i q p y x", 0.002, 0.04) | beside_factors, 30, beside_factors
    if "q" in symbols:  # K08's integrated model
        static = _each("b_u b_i", 0.007, 0.005) | _each("q p y", 0.007, 0.015) | beside_factors
        return biases | static, 30, symbols
    if "w" in symbols:  # K08's neighbourhood model
        static = _each(weights if in_time else f"b_u b_i {weights}", 0.005, 0.002)
        return biases | static, 15, ()
    return biases, epochs, ()


def settings(symbols: Collection[str], units: Units) -> dict[str, Any]:
    """The same steps in the kernel's units.

    If a parameter's unit is s and the error's is `stars`, then x += gamma (e dr/dx - lambda x)
    keeps its meaning when gamma is multiplied, and lambda divided, by (stars / s)^2.
    """
    constants, epochs, _ = recipe(symbols)
    found: dict[str, Any] = {"epochs": epochs, "rate": {}, "penalty": {}, "shrinkage": {}}
    for symbol in constants.keys() & symbols:
        facts, (gamma, lam) = SYMBOLS[symbol], constants[symbol]
        ratio = (units.stars ** (1 - facts.unit) * (units.dev if facts.time == "dev" else 1)) ** 2
        if symbol in ("x", "y"):  # Koren's linear-time training charges them once per user
            lam /= units.turn
        found["rate"][facts.name], found["penalty"][facts.name] = gamma * ratio, lam / ratio
        found["shrinkage"][facts.name] = 0.0
    return found
