"""Reruns the tests that reach kernels at every other CPU level of this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mlfast._kernels import cpu

TESTS = Path(__file__).parent
KERNEL_TESTS = ["_kernels", "_distance", "neighbors/test_vote.py"]


def python(*arguments, level):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=TESTS.parent,
        env=os.environ | {"MLFAST_CPU": level},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("level", sorted(set(cpu.SUPPORTED_LEVELS) - {cpu.LEVEL}))
def test_kernels_at_another_level(level):
    paths = [str(TESTS / name) for name in KERNEL_TESTS]
    run = python("-m", "pytest", "-q", "-p", "no:cacheprovider", *paths, level=level)
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-2000:]


@pytest.mark.parametrize("cap", cpu.LEVELS)
def test_the_variable_caps_the_level_that_is_loaded(cap):
    code = "import mlfast._kernels.rows.finite as kernel; print(kernel.__file__)"
    expected = cap if cap in cpu.SUPPORTED_LEVELS else cpu.SUPPORTED_LEVELS[-1]
    assert Path(python("-c", code, level=cap).stdout).parents[1].name == expected


def test_an_unknown_level_is_refused():
    run = python("-c", "import mlfast._kernels.cpu", level="sse9")
    assert "MLFAST_CPU is 'sse9'; use one of baseline, avx2, avx512" in run.stderr
