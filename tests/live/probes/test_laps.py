"""What steps are inferred from: the laps in stack records, and how densely stacks are taken."""

import collections
import shutil
import sys

import pytest

from harness import MS, PROGRAMS, ROOT, interpreter, needs_probes, python, record

pytestmark = [needs_probes, pytest.mark.parallel]
TURNS = 20
SPIN = """
import time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))
"""
# The framework's double, once its uprobes are in place.
FRAMEWORK = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests/programs")!r})
from framework_double import backward
"""


def functions_of(stack):
    """From the outermost."""
    return [frame.split(" (")[0] for frame in reversed(stack.get("python", "").split(";"))]


def lapped(stack):
    functions = functions_of(stack)
    lap = int(stack.get("lap", 0))
    return lap and functions[functions[0] == "..." :][lap - 1]


def sample_period_ms(recording, function):
    """The usual CPU time from one sample in a function to the next."""
    samples = [s for s in recording.records("stack", trigger="cpu") if function in functions_of(s)]
    periods = sorted(int(sample["duration_ns"]) for sample in samples)
    return periods[len(periods) // 2] / MS


@pytest.fixture(scope="module", params=["3.10", "3.13"])
def loops(request, tmp_path_factory):
    """The stacks of each case's sleeps and samples, by its name."""
    job = interpreter(request.param), "-I", "-S", ROOT / "tests/programs/looping_job.py"
    recording = record(tmp_path_factory.mktemp("laps"), *job)
    cases = [line.split(" ", 1) for line in recording.stdout.splitlines()]
    return {name: recording.records("stack", tid=tid) for tid, name in cases}


@pytest.mark.parametrize(
    "case", ["shallow", "under 40", "under 200", "over 200", "between", "under 700", "long paths"]
)
def test_a_loop_on_any_thread_and_at_any_depth_has_a_lap_for_each_turn(loops, case):
    laps = collections.Counter(map(lapped, loops[case]))
    # Between two deep nests, the loop is left out of all but a sample on the way down.
    hidden = laps["..."] if case == "between" else 0
    assert TURNS - 1 <= laps["loop"] + hidden <= TURNS + 2, laps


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


def test_sampling_is_dense_but_in_imports_and_while_steps_are_marked(tmp_path):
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
    assert sum(lapped(stack) == "train" for stack in recording.records("stack")) >= 15
