"""Section 2's prediction rule, and its gradient step. They serve every sum of terms.

`m` holds the parameters under the report's letters, and `get` reads one that the model lacks as 0.
A vector is taken in blocks k of sixteen factors.
"""

from typing import Any

from bkit.models.additive.kernel import implicit
from bkit.models.additive.kernel.arguments import Row, Scratch
from bkit.models.additive.kernel.descent import ONE, ZERO, descend, get, paced
from bkit.support.jit import inlined
from bkit.support.simd import lanes, total, zero


@inlined
def predict(m: Any, row: Row, neighbourhood: Any, scratch: Scratch) -> Any:
    """r_ui(t) - mu = b_u(t) + b_i(t) c_u(t) + b_i,f + b_g + the neighbourhood + q_i . z"""
    u, i, day, dev = row.u, row.i, row.day, row.dev

    # b_u(t) = b_u + alpha_u dev_u(t) + b_ut
    b_u = get(m.b_u, u) + get(m.alpha_u, u) * dev + get(m.b_ut, day)
    # b_i(t) = b_i + b_i,Bin(t)
    b_i = get(m.b_i, i) + get(m.b_it, i, row.bin)
    # c_u(t) = c_u + c_ut, with c_u kept as its distance from 1
    c_u = ONE + get(m.c_u, u) + get(m.c_ut, day)
    # b_g = the biases of the rating's groups, with a film's genres averaged
    b_g = -ZERO
    for n in range(len(row.groups)):
        b_g += row.weights[n] * get(m.b_g, row.groups[n])

    q, p, a, p_ut, z = lanes(m.q), lanes(m.p), lanes(m.a), lanes(m.p_ut), lanes(scratch.z)
    product = zero()
    for k in range(row.blocks):
        # p_u(t) = p_u + a_u dev_u(t) + p_ut
        p_u = get(p, u, k) + get(a, u, k) * dev + get(p_ut, row.day_vector, k)
        # z = p_u(t) + |N(u)|^-1/2 sum y_j + |R(u)|^-1/2 sum (r_uj - b_uj) x_j
        z[0, k] = p_u + implicit.sums(m, row, k, scratch)
        product += q[i, k] * z[0, k]

    return b_u + b_i * c_u + get(m.b_if, i, row.f) + b_g + neighbourhood + total(product)


@inlined
def step(m: Any, row: Row, e: Any, rates: Any, scratch: Scratch) -> None:
    """Move each parameter along e times the slope of the rule above, where e is the error.

    The last argument of `descend` is 1 / n, for the n ratings of the user, film or user-day.
    """
    u, i, day, dev = row.u, row.i, row.day, row.dev
    b_i, c_u = get(m.b_i, i) + get(m.b_it, i, row.bin), ONE + get(m.c_u, u) + get(m.c_ut, day)

    descend(m.b_u, u, e, rates.b_u, row.per_user)
    descend(m.alpha_u, u, e * dev, rates.alpha_u, row.per_user)
    descend(m.b_ut, day, e, rates.b_ut, row.per_day)
    descend(m.b_i, i, e * c_u, rates.b_i, row.per_item)
    descend(m.b_it, (i, row.bin), e * c_u, rates.b_it, row.per_item)
    descend(m.c_u, u, e * b_i, rates.c_u, row.per_user)
    descend(m.c_ut, day, e * b_i, rates.c_ut, row.per_day)
    descend(m.b_if, (i, row.f), e, rates.b_if, row.per_item)
    for n in range(len(row.groups)):
        g, per_g = row.groups[n], row.per_group[row.groups[n]]
        descend(m.b_g, g, e * row.weights[n], paced(rates.b_g, per_g), per_g)

    q, p, a, p_ut, z = lanes(m.q), lanes(m.p), lanes(m.a), lanes(m.p_ut), lanes(scratch.z)
    for k in range(row.blocks):
        e_q = e * q[i, k]  # q_i is the slope along z, and z the slope along q_i
        descend(q, (i, k), e * z[0, k], rates.q, row.per_item)
        descend(p, (u, k), e_q, rates.p, row.per_user)
        descend(a, (u, k), e_q * dev, rates.a, row.per_user)
        descend(p_ut, (row.day_vector, k), e_q, rates.p_ut, row.per_day)
        implicit.step(m, row, k, e_q, rates, scratch)
