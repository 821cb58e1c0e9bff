"""What the kernel is handed: five bundles of arrays and scalars, in the report's letters."""

from typing import Any, NamedTuple

from bkit.support.arrays import Floats, Ints


class Symbols(NamedTuple):
    """One entry per kind of parameter: its array (empty if the model lacks it), or a setting."""

    b_u: Any
    alpha_u: Any
    b_ut: Any
    b_i: Any
    b_it: Any
    b_if: Any
    q: Any
    p: Any
    a: Any
    p_ut: Any
    y: Any
    x: Any
    w: Any
    c: Any
    d: Any
    height: Any  # the sigmoid's lambda


class Past(NamedTuple):
    """What is known of each user, and never learnt."""

    start: Ints  # R(u) is start[u] .. start[u + 1] - 1 in j, t, res, day and compact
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
    nearest: Ints  # each film's k neighbours; empty for all


class Visits(NamedTuple):
    """Rows to predict. Those of user u are order[start[u]:start[u + 1]]."""

    start: Ints
    order: Ints
    u: Ints
    i: Ints
    t: Ints
    r: Floats  # the targets when learning, else filled with the predictions
    moment: Ints  # each row's place in the next four
    dev: Floats
    bin: Ints
    level: Ints  # of the day's frequency
    day: Ints  # -1 for a day that training never saw


class Desk(NamedTuple):
    """One thread's scratch space."""

    vectors: Floats
    days: Floats  # the user's p_ut, when they are kept compactly
    mark: Floats  # by film: what the user at hand made of it, and when
    t: Ints
    films: Ints  # by neighbour of the film at hand
    marks: Floats
    w: Floats
    c: Floats
    share: Floats  # when explaining: each film's part in the prediction


class Steps(NamedTuple):
    gamma: Symbols
    lam: Symbols
    kappa: Symbols
    users: bool  # learn the users' parameters?
    items: bool
