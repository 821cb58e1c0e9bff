"""The notebook tests must be able to fail."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from notebook_checks import Roughly, ambiguous

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("stored", "found", "same"),
    [
        ("RMSE 0.8916", "RMSE 0.8924", True),
        ("RMSE 0.8916", "RMSE 0.8936", False),
        ("RMSE 0.892", "RMSE 0.894", False),
        ("RMSE 1.0527", "RMSE 1.0547", False),
        ("-0.0002", "0.0003", True),
        ("-0.0200", "0.0200", False),
        ("12.3%", "12.4%", True),
        ("12.3%", "12.5%", False),
        ("671 users", "672 users", False),
        ("SVD 0.9", "kNN 0.9", False),
        ("0.9", "0.9 0.9", False),
        ("0.9", "nan", False),
        ("Ours: a: 0.8812\nPublished: a: 0.8812", "Ours: a: 0.8813\nPublished: a: 0.8812", True),
        ("Ours: a: 0.8812\nPublished: a: 0.8812", "Ours: a: 0.8812\nPublished: a: 0.8813", False),
    ],
)
def test_only_decimals_have_slack(stored, found, same):
    assert (Roughly(stored) != Roughly(found)) != same


@pytest.mark.slow
def test_a_stored_rmse_that_is_off_by_two_thousandths_fails(tmp_path, bundled):
    import bkit

    split = bundled.prize_split()
    rmse = bkit.GlobalEffects().fit(split).rmse(split.hidden)
    source = (
        "import bkit\nsplit = bkit.load().prize_split()\n"
        "print(f'{bkit.GlobalEffects().fit(split).rmse(split.hidden):.4f}')"
    )
    cells = [
        new_code_cell(source, execution_count=1, outputs=[new_output("stream", text=f"{x:.4f}\n")])
        for x in (rmse + 0.0005, rmse + 0.002)
    ]
    cells.append(new_code_cell("import pathlib\npathlib.Path('once').mkdir()"))
    nbformat.write(new_notebook(cells=cells), tmp_path / "stored.ipynb")
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "-rA", tmp_path]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert "2 failed, 5 passed" in report
    assert "Cell 1: Cell outputs differ" in report
    assert "FileExistsError" in report


def test_a_name_that_depends_on_the_order_of_cells_is_found():
    cells = ["a = b = c = 1", "a = 2\nb = 2\nprint(b, c)", "def f():\n    return a", "c += 1"]
    assert ambiguous(cells) == ["a", "c"]
