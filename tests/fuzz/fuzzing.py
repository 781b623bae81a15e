"""Runs the libFuzzer targets: `make fuzz` for long, and test_fuzz.py briefly.

A target is NAME.c. Beside it there may be:
  NAME_seeds.py   `seeds(scratch)` yields inputs as bytes, and may use that directory to make them.
                  `RUNS` is the number of executions in the suite, which should take about a second.
  NAME.dict       words for libFuzzer to insert
  crashes/NAME/   inputs that once found a fault, and must now pass
"""

import argparse
import importlib
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
NAMES = sorted(source.stem for source in HERE.glob("*.c"))
DEFAULT_RUNS = 2000
PROGRESS = re.compile(r"^#(\d+)\s+\w+\s+cov: (\d+)", re.MULTILINE)


def seeds_module(name):
    has_seeds = (HERE / f"{name}_seeds.py").exists()
    return importlib.import_module(f"{name}_seeds") if has_seeds else None


def write_seeds(name, corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    if module := seeds_module(name):
        with tempfile.TemporaryDirectory() as scratch:
            for number, seed in enumerate(module.seeds(pathlib.Path(scratch))):
                (corpus / f"seed-{number}").write_bytes(seed)


def command_for(build, name, work, *options):
    """Returns the fuzzer's command. The corpus and any failing input are kept in `work`."""
    write_seeds(name, work / "corpus")
    crashes, words = HERE / "crashes" / name, HERE / f"{name}.dict"
    return [
        build / "tests/fuzz" / name,
        f"-artifact_prefix={work}/",
        "-timeout=60",
        "-rss_limit_mb=1024",
        "-close_fd_mask=1",
        *[f"-dict={words}"] * words.exists(),
        *options,
        work / "corpus",
        *[crashes] * crashes.exists(),
    ]


def last_progress(log):
    """Returns the last counts of executions and of edges covered."""
    return tuple(map(int, PROGRESS.findall(log)[-1]))


def cpu_seconds(pid):
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(build, name, seconds, by_clock):
    """Runs one target. `seconds` is CPU time unless `by_clock`, so load does not shorten a run."""
    work = build / "runs" / name
    command = command_for(build, name, work, "-print_final_stats=1")
    with open(work / "log", "w") as log, subprocess.Popen(command, stderr=log) as fuzzer:
        used, start = 0, time.monotonic()
        while (time.monotonic() - start if by_clock else used) < seconds:
            try:
                fuzzer.wait(1)
            except subprocess.TimeoutExpired:
                used = cpu_seconds(fuzzer.pid)
            else:
                print(f"{name}: FAILED after {used:.0f} s of CPU; see {work}/log", flush=True)
                return False
        fuzzer.terminate()
    text = (work / "log").read_text(errors="replace")
    runs, edges = re.findall(r"number_of_executed_units: (\d+)", text)[-1], last_progress(text)[1]
    print(f"{name}: {int(runs):,} runs in {used:.0f} s of CPU, {edges:,} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="make fuzz FUZZ_ARGS=")
    parser.add_argument("build", type=pathlib.Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time for each (600)")
    parser.add_argument("--by-clock", action="store_true", help="count elapsed time instead")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no such target: {', '.join(unknown)}")
    names = options.names or NAMES
    passed = [fuzz(options.build, name, options.seconds, options.by_clock) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
