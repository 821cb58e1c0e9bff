"""All that a model may see while it trains. Quiz and Test ratings never get this far."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bkit.core.stages import Chain
from bkit.core.validation import Validation
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.pairs import Pairs
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import PROBE, TRAIN, Split, latest, widening
from bkit.support import checks, parallel
from bkit.support.arrays import Floats, digest, sort_by
from bkit.support.lazy import Recent, lazy
from bkit.support.settings import Settings


class Probe(NamedTuple):
    rows: Rows
    r: Floats


_ENCODED = Recent[tuple[Data, Probe | None]]()  # sorting can take longer than a fit


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    data: Data
    seed: int = 0
    threads: int | None = None  # as the caller gave it; see `cores`
    given_probe: Probe | None = None
    rehearsing: bool = False  # is the Probe hidden from `data`?
    cached: bool = False  # may a blend take its members' predictions from the cache?
    validation: Validation | None = None  # for the last stage to report its epochs to
    parents: dict[Settings, Chain] = field(default_factory=dict, init=False)

    @staticmethod
    def of(source: Any, pairs: Any = None, seed: int = 0, threads: int | None = None) -> Task:
        """A Split brings its qualifying pairs, unless `pairs` is False."""
        checks.integer("seed", seed, 0)
        checks.integer("threads", threads, optional=True)
        if not isinstance(source, Ratings | Split):
            kind = type(source).__name__
            raise TypeError(f"expected Ratings or a Split, not {kind}: pass it to bkit.load first")
        if isinstance(source, Split) and (pairs is None or isinstance(pairs, bool)):
            x = source.ratings
            key = pairs is False, digest(x.u, x.i, x.t, x.r, source.part)  # arrays can be edited
            data, probe = _ENCODED.get(source, key, 24 * len(x), lambda: _encoded(source, pairs))
        else:
            data, probe = _encoded(source, pairs)
        return Task(data, seed, threads, probe)

    @property
    def cores(self) -> int:
        """Threads for work whose result does not depend on their number."""
        return self.threads or parallel.cores()

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @lazy
    def probe(self) -> Probe:
        """The Split's Probe; for plain Ratings, each user's latest."""
        if self.given_probe is not None:
            return self.given_probe
        held = np.sort(latest(self.data.u, self.data.i, self.data.t, self.rng()))
        if not len(held):
            raise ValueError("too few ratings to set a Probe aside: no user has two")
        return Probe(self.data.take(held), self.data.r[held])

    @lazy
    def widened(self) -> Task:
        """The same task with the Probe of `Split.widened`. A rehearsal's Probe is settled."""
        if self.rehearsing:
            return self
        data, part = self.data, np.full(len(self.data), TRAIN, np.uint8)
        part[data.locate(self.probe.rows)] = PROBE
        if not len(more := widening(data.u, data.i, data.t, part)):
            return self
        part[more] = PROBE
        return replace(self, given_probe=Probe(data.take(part == PROBE), data.r[part == PROBE]))

    @lazy
    def rehearsal(self) -> Task:
        """The same task with the Probe's ratings hidden, so that predicting them is a fair test."""
        if self.rehearsing:
            return self
        hidden = self.data.hide(self.probe.rows)
        return replace(self, data=hidden, given_probe=self.probe, rehearsing=True)

    @lazy
    def digest(self) -> str:
        probe = self.given_probe and (self.given_probe.rows.digest, digest(self.given_probe.r))
        return digest(self.data.digest, self.seed, self.threads, probe, self.rehearsing)


def _encoded(source: Ratings | Split, pairs: Any) -> tuple[Data, Probe | None]:
    unrated = [] if pairs is None or isinstance(pairs, bool) else [Pairs.of(pairs)]
    ratings = source if isinstance(source, Ratings) else source.ratings
    known = source if isinstance(source, Ratings) else source.known
    if len(known) and known.r.min() == known.r.max():
        raise ValueError(f"every rating is {known.r[0]:g}, so there is nothing to predict")
    if pairs is not False and ratings.official_qualifying is not None:
        unrated.append(ratings.official_qualifying)
    if isinstance(source, Ratings):
        return Data.of(source, *unrated), None
    if pairs is not False:
        unrated.append(Pairs.of(source.hidden))
    data = Data.of(known, *unrated)
    rows = data.encode(source.probe)
    rows = rows.take(sort_by(rows.u, rows.i))
    return data, Probe(rows, data.r[data.locate(rows)])
