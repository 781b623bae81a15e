#!/usr/bin/env python3
"""What tracing costs, and how fast a capture is read, beside other tools in the same run.

Needs root and a quiet machine. Exits with 1 if a target is missed.
docs/internals/performance.md has the method.
"""

import argparse
import os
import pathlib
import sys
import time

from busy_host import print_busy_host
from daemon import print_daemon
from importing import print_importing
from marks import print_marks
from predicting import print_predicting
from reading import print_reading
from sampling import print_sampling
from scaling import print_scaling
from slowdown import print_slowdown
from storms import print_storms
from training import print_training
from waiting import print_waiting

# Each takes the build directory, and returns False if it missed a target.
SUBJECTS = {
    "storms": print_storms,
    "slowdown": print_slowdown,
    "training": print_training,
    "sampling": print_sampling,
    "daemon": print_daemon,
    "reading": print_reading,
    "predicting": print_predicting,
    "waiting": print_waiting,
    "scaling": print_scaling,
    "busy-host": print_busy_host,
    "marks": print_marks,
    "importing": print_importing,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=pathlib.Path)
    parser.add_argument("subjects", nargs="*", help=f"some of: {', '.join(SUBJECTS)}")
    args = parser.parse_args()
    if unknown := [name for name in args.subjects if name not in SUBJECTS]:
        parser.error(f"no subject is called {unknown[0]} (choose from {', '.join(SUBJECTS)})")
    if os.geteuid():
        sys.exit("the benchmark needs root: sudo make bench")
    os.environ.pop("SUDO_UID", None)  # every tracer's job runs as the same user
    sys.stdout.reconfigure(line_buffering=True)

    missed = []
    for name in args.subjects or SUBJECTS:
        start = time.monotonic()
        if not SUBJECTS[name](args.build.resolve()):
            missed.append(name)
        print(f"({name} took {time.monotonic() - start:.0f} s)")
    print(f"\nTargets were MISSED in: {', '.join(missed)}" if missed else "\nNo target was missed.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
