"""Runs the built binaries as a user would, and reads what they write."""

import contextlib
import json
import os
import pathlib
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property

import jsonschema
import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("STALLPLANE_BUILD", ROOT / "build"))
STALLPLANE = BUILD / "stallplane"
# True under `make test-vm`, where the CPU is emulated and the sanitizers would be too slow.
IN_GUEST = "STALLPLANE_IN_GUEST" in os.environ
SANITIZED = STALLPLANE if IN_GUEST else BUILD / "sanitized-build/stallplane"
# For tests in which ASan cannot run: under a memory limit, with no /proc, or with a deliberate
# crash. It differs from STALLPLANE only under `make test-sanitized`.
UNSANITIZED = (BUILD / "unsanitized").resolve() if (BUILD / "unsanitized").exists() else STALLPLANE
PROGRAMS = BUILD / "tests"
PYTHONS = pathlib.Path(
    os.environ.get("STALLPLANE_PYTHONS", pathlib.Path.home() / ".cache/stallplane/pythons")
)
WORKLOADS = ROOT / "tests/workloads"
SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "formats/report.schema.json").read_text())
)
MS = 1_000_000
TIMEOUT_S = 300
FIELD = re.compile(r'(\w+)=(?:"([^"\\]*(?:\\.[^"\\]*)*)"|(\S*))')


def has_sys_admin():
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.split("CapEff:")[1].split()[0], 16) >> 21 & 1


def may_sudo():
    return subprocess.run("sudo -n true", shell=True, capture_output=True).returncode == 0


# These skips depend on the machine, and never on whether the probes load, which is under test.
needs_root = pytest.mark.skipif(not has_sys_admin(), reason="needs root")
needs_probes = pytest.mark.skipif(
    not os.path.exists("/sys/kernel/btf/vmlinux") or not (has_sys_admin() or may_sudo()),
    reason="needs a kernel with BTF, and root or passwordless sudo",
)


def run(*command, status=0, **options):
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT_S, **options}
    done = subprocess.run([str(word) for word in command], **options)
    assert done.returncode == status, done.stderr
    return done


def report_of(path):
    report = json.loads(run(SANITIZED, "report", "--json", path).stdout)
    SCHEMA.validate({**report, "threads": report["threads"][:100]})
    for loop in report["loops"]:
        for step in loop["steps"]:
            assert sum(step["parts_ns"].values()) == length(step)
    return report


def record_fields():
    """Returns (kind, field, "string" or "number") for every field of every kind of record."""
    lines = run(PROGRAMS / "product-facts", "fields").stdout.splitlines()
    return [tuple(line.split()) for line in lines]


def length(step):
    return step["end_ns"] - step["start_ns"]


def input_share(steps):
    return sum(step["input_ns"] for step in steps) / sum(map(length, steps))


def ask_xprof(path, *tools):
    """Returns {tool: output} from the real XProf for an XSpace file."""
    script = ROOT / "tests/support/ask_xprof.py"
    return json.loads(run(sys.executable, script, path, *tools).stdout)


def wait_until(condition, interval_s=0.02):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(interval_s)


def has_begun(logdir):
    """Whether a recording in progress has written enough to be read."""
    return any(path.stat().st_size > 100 for path in logdir.rglob("*.stallplane"))


def assert_counted(recording, seen, made):
    """Checks a count of syscalls, allowing for the probe runs that the kernel says it skipped."""
    assert made - recording.report["lost"]["skipped_probe_runs"] <= seen <= made


def fields_of(line):
    """Parses the fields of a record in text form. shlex would take seconds under emulation."""
    return {
        key: bare or re.sub(r'\\(["\\])', r"\1", quoted)
        for key, quoted, bare in FIELD.findall(line)
    }


@dataclass
class Recording:
    logdir: pathlib.Path
    stdout: str = ""
    stderr: str = ""

    @property
    def xspace(self):
        (path,) = self.logdir.glob("plugins/profile/*/*.xplane.pb")
        return path

    @cached_property
    def report(self):
        return report_of(self.logdir)

    @property
    def steps(self):
        return self.report["loops"][0]["steps"]

    @cached_property
    def lines(self):
        return run(STALLPLANE, "export", self.logdir, "--format", "text", "-o", "-").stdout

    def records(self, kind, /, **wanted):
        """Returns the fields, as strings, of each record of this kind with the wanted values."""
        lines = [line for line in self.lines.splitlines()[1:] if line.split(" ", 2)[1] == kind]
        found = map(fields_of, lines)
        return [r for r in found if all(r.get(key) == str(value) for key, value in wanted.items())]

    def printed(self, key):
        """Returns the word after `key` in the job's output."""
        words = self.stdout.split()
        return words[words.index(key) + 1]


def record_command(logdir, *job, options=(), binary=STALLPLANE):
    return [str(word) for word in (binary, "record", "-o", logdir, *options, "--", *job)]


def record(logdir, *job, options=(), binary=STALLPLANE, prefix=(), **run_options):
    command = record_command(logdir, *job, options=options, binary=binary)
    done = run(*prefix, *command, **run_options)
    return Recording(pathlib.Path(logdir), done.stdout, done.stderr)


def collector_of(tracer):
    """Returns the collector's pid. As root, the collector is the first child of `record`."""
    return int(
        pathlib.Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()[0]
    )


@contextlib.contextmanager
def collector_stopped(tracer):
    collector = collector_of(tracer)
    os.kill(collector, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(collector, signal.SIGCONT)


PYTHON_VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
FREE_THREADED_VERSIONS = ["3.13t", "3.14t"]


def interpreter(name):
    """Returns the path of a Python from scripts/install-interpreters, or skips the test."""
    path = PYTHONS / name / "bin/python"
    if not path.exists():
        pytest.skip(f"needs Python {name}, which `make test` installs if it has micromamba")
    return path


def python(source):
    return sys.executable, "-I", "-S", "-c", source


# A command prefix that creates a network with only loopback. Use it for programs that listen on
# every address, as torchrun and Ray do.
OWN_NETWORK = (
    *("unshare", "--net"),
    *python(
        "import fcntl, os, socket, struct, sys\n"
        "SIOCSIFFLAGS, IFF_UP = 0x8914, 1\n"
        "fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack('16sH22x', b'lo', IFF_UP))\n"
        "os.execvpe(sys.argv[1], sys.argv[1:], {**os.environ, 'GLOO_SOCKET_IFNAME': 'lo'})"
    ),
)


def thorough(*values):
    """Returns a case of a parametrised test that runs only with --thorough."""
    return pytest.param(*values, marks=pytest.mark.thorough)
