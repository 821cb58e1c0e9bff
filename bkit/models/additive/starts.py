"""The values from which a sum of terms starts to learn."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from bkit.core.stages import Chain
from bkit.core.task import Task
from bkit.models.additive import defaults, groups, layout, papers
from bkit.models.additive.formula import Formula
from bkit.models.additive.parameters import NO_FLOATS, Parameters
from bkit.models.additive.symbols import SYMBOLS
from bkit.models.similarity.nearest import nearest
from bkit.ratings.calendar import Calendar
from bkit.ratings.encoding import Data
from bkit.support import parallel
from bkit.support.arrays import Floats, Ints, digest
from bkit.support.lazy import Recent

P = TypeVar("P", bound=Parameters)
NEARNESS = np.append(np.exp(-0.5 * np.arange(40)), 0).astype(np.float32)
_SEARCHED = Recent[tuple[Ints, Floats]]()  # models that differ in other terms share the search


def first(kind: type[P], model: Formula, task: Task, parent: Chain) -> P:
    """Random vectors for the films, weights from their similarity, and 0 for all else."""
    rule, rng = blank(kind, model, parent, None), task.rng().spawn(1)[0]
    if f := model.option("factors"):
        # Models of different sizes share their first factors, so that chance plays less part in
        # the differences between them.
        rated = np.flatnonzero(task.data.item_support)  # nothing will be learnt about the others
        size = rule.settings["spread"] / f**0.5
        rule.values["q"][rated, :f] = size * rng.standard_normal((f, len(rated)), np.float32).T
    if "height" in rule.values:
        rule.values["height"][:] = 4  # so that the sigmoid starts with slope 1
    return _with_neighbours(rule, parent.residuals, task.cores) if "w" in rule.values else rule


def fixed_biases(data: Data, values: Floats, b_i: Floats | None = None) -> tuple[Floats, Floats]:
    """(b_u, b_i) as shrunk averages of `values`."""
    if b_i is None:
        b_i = (data.total("i", values) / (25 + data.item_support)).astype(np.float32)
    b_u = data.total("u", values - b_i[data.i]) / (10 + data.user_support)
    return b_u.astype(np.float32), b_i


def is_users(symbol: str) -> bool:
    return SYMBOLS[symbol].owner in ("user", "day", "group")


def blank(kind: type[P], model: Formula, parent: Chain, host: P | None) -> P:
    """Zeros to start from; for a guest, all that concerns films is the host's."""
    data, calendar, n_days, busiest = parent.data, None, 0, 1
    if model.needs_dates:
        earlier = host.calendar if host else None
        calendar = Calendar.of(data, earlier)
        n_days, busiest = len(calendar.keys), int((earlier or calendar).frequency.max())
    values = {
        s: host.values[s] if host and not is_users(s) else layout.zeros(*shape)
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
    settings = _settings(model, data, calendar, bool(len(a_uj)))
    nearest = np.empty((0, 0), np.uint32)
    fixed = res, b_j, tables, nearest, NEARNESS
    return kind(model, settings, data, calendar, values, a_uj, *fixed, history=NO_FLOATS)


def _settings(
    model: Formula, data: Data, calendar: Calendar | None, compact: bool
) -> dict[str, Any]:
    """The model's settings, as they apply to these ratings."""
    stars = 4 * data.unit / (data.high - data.low or 1)  # any scale is read as 1 to 5
    turn = float(np.square(data.user_support).sum() / len(data))
    units = papers.Units(stars, calendar.dev_unit if calendar else 1, turn)
    settings = model.settings(len(data), units)
    weight = defaults.tail_weight(data.r)
    for name in settings["rate"].keys() - {"user_bias", "item_bias"}:
        settings["rate"][name] /= weight
        settings["penalty"][name] *= weight
        settings["shrinkage"][name] *= weight
    if "w" in model.symbols:  # it is multiplied by such a rating too
        settings["rate"]["neighbour_rating"] /= weight
    if compact:
        settings["rate"]["factor_day"] *= defaults.COMPACT
    return settings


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
    usual = defaults.PRIOR * share / defaults.tail_weight(data.r) ** 2
    printed = model.published and "w" in papers.recipe(model.symbols)[0]
    prior = model.option("prior", 0 if printed else usual)
    if k := layout.neighbours(model, data):
        search = partial(nearest, data, rule.res, similarity, k, threads)
        index, w[:] = _SEARCHED.get(data, (similarity, k, digest(rule.res)), 8 * w.size, search)
        index = np.where(index < 0, data.n_items - 1, index)  # nobody has rated the stranger
        rule = replace(rule, nearest=index.view(np.uint32))
    elif prior:
        table = similarity.of(data, rule.res)

        def fill(low: int, high: int) -> None:
            w[low:high] = table.rows(np.arange(low, high)).clip(0)

        parallel.in_pieces(fill, table.sparse.blocks(), threads)
    if prior and (totals := w.sum(axis=1)).any():
        w /= (totals + np.median(totals[totals > 0]))[:, None]  # as a kNN divides by its total
        w *= 0.01 / w.max()  # small enough for the sigmoid to be a straight line
        term = rule.only({"w", "c", "height"}).added(data, threads)
        b_u, b_i = fixed_biases(data, targets)
        left = targets - b_u[data.u] - b_i[data.i]
        prior *= max((term * left).sum(dtype=float), 0) / (np.square(term).sum(dtype=float) or 1)
    w *= prior
    return rule
