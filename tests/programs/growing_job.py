"""Takes a known amount of memory in each step, and so does its worker. Usage: LIBRARY STEPS MIB

In the middle step it also takes SPIKE_MIB, and gives that back at once. Before its steps and
after them, it prints a line and waits for one.
"""

import ctypes
import mmap
import os
import sys
import time

SPIKE_MIB = 96
STEP_S = 0.06


def take(mib):
    return mmap.mmap(-1, mib << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def resident():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * mmap.PAGESIZE


def work(orders, replies, mib):
    kept = []
    while os.read(orders, 1):
        kept.append(take(mib))
        os.write(replies, b".")
    os._exit(0)


def main():
    library, steps, mib = ctypes.CDLL(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    (orders, order), (reply, replies) = os.pipe(), os.pipe()
    if not (worker := os.fork()):
        os.close(order)
        work(orders, replies, mib // 2)
    print("ready pid", os.getpid(), "worker", worker, flush=True)
    sys.stdin.readline()
    kept, sizes = [], []
    for step in range(1, steps + 1):
        library.stallplane_step_begin(ctypes.c_int64(step))
        os.write(order, b".")
        os.read(reply, 1)
        kept.append(take(mib))
        if step == steps // 2:
            take(SPIKE_MIB).close()
        time.sleep(STEP_S)
        sizes.append(resident())
    library.stallplane_step_end()
    print("sizes", ",".join(map(str, sizes)), flush=True)
    sys.stdin.readline()
    os.close(order)
    os.wait()


main()
