"""A pytest plugin: nbval with a tolerance, from an empty cache that the notebooks share.

The last digits of a fit vary with the CPU, and erasing numbers would leave a test that cannot fail.
"""

import dis
import os
import re
import tempfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbval.plugin import IPyNbCell, IPyNbFile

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


def names(source):
    """The names that a cell sets, and those that it takes from other cells."""
    code, own, taken = (
        compile(TransformerManager().transform_cell(source), "", "exec"),
        set(),
        set(),
    )
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            own.add(step.argval)
        elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in own:
            taken.add(step.argval)
    inner = [code]
    for function in inner:
        inner += [part for part in function.co_consts if hasattr(part, "co_code")]
        steps = dis.get_instructions(function)
        taken |= {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} - own
    return own, taken


def ambiguous(sources):
    """Names that several cells set and some cell takes: they depend on which cell ran last."""
    cells = [names(source) for source in sources]
    setters = Counter(name for own, _ in cells for name in own)
    return sorted({name for _, taken in cells for name in taken if setters[name] > 1})


def twice(file, collect=IPyNbFile.collect):
    """Each cell, and then each again in the same kernel, last first. Fits come from the cache."""

    def test_no_shared_name_is_set_in_two_cells():
        found = ambiguous(item.cell.source for item in cells)
        assert not found, f"set in several cells, and read in another: {', '.join(found)}"

    yield from (cells := list(collect(file)))
    for item in reversed(cells):
        again = {"cell_num": item.cell_num, "cell": item.cell, "options": item.options.copy()}
        again["options"]["check"] = False
        yield IPyNbCell.from_parent(file, name=f"{item.name} again", **again)
    check = test_no_shared_name_is_set_in_two_cells
    yield pytest.Function.from_parent(file, name=check.__name__, callobj=check)


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(IPyNbCell, "sanitize", lambda _, s: Roughly(s) if isinstance(s, str) else s)
    patch.setattr(IPyNbFile, "collect", twice)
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
