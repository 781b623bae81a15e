"""Recordings of other people's programs, made by the released build and read from ../shared."""

import pytest

import sit
from harness import ROOT, STALLPLANE

CASES = sit.load(ROOT / "tests/cases/cases.toml")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "capture" in case])
def test_the_first_screen_is_right(name):
    faults = sit.check_case(STALLPLANE, None, CASES[name])
    if faults is None:
        pytest.skip("needs ../shared/captures")
    assert not faults
