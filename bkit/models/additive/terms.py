"""The terms of sections 2.1 to 2.3. Add them up to make a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from bkit.models.additive.groups import KEYS
from bkit.models.additive.sums import Term
from bkit.models.similarity.measures import Similarity
from bkit.ratings.calendar import BASE
from bkit.support import checks
from bkit.support.settings import Count, NonNegative, Range

LIKENESS = Similarity("cosine", power=2)


@dataclass(frozen=True, repr=False)
class FixedBiases(Term):
    """b_u + b_i as shrunk averages that are never trained (section 2.1).

    b_i = sum(r - mu) / (25 + n_i), then b_u = sum(r - mu - b_i) / (10 + n_u)
    """

    place: ClassVar[int] = 0
    fixed: ClassVar[bool] = True

    @property
    def symbols(self) -> dict[str, bool]:
        return {"b_u": True, "b_i": True}

    def latex(self) -> str:
        return r"\bar b_u + \bar b_i"


@dataclass(frozen=True, repr=False)
class UserBias(Term):
    """How generous a user is (section 2.1).

        b_u(t) = b_u + alpha_u dev_u(t) + b_ut

    `drift` adds the second part, giving b_u(1); `daily` adds the third, giving b_u(3).
    dev_u(t) is sign(t - t_u) |t - t_u|^0.4, centred on the user's ratings.
    """

    drift: bool = False
    daily: bool = False
    place: ClassVar[int] = 1

    @property
    def symbols(self) -> dict[str, bool]:
        return {"b_u": True, "alpha_u": self.drift, "b_ut": self.daily}

    def latex(self) -> str:
        return self.join(b_u="b_u", alpha_u=r"\alpha_u\,\widehat{dev}_u(t)", b_ut="b_{u,t}")


@dataclass(frozen=True, repr=False)
class ItemBias(Term):
    """How well liked a film is (section 2.1).

        b_i(t) = b_i + b_i,Bin(t)

    `bins` cuts the training data's span into equal periods; the report has 30. `scaled`
    multiplies b_i(t) by c_u + c_ut, how strongly the user answers to it that day (Koren, 2009).
    """

    bins: Count | None = None
    scaled: bool = field(default=False, metadata={"before": False})
    place: ClassVar[int] = 2

    @property
    def symbols(self) -> dict[str, bool]:
        return {"b_i": True, "b_it": self.bins is not None, "c_u": self.scaled, "c_ut": self.scaled}

    def latex(self) -> str:
        b_i = self.join(b_i="b_i", b_it=r"b_{i,\mathrm{Bin}(t)}")
        return f"({b_i})(c_u + c_{{u,t}})" if self.scaled else b_i


@dataclass(frozen=True, repr=False)
class Frequency(Term):
    """The lecture's frequency effect: a film fares differently when rated in a long sitting.

        b_i,f  with  f = floor(log_base F_ut)

    F_ut counts the user's films of that day, held-out pairs included, and is 1 on an unseen day.
    """

    base: Annotated[float, Range(1.1)] = BASE
    place: ClassVar[int] = 3

    @property
    def symbols(self) -> dict[str, bool]:
        return {"b_if": True}

    def latex(self) -> str:
        return r"b_{i,f_{ut}}"


@dataclass(frozen=True, repr=False, init=False)
class Bias(Term):
    """A term of your own: one bias for each combination of the keys.

        Bias("user", "genre")  adds  b_u,genre(i)

    The keys are user, item, day, weekday, month, genre, year and decade (the film's release).
    A film's several genres are averaged. No genre, no year or an unseen combination adds 0.
    """

    keys: tuple[str, ...]
    place: ClassVar[float] = 3.5

    def __init__(self, *by: str, keys: tuple[str, ...] = ()) -> None:
        for key in (*by, *keys) or [None]:
            checks.choice("each key of a Bias", key, [*KEYS])
        object.__setattr__(self, "keys", tuple(key for key in KEYS if key in (*by, *keys)))

    def __repr__(self) -> str:
        return f"Bias({', '.join(map(repr, self.keys))})"

    @property
    def symbols(self) -> dict[str, bool]:
        return {"b_g": True}

    @property
    def needs_dates(self) -> bool:
        return any(KEYS[key][0] == "date" for key in self.keys)

    def repeats(self, other: Term) -> bool:
        return self == other

    def latex(self) -> str:
        return f"b_{{{','.join(KEYS[key][2] for key in self.keys)}}}"


@dataclass(frozen=True, repr=False)
class Factors(Term):
    """A film's `factors` traits times the user's taste for them (section 2.1).

        q_i . ( p_u + a_u dev_u(t) + p_ut
                + |R(u)|^-1/2 sum_R(u) (r_uj - b_uj) x_j + |N(u)|^-1/2 sum_N(u) y_j )

    The five parts are `own`, `drift`, `daily`, `asymmetric` and `implicit`. `compact` keeps p_ut as
    one number per rating, p_ut = sum a_uj q_j; by default, when the vectors would pass 2 GB.
    """

    factors: Count = 50
    own: bool = True
    implicit: bool = False
    asymmetric: bool = False
    drift: bool = False
    daily: bool = False
    compact: bool | None = None
    place: ClassVar[int] = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(self.symbols.values()) < 2:
            raise ValueError("Factors needs one of own, implicit, asymmetric, drift and daily")

    @property
    def symbols(self) -> dict[str, bool]:
        return {"q": True, "p": self.own, "a": self.drift, "p_ut": self.daily,
                "x": self.asymmetric, "y": self.implicit}  # fmt: skip

    def latex(self) -> str:
        taste = self.join(
            p="p_u",
            a=r"a_u\,\widehat{dev}_u(t)",
            p_ut="p_{u,t}",
            x=r"|R(u)|^{-\frac12} \sum_{j \in R(u)} (r_{uj} - b_{uj})\,x_j",
            y=r"|N(u)|^{-\frac12} \sum_{j \in N(u)} y_j",
        )
        return r"q_i^T p_u" if taste == "p_u" else rf"q_i^T \Big({taste}\Big)"


@dataclass(frozen=True, repr=False)
class GlobalNgbr(Term):
    """Weights between films, learnt like any other parameter (section 2.2).

        |R^k|^-1/2 sum_R^k (r_uj - b_uj) w_ij + |N^k|^-1/2 sum_N^k c_ij

    R^k and N^k keep the user's films that are among the `k` most like i; None keeps all. i is
    never among them. `decay` adds
    sum_R^k exp(-|t - t_uj| / 2) d_ij. `sigmoid` drops the two normalisers and passes the sum S
    through lambda (1 / (1 + exp(-S)) - 1/2), with lambda learnt.

    Most pairs of films share too few raters to teach a weight, so w_ij starts at `prior` times the
    multiple of their `similarity`, over a damped total for i, that best fits the ratings. The
    papers have `similarity=Similarity("pearson"), prior=0`.
    """

    k: Count | None = None
    decay: bool = False
    sigmoid: bool = False
    similarity: Similarity = LIKENESS
    prior: NonNegative | None = None
    place: ClassVar[int] = 5

    @property
    def symbols(self) -> dict[str, bool]:
        return {"w": True, "c": True, "d": self.decay, "height": self.sigmoid}

    def latex(self) -> str:
        R, N = ("R(u)", "N(u)") if self.k is None else ("R^k(i;u)", "N^k(i;u)")
        w, c = (
            rf"\sum_{{j \in {R}}} (r_{{uj}} - b_{{uj}})\,w_{{ij}}",
            rf"\sum_{{j \in {N}}} c_{{ij}}",
        )
        plain = rf"|{R}|^{{-\frac12}} {w} + |{N}|^{{-\frac12}} {c}"
        return self.join(
            w=rf"\lambda\,\sigma\Big({w} + {c}\Big)" if self.sigmoid else plain,
            d=rf"\sum_{{j \in {R}}} e^{{-|t - t_{{uj}}|/2}}\,d_{{ij}}",
        )
