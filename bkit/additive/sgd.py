"""The one kernel of section 2: it predicts, and when asked takes a gradient step, user by user.

Every parameter x moves by x += gamma * (e * d(prediction)/dx - (lam + kappa / n) * x), where e is
the error and n counts the ratings of the user, item or day that x belongs to.
"""

from functools import cache, partial
from typing import Any

import numba
import numpy as np

from bkit.additive.arguments import Desk, Past, Steps, Symbols, Visits
from bkit.additive.lanes import fetch, lanes, total, zero
from bkit.arrays import OPTIONS, Floats, Ints

f32 = np.float32
index: Any = np.uint32  # numba checks a signed index for wrap-around at every use
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
Z, Y, X, Y0, X0 = range(5)  # the rows of Desk.vectors
PAIR, UNSEEN = f32(1e30), f32(-1e30)  # a film's mark, if it is not r_uj - b_uj
NEARNESS = np.append(np.exp(-0.5 * np.arange(40)), 0).astype(f32)  # exp(-|t - t_uj| / 2)

# Nothing below allocates, so numba's reference counting is switched off.
_njit: Any = partial(numba.njit, _nrt=False, **OPTIONS)
compiled, inlined = _njit(cache=True), _njit(forceinline=True, no_cpython_wrapper=True)


@inlined
def add(out: Any, row: int, weight: Any, matrix: Any, j: int) -> None:
    for k in range(out.shape[1]):
        out[row, k] += weight * matrix[j, k]


@inlined
def dot(q: Any, i: int, matrix: Any, j: int) -> Any:
    product = zero()
    for k in range(q.shape[1]):
        product += q[i, k] * matrix[j, k]
    return total(product)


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
    return index(past.j[past.start[u] + k] if k < n else past.pair_j[past.pair_start[u] + k - n])


@inlined
def residual(mark: Any) -> Any:
    return mark if abs(mark) < PAIR else ZERO


@inlined
def line_up(u: int, i: int, n_seen: int, past: Past, m: Symbols, desk: Desk) -> tuple[Any, ...]:
    """Candidate neighbours j, with their marks, w_ij and c_ij in rows that a loop can stream."""
    if past.nearest.size:
        films, w, c = past.nearest[i], m.w[i], m.c[i]
    else:
        films, w, c = desk.films[:n_seen], desk.w[:n_seen], desk.c[:n_seen]
        for k in range(n_seen):
            j = film_of(past, u, k)
            films[k], w[k], c[k] = j, m.w[i, j], m.c[i, j]
    own, desk.mark[i] = desk.mark[i], UNSEEN  # a rating is never its own neighbour
    for k in range(len(films)):
        desk.marks[k] = desk.mark[films[k]]
    desk.mark[i] = own
    return films, desk.marks, w, c


@inlined
def nearness(t: int, t_uj: int, mark: Any) -> Any:
    return NEARNESS[min(abs(t - t_uj), len(NEARNESS) - 1)] if abs(mark) < PAIR else ZERO


@inlined
def neighbourhood(i: int, t: int, line: Any, past: Past, m: Symbols, desk: Desk) -> tuple[Any, ...]:
    """Section 2.2's sums, then the slopes that w, c, d and the sigmoid's height learn along."""
    films, marks, w, c = line
    sum_w = sum_c = sum_d = squares = rated = seen = ZERO
    for k in range(len(films)):
        mark, in_n = marks[k], f32(marks[k] != UNSEEN)
        sum_w += residual(mark) * w[k]
        sum_c += in_n * c[k]
        rated += f32(abs(mark) < PAIR)
        seen += in_n
    by_r, by_n, sigma, slope = root(rated), root(seen), ZERO, ONE
    value, weight_r, weight_n = by_r * sum_w + by_n * sum_c, by_r, by_n
    if m.height.size:
        sigma = ONE / (ONE + np.exp(-sum_w - sum_c)) - HALF
        value, slope = m.height[0] * sigma, m.height[0] * (HALF + sigma) * (HALF - sigma)
        weight_r = weight_n = value / (sum_w + sum_c) if sum_w + sum_c else ZERO
    for k in range(len(films) if m.d.size or desk.share.size else 0):
        j, near = films[k], nearness(t, desk.t[films[k]], marks[k])
        decayed = near * m.d[i, k if past.nearest.size else j] if m.d.size and near else ZERO
        sum_d, squares = sum_d + decayed, squares + near * near
        if desk.share.size and marks[k] != UNSEEN:
            desk.share[j] += weight_r * residual(marks[k]) * w[k] + weight_n * c[k] + decayed
    # The report leaves the sigmoid's and d's sums unnormalised. Their steps are normalised all
    # the same, or one long sitting would throw them far off.
    return value + sum_d, slope * by_r, slope * by_n, root(squares), sigma


