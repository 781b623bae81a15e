"""What tracing adds to a storm, as a share of what `perf record` adds in the same run."""

import pathlib
import random
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass

from measuring import (
    HERE,
    PERF,
    PERF_EVENTS,
    PERF_RECORD,
    capture_in,
    our_python,
    output,
    traced_report_on,
    verdict,
)

MAX_LOST_SHARE = 0.001
ROUNDS = 7
TRACERS = ["bare", "light", "normal", "full", "perf"]
# What light adds is smaller than the noise between runs, so it and its baseline run more often.
ROUND = ["bare", "light"] * 4 + ["normal"] * 2 + ["full", "perf"]


@dataclass
class Storm:
    name: str
    count: int
    unit: str
    targets: dict[str, float]


@dataclass
class Sample:
    ns: float
    kept: int = 0
    lost: int = 0
    size: int = 0


STORMS = [
    Storm("getppid", 500_000, "syscall", {"light": 0.02, "normal": 0.20}),
    Storm("pingpong", 50_000, "round trip", {"light": 0.15, "normal": 0.33}),
]


def time_of(printed: str) -> float:
    return statistics.mean(map(float, printed.split()))


def under_perf(job: list[object], scratch: pathlib.Path) -> Sample:
    data = scratch / "perf.data"
    ns = time_of(output(*PERF_RECORD, "-e", PERF_EVENTS, "-o", data, "--", *job))
    totals, *by_event = output(*PERF, "report", "--stats", "-i", data).split("stats:")[1:]
    kept = re.findall(r" SAMPLE events: *(\d+)", totals)
    lost = re.findall(r"LOST_SAMPLES events: *(\d+)", "".join(by_event))
    return Sample(ns, int(kept[0]), sum(map(int, lost)), data.stat().st_size)


def under_stallplane(
    build: pathlib.Path, level: str, job: list[object], scratch: pathlib.Path
) -> Sample:
    printed = output(build / "stallplane", "record", "--level", level, "-o", scratch, "--", *job)
    report = traced_report_on(build, scratch)
    if len(printed.split()) > 1 and [loop["source"] for loop in report["loops"]] != ["api"]:
        sys.exit("the storm's steps were not recorded, and so it cost less than it should")
    kept = sum(
        thread["switches"] + sum(call["count"] for call in (thread["syscalls"] or {}).values())
        for thread in report["threads"]
    )
    size = capture_in(scratch).stat().st_size
    return Sample(time_of(printed), kept, report["lost"]["total"], size)


def run_once(build: pathlib.Path, job: list[object], tracer: str) -> Sample:
    with tempfile.TemporaryDirectory() as scratch:
        if tracer == "bare":
            return Sample(time_of(output(*job)))
        if tracer == "perf":
            return under_perf(job, pathlib.Path(scratch))
        return under_stallplane(build, tracer, job, pathlib.Path(scratch))


def share_of_perf(times: dict[str, list[float]], tracer: str) -> float:
    bare, ours, perf = (statistics.median(times[name]) for name in ("bare", tracer, "perf"))
    return (ours - bare) / (perf - bare)


def share_interval(times: dict[str, list[float]], tracer: str) -> str:
    """The 90% bootstrap interval, which shows how far to trust a verdict on a noisy machine."""
    draw = random.Random(0)
    shares = [
        share_of_perf(
            {name: draw.choices(runs, k=len(runs)) for name, runs in times.items()}, tracer
        )
        for _ in range(1000)
    ]
    cuts = statistics.quantiles(shares, n=20)
    return f"{cuts[0]:.2f} to {cuts[-1]:.2f}"


def print_table(storm: Storm, samples: dict[str, list[Sample]]) -> bool:
    times = {tracer: [s.ns for s in runs] for tracer, runs in samples.items()}
    bare = statistics.median(times["bare"])
    row = "{:7}{:>5}{:>7}{:>7}{:>8}{:>15}{:>11}{:>6}{:>9}  {}".format
    all_met = True

    print(
        row("", "runs", "time", "added", "of perf", "90% interval", "kept", "lost", "KiB", "target")
    )
    print(row("bare", len(times["bare"]), round(bare), *[""] * 7))
    for tracer in TRACERS[1:]:
        runs, median = samples[tracer], statistics.median(times[tracer])
        share = share_of_perf(times, tracer)
        kept = statistics.median_low(s.kept for s in runs)
        size = statistics.median_low(s.size for s in runs)
        lost = max(s.lost for s in runs)
        target = ""
        if tracer in storm.targets:
            events = max(kept, storm.count)  # light keeps no syscalls
            is_met = share <= storm.targets[tracer] and lost <= MAX_LOST_SHARE * events
            all_met &= is_met
            target = f"{storm.targets[tracer]:.2f} {verdict(is_met)}"
        cost = (round(median), round(median - bare), f"{share:.3f}", share_interval(times, tracer))
        print(row(tracer, len(runs), *cost, f"{kept:,}", f"{lost:,}", f"{size >> 10:,}", target))
    return all_met


def print_storms(build: pathlib.Path) -> bool:
    programs = {
        "C": [build / "tests/storm"],
        "Python steps": [*our_python(build), HERE / "storm_job.py", build / "tests/libstorm.so"],
    }
    all_met = True
    for storm in STORMS:
        for setting, program in programs.items():
            job = [*program, storm.name, storm.count]
            samples: dict[str, list[Sample]] = {tracer: [] for tracer in TRACERS}
            for seed in range(ROUNDS):
                # Shuffled, so that no tracer always runs while the kernel clears up after another.
                for tracer in random.Random(seed).sample(ROUND, len(ROUND)):
                    samples[tracer].append(run_once(build, job, tracer))
            print(f"\n{storm.name} in {setting}: {storm.count:,} a run; median ns per {storm.unit}")
            all_met &= print_table(storm, samples)
    print("\nkept: syscalls and switches accounted for (perf: samples). lost: in the worst run.")
    return all_met
