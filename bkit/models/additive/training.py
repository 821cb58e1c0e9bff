"""Starting values for a sum of terms, and the loop over epochs."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bkit.core.stages import Chain
from bkit.core.task import Task
from bkit.models.additive import defaults, layout, sgd
from bkit.models.additive.arguments import Steps, Symbols
from bkit.models.additive.crew import Crew
from bkit.models.additive.defaults import KINDS
from bkit.models.additive.rule import NONE, Additive
from bkit.models.similarity.measures import nearest
from bkit.ratings.calendar import Calendar
from bkit.ratings.encoding import Data
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, rms

if TYPE_CHECKING:
    from bkit.models.additive.sums import Sum

MINGLE = 16


def train(model: Sum, task: Task, parent: Chain) -> Additive:
    # Models of different sizes share their first factors and their order of visits, so that
    # chance plays less part in the differences between them.
    data, (starts, visits) = task.data, task.rng().spawn(2)
    rule = _blank(model, parent, None)
    if f := model.option("factors"):
        rated = np.flatnonzero(data.item_support)  # nothing will be learnt about the others
        size = rule.settings["spread"] / f**0.5
        rule.values["q"][rated, :f] = size * starts.standard_normal((f, len(rated)), np.float32).T
    rule.values["height"][:] = 4  # so that the sigmoid starts with slope 1
    if "w" in model.symbols:
        rule = _with_neighbours(rule, parent.residuals, task.cores)
    if len(rule.compact) and model.option("compact") is None:
        logging.getLogger("bkit").warning("%r keeps its per-day factors in compact form", model)
    threads = layout.threads(model, data, task.threads)
    checks.memory(layout.copies(model, data, threads), f"{threads} threads", "Use fewer.")
    return _descend(rule, parent.residuals, visits, threads, items=True)


def fold_in(rule: Additive, guest: Chain) -> Additive:
    """Learn one more user's parameters with every film's held still."""
    blank = _blank(rule.model, guest, rule)
    return _descend(blank, guest.residuals, np.random.default_rng(0), 1, items=False)


def fixed_biases(data: Data, values: Floats, b_i: Floats | None = None) -> tuple[Floats, Floats]:
    """(b_u, b_i) as shrunk averages of `values`."""
    if b_i is None:
        b_i = (data.total("i", values) / (25 + data.item_support)).astype(np.float32)
    b_u = data.total("u", values - b_i[data.i]) / (10 + data.user_support)
    return b_u.astype(np.float32), b_i


def _blank(model: Sum, parent: Chain, host: Additive | None) -> Additive:
    """Zeros to start from; for a guest, all that concerns films is the host's."""
    data, calendar, n_days, busiest = parent.data, None, 0, 1
    if model.needs_dates:
        span = (host.calendar.first, host.calendar.last) if host and host.calendar else None
        calendar = Calendar.of(data, span)
        n_days, busiest = len(calendar.keys), int(calendar.frequency.max())
    values = {
        s: host.values[s] if host and KINDS[s].owner in ("item", "model") else layout.zeros(shape)
        for s, shape in layout.shapes(model, data, n_days, busiest).items()
    }
    compact = layout.zeros((len(data) if layout.is_compact(model, n_days) else 0,))
    if any(term.fixed for term in model.terms):
        b_i = host.values["b_i"] if host else None
        values["b_u"], values["b_i"] = fixed_biases(data, parent.residuals, b_i)
    res = b_j = NONE.floats
    if "w" in model.symbols or "x" in model.symbols:
        res = data.r - np.float32(parent.mean)
        b_u, b_j = fixed_biases(data, res, host.b_j if host else None)
        res -= b_u[data.u]
        res -= b_j[data.i]
    settings = host.settings if host else model.settings(len(data))
    if len(compact) and not host and "factor_day" not in dict(model.rate):
        settings["rate"]["factor_day"] *= defaults.COMPACT
    nearest = host.nearest if host else np.empty((0, 0), np.uint32)
    return Additive(model, settings, data, calendar, values, compact, res, b_j, nearest)


