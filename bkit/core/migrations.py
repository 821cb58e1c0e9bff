"""How a fit that an older bkit saved becomes one of today's.

A file holds each object as the name of its class and its fields. When a saved class changes its
name, its fields or their meaning, add a step under the current version, or under a new one if that
has been released. A missing field is refused: say here what value the old code behaved as.
A new option can say so itself, as `field(default=..., metadata={"before": ...})`.

    rename("Lists", "Sparse")                       the class; "dict" dissolves it into its parent
    rename("Machine", h="hidden")                   a field
    add("Calendar", beta=0.4)                       a new field
    drop("Product", "size")
    edit("Product", lambda old: {"p": old["p"].T})  sets fields; old's values are already migrated
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Fields = dict[str, Any]
Step = tuple[str, Callable[[Fields], tuple[str, Fields]]]  # a class, and what becomes of one


def rename(kind: str, to: str = "", /, **names: str) -> Step:
    return kind, lambda old: (to or kind, {names.get(name, name): old[name] for name in old})


def edit(kind: str, changes: Callable[[Fields], Fields]) -> Step:
    return kind, lambda old: (kind, old | changes(old))


def add(kind: str, /, **values: Any) -> Step:
    return edit(kind, lambda old: values)


def drop(kind: str, *names: str) -> Step:
    return kind, lambda old: (kind, {name: old[name] for name in old if name not in names})


def _without_absent_symbols(old: Fields) -> Fields:
    compact = {"p_ut"} if len(old["a_uj"]) else set()
    return {"values": {s: x for s, x in old["values"].items() if len(x) or s in compact}}


# The steps that lead to each version from the one before, in order.
STEPS: dict[int, list[Step]] = {
    2: [
        # Ratings and similarities
        rename("Table", "Similarities"),
        add("Calendar", beta=0.4, reach=np.inf),
        add("Average", fewest=0),
        add("Joint", leeway=1e9, most=2**31),
        add("Similarities", vectors=None),
        # Blends
        rename("Terms", "Covariates"),
        rename("Blended", terms="covariates"),
        # Additive models
        rename("Additive", compact="a_uj"),
        add("Additive", groups=()),
        add("Additive", nearness=np.append(np.exp(-0.5 * np.arange(40)), 0).astype(np.float32)),
        edit("Additive", _without_absent_symbols),
    ],
}
VERSION = max(STEPS)


def migrate(version: int, kind: str, fields: Fields) -> tuple[str, Fields]:
    """Today's class and fields for one object in a file of `version`."""
    for later in range(version + 1, VERSION + 1):
        for subject, change in STEPS[later]:
            if subject == kind:
                kind, fields = change(fields)
    return kind, fields
