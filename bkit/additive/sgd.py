"""The one kernel of section 2: it predicts, and when asked takes a gradient step, user by user.

Every parameter x moves by x += gamma * (e * d(prediction)/dx - (lam + kappa / n) * x), where e is
the error and n counts the ratings of the user, item or day that x belongs to.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bkit.arrays import OPTIONS, Floats, Ints

f32 = np.float32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
LANES = 16  # factor vectors are padded with zeros to a multiple of this
PAIR, RATED = 1, 2  # how a film belongs to N(u)
NEARNESS = np.append(np.exp(-0.5 * np.arange(40)), 0).astype(f32)  # exp(-|t - t_uj| / 2)

# Nothing below allocates, so numba's reference counting is switched off.
compiled = numba.njit(cache=True, _nrt=False, **OPTIONS)
inlined = numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **OPTIONS)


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
    per_item: Floats
    nearest: Ints  # each film's k neighbours; empty for all


class Visits(NamedTuple):
    """Rows to predict. Those of user u are order[start[u]:start[u + 1]]."""

    start: Ints
    order: Ints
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
    kind: Ints  # by film: 0, PAIR or RATED
    res: Floats
    t: Ints
    slots: Ints  # the neighbours found: their columns in w, c and d
    films: Ints
    share: Floats  # when explaining: each film's part in the prediction


class Steps(NamedTuple):
    gamma: Symbols
    lam: Symbols
    kappa: Symbols
    users: bool  # learn the users' parameters?
    items: bool


# numba's own vectoriser needs vectors of 64 factors or more to pay off. These two use whole
# registers from the first 16, on any processor.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _registers(context: Any, builder: Any, types: Any, rows: Any) -> tuple[Any, list[Any]]:
    arrays = [context.make_array(t)(context, builder, r) for t, r in zip(types, rows, strict=True)]
    n = builder.udiv(arrays[0].nitems, arrays[0].nitems.type(LANES))
    return n, [builder.bitcast(array.data, _VECTOR.as_pointer()) for array in arrays]


def _rolled(builder: Any) -> None:
    """Tell LLVM not to unroll the loop just closed: it runs too few times to gain."""
    module, latch = builder.module, builder.function.blocks[-1]
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [hint], str(len(module.metadata)))
    loop.operands = (loop, hint)
    for block in builder.function.blocks:
        if block.name.startswith("for.body") and block.is_terminated:
            latch = block
    latch.terminator.set_metadata("llvm.loop", loop)


@intrinsic
def dot(_: Any, x: Any, y: Any) -> Any:
    """x . y"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n, rows = _registers(context, builder, signature.args, args)
        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, n) as loop:
            x, y = (builder.load(builder.gep(row, [loop.index]), align=4) for row in rows)
            product = builder.fmul(x, y, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        _rolled(builder)
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add = cgutils.get_or_insert_function(builder.module, kind, "llvm.vector.reduce.fadd.v16f32")
        return builder.call(add, [ir.FloatType()(-0.0), builder.load(total)], fastmath=["reassoc"])

    return numba.float32(x, y), generate


@intrinsic
def mix(_: Any, out: Any, a: Any, x: Any, b: Any, y: Any) -> Any:
    """out = a x + b y"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n, rows = _registers(context, builder, signature.args[::2], args[::2])
        first, lanes = ir.IntType(32)(0), ir.VectorType(ir.IntType(32), LANES)(None)
        ones = (builder.insert_element(_VECTOR(None), scalar, first) for scalar in args[1::2])
        a, b = (builder.shuffle_vector(one, one, lanes) for one in ones)
        with cgutils.for_range(builder, n) as loop:
            out, x, y = (builder.gep(row, [loop.index]) for row in rows)
            ax = builder.fmul(a, builder.load(x, align=4))
            by = builder.fmul(b, builder.load(y, align=4), flags=["contract"])
            builder.store(builder.fadd(ax, by, flags=["contract"]), out, align=4)
        _rolled(builder)

    return numba.void(out, numba.float32, x, numba.float32, y), generate


@inlined
def add(x: Floats, b: Any, y: Floats) -> None:
    mix(x, ONE, x, b, y)


@inlined
def kept(gamma: Any, lam: Any, kappa: Any, per_n: Any) -> Any:
    """The share of a parameter that one step of its penalty leaves."""
    return max(ONE - gamma * (lam + kappa * per_n), ZERO)


@inlined
def root(n: Any) -> Any:
    """n^-1/2, so that an empty sum adds 0."""
    return ONE / np.sqrt(max(f32(n), ONE))


@inlined
def film_of(past: Past, u: int, k: int) -> int:
    """The k-th film of N(u): first those of R(u), then the pairs."""
    n = past.start[u + 1] - past.start[u]
    return past.j[past.start[u] + k] if k < n else past.pair_j[past.pair_start[u] + k - n]


@inlined
def find_neighbours(u: int, i: int, n_seen: int, past: Past, desk: Desk) -> int:
    """List N^k(i; u), without i itself, and return its size."""
    found = np.uint64(0)  # unsigned and branch-free: this is the integrated model's hot loop
    if past.nearest.size:
        nearest = past.nearest[i]
        for slot in range(np.uint64(len(nearest))):
            desk.slots[found] = slot
            found += np.uint64(desk.kind[nearest[slot]] != 0)
        for k in range(found):
            desk.films[k] = nearest[desk.slots[k]]
    else:
        for k in range(n_seen):
            j = film_of(past, u, k)
            desk.slots[found] = desk.films[found] = j
            found += np.uint64(j != i)
    return np.int64(found)


@inlined
def nearness(t: int, j: int, desk: Desk) -> Any:
    return NEARNESS[min(abs(t - desk.t[j]), len(NEARNESS) - 1)] * f32(desk.kind[j] == RATED)


@inlined
def neighbourhood(i: int, t: int, found: int, m: Symbols, desk: Desk) -> tuple[Any, ...]:
    """Section 2.2's sums, then the slopes that w, c, d and the sigmoid's height learn along."""
    w, c = m.w[i], m.c[i]
    sum_w, sum_c, sum_d, squares, rated = ZERO, ZERO, ZERO, ZERO, 0
    for k in range(found):
        j, slot = desk.films[k], desk.slots[k]
        sum_w += desk.res[j] * w[slot]
        sum_c += c[slot]
        rated += desk.kind[j] == RATED
    if m.d.size:
        for k in range(found):
            near = nearness(t, desk.films[k], desk)
            sum_d += near * m.d[i, desk.slots[k]]
            squares += near * near
    by_r, by_n, sigma, slope = root(rated), root(found), ZERO, ONE
    value = by_r * sum_w + by_n * sum_c
    weight_r, weight_n = by_r, by_n
    if m.height.size:
        sigma = ONE / (ONE + np.exp(-sum_w - sum_c)) - HALF
        value, slope = m.height[0] * sigma, m.height[0] * (HALF + sigma) * (HALF - sigma)
        weight_r = weight_n = value / (sum_w + sum_c) if sum_w + sum_c else ZERO
    if desk.share.size:
        for k in range(found):
            j, slot = desk.films[k], desk.slots[k]
            desk.share[j] += weight_r * desk.res[j] * w[slot] + weight_n * c[slot]
            desk.share[j] += nearness(t, j, desk) * m.d[i, slot] if m.d.size else ZERO
    # The report leaves the sigmoid's and d's sums unnormalised. Their steps are normalised all
    # the same, or one long session would throw them far off.
    return value + sum_d, slope * by_r, slope * by_n, root(squares), sigma


@compiled
def sweep(users: Ints, v: Visits, past: Past, m: Symbols, compact: Floats, steps: Steps,
          desk: Desk) -> float:  # fmt: skip
    """Visit the rows of `users`. Return the sum of squared errors when learning."""
    g, lam, kappa = steps.gamma, steps.lam, steps.kappa
    z, Y, X, Y0, X0, Q = (desk.vectors[0], desk.vectors[1], desk.vectors[2], desk.vectors[3],
                          desk.vectors[4], desk.vectors[5])  # fmt: skip
    total = 0.0
    for u in users:
        first, n_rated = past.start[u], past.start[u + 1] - past.start[u]
        n_seen = n_rated + past.pair_start[u + 1] - past.pair_start[u]
        by_r, by_n, per_u, spread = root(n_rated), root(n_seen), ONE / f32(max(n_rated, 1)), ZERO

        # The sums over the user's films are formed once, not once per rating.
        if m.w.size or m.x.size:
            for k in range(n_seen):
                j = film_of(past, u, k)
                desk.kind[j] = RATED if k < n_rated else PAIR
                if k < n_rated:
                    desk.res[j], desk.t[j] = past.res[first + k], past.t[first + k]
        if m.y.size:
            mix(Y, ZERO, Y, ZERO, Y)
            for k in range(n_seen):
                add(Y, by_n, m.y[film_of(past, u, k)])
            mix(Y0, ONE, Y, ZERO, Y)
        if m.x.size:
            mix(X, ZERO, X, ZERO, X)
            for n in range(first, first + n_rated):
                add(X, by_r * past.res[n], m.x[past.j[n]])
                spread += per_u * past.res[n] * past.res[n]
            mix(X0, ONE, X, ZERO, X)
        p_ut, day0 = m.p_ut, 0
        if compact.size:  # p_ut = sum of a_uj q_j over that day's films
            p_ut, day0 = desk.days, past.day_start[u]
            for day in range(past.day_start[u + 1] - day0):
                mix(p_ut[day], ZERO, z, ZERO, z)
            for n in range(first, first + n_rated):
                add(p_ut[past.day[n] - day0], compact[n], m.q[past.j[n]])

        for place in range(v.start[u], v.start[u + 1]):
            n = v.order[place]
            i, dev, day, bin, level = v.i[n], ZERO, -1, 0, 0
            if v.moment.size:
                s = v.moment[n]
                dev, day, bin, level = v.dev[s], v.day[s], v.bin[s], v.level[s]

            # The prediction rule.
            r, taste, found = ZERO, Y, 0
            along_w = along_c = along_d = sigma = ZERO
            if m.b_i.size:
                r += m.b_i[i]
            if m.b_it.size:
                r += m.b_it[i, bin]
            if m.b_if.size:
                r += m.b_if[i, level]
            if m.b_u.size:
                r += m.b_u[u]
            if m.alpha_u.size:
                r += m.alpha_u[u] * dev
            if m.b_ut.size and day >= 0:
                r += m.b_ut[day]
            if m.w.size:
                found = find_neighbours(u, i, n_seen, past, desk)
                value, along_w, along_c, along_d, sigma = neighbourhood(i, v.t[n], found, m, desk)
                r += value
            if m.q.size:
                if m.p.size:
                    taste = m.p[u]
                if m.p.size and m.y.size:
                    mix(z, ONE, taste, ONE, Y)
                    taste = z
                if m.x.size:
                    mix(z, ONE, taste, ONE, X)
                    add(z, -by_r * desk.res[i], m.x[i])  # a rating must not predict itself
                    taste = z
                if m.a.size:
                    mix(z, ONE, taste, dev, m.a[u])
                    taste = z
                if p_ut.size and day >= 0:
                    mix(z, ONE, taste, ONE, p_ut[day - day0])
                    taste = z
                r += dot(m.q[i], taste)
                for k in range(n_seen if desk.share.size else 0):
                    j = film_of(past, u, k)
                    desk.share[j] += by_n * dot(m.q[i], m.y[j]) if m.y.size else ZERO
                    if m.x.size and j != i:
                        desk.share[j] += by_r * desk.res[j] * dot(m.q[i], m.x[j])
            if not steps.users:
                v.r[n] = r
                continue

            # The gradient step.
            e = v.r[n] - r
            total += e * e
            per_i, per_day = past.per_item[i], past.per_day[day] if day >= 0 else ONE
            if m.q.size:
                mix(Q, ONE, m.q[i], ZERO, Q)  # the others step along q_i as it was
                if steps.items:
                    mix(m.q[i], kept(g.q, lam.q, kappa.q, per_i), Q, g.q * e, taste)
                if m.p.size:
                    mix(m.p[u], kept(g.p, lam.p, kappa.p, per_u), m.p[u], g.p * e, Q)
                if m.a.size:
                    mix(m.a[u], kept(g.a, lam.a, kappa.a, per_u), m.a[u], g.a * e * dev, Q)
                if p_ut.size:
                    keep, today = kept(g.p_ut, lam.p_ut, kappa.p_ut, per_day), p_ut[day - day0]
                    mix(today, keep, today, g.p_ut * e, Q)
                    if compact.size:  # the whole day's decay at once, since it is visited once
                        compact[n] = compact[n] * keep ** (ONE / per_day) + g.p_ut * e
                if m.y.size and steps.items:
                    mix(Y, ONE - g.y * lam.y, Y, g.y * e, Q)
                if m.x.size and steps.items:
                    mix(X, ONE - g.x * lam.x, X, g.x * e * spread, Q)
                    add(m.x[i], -g.x * e * by_r * desk.res[i], Q)
            if m.b_u.size:
                m.b_u[u] = kept(g.b_u, lam.b_u, kappa.b_u, per_u) * m.b_u[u] + g.b_u * e
            if m.alpha_u.size:
                keep = kept(g.alpha_u, lam.alpha_u, kappa.alpha_u, per_u)
                m.alpha_u[u] = keep * m.alpha_u[u] + g.alpha_u * e * dev
            if m.b_ut.size:
                m.b_ut[day] = kept(g.b_ut, lam.b_ut, kappa.b_ut, per_day) * m.b_ut[day] + g.b_ut * e
            if not steps.items:
                continue
            if m.b_i.size:
                m.b_i[i] = kept(g.b_i, lam.b_i, kappa.b_i, per_i) * m.b_i[i] + g.b_i * e
            if m.b_it.size:
                keep = kept(g.b_it, lam.b_it, kappa.b_it, per_i)
                m.b_it[i, bin] = keep * m.b_it[i, bin] + g.b_it * e
            if m.b_if.size:
                keep = kept(g.b_if, lam.b_if, kappa.b_if, per_i)
                m.b_if[i, level] = keep * m.b_if[i, level] + g.b_if * e
            if m.w.size:
                w, keep_w = m.w[i], kept(g.w, lam.w, kappa.w, per_i)
                c, keep_c = m.c[i], kept(g.c, lam.c, kappa.c, per_i)
                for k in range(found):
                    j, slot = desk.films[k], desk.slots[k]
                    if desk.kind[j] == RATED:
                        w[slot] = keep_w * w[slot] + g.w * e * along_w * desk.res[j]
                    c[slot] = keep_c * c[slot] + g.c * e * along_c
                keep = kept(g.d, lam.d, kappa.d, per_i)
                for k in range(found if m.d.size else 0):
                    near, slot = nearness(v.t[n], desk.films[k], desk), desk.slots[k]
                    if near > 0:
                        m.d[i, slot] = keep * m.d[i, slot] + g.d * e * along_d * near
                if m.height.size:
                    m.height[0] += g.height * (e * sigma - lam.height * m.height[0])

        # Hand each y_j and x_j its part in how their sum moved. For y this is exactly what
        # stepping every y_j at every rating would give, at a fraction of the cost.
        if m.y.size and steps.items:
            decay = (ONE - g.y * lam.y) ** f32(n_rated)
            add(Y, -decay, Y0)
            for k in range(n_seen):
                j = film_of(past, u, k)
                mix(m.y[j], decay * kept(g.y, ZERO, kappa.y, past.per_item[j]), m.y[j], by_n, Y)
        if m.x.size and steps.items and spread > 0:
            decay = (ONE - g.x * lam.x) ** f32(n_rated)
            add(X, -decay, X0)
            for n in range(first, first + n_rated):
                j = past.j[n]
                keep = decay * kept(g.x, ZERO, kappa.x, past.per_item[j])
                mix(m.x[j], keep, m.x[j], by_r * past.res[n] / spread, X)
        if m.w.size or m.x.size:
            for k in range(n_seen):
                j = film_of(past, u, k)
                desk.kind[j], desk.res[j] = 0, ZERO
    return total


@compiled
def shuffle(start: Ints, order: Ints, seed: int) -> None:
    """Shuffle each user's stretch of `order` (Fisher-Yates, with Knuth's 64-bit generator)."""
    state = np.uint64(seed)
    for u in range(len(start) - 1):
        rows = order[start[u] : start[u + 1]]
        for k in range(1, len(rows)):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = (state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32)
            rows[k], rows[other] = rows[other], rows[k]
