"""The probes, against the real kernel and jobs whose behaviour is known."""

import os
import pathlib
import subprocess
import sys

import pytest

from harness import (
    BUILD,
    MS,
    PROGRAMS,
    SANITIZED,
    Recording,
    assert_counted,
    collector_stopped,
    has_begun,
    length,
    needs_probes,
    needs_root,
    python,
    record,
    record_command,
    wait_until,
)

pytestmark = [needs_probes, pytest.mark.serial]
OPEN, ESTIMATED = 1, 8  # flags of a cycle
LEVELS = ["light", "normal", "full"]


def thread(recording, tid):
    (found,) = (t for t in recording.report["threads"] if t["tid"] == int(tid))
    return found


def calls(recording, name):
    return sum(t["syscalls"].get(name, {"count": 0})["count"] for t in recording.report["threads"])


def waits(recording, **wanted):
    return [r for r in recording.records("cycle", **wanted) if "blocked_ns" in r]


def steal_ns():
    ticks = int(pathlib.Path("/proc/stat").read_text().split()[8])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def test_a_storm_of_syscalls_is_counted_exactly_and_costs_no_events(tmp_path):
    recording = record(tmp_path, PROGRAMS / "storm", "getppid", 3_000_000)
    assert_counted(recording, calls(recording, "getppid"), 3_000_000)
    # Only calls that were interrupted.
    assert len(recording.records("syscall", name="getppid")) < 30_000


@pytest.mark.guest
def test_full_has_every_syscall_and_light_has_none(tmp_path):
    job = PROGRAMS / "storm", "getppid", 5000
    full = record(tmp_path / "full", *job, options=["--level", "full"])
    assert len(full.records("syscall", name="getppid")) == calls(full, "getppid")
    assert_counted(full, calls(full, "getppid"), 5000)
    light = record(tmp_path / "light", *job, options=["--level", "light"])
    assert [t["syscalls"] for t in light.report["threads"]] == [None]


@pytest.mark.parametrize("level", LEVELS)
def test_running_time_agrees_with_the_threads_own_clock(tmp_path, level):
    job = """
import os, threading, time
def work():
    while time.thread_time() < 0.6:
        sum(range(50_000))
        time.sleep(0.001)
    print("tid", threading.get_native_id(), "cpu", time.thread_time_ns())
threading.Thread(target=work).start()
"""
    stolen_ns = -steal_ns()
    recording = record(tmp_path, *python(job), options=["--level", level])
    stolen_ns += steal_ns()
    tid, own_ns = recording.printed("tid"), int(recording.printed("cpu"))
    assert thread(recording, tid)["running_ns"] == pytest.approx(own_ns, rel=0.05)
    if level != "light":  # the cycles are measured separately from the sums
        cycles = [
            r for r in recording.records("cycle", tid=tid) if not int(r.get("flags", 0)) & OPEN
        ]
        timeline_ns = sum(int(cycle.get("running_ns", 0)) for cycle in cycles)
        assert 0.9 * own_ns < timeline_ns < 1.1 * own_ns + stolen_ns


@pytest.mark.guest
def test_every_switch_is_recorded_with_its_waker(tmp_path):
    recording = record(tmp_path, PROGRAMS / "storm", "pingpong", 5000)
    parent, child = recording.report["threads"]
    assert parent["switches"] >= 4900 and child["switches"] >= 4900
    for sleeper, waker in (parent, child), (child, parent):
        assert len(recording.records("cycle", tid=sleeper["tid"])) >= sleeper["switches"]
        for wait in waits(recording, tid=sleeper["tid"], syscall="read", wake_context="task"):
            assert wait["waker_tid"] == str(waker["tid"])
    assert len(recording.records("cycle", syscall="read", wake_context="task")) >= 2500


