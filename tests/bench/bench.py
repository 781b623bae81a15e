#!/usr/bin/env python3
"""What tracing adds to a storm, as a share of what `perf record` adds in the same run,
what it costs a healthy training job, what a mark costs, and how fast a trace is imported.

Needs root. Exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import json
import os
import pathlib
import random
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from importing import print_importing

MOST_LOST = 0.001
HEALTHY_JOB = pathlib.Path(__file__).parent.parent / "workloads/torch_healthy.py"
TRAINING_RUNS = {(150, 0): 5, (1000, 0): 3, (1000, 200): 3}  # by steps and idle threads
TRAINING_TARGET = 0.01
C_MARK_TARGETS_NS = {"idle": 10, "recording": 100}
PYTHON_MARK_TARGET = 0.2
PERF_EVENTS = "raw_syscalls:sys_enter,raw_syscalls:sys_exit,sched:sched_switch,sched:sched_waking"
# perf needs tracefs. If it is not mounted, that is done in a mount namespace of perf's own.
WITH_TRACEFS = (
    '[ -d /sys/kernel/tracing/events ] || mount -t tracefs - /sys/kernel/tracing; exec "$@"'
)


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
TRACERS = ["bare", "light", "normal", "full", "perf"]
# What light adds is smaller than the noise between runs, so it and its baseline run more often.
ROUND = ["bare", "light"] * 6 + ["normal"] * 3 + ["full", "perf"]


def output(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def under_perf(job: list[object], scratch: pathlib.Path) -> Sample:
    data = scratch / "perf.data"
    perf = ["unshare", "--mount", "sh", "-c", WITH_TRACEFS, "-", "perf"]
    ns = output(
        *perf, "record", "-q", "-B", "-N", "-m", "32M", "-e", PERF_EVENTS, "-o", data, "--", *job
    )
    totals, *by_event = output(*perf, "report", "--stats", "-i", data).split("stats:")[1:]
    kept = re.findall(r" SAMPLE events: *(\d+)", totals)
    lost = re.findall(r"LOST_SAMPLES events: *(\d+)", "".join(by_event))
    return Sample(float(ns), int(kept[0]), sum(map(int, lost)), data.stat().st_size)


def under_stallplane(
    binary: pathlib.Path, level: str, job: list[object], scratch: pathlib.Path
) -> Sample:
    ns = output(binary, "record", "--level", level, "-o", scratch, "--", *job)
    report = json.loads(output(binary, "report", "--json", scratch))
    if not report["recording"]["probes"]:
        sys.exit(report["warnings"][0])
    kept = sum(
        thread["switches"] + sum(call["count"] for call in (thread["syscalls"] or {}).values())
        for thread in report["threads"]
    )
    capture = next(scratch.rglob("*.stallplane"))
    return Sample(float(ns), kept, report["lost"]["total"], capture.stat().st_size)


def measure(build: pathlib.Path, storm: Storm, tracer: str) -> Sample:
    job: list[object] = [build / "tests/storm", storm.name, storm.count]
    with tempfile.TemporaryDirectory() as scratch:
        if tracer == "bare":
            return Sample(float(output(*job)))
        if tracer == "perf":
            return under_perf(job, pathlib.Path(scratch))
        return under_stallplane(build / "stallplane", tracer, job, pathlib.Path(scratch))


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

    print(f"\n{storm.name}: {storm.count:,} each run; median ns per {storm.unit}")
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
        verdict = ""
        if tracer in storm.targets:
            is_met = share <= storm.targets[tracer] and lost <= MOST_LOST * kept
            all_met &= is_met
            verdict = f"{storm.targets[tracer]:.2f} {'met' if is_met else 'MISSED'}"
        cost = (round(median), round(median - bare), f"{share:.3f}", share_interval(times, tracer))
        print(row(tracer, len(runs), *cost, f"{kept:,}", f"{lost:,}", f"{size >> 10:,}", verdict))
    return all_met


def training_cost(build: pathlib.Path, steps: int, idle_threads: int) -> float:
    """The collector and the probes, as a share of the job's own CPU time, start-up included."""
    binary = build / "stallplane"
    with tempfile.TemporaryDirectory() as scratch:
        job = sys.executable, HEALTHY_JOB, "--steps", steps, "--idle-threads", idle_threads
        output(binary, "record", "-o", scratch, "--", *job)
        report = json.loads(output(binary, "report", "--json", scratch))
    cost_ns = report["overhead"]["collector_ns"] + report["overhead"]["probes_ns"]
    return cost_ns / sum(thread["running_ns"] for thread in report["threads"])


