"""A loop of marked steps that runs each input line as a command, and replies with a line."""

import ctypes
import os
import random
import select
import sys
import time

library = ctypes.CDLL(sys.argv[1])
HEAD, TAIL = 0, 64  # in struct ring_header
ends_ns = []


def step():
    library.stallplane_step_begin(ctypes.c_int64(len(ends_ns)))
    time.sleep(0.002)
    library.stallplane_step_end()
    ends_ns.append(time.monotonic_ns())


def steps(count):
    for _ in range(int(count)):
        step()


def spin():
    """Steps until the next line comes."""
    while not select.select([sys.stdin], [], [], 0)[0]:
        step()


def spans(count):
    for _ in range(int(count)):
        library.stallplane_span_begin(b"x" * 4000)
        library.stallplane_span_end()


def scribble(how):
    with open("/proc/self/maps") as maps:
        (line,) = (line for line in maps if "/memfd:stallplane (" in line)
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    head, tail = (ctypes.c_uint64.from_address(start + offset) for offset in (HEAD, TAIL))
    while head.value != tail.value:
        time.sleep(0.005)
    if how == "zeros":
        ctypes.memset(start, 0, end - start)
    elif how == "head":
        head.value += 64
    else:
        skipped = 4096 if how == "messages" else 0
        noise = random.Random(1).randbytes(1 << 16)
        ctypes.memmove(start + skipped, noise, len(noise))


def jump(seconds):
    link = os.environ["CLOCK_JUMP_FILE"]
    os.symlink(seconds, link + ".new")
    os.rename(link + ".new", link)


print("ready", flush=True)
for line in sys.stdin:
    name, *arguments = line.split()
    globals()[name](*arguments)
    print("done", *ends_ns, flush=True)
sys.exit(7)
