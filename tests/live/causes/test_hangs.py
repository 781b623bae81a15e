"""Hangs: waits that began before the tracer attached, or that never end."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from attaching import attach, attached, await_sleep, await_ticks, evidence_of, running, thread_of
from harness import (
    PYTHON_VERSIONS,
    Recording,
    ask_xprof,
    interpreter,
    needs_probes,
    needs_root,
    python,
    record,
    record_command,
    run,
    wait_until,
)

pytestmark = [needs_root, pytest.mark.parallel]

HUNG_LOADER = """
import fcntl, os, sys, torch
class Cache(torch.utils.data.Dataset):
    def __len__(self):
        return 1000
    def read_cached(self, index):
        with open(sys.argv[1]) as guard:
            if index == 10:
                print(os.getpid(), flush=True)
                fcntl.flock(guard, fcntl.LOCK_EX)
        return torch.ones(8)
    def __getitem__(self, index):
        return self.read_cached(index)
model = torch.nn.Linear(8, 1)
for batch in torch.utils.data.DataLoader(Cache(), num_workers=2):
    model(batch).sum().backward()
"""

LOCKER = """
import fcntl, sys
def take_guard(how):
    guard = open(sys.argv[1], "a")
    print("ready", flush=True)
    how(guard, fcntl.LOCK_EX)
take_guard(getattr(fcntl, sys.argv[2]))
"""


@pytest.fixture
def guard(tmp_path):
    """A file that the test has locked with both flock and lockf."""
    with open(tmp_path / "cache.guard", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield file.name


def only_hang(recording):
    (hang,) = (finding for finding in recording.report["findings"] if finding["hang"])
    assert hang["loop"] is None and "HANG:" in recording.stderr
    return hang


def attach_briefly(tmp_path, job):
    with attached(tmp_path / "logs", "--pid", job.pid) as recording:
        await_ticks(recording, 2)
    return recording


def test_a_hung_loader_is_explained_by_attaching_afterwards(tmp_path, guard):
    with running(sys.executable, "-c", HUNG_LOADER, guard) as job:
        await_sleep(job.words[0], "lock")
        recording = attach_briefly(tmp_path, job)
        assert job.poll() is None
    hang = only_hang(recording)
    assert (hang["cause"], hang["hang"]["pid"]) == ("lock", job.pid)
    assert hang["hang"]["culprit_tid"] == int(job.words[0])
    for wanted in guard, "read_cached (<string>:10)", f"(pid {os.getpid()})", "is unfinished":
        assert wanted in evidence_of(hang)
    trainer = thread_of(recording, job.pid)["open_wait"]
    assert any(
        frame.startswith("_BaseDataLoaderIter.__next__ (") for frame in trainer["python_stack"]
    )
    assert "read_cached" in str(ask_xprof(recording.xspace, "overview")["overview"])


@pytest.mark.thorough
def test_a_recorded_job_that_hangs_and_is_interrupted_has_an_unfinished_step(tmp_path, guard):
    command = record_command(tmp_path / "logs", sys.executable, "-c", HUNG_LOADER, guard)
    recording = Recording(tmp_path / "logs")
    with running(*command, stderr=subprocess.PIPE) as tracer:
        await_sleep(tracer.words[0], "lock")
        await_ticks(recording, 4)
        os.killpg(tracer.pid, signal.SIGINT)
        recording.stderr = tracer.communicate(timeout=60)[1]
    hang = only_hang(recording)
    assert hang["cause"] == "lock" and hang["hang"]["interrupted"] and guard in evidence_of(hang)
    assert hang["steps"] == [recording.steps[-1]["number"] + 1]


@pytest.mark.guest
@pytest.mark.parametrize("how", ["flock", "lockf"])
def test_a_wait_has_its_age_its_file_and_its_holder(tmp_path, guard, how):
    with running(*python(LOCKER), guard, how) as job:
        await_sleep(job.pid, "lock" if how == "flock" else "lk")
        asleep_ns = time.monotonic_ns()
        time.sleep(1)
        recording = attach_briefly(tmp_path, job)
    wait = thread_of(recording, job.pid)["open_wait"]
    assert (wait["resource"], wait["holder_tid"]) == (guard, os.getpid())
    assert wait["python_stack"][0] == "take_guard (<string>:6)"
    recorded = recording.report["recording"]
    assert wait["waited_ns"] > recorded["end_ns"] - (asleep_ns + recorded["start_ns"]) / 2
    assert only_hang(recording)["cause"] == "lock"


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_each_pythons_sleeping_threads_are_read(tmp_path, version):
    source = (
        "import threading, time\n"
        "def idle(): time.sleep(1000)\n"
        "thread = threading.Thread(target=idle); thread.start()\n"
        "print(thread.native_id, flush=True); thread.join()"
    )
    with running(interpreter(version), "-I", "-c", source) as job:
        await_sleep(job.pid, "futex")
        recording = attach(tmp_path, "--pid", job.pid, "-d", "50ms")
    assert thread_of(recording, job.words[0])["open_wait"]["python_stack"][0] == "idle (<string>:2)"
    assert thread_of(recording, job.pid)["open_wait"]["python_stack"][-1] == "<module> (<string>:4)"


@pytest.mark.guest
def test_an_inherited_lock_is_traced_to_the_process_that_now_holds_it(tmp_path):
    path = tmp_path / "inherited.guard"
    with (
        running("sh", "-c", f"exec 9> {path}; flock 9; echo ready; exec sleep 1000") as heir,
        running(*python(LOCKER), path, "flock") as job,
    ):
        await_sleep(job.pid, "lock")
        recording = attach_briefly(tmp_path, job)
    assert f"held by sleep (pid {heir.pid})" in evidence_of(only_hang(recording))


@pytest.mark.guest
def test_a_peer_that_never_answers_is_named_though_the_wait_is_a_poll(tmp_path):
    source = (
        "import socket, sys\n"
        "def fetch_object(peer): print('ready', flush=True); peer.recv(1)\n"
        "fetch_object(socket.create_connection(('127.0.0.1', int(sys.argv[1])), timeout=1000))"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with running(*python(source), port) as job:
            await_sleep(job.pid, "poll")
            hang = only_hang(attach_briefly(tmp_path, job))
    assert hang["cause"] == "network"
    assert f"127.0.0.1:{port}" in evidence_of(hang) and "fetch_object" in evidence_of(hang)


def test_a_deadlock_of_python_locks_shows_both_sides(tmp_path):
    source = """
