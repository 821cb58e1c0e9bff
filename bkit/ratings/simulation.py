"""Made-up ratings in the shape of the Prize data, with effects planted in them."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import polars as pl

from bkit.ratings.pairs import MAX_ROWS
from bkit.ratings.ratings import Ratings
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, Ints, offsets
from bkit.support.lazy import lazy

# Each effect's rough standard deviation, in stars; for the step of 2004, its height.
EFFECTS = {
    "user_bias": 0.42,
    "item_bias": 0.40,
    "taste": 0.45,
    "step": 0.20,
    "user_drift": 0.15,
    "user_daily": 0.25,
    "item_drift": 0.12,
    "frequency": 0.15,
    "taste_drift": 0.15,
    "taste_daily": 0.15,
    "noise": 0.75,
}
# The published shape of the Prize data.
RATINGS, USERS, ITEMS = 100_480_507, 480_189, 17_770
STARS = (0.046, 0.1008, 0.2867, 0.3359, 0.2306)
FIRST_DAY, DAYS, STEP_DAY = 10_906, 2_243, 1_500  # from 1999-11-11 to 2005-12-31
# How often a film is drawn, by its rank in popularity.
RANKS, WEIGHTS = (0, 100, 1_000, 3_000, 8_885, ITEMS), (330e3, 125e3, 24e3, 3e3, 300, 10)
F, GROUP = 8, 256  # taste's factors; users made at a time


@dataclass(frozen=True, eq=False, repr=False)
class Simulated(Ratings):
    world: World = field(kw_only=True)

    @property
    def truth(self) -> pl.DataFrame:
        """`frame`, and a column per effect. Their sum, cut into stars, is the rating."""
        groups = []
        for low in range(0, len(self.users), GROUP):
            u, i, _, parts = self.world.group(low)
            groups.append(pl.DataFrame({"user": self.users[u], "item": self.items[i], **parts}))
        return self.frame.join(pl.concat(groups), ["user", "item"], "left", maintain_order="left")


def shape(n_ratings: int) -> tuple[int, int]:
    """The usual numbers of users and items: the Prize's, at its size."""
    share, root = n_ratings / RATINGS, n_ratings**0.5
    return round(max(USERS * share, root)), round(min(ITEMS * share ** (1 / 3), 5 * root))


