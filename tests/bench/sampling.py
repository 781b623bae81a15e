"""What the sampler costs a user with no privileges, beside py-spy.

For the slowdown, one job is recorded throughout, and the collector is stopped in alternate blocks.
So the blocks show the sampler's steady cost, and not that of the marks, which the job always makes.
"""

import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import time

from measuring import HERE, WORKLOADS, install_peers, output, print_result, report_on, words
from slowdown import attached, conclusion, expect, interval, mean_step_ns, trimmed_mean

UNPRIVILEGED = "setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all"
CPU_TARGETS = {100: 0.03, 2000: 0.10}  # shares of one CPU, by the number of threads
CPU_RUN_S = 10
SLOWDOWN_TARGET = 0.01
BLOCK_S = 0.5
ORDER = ["stallplane", "stallplane", "nothing"] * 30 + ["py-spy"] * 6


def record_command(build: pathlib.Path, logdir: str) -> tuple[object, ...]:
    options = "--no-sudo", "--no-daemon", "-o", logdir
    return *UNPRIVILEGED, build / "stallplane", "record", *options, "--", sys.executable


def sampled_report_on(build: pathlib.Path, logdir: str) -> dict:
    report = report_on(build, logdir)
    if report["recording"]["source"] != "sampled" or not report["loops"]:
        sys.exit("the sampler did not find the job's steps, and so it cost less than it should")
    return report


def our_cpu_share(build: pathlib.Path, threads: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        output(*record_command(build, scratch), HERE / "sampling_job.py", threads, CPU_RUN_S)
        return sampled_report_on(build, scratch)["overhead"]["cpu_share"]


def py_spy_cpu_share(threads: int) -> float:
    command = words(sys.executable, HERE / "sampling_job.py", threads, 3600)
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job,
        tempfile.NamedTemporaryFile() as out,
    ):
        try:
            expect(job.stdout, "ready")
            spy = install_peers() / "py-spy", "record", "-o", out.name, "--pid", job.pid
            before = os.times()
            with attached(*spy, ready="Sampling"):
                time.sleep(CPU_RUN_S / 2)
            after = os.times()
        finally:
            job.kill()
    used_s = sum(after[2:4]) - sum(before[2:4])  # the user and system time of ended children
    return used_s / (after.elapsed - before.elapsed)


def print_cpu_shares(build: pathlib.Path) -> bool:
    all_met = True
    print("\nThe sampler's share of one CPU, for a loop whose steps are inferred")
    for threads, target in CPU_TARGETS.items():
        ours, theirs = our_cpu_share(build, threads), py_spy_cpu_share(threads)
        figure = f"{threads:5} threads: {ours:.1%} (py-spy {theirs:.0%})"
        all_met &= print_result(figure, f"{target:.0%}", ours <= target)
    return all_met


def wait_for_block() -> tuple[int, int]:
    start_ns = time.monotonic_ns()
    time.sleep(BLOCK_S)
    return start_ns, time.monotonic_ns()


def children_of(pid: int) -> list[int]:
    return list(map(int, pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def run_block(tracer: str, collector: int, job: int, scratch: str) -> tuple[int, int]:
    if tracer == "nothing":
        return wait_for_block()
    if tracer == "py-spy":
        spy = install_peers() / "py-spy", "record", "--subprocesses", "-o", f"{scratch}/spy"
        with attached(*spy, "--pid", job, ready="Sampling"):
            return wait_for_block()
    os.kill(collector, signal.SIGCONT)
    block = wait_for_block()
    os.kill(collector, signal.SIGSTOP)
    return block


def step_times(build: pathlib.Path, workload: str, order: list[str]) -> list[float]:
    """Returns the mean step of each block. The odd blocks are those of `order`."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as chatter:
        truth, logdir = pathlib.Path(scratch, "truth.json"), f"{scratch}/logs"
        job_words = HERE / "endless_job.py", WORKLOADS / workload, "--truth", truth
        command = words(*record_command(build, logdir), *job_words)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=chatter, text=True) as record:
            expect(record.stdout, "warm")
            children = children_of(record.pid)
            by_name = {pathlib.Path(f"/proc/{c}/comm").read_text().strip(): c for c in children}
            collector, job = children[0], by_name[pathlib.Path(sys.executable).name]
            try:
                os.kill(collector, signal.SIGSTOP)
                blocks = [wait_for_block()]
                for tracer in order:
                    blocks += run_block(tracer, collector, job, scratch), wait_for_block()
            finally:
                os.kill(collector, signal.SIGCONT)
                os.kill(job, signal.SIGTERM)
                record.communicate()
        sampled_report_on(build, logdir)
        ends_ns = [step["end_ns"] for step in json.loads(truth.read_text())["steps"]]
    return [mean_step_ns(block, ends_ns) for block in blocks]


def print_sampled_slowdown(build: pathlib.Path, workload: str) -> bool:
    means = step_times(build, workload, ORDER)
    is_met = True
    print(f"\n{workload}: how much slower its steps are, with the 95% interval")
    for tracer in dict.fromkeys(ORDER):
        values = [
            2 * means[2 * i + 1] / (means[2 * i] + means[2 * i + 2]) - 1
            for i, each in enumerate(ORDER)
            if each == tracer
        ]
        (low, high), outcome = interval(values), ""
        if tracer == "stallplane":
            is_met = low <= SLOWDOWN_TARGET
            outcome = f"{SLOWDOWN_TARGET:.0%} {conclusion(low, high, SLOWDOWN_TARGET)}"
        print(f"{tracer:11}{trimmed_mean(values):+7.2%}  {low:+.2%} to {high:+.2%}  {outcome}")
    return is_met


def print_sampling(build: pathlib.Path) -> bool:
    return all([print_cpu_shares(build), print_sampled_slowdown(build, "torch_healthy.py")])