BLOCKING_JOB = """
import fcntl, os, select, socket, sys, threading, time
def slowly(wait, release, prepare=int):
    for _ in range(3):  # the kernel now and then hides a switch from us
        prepare()
        timer = threading.Timer(0.1, release)
        timer.start()
        wait()
        timer.join()
print("pid", os.getpid())
source, sink = os.pipe()
print("pipe", os.fstat(source).st_ino)
slowly(lambda: os.read(source, 1), lambda: os.write(sink, b"x"))
poller = select.poll()
poller.register(source, select.POLLIN)
slowly(lambda: (poller.poll(), os.read(source, 1)), lambda: os.write(sink, b"x"))
with socket.create_server(("127.0.0.1", 0)) as server:
    client = socket.create_connection(server.getsockname())
    print("port", server.getsockname()[1])
    served, _ = server.accept()
    slowly(lambda: client.recv(1), lambda: served.send(b"x"))
near, far = socket.socketpair()
slowly(lambda: near.recvmsg(1), lambda: far.send(b"x"))
holder, waiter = open(sys.argv[1], "w"), open(sys.argv[1])
slowly(
    lambda: fcntl.flock(waiter, fcntl.LOCK_EX),
    lambda: fcntl.flock(holder, fcntl.LOCK_UN),
    lambda: (fcntl.flock(waiter, fcntl.LOCK_UN), fcntl.flock(holder, fcntl.LOCK_EX)),
)
slowly(lambda: time.sleep(0.05), int)
"""


@pytest.mark.parametrize(
    "level", ["light", pytest.param("normal", marks=pytest.mark.guest), "full"]
)
def test_blocking_calls_carry_their_resource_waker_and_stack(tmp_path, level):
    lock = tmp_path.resolve() / "a directory" / "cache.guard"
    lock.parent.mkdir()
    recording = record(tmp_path, *python(BLOCKING_JOB), lock, options=["--level", level])
    pid = recording.printed("pid")

    def wait_in(*syscalls):
        found = [w for w in waits(recording, tid=pid) if w.get("syscall") in syscalls]
        whole = [w for w in found if "wake_context" in w and not int(w.get("flags", 0)) & ESTIMATED]
        return max(whole, key=lambda wait: int(wait["blocked_ns"]))

    pipe = f"pipe:[{recording.printed('pipe')}]"
    assert wait_in("read")["resource"] == wait_in("poll", "ppoll")["resource"] == pipe
    assert wait_in("recvfrom")["resource"] == f"127.0.0.1:{recording.printed('port')}"
    assert wait_in("recvmsg")["resource"] == f"unix:[pid {pid}]"
    assert wait_in("flock")["resource"] == str(lock)
    assert "pipe_read" in wait_in("read")["kernel_stack"]
    assert wait_in("read")["wake_context"] == "task"
    assert thread(recording, wait_in("read")["waker_tid"])["pid"] == int(pid)
    assert wait_in("clock_nanosleep")["wake_context"] == "hardirq"
    assert "waker_tid" not in wait_in("clock_nanosleep")


@pytest.mark.guest
def test_a_path_that_is_too_long_keeps_its_end(tmp_path):
    path = tmp_path.joinpath(*["level"] * 60, "shard")
    path.parent.mkdir(parents=True)
    path.write_text("data")
    recording = record(tmp_path / "logs", "cat", path, options=["--level", "full"])
    (name,) = {
        r["resource"] for r in recording.records("syscall") if "shard" in r.get("resource", "")
    }
    assert name.startswith(".../level/") and str(path).endswith(name[3:])


@pytest.mark.guest
@needs_root
def test_paths_are_those_that_a_job_in_a_chroot_sees(tmp_path):
    (tmp_path / "shard").write_text("data")
    job = "import os, sys; os.chroot(sys.argv[1]); os.read(os.open('/shard', 0), 4)"
    recording = record(tmp_path, *python(job), tmp_path, options=["--level", "full"])
    assert recording.records("syscall", name="read", resource="/shard")


@pytest.mark.guest
def test_descendants_are_followed_and_nothing_else(tmp_path):
    job = """
import os, subprocess, sys, threading
subprocess.run(["sh", "-c", "env true; env sleep 0.01; exit"])
threading.Thread(target=os.execvp, args=("echo", ["echo", "pid", str(os.getpid())])).start()
"""
    with subprocess.Popen([PROGRAMS / "storm", "pingpong", "50000"], stdout=subprocess.DEVNULL):
        recording = record(tmp_path, *python(job), binary=SANITIZED)
    names = {t["name"]: t for t in recording.report["threads"]}
    assert set(names) == {os.path.basename(sys.executable)[:15], "sh", "true", "sleep", "echo"}
    # A thread that execs takes over its process's id.
    assert names["echo"]["tid"] == names["echo"]["pid"] == int(recording.printed("pid"))
    assert_counted(recording, names["echo"]["syscalls"].get("write", {"count": 0})["count"], 1)


