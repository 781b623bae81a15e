"""scaling_job.py steps|threads COUNT: a job with that many, and the same work for each."""

import _thread
import sys
import time

import stallplane

ASLEEP_S = 5
DONE = []


def steps(count):
    for number in range(count):
        with stallplane.Trace("train", step_num=number, _r=1):
            time.sleep(0.00005)
            sum(range(2000))


def sleep(seconds):
    time.sleep(seconds)
    DONE.append(None)


def threads(count):
    """Has all threads asleep at once, across a tick. `threading` would take quadratic time."""
    _thread.stack_size(1 << 16)
    for _ in range(count):
        _thread.start_new_thread(sleep, (ASLEEP_S,))
        time.sleep(0.0001)
    while len(DONE) < count:
        time.sleep(0.1)


if __name__ == "__main__":
    {"steps": steps, "threads": threads}[sys.argv[1]](int(sys.argv[2]))
