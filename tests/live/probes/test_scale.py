"""Many threads and processes: each is recorded, or its loss is counted."""

import sys

import pytest

from attaching import OWN_PID_NAMESPACE, attach, attached, await_ticks, running
from harness import STALLPLANE, WORKLOADS, Recording, needs_root, python, record, run

pytestmark = [needs_root, pytest.mark.parallel]

IDLERS = """
import sys, threading
stop = threading.Event()
def idle():
    stop.wait()
for _ in range(int(sys.argv[1])):
    threading.Thread(target=idle, daemon=True).start()
print("ready", flush=True)
while True:
    sum(range(10000))
"""


def assert_nothing_is_dropped(recording):
    lost = recording.report["lost"]
    assert (lost["ring_full"], lost["untraced_threads"], lost["missed_mappings"]) == (0, 0, 0)


@pytest.mark.thorough
def test_ten_thousand_short_lived_threads_are_all_recorded(tmp_path):
    source = (
        "import threading\n"
        "for _ in range(10000): thread = threading.Thread(); thread.start(); thread.join()"
    )
    recording = record(tmp_path, *python(source))
    assert_nothing_is_dropped(recording)
    assert len(recording.report["threads"]) == 10001
    assert all(thread["running_ns"] for thread in recording.report["threads"])


def test_a_thousand_short_lived_processes_are_all_recorded(tmp_path):
    recording = record(tmp_path, "sh", "-c", "for i in $(seq 1000); do /bin/true; done")
    assert_nothing_is_dropped(recording)
    assert sum(thread["name"] == "true" for thread in recording.report["threads"]) == 1000


def test_attaching_adopts_more_processes_than_fit_in_one_batch(tmp_path):
    script = f"""
        for i in $(seq 1100); do sleep 1000 & done
        {STALLPLANE} record -o {tmp_path} --all -d 1s
    """
    run(*OWN_PID_NAMESPACE, "sh", "-c", script)
    recording = Recording(tmp_path)
    assert_nothing_is_dropped(recording)
    sleepers = [p for p in recording.report["system"]["processes"] if p["name"] == "sleep"]
    assert len(sleepers) == 1100 and all(process["cgroup"] for process in sleepers)


@pytest.mark.thorough
def test_attaching_to_ten_thousand_sleeping_threads_loses_nothing(tmp_path):
    source = (
        "import sys, threading, time\n"
        "threading.stack_size(1 << 16)\n"
        "for _ in range(10000): threading.Thread(target=time.sleep, args=(1000,)).start()\n"
        "print('ready', flush=True); sys.stdin.read()"
    )
    with running(*python(source)) as job:
        recording = attach(tmp_path, "--pid", job.pid, "-d", "100ms")
    assert_nothing_is_dropped(recording)
    assert sum(bool(thread["open_wait"]) for thread in recording.report["threads"]) == 10001


@pytest.mark.guest
def test_idle_threads_are_reported_less_and_less_often_and_lose_no_time(tmp_path):
    with running(*python(IDLERS), 200) as job, attached(tmp_path, "--pid", job.pid) as recording:
        await_ticks(recording, 7)
    assert_nothing_is_dropped(recording)
    idle = [thread for thread in recording.report["threads"] if thread["tid"] != job.pid]
    assert len(idle) == 200
    assert all("idle (<string>:5)" in thread["open_wait"]["python_stack"] for thread in idle)

    # A thread is reported when the tracer attaches, whenever its wait has doubled, and at the end.
    ticks = len(recording.records("tick"))
    reports = recording.records("thread", event="status", tid=idle[0]["tid"])
    assert len(reports) <= ticks.bit_length() + 2 < ticks
    lived_ns = recording.report["recording"]["end_ns"] - int(reports[-1]["born_ns"])
    assert idle[0]["blocked_ns"] > 0.9 * lived_ns
    assert any("<module>" in s.get("python", "") for s in recording.records("stack", tid=job.pid))


@pytest.mark.thorough
def test_a_healthy_job_with_idle_threads_has_its_steps_and_no_hang(tmp_path):
    job = sys.executable, WORKLOADS / "torch_healthy.py", "--idle-threads", 200
    recording = record(tmp_path, *job)
    assert_nothing_is_dropped(recording)
    assert len(recording.steps) == 150 and len(recording.report["threads"]) > 200
    assert not any(finding["hang"] for finding in recording.report["findings"])