@inlined
def step_neighbours(i: int, t: int, e: Any, line: Any, slopes: Any, past: Past, m: Symbols,
                    steps: Steps, desk: Desk) -> None:  # fmt: skip
    (films, marks, w, c), (_, along_w, along_c, along_d, sigma) = line, slopes
    g, lam, kappa, per_i = steps.gamma, steps.lam, steps.kappa, past.per_item[i]
    keep_w, keep_c = kept(g.w, lam.w, kappa.w, per_i), kept(g.c, lam.c, kappa.c, per_i)
    pull_w, pull_c = g.w * e * along_w, g.c * e * along_c
    for k in range(len(films)):
        mark = marks[k]
        in_r, in_n = f32(abs(mark) < PAIR), f32(mark != UNSEEN)
        w[k] += in_r * ((keep_w - ONE) * w[k] + pull_w * residual(mark))
        c[k] += in_n * ((keep_c - ONE) * c[k] + pull_c)
    for k in range(0 if past.nearest.size else len(films)):
        m.w[i, films[k]], m.c[i, films[k]] = w[k], c[k]
    keep_d = kept(g.d, lam.d, kappa.d, per_i)
    for k in range(len(films) if m.d.size else 0):
        near, column = nearness(t, desk.t[films[k]], marks[k]), k if past.nearest.size else films[k]
        if near > 0:
            m.d[i, column] = keep_d * m.d[i, column] + g.d * e * along_d * near
    if m.height.size:
        m.height[0] += g.height * (e * sigma - lam.height * m.height[0])


