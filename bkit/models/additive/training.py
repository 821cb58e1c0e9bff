"""The loop over epochs."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bkit.core.stages import Chain
from bkit.core.task import Task
from bkit.core.validation import Validation
from bkit.models.additive import layout, starts
from bkit.models.additive.formula import BY_NAME, Formula
from bkit.models.additive.kernel.arguments import Rate
from bkit.models.additive.kernel.sweep import SVD, shuffle
from bkit.models.additive.starts import P
from bkit.models.additive.symbols import SYMBOLS
from bkit.models.additive.threads import Replicas
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, rms

ATTEMPTS = 8
INTERLEAVED = 16  # users


def train(model: Formula, task: Task, parent: Chain, kind: type[P]) -> P:
    """The model's parameters, as an instance of `kind`."""
    threads = layout.threads(model, task.data, task.threads)
    if threads > 1:
        checks.memory(layout.copies(model, task.data, threads), f"{threads} threads", "Use fewer.")
    start = partial(starts.first, kind, model, task, parent)
    stops = task.validation and partial(_validated, task.validation, parent)
    rule = _converged(
        start, model.symbols, parent.residuals, lambda: task.rng().spawn(2)[1], threads, stops
    )
    if len(rule.a_uj) and model.option("compact") is None:
        logging.getLogger("bkit").warning("%r keeps its per-day factors in compact form", model)
    return rule


def fold_in(host: P, guest: Chain) -> P:
    """Learn one more user's parameters with every film's held still."""
    own = [symbol for symbol in host.values if starts.is_users(symbol)]
    start = partial(starts.blank, type(host), host.model, guest, host)
    return _converged(start, own, guest.residuals, lambda: np.random.default_rng(0), 1)


def _validated(validation: Validation, parent: Chain, rule: Any, history: list[float]) -> bool:
    """Hand over a copy, as training goes on in the rule's own arrays."""
    values = {symbol: layout.zeros(*x.shape) for symbol, x in rule.values.items()}
    for symbol, x in values.items():
        x[:] = rule.values[symbol]
    copy = rule.but(values=values, a_uj=rule.a_uj.copy(), history=np.array(history))
    return validation.stops(parent.then(copy), len(history), history[-1])


def _converged(
    start: Callable[[], P],
    learnt: list[str],
    targets: Floats,
    rng: Any,
    threads: int,
    stops: Any = None,
) -> P:
    """Should rates no higher than the defaults diverge, start again with half of them."""
    for attempt in range(ATTEMPTS):
        rule = start()
        rates = {name: rate / 2**attempt for name, rate in rule.settings["rate"].items()}
        rule = replace(rule, settings=rule.settings | {"rate": rates})
        if trained := _descend(rule, learnt, targets, rng(), threads, stops):
            return trained
        if (rule.model.rate_scale or 1) > 1:
            raise FloatingPointError("training diverged. Lower the rate_scale, to 1 if need be")
        usual = replace(rule.model, rate=()).settings(len(rule.data))["rate"]
        if high := {name: usual[name] for name, rate in rule.model.rate if rate > usual[name]}:
            lower = ", ".join(f'"{name}": {0.9 * rate:.2g}' for name, rate in high.items())
            raise FloatingPointError(
                f"training diverged. Lower the rate of {', '.join(high)}: "
                f"model.using(rate={{{lower}}})"
            )
    raise FloatingPointError(
        "training diverged at every rate. Are a few ratings far off the scale?"
    )


def _descend(
    rule: P, learnt: list[str], targets: Floats, rng: Any, threads: int, stops: Any
) -> P | None:
    """Stochastic gradient descent on the symbols `learnt`. None if it diverges."""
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
    epochs, limit = settings["epochs"], 3 * max(rms(targets), 1)
    for epoch in parallel.progress(range(epochs), "training"):
        pace = {s: np.float32(rule.model.pace(s, epoch, epochs) * (s in learnt)) for s in first}
        rates = {s: Rate(pace[s] * g, lam, k) for s, (g, lam, k) in first.items()}
        rng.shuffle(users)
        history.append(np.sqrt(learner.sweep(users, visits, rates, threads) / len(data)))
        if not history[-1] < limit:
            return None
        if stops and stops(rule, history):
            break
    if not all(np.isfinite(rule.values[s].sum()) for s in learnt):  # the last steps leave no error
        return None
    return rule.but(history=np.array(history))
