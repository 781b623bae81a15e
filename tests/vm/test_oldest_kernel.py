"""The guest that `make test` boots. Older verifiers refuse probes that newer ones accept."""

import platform

import pytest

from harness import BUILD
from vm import guest

KERNEL = "6.1-arm64" if platform.machine() == "aarch64" else "6.1"


def test_the_smoke_tests_pass_on_debians_6_1():
    if reason := guest.why_not(KERNEL):
        pytest.skip(reason)
    result = guest.run_tests(KERNEL, BUILD, ["smoke"])
    console = (result.directory / "console.log").read_text()
    assert not result.problems and not result.counts["skipped"], console[-8000:]
    assert result.release.startswith("6.1.")
