"""`--data`, and a flag for each option of `bkit.load`. Kernels get them through the environment."""

import argparse
import json
import os
from typing import Any

from bkit.files.options import DECLARED

SOURCE = 'a file, folder or archive of ratings, or a name such as "ml-1m"'
KINDS: dict[str, dict[str, Any]] = {
    "column": {"type": lambda word: int(word) if word.isdecimal() else word, "metavar": "COLUMN"},
    "list": {"action": "append", "metavar": "ONE"},
    "range": {"nargs": 2, "type": float, "metavar": ("LOW", "HIGH")},
    "switch": {"action": argparse.BooleanOptionalAction},
    "text": {"metavar": "TEXT"},
}


def add(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "Repeat a flag that takes ONE to give several.")
    group.add_argument("--data", metavar="SOURCE", help=SOURCE)
    for name, (kind, text) in DECLARED.items():
        group.add_argument(f"--{name.replace('_', '-')}", help=text, **KINDS[kind])
    group.add_argument("--no-date", dest="date", action="store_const", const=False, help="undated")


def export(parsed: argparse.Namespace) -> None:
    given = {k: value for k, value in vars(parsed).items() if k in DECLARED and value is not None}
    if given and not os.environ.get("BKIT_DATA"):
        raise ValueError(f"--{next(iter(given)).replace('_', '-')} needs --data")
    if given or getattr(parsed, "data", None):
        os.environ["BKIT_DATA_OPTIONS"] = json.dumps(given)
