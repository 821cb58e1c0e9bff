"""The options that settle what a file leaves open, declared once for `load` and the commands."""

import codecs
import json
import re
import shlex
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from bkit.support import checks

ROLES = ("user", "item", "rating", "date")


@dataclass(frozen=True)
class Options:
    """Each is annotated with its kind and its help."""

    user: Annotated[Any, "column", "the users' column: its name, or else its number from 0"] = None
    item: Annotated[Any, "column", "the items' column"] = None
    rating: Annotated[Any, "column", "the ratings' column"] = None
    date: Annotated[Any, "column", "the dates' column"] = None  # False for none
    ignore: Annotated[Any, "list", "columns to leave out"] = ()
    wide: Annotated[Any, "switch", "a survey: a row per person, or a row per film"] = None
    films: Annotated[Any, "list", "a survey's film columns, by name or as First..Last"] = ()
    missing: Annotated[Any, "list", "values that mean no rating, such as 99"] = ()
    scale: Annotated[Any, "range", "the lowest and the highest rating allowed"] = None
    keep: Annotated[Any, "text", "latest, to keep the latest rating of a repeated pair"] = None
    alike: Annotated[Any, "switch", "whether the likes of Heat and HEAT are one id"] = None
    sheet: Annotated[Any, "text", "a workbook's sheet"] = None
    separator: Annotated[Any, "text", "what stands between the fields"] = None
    encoding: Annotated[Any, "text", "of text that is not UTF-8, such as cp1252"] = None
    decimal: Annotated[Any, "text", "the decimal mark: a point or a comma"] = None
    dayfirst: Annotated[Any, "switch", "whether 01/02/2024 is in February"] = None
    yearfirst: Annotated[Any, "switch", "whether 24-01-05 is in 2024"] = None
    date_format: Annotated[Any, "text", "any other form of date, as strptime has it"] = None

    def __post_init__(self) -> None:
        checks.choice("keep", self.keep, (None, "latest"))
        checks.choice("decimal", self.decimal, (None, ".", ","))
        for name, (kind, _) in DECLARED.items():
            value = getattr(self, name)
            if kind == "switch":
                checks.choice(name, value, (None, True, False))
            elif kind == "list":
                values = [value] if np.isscalar(value) else () if value is None else value
                object.__setattr__(self, name, tuple(map(str, values)))
        if self.separator == "":
            raise ValueError("separator must not be empty")
        try:
            " ".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise ValueError(f"there is no text encoding {self.encoding!r}") from None
        if self.scale is not None:
            if np.shape(self.scale) != (2,):
                raise ValueError(f"scale takes two numbers, as in {self.spell(scale=(1, 5))}")
            checks.number("the scale's low end", self.scale[0], -np.inf)
            checks.number("the scale's high end", self.scale[1], self.scale[0])
        for role, column in self.columns.items():
            if not isinstance(column, str):
                checks.integer(f"{role}, unless it is a column's name,", column, 0)

    @property
    def columns(self) -> dict[str, str | int]:
        """The columns that the caller chose, by role."""
        chosen = {role: getattr(self, role) for role in ROLES}
        return {role: c for role, c in chosen.items() if c is not None and c is not False}

    @property
    def headerless(self) -> bool:
        return any(not isinstance(column, str) for column in self.columns.values())

    def numbered(self, width: int) -> Self:
        """For a file of user, item, rating and perhaps date, without a header."""
        return replace(self, user=0, item=1, rating=2, date=width > 3 and self.date is None and 3)

    def spell(self, **advice: Any) -> str:
        """Options as the caller would type them. A list adds to the one that was given."""
        for name, value in advice.items():
            if isinstance(value, list):
                value = [*getattr(self, name), *value]
                advice[name] = value[0] if len(value) == 1 else value
        return self._typed(advice)

    def _typed(self, advice: dict[str, Any]) -> str:
        return ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"
            for name, value in advice.items()
        )


DECLARED = {name: hint.__metadata__ for name, hint in Options.__annotations__.items()}


class Flags(Options):
    """The same options, given to a command."""

    def _typed(self, advice: dict[str, Any]) -> str:
        words = []
        for name, value in advice.items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif isinstance(value, tuple):
                words.append(f"--{flag} {value[0]} {value[1]}")
            else:
                values = value if isinstance(value, list) else [value]
                words += [f"--{flag}={_quoted(str(one))}" for one in values]
        return " ".join(words)


def _quoted(word: str) -> str:
    """Double quotes suit every shell, Windows' too, unless a shell would look inside them."""
    if re.fullmatch(r"(-?\w[\w.-]*)?", word):
        return word
    return shlex.quote(word) if re.search(r'["$`!\\]', word) else f'"{word}"'
