#!/usr/bin/env python3
"""Asks `what-if` about a change, makes that change, and compares. Run it on a quiet machine.

predict.py build/stallplane [--rows FILE] [--cases FILE]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "cases"))

import sit  # noqa: E402

MEDIAN_ERROR, P90_ERROR, HELD_SHARE, MEDIAN_WIDTH = 0.10, 0.25, 0.8, 1.35
NOISE = 1.05  # of a measured speed-up


def ask(binary: str, *words: str | Path) -> dict:
    return json.loads(subprocess.check_output([binary, *words, "--json"]))


def untraced_step(script: Path, options: str) -> float:
    command = [sys.executable, script, *options.split()]
    return float(subprocess.check_output(command, env=sit.ENVIRONMENT).split()[-1])


def try_rows(binary: str, table: Path) -> Iterator[tuple[float, bool, float]]:
    """Yields each row's error, whether its interval held, and that interval's width."""
    listed = tomllib.loads(table.read_text())
    script = table.resolve().with_name(listed["script"])
    for before, question, change in listed["rows"]:
        with tempfile.TemporaryDirectory() as folder:
            case = {"path": script, "args": before.split()}
            run = sit.record(binary, sys.executable, case, folder)
            answer = ask(binary, "what-if", run, *question.split())
        measured = statistics.median(
            untraced_step(script, before) / untraced_step(script, f"{before} {change}")
            for _ in range(listed["pairs"])
        )
        predicted, low, high = answer["speedup"], answer["low"], answer["high"]
        print(
            f"{before:46} {question:24} predicted {predicted or 0:5.2f}, measured {measured:5.2f}"
        )
        if predicted is None:
            yield 1.0, False, MEDIAN_WIDTH
        else:
            yield abs(predicted / measured - 1), low / NOISE <= measured <= high * NOISE, high / low


def try_cures(binary: str, table: Path) -> Iterator[bool]:
    """Yields whether each cure gained no more than the bound for removing all the findings."""
    for name, case in sit.load(table).items():
        if "cure" not in case:
            continue
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            sick = sit.record(binary, sys.executable, case, first)
            cured = sit.record(binary, sys.executable, {**case, "args": case["cure"]}, second)
            before, after = ask(binary, "report", sick), ask(binary, "report", cured)
            causes = ",".join({finding["cause"] for finding in before["findings"]})
            bound = causes and ask(binary, "what-if", sick, "--without", causes)["high"] or 1
        measured = before["loops"][0]["mean_ns"] / after["loops"][0]["mean_ns"]
        print(f"{name:71} at most   {bound:5.2f}, measured {measured:5.2f}")
        yield measured <= bound * (1 + P90_ERROR)


def main() -> bool:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("--rows", type=Path, default=HERE / "predictions.toml")
    parser.add_argument("--cases", type=Path, default=sit.HERE / "cases.toml")
    args = parser.parse_args()
    errors, held, widths = zip(*try_rows(args.binary, args.rows), strict=True)
    bounds = list(try_cures(args.binary, args.cases))
    median, width = statistics.median(errors), statistics.median(widths)
    p90 = sorted(errors)[int(0.9 * (len(errors) - 1))]
    print(
        f"error: median {median:.0%}, p90 {p90:.0%}; {sum(held)}/{len(held)} intervals hold, "
        f"{width:.2f} wide; {sum(bounds)}/{len(bounds)} bounds hold"
    )
    is_accurate = median <= MEDIAN_ERROR and p90 <= P90_ERROR and width <= MEDIAN_WIDTH
    return is_accurate and sum(held) >= HELD_SHARE * len(held) and all(bounds)


if __name__ == "__main__":
    sys.exit(not main())
