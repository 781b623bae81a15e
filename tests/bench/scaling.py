"""What ten times the events, steps or threads do to time and memory."""

import contextlib
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time

from measuring import HERE, measure, our_python, print_result, traced_report_on, words

FACTOR = 10
ROUNDS = 3
TIME_TARGET = 12
MEMORY_TARGET = 1.3  # for events alone: a report lists every step and thread
COLLECTOR_TARGET_KIB = 128 << 10
# The collector cannot count the cost of writing its last second, so every job is longer than that.
SMALL_COUNTS = {"events": 200_000, "steps": 20_000, "threads": 1_000}


def record(build: pathlib.Path, logdir: str, job: tuple[object, ...]) -> int:
    """Returns the collector's peak resident KiB. As root, it is the first child of `record`."""
    command = words(build / "stallplane", "record", "-o", logdir, "--", *job)
    peak_kib = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as tracer:
        children = pathlib.Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children")
        while tracer.poll() is None:
            with contextlib.suppress(OSError, IndexError):  # it has not begun, or it has ended
                status = pathlib.Path(f"/proc/{children.read_text().split()[0]}/status").read_text()
                peak_kib = max(peak_kib, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]))
            time.sleep(0.02)
        if tracer.returncode or not peak_kib:
            sys.exit(f"record failed: {tracer.stderr.read().decode()}")
    return peak_kib


def costs_of(build: pathlib.Path, kind: str, count: int) -> dict[str, tuple[float, float]]:
    """Returns seconds and peak KiB for each stage. The collector's seconds are CPU time."""
    job = (
        (build / "tests/storm", "pingpong", count)
        if kind == "events"
        else (*our_python(build), HERE / "scaling_job.py", kind, count)
    )
    with tempfile.TemporaryDirectory() as scratch:
        peak_kib = record(build, scratch, job)
        report = traced_report_on(build, scratch)
        seen = {
            "events": max(thread["switches"] for thread in report["threads"]),
            "steps": sum(len(loop["steps"]) for loop in report["loops"]),
            "threads": len(report["threads"]),
        }
        if report["lost"]["ring_full"] or seen[kind] < count:
            sys.exit(f"of {count:,} {kind}, some were lost: {report['lost']}")
        costs = {"collector": (report["overhead"]["collector_ns"] / 1e9, peak_kib)}
        for stage, *options in (
            ("report",),
            ("export", "--format", "xspace", "-o", f"{scratch}/out.xplane.pb"),
        ):
            runs = [measure(build / "stallplane", stage, scratch, *options) for _ in range(ROUNDS)]
            costs[stage] = (
                statistics.median(run.seconds for run in runs),
                max(run.peak_kib for run in runs),
            )
    return costs


def print_kind(build: pathlib.Path, kind: str, count: int) -> bool:
    small, large = (costs_of(build, kind, each) for each in (count, FACTOR * count))
    unit = "round trips of pingpong" if kind == "events" else kind
    all_met = True
    print(f"\nscaling from {count:,} to {FACTOR * count:,} {unit}")
    for stage in small:
        (small_s, small_kib), (large_s, large_kib) = small[stage], large[stage]
        all_met &= print_result(
            f"{stage:9} {small_s:6.3f} to {large_s:6.3f} s    {large_s / small_s:5.1f} times",
            TIME_TARGET,
            large_s <= TIME_TARGET * small_s,
        )
        growth = large_kib / small_kib
        memory = (
            f"{'':9} {small_kib / 1024:6.1f} to {large_kib / 1024:6.1f} MiB  {growth:5.2f} times"
        )
        targets = {f"{MEMORY_TARGET} times": growth <= MEMORY_TARGET} if kind == "events" else {}
        if stage == "collector":
            targets[f"{COLLECTOR_TARGET_KIB >> 10} MiB"] = large_kib < COLLECTOR_TARGET_KIB
        if targets:
            all_met &= print_result(memory, " and ".join(targets), all(targets.values()))
        else:
            print(memory)
    return all_met


def print_scaling(build: pathlib.Path) -> bool:
    return all([print_kind(build, kind, count) for kind, count in SMALL_COUNTS.items()])
