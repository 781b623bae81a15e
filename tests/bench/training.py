"""The cost that a report states for a healthy training job, over the job's own CPU time."""

import pathlib
import statistics
import sys
import tempfile

from measuring import WORKLOADS, output, print_result, traced_report_on

JOB = WORKLOADS / "torch_healthy.py"
RUNS = {(150, 0): 3, (1000, 0): 1, (1000, 200): 1}  # by steps and idle threads
TARGET = 0.01


def training_cost(build: pathlib.Path, steps: int, idle_threads: int) -> float:
    """The collector and the probes, as a share of the job's own CPU time, start-up included."""
    with tempfile.TemporaryDirectory() as scratch:
        job = sys.executable, JOB, "--steps", steps, "--idle-threads", idle_threads
        output(build / "stallplane", "record", "-o", scratch, "--", *job)
        report = traced_report_on(build, scratch)
    cost_ns = report["overhead"]["collector_ns"] + report["overhead"]["probes_ns"]
    return cost_ns / sum(thread["running_ns"] for thread in report["threads"])


def print_training(build: pathlib.Path) -> bool:
    all_met = True
    print(f"\n{JOB.name}: the tracer's share of the job's CPU time")
    for (steps, idle_threads), runs in RUNS.items():
        shares = [training_cost(build, steps, idle_threads) for _ in range(runs)]
        all_met &= print_result(
            f"{steps:5} steps, {idle_threads:3} idle threads: "
            + ", ".join(f"{share:.2%}" for share in shares),
            f"{TARGET:.0%}",
            statistics.median(shares) <= TARGET,
        )
    return all_met
