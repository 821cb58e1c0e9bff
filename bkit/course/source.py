"""The ratings that the course runs on, and what can be run and claimed on them."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from IPython import get_ipython

from bkit.core.model import as_model
from bkit.core.task import Task
from bkit.files.options import Flags
from bkit.models.additive.layout import is_compact
from bkit.models.additive.presets import svdpp3
from bkit.ratings.calendar import Calendar
from bkit.ratings.ratings import Ratings
from bkit.ratings.splits import Split
from bkit.readers import load
from bkit.support import checks

NEEDS, LEFT_OUT, SKIPPED = "# needs:", "Left out", "Skipped"
AMPLE = 20_000  # hidden ratings: about as many as five splits of the bundled set have
EXPLORED = 12_000  # users: of Netflix's, enough for one split to be ample
CAVEAT = (
    "Without the Qualifying answers, these scores are on part of the official Probe: expect them "
    "to sit .005 to .011 above the published Quiz scores, whose models trained on all of Probe."
)


def ratings() -> Ratings:
    """The source that `--data` and its flags describe, or else the bundled set."""
    source = os.environ.get("BKIT_DATA") or None
    saved = os.path.getmtime(source) if source and os.path.exists(source) else None
    return _load(source, source and os.environ.get("BKIT_DATA_OPTIONS"), saved)


def in_hand() -> Ratings:
    """The notebook's variable `ratings`, however it was loaded, or else the course's."""
    shell = get_ipython()
    found = shell and shell.user_ns.get("ratings")
    return found if isinstance(found, Ratings) else ratings()


def splits(data: Ratings) -> list[Split]:
    """Five Prize splits for `bkit.compare` to pool, or just the first if it hides enough."""
    first = data.prize_split()
    return data.prize_splits(5) if len(first.hidden) < AMPLE else [first]


def sample(data: Ratings) -> Ratings:
    """To explore on: all the ratings or, if they are many, those of 12,000 users, named so."""
    return data.sample_users(EXPLORED)


def compact(split: Split) -> bool | None:
    """True if Table 1's largest model must keep p_ut compact, for `using(compact=)`; else None.

    The two forms score differently, so a curve that changed form on its way would show a step.
    """
    data = Task.of(split).data
    return (data.dated and is_compact(svdpp3(2000), len(Calendar.of(data).keys))) or None


def where(trials: Split | Sequence[Split]) -> str:
    """What a score was measured on, for its caption."""
    trials = [trials] if isinstance(trials, Split) else trials
    pooled = f", pooled over {len(trials)} splits" if len(trials) > 1 else ""
    return f"Quiz and Test of {trials[0].ratings.name}{pooled}"


@cache
def _load(source: str | None, options: str | None, saved: float | None) -> Ratings:
    """Read again once the file has been `saved` again."""
    return load.read(source, Flags(**json.loads(options or "{}")))


def forget() -> None:
    """Give back the memory of the ratings that were loaded."""
    _load.cache_clear()


def features() -> dict[str, bool]:
    """What the ratings in hand have, or are."""
    data, bundled = in_hand(), _load(None, None, None)
    columns = [] if data.catalog is None else data.catalog.columns
    return {
        "dates": data.dated,
        "titles": "title" in columns,
        "years": "year" in columns,
        "genres": "genres" in columns,
        "netflix": data.official_probe is not None,
        "answers": data._answers is not None,
        "quiz": data._answers is None or data._answers.marked,
        "bundled": all(np.array_equal(getattr(data, n), getattr(bundled, n)) for n in "uitr"),
    }


def has(feature: str) -> bool:
    """Have the ratings in hand "dates", "titles", "years" or "genres"? Are they the "bundled" set?

    Are they "netflix", with the "answers" that make scores official? Has their split a "quiz"?
    """
    checks.choice("feature", feature, found := features())
    return found[feature]


def caveat() -> str:
    """What to say under scores that stand beside published ones, if anything."""
    return CAVEAT if has("netflix") and not has("answers") else ""


def _skip_if_lacking(lines: list[str]) -> list[str]:
    needs = " ".join(line.removeprefix(NEEDS) for line in lines if line.startswith(NEEDS))
    lacking = [feature for feature in needs.replace(",", " ").split() if not has(feature)]
    what = " and ".join(lacking).replace("bundled", "the bundled ratings")
    return [f"print('{SKIPPED}: this cell needs {what}.')\n"] if lacking else lines


if _shell := get_ipython():  # a cell with the line `# needs: dates` is skipped if there are none
    _shell.input_transformers_post.append(_skip_if_lacking)


def runnable(models: Mapping[str, Any], split: Split | Sequence[Split]) -> dict[str, Any]:
    """The models that this data and this machine allow. Each of the others gets a line."""
    data, kept = Task.of(split if isinstance(split, Split) else split[0]).data, {}
    for name, model in models.items():
        needed = as_model(model).memory(data)
        if needed > checks.free_memory():
            print(f"{LEFT_OUT}: {name} needs {needed / 1e9:,.1f} GB, more memory than is free.")
        elif not data.dated and as_model(model).needs_dates:
            print(f"{LEFT_OUT}: {name} needs dates.")
        else:
            kept[name] = model
    return kept
