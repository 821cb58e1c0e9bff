"""Refitting with the held-out ratings filled in (section 3, #78 to #83)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bkit.core.model import Model, Request, as_model
from bkit.core.stages import Chain, Learnt, Share
from bkit.core.task import Task
from bkit.experiments.jobs import forecast
from bkit.ratings.encoding import Data, Rows
from bkit.support.arrays import Floats


@dataclass(frozen=True, repr=False)
class Imputed(Model):
    """`student`, trained as if `teacher`'s predictions for the held-out pairs were ratings.

    The teacher gets the same task as any model, so it has seen no hidden rating. Without pairs
    there is nothing to fill in. `probe=False` keeps the Probe's ratings from the student.
    """

    student: Model
    teacher: Model
    probe: bool = True

    def __post_init__(self) -> None:
        vars(self).update({k: as_model(x) for k, x in vars(self).items() if hasattr(x, "fit")})
        super().__post_init__()

    def needs(self, task: Task, rows: Rows) -> list[Request]:
        return [Request(self.teacher, task, task.data.pairs)] if len(task.data.pairs) else []

    def learn(self, task: Task, parent: Chain) -> Learnt:
        data, pairs = (task if self.probe else task.rehearsal).data, task.data.pairs
        if len(pairs):
            if task.cached:
                [guess] = forecast(self.needs(task, pairs), local=True)
            else:
                guess = self.teacher.train(task).predict(pairs)
            guess = guess.clip(data.low / data.unit, data.high / data.unit)
            data = data.with_ratings(data.join(pairs), np.concatenate((data.r, guess)))
        return Taught(self.student.train(Task(data, task.seed, task.threads)))

    def after(self, parent: Model) -> Model:
        """Earlier stages join the student, so that all of them see the same ratings."""
        return replace(self, student=parent.then(self.student))

    def memory(self, data: Data) -> int:
        return 48 * len(data) + max(self.student.memory(data), self.teacher.memory(data))


@dataclass(frozen=True, eq=False, repr=False)
class Taught(Learnt):
    student: Chain

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        return replace(self.student, threads=threads).predict(rows)

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        mean, *shares = self.student.explain(row)
        return [Share("change of mean", mean.value - float(base[0])), *shares]

    def item_similarity(self, item: int) -> Floats | None:
        return self.student.item_similarity(item)

    @property
    def n_parameters(self) -> int:
        return self.student.n_parameters

    def check(self, data: Data) -> None:
        self.student.check(data)
