"""Every kind of parameter in section 2: its shape, its unit, its defaults and its name."""

from collections import namedtuple
from typing import NamedTuple


class Symbol(NamedTuple):
    name: str  # in `using(rate={...})`, and in explanations
    owner: str  # there is a row for each "user", "item", user-"day" or "group", or the "model"
    # The defaults for 100,000 ratings of unit variance, which benchmarks/tune.py finds.
    rate: float  # gamma
    penalty: float  # lambda: paid at every rating
    shrinkage: float  # kappa: paid once per owner, so it holds back those with few ratings
    columns: str = ""  # a row's length: "factors", "neighbours", "bins", "levels", or one number
    unit: float = 1  # its power of the rating unit; vectors come in pairs, so each has half
    time: str = ""  # it needs the "date", and may multiply "dev"
    origin: float = 0  # where it starts and is pulled to; the kernel holds the distance from there
    by_film: str = ""  # an explanation has a line of this name for each film behind it
    curvature: float = 1  # a step goes at most this times `rate` of its way; threads merge by it


# fmt: off
SYMBOLS = {
    "b_u":     Symbol("user_bias",          "user",  0.029,   0.012,   2.2),
    "alpha_u": Symbol("user_drift",         "user",  0.00039, 0.12,    20,  time="dev"),
    "b_ut":    Symbol("user_day",           "day",   0.0067,  0.17,    8.6, time="date"),
    "b_i":     Symbol("item_bias",          "item",  0.072,   0.039,   2.3),
    "b_it":    Symbol("item_bin",           "item",  0.0013,  0.6,     1.5, "bins", time="date"),
    "c_u":     Symbol("user_scale",         "user",  0.02,    0.02,    3,   unit=0, origin=1),
    "c_ut":    Symbol("day_scale",          "day",   0.015,   0.1,     4,   unit=0, time="date"),
    "b_if":    Symbol("frequency",          "item",  0.002,   0.061,   5,   "levels", time="date"),
    "b_g":     Symbol("bias",               "group", 0.02,    0.02,    5),
    "q":       Symbol("item_factors",       "item",  0.1,     0.053,   6.5, "factors", 0.5,
                      curvature=0.3),
    "p":       Symbol("user_factors",       "user",  0.063,   0.045,   1.2, "factors", 0.5),
    "a":       Symbol("factor_drift",       "user",  0.0057,  0.42,    6.4, "factors", 0.5, "dev"),
    "p_ut":    Symbol("factor_day",         "day",   0.01,    0.064,   1.5, "factors", 0.5, "date"),
    "y":       Symbol("implicit",           "item",  0.014,   0.0047,  4.8, "factors", 0.5,
                      by_film="rated", curvature=1e9),  # the y_j all pull together
    "x":       Symbol("asymmetric",         "item",  0.081,   0.00036, 7.4, "factors", -0.5,
                      by_film="rated"),
    "w":       Symbol("neighbour_rating",   "item",  0.009,   0.004,   0.1, "neighbours", 0,
                      by_film="neighbour", curvature=0.1),
    "c":       Symbol("neighbour_implicit", "item",  0.005,   0.004,   1,   "neighbours",
                      by_film="neighbour", curvature=0.3),
    "d":       Symbol("neighbour_decay",    "item",  0.0005,  0.05,    1,   "neighbours",
                      time="date", by_film="neighbour", curvature=0.1),
    "height":  Symbol("sigmoid_height",     "model", 0.001,   0.001,   0,
                      by_film="neighbour", curvature=1e9),  # lambda; every rating moves it
}
# fmt: on

# One entry per symbol, in the form that a kernel takes: its array, or its rate.
Symbols = namedtuple("Symbols", SYMBOLS)  # type: ignore[misc]
