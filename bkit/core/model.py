"""A model is an immutable description; fitting it returns a separate object."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from bkit.core.fit import Fit
from bkit.core.outside import Given, Outside
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.core.validation import Validation
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.support import checks
from bkit.support.arrays import rms
from bkit.support.settings import Settings


@dataclass(frozen=True, repr=False)
class Model(Settings):
    """A family subclasses this, lists its settings as fields, and defines `learn`."""

    cheap: ClassVar[bool] = False  # so quick that its children need not queue up to share it
    reports_epochs: ClassVar[bool] = False  # does `learn` report each to `task.validation`?

    def fit(
        self,
        ratings: Ratings | Split,
        *,
        pairs: Any = None,
        seed: int = 0,
        threads: int | None = None,
        validation: Any = None,
        patience: int | None = None,
    ) -> Fit:
        """Train on Ratings, or on a Split's train and Probe with its qualifying pairs.

        `pairs` are rated but hidden: they count in N(u). `pairs=False` withholds a Split's.
        `threads=None` uses as many threads as leave the result repeatable.
        With `validation` ratings, the fit is that of the epoch that predicts them best, and
        training stops once `patience` epochs have brought no gain.
        """
        task = Task.of(ratings, pairs, seed, threads)
        if validation is None:
            checks.choice("without validation ratings, patience", patience, [None])
            return Fit(self, self.train(task))
        watcher = Validation(task.data, validation, patience)
        self._validate(task, watcher)
        return Fit(self, watcher.best, curve=watcher.history)

    def _validate(self, task: Task, watcher: Validation) -> None:
        """A family that cannot be scored as it trains is trained anew for several lengths."""
        if not (self.last.reports_epochs or (epochs := getattr(self.last, "epochs", 0))):
            raise TypeError(f"{self.last!r} has no epochs to validate; bkit.compare scores it")
        watched = replace(task, validation=watcher if self.last.reports_epochs else None)
        if self.parent is not None:
            watched.parents[self.parent] = self.parent.train(task)
        if self.last.reports_epochs:
            self.train(watched)
            return
        for n in sorted({round(epochs ** (k / 7)) for k in range(8)}):
            chain = self.using(epochs=n).train(watched)
            if watcher.stops(chain, n, rms(chain.residuals)):
                return

    def then(self, stage: Any) -> Model:
        """Fit `stage`, a model or any fit/predict object, on what this model leaves unexplained."""
        return as_model(stage).after(self)

    def train(self, task: Task, *, keep: bool = False) -> Chain:
        """Learn stage by stage. The task keeps the parents, so that each is trained once."""
        if self in task.parents:
            return task.parents[self]
        stage, data = self.last, task.data
        if stage.needs_dates and not data.dated:
            while timed := [part for part in stage.parts if part.needs_dates]:
                stage = timed[0]
            raise ValueError(f"{stage!r} needs dates, and these ratings have no date column")
        checks.memory(stage.memory(data), repr(stage), stage.advice(data))
        if self.parent is None:
            parent = Chain(data, data.mean, (), task.cores)
        else:
            parent = self.parent.train(task, keep=True)
        chain = parent.then(stage.learn(task, parent))
        if keep:
            task.parents[self] = chain
        return chain

    # What a family defines or may override.

    def learn(self, task: Task, parent: Chain) -> Learnt:
        """Fit `parent.residuals`. A first stage's parent predicts the mean."""
        raise NotImplementedError

    def memory(self, data: Data) -> int:
        """The bytes that `learn` allocates at its peak."""
        return 16 * len(data)

    def advice(self, data: Data) -> str:
        """What to change when `memory` is too much."""
        return "Use a smaller model, or fewer users (ratings.sample_users)."

    def after(self, parent: Model) -> Model:
        return Then(parent, self)

    def needs(self, task: Task, rows: Rows) -> list[Request]:
        """The predictions that this model will ask the cache for; they are made first."""
        return []

    @property
    def parent(self) -> Model | None:
        return None

    @property
    def last(self) -> Model:
        return self


@dataclass(frozen=True, repr=False)
class Then(Model):
    """`second` fitted on the residuals of `first`."""

    first: Model
    second: Model

    def __repr__(self) -> str:
        first = repr(self.first)
        return f"{f'({first})' if ' + ' in first else first}.then({self.second!r})"

    def using(self, **settings: Any) -> Self:
        """Settings go to the last stage."""
        return replace(self, second=self.second.using(**settings))

    def after(self, parent: Model) -> Model:
        return parent.then(self.first).then(self.second)

    def memory(self, data: Data) -> int:
        return self.first.memory(data) + self.second.memory(data)

    def needs(self, task: Task, rows: Rows) -> list[Request]:
        return self.first.needs(task, rows) + self.second.needs(task, rows)

    @property
    def parent(self) -> Model:
        return self.first

    @property
    def last(self) -> Model:
        return self.second


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Model):
    """See `as_model`."""

    predictor: Any
    name: str

    __eq__, __hash__ = object.__eq__, object.__hash__  # the predictor may be mutable
    cacheable = False

    def __repr__(self) -> str:
        return self.name

    def after(self, parent: Model) -> Model:
        if isinstance(self.predictor, Given):
            raise TypeError(
                f"{self!r} is a fixed set of predictions, so it cannot fit the residuals of "
                f"{parent!r}. Put the two side by side in a blend."
            )
        return Then(parent, self)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return Outside.fit(self.name, self.predictor, parent)


def as_model(predictor: Any) -> Model:
    """A model from any object whose `fit(ratings)` returns something with `predict(pairs)`."""
    if isinstance(predictor, Model):
        return predictor
    if isinstance(predictor, type) or not callable(getattr(predictor, "fit", None)):
        raise TypeError(f"{predictor!r} is not a model: it must be an object with fit(ratings)")
    return Custom(predictor, type(predictor).__name__)


class Request(NamedTuple):
    """One model's predictions for some rows: the unit of work, and of the cache."""

    model: Model
    task: Task
    rows: Rows
