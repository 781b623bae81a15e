#!/usr/bin/env python3
"""Record each case of a cases.toml, and check the report as its reader would.

    sit.py build/stallplane [--python PYTHON] [--cases FILE] [--show] [NAME_PART ...]

Prints a line per case, then "N passed, N failed, N skipped". Run it on a quiet machine.

    ok           the first verdict is OK; or, if false, SLOW or STALLS
    verdict      it is this word
    steps        the first loop has this many, within 5%
    cause        the first finding has one of these
    says, never  the screen matches each of these patterns; matches none of them
    cure         the options that remove the cause, for ../predictions/predict.py
    script, args, needs; capture    what to run, and what that needs; or what to read
"""

import argparse
import json
import lzma
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib

HERE = pathlib.Path(__file__).resolve().parent
ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": str(HERE.parent / "workloads"),
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONWARNINGS": "ignore",
}
SCREEN_LINES, SKIP = 45, 77


def load(table):
    cases = tomllib.loads(pathlib.Path(table).read_text())
    for name, case in cases.items():
        named = [case[key] for key in ("capture", "script") if key in case]
        case["path"] = pathlib.Path(table).resolve().parent / (named or [f"{name}.py"])[0]
    return cases


def has(python, need):
    return (
        shutil.which(need)
        or not subprocess.run([python, "-c", f"import {need}"], capture_output=True).returncode
    )


def record(binary, python, case, folder):
    """Return the run, or None where this machine cannot plant the cause."""
    run = pathlib.Path(folder, "run")
    if "capture" in case:
        if not case["path"].exists():
            return None
        run.write_bytes(lzma.decompress(case["path"].read_bytes()))
        return run
    if not all(has(python, need) for need in case.get("needs", [])):
        return None
    job = subprocess.run(
        [binary, "record", "-o", run, "--", python, case["path"], *case.get("args", [])],
        env=ENVIRONMENT,
        cwd=folder,
        capture_output=True,
        timeout=300,
    )
    return None if job.returncode == SKIP else run


def find_faults(case, screen, report):
    words = " ".join(
        screen.replace(case["path"].stem, "job").split()
    )  # a script's name would reveal its cause
    verdict = (re.findall(r"^([A-Z]{2,}):", screen, re.M) or ["none"])[0]
    cause = report["findings"][0]["cause"] if report["findings"] else "none"
    steps = len(report["loops"][0]["steps"]) if report["loops"] else 0
    if len(screen.splitlines()) > SCREEN_LINES:
        yield f"{len(screen.splitlines())} lines"
    if "ok" in case and verdict not in (["OK"] if case["ok"] else ["SLOW", "STALLS"]):
        yield f"verdict {verdict}"
    if verdict != case.get("verdict", verdict):
        yield f"verdict {verdict}"
    if cause not in case.get("cause", [cause]):
        yield f"cause {cause}"
    if abs(steps - case.get("steps", steps)) > max(1, case.get("steps", 0) // 20):
        yield f"{steps} steps"
    yield from (
        f"does not say {text}" for text in case.get("says", []) if not re.search(text, words, re.I)
    )
    yield from (f"says {text}" for text in case.get("never", []) if re.search(text, words, re.I))


def check_case(binary, python, case, show=False):
    with tempfile.TemporaryDirectory() as folder:
        run = record(binary, python, case, folder)
        if not run:
            return None
        screen, report = (
            subprocess.run([binary, "report", run, *form], capture_output=True, text=True)
            for form in ([], ["--json"])
        )
    if show:
        print(screen.stdout)
    if report.returncode:
        return [report.stderr.strip()[-200:]]
    return list(find_faults(case, screen.stdout, json.loads(report.stdout)))


def run(binary, python, cases, show=False):
    results = []
    for name, case in cases.items():
        faults = check_case(os.path.abspath(binary), python, case, show)
        results.append(faults)
        print(f"{name:30}", "skipped" if faults is None else "; ".join(faults) or "ok", flush=True)
    passed, skipped = results.count([]), results.count(None)
    print(f"{passed} passed, {len(results) - passed - skipped} failed, {skipped} skipped")
    return 0 if passed and passed + skipped == len(results) else 1


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary")
    parser.add_argument("names", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument(
        "--python", default=sys.executable, help="an interpreter with the frameworks"
    )
    parser.add_argument("--cases", default=HERE / "cases.toml")
    parser.add_argument("--show", action="store_true", help="print each report")
    args = parser.parse_intermixed_args()
    chosen = {
        name: case
        for name, case in load(args.cases).items()
        if not args.names or any(part in name for part in args.names)
    }
    return run(args.binary, args.python, chosen, args.show)


if __name__ == "__main__":
    sys.exit(main())
