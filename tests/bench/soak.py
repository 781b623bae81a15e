#!/usr/bin/env python3
"""Runs a daemon on a host of its own while jobs come and go, and checks that nothing grows.

The same things happen in every minute. A leak raises the floor of what it leaks, so each figure's
lowest value in the last fifth of the run is compared with that in the fifth before the middle.
Memory dips for a moment whenever it is given back, so there the median stands for the floor.
Needs root. Exits with 1 if something grew, or if the daemon did not do its work.
"""

import argparse
import collections
import contextlib
import json
import os
import pathlib
import sched
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from daemons import PACED_JOB, daemon_on_own_host
from harness import BUILD, STALLPLANE, has_sys_admin
from python_jobs import environment
from sleeping_jobs import SleepingJob

PORT = 19464
ROUND_S, SAMPLE_S = 60, 3
HISTORY_KIB, RUNS_KIB = 1024, 4096
SETTINGS = f"""
[policy]
look = 2s
every = 30s
hang = 3s
cooldown = 10s
budget = 50%
[history]
max_age = 1m
max_size = {HISTORY_KIB}K
[runs]
max_age = 4m
max_size = {RUNS_KIB}K
"""
# How much a floor may rise. The allocator takes memory in pieces, runs differ in size, and the
# files of ended jobs are closed in batches. Leaking one descriptor a minute would add ten.
SLACK = {
    "resident KiB": 256,
    "anonymous KiB": 256,
    "mappings": 4,
    "descriptors": 8,
    "BPF objects and links": 4,
    "history KiB": HISTORY_KIB // 8,
    "runs KiB": RUNS_KIB // 4,
}
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SHORT_LIVES = "for i in $(seq 50); do /bin/true; sleep 0.01 & done; wait"
REAL_TORCH = """
import time, torch
weight = torch.ones(1, requires_grad=True)
for batch in torch.utils.data.DataLoader(range(150), num_workers=1):
    (weight * batch).backward()
    time.sleep(0.1)
"""


class Traffic:
    """Schedules the jobs and commands that run on the host."""

    def __init__(self, daemon, directory, clock):
        self.daemon, self.host, self.directory, self.clock = daemon, daemon.host, directory, clock
        self.done = collections.Counter()
        self.commands = []
        self.resident = SleepingJob(self.host, directory / "shared", "resident.py")

    def job(self, script, own_library=False, **options):
        """Starts a job. `script` maps seconds after its start to the orders that it gets."""
        self.done["jobs"] += 1
        name = f"job{self.done['jobs']}"
        directory = self.directory / (name if own_library else "shared")
        job = SleepingJob(self.host, directory, f"{name}.py", **options)
        for after_s, order in script.items():
            self.clock.enter(after_s, 0, self.order, (job, order))
        if own_library:
            self.clock.enter(max(script) + 1, 0, shutil.rmtree, (directory,))

    def order(self, job, order):
        if order == "kill":
            os.kill(job.process.outer_pid, signal.SIGKILL)
            job.process.communicate()
        elif order == "end":
            job.end()
        else:
            job.send(order)

    def command(self, kind, *words):
        self.done[kind] += 1
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "cwd": "/"}
        self.commands.append(self.host.start(*words, env=environment(), **options))

    def reap(self):
        for process in [process for process in self.commands if process.poll() is not None]:
            self.commands.remove(process)
            complaint = process.communicate()[1]
            assert process.returncode == 0, f"{process.args}: {complaint}"

    def reload(self, settings):
        self.done["reloads"] += 1
        self.daemon.reload(settings)

    def begin_round(self, number):
        def at(second, action, *arguments, **options):
            self.clock.enter(second, 0, action, arguments, options)

        binary, out = self.directory / "stallplane", self.directory / "out" / str(number)
        ranks = {"WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": f"run{number}"}
        at(0, self.job, {8: "network", 14: "fast", 18: "end"}, gpu=True)
        at(12, self.job, {6: "hang", 15: "kill"}, own_library=True)
        at(24, self.job, {9: "end"}, framework=("tensorflow", "jax")[number % 2])
        at(32, self.job, {12: "end"}, RANK=0, **ranks)
        at(32, self.job, {5: "sleep", 12: "kill"}, RANK=1, **ranks)
        at(50, self.job, {2: "kill"})  # in the middle of its first detailed capture
        at(44, self.resident.send, ("sleep", "hang")[number % 2])
        at(51, self.resident.send, "fast")
        at(52, self.command, "jobs", "sh", "-c", 'sleep 7 | "$@"', "-", sys.executable, PACED_JOB)
        if number % 2 == 0:
            at(5, self.command, "jobs", sys.executable, "-c", REAL_TORCH)
        for second in range(0, ROUND_S, 10):
            at(second, self.command, "bursts of 100 processes", "sh", "-c", SHORT_LIVES)
        at(20, self.command, "snapshots", binary, "snapshot", "-o", f"{out}-snapshot")
        record = "record", "-o", f"{out}-own", "--", "sleep", "1"
        at(40, self.command, "users' recordings", *NOBODY, binary, *record)
        at(28, self.reload, "[policy]\nlook = soon\n")
        at(30, self.reload, SETTINGS)


