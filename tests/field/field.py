"""Records public projects' own programs, and checks each report against the truth.

Prints a line for each case of projects.toml, which explains the keys, and then the score.
Run it on a quiet machine. As root, the programs see no network but their own loopback.
"""

import argparse
import contextlib
import ctypes
import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from pathlib import Path

import completions

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stallplane"
SCREEN_LINES = 45
STEPS_TOLERANCE = 0.05
TIME_LIMIT_S = 300

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1

ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",  # the loop is timed by when its output arrives
    "PYTHONWARNINGS": "ignore",
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}


class Failure(Exception):
    """A case could not be run, or its recording could not be read."""


# Setting up


def leave_network():
    """Moves this process, and so all that it starts, to a network that has only loopback."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        print("field: no network namespace can be made: using the host's", file=sys.stderr)
        return
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def environment(cache, case):
    """Thread counts are part of the truth, so the caller's are not passed on."""
    home = cache / "field-data/home"
    home.mkdir(parents=True, exist_ok=True)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.endswith("_NUM_THREADS") and not name.startswith(("XDG_", "PYTHON"))
    }
    path = f"{cache / case['venv'] / 'bin'}:{os.environ['PATH']}"
    return {**inherited, **ENVIRONMENT, "HOME": str(home), "PATH": path}


def make_data(cache, case):
    """Returns the folder that a function of data.py has filled."""
    generator = case["data"]
    folder = cache / "field-data" / generator
    stamp = folder.with_suffix(".made")
    version = hashlib.sha256((HERE / "data.py").read_bytes()).hexdigest()
    if not (folder.exists() and stamp.exists() and stamp.read_text() == version):
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        command = ["python", HERE / "data.py", generator]
        made = subprocess.run(
            command, cwd=folder, env=environment(cache, case), capture_output=True, text=True
        )
        if made.returncode:
            raise Failure(f"cannot make {generator}:\n{made.stderr[-2000:]}")
        stamp.write_text(version)
    return folder


# Running


def read_output(job):
    """Returns (arrival time, line) for all that a job prints. A progress bar's redraw is a line."""
    lines = []
    unfinished = b""
    while chunk := os.read(job.stdout.fileno(), 1 << 16):
        now = time.monotonic()
        if not unfinished:
            begun = now
        *finished, unfinished = re.split(rb"[\r\n]", unfinished + chunk)
        for line in finished:
            lines.append((begun, line.decode(errors="replace")))
            begun = now
    if unfinished:
        lines.append((begun, unfinished.decode(errors="replace")))
    return [(when, line) for when, line in lines if line.strip()]


def end_job(job):
    """SIGTERM first, so that launchers end their ranks, which have sessions of their own."""
    for number in signal.SIGTERM, signal.SIGKILL:
        if job.poll() is None:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(job.pid, number)
                job.wait(10)


