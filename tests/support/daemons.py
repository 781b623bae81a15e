"""Runs a daemon in private PID, network and mount namespaces, with only the test's processes."""

import contextlib
import os
import pathlib
import re
import signal
import subprocess
import sys
import textwrap

from attaching import OWN_PID_NAMESPACE
from harness import ROOT, STALLPLANE, TIMEOUT_S, WORKLOADS, Recording, run, wait_until
from python_jobs import environment

SOCKET = "/run/stallplane/daemon.sock"
PACED_JOB = ROOT / "tests/programs/paced_job.py"

# This program is the PID namespace's first process, so it must reap orphans.
HOST = """
import fcntl, os, signal, socket, struct, subprocess, sys
subprocess.run(["mount", "-t", "tmpfs", "-", "/run"], check=True)
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print("ready", flush=True)
sys.stdin.read()
"""

GET = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1])
connection.request("GET", sys.argv[2])
response = connection.getresponse()
print(response.status, file=sys.stderr)
sys.stdout.buffer.write(response.read())
"""


def children_of(pid):
    tasks = pathlib.Path(f"/proc/{pid}/task")
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return [
            int(child) for path in tasks.glob("*/children") for child in path.read_text().split()
        ]
    return []


def command_of(pid):
    with contextlib.suppress(OSError):
        return pathlib.Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
    return ""


def inner_pid(pid):
    return int(re.search(r"NSpid:.*\s(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1])


class Host:
    """Namespaces that stand for a host, with a private /run. All its processes end with it."""

    def __init__(self, first_pid):
        self.first_pid = first_pid
        self.prefix = ["nsenter", f"--target={first_pid}", "--pid", "--net", "--mount"]
        self.started = []

    def run(self, *command, cwd=None, **options):
        return run(*self.prefix, f"--wdns={cwd or os.getcwd()}", *command, **options)

    def start(self, *command, cwd=None, **options):
        """Starts a process. Use `outer_pid` for signals and /proc; the daemon sees `inner_pid`."""
        words = [*self.prefix, f"--wdns={cwd or os.getcwd()}", *map(str, command)]
        process = subprocess.Popen(words, text=True, **options)
        self.started.append(process)
        wait_until(lambda: children_of(process.pid) or process.poll() is not None, 0.002)
        with contextlib.suppress(ValueError, FileNotFoundError, ProcessLookupError):
            (process.outer_pid,) = children_of(process.pid)
            process.inner_pid = inner_pid(process.outer_pid)
        return process

    def get(self, address, path):
        return self.run(sys.executable, "-I", "-S", "-c", GET, address, path).stdout


@contextlib.contextmanager
def own_host():
    command = [*OWN_PID_NAMESPACE, "--net", sys.executable, "-I", "-S", "-c", HOST]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as outer:
        assert outer.stdout.readline() == b"ready\n"
        host = Host(*children_of(outer.pid))
        try:
            yield host
        finally:
            outer.stdin.close()
            for process in host.started:
                with process:
                    pass


class Daemon:
    """A daemon whose monitor is running by the time that the constructor returns.

    `settings` is the text of its INI file. `group` may use its socket: by default everybody, and
    with None the group in the settings.
    """

    def __init__(
        self, host, directory, *options, settings="", binary=STALLPLANE, prefix=(), group="*"
    ):
        directory.mkdir(exist_ok=True)
        self.host = host
        self.state = directory / "state"
        self.config = directory / "daemon.ini"
        self.config.write_text(textwrap.dedent(settings))
        self.log_path = directory / "daemon.log"
        self.options = [str(word) for word in options]
        words = [*prefix, binary, "daemon", "--config", self.config, "--state-dir", self.state]
        words += ["--group", group] if group else []
        with self.log_path.open("w") as log:
            self.process = host.start(*words, *options, stderr=log)
        self.await_log("watching this host")

    @property
    def log(self):
        return self.log_path.read_text(errors="backslashreplace")

    def await_log(self, text, count=1):
        def is_in_log():
            has_ended = self.process.poll() is not None
            assert self.log.count(text) >= count or not has_ended, self.log
            return self.log.count(text) >= count

        try:
            wait_until(is_in_log)
        except AssertionError as error:
            raise AssertionError(f"no {text!r} in:\n{self.log}") from error

    def signal(self, number):
        os.kill(self.process.outer_pid, number)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait(TIMEOUT_S) == 0, self.log

    def reload(self, settings):
        self.config.write_text(textwrap.dedent(settings))
        self.signal(signal.SIGHUP)

    def runs(self, reason="*"):
        return [Recording(path) for path in sorted(self.state.glob(f"runs/*Z-{reason}-*"))]

    def await_run(self, reason, count=1):
        self.await_log(f"Z-{reason}-", count)
        return self.runs(reason)[-1]

    def await_metric(self, name, minimum, **labels):
        wait_until(lambda: (self.metric(name, **labels) or 0) >= minimum, 0.3)

    def processes(self):
        """Returns the outer pids of the daemon and then of its children."""
        return [self.process.outer_pid, *children_of(self.process.outer_pid)]

    @property
    def address(self):
        """The metrics server's address. The daemon must have been started with --metrics PORT."""
        return "127.0.0.1:" + self.options[self.options.index("--metrics") + 1].split(":")[-1]

    def status(self, path):
        return int(self.host.run(sys.executable, "-I", "-S", "-c", GET, self.address, path).stderr)

    def metric(self, name, **labels):
        """Returns the sum of the series that have these labels, or None if there are none."""
        values = [
            float(line.rpartition(" ")[2])
            for line in self.host.get(self.address, "/metrics").splitlines()
            if re.match(rf"stallplane_{name}[{{ ]", line)
            and all(f'{key}="{value}"' in line for key, value in labels.items())
        ]
        return sum(values) if values else None


@contextlib.contextmanager
def daemon_on_own_host(directory, *options, **more):
    with own_host() as host:
        daemon = Daemon(host, directory, *options, **more)
        yield daemon
        if daemon.process.poll() is None:
            daemon.stop()


def start_controlled_job(host, script, *options, prefix=(), **more):
    """Starts a job and waits for its first step. `job.peer` is the address of its data store."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
    job = host.start(*prefix, sys.executable, script, *options, **pipes, **more)
    job.peer = job.stdout.readline().strip()
    assert job.peer, "the job ended before it was ready"
    return job


def start_changing_job(host, *options):
    """Starts a PyTorch job. Write `slow` or `fast` to its input to set its store's speed."""
    return start_controlled_job(host, WORKLOADS / "torch_changing.py", *options)


def start_paced_job(host, script=PACED_JOB, prefix=(), **variables):
    return start_controlled_job(host, script, prefix=prefix, env=environment(**variables))
