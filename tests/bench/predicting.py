#!/usr/bin/env python3
"""How long `stallplane what-if` takes on a ten-minute capture of a loader with eight workers.

Needs no root, and can be run alone: predicting.py BUILD. The method is in
docs/internals/replay.md.
"""

import pathlib
import random
import statistics
import sys
import tempfile

from measuring import ROOT, measure, print_result

sys.path.insert(0, str(ROOT / "tests/support"))

from loader_captures import LoaderJob  # noqa: E402

ROUNDS = 7
STEPS = 10_000
TARGET_S = 1
QUESTION = "--workers", "64", "--cpus", "32", "--model-speed", "10"


def print_predicting(build: pathlib.Path) -> bool:
    draw = random.Random(1)
    batches = [
        {"network": draw.uniform(100, 600), "input_cpu": draw.uniform(50, 150)}
        for _ in range(STEPS)
    ]
    job = LoaderJob(batches, model_ms=30, workers=8)
    with tempfile.TemporaryDirectory() as scratch:
        command = build / "stallplane", "what-if", job.write(pathlib.Path(scratch, "run"))
        runs = [measure(*command, *QUESTION) for _ in range(ROUNDS)]
    if "x faster" not in runs[0].printed:
        sys.exit(f"what-if gave no prediction: {runs[0].printed}")
    seconds = statistics.median(run.seconds for run in runs)
    print(
        f"\nwhat-if on {STEPS * job.mean_ms() / 1000:.0f} s of steps: the median of {ROUNDS} runs"
    )
    return print_result(f"{seconds:.2f} s, with the reading", TARGET_S, seconds <= TARGET_S)


if __name__ == "__main__":
    sys.exit(not print_predicting(pathlib.Path(sys.argv[1]).resolve()))
