"""The real torch.profiler, TensorFlow and JAX profile a job while stallplane records it."""

import os
import statistics
import sys

import pytest

from harness import BUILD, MS, ROOT, ask_xprof, needs_probes, record
from profiles import imported, joined, timed_records

pytestmark = [needs_probes, pytest.mark.serial]
PROFILES = {"cycles": "*.json.gz", "unmarked": "*.json", "tensorflow": "*.pb", "jax": "*.pb"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    directory = tmp_path_factory.mktemp("profiled")
    package = {"PYTHONPATH": str(ROOT / "userspace/python"), "STALLPLANE_BUILD": str(BUILD)}
    program = ROOT / "tests/programs/profiled_job.py"
    recording = record(
        directory / "logs", sys.executable, program, directory, env=os.environ | package
    )
    return recording, {
        name: list((directory / name).rglob(glob)) for name, glob in PROFILES.items()
    }


@pytest.fixture(scope="module")
def merged(job):
    recording, files = job
    assert recording.report["loops"]  # cache the report before the import adds a newer session
    return joined(recording.logdir, *(path for paths in files.values() for path in paths))


@pytest.mark.parametrize(
    ("name", "numbers", "method", "min_input_ns"),
    [
        ("cycles", [2, 3, 6, 7], "markers", 5 * MS),
        ("unmarked", range(1, 9), "iterator events", 5 * MS),
        ("tensorflow", range(8), "markers", 1),
        ("jax", range(8), "markers", None),
    ],
)
def test_each_profile_can_be_imported_alone(job, tmp_path, name, numbers, method, min_input_ns):
    report = imported(tmp_path, *job[1][name]).report
    (loop,) = report["loops"]

    assert [step["number"] for step in loop["steps"]] == list(numbers) and method in loop["method"]
    for step in loop["steps"]:
        assert step["input_ns"] >= min_input_ns if min_input_ns else step["input_ns"] is None
    assert loop["pid"] == job[0].report["loops"][0]["pid"]
    assert report["lost"]["total"] == 0 and not report["gpu"]["recorded"]


@pytest.mark.parametrize(
    ("name", "count"),
    [("cycles", 4), ("unmarked", 8), ("tensorflow", 8), ("generator", 4), ("jax", 8)],
)
def test_imported_spans_are_within_1_ms_of_ours_and_on_the_same_thread(merged, name, count):
    ours = {
        mark["name"]: mark for mark in timed_records(merged, "mark", source="api") if "name" in mark
    }
    theirs = [
        op for op in timed_records(merged, "host_op") if op["name"].startswith(f"both {name}")
    ]
    # The profiler's span encloses ours. A preemption between their starts can only increase the
    # lead, and happens only now and then.
    leads = [ours[op["name"]]["end_ns"] - op["start_ns"] for op in theirs]

    assert len(theirs) >= count
    assert min(leads) > -MS and statistics.median(leads) < MS
    assert [op["tid"] for op in theirs] == [ours[op["name"]]["tid"] for op in theirs]


def test_a_join_keeps_our_steps_and_shows_both_sources_in_one_timeline(job, merged):
    def own_loops(report):
        loops = [loop for loop in report["loops"] if loop["source"] in ("pytorch", "tensorflow")]
        return [[(step["start_ns"], step["end_ns"]) for step in loop["steps"]] for loop in loops]

    assert len(own_loops(merged.report)) >= 2 and own_loops(merged.report) == own_loops(
        job[0].report
    )
    (xspace,) = merged.logdir.glob("*.xplane.pb")
    names = {event["name"] for event in ask_xprof(xspace, "details")["details"]}
    assert {"aten::addmm", "IteratorGetNextOp::DoCompute", "PjitFunction(<lambda>)"} <= names
    assert {"running", "clock_nanosleep"} <= names