@pytest.mark.guest
def test_calls_that_return_under_another_number_are_counted(tmp_path):
    job = """
import os, signal
signal.signal(signal.SIGUSR1, lambda *_: None)
signal.raise_signal(signal.SIGUSR1)
os.execve(os.open("/bin/true", os.O_RDONLY), ["true"], {})
"""
    recording = record(tmp_path, *python(job))
    assert_counted(recording, calls(recording, "rt_sigreturn") + calls(recording, "execveat"), 2)


@pytest.mark.guest
def test_short_lived_threads_are_all_recorded(tmp_path):
    job = """
import os, threading
for _ in range(2000):
    thread = threading.Thread(target=os.getppid)
    thread.start()
    thread.join()
"""
    recording = record(tmp_path, *python(job))
    assert len(recording.report["threads"]) == 2001
    assert_counted(recording, calls(recording, "getppid"), 2000)


@pytest.mark.parametrize("level", [pytest.param("light", marks=pytest.mark.guest), "normal"])
@pytest.mark.parallel
def test_a_wait_that_never_ends_is_in_the_file_within_seconds(tmp_path, level):
    command = record_command(tmp_path, "cat", options=["--level", level])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as tracer:
        pipe = f"pipe:[{os.fstat(tracer.stdin.fileno()).st_ino}]"

        def has_two_snapshots():
            return (
                has_begun(tmp_path)
                and len(waits(Recording(tmp_path), resource=pipe, flags=OPEN)) >= 2
            )

        wait_until(has_two_snapshots)
        assert not Recording(tmp_path).report["complete"]
    (cat,) = Recording(tmp_path).report["threads"]
    assert cat["blocked_ns"] > 1000 * MS


@pytest.fixture(
    scope="module",
    params=[*(pytest.param(level, marks=pytest.mark.smoke) for level in LEVELS[:2]), "full"],
)
def demo(request, tmp_path_factory):
    return record(
        tmp_path_factory.mktemp("demo"), BUILD / "demo", options=["--level", request.param]
    )


def test_a_sleep_is_woken_by_an_interrupt_and_has_its_kernel_stack(demo):
    assert demo.report["recording"]["probes"]
    sleeps = demo.records("cycle", syscall="clock_nanosleep", wake_context="hardirq")
    assert any("nanosleep" in sleep.get("kernel_stack", "") for sleep in sleeps)
    assert not demo.records("cycle", syscall="clock_nanosleep", wake_context="task")


def test_the_step_threads_time_is_accounted_for(demo):
    (loop,) = demo.report["loops"]
    assert loop["source"] == "api"
    assert [step["number"] for step in loop["steps"]] == list(range(1, 41))
    late = loop["steps"][20:]
    assert sum(step["thread_ns"]["unknown"] for step in late) == 0
    # On a busy machine, part of the demo's work is a wait for a CPU.
    assert all(s["parts_ns"]["compute"] + s["thread_ns"]["runnable"] > 13 * MS for s in late)
    assert all(0 < step["input_ns"] < length(step) for step in late)
    assert " 40 steps " in demo.stderr and "The steps (step calls) cover" in demo.stderr


@needs_root
def test_an_overflow_is_counted(tmp_path):
    """The test shrinks the buffers, because the default ones would hold all of these events."""
    job = f"echo ready; read go; {PROGRAMS}/storm getppid 100000; read go"
    options = ["--level", "full", "--buffer-size", "1M"]
    command = record_command(tmp_path, "sh", "-c", job, options=options)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as tracer:
        tracer.stdout.readline()
        with collector_stopped(tracer):
            print(file=tracer.stdin, flush=True)
            tracer.stdout.readline()
    recording = Recording(tmp_path)
    kept, lost = recording.lines.count(" syscall tid="), recording.report["lost"]["ring_full"]
    assert lost > 0 and kept + lost >= 100_000
    assert any("fell behind" in warning for warning in recording.report["warnings"])


@pytest.mark.guest
@needs_root
def test_ids_are_those_of_the_tracers_pid_namespace(tmp_path):
    inside = ["unshare", "--pid", "--fork", "--mount-proc"]
    job = "sh", "-c", f"echo pid $$; exec {BUILD}/demo"
    recording = record(tmp_path / "inside", *job, prefix=inside)
    assert recording.report["loops"][0]["tid"] == int(recording.printed("pid")) < 100
    assert recording.steps[-1]["thread_ns"]["unknown"] == 0

    recording = record(tmp_path / "outside", *inside, *job)
    assert recording.printed("pid") == "1"
    assert thread(recording, recording.report["loops"][0]["tid"])["name"] == "demo"
    assert recording.steps[-1]["thread_ns"]["unknown"] == 0
