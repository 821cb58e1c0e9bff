"""timeSVD++ "flipped" (Rendle, Zhang and Koren, 2019), fitted by Gibbs sampling."""

from dataclasses import dataclass

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.bayesian.gibbs import OMEGA, Coefficients, Noise, State, Vectors, padded
from bkit.models.bayesian.posterior import BINS, Posterior, time_terms
from bkit.ratings.calendar import Calendar
from bkit.ratings.encoding import Data
from bkit.support.parallel import progress
from bkit.support.settings import Count

WARM_UP = 2  # plain sweeps under the starting precisions, before there is anything to measure
ROOM = 1 << 28  # bytes for the draws, unless that leaves fewer than 32


@dataclass(frozen=True, repr=False)
class Bayesian(Model):
    """Later work than the report: the mean over the posterior of

        r_ui(t) = mu + b_u + b_i + p_u . q_i + time terms + noise of precision tau_u

        (b_u, p_u) ~ N(m  + |N(u)|^-1/2 sum of y_j over u's films,  1 / lambda)
        (b_i, q_i) ~ N(m' + |N(i)|^-1/2 sum of x_v over i's raters, 1 / lambda')    if `flipped`

    The time terms are a bias per user-day, film-period and day, the user's drift, and the film's
    slope on log frequency; undated ratings have none. Every precision is drawn too, so there is
    no penalty to tune. `epochs` are sweeps, of which `draws` are kept, evenly spaced.
    """

    factors: Count | None = None
    epochs: Count = 150
    draws: Count | None = None
    flipped: bool = True
    personal_noise: bool = True

    def sizes(self, data: Data) -> tuple[int, list[int]]:
        """The number of factors, and the sweeps to keep."""
        f = self.factors or (14 if len(data) < 500_000 else 30)  # 16 or 32 with the biases
        burn_in = min(self.epochs // 3, 5 + self.epochs // 8)
        fitting = ROOM // (4 * (f + 2) * (data.n_users + data.n_items))
        draws = min(self.draws or min(max(fitting, 32), 128), self.epochs - burn_in)
        return f, np.linspace(self.epochs - 1, burn_in, draws).round().astype(int).tolist()

    def memory(self, data: Data) -> int:
        f, kept = self.sizes(data)
        per_vector = 4 * ((f + 2) * len(kept) + 8 * padded(f))
        per_rating = 48 + 48 * data.dated
        vectors = (data.n_users + data.n_items) * per_vector + 40 * BINS * data.n_items
        return vectors + per_rating * (len(data) + len(data.pairs))

    def advice(self, data: Data) -> str:
        return "Use fewer factors or draws, or fewer users (ratings.sample_users)."

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, (f, kept) = task.data, self.sizes(task.data)
        tau = np.full(len(data), 1.5, np.float32)
        state = State(parent.residuals.copy(), tau, task.rng(), task.cores)
        users, items = self._vectors(data, f, len(kept))
        items.x[:, 2 : f + 2] = items.own[:, 2 : f + 2] = 0.1 * state.normal(data.n_items, f)
        calendar = Calendar.of(data) if data.dated else None
        terms = time_terms(calendar, data.n_items, data)
        effects = {name: Coefficients(n, code, x) for name, n, code, x in terms}
        noise = Noise(data.u, data.user_support, self.personal_noise)
        variance, history = np.zeros(data.n_users), np.empty(self.epochs)

        for sweep in progress(range(self.epochs), "sampling"):
            state.omega = OMEGA if sweep >= WARM_UP else 1.0
            for side, other in ((users, items), (items, users)):
                side.draw(state, other.x)
                if sweep >= WARM_UP:
                    side.draw_precisions(state)
            for effect in effects.values():
                effect.draw(state)
            expected = noise.draw(state)
            history[sweep] = np.sqrt(np.einsum("n,n", state.e, state.e, dtype=float) / len(data))
            if sweep >= kept[-1]:
                variance += expected / (self.epochs - kept[-1])
                for effect in effects.values():
                    effect.keep()
            if sweep in kept:
                users.keep(kept.index(sweep))
                items.keep(kept.index(sweep))

        summaries = {name: effect.summary() for name, effect in effects.items()}
        size = (f + 1) * sum(len(side.x) + len(side.y) for side in (users, items))
        size += sum(len(effect.theta) for effect in effects.values())
        return Posterior(
            users.summary(), items.summary(), summaries, variance, calendar, history, size
        )

    def _vectors(self, data: Data, f: int, draws: int) -> tuple[Vectors, Vectors]:
        users = Vectors(data.u, data.i, data.n_users, f, fixed=1, draws=draws)
        items = Vectors(data.i, data.u, data.n_items, f, fixed=0, draws=draws)
        rated = data.implicit
        users.add_implicit(rated.u, rated.i, data.n_items)
        if self.flipped:
            items.add_implicit(rated.i, rated.u, data.n_users)
        return users, items


bayesian = Bayesian
