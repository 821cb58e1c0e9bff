"""Starting values for a sum of terms, and the loop over epochs."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from bkit.core.stages import Chain
from bkit.core.task import Task
from bkit.models.additive import defaults, groups, layout
from bkit.models.additive.formula import BY_NAME, Formula
from bkit.models.additive.kernel.arguments import Rate
from bkit.models.additive.kernel.sweep import SVD, shuffle
from bkit.models.additive.parameters import NO_FLOATS, Parameters
from bkit.models.additive.symbols import SYMBOLS
from bkit.models.additive.threads import Replicas
from bkit.models.similarity.measures import nearest
from bkit.ratings.calendar import Calendar
from bkit.ratings.encoding import Data
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, rms

P = TypeVar("P", bound=Parameters)
INTERLEAVED = 16  # users
NEARNESS = np.append(np.exp(-0.5 * np.arange(40)), 0).astype(np.float32)


def train(model: Formula, task: Task, parent: Chain, kind: type[P]) -> P:
    """The model's parameters, as an instance of `kind`."""
    # Models of different sizes share their first factors and their order of visits, so that
    # chance plays less part in the differences between them.
    data, (starts, visits) = task.data, task.rng().spawn(2)
    rule = _blank(kind, model, parent, None)
    if f := model.option("factors"):
        rated = np.flatnonzero(data.item_support)  # nothing will be learnt about the others
        size = rule.settings["spread"] / f**0.5
        rule.values["q"][rated, :f] = size * starts.standard_normal((f, len(rated)), np.float32).T
    if "height" in rule.values:
        rule.values["height"][:] = 4  # so that the sigmoid starts with slope 1
    if "w" in rule.values:
        rule = _with_neighbours(rule, parent.residuals, task.cores)
    if len(rule.a_uj) and model.option("compact") is None:
        logging.getLogger("bkit").warning("%r keeps its per-day factors in compact form", model)
    threads = layout.threads(model, data, task.threads)
    checks.memory(layout.copies(model, data, threads), f"{threads} threads", "Use fewer.")
    return _descend(rule, model.symbols, parent.residuals, visits, threads)


def fold_in(host: P, guest: Chain) -> P:
    """Learn one more user's parameters with every film's held still."""
    blank = _blank(type(host), host.model, guest, host)
    own = [symbol for symbol in host.values if _is_users(symbol)]
    return _descend(blank, own, guest.residuals, np.random.default_rng(0), 1)


def fixed_biases(data: Data, values: Floats, b_i: Floats | None = None) -> tuple[Floats, Floats]:
    """(b_u, b_i) as shrunk averages of `values`."""
    if b_i is None:
        b_i = (data.total("i", values) / (25 + data.item_support)).astype(np.float32)
    b_u = data.total("u", values - b_i[data.i]) / (10 + data.user_support)
    return b_u.astype(np.float32), b_i


def _is_users(symbol: str) -> bool:
    return SYMBOLS[symbol].owner in ("user", "day", "group")


def _blank(kind: type[P], model: Formula, parent: Chain, host: P | None) -> P:
    """Zeros to start from; for a guest, all that concerns films is the host's."""
    data, calendar, n_days, busiest = parent.data, None, 0, 1
    if model.needs_dates:
        calendar = Calendar.of(data, host.calendar if host else None)
        n_days, busiest = len(calendar.keys), int(calendar.frequency.max())
    values = {
        s: host.values[s] if host and not _is_users(s) else layout.zeros(*shape)
        for s, shape in layout.shapes(model, data, n_days, busiest).items()
    }
    a_uj = layout.zeros(len(data) if layout.is_compact(model, n_days) else 0)
    if any(term.fixed for term in model.terms):
        b_i = host.values["b_i"] if host else None
        values["b_u"], values["b_i"] = fixed_biases(data, parent.residuals, b_i)
    res = b_j = NO_FLOATS
    if "w" in values or "x" in values:
        res = data.r - np.float32(parent.mean)
        b_u, b_j = fixed_biases(data, res, host.b_j if host else None)
        res -= b_u[data.u]
        res -= b_j[data.i]
    tables = tuple(groups.found_in(keys, data) for keys in model.group_keys)
    if tables:
        tables, values["b_g"] = _group_biases(tables, host)
    if host:
        own = {"data": data, "calendar": calendar, "a_uj": a_uj, "res": res, "groups": tables}
        return replace(host, values=values, **own)  # type: ignore[arg-type]
    settings, nearest = model.settings(len(data)), np.empty((0, 0), np.uint32)
    if len(a_uj):
        settings["rate"]["factor_day"] *= defaults.COMPACT
    fixed = res, b_j, tables, nearest, NEARNESS
    return kind(model, settings, data, calendar, values, a_uj, *fixed, history=NO_FLOATS)


