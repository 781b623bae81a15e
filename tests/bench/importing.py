#!/usr/bin/env python3
"""`stallplane import` and `report` of a real trace, against HolisticTraceAnalysis loading it.

Needs no root, and can be run alone: importing.py BUILD [TRACE]. The method is in
docs/internals/performance.md.
"""

import pathlib
import statistics
import sys
import tempfile

from measuring import ROOT, install_peers, measure, print_result

TRACE = ROOT.parent / "shared/gpu-traces/resnet50_workers0.json.gz"
ROUNDS = 7
TIME_TARGET = 10
MEMORY_TARGET = 5
# Only the load is timed, and not Python's start or the import of pandas.
LOAD = """
import os, sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1]))
print(len(analysis.t.get_trace(0)), time.perf_counter() - start)
"""


def ours(build: pathlib.Path, trace: pathlib.Path) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as scratch:
        runs = [
            measure(build / "stallplane", "import", trace, "-o", scratch),
            measure(build / "stallplane", "report", scratch),
        ]
    return sum(run.seconds for run in runs), max(run.peak_kib for run in runs)


def theirs(peers: pathlib.Path, trace: pathlib.Path) -> tuple[float, int]:
    _, peak_kib, printed = measure(peers / "python", "-c", LOAD, trace)
    events, seconds = printed.split()[-2:]
    if not int(events):
        sys.exit("HolisticTraceAnalysis loaded no events")
    return float(seconds), peak_kib


def print_importing(build: pathlib.Path, trace: pathlib.Path = TRACE) -> bool:
    print(f"\nimporting {trace.name}: medians of {ROUNDS} runs")
    if not trace.exists():
        print(f"SKIPPED: needs {trace}")
        return True
    peers = install_peers()
    rounds = [(*ours(build, trace), *theirs(peers, trace)) for _ in range(ROUNDS)]
    our_s, our_kib, their_s, their_kib = map(statistics.median, zip(*rounds, strict=True))

    print(f"stallplane import and report: {our_s:.3f} s, {our_kib / 1024:.0f} MiB")
    print(f"HolisticTraceAnalysis's load: {their_s:.3f} s, {their_kib / 1024:.0f} MiB")
    ratios = [
        ("as fast", their_s / our_s, TIME_TARGET),
        ("less memory", their_kib / our_kib, MEMORY_TARGET),
    ]
    return all(
        [
            print_result(f"{ratio:.1f} times {words}", target, ratio >= target)
            for words, ratio, target in ratios
        ]
    )


if __name__ == "__main__":
    sys.exit(not print_importing(*(pathlib.Path(word).resolve() for word in sys.argv[1:])))