def run_program(cache, case, change=None, prefix=()):
    """Runs a case, or a change to it, in an empty folder. Returns what it printed."""
    variant = {**case, **(change or {})}
    places = {"data": make_data(cache, case)} if "data" in case else {}
    words = shlex.split(f"{case['command']} {variant.get('options', '')}")
    command = [word.format(**places) for word in words]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="field-"))
        if "server" in case:
            stack.enter_context(completions.serve(**case["server"]))
        job = subprocess.Popen(
            [*prefix, *command],
            cwd=folder,
            env={**environment(cache, case), **variant.get("environment", {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        stack.callback(end_job, job)
        limit = threading.Timer(TIME_LIMIT_S, end_job, [job])
        limit.start()
        stack.callback(limit.cancel)
        with job.stdout:
            output = read_output(job)
        if job.wait():
            tail = "\n".join(line for _, line in output[-20:])
            raise Failure(f"exit status {job.returncode}:\n{tail}")
    return output


def loop_seconds(case, output):
    first, last = (
        [when for when, line in output if re.search(pattern, line)] for pattern in case["loop"]
    )
    if not first or not last:
        raise Failure("the program did not print the lines that time its loop")
    return last[-1] - first[0]


def time_changes(cache, name, case, runs):
    """Times the loop as it is and with each change, in turns, and with no tracer."""
    variants = [{"what": "as it is"}, *case["changes"]]
    times = [[] for _ in variants]
    for _ in range(runs):
        for variant, seconds in zip(variants, times, strict=True):
            seconds.append(loop_seconds(case, run_program(cache, case, variant)))
    for variant, seconds in zip(variants, times, strict=True):
        speedup = statistics.mean(times[0]) / statistics.mean(seconds)
        each = ", ".join(f"{value:.2f}" for value in seconds)
        print(f"{name:12} {speedup:5.2f}x  {each} s  {variant['what']}", flush=True)


# Checking


def read_report(binary, recording, *options):
    report = subprocess.run([binary, "report", recording, *options], capture_output=True, text=True)
    if report.returncode:
        raise Failure(f"no report: {report.stderr.strip()[-200:]}")
    return report.stdout


def find_faults(marks, screen, report):
    faults = []
    if len(screen.splitlines()) > SCREEN_LINES:
        faults.append(f"{len(screen.splitlines())} lines")

    found = re.search(r"^(OK|SLOW|STALLS|HANG|UNSURE):", screen, re.M)
    verdict = found[1] if found else "none"
    if verdict not in (["OK"] if marks["ok"] else ["SLOW", "STALLS"]):
        faults.append(f"verdict {verdict}")
    elif report["verdict"] != verdict.lower():
        faults.append(f"another loop is {report['verdict']}")

    cause = report["findings"][0]["cause"] if report["findings"] else "none"
    if "cause" in marks and cause not in marks["cause"]:
        faults.append(f"cause {cause}")

    steps = len(report["loops"][0]["steps"]) if report["loops"] else 0
    if "steps" in marks and not any(
        abs(steps - right) <= max(1, right * STEPS_TOLERANCE) for right in marks["steps"]
    ):
        faults.append(f"{steps} steps")

    text = " ".join(screen.split())
    for pattern in marks.get("says", []):
        if not re.search(pattern, text, re.I):
            faults.append(f"does not say {pattern}")
    for pattern in marks.get("never", []):
        if re.search(pattern, text, re.I):
            faults.append(f"says {pattern}")
    return faults


def check_case(args, case, recording):
    if not args.reuse:
        shutil.rmtree(recording, ignore_errors=True)
        recording.mkdir(parents=True)
        output = run_program(
            args.cache, case, prefix=[args.binary, "record", "-o", recording, "--"]
        )
        (recording / "output.txt").write_text("".join(f"{line}\n" for _, line in output))
        if args.show:
            print(f"\nBy the program's output, its loop took {loop_seconds(case, output):.1f} s.")
    screen = read_report(args.binary, recording)
    if args.show:
        print(screen)
    report = json.loads(read_report(args.binary, recording, "--json"))
    return find_faults(case["marks"], screen, report)


def absolute(path):
    return Path(path).absolute()


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("binary", type=absolute, help="the stallplane to try")
    add("names", nargs="*", help="run only the cases whose name holds one of these")
    add("--cases", type=Path, action="append", metavar="FILE", help="read these; may be repeated")
    add("--cache", type=absolute, default=CACHE, metavar="DIR", help="where `make field` installs")
    add("--show", action="store_true", help="print each report")
    add("--keep", type=absolute, metavar="DIR", help="keep each recording, replacing DIR/NAME")
    add(
        "--reuse", action="store_true", help="run nothing, and check the recordings in --keep's DIR"
    )
    add("--cure", action="store_true", help="record nothing, and time each case and its changes")
    add("--runs", type=int, default=2, metavar="N", help="how often --cure runs each (default 2)")
    args = parser.parse_intermixed_args()
    if args.reuse and not args.keep:
        parser.error("--reuse needs --keep DIR")
    if args.runs < 1:
        parser.error("--runs must be at least 1")

    cases = {}
    for path in args.cases or [HERE / "projects.toml"]:
        cases |= tomllib.loads(path.read_text())
    for part in args.names:
        if not any(part in name for name in cases):
            parser.error(f"no case is named like {part}; there are {', '.join(cases)}")
    parts = args.names or [""]
    cases = {name: case for name, case in cases.items() if any(part in name for part in parts)}
    for case in cases.values():
        if not args.reuse and not (args.cache / case["venv"]).exists():
            parser.error(f"{args.cache / case['venv']} is not installed: run `make field`")
    return args, cases


def main():
    args, cases = parse_arguments()
    if not args.reuse:
        leave_network()

    failed = 0
    with tempfile.TemporaryDirectory(prefix="field-") as scratch:
        for name, case in cases.items():
            try:
                if args.cure:
                    time_changes(args.cache, name, case, args.runs)
                    continue
                faults = check_case(args, case, (args.keep or Path(scratch)) / name)
            except (Failure, FileNotFoundError) as failure:
                faults = [str(failure)]
            failed += bool(faults)
            print(f"{name:12}", "; ".join(faults) or "ok", flush=True)
    if not args.cure:
        print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