import threading
first, second, met = threading.Lock(), threading.Lock(), threading.Barrier(2)
def save():
    with second:
        met.wait(); first.acquire()
def train():
    with first:
        met.wait(); print("ready", flush=True); second.acquire()
threading.Thread(target=save).start()
train()
"""
    with running(*python(source)) as job:
        await_sleep(job.pid, "futex")
        time.sleep(0.2)
        hang = only_hang(attach_briefly(tmp_path, job))
    assert hang["cause"] == "lock"
    assert "train (<string>:9)" in evidence_of(hang) and "save (<string>:6)" in evidence_of(hang)


def test_a_mutex_has_its_owner_and_native_stacks(tmp_path):
    (tmp_path / "job.c").write_text(
        "#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\n"
        "static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;\n"
        "static void *read_shard(void *unused) { pthread_mutex_lock(&mutex); return 0; }\n"
        "int main(void) { pthread_t thread; pthread_mutex_lock(&mutex);\n"
        '  pthread_create(&thread, 0, read_shard, 0); dprintf(1, "ready\\n"); pause(); }\n'
    )
    run("cc", "-pthread", "-o", tmp_path / "job", tmp_path / "job.c")
    with running(tmp_path / "job") as job:
        await_sleep(job.pid, "futex")
        evidence = evidence_of(only_hang(attach_briefly(tmp_path, job)))
    assert "read_shard (job)" in evidence and f"held by job (pid {job.pid}): in pause" in evidence


@pytest.mark.guest
def test_a_stopped_child_is_named(tmp_path):
    with running("sh", "-c", "sleep 1000 & echo $!; wait") as job:
        await_sleep(job.words[0], "sleep")
        os.kill(int(job.words[0]), signal.SIGSTOP)
        hang = only_hang(attach_briefly(tmp_path, job))
    assert f"sleep (pid {job.words[0]}): stopped" in evidence_of(hang)


def test_a_thread_that_keeps_the_gil_is_named(tmp_path):
    source = """
import ctypes, threading, time
def upload():
    print("ready", flush=True); ctypes.PyDLL(None).sleep(1000)
threading.Thread(target=upload).start()
while True:
    time.sleep(0.01)
"""
    with running(*python(source)) as job:
        await_sleep(job.pid, "futex")
        hang = only_hang(attach_briefly(tmp_path, job))
    assert hang["cause"] == "gil" and "upload (<string>:4)" in evidence_of(hang)


@pytest.mark.guest
def test_idle_servers_and_sleepers_are_no_hang(tmp_path):
    source = """
import queue, socket, subprocess, threading
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
accepted = server.accept()
queues = queue.Queue().get, lambda: queue.SimpleQueue().get()
for idle in server.accept, lambda: client.recv(1), *queues:
    threading.Thread(target=idle).start()
subprocess.Popen(["sleep", "1000"])
print("ready", flush=True)
threading.Event().wait()
"""
    with running(*python(source)) as job:
        recording = attach_briefly(tmp_path, job)
    assert not recording.report["findings"]
    assert all(thread["open_wait"] for thread in recording.report["threads"])
    assert "so far at" in recording.stderr


def test_a_wait_that_ends_during_the_recording_has_its_stack_and_is_no_hang(tmp_path):
    with open(tmp_path / "guard", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        source = LOCKER + "print('locked', flush=True); sys.stdin.read()"
        with running(*python(source), file.name, "flock") as job:
            await_sleep(job.pid, "lock")
            with attached(tmp_path / "logs", "--pid", job.pid) as recording:
                await_ticks(recording, 1)
                fcntl.flock(file, fcntl.LOCK_UN)
                wait_until(job.stdout.readline)
    (stack,) = recording.records("stack", trigger="syscall", syscall="flock")
    assert stack["resource"] == file.name and stack["python"].startswith("take_guard")
    assert not recording.report["findings"]


STOPPED_LOOP = """
import hashlib, os, signal, time
def train_step(weights):
    return hashlib.pbkdf2_hmac("sha256", b"batch", weights, 100_000)
trainer, weights = os.getpid(), b""
if not (limiter := os.fork()):
    open("/proc/self/comm", "w").write("limiter")
    for _ in range(8):
        time.sleep(0.1)
        os.kill(trainer, signal.SIGSTOP)
        time.sleep(0.15)
        os.kill(trainer, signal.SIGCONT)
    os._exit(0)
while not os.waitpid(limiter, os.WNOHANG)[0]:
    weights = train_step(weights)
"""


@needs_probes
def test_brief_stops_are_a_cause_and_not_a_hang(tmp_path):
    options = "--step-function", "train_step"
    report = record(tmp_path, *python(STOPPED_LOOP), options=options).report
    findings = {finding["cause"]: finding for finding in report["findings"]}
    assert "page_faults" not in findings and not any(f["hang"] for f in findings.values())
    assert "resumed by limiter" in evidence_of(findings["stopped"])
