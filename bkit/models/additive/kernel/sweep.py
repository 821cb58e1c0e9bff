"""The loop that takes the rule over the ratings, user by user, and what makes it fast."""

from collections.abc import Collection
from functools import cache, partial
from typing import Any

import numpy as np

from bkit.models.additive.kernel import implicit, neighbourhood, rule
from bkit.models.additive.kernel.arguments import Known, Row, Scratch, Visits
from bkit.models.additive.kernel.descent import ONE, ZERO, get, index, kept, normaliser
from bkit.models.additive.symbols import SYMBOLS
from bkit.support.arrays import Floats, Ints
from bkit.support.jit import inlined, kernel
from bkit.support.simd import LANES, fetch, only

SVD = {"b_u", "b_i", "p", "q"}
FILMS = {"x", "w", "c", "d", "height"}
TIME = {symbol for symbol, facts in SYMBOLS.items() if facts.time} - FILMS


def sweep_for(symbols: Collection[str], width: int) -> Any:
    """`sweep`, compiled without the groups of symbols that a model does not use."""
    if SVD.issuperset(symbols):
        return _compiled(_bits(SVD), width // LANES if width <= 64 else 0)
    groups = TIME, FILMS, SYMBOLS.keys() - SVD - TIME - FILMS - {"y"}
    return _compiled(_bits(SVD.union("y", *(g for g in groups if not g.isdisjoint(symbols)))), 0)


def _bits(symbols: set[str]) -> int:
    return sum(1 << n for n, symbol in enumerate(SYMBOLS) if symbol in symbols)


@cache
def _compiled(present: int, blocks: int) -> Any:
    """`blocks`, unless 0, fixes the vectors' length, so that the loops over it unroll."""

    @partial(kernel, _nrt=False)
    def sweep(users: Ints, v: Visits, known: Known, symbols: Any, a_uj: Floats, rates: Any,
              learn: bool, scratch: Scratch) -> float:  # fmt: skip
        """Visit the rows of `users`. Return the sum of squared errors when learning."""
        m, squares = only(symbols, present), 0.0
        compact, marked = len(m.p_ut) > 0 and len(a_uj) > 0, len(m.w) > 0 or len(m.x) > 0
        for turn, u in enumerate(users):
            _fetch_user(users[min(turn + 1, len(users) - 1)], v, known, a_uj)
            implicit.form(m, u, known, scratch)
            if compact:
                implicit.form_days(m, u, known, a_uj)
            if marked:
                neighbourhood.mark(u, known, scratch)
            first_day = known.day_start[u] if compact else 0

            for place in range(v.start[u], v.start[u + 1]):
                _fetch_neighbours(place, m, v, known)
                n = index(v.order[index(place)])
                row = _row(n, m, v, known, scratch, first_day, blocks or m.q.shape[1] // LANES)
                near = neighbourhood.candidates(m, row, known, scratch)
                sums = neighbourhood.predict(m, near, scratch)
                r = rule.predict(m, row, sums.value if len(m.w) else -ZERO, scratch)
                if not learn:
                    v.r[n] = r
                    if len(scratch.share):
                        implicit.share_out(m, u, row.i, known, scratch.share)
                    continue

                e = v.r[n] - r
                squares += e * e
                rule.step(m, row, e, rates, scratch)
                if len(m.w):
                    neighbourhood.step(m, row, e, near, sums, rates, known)
                if compact:  # a_uj is visited once a day, so it takes the whole day's decay
                    decay = kept(rates.p_ut, row.per_day) ** (ONE / row.per_day)
                    a_uj[n] = decay * a_uj[n] + rates.p_ut.gamma * e

            if learn:
                implicit.hand_back(m, u, known, rates, scratch)
            if marked:
                neighbourhood.unmark(u, known, scratch)
        return squares

    return sweep


@inlined
def _row(n: int, m: Any, v: Visits, known: Known, scratch: Scratch, first_day: int,
         blocks: int) -> Row:  # fmt: skip
    u, i, date = index(v.u[n]), index(v.i[n]), index(get(v.date, n))
    day = index(get(v.day, date))
    groups = slice(v.group_start[n], v.group_start[n + 1]) if len(m.b_g) else slice(0, 0)
    own = normaliser(implicit.sizes(known, u)[0]) * scratch.seen[i].res if len(m.x) else ZERO
    return Row(
        u=u,
        i=i,
        t=v.t[n],
        day=day,
        day_vector=index(day - first_day),
        dev=get(v.dev, date),
        bin=index(get(v.bin, date)),
        f=index(get(v.f, date)),
        groups=v.group[groups],
        weights=v.weight[groups],
        own=own,
        per_user=known.per_user[u],
        per_item=known.per_item[i],
        per_day=get(known.per_day, day),
        per_group=known.per_group,
        blocks=blocks,
    )


@inlined
def _fetch_user(u: int, v: Visits, known: Known, a_uj: Floats) -> None:
    """Users and films come in a random order, so the processor cannot guess what it will need."""
    rows = slice(v.start[u], v.start[u + 1])
    fetch(v.order[rows])
    fetch(v.u[rows])
    fetch(v.i[rows])
    fetch(v.date[rows])
    fetch(v.r[rows])
    fetch(known.day[rows])
    fetch(a_uj[rows])


@inlined
def _fetch_neighbours(place: int, m: Any, v: Visits, known: Known) -> None:
    """Those of the next row's film."""
    if len(m.w) and len(known.nearest):
        i = v.i[v.order[min(place + 1, len(v.order) - 1)]]
        fetch(known.nearest[i])
        fetch(m.w[i])
        fetch(m.c[i])
        if len(m.d):
            fetch(m.d[i])


@kernel
def shuffle(start: Ints, order: Ints, seed: int) -> None:
    """Shuffle each user's stretch of `order` (Fisher-Yates, with Knuth's 64-bit generator)."""
    state = np.uint64(seed)
    for u in range(len(start) - 1):
        rows = order[start[u] : start[u + 1]]
        for k in range(1, len(rows)):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = (state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32)
            rows[k], rows[other] = rows[other], rows[k]
