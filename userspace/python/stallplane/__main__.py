# SPDX-License-Identifier: BSD-2-Clause
"""`python -m stallplane` runs the command, even if pip's scripts are not on PATH."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python changes these signals and LC_CTYPE at start-up. Undo that, or a job would inherit it.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    entries = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    environment = {name: value for name, _, value in entries if name}
    command = Path(__file__).parent / "bin/stallplane"
    os.execve(command, ["stallplane", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
