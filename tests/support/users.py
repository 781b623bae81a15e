"""Runs commands as unprivileged users on a daemon's host, in a directory that they can use."""

import contextlib
import functools
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

from daemons import SOCKET
from harness import BUILD, PROGRAMS, ROOT, STALLPLANE, TIMEOUT_S, Recording, run
from loaded_probes import brokers_of, held_by

ALICE, BOB, CAROL = 61001, 61002, 61003
UNUSED_ID = str(2**32 - 2)
PYTHON = "/usr/bin/python3", "-I", "-S"  # these users may be unable to read the tests' own Python
NO_DETAILED_CAPTURES = """
    [policy]
    first_steps = 0
    slow_factor = 0
    hang = 0
    every = 0
    budget = 100%
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}


def as_user(user, group=None):
    return "setpriv", f"--reuid={user}", f"--regid={group or user}", "--clear-groups"


def status_of(task):
    lines = pathlib.Path(f"/proc/{task}/status").read_text().splitlines()
    return {key: value.split() for key, value in (line.split(":", 1) for line in lines)}


def assert_has_no_privilege(collector, file_id):
    """Checks that a collector has no privilege, and that its only BPF objects are the rings.

    Its broker must hold the programs and the other maps, and none of the rings.
    """
    for thread in os.listdir(f"/proc/{collector}/task"):
        status = status_of(thread)
        assert status["Uid"] == status["Gid"] == [UNUSED_ID] * 3 + [str(file_id)]
        assert [int(status[key][0], 16) for key in ("CapPrm", "CapEff", "CapInh")] == [0] * 3
        assert status["Groups"] == [] and status["NoNewPrivs"] == ["1"]
    (broker,) = brokers_of(collector)
    held, brokers = held_by(collector), held_by(broker)
    assert {kind for kind, _ in brokers} == {"prog", "map"} and not held & brokers
    mapped = pathlib.Path(f"/proc/{collector}/maps").read_text().count("anon_inode:bpf-map")
    assert mapped == 2 * len(held)  # each ring has a mapping for its position and one for its data


@functools.cache
def request_bytes():
    return int(run(PROGRAMS / "product-facts", "request-bytes").stdout)


class Workspace:
    """The processes and the directory of one test."""

    def __init__(self, daemon, home):
        self.daemon, self.host, self.home = daemon, daemon.host, home
        self.binary = home / "stallplane"
        self.started = []

    def start(self, *command, **options):
        """Starts a process and waits for its first line.

        The process's `send` method writes a line to it, and returns its reply.
        """
        process = self.host.start(*command, cwd=self.home, **PIPES, **options)
        self.started.append(process)

        def send(line):
            print(line, file=process.stdin)
            return process.stdout.readline().strip()

        process.send = send
        assert process.stdout.readline(), "it ended before it was ready"
        return process

    def copy(self, path, name=None):
        return shutil.copy(path, self.home / (name or path.name))

    def caller(self, user):
        script = ROOT / "tests/programs/daemon_caller.py"
        return self.start(*PYTHON, script, SOCKET, user, request_bytes())

    def idler(self, *prefix):
        return self.start(*prefix, "sh", "-c", "echo ready; exec cat")

    def stallplane(self, *words, user=ALICE, prefix=(), **options):
        return self.host.run(*prefix, *as_user(user), self.binary, *words, cwd=self.home, **options)

    def record(self, *words, **options):
        logdir = self.home / f"logs-{len(list(self.home.glob('logs-*')))}"
        done = self.stallplane("record", "--no-sudo", "-o", logdir, *words, **options)
        return Recording(logdir, done.stdout, done.stderr)

    def end(self, process):
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.outer_pid, signal.SIGKILL)
        process.wait(TIMEOUT_S)


@contextlib.contextmanager
def workspace_of(daemon):
    with tempfile.TemporaryDirectory() as name:
        for path in STALLPLANE, BUILD / "libstallplane.so.0":
            shutil.copy(path, name)
        os.chown(name, ALICE, BOB)
        os.chmod(name, 0o775)
        workspace = Workspace(daemon, pathlib.Path(name))
        try:
            yield workspace
        finally:
            for process in workspace.started:
                workspace.end(process)
