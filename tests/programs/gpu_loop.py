"""gpu_loop.py MODE STEPS [HOST:PORT]: a training loop on the CUDA double, with a planted cause."""

import ctypes
import http.client
import sys
import time

import stallplane

MS = 1_000_000
cuda = ctypes.CDLL("libcuda.so.1")
cuda.double_launch_kernel.argtypes = ctypes.c_uint64, ctypes.c_uint32
cuda.double_upload.argtypes = ctypes.c_uint64, ctypes.c_uint64, ctypes.c_bool


def spin(duration_ns):
    end_ns = time.monotonic_ns() + duration_ns
    while time.monotonic_ns() < end_ns:
        pass


def fetch_object(store):
    store.request("GET", "/object")
    return store.getresponse().read()


def load_batches(count, address=None):
    store = address and http.client.HTTPConnection(address)
    for _ in range(count):
        yield store and fetch_object(store)


def read_loss():
    cuda.cuCtxSynchronize()


def to_device(is_pageable):
    cuda.double_upload(64 << 20, 20 * MS, is_pageable)


def starved():
    cuda.double_launch_kernel(3 * MS, 7)


def hidden():
    """Stays a step ahead of the GPU, so the next batch comes while this kernel runs."""
    read_loss()
    cuda.double_launch_kernel(60 * MS, 7)


def synchronising():
    spin(20 * MS)
    cuda.double_launch_kernel(30 * MS, 7)
    read_loss()


def launching():
    for _ in range(200):
        spin(150_000)
        cuda.double_launch_kernel(5_000, 7)


def copying():
    to_device(is_pageable=True)
    cuda.double_launch_kernel(10 * MS, 7)


def two_streams():
    """Each pair overlaps, and a gap follows it."""
    cuda.double_launch_kernel(6 * MS, 7)
    cuda.double_launch_kernel(4 * MS, 8)
    read_loss()
    time.sleep(0.004)


cuda.cuInit(0)
train_step = globals()[sys.argv[1]]
for _batch in stallplane.steps(load_batches(int(sys.argv[2]), *sys.argv[3:])):
    train_step()
read_loss()
