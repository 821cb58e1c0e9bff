"""The one kernel of section 2: it predicts, and when asked takes a gradient step, user by user.

Every parameter x moves by x += gamma * (e * d(prediction)/dx - (lam + kappa / n) * x), where e is
the error and n counts the ratings of the user, item or day that x belongs to.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from bkit.models.additive.arguments import Desk, Past, Steps, Symbols, Visits
from bkit.support import jit
from bkit.support.arrays import Floats, Ints
from bkit.support.jit import inlined
from bkit.support.simd import fetch, lanes, total, zero

f32 = np.float32
index: Any = np.uint32  # numba checks a signed index for wrap-around at every use
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
Z, Y, X, Y0, X0 = range(5)  # the rows of Desk.vectors
PAIR, UNSEEN = f32(1e30), f32(-1e30)  # a film's mark, if it is not r_uj - b_uj
NEARNESS = np.append(np.exp(-0.5 * np.arange(40)), 0).astype(f32)  # exp(-|t - t_uj| / 2)

# Nothing below allocates, so numba's reference counting is switched off.
compiled = partial(jit.kernel, _nrt=False)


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


@inlined
def nudge(x: Any, at: Any, pull: Any, gamma: Any, lam: Any, kappa: Any, per_n: Any) -> None:
    """One step of x[at], if the model has x."""
    if x.size:
        x[at] = kept(gamma, lam, kappa, per_n) * x[at] + gamma * pull


@inlined
def time_biases(u: int, i: int, s: int, v: Visits, m: Symbols) -> Any:
    """b_i,Bin(t) + b_i,f + alpha_u dev_u(t) + b_ut at the moment s."""
    r = m.b_it[i, index(v.bin[s])] if m.b_it.size else ZERO
    r += m.b_if[i, index(v.level[s])] if m.b_if.size else ZERO
    r += m.alpha_u[u] * v.dev[s] if m.alpha_u.size else ZERO
    return r + (m.b_ut[index(v.day[s])] if m.b_ut.size and v.day[s] >= 0 else ZERO)


@inlined
def step_time_biases(u: int, i: int, s: int, e: Any, v: Visits, past: Past, m: Symbols,
                     steps: Steps) -> None:  # fmt: skip
    g, lam, kappa, day = steps.gamma, steps.lam, steps.kappa, index(v.day[s])
    nudge(m.alpha_u, u, v.dev[s] * e, g.alpha_u, lam.alpha_u, kappa.alpha_u, past.per_user[u])
    nudge(m.b_ut, day, e, g.b_ut, lam.b_ut, kappa.b_ut, past.per_day[day])
    if steps.items:
        nudge(m.b_it, (i, index(v.bin[s])), e, g.b_it, lam.b_it, kappa.b_it, past.per_item[i])
        nudge(m.b_if, (i, index(v.level[s])), e, g.b_if, lam.b_if, kappa.b_if, past.per_item[i])


@inlined
def form_sums(u: int, n_seen: int, past: Past, m: Symbols, desk: Desk) -> Any:
    """The sums of y_j and x_j, once per user rather than per rating. Returns mean (r - b)^2."""
    sums, y, x, spread = lanes(desk.vectors), lanes(m.y), lanes(m.x), ZERO
    by_r, by_n = root(past.start[u + 1] - past.start[u]), root(n_seen)
    for k in range(sums.shape[1]):
        sums[Y, k] = sums[X, k] = zero()
    for n in range(n_seen if y.size else 0):
        add(sums, Y, by_n, y, film_of(past, u, n))
    for n in range(past.start[u], past.start[u + 1] if x.size else 0):
        add(sums, X, by_r * past.res[n], x, past.j[n])
        spread += past.per_user[u] * past.res[n] * past.res[n]
    for k in range(sums.shape[1]):
        sums[Y0, k], sums[X0, k] = sums[Y, k], sums[X, k]
    return spread


@inlined
def settle_sums(u: int, n_seen: int, spread: Any, past: Past, m: Symbols, steps: Steps,
                desk: Desk) -> None:  # fmt: skip
    """Hand each y_j and x_j its part in how their sum moved.

    For y this is exactly what stepping every y_j at every rating would give, for far less work.
    """
    sums, y, x, g = lanes(desk.vectors), lanes(m.y), lanes(m.x), steps.gamma
    n_rated = past.start[u + 1] - past.start[u]
    decay, by_n = (ONE - g.y * steps.lam.y) ** f32(n_rated), root(n_seen)
    add(sums, Y, -decay, sums, Y0)
    for n in range(n_seen if y.size else 0):
        j = film_of(past, u, n)
        keep = decay * kept(g.y, ZERO, steps.kappa.y, past.per_item[j])
        for k in range(sums.shape[1]):
            y[j, k] = keep * y[j, k] + by_n * sums[Y, k]
    if spread > 0:
        decay, by_r = (ONE - g.x * steps.lam.x) ** f32(n_rated), root(n_rated)
        add(sums, X, -decay, sums, X0)
        for n in range(past.start[u], past.start[u + 1]):
            j = past.j[n]
            keep = decay * kept(g.x, ZERO, steps.kappa.x, past.per_item[j])
            for k in range(sums.shape[1]):
                x[j, k] = keep * x[j, k] + by_r * past.res[n] / spread * sums[X, k]


@inlined
def form_days(u: int, past: Past, m: Symbols, compact: Floats, desk: Desk) -> None:
    """The compact p_ut of each of the user's days: the sum of a_uj q_j over that day's films."""
    p_ut, q = lanes(desk.days), lanes(m.q)
    for today in range(past.day_start[u + 1] - past.day_start[u]):
        for k in range(q.shape[1]):
            p_ut[today, k] = zero()
    for n in range(past.start[u], past.start[u + 1]):
        add(p_ut, past.day[n] - past.day_start[u], compact[n], q, past.j[n])


@inlined
def mark_films(u: int, n_seen: int, past: Past, desk: Desk) -> None:
    for n in range(n_seen):
        desk.mark[film_of(past, u, n)] = PAIR
    for n in range(past.start[u], past.start[u + 1] if past.res.size else 0):
        desk.mark[past.j[n]], desk.t[past.j[n]] = past.res[n], past.t[n]


@inlined
def share_out(i: int, by_r: Any, by_n: Any, m: Symbols, desk: Desk) -> None:
    """When explaining: what each film adds to the prediction through its y_j and x_j."""
    q, y, x = lanes(m.q), lanes(m.y), lanes(m.x)
    for j in range(len(desk.share) if q.size else 0):
        if y.size and desk.mark[j] != UNSEEN:
            desk.share[j] += by_n * dot(q, i, y, j)
        if x.size and j != i:
            desk.share[j] += by_r * residual(desk.mark[j]) * dot(q, i, x, j)


@inlined
def fetch_user(u: int, v: Visits, past: Past, compact: Floats) -> None:
    """Users and films come in a random order, so the processor cannot guess what it will need."""
    rows = slice(v.start[u], v.start[u + 1])
    fetch(v.order[rows])
    fetch(v.i[rows])
    fetch(v.moment[rows])
    fetch(past.day[rows])
    fetch(v.r[rows])
    fetch(compact[rows])


@inlined
def film_at(v: Visits, place: int) -> int:
    return index(v.i[index(v.order[min(place, len(v.order) - 1)])])


@inlined
def fetch_film(i: int, m: Symbols) -> None:
    if m.q.size:
        fetch(m.q[i, :64])  # along a longer vector, it can guess
    if m.b_it.size:
        fetch(m.b_it[i])


@inlined
def fetch_neighbours(i: int, past: Past, m: Symbols) -> None:
    fetch(past.nearest[i])
    fetch(m.w[i])
    fetch(m.c[i])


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
        q, p, a, x = lanes(m.q), lanes(m.p), lanes(m.a), lanes(m.x)
        p_ut, sums = lanes(desk.days if compact.size else m.p_ut), lanes(desk.vectors)
        keep_y, keep_x = ONE - g.y * lam.y, ONE - g.x * lam.x
        blocks = range(BLOCKS if BLOCKS else q.shape[1])
        for turn, u in enumerate(users):
            fetch_user(users[min(turn + 1, len(users) - 1)], v, past, compact)
            n_rated = past.start[u + 1] - past.start[u]
            n_seen = n_rated + past.pair_start[u + 1] - past.pair_start[u]
            by_r, day0 = root(n_rated), 0
            if PLUS:
                spread = form_sums(u, n_seen, past, m, desk)
            if FILMS:
                mark_films(u, n_seen, past, desk)
            if TIME and compact.size:
                day0 = past.day_start[u]
                form_days(u, past, m, compact, desk)

            for place in range(v.start[u], v.start[u + 1]):
                n = index(v.order[index(place)])
                i = index(v.i[n])
                if not PLUS:  # with no sums to keep, the rows of several users may be mingled
                    u = index(v.u[n])
                fetch_film(film_at(v, place + 4), m)
                if FILMS and past.nearest.size:
                    fetch_neighbours(film_at(v, place + 1), past, m)

                # The prediction rule.
                r = (m.b_u[u] if m.b_u.size else ZERO) + (m.b_i[i] if m.b_i.size else ZERO)
                if TIME:
                    s = index(v.moment[n])
                    dev, known, today = v.dev[s], v.day[s] >= 0, index(v.day[s] - day0)
                    r += time_biases(u, i, s, v, m)
                if FILMS:
                    own = by_r * residual(desk.mark[i])  # a rating must not predict itself
                    line = line_up(u, i, n_seen if m.w.size else 0, past, m, desk)
                    slopes = neighbourhood(i, v.t[n], line, past, m, desk)
                    r += slopes[0]
                    share_out(i, by_r, root(n_seen), m, desk)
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
                    per_day = past.per_day[index(v.day[s])]
                    keep_a = kept(g.a, lam.a, kappa.a, per_u)
                    keep_day = kept(g.p_ut, lam.p_ut, kappa.p_ut, per_day)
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
                nudge(m.b_u, u, e, g.b_u, lam.b_u, kappa.b_u, per_u)
                if steps.items:
                    nudge(m.b_i, i, e, g.b_i, lam.b_i, kappa.b_i, per_i)
                if TIME:
                    step_time_biases(u, i, s, e, v, past, m, steps)
                    if compact.size:  # visited once a day, so it takes the whole day's decay
                        compact[n] = keep_day ** (ONE / per_day) * compact[n] + g.p_ut * e
                if FILMS and m.w.size and steps.items:
                    step_neighbours(i, v.t[n], e, line, slopes, past, m, steps, desk)

            if PLUS and steps.items:
                settle_sums(u, n_seen, spread, past, m, steps, desk)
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
