"""The inputs of step inference: the `lap` field of stack records, and the sampling rate.

`lap` gives the depth of the frame whose loop has begun a new iteration.
"""

import collections
import shutil
import sys

import pytest

from harness import MS, PROGRAMS, ROOT, interpreter, needs_probes, python, record

pytestmark = [needs_probes, pytest.mark.parallel]
ITERATIONS = 20
SPIN = """
import time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))
"""
# Imports the framework's double, which waits until its uprobes are in place.
FRAMEWORK = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests/programs")!r})
from framework_double import backward
"""


def functions_of(stack):
    """Returns the stack's function names, from the outermost."""
    return [frame.split(" (")[0] for frame in reversed(stack.get("python", "").split(";"))]


def iterating_function(stack):
    functions = functions_of(stack)
    lap = int(stack.get("lap", 0))
    return lap and functions[functions[0] == "..." :][lap - 1]


def sample_period_ms(recording, function):
    """Returns the median CPU time between samples in a function."""
    samples = [s for s in recording.records("stack", trigger="cpu") if function in functions_of(s)]
    periods = sorted(int(sample["duration_ns"]) for sample in samples)
    return periods[len(periods) // 2] / MS


@pytest.fixture(scope="module", params=["3.10", "3.13"])
def loops(request, tmp_path_factory):
    """Returns the stack records of each case of looping_job.py, by the case's name."""
    job = interpreter(request.param), "-I", "-S", ROOT / "tests/programs/looping_job.py"
    recording = record(tmp_path_factory.mktemp("laps"), *job)
    cases = [line.split(" ", 1) for line in recording.stdout.splitlines()]
    return {name: recording.records("stack", tid=tid) for tid, name in cases}


@pytest.mark.parametrize(
    "case", ["shallow", "under 40", "under 200", "over 200", "between", "under 700", "long paths"]
)
def test_each_iteration_is_seen_on_any_thread_and_at_any_depth(loops, case):
    laps = collections.Counter(map(iterating_function, loops[case]))
    # With deep frames both above and below it, the loop's frame is cut from most stacks.
    hidden = laps["..."] if case == "between" else 0
    assert ITERATIONS - 1 <= laps["loop"] + hidden <= ITERATIONS + 2, laps


def test_a_deep_stack_keeps_both_ends(loops):
    def sleep_of(case):
        sleeps = (s for s in loops[case] if s.get("syscall") in ("clock_nanosleep", "pselect6"))
        return functions_of(next(sleeps))

    assert "..." not in sleep_of("under 40")
    for case in "under 200", "over 200", "between", "long paths":
        functions = sleep_of(case)
        assert functions[0] == "Thread._bootstrap" and functions[-1] == "<lambda>"
        assert functions.count("...") == 1
        if case != "long paths":
            assert len(functions) == 97 and functions[32] == "..."
    functions = sleep_of("under 700")
    assert functions[0] == "..." and functions.count("...") == 1 and "loop" in functions


def test_short_syscalls_of_another_thread_have_stacks(tmp_path):
    job = """
import os, threading
def work():
    for _ in range(100):
        spin(0.002)
        os.getppid()
threading.Thread(target=work).start()
"""
    job = SPIN.replace("time.thread_time()", "time.monotonic()") + job
    recording = record(tmp_path, *python(job))
    stacks = recording.records("stack", trigger="syscall", syscall="getppid")
    assert sum("work" in functions_of(stack) for stack in stacks) >= 20


def test_sampling_is_dense_except_in_imports_and_while_steps_are_marked(tmp_path):
    for name in "libtorch_cpu.so", "libtensorflow_cc.so", "libjax_common.so":
        shutil.copy(PROGRAMS / "double/libframework.so", tmp_path / name)
    (tmp_path / "slow_import.py").write_text(SPIN + "def importing(): spin(0.4)\nimporting()")
    job = """
sys.path.insert(0, sys.argv[1])
import slow_import
def infer(): spin(0.3)
def forward(): spin(0.05)
def train():
    for step in range(20):
        forward()
        backward()
def infer_again(): spin(0.3)
infer()
for step in range(40):  # on a busy machine the collector may take a second to change the rate
    time.sleep(0.05)
    backward()
train()
time.sleep(6)  # a collector that drains once a second notices within five
infer_again()
"""
    (tmp_path / "job.py").write_text(FRAMEWORK + SPIN + job)
    recording = record(tmp_path, sys.executable, "-I", "-S", "-B", tmp_path / "job.py", tmp_path)
    assert sample_period_ms(recording, "importing") > 20
    assert sample_period_ms(recording, "infer") < 3
    assert sample_period_ms(recording, "train") > 20
    assert sample_period_ms(recording, "infer_again") < 3
    assert sum(iterating_function(stack) == "train" for stack in recording.records("stack")) >= 15
