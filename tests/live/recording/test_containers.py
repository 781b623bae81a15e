"""PID, mount and time namespaces, with the tracer inside them or outside."""

import pathlib
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest

from attaching import (
    OWN_PID_NAMESPACE,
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
from harness import BUILD, STALLPLANE, WORKLOADS, needs_root, python, record, run

pytestmark = [needs_root, pytest.mark.parallel]
needs_time_namespaces = pytest.mark.skipif(
    not pathlib.Path("/proc/self/ns/time").exists(), reason="needs time namespaces"
)
NAPPER = "import time\ndef nap(): time.sleep(0.05)\nfor _ in range(20): nap()\n"


def has_napped(recording):
    return any("nap (" in stack.get("python", "") for stack in recording.records("stack"))


@pytest.mark.serial
def test_a_recording_inside_a_pid_namespace_finds_the_cause_and_uses_that_namespaces_ids(tmp_path):
    job = f"echo pid $$; exec {sys.executable} {WORKLOADS}/plain_loop.py --cause lock"
    recording = record(tmp_path, "sh", "-c", job, prefix=OWN_PID_NAMESPACE)
    finding = recording.report["findings"][0]
    assert finding["cause"] == "lock" and "update_manifest" in evidence_of(finding)
    assert recording.report["loops"][0]["pid"] == int(recording.printed("pid"))
    assert max(thread["tid"] for thread in recording.report["threads"]) < 100


@pytest.mark.guest
def test_the_proc_mount_of_another_namespace_is_neither_used_nor_changed(tmp_path):
    mounts = pathlib.Path("/proc/self/mounts").read_text()
    recording = record(tmp_path, *python(NAPPER), prefix=["unshare", "--pid", "--fork"])
    assert has_napped(recording) and pathlib.Path("/proc/self/mounts").read_text() == mounts


@pytest.mark.guest
def test_a_cgroup_whose_processes_are_outside_our_pid_namespace_is_an_error(tmp_path):
    with new_cgroup(2) as (group, _), running(*in_cgroup(group), "sh", "-c", "echo up; exec cat"):
        options = "--cgroup", group, "-d", "100ms"
        recording = attach(tmp_path, *options, prefix=OWN_PID_NAMESPACE, status=125)
    assert "outside this PID namespace" in recording.stderr and "hostPID" in recording.stderr


@pytest.mark.guest
def test_tracefs_is_neither_needed_nor_mounted(tmp_path):
    script = """
        for place in /sys/kernel/tracing /sys/kernel/debug; do
            [ ! -d $place ] || mount -t tmpfs -o ro - $place
        done
        before=$(cat /proc/mounts); "$@"; [ "$before" = "$(cat /proc/mounts)" ]
    """
    recording = record(tmp_path, BUILD / "demo", prefix=["unshare", "-m", "sh", "-ec", script, "-"])
    assert recording.report["recording"]["probes"] and recording.steps[-1]["thread_ns"]["running"]


@pytest.mark.guest
@needs_time_namespaces
@pytest.mark.parametrize("offset_s", [100000, -1])
@pytest.mark.serial
def test_inside_a_time_namespace_times_are_on_its_clock(tmp_path, offset_s):
    source = NAPPER + "print('now', time.monotonic_ns())"
    recording = record(
        tmp_path, *python(source), prefix=["unshare", "--time", f"--monotonic={offset_s}", "--fork"]
    )
    period = recording.report["recording"]
    assert period["start_ns"] < int(recording.printed("now")) < period["end_ns"]
    naps = [line for line in recording.lines.splitlines() if " stack " in line and "nap (" in line]
    assert len(naps) >= 20 and "time" not in " ".join(recording.report["warnings"])
    assert 0 < int(recording.printed("now")) - int(naps[-1].split()[0]) < 900_000_000


@pytest.mark.guest
@needs_time_namespaces
def test_times_from_a_job_in_another_time_namespace_are_converted_to_our_clock(tmp_path):
    recording = record(tmp_path, "unshare", "--time", "--monotonic=5000", "--fork", BUILD / "demo")
    assert len(recording.steps) == 40 and recording.report["lost"]["agent_invalid"] == 0
    assert recording.steps[-1]["end_ns"] < time.monotonic_ns()


def build_root(tmp_path):
    """Builds a root directory with a stripped program, and its debug file in /symbols."""
    root = tmp_path / "root"
    (root / "app/.debug").mkdir(parents=True)
    (root / "symbols").mkdir()
    (tmp_path / "job.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\n"
        'static void await_shard(void) { dprintf(1, "ready\\n"); pause(); }\n'
        "int main(void) { await_shard(); }\n"
    )
    program, debug = root / "app/job", root / "symbols/job.debug"
    run("cc", "-static", "-o", program, tmp_path / "job.c")
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    return root


def native_stack_in(root, tmp_path):
    with running(*OWN_PID_NAMESPACE[:-1], "chroot", root, "/app/job") as container:
        children = pathlib.Path(f"/proc/{container.pid}/task/{container.pid}/children")
        pid = int(children.read_text())
        await_sleep(pid, "pause")
        recording = attach(tmp_path / "logs", "--pid", pid, "-d", "50ms")
    assert recording.records("process", pid=pid, inner_pid=1)
    return thread_of(recording, pid)["open_wait"]["native_stack"]


def test_symbols_are_looked_up_in_the_targets_own_root(tmp_path):
    root = build_root(tmp_path)
    (root / "app/.debug/job.debug").symlink_to("/symbols/job.debug")
    assert "await_shard (job)" in native_stack_in(root, tmp_path)


def test_a_targets_links_do_not_lead_out_of_its_root(tmp_path):
    root = build_root(tmp_path)
    outside = shutil.move(root / "symbols/job.debug", tmp_path)
    (root / "app/.debug/job.debug").symlink_to(outside)
    (root / "app/job.debug").symlink_to("../../job.debug")
    assert set(native_stack_in(root, tmp_path)) == {"job"}


@pytest.mark.guest
def test_a_container_is_seen_from_outside_with_its_own_files_and_both_ids(tmp_path):
    source = (
        "import fcntl\n"
        "first, second = open('/mnt/data.guard', 'w'), open('/mnt/data.guard')\n"
        "def relock(): print('ready', flush=True); fcntl.flock(second, fcntl.LOCK_EX)\n"
        "fcntl.flock(first, fcntl.LOCK_EX); relock()"
    )
    private = ["sh", "-ec", 'mount -t tmpfs - /mnt; exec "$@"', "-"]
    with running(*OWN_PID_NAMESPACE, *private, *python(source)) as container:
        pid = int(pathlib.Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
        await_sleep(pid, "lock")
        with attached(tmp_path, "--pid", container.pid) as recording:
            await_ticks(recording, 2)
    (finding,) = recording.report["findings"]
    for wanted in f"(pid {pid}, 1 in its namespace)", "/mnt/data.guard", "relock (<string>:3)":
        assert wanted in evidence_of(finding)


@pytest.mark.serial
def test_recording_a_client_of_another_daemon_advises_attaching_by_cgroup(tmp_path):
    address = str(tmp_path / "daemon.sock")
    client = (
        "import socket, sys\n"
        "daemon = socket.socket(socket.AF_UNIX); daemon.connect(sys.argv[1]); daemon.recv(1)"
    )

    def serve(server, group):
        with server.accept()[0]:
            job = [sys.executable, WORKLOADS / "plain_loop.py", "--cause", "sleep"]
            subprocess.run([*in_cgroup(group), *job], stdout=subprocess.DEVNULL)

    with (
        socket.create_server(address, family=socket.AF_UNIX) as server,
        new_cgroup(2) as (group, _),
    ):
        daemon = threading.Thread(target=serve, args=(server, group))
        daemon.start()
        with attached(tmp_path / "cgroup", "--cgroup", group) as advised:
            wrapped = record(tmp_path / "client", *python(client), address)
        daemon.join()
    assert not wrapped.report["loops"] and not wrapped.report["findings"]
    assert "No training process descends from this command" in wrapped.stderr
    assert "unix:[pid " in wrapped.stderr and "stallplane record --cgroup" in wrapped.stderr
    assert advised.report["findings"][0]["cause"] == "sleep"


@pytest.mark.serial
def test_a_busy_job_is_not_mistaken_for_a_client(tmp_path):
    recording = record(tmp_path, STALLPLANE.parent / "tests/storm", "getppid", 1000000)
    assert "No training process" not in recording.stderr
