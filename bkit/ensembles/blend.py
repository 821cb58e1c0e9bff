"""A blend is a model: rehearse the members without the Probe, weigh them on it, then refit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import polars as pl

from bkit.core.model import Custom, Model, Request
from bkit.core.outside import Given, vector
from bkit.core.stages import Chain, Learnt, Share
from bkit.core.task import Task
from bkit.ensembles.ridge import FOLDS, fold_of, regress, regress_locally
from bkit.ensembles.weights import KINDS, Covariates
from bkit.experiments.jobs import forecast, stored
from bkit.experiments.scores import named
from bkit.ratings.encoding import NO_ROWS, Data, Rows
from bkit.ratings.splits import Split
from bkit.support import checks
from bkit.support.arrays import Floats, expect
from bkit.support.parallel import progress
from bkit.support.settings import NonNegative


def blend(
    members: Mapping[str, Any] | Sequence[Any],
    kind: str = "ridge",
    *,
    refit: bool = True,
    penalty: float | None = None,
) -> Blend:
    """A weighted sum of `members`, with weights learnt on the Probe (section 2.3.2).

        r(u, i) = mu + c + sum over members k of  w_k(u, i) * (r_k(u, i) - mu)

        "ridge"     w = a
        "bins"      w = a + b[bin], for 15 bins of min(n_u, n_i)
        "personal"  w = a + b[i] + c[u]
        "support"   w = a + b[i] + c * m_i + d * m_u, with m the centred log support

    a shrinks towards equal weights, and the rest towards 0. Unless `penalty` says how much, a's
    is 0.15 sqrt(members / Probe ratings). The Probe is that of `Split.widened`, unless a member is
    `given` or `refit=False`, with which the members never train on the Probe.
    """
    by_name = isinstance(members, Mapping)
    if isinstance(members, Mapping | list | tuple):
        for name, member in members.items() if isinstance(members, Mapping) else enumerate(members):
            if isinstance(member, np.ndarray | pl.Series | list):
                raise TypeError(
                    f"member {name!r} is a bare vector; a blend needs predictions for two sets: "
                    "use bkit.given(split, probe, qualifying)"
                )
    models = named(members)
    return Blend(tuple(models.values()), tuple(models) if by_name else None, kind, refit, penalty)


def given(split: Split, probe: Any, qualifying: Any, name: str = "given") -> Model:
    """A member that only knows its predictions for `split.probe` and `split.qualifying`.

    Make the first without the Probe's ratings, or the blend will trust this member too much.
    """
    parts = {"Probe": (split.probe, probe), "qualifying": (split.hidden, qualifying)}
    tables = (
        ratings.pairs.with_columns(prediction=vector(values, len(ratings), f"{name} ({label})"))
        for label, (ratings, values) in parts.items()
    )
    return Custom(Given(name, pl.concat(tables)), name)


@dataclass(frozen=True, repr=False)
class Blend(Model):
    """See `bkit.blend`."""

    members: tuple[Model, ...]
    names: tuple[str, ...] | None = None
    kind: Annotated[str, KINDS] = "ridge"
    refit: bool = True
    penalty: NonNegative | None = None

    def __repr__(self) -> str:
        members = dict(zip(self.names, self.members, strict=True)) if self.names else self.members
        settings = {name: getattr(self, name) for name in ("kind", "refit", "penalty")}
        shown = (f", {k}={v!r}" for k, v in settings.items() if v != getattr(Blend, k))
        return f"blend({members if self.names else list(members)!r}{''.join(shown)})"

    def after(self, parent: Model) -> Model:
        return replace(self, members=tuple(parent.then(member) for member in self.members))

    def memory(self, data: Data) -> int:
        """For the ratings without the Probe. Each member answers for itself when it trains."""
        return 32 * len(data)

    def needs(self, task: Task, rows: Rows) -> list[Request]:
        final = task if self.refit else task.rehearsal
        return self._rehearsals(task) + [Request(member, final, rows) for member in self.members]

    def _widened(self, task: Task) -> Task:
        """Given predictions cover one Probe only, and without a refit the members lose it."""
        fixed = any(isinstance(getattr(x, "predictor", None), Given) for x in self.all_parts)
        return task.widened if self.refit and not fixed else task

    def _rehearsals(self, task: Task) -> list[Request]:
        task = self._widened(task)
        return [Request(member, task.rehearsal, task.probe.rows) for member in self.members]

    def learn(self, task: Task, parent: Chain) -> Learnt:
        final, task = task if self.refit else task.rehearsal, self._widened(task)
        rows, mean = task.probe.rows, task.rehearsal.data.mean
        size = len(self.members) + 2
        checks.memory(32 * size * (len(rows) + size * FOLDS), "Weighing the members", "Use fewer.")
        x = np.column_stack(forecast(self._rehearsals(task), local=True)).astype(float) - mean
        y = task.probe.r.astype(float) - mean
        covariates = Covariates.of(self.kind, task.rehearsal.data, rows)
        z, inner = covariates.matrix(rows), fold_of(rows.u, rows.i)
        # A rehearsal is judged on this same Probe, so no row may set its own weights.
        outer = fold_of(rows.u, rows.i, salt=1)
        samples = [outer != f for f in range(FOLDS)] if task.rehearsing else [outer >= 0]
        fits = [self._weigh(z[s], x[s], y[s], inner[s]) for s in samples]
        intercepts, tables = map(np.array, zip(*fits, strict=True))
        members = tuple(
            Deferred(member, final) if task.cached else member.train(final, keep=True)
            for member in progress(self.members, "members")
        )
        names = self.names or tuple(named(self.members))
        return Blended(names, members, mean, intercepts, tables, covariates)

    def _weigh(self, z: Any, x: Floats, y: Floats, fold: Floats) -> tuple[float, Floats]:
        line = regress(x, y, self.penalty)
        if not z.shape[1]:
            return line.intercept, line.weights[None]
        left = y - line.intercept - (x * line.weights).sum(axis=1)
        return line.intercept, np.vstack([line.weights, regress_locally(z, x, left, fold)])


@dataclass(frozen=True, eq=False)
class Deferred:
    """A member under `compare`: it trains only if asked for something that the cache lacks."""

    model: Model
    task: Task

    @property
    def chain(self) -> Chain:
        return self.model.train(self.task, keep=True)

    def predict(self, rows: Rows) -> Floats:
        found = stored(Request(self.model, self.task, rows))
        return self.chain.predict(rows) if found is None else found

    def fold_in(self, guest: Data) -> Chain:
        return self.chain.fold_in(guest)

    @property
    def n_parameters(self) -> int:
        return self.chain.n_parameters


@dataclass(frozen=True, eq=False)
class Blended(Learnt):
    names: tuple[str, ...]
    members: tuple[Chain | Deferred, ...]
    mean: float
    intercepts: Floats  # one per fold in a rehearsal, else just one
    coefficients: Floats  # fold x (a, then the columns of `covariates`) x member
    covariates: Covariates

    def _parts(self, rows: Rows) -> Iterator[Floats]:
        """The constant, then each member's share."""
        fold = fold_of(rows.u, rows.i, salt=1) % len(self.intercepts)
        yield self.mean + self.intercepts[fold]
        z = self.covariates.matrix(rows)
        for table, member in zip(self.coefficients.T, self.members, strict=True):
            weight = table[0, fold] + (z @ table[1:])[np.arange(len(rows)), fold]
            yield weight * (member.predict(rows) - self.mean)

    def predict(self, rows: Rows, base: Floats, threads: int) -> Floats:
        return sum(self._parts(rows), start=np.zeros(len(rows))).astype(np.float32)

    def explain(self, row: Rows, base: Floats) -> list[Share]:
        constant, *shares = (float(part[0]) for part in self._parts(row))
        return [Share("intercept", constant - float(base[0])), *map(Share, self.names, shares)]

    def fold_in(self, guest: Chain) -> Learnt:
        coefficients = self.coefficients
        if (
            self.covariates.kind == "personal"
        ):  # a guest had no Probe, so their own coefficients are 0
            shared = coefficients[:, : -len(self.covariates.user_support)]
            coefficients = np.pad(shared, ((0, 0), (0, guest.data.n_users), (0, 0)))
        members = tuple(member.fold_in(guest.data) for member in self.members)
        covariates = replace(self.covariates, user_support=guest.data.user_support)
        return replace(self, members=members, coefficients=coefficients, covariates=covariates)

    def item_similarity(self, item: int) -> Floats | None:
        """The mean over the members that have a view."""
        asked = (member.item_similarity(item) for member in self.members)  # type: ignore[union-attr]
        views = [view for view in asked if view is not None]
        return np.mean(views, axis=0) if views else None

    def tables(self, data: Data) -> dict[str, pl.DataFrame]:
        weights = self.coefficients[:, 0].mean(axis=0)
        return {"weights": pl.DataFrame({"member": self.names, "weight": weights})}

    @property
    def n_parameters(self) -> int:
        return 1 + self.coefficients[0].size + sum(m.n_parameters for m in self.members)

    def check(self, data: Data) -> None:
        expect(self.covariates.user_support, data.n_users)
        expect(self.covariates.item_support, data.n_items)
        columns = 1 + sum(each.size for each in self.covariates.at(NO_ROWS))
        expect(self.coefficients, len(self.intercepts), columns, len(self.names))
        for _, member in zip(self.names, self.members, strict=True):
            member.check(data)  # type: ignore[union-attr]  # a Deferred is never saved
