"""sampling_job.py THREADS SECONDS: an unmarked loop beside threads that are mostly idle.

Ten of the threads wake ten times a second, as a job's heartbeats and loggers do.
"""

import hashlib
import sys
import threading
import time

WAKING_THREADS = 10


def beat():
    while True:
        time.sleep(0.1)


def train_step(weights):
    return hashlib.pbkdf2_hmac("sha256", b"batch", weights, 100_000)


def main():
    threading.stack_size(256 << 10)
    for i in range(int(sys.argv[1]) - 1):
        target = beat if i < WAKING_THREADS else threading.Event().wait
        threading.Thread(target=target, daemon=True).start()
    print("ready", flush=True)
    end = time.monotonic() + float(sys.argv[2])
    weights = b""
    while time.monotonic() < end:
        weights = train_step(weights)


if __name__ == "__main__":
    main()
