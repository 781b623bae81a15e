"""Helpers to start a job, attach the tracer to it while it runs, and put it in a cgroup."""

import contextlib
import os
import pathlib
import signal
import subprocess

import pytest

from capture_bytes import HEADER
from harness import STALLPLANE, TIMEOUT_S, Recording, run, wait_until

OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


@contextlib.contextmanager
def running(*command, **options):
    """Starts a job and waits for its first line, which is split into `job.words`.

    The job's whole process group is killed on exit.
    """
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as job:
        try:
            job.words = job.stdout.readline().split()
            assert job.words, "the job ended before it was ready"
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def attach(logdir, *options, binary=STALLPLANE, prefix=(), **run_options):
    done = run(*prefix, binary, "record", "-o", logdir, *options, **run_options)
    return Recording(pathlib.Path(logdir), done.stdout, done.stderr)


@contextlib.contextmanager
def attached(logdir, *options):
    """Records while the `with` block runs, and then stops the tracer with SIGINT."""
    command = [str(word) for word in (STALLPLANE, "record", "-o", logdir, *options)]
    recording = Recording(pathlib.Path(logdir))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            line = tracer.stderr.readline()
            assert "Ctrl-C ends it" in line, line
            yield recording
        finally:
            tracer.send_signal(signal.SIGINT)
            recording.stderr = tracer.communicate(timeout=TIMEOUT_S)[1]
    assert tracer.returncode == 0, recording.stderr


def await_ticks(recording, count):
    """Waits until the collector has written `count` more ticks. It writes one each second."""

    def captures():
        return recording.logdir.glob("plugins/profile/*/*.stallplane")

    def ticks():
        return len(Recording(recording.logdir).records("tick"))

    # The tracer says that it is recording before the first chunk has reached the file.
    wait_until(lambda: any(path.stat().st_size > len(HEADER) for path in captures()))
    wanted = ticks() + count
    wait_until(lambda: ticks() >= wanted, 0.3)


def await_sleep(pid, wchan):
    """Waits until a thread of the process sleeps in a kernel function whose name has `wchan`."""
    tasks = pathlib.Path(f"/proc/{pid}/task")
    wait_until(lambda: any(wchan in (task / "wchan").read_text() for task in tasks.iterdir()))


def evidence_of(finding):
    return "\n".join(finding["evidence"])


def thread_of(recording, tid):
    (thread,) = (thread for thread in recording.report["threads"] if thread["tid"] == int(tid))
    return thread


def cgroup_homes():
    """Returns {cgroup version: (directory, path)} for our own group in each mounted hierarchy."""
    homes = {}
    for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        version = 1 if "cpu" in controllers.split(",") else None if controllers else 2
        for mount in {1: ["cpu"], 2: ["", "unified"], None: []}[version]:
            directory = pathlib.Path("/sys/fs/cgroup", mount, path.lstrip("/"))
            if (directory / "cgroup.procs").exists():
                homes[version] = directory, path
    return homes


@contextlib.contextmanager
def new_cgroup(version):
    """Creates a child of our own cgroup. Yields its directory, and its path as /proc shows it."""
    if version not in cgroup_homes():
        pytest.skip(f"needs cgroup v{version}")
    home, path = cgroup_homes()[version]
    group = home / f"stallplane-test-{os.getpid()}"
    (group / "inner").mkdir(parents=True)
    try:
        yield group, f"{path.rstrip('/')}/{group.name}"
    finally:
        for directory in group / "inner", group:
            wait_until(lambda members=directory / "cgroup.procs": not members.read_text())
            directory.rmdir()


def in_cgroup(directory):
    return ["sh", "-c", f'echo $$ > {directory}/cgroup.procs; exec "$@"', "-"]
