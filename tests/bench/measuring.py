"""Shared by the benchmarks: running commands, timing them, and comparing with targets."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

HERE = pathlib.Path(__file__).resolve().parent
ROOT = HERE.parent.parent
WORKLOADS = ROOT / "tests/workloads"
CACHE = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
PERF_EVENTS = "raw_syscalls:sys_enter,raw_syscalls:sys_exit,sched:sched_switch,sched:sched_waking"
# perf needs tracefs. If that is not mounted, this prefix mounts it in a private namespace.
PERF = (
    *("unshare", "--mount", "sh", "-c"),
    '[ -d /sys/kernel/tracing/events ] || mount -t tracefs - /sys/kernel/tracing; exec "$@"',
    *("-", "perf"),
)
PERF_RECORD = (*PERF, "record", "-q", "-B", "-N", "-m", "32M")


class Measurement(NamedTuple):
    seconds: float
    peak_kib: int
    printed: str


def words(*command: object) -> list[str]:
    return [str(word) for word in command]


def output(*command: object, stdout: int = subprocess.PIPE) -> str:
    done = subprocess.run(words(*command), stdout=stdout, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words(*command))} failed: {done.stderr.strip()}")
    return done.stdout


def measure(*command: object, stdout: int = subprocess.PIPE) -> Measurement:
    """Measures a command through time(1). A direct child would inherit Python's peak memory."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        printed = output("/usr/bin/time", "-f", "%M", "-o", peak.name, *command, stdout=stdout)
        return Measurement(time.perf_counter() - start, int(peak.read()), printed)


def report_on(build: pathlib.Path, run: object) -> dict:
    return json.loads(output(build / "stallplane", "report", "--json", run))


def traced_report_on(build: pathlib.Path, run: object) -> dict:
    """Returns the report, or exits if there were no probes: such a run would measure nothing."""
    report = report_on(build, run)
    if not report["recording"]["probes"]:
        sys.exit(report["warnings"][0])
    return report


def capture_in(logdir: object) -> pathlib.Path:
    return next(pathlib.Path(str(logdir)).rglob("*.stallplane"))


def our_python(build: pathlib.Path) -> tuple[str, ...]:
    """Returns the command for a Python that can import the checkout's package."""
    return "env", f"PYTHONPATH={ROOT}/userspace/python", f"STALLPLANE_BUILD={build}", sys.executable


def install_peers() -> pathlib.Path:
    """Installs the tools that we compare against, and returns the directory of their programs."""
    environment = CACHE / "stallplane/bench"
    output(ROOT / "scripts/install-python", environment, HERE / "requirements.txt")
    return environment / "bin"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def print_result(figure: str, target: object, is_met: bool) -> bool:
    print(f"{figure}  {target} {verdict(is_met)}")
    return is_met
