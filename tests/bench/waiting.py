"""How long a user waits for `record`: before the job starts, and from its end to the summary."""

import pathlib
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from measuring import HERE, WORKLOADS, capture_in, print_result, traced_report_on, words

JOB_S = 60
SHORT_RUNS = 9
START_TARGET_S = 0.3
SUMMARY_TARGET_S = 1.0
# The job says when it began and ended, on a clock that we can read too.
TIMED = "sh", "-c", 'date +%s.%N; "$@"; date +%s.%N', "-"


def record(build: pathlib.Path, logdir: str, *job: object) -> tuple[float, float, float]:
    """Seconds until the job starts, and from its end to the summary and to the tracer's exit."""
    command = words(build / "stallplane", "record", "-o", logdir, "--", *TIMED, *job)
    start = time.time()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as tracer:
        said = [(time.time(), line) for line in tracer.stderr]
        printed = tracer.stdout.read().split()
    exited = time.time()
    if tracer.returncode or not any(line.startswith("Open: ") for _, line in said):
        sys.exit(f"record failed: {''.join(line for _, line in said)}")
    began, ended = float(printed[0]), float(printed[-1])
    return began - start, said[-1][0] - ended, exited - ended


def print_waiting(build: pathlib.Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        short = [record(build, scratch, "true") for _ in range(SHORT_RUNS)]
    with tempfile.TemporaryDirectory() as scratch:
        limit = "timeout", "--foreground", "--signal", signal.SIGTERM.name, JOB_S
        job = sys.executable, HERE / "endless_job.py", WORKLOADS / "torch_healthy.py"
        start_s, summary_s, exit_s = record(build, scratch, *limit, *job)
        steps = len(traced_report_on(build, scratch)["loops"][0]["steps"])
        size = capture_in(scratch).stat().st_size

    print(f"\nwaiting for `record -- true`: medians of {SHORT_RUNS} runs")
    medians = map(statistics.median, zip(*short, strict=True))
    print(
        "{:.3f} s before the job; after it, {:.3f} s to the summary, {:.3f} s to the exit".format(
            *medians
        )
    )
    print(f"waiting for {JOB_S} s of torch_healthy.py: {steps:,} steps, {size >> 10:,} KiB")
    all_met = print_result(
        f"{start_s:.3f} s before the job", START_TARGET_S, start_s <= START_TARGET_S
    )
    return all_met & print_result(
        f"{summary_s:.3f} s from its end to the summary, and {exit_s:.3f} s to the exit",
        SUMMARY_TARGET_S,
        summary_s <= SUMMARY_TARGET_S,
    )
