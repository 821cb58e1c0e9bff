"""Compiled code on disk is never stale or mistaken, and never needed."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

HELPER = """
from bkit.support.jit import inlined
OFFSET = {offset}

@inlined
def scaled(x):
    return {factor} * x
"""
KERNELS = """
from bkit.support.jit import kernel
from made_up.helper import OFFSET, scaled

def variant(extra):
    @kernel
    def rule(x):
        return scaled(x) + OFFSET + extra

    return rule
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "made_up").mkdir()
    (tmp_path / "made_up" / "kernels.py").write_text(KERNELS)

    def run(code, factor=2, offset=0):
        (tmp_path / "made_up" / "helper.py").write_text(HELPER.format(factor=factor, offset=offset))
        path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
        env = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
        command = [
            sys.executable,
            "-B",
            "-c",
            code.replace("IMPORT", "from made_up.kernels import *"),
        ]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True).stdout.split()

    return run


def test_an_edit_of_a_helper_or_a_constant_in_another_file_takes_effect(run):
    code = "IMPORT; f = variant(0); print(f(10), len(f.stats.cache_hits))"
    assert run(code) == ["20", "0"]
    assert run(code) == ["20", "1"]
    assert run(code, factor=3) == ["30", "0"]
    assert run(code, factor=3, offset=1) == ["31", "0"]


def test_no_two_variants_or_signatures_share_an_index(run, tmp_path):
    code = "IMPORT; print(variant(1)(10), variant(2)(10), variant(2)(0.5))"
    assert run(code) == run(code) == ["21", "22", "3.0"]
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.1.nbc"))) == 3


@pytest.mark.parametrize("step", ["_CacheLocator.ensure_cache_path", "IndexDataCacheFile.save"])
def test_it_runs_on_a_read_only_or_full_disk(run, step):
    fail = f"import os, numba.core.caching as c; c.{step} = lambda *_: os.close(-1)"
    assert run(f"{fail}; IMPORT; print(variant(1)(10))") == ["21"]
