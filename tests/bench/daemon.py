"""What the daemon costs beside the healthy PyTorch job, with its default settings."""

import contextlib
import os
import pathlib
import re
import signal
import sys
import tempfile
import threading
import time
from typing import NamedTuple

from measuring import ROOT, WORKLOADS, print_result

sys.path.append(str(ROOT / "tests/support"))
from daemons import Daemon, children_of, daemon_on_own_host

PERIOD_S = 600  # the period of the daemon's schedule
SCRAPE_S = 15
STEADY_SCRAPES = 3
MIB = 1 << 20


class Spent(NamedTuple):
    wall_s: float
    job_s: float
    daemon_s: float
    probes_s: float

    def since(self, before: "Spent") -> "Spent":
        return Spent(*(now - then for now, then in zip(self, before, strict=True)))


def cpu_seconds(pid: int) -> float:
    """Returns the kernel's count of CPU time for a process and its children, living or ended."""
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ended_s = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return ended_s + sum(time.clock_gettime(~each << 3 | 2) for each in [pid, *children_of(pid)])


def spent(daemon: Daemon, job_pid: int) -> Spent:
    probes_s = daemon.metric("probe_cpu_seconds_total")
    return Spent(
        time.monotonic(), cpu_seconds(job_pid), cpu_seconds(daemon.process.outer_pid), probes_s
    )


def memory_bytes(pid: int) -> int:
    """Returns a process's proportional set size, plus its BPF objects and its memfds."""
    process, total = pathlib.Path(f"/proc/{pid}"), 0
    with contextlib.suppress(OSError, TypeError):  # it has ended meanwhile
        total += 1024 * int(re.search(r"Pss:\s+(\d+)", (process / "smaps_rollup").read_text())[1])
        for fd in (process / "fd").iterdir():
            if (target := os.readlink(fd)).startswith("anon_inode:bpf"):
                locked = re.search(r"memlock:\s+(\d+)", (process / "fdinfo" / fd.name).read_text())
                total += int(locked[1]) if locked else 0
            elif target.startswith("/memfd:"):
                total += 512 * fd.stat().st_blocks
    return total


def sample_memory(daemon: Daemon, samples: list[int], has_ended: threading.Event) -> None:
    while not has_ended.wait(0.02):
        samples.append(sum(map(memory_bytes, daemon.processes())))


def measure_daemon(daemon: Daemon) -> tuple[Spent, Spent, int]:
    """Returns the cost of a job's first detailed capture, the cost after it, and peak memory."""
    job = daemon.host.start(sys.executable, WORKLOADS / "torch_healthy.py", "--steps=1000000")
    samples: list[int] = []
    has_ended = threading.Event()
    sampler = threading.Thread(target=sample_memory, args=(daemon, samples, has_ended), daemon=True)
    sampler.start()
    # Start before the capture, to include the cost of finding the job and its libraries.
    before = spent(daemon, job.outer_pid)
    daemon.await_log("; saved ")
    has_ended.set()
    sampler.join()
    captured = spent(daemon, job.outer_pid)
    for _ in range(STEADY_SCRAPES):
        time.sleep(SCRAPE_S)
        steady = spent(daemon, job.outer_pid).since(captured)
    if len(daemon.runs()) != 1 or daemon.log.count("looking closer") != 1:
        sys.exit(f"the job was not steady, so the machine is not quiet:\n{daemon.log}")
    os.kill(job.outer_pid, signal.SIGKILL)
    return captured.since(before), steady, max(samples)


def print_daemon(build: pathlib.Path) -> bool:
    with (
        tempfile.TemporaryDirectory() as scratch,
        daemon_on_own_host(
            pathlib.Path(scratch), "--metrics", "9464", binary=build / "stallplane"
        ) as daemon,
    ):
        capture, steady, peak_bytes = measure_daemon(daemon)
        steady_bytes = sum(map(memory_bytes, daemon.processes()))
    rounds = (PERIOD_S - capture.wall_s) / steady.wall_s
    cost_s = capture.daemon_s + capture.probes_s + rounds * (steady.daemon_s + steady.probes_s)
    share = cost_s / (PERIOD_S * steady.job_s / steady.wall_s)

    print("\nThe daemon, beside the healthy PyTorch job (the probes' part is an estimate)")
    for name, part in ("finding the job, and a detailed capture", capture), ("monitoring", steady):
        print(
            f"  {name}: {1000 * part.daemon_s:.0f} ms, and {1000 * part.probes_s:.0f} ms "
            f"in probes, in {part.wall_s:.0f} s"
        )
    memory = f"  memory: {steady_bytes / MIB:.0f} MiB, and at most {peak_bytes / MIB:.0f} MiB"
    is_cheap = print_result(
        f"  over its schedule: {share:.2%} of the job's CPU", "0.3%", share <= 0.003
    )
    return print_result(memory, "64 MiB", peak_bytes <= 64 * MIB) and is_cheap
