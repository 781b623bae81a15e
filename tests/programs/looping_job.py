"""Loops at several stack depths. Each runs on a thread of its own, which prints its id.

Every iteration sleeps once, so it has a stack whatever else the machine is doing.
"""

import os
import threading
import time

TURNS = 20


def nest(depth, then):
    return nest(depth - 1, then) if depth else then()


def step(depth):
    nest(depth, lambda: time.sleep(0.004))


def loop(depth):
    for turn in range(TURNS):  # noqa: B007 - it is what tells one turn from the next
        step(depth)


def long_nest():
    """A `nest` whose frames fill a stack's text long before there are too many of them."""
    scope = {}
    source = "def nest(depth, then): return nest(depth - 1, then) if depth else then()"
    exec(compile(source, "/" + "x" * 200, "exec"), scope)
    return scope["nest"]


CASES = {
    "shallow": lambda: loop(0),
    "under 40": lambda: nest(40, lambda: loop(0)),
    "under 200": lambda: nest(200, lambda: loop(0)),
    "over 200": lambda: loop(200),
    "between": lambda: nest(100, lambda: loop(100)),
    "under 700": lambda: nest(700, lambda: loop(0)),
    "long paths": lambda: long_nest()(60, lambda: loop(0)),
}


def run(name):
    print(threading.get_native_id(), name, flush=True)
    # Each CPU has its own ring, and stacks must stay in order when the thread moves between CPUs.
    cpus = sorted(os.sched_getaffinity(0))
    mover = threading.Thread(target=move, args=(threading.get_native_id(), cpus), daemon=True)
    mover.start()
    CASES[name]()
    mover.join()


def move(tid, cpus):
    for turn in range(TURNS):
        os.sched_setaffinity(tid, {cpus[turn % len(cpus)]})
        time.sleep(0.004)


time.sleep(0.1)  # until the collector has found the interpreter
for name in CASES:
    thread = threading.Thread(target=run, args=(name,))
    thread.start()
    thread.join()
time.sleep(0.1)  # frames are named only while the process is alive
