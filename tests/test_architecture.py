"""The architecture page's promises."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")
USE = """
import bkit
from bkit.models.additive.terms import ItemDrift
from conftest import made_up

frame = made_up()
fit = (bkit.baseline() + ItemDrift()).fit(bkit.load(frame))
fit.with_user(1, frame.filter(user=103)).save("fit")
fit, row = bkit.load_fit("fit"), frame["user", "item", "date"][0]
parts = dict(fit.explain(*row.row(0)).rows())
assert parts["item drift"] and abs(sum(parts.values()) - fit.predict(row, clip=False)[0]) < 1e-5
assert fit.arrays["items"]["g_i"].abs().max() > 0 and "g_i" in fit.model._repr_latex_()
"""


def test_section_2_can_be_read_in_2500_lines():
    table = PAGE.partition("## Reading")[2].partition("\n## ")[0]
    names = re.findall(r"`([\w/]+\.py)`", table)
    files = [ROOT / (n if n.startswith("bkit/") else f"bkit/models/additive/{n}") for n in names]
    assert 1000 < sum(len(file.read_text("utf-8").splitlines()) for file in files) <= 2500


@pytest.mark.slow
def test_the_edits_that_it_shows_add_a_term(tmp_path):
    for folder in ("bkit", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    files = "symbols.py", "kernel/rule.py", "kernel/rule.py", "terms.py"
    for name, diff in zip(files, re.findall(r"```diff\n(.*?)```", PAGE, re.DOTALL), strict=True):
        anchor, *added = (line[1:] for line in diff.splitlines(keepends=True))
        path = tmp_path / "bkit" / "models" / "additive" / name
        source = path.read_text("utf-8")
        assert source.count(anchor) == 1, anchor
        path.write_text(source.replace(anchor, "".join([anchor, *added])), "utf-8")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "tests")])}
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=env, check=True)
