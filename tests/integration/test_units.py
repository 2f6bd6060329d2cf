"""Runs the cmocka programs, so that one report covers all tests."""

import subprocess

import pytest

from harness import ROOT


@pytest.mark.parametrize("name", sorted(source.stem for source in ROOT.glob("tests/unit/test-*.c")))
def test_unit(build, name):
    result = subprocess.run([build / "tests/unit" / name], cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