@cache
def kernel(PLUS: bool, TIME: bool, FILMS: bool, BLOCKS: int) -> Any:
    """`sweep`, compiled without the branches that a simpler model would only have to step over.

    PLUS admits more than plain SVD, TIME the temporal terms, FILMS x_j and the neighbourhood.
    BLOCKS, unless 0, fixes the vectors' length, so that the loops over it unroll.
    """

    @compiled
    def sweep(users: Ints, v: Visits, past: Past, m: Symbols, compact: Floats, steps: Steps,
              desk: Desk) -> float:  # fmt: skip
        """Visit the rows of `users`. Return the sum of squared errors when learning."""
        g, lam, kappa, squares = steps.gamma, steps.lam, steps.kappa, 0.0
        q, p, a, y, x = lanes(m.q), lanes(m.p), lanes(m.a), lanes(m.y), lanes(m.x)
        p_ut, sums = lanes(desk.days if compact.size else m.p_ut), lanes(desk.vectors)
        blocks = range(BLOCKS if BLOCKS else q.shape[1])
        for u in users:
            first, n_rated = past.start[u], past.start[u + 1] - past.start[u]
            n_seen = n_rated + past.pair_start[u + 1] - past.pair_start[u]
            by_r, by_n = root(n_rated), root(n_seen)
            spread, day0 = ZERO, 0
            keep_y, keep_x = ONE - g.y * lam.y, ONE - g.x * lam.x

            # The sums over the user's films are formed once, not once per rating.
            if PLUS:
                for k in blocks:
                    sums[Y, k] = sums[X, k] = zero()
                for n in range(n_seen if y.size else 0):
                    add(sums, Y, by_n, y, film_of(past, u, n))
                for n in range(first, first + n_rated if FILMS and x.size else 0):
                    add(sums, X, by_r * past.res[n], x, past.j[n])
                    spread += past.per_user[u] * past.res[n] * past.res[n]
                for k in blocks:
                    sums[Y0, k], sums[X0, k] = sums[Y, k], sums[X, k]
            if FILMS:
                for n in range(n_seen):
                    desk.mark[film_of(past, u, n)] = PAIR
                for n in range(first, first + n_rated if past.res.size else 0):
                    desk.mark[past.j[n]], desk.t[past.j[n]] = past.res[n], past.t[n]
            if TIME and compact.size:  # p_ut = sum of a_uj q_j over that day's films
                day0 = past.day_start[u]
                for today in range(past.day_start[u + 1] - day0):
                    for k in blocks:
                        p_ut[today, k] = zero()
                for n in range(first, first + n_rated):
                    add(p_ut, past.day[n] - day0, compact[n], q, past.j[n])

            for place in range(v.start[u], v.start[u + 1]):
                n = index(v.order[index(place)])
                i = index(v.i[n])
                if not PLUS:  # with no sums to keep, the rows of several users may be mingled
                    u = index(v.u[n])

                if FILMS and past.nearest.size:  # too large for the cache, so ask early
                    soon = index(v.i[v.order[min(place + 1, len(v.order) - 1)]])
                    fetch(past.nearest[soon])
                    fetch(m.w[soon])
                    fetch(m.c[soon])

                # The prediction rule.
                r = m.b_i[i] if m.b_i.size else ZERO
                if TIME:
                    s = index(v.moment[n])
                    dev, bin, level = v.dev[s], index(v.bin[s]), index(v.level[s])
                    known, day, today = v.day[s] >= 0, index(v.day[s]), index(v.day[s] - day0)
                    r += m.b_it[i, bin] if m.b_it.size else ZERO
                    r += m.b_if[i, level] if m.b_if.size else ZERO
                    r += m.alpha_u[u] * dev if m.alpha_u.size else ZERO
                    r += m.b_ut[day] if m.b_ut.size and known else ZERO
                r += m.b_u[u] if m.b_u.size else ZERO
                if FILMS:
                    own = by_r * residual(desk.mark[i])  # a rating must not predict itself
                    line = line_up(u, i, n_seen if m.w.size else 0, past, m, desk)
                    slopes = neighbourhood(i, v.t[n], line, past, m, desk)
                    r += slopes[0]
                    for j in range(len(desk.share) if q.size else 0):
                        if y.size and desk.mark[j] != UNSEEN:
                            desk.share[j] += by_n * dot(q, i, y, j)
                        if x.size and j != i:
                            desk.share[j] += by_r * residual(desk.mark[j]) * dot(q, i, x, j)
                product = zero()
                for k in blocks:
                    z = p[u, k] if p.size else zero()
                    if PLUS:
                        z += sums[Y, k]
                    if FILMS and x.size:
                        z += sums[X, k] - own * x[i, k]
                    if TIME and a.size:
                        z += dev * a[u, k]
                    if TIME and p_ut.size and known:
                        z += p_ut[today, k]
                    sums[Z, k] = z
                    product += q[i, k] * z
                r += total(product)
                if not steps.users:
                    v.r[n] = r
                    continue

                # The gradient step.
                e, per_u, per_i = v.r[n] - r, past.per_user[u], past.per_item[i]
                squares += e * e
                keep_q = kept(g.q, lam.q, kappa.q, per_i)
                keep_p = kept(g.p, lam.p, kappa.p, per_u)
                if TIME:
                    keep_a = kept(g.a, lam.a, kappa.a, per_u)
                    keep_day = kept(g.p_ut, lam.p_ut, kappa.p_ut, past.per_day[day])
                for k in blocks:
                    pull = e * q[i, k]
                    if p.size:
                        p[u, k] = keep_p * p[u, k] + g.p * pull
                    if TIME and a.size:
                        a[u, k] = keep_a * a[u, k] + g.a * dev * pull
                    if TIME and p_ut.size:
                        p_ut[today, k] = keep_day * p_ut[today, k] + g.p_ut * pull
                    if steps.items:
                        q[i, k] = keep_q * q[i, k] + g.q * e * sums[Z, k]
                        if PLUS:
                            sums[Y, k] = keep_y * sums[Y, k] + g.y * pull
                        if FILMS and x.size:
                            sums[X, k] = keep_x * sums[X, k] + g.x * spread * pull
                            x[i, k] -= g.x * own * pull
                if m.b_u.size:
                    m.b_u[u] = kept(g.b_u, lam.b_u, kappa.b_u, per_u) * m.b_u[u] + g.b_u * e
                if m.b_i.size and steps.items:
                    m.b_i[i] = kept(g.b_i, lam.b_i, kappa.b_i, per_i) * m.b_i[i] + g.b_i * e
                if TIME:
                    if m.alpha_u.size:
                        keep = kept(g.alpha_u, lam.alpha_u, kappa.alpha_u, per_u)
                        m.alpha_u[u] = keep * m.alpha_u[u] + g.alpha_u * dev * e
                    if m.b_ut.size:
                        keep = kept(g.b_ut, lam.b_ut, kappa.b_ut, past.per_day[day])
                        m.b_ut[day] = keep * m.b_ut[day] + g.b_ut * e
                    if m.b_it.size and steps.items:
                        keep = kept(g.b_it, lam.b_it, kappa.b_it, per_i)
                        m.b_it[i, bin] = keep * m.b_it[i, bin] + g.b_it * e
                    if m.b_if.size and steps.items:
                        keep = kept(g.b_if, lam.b_if, kappa.b_if, per_i)
                        m.b_if[i, level] = keep * m.b_if[i, level] + g.b_if * e
                    if compact.size:  # visited once a day, so it takes the whole day's decay
                        compact[n] = keep_day ** (ONE / past.per_day[day]) * compact[n] + g.p_ut * e
                if FILMS and m.w.size and steps.items:
                    step_neighbours(i, v.t[n], e, line, slopes, past, m, steps, desk)

            # Hand each y_j and x_j its part in how their sum moved. For y this is exactly what
            # stepping every y_j at every rating would give, at a fraction of the cost.
            if PLUS and y.size and steps.items:
                decay = keep_y ** f32(n_rated)
                add(sums, Y, -decay, sums, Y0)
                for n in range(n_seen):
                    j = film_of(past, u, n)
                    keep = decay * kept(g.y, ZERO, kappa.y, past.per_item[j])
                    for k in blocks:
                        y[j, k] = keep * y[j, k] + by_n * sums[Y, k]
            if FILMS and x.size and steps.items and spread > 0:
                decay = keep_x ** f32(n_rated)
                add(sums, X, -decay, sums, X0)
                for n in range(first, first + n_rated):
                    j = past.j[n]
                    keep = decay * kept(g.x, ZERO, kappa.x, past.per_item[j])
                    for k in blocks:
                        x[j, k] = keep * x[j, k] + by_r * past.res[n] / spread * sums[X, k]
            if FILMS:
                for n in range(n_seen):
                    desk.mark[film_of(past, u, n)] = UNSEEN
        return squares

    return sweep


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
