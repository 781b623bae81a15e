"""Waits in every kind of place that a stack must be read from. Runs on Python 3.9 and later.

Before each wait it prints the frames that it is in, as JSON.
"""

import ctypes
import functools
import gc
import hashlib
import json
import multiprocessing
import os
import sys
import threading
import time

PAUSE_S = 0.06


def wait_as(label):
    frames, frame = [], sys._getframe(1)
    while frame:
        frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    line = json.dumps({"label": label, "tid": threading.get_native_id(), "frames": frames})
    os.write(1, line.encode() + b"\n")
    for _ in range(3):  # frames are named only while the process is alive
        time.sleep(PAUSE_S)


def größe_数据_𐐀():
    wait_as("non-ascii")


def generate():
    yield wait_as("generator")


class Constructed:
    def __init__(self):
        wait_as("constructor")


def decorated(method):
    @functools.wraps(method)
    def wrapper(self):
        return method(self)

    return wrapper


class Base:
    def forward(self):
        return self.inherited()

    def inherited(self):
        return (lambda: self.masked())()  # puts `self` in a cell


class Derived(Base):
    def forward(self):
        return super().forward()

    @decorated
    def masked(self):
        class Local:
            async def stream(self):
                yield wait_as("methods")

        for _ in Local().stream().__anext__().__await__():
            pass


def recurse(depth):
    return recurse(depth - 1) if depth else wait_as("deep")


def in_foreign_thread():
    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def callback(_):
        wait_as("foreign")

    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, callback, None)
    libc.pthread_join(thread, None)


def work(label):
    wait_as(label)


def digest(done):
    """Runs outside the interpreter, while another thread collects."""
    while not done.is_set():
        hashlib.pbkdf2_hmac("sha256", b"", b"", 100_000)
        time.sleep(0.05)


def collect():
    heap = [[number] for number in range(400_000)]
    done = threading.Event()
    bystander = threading.Thread(target=digest, args=(done,))
    bystander.start()
    for _ in range(10):
        gc.collect()
    done.set()
    bystander.join()
    return len(heap)


def spin(stop):
    while not stop.is_set():
        pass


def contend():
    stop, lock = threading.Event(), threading.Lock()
    threading.Thread(target=spin, args=(stop,)).start()
    for _ in range(10):
        time.sleep(0.001)
    stop.set()
    for _ in range(3):
        lock.acquire()
        threading.Timer(3 * PAUSE_S, lock.release).start()
        with lock:
            pass


def main():
    größe_数据_𐐀()
    list(generate())
    Constructed()
    Derived().forward()
    recurse(150)
    in_foreign_thread()
    in_thread = threading.Thread(target=work, args=("thread",))
    in_thread.start()
    in_thread.join()
    for method in "fork", "spawn":
        worker = multiprocessing.get_context(method).Process(target=work, args=(method,))
        worker.start()
        worker.join()
    collect()
    contend()


if __name__ == "__main__":
    main()
