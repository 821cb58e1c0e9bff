"""Section 2 in slow NumPy: each term's value and gradient, straight from the report."""

import numpy as np


class PlainSum:
    """Works on the kernel's arrays (as float64 copies), but derives everything else afresh."""

    def __init__(self, rule):
        self.rule, self.data, self.has = rule, rule.data, set(rule.model.symbols)
        self.m = {symbol: array.astype(float) for symbol, array in rule.values.items()}
        self.a_uj, d = rule.a_uj.astype(float), self.data
        centred = d.r - d.r.mean()
        b_i = np.array([centred[d.i == i].sum() / (25 + sum(d.i == i)) for i in range(d.n_items)])
        left = centred - b_i[d.i]
        b_u = np.array([left[d.u == u].sum() / (10 + sum(d.u == u)) for u in range(d.n_users)])
        self.res = left - b_u[d.u]
        self.seen = [*zip(d.u, d.t, strict=True), *zip(d.pairs.u, d.pairs.t, strict=True)]
        self.days = sorted(set(self.seen))

    def begin_turn(self, u):
        """In compact form, p_ut = sum of a_uj q_j over the day's films."""
        d, m = self.data, self.m
        self.before = {symbol: m[symbol].copy() for symbol in "xy" if symbol in m}
        if len(self.a_uj):
            on_day = np.array([(d.u == v) & (d.t == t) for v, t in self.days])
            m["p_ut"] = on_day @ (self.a_uj[:, None] * m["q"][d.i])

    def rule_and_slopes(self, u, i, t):
        """The terms' sum, and (symbol, index, slope, n) for every parameter that it depends on."""
        d, m, has = self.data, self.m, self.has
        own = d.u == u
        R, res, t_uj = d.i[own], self.res[own], d.t[own]
        N = np.concatenate([R, d.pairs.i[d.pairs.u == u]])
        n_u, n_i, n_ut = len(R), sum(d.i == i), sum(t_uj == t)

        def dev(day):
            return np.sign(day - t_uj.mean()) * abs(day - t_uj.mean()) ** 0.4

        span = d.t.max() - d.t.min() + 1
        drift = (dev(np.clip(t, d.t.min() - span, d.t.max() + span)) - dev(t_uj).mean()) / (
            span**0.4 / 4
        )
        day = self.days.index((u, t)) if (u, t) in self.days else None
        bins, base = self.rule.model.option("bins", 1), self.rule.model.option("base", 6.76)
        level = int(np.log(max(self.seen.count((u, t)), 1)) / np.log(base) + 1e-9)
        bin = np.clip((t - d.t.min()) * bins // span, 0, bins - 1)
        c_u = 1 + m["c_u"][u] + (0 if day is None else m["c_ut"][day]) if "c_u" in has else 1
        linear = [
            ("b_u", u, 1, n_u),
            ("alpha_u", u, drift, n_u),
            ("b_ut", day, 1, n_ut),
            ("b_i", i, c_u, n_i),
            ("b_it", (i, bin), c_u, n_i),
            ("b_if", (i, level), 1, n_i),
        ]
        parts = [("p", u, 1, n_u), ("a", u, drift, n_u), ("p_ut", day, 1, n_ut)]
        parts += [("y", j, len(N) ** -0.5, np.inf) for j in N]
        parts += [("x", j, x * n_u**-0.5 * (j != i), np.inf) for j, x in zip(R, res, strict=True)]
        linear, parts = (
            [x for x in xs if x[0] in has and x[1] is not None] for xs in (linear, parts)
        )
        value, slopes = sum(m[s][at] * x for s, at, x, _ in linear), linear
        if "c_u" in has:
            b_i = m["b_i"][i] + (m["b_it"][i, bin] if "b_it" in has else 0)
            slopes += [("c_u", u, b_i, n_u)] + [("c_ut", day, b_i, n_ut)] * (day is not None)
        if "q" in has:
            z, q = sum(m[s][at] * x for s, at, x, _ in parts), m["q"][i].copy()
            value += q @ z
            slopes += [("q", i, z, n_i)] + [(s, at, x * q, n) for s, at, x, n in parts]
        if "w" in has:
            near = list(self.rule.nearest[i]) if self.rule.nearest.size else list(range(d.n_items))
            rated = [k for k, j in enumerate(R) if j in near and j != i]
            in_r = [(i, near.index(R[k])) for k in rated]
            in_n = [(i, near.index(j)) for j in N if j in near and j != i]
            by_r, by_n = max(len(in_r), 1) ** -0.5, max(len(in_n), 1) ** -0.5
            sum_w = sum(m["w"][at] * res[k] for at, k in zip(in_r, rated, strict=True))
            sum_c, chain = sum(m["c"][at] for at in in_n), 1
            if "height" in has:
                s = 1 / (1 + np.exp(-sum_w - sum_c))
                value, chain = value + m["height"][0] * (s - 0.5), m["height"][0] * s * (1 - s)
                slopes.append(("height", 0, s - 0.5, np.inf))
            else:
                value += by_r * sum_w + by_n * sum_c
            slopes += [
                ("w", at, chain * by_r * res[k], n_i) for at, k in zip(in_r, rated, strict=True)
            ]
            slopes += [("c", at, chain * by_n, n_i) for at in in_n]
            if "d" in has:
                weights = np.exp(-0.5 * abs(t - t_uj[rated])) * (abs(t - t_uj[rated]) < 40)
                value += sum(m["d"][at] * x for at, x in zip(in_r, weights, strict=True))
                unit = max(weights @ weights, 1) ** -0.5
                slopes += [
                    ("d", at, unit * x, n_i) for at, x in zip(in_r, weights, strict=True) if x
                ]
        return value, slopes

    def step(self, n, target, rates):
        d = self.data
        value, slopes = self.rule_and_slopes(d.u[n], d.i[n], d.t[n])
        for symbol, at, slope, support in slopes:
            (gamma, lam, kappa), x = rates[symbol], self.m[symbol]
            x[at] += gamma * ((target - value) * slope - (lam + kappa / support) * x[at])
            if symbol == "p_ut" and len(self.a_uj):  # it pays for all the day's ratings at once
                self.a_uj[n] *= (1 - gamma * (lam + kappa / support)) ** support
                self.a_uj[n] += gamma * (target - value)

    def end_turn(self, u, rates):
        """y_j and x_j pay their shrinkage once per user, on what is left of their earlier value."""
        d = self.data
        R = d.i[d.u == u]
        for symbol, films in (("y", [*R, *d.pairs.i[d.pairs.u == u]]), ("x", R)):
            for j in films if symbol in self.has else ():
                gamma, lam, kappa = rates[symbol]
                left = (1 - gamma * lam) ** len(R) * self.before[symbol][j]
                self.m[symbol][j] -= gamma * kappa / max(sum(d.i == j), 1) * left
