"""A pytest plugin: nbval with a tolerance, from an empty cache that the notebooks share.

The last digits of a fit vary with the CPU, and erasing numbers would leave a test that cannot fail.
"""

import os
import re
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest

TOLERANCE = Decimal("0.001")
DECIMAL = re.compile(r"(-?\d*\.\d+(?:e[-+]?\d+)?)")
PUBLISHED = re.compile(r"^Published: .*", re.MULTILINE)  # such a panel's values get no slack


def close(a, b):
    """Within the tolerance, which is relative above 1, or within one unit of the last digit."""
    a, b = Decimal(a), Decimal(b)
    last_digit = Decimal(10) ** min(a.as_tuple().exponent, b.as_tuple().exponent)
    return abs(a - b) <= max(TOLERANCE * max(1, abs(a)), last_digit)


class Roughly(str):
    """Text that equals another with the same words and whole numbers, and close decimals."""

    def __ne__(self, other):
        ours, theirs = DECIMAL.split(self), DECIMAL.split(other)
        if PUBLISHED.findall(self) != PUBLISHED.findall(other):
            return True
        return ours[::2] != theirs[::2] or not all(map(close, ours[1::2], theirs[1::2]))


def pytest_configure(config):
    from nbval.plugin import IPyNbCell

    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(IPyNbCell, "sanitize", lambda _, s: Roughly(s) if isinstance(s, str) else s)
    if hasattr(config, "workerinput"):  # an xdist worker inherits what follows
        return
    cache = tempfile.TemporaryDirectory(prefix="bkit-cache-")
    config.add_cleanup(cache.cleanup)
    for name in ("BKIT_DATA", "BKIT_RESULTS", "BKIT_SCHEDULER"):
        patch.delenv(name, raising=False)
    patch.setenv("BKIT_CACHE", cache.name)
    patch.setenv("BKIT_QUIET", "1")
    patch.setenv("BKIT_STRICT", "1")
    patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)


def pytest_itemcollected(item):
    if item.path.suffix == ".ipynb":
        item.add_marker(pytest.mark.slow)
