#!/usr/bin/env python3
"""`stallplane import` and `report` of a real trace, against HolisticTraceAnalysis loading it.

Needs no root, and can be run alone: importing.py BUILD [TRACE]. docs/import.md has the method.
"""

import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parent.parent.parent
TRACE = ROOT.parent / "shared/gpu-traces/resnet50_workers0.json.gz"
CACHE = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
ENVIRONMENT = CACHE / "stallplane/trace-analysis"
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


def measure(*command: object) -> tuple[float, int, str]:
    """Seconds, peak resident KiB and output. A child of Python's would start from its peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        words = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
        return seconds, int(peak.read()), done.stdout


def ours(build: pathlib.Path, trace: pathlib.Path) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as scratch:
        runs = [
            measure(build / "stallplane", "import", trace, "-o", scratch),
            measure(build / "stallplane", "report", scratch),
        ]
    return sum(run[0] for run in runs), max(run[1] for run in runs)


def theirs(trace: pathlib.Path) -> tuple[float, int]:
    _, peak_kib, printed = measure(ENVIRONMENT / "bin/python", "-c", LOAD, trace)
    events, seconds = printed.split()[-2:]
    if not int(events):
        sys.exit("HolisticTraceAnalysis loaded no events")
    return float(seconds), peak_kib


def print_importing(build: pathlib.Path, trace: pathlib.Path = TRACE) -> bool:
    print(f"\nimporting {trace.name}: medians of {ROUNDS} runs")
    if not trace.exists():
        print(f"SKIPPED: needs {trace}")
        return True
    requirements = ROOT / "tests/bench/requirements.txt"
    subprocess.run([ROOT / "scripts/install-python", ENVIRONMENT, requirements], check=True)
    rounds = [(*ours(build, trace), *theirs(trace)) for _ in range(ROUNDS)]
    our_s, our_kib, their_s, their_kib = map(statistics.median, zip(*rounds, strict=True))

    print(f"stallplane import and report: {our_s:.3f} s, {our_kib / 1024:.0f} MiB")
    print(f"HolisticTraceAnalysis's load: {their_s:.3f} s, {their_kib / 1024:.0f} MiB")
    ratios = [
        ("as fast", their_s / our_s, TIME_TARGET),
        ("less memory", their_kib / our_kib, MEMORY_TARGET),
    ]
    for words, ratio, target in ratios:
        print(f"{ratio:.1f} times {words}  {target} {'met' if ratio >= target else 'MISSED'}")
    return all(ratio >= target for _, ratio, target in ratios)


if __name__ == "__main__":
    sys.exit(not print_importing(*(pathlib.Path(word).resolve() for word in sys.argv[1:])))