def _with_neighbours(rule: Additive, targets: Floats, threads: int) -> Additive:
    """Choose each film's neighbours, and start w_ij in proportion to their similarity."""
    model, data, w = rule.model, rule.data, rule.values["w"]
    similarity = model.option("similarity")
    share = defaults.BESIDE_FACTORS if "q" in model.symbols else 1
    prior = model.option("prior", defaults.RULE["prior"] * share)
    if k := layout.neighbours(model, data):
        index, w[:] = nearest(data, rule.res, similarity, k, threads)
        index[index < 0] = data.n_items - 1  # nobody has rated the stranger
        rule = replace(rule, nearest=index.view(np.uint32))
    elif prior:
        table = similarity.of(data, rule.res)

        def fill(low: int, high: int) -> None:
            w[low:high] = table.rows(np.arange(low, high)).clip(0)

        parallel.spread(fill, table.sparse.blocks(), threads)
    if prior and (largest := w.max()):
        w *= 0.01 / largest  # small enough for the sigmoid to be a straight line
        term = rule.only({"w", "c", "height"}).added(data, threads)
        b_u, b_i = fixed_biases(data, targets)
        left = targets - b_u[data.u] - b_i[data.i]
        prior *= max((term * left).sum(dtype=float), 0) / (np.square(term).sum(dtype=float) or 1)
    w *= prior
    return rule


def _descend(rule: Additive, targets: Floats, rng: Any, threads: int, items: bool) -> Additive:
    data, settings, history = rule.data, rule.settings, []
    start = data.start
    if rule.plain:
        # One user's steps must wait for each other. Shuffling a few users' ratings together, under
        # the first of them, lets the processor work on several steps at once.
        start = start[np.minimum(-(-np.arange(len(start)) // MINGLE) * MINGLE, len(start) - 1)]
    visits = rule.visits(data, targets, start, np.arange(len(data), dtype=np.int32))
    sgd.shuffle(start, visits.order, int(rng.integers(2**63)))  # again each epoch gains nothing
    users = np.flatnonzero(np.diff(start)).astype(np.uint32)
    gamma, lam, kappa = (
        np.array([settings[name].get(KINDS[s].name, 0) for s in Symbols._fields], np.float32)
        for name in ("rate", "penalty", "shrinkage")
    )
    crew = Crew(rule, threads) if threads > 1 else None
    epochs, anneal = settings["epochs"], settings["anneal"]
    limit = 3 * max(rms(targets), 1)
    for epoch in parallel.progress(range(epochs), "training"):
        pace = np.float32(1 - epoch / epochs if anneal is None else anneal**epoch)
        steps = Steps(Symbols(*pace * gamma), Symbols(*lam), Symbols(*kappa), True, items)
        rng.shuffle(users)
        squares = crew.sweep(users, visits, steps) if crew else rule.sweep(users, visits, steps, 1)
        history.append(np.sqrt(squares / len(data)))
        if not history[-1] < limit:
            raise FloatingPointError(_diverged(rule, epoch))
    learnt = (x for s, x in rule.values.items() if items or KINDS[s].owner in ("user", "day"))
    if not all(np.isfinite(x.sum()) for x in learnt):  # the very last steps leave no error behind
        raise FloatingPointError(_diverged(rule, epochs - 1))
    return rule.but(history=np.array(history))


def _diverged(rule: Additive, epoch: int) -> str:
    """Blame the rate that is furthest above its default."""
    rates = rule.settings["rate"]
    excess = {KINDS[s].name: rates[KINDS[s].name] / KINDS[s].rate for s in rule.model.symbols}
    name = max(excess, key=excess.__getitem__)
    return (
        f"training diverged in epoch {epoch + 1}. Lower the rate of {name}, now {rates[name]:.3g}: "
        f'model.using(rate={{"{name}": {rates[name] / 4:.2g}}})'
    )
