"""The page's first screen for each planted cause, recorded for real."""

import sys

import pytest

import exam
from browser import assert_verdict_is_the_texts, open_page, step_times_ns, text_of
from harness import SANITIZED, STALLPLANE, length, needs_probes, run

pytestmark = [needs_probes, pytest.mark.thorough, pytest.mark.serial]


@pytest.mark.parametrize("name", exam.CASES)
def test_the_page_shows_the_same_cause_as_the_text_report(tmp_path, name):
    recorded = exam.record(STALLPLANE, sys.executable, exam.case_named(name), tmp_path)
    if not recorded:
        pytest.skip("this machine cannot plant the cause")
    report, _ = recorded
    run(SANITIZED, "report", tmp_path / "logs", "--html", tmp_path / "report.html")
    with open_page(tmp_path / "report.html") as page:
        assert_verdict_is_the_texts(page, tmp_path / "logs")
        assert text_of(page, ".verdict").startswith(("SLOW", "STALLS")) == bool(report["findings"])
        steps = report["loops"][0]["steps"]
        assert step_times_ns(page) == {step["number"]: length(step) for step in steps}
