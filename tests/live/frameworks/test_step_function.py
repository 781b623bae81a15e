"""`record --step-function`: a native function's marks, Python's dense stacks, and the steps."""

import itertools
import os

import pytest

from attaching import attach, running
from daemons import daemon_on_own_host
from harness import (
    BUILD,
    MS,
    ROOT,
    STALLPLANE,
    length,
    needs_probes,
    needs_root,
    python,
    record,
    run,
)
from users import ALICE, NO_DETAILED_CAPTURES, workspace_of

pytestmark = [needs_probes, pytest.mark.parallel]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stepping")
    compiler = "g++", ROOT / "tests/programs/stepping_job.cc"
    library = directory / "libstep.so"
    run(*compiler, "-DLIBRARY", "-shared", "-fPIC", "-s", "-o", library)
    run(*compiler, "-o", directory / "alone")
    linking = f"-L{directory}", "-lstep", f"-Wl,-rpath,{directory}"
    run(*compiler, "-DLINKED", *linking, "-o", directory / "linked")
    return directory


def calls(recording):
    return len(recording.records("mark", source="function", kind="step_begin"))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("train_step", 3),
        ("_ZNK7trainer6EngineIfE4stepEi", 5),
        ("trainer::Engine<float>::step(char const*)", 7),
        ("Engine::step", 5 + 7),
        ("library_step", 13),
    ],
)
def test_every_call_of_a_native_function_is_marked(tmp_path, built, name, count):
    job = "timeout", "60", built / "linked"
    recording = record(tmp_path, *job, options=["--step-function", name])
    assert recording.records("start")[0]["step_function"] == name
    assert calls(recording) == count and not recording.records("notice")


def test_the_report_has_a_step_for_each_call_of_a_native_function(tmp_path, built):
    recording = record(tmp_path, built / "linked", options=["--step-function=library_step"])
    (loop,) = recording.report["loops"]
    assert loop["source"] == "function" and len(loop["steps"]) == 13
    assert all(length(step) >= MS for step in loop["steps"])
    assert "13 steps" in recording.stderr


PYTHON_JOB = """
import time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))
def train_step(batch):
    for layer in range(3):
        spin(0.004)
class Engine:
    def step(self):
        spin(0.012)
class Scheduler:
    def step(self):
        spin(0.008)
time.sleep(0.3)  # until the collector has found the interpreter
for epoch in range(3):
    for batch in range(7):
        train_step(batch)
for batch in range(11):
    Engine().step()
    Scheduler().step()
time.sleep(0.1)  # frames are named only while the process is alive
"""


@pytest.mark.parametrize(
    ("name", "count", "level"), [("train_step", 21, "normal"), ("Engine.step", 11, "light")]
)
def test_the_report_has_a_step_for_each_call_of_a_python_function(tmp_path, name, count, level):
    options = "--step-function", name, "--level", level
    recording = record(tmp_path, *python(PYTHON_JOB), options=options)
    assert recording.report["loops"][0]["source"] == "function"
    assert len(recording.steps) == count and f"{count} steps" in recording.stderr
    assert not recording.report["warnings"]


def test_a_library_that_is_loaded_later_is_probed(tmp_path, built):
    job = built / "alone", built / "libstep.so"
    assert 15 <= calls(record(tmp_path, *job, options=["--step-function=library_step"])) <= 20


def test_a_running_job_is_probed(tmp_path, built):
    source = f"import ctypes; step = ctypes.CDLL('{built}/libstep.so').library_step\n"
    with running(*python(source + "print('ready', flush=True)\nwhile True: step()")) as job:
        recording = attach(
            tmp_path, "--pid", job.pid, "-d", "200ms", "--step-function=library_step"
        )
    assert calls(recording) >= 10


@pytest.mark.parametrize("name", ["tep", "step"])
def test_a_function_that_is_not_there_is_reported(tmp_path, built, name):
    recording = record(tmp_path, built / "alone", options=["--step-function", name])
    (notice,) = recording.records("notice")
    assert f"has a function {name}" in notice["text"] and not calls(recording)


@needs_root
def test_through_the_daemon_only_the_users_own_files_are_probed(tmp_path, built):
    with (
        daemon_on_own_host(tmp_path, settings=NO_DETAILED_CAPTURES) as daemon,
        workspace_of(daemon) as workspace,
    ):
        job = workspace.copy(built / "alone")
        refused = workspace.record("--step-function=Engine::step", "--", job)
        assert not calls(refused) and "must be in a file of your own" in " ".join(
            refused.stderr.split()
        )
        os.chown(job, ALICE, ALICE)
        assert calls(workspace.record("--step-function=Engine::step", "--", job)) == 5 + 7


@pytest.mark.parametrize("name", ["", "x" * 256])
def test_a_name_that_does_not_fit_is_refused(name):
    done = run(STALLPLANE, "record", "--step-function", name, "--", "true", status=125)
    assert "--step-function takes a name of 1 to 255 bytes" in done.stderr


def test_sampling_stays_dense_with_deep_stacks_and_with_marks(tmp_path):
    job = f"""
import ctypes, time
library = ctypes.CDLL({str(BUILD / "libstallplane.so")!r})
class Engine:
    def step(self, depth):
        return self.step(depth - 1) if depth else sum(range(500_000))
for step in range(100):
    library.stallplane_step_begin(step)
    Engine().step(80)
"""
    recording = record(tmp_path, *python(job), options=["--step-function", "Engine.step"])
    samples = recording.records("stack", trigger="cpu")
    inside = itertools.dropwhile(lambda s: "Engine.step" not in s.get("python", ""), samples)
    periods = [int(sample["duration_ns"]) for sample in inside]
    assert len(periods) > 50 and max(periods) < 3 * MS
