"""Prints what a mark costs from Python, and torch.profiler.record_function beside it, in ns."""

import json
import statistics
import sys
import time

import stallplane
from torch.profiler import record_function

CALLS = 1_000


def span():
    for _ in range(CALLS):
        with stallplane.Trace("forward"):
            pass


def step():
    for number in range(CALLS):
        with stallplane.Trace("train", step_num=number, _r=1):
            pass


def torch():
    for _ in range(CALLS):
        with record_function("forward"):
            pass


def medians(*loops):
    times = {loop.__name__: [] for loop in loops}
    for _ in range(100):
        for loop in loops:
            start_ns = time.perf_counter_ns()
            loop()
            times[loop.__name__].append((time.perf_counter_ns() - start_ns) / CALLS)
        time.sleep(0.01)
    return {name: statistics.median(each) for name, each in times.items()}


def main():
    idle = medians(span, step, torch)
    # Use no probes, because our uprobes would make record_function slower than it really is.
    options = stallplane.ProfilerOptions(host_tracer_level=0)
    with stallplane.Profile(sys.argv[1], options) as profile:
        recording = medians(span, step, torch)
    lost = profile.result.report["lost"]["agent_ring_full"]
    print(json.dumps({"idle": idle, "recording": recording, "lost": lost}))


if __name__ == "__main__":
    main()
