"""Runs the cmocka programs, built with AddressSanitizer and UndefinedBehaviorSanitizer."""

import pathlib

import pytest

from harness import ROOT, SANITIZED, run

NAMES = sorted(source.stem for source in pathlib.Path(__file__).parent.glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_each_cmocka_program_passes(name):
    assert "[  PASSED  ]" in run(SANITIZED.parent / "tests/unit" / name, cwd=ROOT).stderr
