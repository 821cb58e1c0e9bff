"""The ratings that the course runs on, and what can be run and claimed on them."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from IPython import get_ipython

from bkit.core.model import as_model
from bkit.core.task import Task
from bkit.files.options import Flags
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.readers import load
from bkit.support import checks

NEEDS, LEFT_OUT = "# needs:", "Left out"
CAVEAT = (
    "Without the Qualifying answers, these scores are on part of the official Probe: expect them "
    "to sit .005 to .011 above the published Quiz scores, whose models trained on all of Probe."
)


def ratings() -> Ratings:
    """The source that `--data` and its flags describe, or else the bundled set.

    From now on, a cell with the line `# needs: dates` is skipped if the data has none.
    """
    shell = get_ipython()
    if shell and _skip_if_lacking not in shell.input_transformers_post:
        shell.input_transformers_post.append(_skip_if_lacking)
    source = os.environ.get("BKIT_DATA") or None
    return _load(source, source and os.environ.get("BKIT_DATA_OPTIONS"))


@cache
def _load(source: str | None, options: str | None) -> Ratings:
    return load.read(source, Flags(**json.loads(options or "{}")))


def has(feature: str) -> bool:
    """Does the data have "dates", "titles", "years" or "genres"? Is it the "bundled" set?

    Is it the "netflix" data, with the "answers" that make scores official? Has its split a "quiz"?
    """
    data = ratings()
    columns = [] if data.catalog is None else data.catalog.columns
    found = {
        "dates": data.dated,
        "titles": "title" in columns,
        "years": "year" in columns,
        "genres": "genres" in columns,
        "netflix": data.official_probe is not None,
        "answers": data._answers is not None,
        "quiz": data._answers is None or data._answers.marked,
        "bundled": not os.environ.get("BKIT_DATA"),
    }
    checks.choice("feature", feature, found)
    return found[feature]


def caveat() -> str:
    """What to say under scores that stand beside published ones, if anything."""
    return CAVEAT if has("netflix") and not has("answers") else ""


def _skip_if_lacking(lines: list[str]) -> list[str]:
    needs = " ".join(line.removeprefix(NEEDS) for line in lines if line.startswith(NEEDS))
    lacking = [feature for feature in needs.replace(",", " ").split() if not has(feature)]
    what = " and ".join(lacking).replace("bundled", "the bundled ratings")
    return [f"print('Skipped: this cell needs {what}.')\n"] if lacking else lines


def finding(claim: str, holds: Any) -> None:
    """Check a claim of the prose. It was written for the bundled set, and must hold there."""
    if not holds and has("bundled"):
        raise AssertionError(f"the bundled ratings do not bear this out: {claim}")
    print(f"✓ {claim}" if holds else f"✗ Not so on these ratings: {claim}")


def runnable(models: Mapping[str, Any], split: Split) -> dict[str, Any]:
    """The models that this data and this machine allow. Each of the others gets a line."""
    data, kept = Task.of(split).data, {}
    for name, model in models.items():
        needed = as_model(model).memory(data)
        if needed > checks.free_memory():
            print(f"{LEFT_OUT}: {name} needs {needed / 1e9:,.1f} GB, more memory than is free.")
        elif not data.dated and as_model(model).needs_dates:
            print(f"{LEFT_OUT}: {name} needs dates.")
        else:
            kept[name] = model
    return kept
