"""A model is an immutable description; fitting it returns a separate object."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from bkit.core.fit import Fit
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Request, Task
from bkit.ratings.encoding import Data, Rows
from bkit.ratings.ratings import Ratings, Split


@dataclass(frozen=True, repr=False)
class Model:
    """A family subclasses this, checks its settings in `__post_init__`, and defines `learn`."""

    cheap: ClassVar[bool] = False  # so quick that its children need not queue up to share it

    def fit(
        self,
        ratings: Ratings | Split,
        *,
        pairs: Any = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> Fit:
        """Train on Ratings, or on a Split's train and Probe with its qualifying pairs.

        `pairs` are rated but hidden: they count in N(u). `pairs=False` withholds a Split's.
        `threads=None` uses as many threads as leave the result repeatable.
        """
        return Fit(self, Task.of(ratings, pairs, seed, threads).train(self))

    def using(self, **settings: Any) -> Self:
        """The same model with other settings."""
        names = [f.name for f in fields(self)]
        if unknown := settings.keys() - names:
            raise ValueError(f"{self!r} has no setting {min(unknown)!r}; it has {', '.join(names)}")
        return replace(self, **settings)

    def then(self, stage: Model) -> Model:
        """Fit `stage` on what this model leaves unexplained."""
        if not isinstance(stage, Model):
            raise TypeError(f"a stage must be a bkit model, not {type(stage).__name__}")
        return stage.after(self)

    def __repr__(self) -> str:
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        shown = (f"{name}={value!r}" for name, value, default in given if value != default)
        return f"{type(self).__name__}({', '.join(shown)})"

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
    def parts(self) -> list[Model]:
        """The models among this one's settings: its stages, terms or members."""
        settings = (getattr(self, f.name) for f in fields(self))
        flat = (x for value in settings for x in (value if isinstance(value, tuple) else [value]))
        return [x for x in flat if isinstance(x, Model)]

    @property
    def cacheable(self) -> bool:
        """False if the description does not settle the predictions."""
        return all(part.cacheable for part in self.parts)

    @property
    def needs_dates(self) -> bool:
        return any(part.needs_dates for part in self.parts)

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
