"""A job on the CUDA double that a test controls. It runs its argument, and then prints the
value of each input line. It loads libstallplane only if CUDA injects it."""

import ctypes
import os
import pathlib
import sys
import threading

MS = 1_000_000
PINNED, DEVICE, MANAGED = 2, 3, 5
cuda = ctypes.CDLL("libcuda.so.1")
cuda.double_allocate.restype = ctypes.c_uint64
u64 = ctypes.c_uint64


def loaded(name):
    return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)


def train(first, last):
    """Each step has two kernels of 1 ms, and waits for each."""
    marks = loaded("libstallplane.so.0")
    for number in range(first, last + 1):
        marks.stallplane_step_begin(u64(number))
        cuda.double_run_kernel(u64(MS))
        cuda.double_run_kernel(u64(MS))
        marks.stallplane_step_end()


def allocate(size, device=0, kind=DEVICE):
    return u64(cuda.double_allocate(device, kind, u64(size)))


def on_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def cupti():
    if "libcupti" not in pathlib.Path("/proc/self/maps").read_text():
        return "unloaded"
    return "on" if loaded("libcupti.so.13").double_is_recording() & 1 else "off"


def restart():
    """Re-executes this program. The new process's first line is the reply."""
    os.execv(sys.executable, sys.orig_argv)


exec(sys.argv[1])
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