def print_training(build: pathlib.Path) -> bool:
    all_met = True
    print(f"\n{HEALTHY_JOB.name}: the tracer's share of the job's CPU time")
    for (steps, idle_threads), runs in TRAINING_RUNS.items():
        shares = [training_cost(build, steps, idle_threads) for _ in range(runs)]
        is_met = statistics.median(shares) <= TRAINING_TARGET
        all_met &= is_met
        print(
            f"{steps:5} steps, {idle_threads:3} idle threads: "
            f"median {statistics.median(shares):.2%} of {runs} runs, from "
            f"{min(shares):.2%} to {max(shares):.2%}  {TRAINING_TARGET:.0%} "
            + ("met" if is_met else "MISSED")
        )
    return all_met


def print_marks(build: pathlib.Path) -> bool:
    here = pathlib.Path(__file__).resolve().parent
    package = f"PYTHONPATH={here.parent.parent}/userspace/python", f"STALLPLANE_BUILD={build}"
    with tempfile.TemporaryDirectory() as scratch:
        runs = [output(build / "tests/api-job", "cost", scratch, 10_000).split() for _ in range(5)]
        report = json.loads(output(build / "stallplane", "report", "--json", scratch))
        python = json.loads(output("env", *package, sys.executable, here / "marks.py", scratch))
    if report["lost"]["agent_ring_full"] or python["lost"]:
        sys.exit("marks were dropped, and so cost less than they should")

    verdicts = []
    print("\nmarks: median ns")
    for state, target_ns in C_MARK_TARGETS_NS.items():
        ns = statistics.median(float(words[words.index(state) + 1]) for words in runs)
        verdicts.append(ns <= target_ns)
        print(f"C call, {state}: {ns:.1f}  {target_ns} {'met' if verdicts[-1] else 'MISSED'}")
        torch_ns = python[state]["torch"]
        for kind in "span", "step":
            share = python[state][kind] / torch_ns
            verdicts.append(share <= PYTHON_MARK_TARGET)
            print(
                f"Python {kind}, {state}: {python[state][kind]:.0f}, {share:.2f} of "
                f"record_function's {torch_ns:.0f}  {PYTHON_MARK_TARGET} "
                + ("met" if verdicts[-1] else "MISSED")
            )
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=pathlib.Path)
    parser.add_argument("--rounds", type=int, default=12)
    args = parser.parse_args()
    if os.geteuid():
        sys.exit("the benchmark needs root: sudo make bench")
    os.environ.pop("SUDO_UID", None)  # every tracer's job runs as the same user

    all_met = True
    for storm in STORMS:
        samples: dict[str, list[Sample]] = {tracer: [] for tracer in TRACERS}
        for seed in range(args.rounds):
            # Shuffled, so that no tracer always runs while the kernel clears up after another.
            for tracer in random.Random(seed).sample(ROUND, len(ROUND)):
                samples[tracer].append(measure(args.build, storm, tracer))
        all_met &= print_table(storm, samples)
    print("\nkept: syscalls and switches accounted for (perf: samples). lost: in the worst run.")
    all_met &= print_training(args.build)
    all_met &= print_marks(args.build.resolve())
    all_met &= print_importing(args.build.resolve())
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
