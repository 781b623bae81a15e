"""--pid and --cgroup on jobs that are already running, and the options that end a recording."""

import os
import pathlib
import signal
import subprocess
import sys

import pytest

from attaching import (
    attach,
    attached,
    await_sleep,
    await_ticks,
    evidence_of,
    in_cgroup,
    new_cgroup,
    running,
    thread_of,
)
from harness import (
    BUILD,
    PROGRAMS,
    STALLPLANE,
    WORKLOADS,
    Recording,
    ask_xprof,
    needs_root,
    python,
    record,
    run,
    wait_until,
)

pytestmark = [needs_root, pytest.mark.parallel]

FAMILY = """
import os, subprocess, sys, threading, time
def nap():
    while True:
        time.sleep(0.01)
thread = threading.Thread(target=nap, daemon=True)
thread.start()
child = subprocess.Popen(["sh", "-c", "sleep 1000 & echo $!; wait"], stdout=subprocess.PIPE)
print(thread.native_id, child.pid, int(child.stdout.readline()), flush=True)
sys.stdin.readline()
print(subprocess.Popen(["sleep", "1000"]).pid, flush=True)
sys.stdin.readline()
"""

# Runs a workload, and prints a line when its first step ends.
ANNOUNCER = """
import runpy, sys
sys.path.insert(0, sys.argv[1])
import common
add = common.Truth.add
def announce(truth, *times):
    if not truth.steps:
        print("training", *truth.evidence, flush=True)
    add(truth, *times)
common.Truth.add = announce
sys.argv = [sys.argv[1] + "/" + sys.argv[2], "--steps", "100000", *sys.argv[3:]]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def training(script, *arguments):
    return running(sys.executable, "-c", ANNOUNCER, WORKLOADS, script, *arguments)


def breakpoints_in(pid):
    """Returns how many bytes of libtorch's code in the process differ from the file."""
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines()
    fields = next(line for line in maps if "libtorch_cpu" in line and " r-xp " in line).split()
    start, end = (int(address, 16) for address in fields[0].split("-"))
    differing = 0
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(fields[5], "rb", 0) as file:
        for at in range(0, end - start, 1 << 20):
            original = os.pread(
                file.fileno(), min(1 << 20, end - start - at), int(fields[2], 16) + at
            )
            loaded = os.pread(memory.fileno(), len(original), start + at)
            if loaded != original:
                differing += sum(a != b for a, b in zip(loaded, original, strict=True))
    return differing


@pytest.mark.serial
def test_attaching_explains_a_pytorch_job_and_leaves_no_breakpoints(tmp_path):
    with training("torch_http_store.py") as job:
        with attached(tmp_path / "brief", "--pid", job.pid):
            assert breakpoints_in(job.pid) > 0
        recording = attach(tmp_path / "logs", "--pid", job.pid, "--duration", "4s")
        assert breakpoints_in(job.pid) == 0 and job.poll() is None

    (loop,) = recording.report["loops"]
    assert (loop["source"], loop["pid"]) == ("pytorch", job.pid) and len(loop["steps"]) >= 10
    finding = recording.report["findings"][0]
    assert finding["cause"] == "network" and not any(
        f["hang"] for f in recording.report["findings"]
    )
    assert job.words[1] in evidence_of(finding) and "fetch_object" in evidence_of(finding)
    assert "has no GPU timeline" in recording.report["gpu"]["reason"]
    assert "GPU" not in recording.stderr  # the job does not use one


@pytest.mark.serial
def test_steps_are_inferred_and_the_recording_ends_after_the_last_wanted(tmp_path):
    with training("plain_loop.py", "--cause", "sleep") as job:
        recording = attach(tmp_path, "--pid", job.pid, "--steps", "11:30")
        assert job.poll() is None
    assert [step["number"] for step in recording.steps] == list(range(11, 31))
    assert "wait_for_rate_limit" in evidence_of(recording.report["findings"][0])