def _group_biases(tables: Any, host: Parameters | None) -> tuple[Any, Floats]:
    """A guest learns the groups that are by user. The rest are the host's, and held still."""
    tables, b_g = list(tables), [layout.zeros(len(table)) for table in tables]
    for n, span in enumerate(groups.spans(host.groups) if host else ()):
        if host and "user" not in tables[n]:
            tables[n] = host.groups[n].with_columns(ratings=pl.lit(np.inf))
            b_g[n] = host.values["b_g"][span]
    return tuple(tables), np.concatenate(b_g)


def _with_neighbours(rule: P, targets: Floats, threads: int) -> P:
    """Choose each film's neighbours, and start w_ij in proportion to their similarity."""
    model, data, w = rule.model, rule.data, rule.values["w"]
    similarity = model.option("similarity")
    share = defaults.BESIDE_FACTORS if "q" in model.symbols else 1
    prior = model.option("prior", defaults.PRIOR * share)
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


def _descend(rule: P, learnt: list[str], targets: Floats, rng: Any, threads: int) -> P:
    """Stochastic gradient descent on the symbols `learnt`."""
    data, settings, history = rule.data, rule.settings, []
    start = data.start
    if SVD.issuperset(rule.values):
        # One user's steps must wait for each other. Shuffling a few users' ratings together, under
        # the first of them, lets the processor work on several steps at once.
        firsts = -(-np.arange(len(start)) // INTERLEAVED) * INTERLEAVED
        start = start[np.minimum(firsts, len(start) - 1)]
    visits = rule.visits(data, targets, start, np.arange(len(data), dtype=np.int32))
    shuffle(start, visits.order, int(rng.integers(2**63)))  # again each epoch gains nothing
    users = np.flatnonzero(np.diff(start)).astype(np.uint32)
    learner = Replicas(rule, threads) if threads > 1 else rule
    first = {s: [np.float32(settings[x][SYMBOLS[s].name]) for x in BY_NAME] for s in rule.values}
    epochs, anneal = settings["epochs"], settings["anneal"]
    limit = 3 * max(rms(targets), 1)
    for epoch in parallel.progress(range(epochs), "training"):
        pace = np.float32(1 - epoch / epochs if anneal is None else anneal**epoch)
        rates = {s: Rate(pace * g * (s in learnt), lam, k) for s, (g, lam, k) in first.items()}
        rng.shuffle(users)
        history.append(np.sqrt(learner.sweep(users, visits, rates, threads) / len(data)))
        if not history[-1] < limit:
            raise FloatingPointError(_diverged(rule, epoch))
    if not all(np.isfinite(rule.values[s].sum()) for s in learnt):  # the last steps leave no error
        raise FloatingPointError(_diverged(rule, epochs - 1))
    return rule.but(history=np.array(history))


def _diverged(rule: Parameters, epoch: int) -> str:
    """Blame the rate that is furthest above its default."""
    rates = rule.settings["rate"]
    excess = {SYMBOLS[s].name: rates[SYMBOLS[s].name] / SYMBOLS[s].rate for s in rule.values}
    name = max(excess, key=excess.__getitem__)
    return (
        f"training diverged in epoch {epoch + 1}. Lower the rate of {name}, now {rates[name]:.3g}: "
        f'model.using(rate={{"{name}": {rates[name] / 4:.2g}}})'
    )
