"""The frameworks' uprobes on a double, which is small enough for every kernel and architecture."""

import shutil
import subprocess
import sys

import pytest

from harness import PROGRAMS, ROOT, Recording, has_begun, needs_probes, record_command, wait_until

pytestmark = [needs_probes, pytest.mark.smoke, pytest.mark.parallel]
STEPS = 12


def callers(recording, trigger):
    stacks = recording.records("stack", trigger=trigger)
    return {stack.get("python", "").split(" ")[0] for stack in stacks}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uprobes")
    for name in "libtorch_cpu.so", "libtensorflow_cc.so", "libjax_common.so":
        shutil.copy(PROGRAMS / "double/libframework.so", directory / name)
    job = sys.executable, "-I", "-S", ROOT / "tests/programs/framework_double.py", directory, STEPS
    with subprocess.Popen(record_command(directory, *job), stdin=subprocess.PIPE) as tracer:
        wait_until(
            lambda: (
                tracer.poll() is not None
                or (has_begun(directory) and callers(Recording(directory), "jitted"))
            ),
            interval_s=0.5,
        )
    assert tracer.returncode == 0
    return Recording(directory)


def steps_of(recording, source):
    (loop,) = (loop for loop in recording.report["loops"] if loop["source"] == source)
    return loop["steps"]


def test_pytorchs_ranges_have_their_names(recording):
    marks = recording.records("mark", source="pytorch")
    step = [
        "enumerate(DataLoader)#Iter.__next__",
        "pop",
        "backward",
        "Optimizer.step#SGD.step",
        "pop",
    ]
    assert [mark.get("name") or mark["kind"] for mark in marks] == ["new_iterator", *step * STEPS]
    assert len(steps_of(recording, "pytorch")) == STEPS


def test_tensorflows_fetches_have_their_arguments_and_returns(recording):
    assert recording.records("mark", source="tensorflow", kind="new_iterator", key=1001, value=2002)
    assert len(recording.records("mark", kind="fetch_begin", key=1001)) == STEPS + 1
    ends = recording.records("mark", kind="fetch_end")
    assert [end.get("value", "0") for end in ends] == ["0"] * STEPS + ["1"]
    assert len(steps_of(recording, "tensorflow")) == STEPS


def test_marks_carry_python_stacks(recording):
    assert callers(recording, "backward") == {"train_torch"}
    assert callers(recording, "iterator") == {"train_tensorflow"}
    assert callers(recording, "jitted") == {"train_jax"}
