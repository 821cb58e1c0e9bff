"""A model as a sum of terms, with its training settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar

from bkit.core.model import Model
from bkit.core.stages import Chain, Learnt
from bkit.core.task import Task
from bkit.models.additive import defaults, layout, training
from bkit.models.additive.defaults import KINDS
from bkit.ratings.encoding import Data
from bkit.support import checks
from bkit.support.settings import Count, Fraction, Range

Table = tuple[tuple[str, float], ...]  # a dict that can be hashed
NUMBERS = ("epochs", "anneal", "spread")
TABLES = ("rate", "penalty", "shrinkage")


@dataclass(frozen=True, repr=False)
class Term(Model):
    """One term. On its own it is the sum of just itself."""

    place: ClassVar[int]  # in the printed formula
    fixed: ClassVar[bool] = False

    @property
    def symbols(self) -> dict[str, bool]:
        """The kinds of parameter that this term can have, and whether it has them."""
        raise NotImplementedError

    @property
    def needs_dates(self) -> bool:
        return any(self.symbols.get(symbol) for symbol in defaults.TEMPORAL)

    def latex(self) -> str:
        raise NotImplementedError

    def join(self, **parts: str) -> str:
        return " + ".join(part for symbol, part in parts.items() if self.symbols[symbol])

    def __add__(self, other: Term | Sum) -> Sum:
        return Sum((self,)).__add__(other)

    def using(self, **settings: Any) -> Any:
        own = {f.name: settings.pop(f.name) for f in fields(self) if f.name in settings}
        term = replace(self, **own)
        return Sum((term,)).using(**settings) if settings else term

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return Sum((self,)).learn(task, parent)

    def memory(self, data: Data) -> int:
        return Sum((self,)).memory(data)

    def advice(self, data: Data) -> str:
        return Sum((self,)).advice(data)

    def _repr_latex_(self) -> str:
        return Sum((self,))._repr_latex_()


@dataclass(frozen=True, repr=False)
class Sum(Model):
    """mu plus the terms, all trained together by stochastic gradient descent (section 2).

    `rate`, `penalty` and `shrinkage` take one number for every kind of parameter, or a dict such
    as {"item_factors": 0.01}; what is left out follows the default rule. Rates fall in a straight
    line towards 0, or by the factor `anneal` each epoch. `spread` is the length of the
    films' random starting vectors.
    """

    terms: tuple[Term, ...]
    epochs: Count | None = None
    anneal: Fraction | None = None
    spread: Annotated[float, Range(1e-6, 10)] | None = None
    rate: Table = ()
    penalty: Table = ()
    shrinkage: Table = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", tuple(sorted(self.terms, key=lambda term: term.place)))
        for n, term in enumerate(self.terms):
            for other in self.terms[:n]:
                if term.symbols.keys() & other.symbols.keys():
                    raise ValueError(f"a term is repeated: {other!r} and {term!r}")
        super().__post_init__()
        names = [KINDS[symbol].name for symbol in self.symbols]
        for setting in TABLES:
            given = getattr(self, setting)
            table = (
                dict(given) if isinstance(given, tuple | Mapping) else dict.fromkeys(names, given)
            )
            for name, value in table.items():
                checks.choice(f"each key of {setting}", name, names)
                checks.number(f"the {setting} of {name}", value)
            object.__setattr__(
                self, setting, tuple(sorted((k, float(v)) for k, v in table.items()))
            )

    def __add__(self, other: Term | Sum) -> Sum:
        if not isinstance(other, Term | Sum):
            return NotImplemented
        other = other if isinstance(other, Sum) else Sum((other,))
        settings: dict[str, Any] = {t: getattr(self, t) + getattr(other, t) for t in TABLES}
        for name in NUMBERS:
            values = {getattr(self, name), getattr(other, name)} - {None}
            if len(values) > 1:
                raise ValueError(f"the two sides differ in {name}; set it on the sum instead")
            settings[name] = values.pop() if values else None
        return Sum(self.terms + other.terms, **settings)

    def using(self, **settings: Any) -> Any:
        for name in TABLES:
            if isinstance(settings.get(name), Mapping):
                settings[name] = dict(getattr(self, name)) | dict(settings[name])
        return super().using(**settings)

    def __repr__(self) -> str:
        given = {name: dict(getattr(self, name)) or None for name in TABLES}
        given = {name: getattr(self, name) for name in NUMBERS} | given
        shown = ", ".join(f"{name}={value}" for name, value in given.items() if value is not None)
        terms = " + ".join(map(repr, self.terms))
        return f"({terms}).using({shown})" if shown else terms

    def _repr_latex_(self) -> str:
        left = r"\hat r_{ui}(t)" if self.needs_dates else r"\hat r_{ui}"
        biases = " + ".join([r"\mu", *(t.latex() for t in self.terms if t.place < 4)])
        lines = [biases, *(t.latex() for t in self.terms if t.place >= 4)]
        joint = r" \\ &\quad {} + " if len("".join(lines)) > 150 else " + "
        return rf"$$\begin{{aligned}} {left} &= {joint.join(lines)} \end{{aligned}}$$"

    @property
    def symbols(self) -> list[str]:
        return [symbol for term in self.terms for symbol, on in term.symbols.items() if on]

    def option(self, name: str, otherwise: Any = None) -> Any:
        """A setting of whichever term has it, such as "factors" or "k"."""
        values = (getattr(term, name, None) for term in self.terms)
        return next((value for value in values if value is not None), otherwise)

    def settings(self, n_ratings: int) -> dict[str, Any]:
        """Everything that training on so many ratings will use, in the form that `using` takes."""
        fixed = {symbol for term in self.terms if term.fixed for symbol in term.symbols}
        epochs = self.epochs or defaults.EPOCHS
        spread = self.spread or defaults.scaled("spread", defaults.RULE["spread"], n_ratings)
        found: dict[str, Any] = {"epochs": epochs, "anneal": self.anneal, "spread": spread}
        size = n_ratings, epochs, self.symbols
        for name in TABLES:
            rule = {KINDS[s].name: defaults.default(name, s, *size) for s in self.symbols}
            found[name] = rule | dict(getattr(self, name)) | {KINDS[s].name: 0.0 for s in fixed}
        return found

    def learn(self, task: Task, parent: Chain) -> Learnt:
        return training.train(self, task, parent)

    def memory(self, data: Data) -> int:
        return layout.memory(self, data)

    def advice(self, data: Data) -> str:
        return layout.advice(self, data) or super().advice(data)
