"""Three ways in which kernels hide events while the ring has room; see docs/internals/kernels.md.

Each test passes on every kernel, but exercises its case only on those that have the fault. It
records how much was hidden in its properties, which `make test-vm` prints.
"""

import re

import pytest

from harness import IN_GUEST, PROGRAMS, assert_counted, needs_probes, python, record

pytestmark = [needs_probes, pytest.mark.guest, pytest.mark.serial]
OPEN, ESTIMATED = 1, 8  # flags of a cycle
STORM = PROGRAMS / "storm"  # all storms run on the same CPU


def threads_named(recording, name):
    return [thread for thread in recording.report["threads"] if thread["name"] == name]


def finished_cycles(recording, **wanted):
    cycles = recording.records("cycle", **wanted)
    return [cycle for cycle in cycles if not int(cycle.get("flags", 0)) & OPEN]


def is_estimated(cycle):
    return bool(int(cycle.get("flags", 0)) & ESTIMATED)


@pytest.mark.smoke
def test_syscalls_that_the_kernel_hides_are_counted_as_lost(tmp_path, record_property):
    """A task that is preempted inside a probe makes the others on its CPU skip that probe."""
    calls = 50_000 if IN_GUEST else 1_000_000
    job = f"for i in 1 2 3 4; do {STORM} getppid {calls} & done; wait"
    recording = record(tmp_path, "sh", "-c", job)
    storms = threads_named(recording, "storm")
    seen = sum(storm["syscalls"].get("getppid", {"count": 0})["count"] for storm in storms)
    record_property("syscalls_hidden", 4 * calls - seen)
    assert len(storms) == 4
    assert_counted(recording, seen, 4 * calls)
    assert seen == 4 * calls or "skipped_probe_runs" in recording.stderr


def test_a_hidden_syscall_exit_does_not_merge_two_calls(tmp_path, record_property):
    """If one call's exit and the next call's entry are both hidden, the two look like one call."""
    job = f"for i in 1 2 3 4 5 6 7 8; do {STORM} alternate 10000 & done; wait"
    recording = record(tmp_path, "sh", "-c", job, options=["--level", "full"])
    record_property("skipped_probe_runs", recording.report["lost"]["skipped_probe_runs"])
    # `records` would be too slow under emulation. Only fchdir(-1) fails, with EBADF.
    calls = re.findall(r' syscall .*name="(?:getppid|fchdir)".*', recording.lines)
    outcomes = {("fchdir" in call, " result=-9" in call) for call in calls}
    assert outcomes == {(True, True), (False, False)}


@pytest.mark.smoke
def test_a_wake_up_by_a_timer_that_fires_inside_a_probe_is_recorded(tmp_path, record_property):
    """Linux 6.1 refuses task storage to an interrupt that arrives during another lookup of it."""
    job = f"{STORM} getppid 100000000000 & {STORM} nap 600; kill $!"
    recording = record(tmp_path, "sh", "-c", job)
    sleeps = finished_cycles(recording, syscall="clock_nanosleep")
    unwoken = [sleep for sleep in sleeps if sleep.get("wake_context") != "hardirq"]
    record_property("missed_wakeups", recording.report["lost"]["missed_wakeups"])
    assert len(sleeps) >= 300  # a timer may fire before the thread has left the CPU
    assert len(unwoken) <= recording.report["lost"]["missed_wakeups"]
    assert not (IN_GUEST and unwoken)  # Debian's kernels show every wake-up


def test_a_missed_switch_in_leaves_no_hole(tmp_path, record_property):
    job = f"""
import os, resource, time
for _ in range({1000 if IN_GUEST else 10_000}):
    time.sleep(0.0002)
usage = resource.getrusage(resource.RUSAGE_THREAD)
print("tid", os.getpid(), "switches", usage.ru_nvcsw + usage.ru_nivcsw)
"""
    # The pause lets the thread's last switch into the recording.
    recording = record(tmp_path, "sh", "-c", '"$@"; sleep 0.5', "-", *python(job))
    tid, missed = int(recording.printed("tid")), recording.report["lost"]["missed_switches"]
    (thread,) = (thread for thread in recording.report["threads"] if thread["tid"] == tid)
    everyones = finished_cycles(recording)
    cycles = [cycle for cycle in everyones if cycle["tid"] == str(tid)]
    rebuilt = sum(map(is_estimated, everyones))
    record_property("switch_ins_rebuilt", rebuilt)

    # Only a switch-out that was missed cannot be rebuilt.
    assert rebuilt <= missed
    assert thread["switches"] >= int(recording.printed("switches")) - (missed - rebuilt)
    assert len(cycles) >= thread["switches"]
    states = "running_ns", "runnable_ns", "blocked_ns"
    timeline_ns = sum(int(cycle.get(state, 0)) for cycle in cycles for state in states)
    assert timeline_ns == sum(thread[state] for state in states)
