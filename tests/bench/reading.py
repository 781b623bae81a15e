"""The size of a ping-pong storm's capture and the time to report on it, against perf's."""

import pathlib
import statistics
import subprocess
import sys
import tempfile

from measuring import (
    PERF,
    PERF_EVENTS,
    PERF_RECORD,
    capture_in,
    measure,
    output,
    print_result,
    traced_report_on,
)

ROUND_TRIPS = 200_000
ROUNDS = 7
SIZE_TARGET = 25
SPEED_TARGET = 5
# All that `perf sched timehist` needs. Syscalls would only give it more to skip.
SCHEDULER_EVENTS = "sched:sched_switch,sched:sched_waking"


def print_reading(build: pathlib.Path) -> bool:
    job = build / "tests/storm", "pingpong", ROUND_TRIPS
    with tempfile.TemporaryDirectory() as scratch:
        whole, scheduling = pathlib.Path(scratch, "perf.data"), pathlib.Path(scratch, "sched.data")
        output(build / "stallplane", "record", "-o", scratch, "--", *job)
        output(*PERF_RECORD, "-e", PERF_EVENTS, "-o", whole, "--", *job)
        output(*PERF_RECORD, "-e", SCHEDULER_EVENTS, "-o", scheduling, "--", *job)
        if traced_report_on(build, scratch)["lost"]["ring_full"]:
            sys.exit("events were dropped, and so the capture is smaller than it should be")
        readers = {
            "stallplane report": (capture_in(scratch), (build / "stallplane", "report")),
            "perf sched timehist -s": (whole, (*PERF, "sched", "timehist", "-s", "-i")),
            "the same, recorded with no syscalls": (
                scheduling,
                (*PERF, "sched", "timehist", "-s", "-i"),
            ),
        }
        rounds = [
            [measure(*read, file, stdout=subprocess.DEVNULL) for file, read in readers.values()]
            for _ in range(ROUNDS)
        ]
        sizes = [file.stat().st_size for file, _ in readers.values()]

    print(f"\nreading {ROUND_TRIPS:,} round trips of pingpong: medians of {ROUNDS} runs")
    times = [statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True)]
    for name, size, seconds, last in zip(readers, sizes, times, rounds[-1], strict=True):
        print(
            f"{name}: a file of {size / 2**20:.1f} MiB, {seconds:.3f} s, {last.peak_kib >> 10} MiB"
        )
    all_met = True
    for i, peer in (1, "perf"), (2, "perf with no syscalls"):
        smaller, faster = sizes[i] / sizes[0], times[i] / times[0]
        all_met &= print_result(
            f"{smaller:.0f} times smaller than {peer}", SIZE_TARGET, smaller >= SIZE_TARGET
        )
        all_met &= print_result(
            f"{faster:.1f} times as fast as {peer}", SPEED_TARGET, faster >= SPEED_TARGET
        )
    return all_met
