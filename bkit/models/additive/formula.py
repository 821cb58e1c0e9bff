"""Which terms a sum has, and the settings that train them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from bkit.core.model import Model
from bkit.models.additive import defaults, papers
from bkit.models.additive.symbols import SYMBOLS
from bkit.support import checks
from bkit.support.settings import Count, Fraction, Positive, Range

ByName = tuple[tuple[str, float], ...]  # a dict that can be hashed
NUMBERS = ("epochs", "anneal", "spread", "rate_scale")
BY_NAME = ("rate", "penalty", "shrinkage")


@dataclass(frozen=True, repr=False)
class Formula(Model):
    """The description in a `Sum`, which is all that training and a trained rule need of it."""

    terms: tuple[Any, ...]
    epochs: Count | None = None
    anneal: Fraction | None = None
    spread: Annotated[float, Range(1e-6, 10)] | None = None
    rate: ByName = ()
    penalty: ByName = ()
    shrinkage: ByName = ()
    rate_scale: Positive | None = field(default=None, metadata={"before": None})
    published: bool = field(default=False, metadata={"before": False})

    def __post_init__(self) -> None:
        super().__post_init__()
        terms = sorted(self.terms, key=lambda term: (term.place, repr(term)))
        object.__setattr__(self, "terms", tuple(terms))
        for n, term in enumerate(self.terms):
            for other in self.terms[:n]:
                if term.repeats(other):
                    raise ValueError(f"a term is repeated: {other!r} and {term!r}")
        for symbol in self.symbols:
            checks.choice("a term's symbol, unless you add it to symbols.py,", symbol, [*SYMBOLS])
        names = [SYMBOLS[symbol].name for symbol in self.symbols]
        for setting in BY_NAME:
            given = getattr(self, setting)
            named = isinstance(given, tuple | Mapping)
            table = dict(given) if named else dict.fromkeys(names, given)
            for name, value in table.items():
                checks.choice(f"each key of {setting}", name, names)
                checks.number(f"the {setting} of {name}", value)
            pairs = sorted((name, float(value)) for name, value in table.items())
            object.__setattr__(self, setting, tuple(pairs))

    def __repr__(self) -> str:
        given: dict[str, Any] = {name: dict(getattr(self, name)) or None for name in BY_NAME}
        given = {name: getattr(self, name) for name in NUMBERS} | given
        given["published"] = self.published or None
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
        return [*dict.fromkeys(s for term in self.terms for s, on in term.symbols.items() if on)]

    @property
    def group_keys(self) -> list[tuple[str, ...]]:
        """The keys of each `Bias`."""
        return [term.keys for term in self.terms if "b_g" in term.symbols]

    def option(self, name: str, otherwise: Any = None) -> Any:
        """A setting of whichever term has it, such as "factors" or "k"."""
        values = (getattr(term, name, None) for term in self.terms)
        return next((value for value in values if value is not None), otherwise)

    def pace(self, symbol: str, epoch: int, epochs: int) -> float:
        """The share of its first rate that a symbol has in this epoch."""
        if self.anneal is not None:
            return self.anneal**epoch
        constants, _, falling = papers.recipe(self.symbols)
        if self.published and symbol in constants:
            return 0.9**epoch if symbol in falling else 1
        return 1 - epoch / epochs

    def settings(self, n_ratings: int, units: papers.Units | None = None) -> dict[str, Any]:
        """Everything that training on so many ratings will use, in the form that `using` takes.

        Published constants are as printed, unless there are `units` to convert them to.
        """
        printed = papers.settings(self.symbols, units or papers.Units()) if self.published else {}
        fixed = {SYMBOLS[s].name: 0.0 for term in self.terms if term.fixed for s in term.symbols}
        epochs = self.epochs or printed.get("epochs") or defaults.usual_epochs(n_ratings)
        spread = self.spread or defaults.scaled("spread", defaults.SPREAD, n_ratings)
        found: dict[str, Any] = {"epochs": epochs, "anneal": self.anneal, "spread": spread}
        size = n_ratings, epochs, self.symbols
        for name in BY_NAME:
            rule = {SYMBOLS[s].name: defaults.default(name, s, *size) for s in self.symbols}
            scale = (name == "rate" and self.rate_scale) or 1
            rule = {kind: scale * x for kind, x in (rule | printed.get(name, {})).items()}
            found[name] = rule | dict(getattr(self, name)) | fixed
        return found
