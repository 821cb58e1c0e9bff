"""What a result allows the text to claim."""

import os
from dataclasses import astuple, dataclass
from typing import Any

import polars as pl

from bkit.course.source import has
from bkit.support import checks

FAILED = "✗ Not so on these ratings"


@dataclass(frozen=True)
class Verdict:
    """The answer of an interval to `<` or `>`. It is None where the interval holds the bound."""

    holds: bool | None
    evidence: str = ""

    def __bool__(self) -> bool:
        return bool(self.holds)

    def __str__(self) -> str:
        return {True: "yes", False: "no", None: "undecided"}[self.holds]


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        tiny = 0 < max(abs(self.low), abs(self.high)) < 5e-5  # or a verdict would stand by zeros
        value, low, high = (format(x, ".1e" if tiny else "z.4f") for x in astuple(self))
        return f"{value}, 95% interval {low} to {high}"

    def __neg__(self) -> "Interval":
        return Interval(-self.value, -self.high, -self.low)

    def __lt__(self, bound: float) -> Verdict:
        return self._verdict(self.high < bound, self.low > bound)

    def __gt__(self, bound: float) -> Verdict:
        return self._verdict(self.low > bound, self.high < bound)

    def within(self, margin: float) -> Verdict:
        """Is it nearer to 0 than `margin`? That an interval holds 0 does not show this."""
        inside = -margin < self.low and self.high < margin
        return self._verdict(inside, self.low > margin or self.high < -margin)

    def words(self, lower: str, higher: str, undecided: str = "cannot be told from") -> str:
        """The phrase that fits the sign."""
        return lower if self < 0 else higher if self > 0 else undecided

    def _verdict(self, proved: bool, refuted: bool) -> Verdict:
        return Verdict(True if proved else False if refuted else None, f" ({self})")


def gap(scores: pl.DataFrame, model: str | int = -1) -> Interval:
    """A model's difference in a table of `bkit.compare`, by name or row. Below 0 is better."""
    if isinstance(model, str):
        checks.choice("model", model, names := scores["model"].to_list())
        model = names.index(model)
    return Interval(*scores.select("difference", "low", "high").row(model))


def finding(claim: str, holds: Any) -> None:
    """Print a claim with its verdict. Only the tests stop at one that fails on the bundled set."""
    verdict = holds if isinstance(holds, Verdict) else Verdict(bool(holds))
    start = {True: "✓", False: f"{FAILED}:", None: "? Undecided on these ratings:"}[verdict.holds]
    print(f"{start} {claim}{verdict.evidence}")
    if verdict.holds is False and os.environ.get("BKIT_STRICT") and has("bundled"):
        raise AssertionError(f"the bundled ratings do not bear this out: {claim}")