@pytest.mark.guest
def test_threads_children_and_later_children_are_found(tmp_path):
    with running(*python(FAMILY)) as job, attached(tmp_path, "--pid", job.pid) as recording:
        print(file=job.stdin, flush=True)
        later = job.stdout.readline().strip()
        await_ticks(recording, 1)
    napper, child, grandchild = job.words
    seen = {thread["tid"] for thread in recording.report["threads"]}
    assert seen == {job.pid, *map(int, (napper, child, grandchild, later))}
    assert thread_of(recording, napper)["switches"] > 0
    assert any(
        "nap (" in stack.get("python", "") for stack in recording.records("stack", tid=napper)
    )
    assert thread_of(recording, child)["open_wait"]["syscall"] in ("wait4", "rt_sigsuspend")
    assert recording.report["complete"] and recording.report["recording"]["scope"] == "process"
    assert not recording.report["findings"]


@pytest.mark.guest
def test_the_job_is_never_stopped_or_signalled(tmp_path):
    with running(*python("import sys; print('ready', flush=True); sys.stdin.read()")) as job:
        await_sleep(job.pid, "pipe")
        status = pathlib.Path(f"/proc/{job.pid}/status")
        before = [line for line in status.read_text().splitlines() if "ctxt_switches" in line]
        attach(tmp_path, "--pid", job.pid, "-d", "1200ms")
        assert before == [
            line for line in status.read_text().splitlines() if "ctxt_switches" in line
        ]