def simulate(
    n_ratings: int,
    seed: int = 0,
    *,
    n_users: int | None = None,
    n_items: int | None = None,
    **effects: float,
) -> Simulated:
    """`n_ratings` dated ratings of 1 to 5 stars.

    An effect's argument multiplies it: `user_drift=False` removes the drift and `user_drift=2`
    doubles it, and neither changes anything else. The effects are the keys of `EFFECTS`.
    """
    checks.integer("n_ratings", n_ratings)
    checks.integer("seed", seed, 0)
    checks.integer("n_users", n_users, optional=True)
    checks.integer("n_items", n_items, optional=True)
    for name, strength in effects.items():
        checks.choice("an effect", name, EFFECTS)
        checks.number(name, int(strength) if isinstance(strength, bool) else strength)
    if n_ratings > MAX_ROWS:
        raise ValueError(f"{n_ratings:,} ratings are more than the limit of {MAX_ROWS:,}")
    n_users, n_items = n_users or shape(n_ratings)[0], n_items or shape(n_ratings)[1]
    if not n_users <= n_ratings <= n_users * (n_items // 2):
        raise ValueError(
            f"{n_users:,} users cannot give {n_ratings:,} ratings: each rates at least one "
            f"and at most half of the {n_items:,} items"
        )
    checks.memory(16 * n_ratings + 32 * n_users + 1000 * n_items, f"{n_ratings:,} ratings")
    sizes = {name: size * float(effects.get(name, 1)) for name, size in EFFECTS.items()}
    return World(n_ratings, n_users, n_items, seed, sizes).ratings()


@dataclass(frozen=True, eq=False)
class World:
    """Each group of users has its own random stream, so groups can be made in any order."""

    n_ratings: int
    n_users: int
    n_items: int
    seed: int
    sizes: dict[str, float]

    def ratings(self) -> Simulated:
        start = offsets(self.support)
        u, i, t = (np.empty(self.n_ratings, np.int32) for _ in "uit")
        r = np.empty(self.n_ratings, np.float32)
        deviation = sum(size**2 for name, size in EFFECTS.items() if name != "step") ** 0.5
        cuts = [NormalDist(0, deviation).inv_cdf(share) for share in np.cumsum(STARS)[:-1]]

        def fill(low: int, high: int) -> None:
            rows = slice(start[low], start[high])
            u[rows], i[rows], t[rows], parts = self.group(low)
            score = sum(parts.values())
            r[rows] = 1 + sum(score > cut for cut in cuts)

        parallel.in_pieces(fill, parallel.blocks(self.n_users, GROUP), parallel.cores())
        users = pl.int_range(1, self.n_users + 1, eager=True).alias("user")
        items = pl.int_range(1, self.n_items + 1, eager=True).alias("item")
        return Simulated(users, items, u, i, t, r, name="simulated", world=self)

    @lazy
    def support(self) -> Ints:
        """Ratings per user: log-normal, with the Prize data's ratio of mean to median."""
        rng = np.random.default_rng([self.seed, 0])
        weight, n = rng.lognormal(0, 1.25, self.n_users), np.ones(self.n_users, np.int64)
        while left := self.n_ratings - n.sum():
            weight *= n < self.n_items // 2
            n = np.minimum(n + rng.multinomial(left, weight / weight.sum()), self.n_items // 2)
        return n

    @lazy
    def films(self) -> dict[str, Floats]:
        rng, n = np.random.default_rng([self.seed, 1]), self.n_items
        rank = (rng.permutation(n) + 0.5) / n
        weight = np.exp(np.interp(rank * ITEMS, RANKS, np.log(WEIGHTS)))
        bias = rng.normal(size=n) - 1.5 * rank**0.5  # popular films rate higher
        return {
            "urn": np.repeat(np.arange(n), np.ceil(50 * n * weight / weight.sum()).astype(int)),
            "bias": bias - np.average(bias, weights=weight),
            "q": rng.normal(0, F**-0.5, (n, F)),
            "swing": rng.normal(0, 2**0.5, n),
            "phase": rng.uniform(0, 2 * np.pi, n),
            "slope": rng.normal(size=n),
        }

    def group(self, low: int) -> tuple[Ints, Ints, Ints, dict[str, Floats]]:
        """User, item, day and each effect, for the ratings of one group of users."""
        rng, n = np.random.default_rng([self.seed, 2, low]), self.support[low : low + GROUP]
        u, i = self._choose(n, rng)
        t = _days(u, n, rng)
        _, day, frequency = np.unique(u * DAYS + t, return_inverse=True, return_counts=True)
        gap = t - (np.bincount(u, t) / n)[u]
        dev = np.sign(gap) * np.abs(gap / 150) ** 0.4  # the report's dev_u(t), near unit size
        film, q = self.films, self.films["q"].take(i, axis=0)

        def level(owner: Ints) -> Floats:
            return rng.normal(size=owner.max() + 1)[owner]

        def taste(owner: Ints) -> Floats:
            p = rng.normal(size=(owner.max() + 1, F))
            return np.einsum("nf,nf->n", p.take(owner, axis=0), q)

        parts = {
            "user_bias": level(u),
            "item_bias": film["bias"][i],
            "taste": taste(u),
            "step": (t >= STEP_DAY) - 0.8,
            "user_drift": level(u) * dev,
            "user_daily": level(day),
            "item_drift": film["swing"][i] * np.sin(film["phase"][i] + t / 200),
            "frequency": film["slope"][i] * (np.log(frequency)[day] - 2.5) / 1.7,
            "taste_drift": taste(u) * dev,
            "taste_daily": taste(day),
            "noise": rng.normal(size=len(u)),
        }
        return low + u, i, FIRST_DAY + t, {k: self.sizes[k] * part for k, part in parts.items()}

    def _choose(self, n: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """n[u] different films for each user. Who keeps drawing repeats turns to obscure ones."""
        seen, left, tries = np.zeros(len(n) * self.n_items, bool), n.copy(), 0
        while left.any():
            u = np.repeat(np.arange(len(n)), left)
            i = rng.choice(self.films["urn"] if tries < 8 else self.n_items, len(u))
            keys = np.sort(u * self.n_items + i)
            keys = keys[~seen[keys] & (np.diff(keys, prepend=-1) > 0)]
            seen[keys] = True
            left, tries = left - np.bincount(keys // self.n_items, minlength=len(n)), tries + 1
        return np.divmod(np.flatnonzero(seen), self.n_items)


def _days(u: Ints, n: Ints, rng: np.random.Generator) -> Ints:
    """A user rates much on joining, and then a film or two per visit. Most join late."""
    joins = (DAYS - 30) * rng.random(len(n)) ** 0.36
    stays = (DAYS - joins) * rng.random(len(n)) ** 0.2
    visits = np.ceil(1.45 * n**0.7)
    progress = np.floor(visits[u] * rng.random(len(u)) ** 3) / visits[u]
    return (joins[u] + stays[u] * progress**0.7).astype(np.int64)
