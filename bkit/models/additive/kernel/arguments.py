"""What the kernel is handed, besides the parameters."""

from typing import Any, NamedTuple

import numpy as np

from bkit.support.arrays import Floats, Ints

# Is a film in the user's R(u), or only in N(u), and with what residual? One load fetches both.
SEEN = np.dtype([("status", np.float32), ("res", np.float32)], align=True)


class Rate(NamedTuple):
    """How one symbol is learnt. With a gamma of 0 it is held still."""

    gamma: Any
    lam: Any
    kappa: Any


class Row(NamedTuple):
    """One rating, as the rule sees it."""

    u: int
    i: int
    t: int
    day: int  # the user-day; past the last if training never saw it
    day_vector: int  # its row in p_ut, which in compact form has the user's own days only
    dev: Any  # dev_u(t)
    bin: int  # Bin(t)
    f: int  # the level of the day's frequency
    groups: Ints  # those of the `Bias` terms that it is in,
    weights: Floats  # and its share in each
    own: Any  # |R(u)|^-1/2 (r_ui - b_ui) if i is in R(u), else 0
    per_user: Any  # 1 / |R(u)|, and likewise for the film and the user-day
    per_item: Any
    per_day: Any
    per_group: Floats
    blocks: int  # of sixteen factors


class Visits(NamedTuple):
    """The rows to predict. Those of user u are order[start[u]:start[u + 1]]."""

    start: Ints
    order: Ints
    u: Ints
    i: Ints
    t: Ints
    r: Floats  # the targets when learning, else filled with the predictions
    date: Ints  # each row's place in the next four
    dev: Floats
    bin: Ints
    f: Ints
    day: Ints  # -1 for a day that training never saw
    group_start: Ints  # row n has the stretch from group_start[n] of the next two
    group: Ints
    weight: Floats


class Known(NamedTuple):
    """What is known of each user and film, and never learnt."""

    start: Ints  # R(u) is start[u] .. start[u + 1] - 1 in j, t, res and day
    j: Ints
    t: Ints
    res: Floats  # r_uj - b_uj
    day: Ints
    pair_start: Ints  # the rest of N(u)
    pair_j: Ints
    day_start: Ints  # a user's days are day_start[u] .. day_start[u + 1] - 1
    per_day: Floats  # 1 / n
    per_user: Floats
    per_item: Floats
    per_group: Floats  # 0 for a group that is held still
    nearest: Ints  # each film's k neighbours; empty for all
    nearness: Floats  # exp(-|t - t_uj| / 2) by the days apart; the last is 0


class Scratch(NamedTuple):
    """One thread's working memory."""

    z: Floats  # the user's whole vector
    Y: Floats  # the sum of y_j: as it is now, and as it was when the user's turn began
    X: Floats
    s: Floats  # the user's mean (r_uj - b_uj)^2
    seen: Any  # by film: a SEEN record, and the date
    t: Ints
    line_j: Ints  # by neighbour of the film at hand
    line_seen: Any
    line_w: Floats
    line_c: Floats
    line_d: Floats
    line_recent: Floats
    share: Floats  # when explaining: each film's part in the prediction
