"""Immutable descriptions, such as a model. A setting's annotation is its range."""

from __future__ import annotations

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Self, Union, get_args, get_origin, get_type_hints

from bkit.support import checks


class Range(NamedTuple):
    low: float
    high: float = math.inf


SIZES = "factors", "hidden"  # a description shows these even at their defaults
Count = Annotated[int, Range(1)]
NonNegative = Annotated[float, Range(0)]
Positive = Annotated[float, Range(1e-3)]
Fraction = Annotated[float, Range(0, 1)]


@dataclass(frozen=True, repr=False)
class Settings:
    """Subclass it as a frozen dataclass. `Annotated[str, options]` declares a choice."""

    def __post_init__(self) -> None:
        for name, annotation in _annotations(type(self)).items():  # type: ignore[arg-type]
            _check(name, getattr(self, name), annotation)

    def __init_subclass__(cls) -> None:
        if not _is_bkits(cls) and "__eq__" not in vars(cls):  # it may keep more than its fields
            cls.__eq__, cls.__hash__ = _same_attributes, lambda self: hash(type(self))  # type: ignore

    def __repr__(self) -> str:
        usual = {f.name: f.default for f in fields(self)}
        shown = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name not in usual or repr(value) != repr(usual[name]) or (name in SIZES and value)
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def using(self, **settings: Any) -> Self:
        """The same with other settings."""
        names = [f.name for f in fields(self)]
        if unknown := settings.keys() - names:
            raise ValueError(f"{self!r} has no setting {min(unknown)!r}; it has {', '.join(names)}")
        return replace(self, **settings)

    @property
    def parts(self) -> list[Any]:
        """The descriptions inside this one: stages, terms, members or a similarity."""
        values = vars(self).values()
        flat = (x for value in values for x in (value if isinstance(value, tuple) else [value]))
        return [x for x in flat if isinstance(x, Settings)]

    @property
    def all_parts(self) -> list[Any]:
        """This description, and those inside it at any depth."""
        return [self, *(inner for part in self.parts for inner in part.all_parts)]

    @property
    def cacheable(self) -> bool:
        """Do the settings and bkit's own code settle the predictions?"""
        return _is_bkits(type(self)) and all(part.cacheable for part in self.parts)

    @property
    def needs_dates(self) -> bool:
        return any(part.needs_dates for part in self.parts)


def _is_bkits(kind: type) -> bool:
    return kind.__module__.startswith("bkit.")


def _same_attributes(a: Any, b: Any) -> bool:
    with suppress(ValueError, TypeError):  # arrays and frames have no plain equality
        return type(a) is type(b) and vars(a) == vars(b)
    return False


@cache
def _annotations(kind: Any) -> dict[str, Any]:
    with suppress(NameError):  # a subclass may name types that are local to a function
        hints = get_type_hints(kind, include_extras=True)
        return {f.name: hints[f.name] for f in fields(kind)}
    return {}


def _check(name: str, value: Any, annotation: Any) -> None:
    arguments = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType):
        if value is not None and arguments[1:] == (NoneType,):
            _check(name, value, arguments[0])
    elif get_origin(annotation) is Annotated:
        kind, allowed = arguments[:2]
        if isinstance(allowed, Range):
            (checks.integer if kind is int else checks.number)(name, value, *allowed)
        elif isinstance(allowed, Collection):
            checks.choice(name, value, allowed)
    elif annotation is bool:
        checks.choice(name, value, (True, False))
    elif isinstance(annotation, type) and issubclass(annotation, Settings):  # noqa: SIM102
        if not isinstance(value, annotation):
            raise TypeError(f"{name} must be a bkit.{annotation.__name__}, not {value!r}")
