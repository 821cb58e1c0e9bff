"""A model as a sum of terms: what `+` and `using` do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.additive import layout, training
from bkit.models.additive.additive import Additive
from bkit.models.additive.formula import BY_NAME, NUMBERS, Formula
from bkit.models.additive.symbols import SYMBOLS
from bkit.ratings.encoding import Data


@dataclass(frozen=True, repr=False)
class Term(Model):
    """One term. On its own it is the sum of just itself."""

    place: ClassVar[Any]  # in the printed formula
    fixed: ClassVar[bool] = False
    reports_epochs = True

    @property
    def symbols(self) -> dict[str, bool]:
        """The symbols that this term can have, and whether it has them."""
        raise NotImplementedError

    def latex(self) -> str:
        raise NotImplementedError

    def join(self, **parts: str) -> str:
        """The parts, by symbol, that this term has."""
        return " + ".join(part for symbol, part in parts.items() if self.symbols[symbol])

    def repeats(self, other: Term) -> bool:
        return not self.symbols.keys().isdisjoint(other.symbols)

    @property
    def needs_dates(self) -> bool:
        return any(on and SYMBOLS[symbol].time for symbol, on in self.symbols.items())

    def __add__(self, other: Term | Sum) -> Sum:
        return Sum((self,)).__add__(other)

    def using(self, **settings: Any) -> Any:
        model = Sum((self,)).using(**settings)
        return model.terms[0] if model == Sum(model.terms) else model

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return Sum((self,)).learn(task, parent)

    def memory(self, data: Data) -> int:
        return Sum((self,)).memory(data)

    def advice(self, data: Data) -> str:
        return Sum((self,)).advice(data)

    def _repr_latex_(self) -> str:
        return Sum((self,))._repr_latex_()


@dataclass(frozen=True, repr=False)
class Sum(Formula):
    """mu plus the terms, all trained together by stochastic gradient descent (section 2).

    `rate`, `penalty` and `shrinkage` take one number for every kind of parameter, or a dict such
    as {"item_factors": 0.01}; what is left out follows the default rule, whose rates `rate_scale`
    multiplies. Rates fall in a straight line towards 0, or by the factor `anneal` each epoch.
    `spread` is the length of the films' random starting vectors. `published=True` puts the
    papers' constants, which suit the Netflix data, in the place of the default rule.
    """

    reports_epochs = True

    def __add__(self, other: Term | Sum) -> Sum:
        if not isinstance(other, Term | Sum):
            return NotImplemented
        other = other if isinstance(other, Sum) else Sum((other,))
        settings: dict[str, Any] = {t: getattr(self, t) + getattr(other, t) for t in BY_NAME}
        for name in NUMBERS:
            values = {getattr(self, name), getattr(other, name)} - {None}
            if len(values) > 1:
                raise ValueError(f"the two sides differ in {name}; set it on the sum instead")
            settings[name] = values.pop() if values else None
        return Sum(
            self.terms + other.terms, published=self.published or other.published, **settings
        )

    def using(self, **settings: Any) -> Any:
        """The sum's settings, or its terms', such as `factors`. A dict adds to the one there."""
        terms = list(settings.pop("terms", self.terms))
        theirs = {f.name for term in terms for f in fields(term)} & settings.keys()
        for n, term in enumerate(terms):
            terms[n] = replace(term, **{name: settings[name] for name in theirs & {*vars(term)}})
        own = {name: value for name, value in settings.items() if name not in theirs}
        for name in BY_NAME:
            if isinstance(own.get(name), Mapping):
                own[name] = dict(getattr(self, name)) | dict(own[name])
        return super().using(terms=tuple(terms), **own)

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return training.train(self, task, parent, Additive)

    def memory(self, data: Data) -> int:
        return layout.memory(self, data)

    def advice(self, data: Data) -> str:
        return layout.advice(self, data) or super().advice(data)
