"""The arguments of `bkit.load` that settle what a file leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass

from bkit.support import checks


@dataclass(frozen=True)
class Options:
    user: str | int | None = None
    item: str | int | None = None
    rating: str | int | None = None
    date: str | int | None = None  # False for none
    ignore: Sequence[str] = ()
    keep: str | None = None
    wide: bool | None = None
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        checks.choice("keep", self.keep, (None, "latest"))
        checks.choice("wide", self.wide, (None, True, False))
        checks.choice("dayfirst", self.dayfirst, (None, True, False))
        if self.separator == "":
            raise ValueError("separator must not be empty")
        for role, column in self.columns.items():
            if not isinstance(column, str):
                checks.integer(f"{role}, unless it is a column's name,", column, 0)
        ignore = (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore)
        object.__setattr__(self, "ignore", ignore)

    @property
    def columns(self) -> dict[str, str | int]:
        """The columns that the caller chose, by role."""
        chosen = {"user": self.user, "item": self.item, "rating": self.rating, "date": self.date}
        return {role: c for role, c in chosen.items() if c is not None and c is not False}

    @property
    def headerless(self) -> bool:
        return any(not isinstance(column, str) for column in self.columns.values())
