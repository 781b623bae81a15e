"""Runs the live tests that are marked `guest` on Debian's kernels, in QEMU.

Arguments that are not listed here go to pytest, as in: --kernels 6.1,newest -k storm
"""

import argparse
import os
import pathlib
import sys

from vm import guest, images
from vm.archive import Failure

USUAL_KERNELS = "6.1,6.12,newest,6.1-arm64"
OUTCOMES = "passed", "failed", "skipped"
ROW = "{:<13} {:<28} {:>6} {:>6} {:>7} {:>7}  {}"


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="make test-vm", usage="%(prog)s VM_ARGS='...'", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--kernels",
        default=USUAL_KERNELS,
        help=f"any of {', '.join(images.KERNELS)}, or all (default: {USUAL_KERNELS})",
    )
    parser.add_argument("--smoke", action="store_true", help="only the tests that `make test` runs")
    parser.add_argument("--refresh", action="store_true", help="fetch the kernels again")
    options, rest = parser.parse_known_args()
    options.kernels = (
        list(images.KERNELS) if options.kernels == "all" else options.kernels.split(",")
    )
    for name in options.kernels:
        if name not in images.KERNELS:
            parser.error(f"no kernel is called {name}; there are {', '.join(images.KERNELS)}")
    return options, rest


def run_guest(name, options, pytest_arguments):
    if reason := guest.why_not(name):
        return guest.Result(name, skipped_because=reason)
    print(f"== {name}", flush=True)
    if options.refresh:
        images.forget_kernel(name)
    try:
        return guest.run_tests(
            name,
            pathlib.Path(os.environ.get("STALLPLANE_BUILD", images.ROOT / "build")),
            ["smoke"] if options.smoke else ["guest", "smoke"],
            pytest_arguments,
            show=lambda line: print(line, end="", flush=True),
        )
    except Failure as failure:
        return guest.Result(name, problems=[str(failure)])


def verdict(result):
    if result.skipped_because:
        return f"SKIPPED: {result.skipped_because}"
    if result.problems and result.directory:
        return f"FAILED: see {os.path.relpath(result.directory)}"
    return "FAILED" if result.problems else "ok"


def print_summary(results):
    print()
    for result in results:
        if result.properties:
            print(f"{result.name}:", *(f"{k}={v}" for k, v in result.properties.items()))
        for problem in result.problems:
            print(f"{result.name}: FAILED: {problem}")
    print("\n" + ROW.format("guest", "kernel", *OUTCOMES, "time", "").rstrip())
    for result in results:
        counts = (result.counts[outcome] for outcome in OUTCOMES)
        time = f"{result.seconds:.0f} s"
        print(ROW.format(result.name, result.release, *counts, time, verdict(result)))


def main():
    options, pytest_arguments = parse_arguments()
    try:
        results = [run_guest(name, options, pytest_arguments) for name in options.kernels]
    except KeyboardInterrupt:
        return 130
    print_summary(results)
    return int(any(result.problems for result in results))


sys.exit(main())
