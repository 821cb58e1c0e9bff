"""The ten global effects of Bell and Koren (ICDM 2007), the base of the older methods."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt, Share
from bkit.core.task import Task
from bkit.ratings.encoding import Data, Rows
from bkit.support.arrays import Floats, expect, single
from bkit.support.settings import NonNegative, Range


class Effect(NamedTuple):
    name: str
    owner: str  # who gets a coefficient: "u" or "i"
    variable: str  # what it multiplies
    about: str  # whose variable that is
    alpha: float  # the shrinkage


EFFECTS = (
    Effect("film", "i", "one", "i", 25),
    Effect("user", "u", "one", "u", 7),
    Effect("user × time(user)", "u", "time", "u", 550),
    Effect("user × time(film)", "u", "time", "i", 150),
    Effect("film × time(film)", "i", "time", "i", 4000),
    Effect("film × time(user)", "i", "time", "u", 500),
    Effect("user × film average", "u", "average", "i", 90),
    Effect("user × film support", "u", "support", "i", 90),
    Effect("film × user average", "i", "average", "u", 50),
    Effect("film × user support", "i", "support", "u", 50),
)


@dataclass(frozen=True, repr=False)
class GlobalEffects(Model):
    """The first `effects` of ten one-variable regressions, each on what the last one left.

        theta = sum(res * x) / (sum(x^2) + alpha * v)

    for each user or film, with x centred on its n ratings and v the mean of x^2 over all ratings.
    For a typical variance of x that is the paper's slope times n / (n + alpha); it also holds back
    a slope measured over a few days. For root days and root supports v is at least 1, since new
    ratings can lie far outside a narrower range.

    Two effects are "double centring" and six are "all but the last four". `shrinkage` multiplies
    every alpha. Undated ratings get no time effects.
    """

    effects: Annotated[int, Range(0, 10)] = 10
    shrinkage: NonNegative = 1.0
    cheap: ClassVar[bool] = True
    EFFECTS: ClassVar[tuple[Effect, ...]] = EFFECTS

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data = task.data
        facts = _facts(data, "u", parent.mean) | _facts(data, "i", parent.mean)
        return Effects(self, facts, (), (), ()).fitted(parent)

    def memory(self, data: Data) -> int:
        return 32 * len(data)


@dataclass(frozen=True, eq=False)
class Effects(Learnt):
    model: GlobalEffects
    facts: dict[str, Floats]  # each user's and film's first day, average and root support
    centres: tuple[Floats, ...]
    thetas: tuple[Floats, ...]
    ridges: tuple[float, ...]  # alpha * v

    def fitted(self, parent: Chain) -> Effects:
        """Fit each effect in turn. A film's effect that is already there is kept."""
        data, left, centres, thetas = parent.data, parent.residuals.copy(), [], []
        ridges = list(self.ridges)
        for k, effect in enumerate(EFFECTS[: self.model.effects]):
            owner, x = getattr(data, effect.owner), self._variable(effect, data)
            if effect.variable == "average" and not self.thetas:  # a new user is in no film's
                x = _without_own(x, data, effect.about, parent.mean)
            if effect.owner == "i" and self.thetas:
                centre, theta = self.centres[k], self.thetas[k]
                x -= centre[owner]
            else:
                n = data.support(effect.owner)
                centre = _ratio(data.total(effect.owner, x), n) * (effect.variable != "one")
                x -= centre[owner]
                squares = data.total(effect.owner, x * x)
                if not self.thetas:
                    alpha = self.model.shrinkage * _alpha(effect, len(data))
                    least = effect.variable in ("time", "support")
                    ridges.append(float(alpha * max(squares.sum() / len(data), least)))
                bottom = (squares + ridges[k]) * (squares > 1e-6 * n)  # x may not vary at all
                theta = _ratio(data.total(effect.owner, left * x), bottom)
            left -= theta[owner] * x
            centres.append(centre)
            thetas.append(theta)
        return replace(self, centres=tuple(centres), thetas=tuple(thetas), ridges=tuple(ridges))

    def _variable(self, effect: Effect, rows: Rows) -> Floats:
        if effect.variable == "one":
            return np.ones(len(rows), np.float32)
        fact = self.facts[f"{effect.variable} {effect.about}"][getattr(rows, effect.about)]
        if effect.variable == "time":
            return np.sqrt(np.maximum(rows.t - fact, 0), dtype=np.float32)
        return fact

    def _parts(self, rows: Rows) -> Iterator[Floats]:
        for effect, centre, theta in zip(EFFECTS, self.centres, self.thetas, strict=False):
            owner = getattr(rows, effect.owner)
            yield theta[owner] * (self._variable(effect, rows) - centre[owner])

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        return sum(self._parts(rows), start=base.copy())

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        return [Share(e.name, float(v[0])) for e, v in zip(EFFECTS, self._parts(row), strict=False)]

    def fold_in(self, guest: Chain) -> Learnt:
        return replace(self, facts=self.facts | _facts(guest.data, "u", guest.mean)).fitted(guest)

    @property
    def n_parameters(self) -> int:
        return sum(len(theta) - 1 for theta in self.thetas)

    def check(self, data: Data) -> None:
        sizes = {"u": data.n_users, "i": data.n_items}
        owners = [effect.owner for effect in EFFECTS[: self.model.effects]]
        for arrays in (self.centres, self.thetas):
            for owner, x in zip(owners, arrays, strict=True):
                expect(x, sizes[owner])
        for name, x in self.facts.items():
            expect(x, sizes[name[-1]])


def _alpha(effect: Effect, n_ratings: int) -> float:
    """The first two alphas suit 100 million ratings; smaller sets do better with less."""
    if effect.variable != "one":
        return effect.alpha
    return max(3, effect.alpha * min(n_ratings / 1e8, 1) ** 0.25)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0).astype(np.float32)


def _facts(data: Data, side: str, mean: float) -> dict[str, Floats]:
    owner, n = getattr(data, side), data.support(side)
    first = np.full(len(n), 2**30, np.int32)
    np.minimum.at(first, owner, data.t)
    alpha = EFFECTS[side == "u"].alpha  # a rare film's plain average is mostly noise
    average = _ratio(data.total(side, data.r - np.float32(mean)), n + alpha)
    support = np.sqrt(n, dtype=np.float32)
    return {f"time {side}": first, f"average {side}": average, f"support {side}": support}


def _without_own(average: Floats, data: Data, side: str, mean: float) -> Floats:
    """Each rating's user or film average, as it would be without that rating.

    Otherwise the regression finds the rating in its own regressor, and trusts it on new ones.
    """
    weight = single(data.support(side) + EFFECTS[side == "u"].alpha)[getattr(data, side)]
    return average + (average - data.r + np.float32(mean)) / (weight - 1)
