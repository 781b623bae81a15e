"""Host memory of a job that allocates a known amount in each step, with and without probes."""

import os
import pathlib
import shutil
import statistics
import subprocess
import tempfile

import pytest

from attaching import attach, running
from harness import (
    BUILD,
    ROOT,
    STALLPLANE,
    Recording,
    has_begun,
    needs_probes,
    python,
    record,
    record_command,
    wait_until,
)

pytestmark = pytest.mark.serial

MIB = 1 << 20
STEPS, STEP_MIB, SPIKE_MIB = 16, 4, 96
# The kernel's three RSS counters are approximate: each CPU caches a batch of each.
SLACK = MIB + 3 * os.cpu_count() * max(32, 2 * os.cpu_count()) * os.sysconf("SC_PAGESIZE")
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] * (os.geteuid() == 0)


@pytest.fixture
def home():
    """A directory that any user can work in."""
    with tempfile.TemporaryDirectory() as name:
        for path in STALLPLANE, BUILD / "libstallplane.so", ROOT / "tests/programs/growing_job.py":
            shutil.copy(path, name)
        os.chmod(name, 0o777)
        yield pathlib.Path(name)


def await_reading(logdir, pid, min_bytes):
    def is_there():
        readings = Recording(logdir).records("memory", pid=pid) if has_begun(logdir) else []
        return any(int(reading.get("resident_bytes", 0)) >= min_bytes for reading in readings)

    wait_until(is_there, interval_s=0.1)


@pytest.mark.parametrize(
    ("prefix", "options"),
    [
        pytest.param([], [], marks=[needs_probes, pytest.mark.guest], id="normal"),
        pytest.param([], ["--level", "light"], marks=needs_probes, id="light"),
        pytest.param(AS_NOBODY, ["--no-sudo"], id="unprivileged"),
    ],
)
def test_a_leak_is_measured_in_each_step(home, prefix, options):
    job = "/usr/bin/python3", "-I", "-S", "growing_job.py", "./libstallplane.so", STEPS, STEP_MIB
    command = record_command(home / "logs", *job, options=options, binary=home / "stallplane")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*prefix, *command], cwd=home, **pipes) as tracer:
        _, _, pid, _, worker = tracer.stdout.readline().split()
        print(file=tracer.stdin, flush=True)
        sizes = [int(size) for size in tracer.stdout.readline().split()[1].split(",")]
        await_reading(home / "logs", worker, STEPS * STEP_MIB // 2 * MIB)
    assert tracer.returncode == 0
    recording = Recording(home / "logs")
    processes = {str(process["pid"]): process for process in recording.report["memory"]}
    assert processes.keys() == {pid, worker}
    assert recording.report["recording"]["probes"] == ("--no-sudo" not in options)

    # The spike is too brief to be sampled, so it comes from the kernel's own peak.
    peak = sizes[STEPS // 2 - 1] + SPIKE_MIB * MIB
    assert processes[pid]["peak_bytes"] == pytest.approx(peak, abs=SLACK)
    # On a busy machine, a step's last reading may come before its allocation, or not at all.
    errors = [
        abs(step["memory"]["resident_bytes"] - size)
        for step, size in zip(recording.steps, sizes, strict=True)
        if step["memory"] and step["memory"]["resident_bytes"]
    ]
    assert len(errors) >= STEPS / 2 and statistics.median(errors) <= SLACK
    if len(errors) == STEPS and max(errors) <= SLACK:
        growth = recording.report["loops"][0]["memory_growth_bytes"]
        assert growth == pytest.approx(STEP_MIB * MIB, abs=SLACK)
    assert recording.steps[-1]["memory"]["workers"] == 1


@needs_probes
@pytest.mark.guest
def test_an_idle_process_is_read_once_and_its_old_peak_left_out(tmp_path):
    source = "kept = b'.' * (32 << 20); len(kept * 2); print('ready', flush=True); input()"
    with running(*python(source)) as job:
        wait_until(lambda: ") S " in pathlib.Path(f"/proc/{job.pid}/stat").read_text())
        recording = attach(tmp_path, "--pid", job.pid, "-d", "100ms")
        status = pathlib.Path(f"/proc/{job.pid}/status").read_text()
    resident, peak = (int(status.split(key)[1].split()[0]) << 10 for key in ("VmRSS:", "VmHWM:"))
    (reading,) = recording.records("memory")
    assert int(reading["peak_bytes"]) == pytest.approx(peak, abs=SLACK)
    (process,) = recording.report["memory"]
    assert process["start_bytes"] == process["peak_bytes"] == pytest.approx(resident, abs=SLACK)


def test_the_agents_ring_keeps_few_pages_resident(tmp_path):
    """The job sends 10 MiB of marks, slowly enough for the collector to keep up."""
    source = f"""
import ctypes, time
library = ctypes.CDLL({str(BUILD / "libstallplane.so")!r})
for step in range(128):
    for _ in range(20):
        library.stallplane_span_begin(b"x" * 4000)
        library.stallplane_span_end()
    time.sleep(0.01)
print(open("/proc/self/status").read())
"""
    recording = record(tmp_path, *python(source))
    assert len(recording.records("mark", kind="push")) == 128 * 20
    assert int(recording.printed("RssShmem:")) << 10 < 3 * MIB
