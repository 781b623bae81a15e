"""Starts a worker in each way. Each sleeps in a function of its own until the job ends.

Usage: family_job.py [LOGDIR]. With LOGDIR, the job records itself. It prints a line once its
workers are started. A first line of input makes an orphan, and the end of input ends the job.
"""

import multiprocessing
import os
import sys
import time

import stallplane


def idle(job):
    while os.path.exists(f"/proc/{job}") and "State:\tZ" not in read_status(job):
        time.sleep(0.1)


def read_status(pid):
    try:
        with open(f"/proc/{pid}/status") as status:
            return status.read()
    except OSError:
        return ""


def in_fork(job):
    idle(job)


def in_spawn(job):
    idle(job)


def in_forkserver(job):
    idle(job)


def in_grandchild(parent):
    idle(parent)


def in_orphan(job):
    idle(job)


def in_middle(job):
    """Its child calls exec once it is an orphan, so its memory must then be opened anew."""
    middle = os.getpid()
    if os.fork() == 0:
        in_grandchild(middle)
        os.execv(sys.executable, [sys.executable, __file__, "--orphan", str(job)])
    idle(job)


def main():
    if sys.argv[1:]:
        stallplane.start(sys.argv[1])
    ways = [
        ("fork", in_middle),
        ("fork", in_fork),
        ("spawn", in_spawn),
        ("forkserver", in_forkserver),
    ]
    workers = [
        multiprocessing.get_context(way).Process(target=target, args=(os.getpid(),), daemon=True)
        for way, target in ways
    ]
    for worker in workers:
        worker.start()
    print("ready", flush=True)
    sys.stdin.readline()
    workers[0].kill()
    sys.stdin.read()
    for _ in stallplane.steps(range(3)):
        time.sleep(0.01)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--orphan"]:
        in_orphan(int(sys.argv[2]))
    else:
        main()