@pytest.mark.guest
def test_the_recording_ends_when_all_named_processes_have_exited(tmp_path):
    waiter = python("import sys; print('ready', flush=True); sys.stdin.read()")
    with running(*waiter) as first, running(*waiter) as second:
        command = [STALLPLANE, "record", "-o", tmp_path, "--pid", f"{first.pid},{second.pid}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            tracer.stderr.readline()
            second.stdin.close()
            await_ticks(Recording(tmp_path), 1)
            assert tracer.poll() is None
            first.stdin.close()
            tracer.communicate(timeout=60)
    assert tracer.returncode == 0
    assert Recording(tmp_path).records("stop", job_ended=1)
    assert len(Recording(tmp_path).report["threads"]) == 2


@pytest.mark.guest
@pytest.mark.parametrize("version", [1, 2])
def test_a_cgroup_recording_includes_subgroups_and_processes_that_join_later(tmp_path, version):
    idler = ["sh", "-c", "echo ready; exec sleep 1000"]
    with (
        new_cgroup(version) as (group, name),
        running(*in_cgroup(group / "inner"), *idler) as member,
        running(*idler),
        running(*idler) as joiner,
        attached(tmp_path, "--cgroup", name) as recording,
    ):
        (group / "cgroup.procs").write_text(str(joiner.pid))
        await_ticks(recording, 2)
    processes = {p["pid"]: p["cgroup"] for p in recording.report["system"]["processes"]}
    assert processes.keys() == {member.pid, joiner.pid}
    if version == 1 or len(pathlib.Path("/proc/self/cgroup").read_text().splitlines()) == 1:
        assert processes == {member.pid: f"{name}/inner", joiner.pid: name}


@pytest.mark.serial
def test_attaching_measures_the_time_in_cudas_synchronisation_calls(tmp_path):
    environment = {**os.environ, "LD_LIBRARY_PATH": str(PROGRAMS / "double")}
    with running("stdbuf", "-oL", PROGRAMS / "cuda-job", 100000, "sync", env=environment) as job:
        recording = attach(tmp_path, "--pid", job.pid, "-d", "1s")
    calls = recording.records("gpu_call", name="cuCtxSynchronize", kind="wait")
    assert len(calls) >= 5 and not recording.report["gpu"]["recorded"]
    total_ns = sum(int(call["duration_ns"]) for call in calls)
    assert thread_of(recording, job.pid)["cuda_sync_ns"] == total_ns > 0
    assert "in CUDA's synchronisation calls" in recording.stderr


def test_invalid_targets_are_reported_and_leave_no_capture(tmp_path):
    with running(*python(FAMILY)) as job:
        for options, message in [
            (["--pid", job.words[0]], f"is a thread, not a process (give --pid {job.pid})"),
            (["--pid", 2**22 + 1], "there is no process 4194305 in this PID namespace"),
            (["--pid", "12,x"], "not a list of process ids"),
            (["--cgroup", tmp_path], "is not a cgroup"),
            (["--pid", job.pid, "--all"], "choose one of"),
            (["--pid", job.pid, "--", "true"], "choose one of"),
            (["--pid", job.pid, "--steps", "9:3"], "not a range of steps"),
            (["--pid", job.pid, "--max-size", "1K"], "not a size of at least 64K"),
        ]:
            assert message in " ".join(attach(tmp_path, *options, status=125).stderr.split())
    assert not list(tmp_path.rglob("*.stallplane"))


def test_a_process_that_has_ended_is_an_error(tmp_path):
    with subprocess.Popen(["true"]) as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in attach(tmp_path, "--pid", zombie.pid, status=125).stderr


@pytest.mark.guest
def test_an_empty_cgroup_is_an_error(tmp_path):
    with new_cgroup(2) as (group, _):
        recording = attach(tmp_path, "--cgroup", group, "-d", "100ms", status=125)
    assert "nothing was recorded" in recording.stderr and "held no process" in recording.stderr
    assert not list(tmp_path.rglob("*.stallplane"))


def test_a_killed_tracer_leaves_the_job_running_and_the_capture_readable(tmp_path):
    with running(*python(FAMILY)) as job:
        command = [STALLPLANE, "record", "-o", tmp_path, "--pid", str(job.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            tracer.stderr.readline()
            tracer.send_signal(signal.SIGKILL)
        wait_until(lambda: Recording(tmp_path).records("tick"))
        assert job.poll() is None
    assert not Recording(tmp_path).report["complete"]


@pytest.mark.serial
def test_max_size_ends_the_recording_and_not_the_job(tmp_path):
    script = f"{PROGRAMS}/storm pingpong 200000; echo finished; exit 3"
    recording = record(tmp_path, "sh", "-c", script, options=["--max-size", "200K"], status=3)
    (capture,) = tmp_path.rglob("*.stallplane")
    assert 150 << 10 < capture.stat().st_size <= 200 << 10 and "finished" in recording.stdout
    assert recording.report["complete"] and recording.report["lost"]["over_max_size"] > 0
    assert "reached its limit of 200 KiB" in recording.stderr
    assert all(thread["running_ns"] is not None for thread in recording.report["threads"])


def test_the_steps_option_selects_what_is_reported_and_exported(tmp_path):
    recording = record(tmp_path, BUILD / "demo", options=["--steps", "5:9"])
    assert [step["number"] for step in recording.steps] == [5, 6, 7, 8, 9]
    assert "5 steps" in recording.stderr and "left out" not in recording.stderr

    xspace = tmp_path / "some.xplane.pb"
    run(STALLPLANE, "export", tmp_path, "--format", "xspace", "--steps", "2:3", "-o", xspace)
    events = ask_xprof(xspace, "timeline")["timeline"]
    steps = [e for e in events if e["row"] == "Steps" and e["name"].startswith("step")]
    assert [step["name"] for step in steps] == ["step 2", "step 3"]
    naps = [e for e in events if e["name"] == "blocked in clock_nanosleep"]
    assert naps and all(steps[0]["ts"] <= e["ts"] + e["dur"] for e in naps)
    assert all(e["ts"] <= steps[1]["ts"] + steps[1]["dur"] for e in naps)

    missed = run(STALLPLANE, "report", tmp_path, "--steps", "900:", status=1).stderr
    assert "there are 1 to " in missed