def figures_of_process(pid):
    proc = pathlib.Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    targets = []
    for path in (proc / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(path))
    return {
        "resident KiB": int(status["VmRSS"].split()[0]),
        "anonymous KiB": int(status["RssAnon"].split()[0]),
        "threads": int(status["Threads"]),
        "mappings": (proc / "maps").read_bytes().count(b"\n"),
        "descriptors": len(targets),
        "BPF objects and links": sum(target.startswith("anon_inode:bpf") for target in targets),
    }


def disk_kib(directory):
    """Returns a directory's disk usage, while files are being created and deleted in it."""
    blocks = 0
    for parent, _, names in os.walk(directory):
        for name in ".", *names:
            with contextlib.suppress(FileNotFoundError):
                blocks += os.lstat(f"{parent}/{name}").st_blocks
    return blocks // 2


def sample(daemon, lasting):
    """Returns {(owner, figure): value}. This also serves as the periodic scrape of the metrics."""
    figures = {
        (role, name): value
        for role, pid in lasting.items()
        for name, value in figures_of_process(pid).items()
    }
    metrics = daemon.host.get(f"127.0.0.1:{PORT}", "/metrics").splitlines()
    running = (int(line.split()[-1]) for line in metrics if line.startswith("stallplane_jobs{"))
    return figures | {
        ("daemon", "children"): len(daemon.processes()) - 1,
        ("daemon", "running jobs"): sum(running),
        ("disk", "runs KiB"): disk_kib(daemon.state / "runs"),
        ("disk", "history KiB"): disk_kib(daemon.state / "history"),
        ("disk", "drafts KiB"): disk_kib(daemon.state / ".drafts"),
    }


def role_of(pid):
    return pathlib.Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1]


def soak(directory, rounds):
    """Returns the samples, and counts of what was done."""
    for name in STALLPLANE, BUILD / "libstallplane.so":  # where an unprivileged user can run them
        shutil.copy(name, directory)
    (directory / "out").mkdir()
    shutil.chown(directory / "out", 65534)
    directory.chmod(0o755)
    clock, samples = sched.scheduler(time.monotonic, time.sleep), []
    options = {"settings": SETTINGS, "binary": directory / "stallplane"}
    with daemon_on_own_host(directory / "daemon", "--metrics", PORT, **options) as daemon:
        daemon.metric("watching")  # once it answers, the server has its own name
        lasting = {role_of(pid): pid for pid in daemon.processes()}
        traffic = Traffic(daemon, directory, clock)

        def take_sample():
            traffic.reap()
            samples.append(sample(daemon, lasting))
            if len(samples) % (ROUND_S // SAMPLE_S) == 0:
                memory = (f"{role} {samples[-1][role, 'resident KiB']} KiB" for role in lasting)
                print(f"minute {len(samples) * SAMPLE_S // ROUND_S}:", *memory, file=sys.stderr)

        for number in range(rounds):
            clock.enter(number * ROUND_S, 0, traffic.begin_round, (number,))
        for second in range(0, rounds * ROUND_S, SAMPLE_S):
            clock.enter(second, 1, take_sample)
        clock.run()
        traffic.resident.end()
        done = traffic.done
        for reason in "new_job", "schedule", "slow_step", "hang":
            done[f"detailed captures for {reason}"] = int(
                daemon.metric("looks_total", reason=reason)
            )
        done["runs saved"] = int(daemon.metric("saved_runs_total"))
        done["runs deleted"] = daemon.log.count("deleted ")
        assert daemon.metric("failed_runs_total") == 0, daemon.log
    return samples, done


def print_growth(samples):
    """Prints each figure, and returns those that grew."""
    fifth, middle, grown = len(samples) // 5, len(samples) // 2, []
    print(f"{'':40}{'floor at half':>14}{'floor at end':>14}{'peak':>10}")
    for key in samples[0]:
        values = [one[key] for one in samples]
        floor = statistics.median_low if key[1] in ("resident KiB", "anonymous KiB") else min
        before, after = floor(values[middle - fifth : middle]), floor(values[-fifth:])
        has_grown = after > before + SLACK.get(key[1], 0)
        grown += [": ".join(key)] * has_grown
        if max(values):
            figures = f"{before:14}{after:14}{max(values):10}"
            print(f"{key[0]:15}{key[1]:25}{figures}{'  GREW' * has_grown}")
    return grown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="default 20; under 10 is warm-up")
    parser.add_argument("--keep", type=pathlib.Path, help="a directory for the log and the samples")
    arguments = parser.parse_args()
    if arguments.minutes < 1:
        parser.error("--minutes must be 1 or more")
    if not has_sys_admin():
        sys.exit("the soak needs root")
    with tempfile.TemporaryDirectory(prefix="stallplane-soak-") as name:
        try:
            samples, done = soak(pathlib.Path(name), arguments.minutes)
        finally:
            if arguments.keep:
                arguments.keep.mkdir(parents=True, exist_ok=True)
                shutil.copy(f"{name}/daemon/daemon.log", arguments.keep)
    if arguments.keep:
        rows = [{": ".join(key): value for key, value in one.items()} for one in samples]
        (arguments.keep / "samples.json").write_text(json.dumps(rows))
    print(", ".join(f"{count} {what}" for what, count in done.items()))
    faults = [f"{what} grew" for what in print_growth(samples)]
    faults += [f"there were no {what}" for what, count in done.items() if not count]
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
