"""Planted causes and hangs, recorded by a user with no capabilities."""

import fcntl
import json
import os
import sys

import pytest

import exam
from attaching import evidence_of
from harness import ROOT, needs_root, record
from unprivileged import NO_PRIVILEGES

pytestmark = [needs_root, pytest.mark.serial]
THOROUGH_CAUSES = "input_cpu", "gil", "sleep", "worker_startup", "gc", "page_faults"
FRAMEWORK_CASES = "torch_flock", "torch_respawn", "torch_http_store", "jax_generator"

HUNG_WORKER = """
import fcntl, multiprocessing, sys
def read_cached():
    fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX)
queue = multiprocessing.Queue()
multiprocessing.get_context("fork").Process(target=read_cached, daemon=True).start()
try:
    queue.get(timeout=4)
finally:
    sys.exit(0)
"""


def record_sampled(logdir, *job, options=()):
    options = "--no-sudo", "--no-daemon", *options
    recording = record(logdir, sys.executable, *job, options=options, prefix=NO_PRIVILEGES)
    assert recording.report["recording"]["source"] == "sampled"
    return recording


def check_case(directory, name):
    case, answers = exam.case_named(name), directory / "truth.json"
    report = record_sampled(directory / "logs", *case, "--truth", answers).report
    truth = json.loads(answers.read_text())
    assert not exam.find_faults(case, report, truth, ("steps", "cause", "evidence"))


@pytest.mark.parametrize(
    "name",
    [
        "plain_loop --cause network",
        "plain_loop --cause lock",
        *(
            pytest.param(name, marks=pytest.mark.thorough)
            for name in (
                "plain_loop --cause cpu_contention",
                *(f"plain_loop --cause {cause}" for cause in THOROUGH_CAUSES),
                *FRAMEWORK_CASES,
            )
        ),
    ],
)
def test_the_steps_the_cause_and_its_evidence_are_right(tmp_path, name):
    check_case(tmp_path, name)


def test_a_thread_keeps_its_stacks_after_it_starts_many_others(tmp_path):
    recording = record_sampled(tmp_path, ROOT / "tests/bench/sampling_job.py", 300, 1.5)
    (loop,) = recording.report["loops"]
    assert loop["top"][0]["function"] == "train_step"


def test_a_hang_names_the_lock_its_holder_and_the_line(tmp_path):
    with open(tmp_path / "cache.guard", "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        job = "-c", HUNG_WORKER, guard.name
        report = record_sampled(tmp_path / "logs", *job, options=("-d", "3s")).report
    (hang,) = (finding for finding in report["findings"] if finding["hang"])
    assert hang["cause"] == "lock"
    assert all(word in evidence_of(hang) for word in (guard.name, "read_cached", str(os.getpid())))
