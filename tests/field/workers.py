"""Records public projects with several numbers of workers, and prints predicted beside measured.

The prediction is from the first recording alone. Both figures are those of `stallplane diff`.
Run it on a quiet machine, after `make field-setup`.
"""

import argparse
import json
import subprocess
import tempfile
import tomllib
from pathlib import Path

from field import CACHE, HERE, absolute, leave_network, run_program


def record(args: argparse.Namespace, case: dict, workers: int, run: Path) -> Path:
    if not run.exists():
        change = {"options": case["options"].replace("{workers}", str(workers))}
        run_program(args.cache, case, change, prefix=[args.binary, "record", "-o", run, "--"])
    return run


def compare(binary: Path, before: Path, after: Path) -> str:
    diff = json.loads(subprocess.check_output([binary, "diff", before, after, "--json"]))
    found = diff["prediction"]
    if not found:
        return "the recordings show no change of workers"
    measured = f"measured {found['measured']:.2f}"
    if found["reason"]:
        return f"{measured}, cannot predict: {found['reason']}"
    return (
        f"predicted {found['speedup']:.2f} ({found['low']:.2f} to {found['high']:.2f}), {measured}"
    )


def main() -> None:
    projects = tomllib.loads((HERE / "projects.toml").read_text())
    changes = tomllib.loads((HERE / "workers.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("binary", type=absolute, help="the stallplane to try")
    add("--only", choices=changes, help="run only this project")
    add("--cache", type=absolute, default=CACHE, metavar="DIR", help="where `make field` installs")
    add("--keep", type=absolute, metavar="DIR", help="keep the recordings, and reuse those there")
    args = parser.parse_args()

    leave_network()
    with tempfile.TemporaryDirectory(prefix="field-") as scratch:
        for name in [args.only] if args.only else changes:
            case = projects[name] | changes[name]
            folder = args.keep or Path(scratch)
            runs = {n: record(args, case, n, folder / f"{name}-{n}") for n in case["workers"]}
            first, *others = case["workers"]
            for workers in others:
                result = compare(args.binary, runs[first], runs[workers])
                print(f"{name:12} {first} to {workers} workers: {result}", flush=True)


if __name__ == "__main__":
    main()
