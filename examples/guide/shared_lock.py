"""A training loop that waits for a lock held by a background thread. --copy is the fix.

It needs only Python's standard library. docs/guide/causes.md walks through it.
"""

import hashlib
import sys
import threading
import time

STEPS = 30
losses = []
losses_lock = threading.Lock()


def upload(values):
    """Stands in for a call to an experiment tracker."""
    time.sleep(0.15)


def report_losses():
    while True:
        time.sleep(0.02)
        if "--copy" in sys.argv:
            with losses_lock:
                values = list(losses)
            upload(values)
        else:
            with losses_lock:
                upload(losses)


def train_step():
    """Stands in for a model. Like one, it computes in native code and releases the GIL."""
    deadline = time.thread_time() + 0.03
    while time.thread_time() < deadline:
        hashlib.pbkdf2_hmac("sha256", b"a batch", b"", 2000)
    return 0.5


def main():
    threading.Thread(target=report_losses, daemon=True).start()
    for _ in range(STEPS):
        loss = train_step()
        with losses_lock:
            losses.append(loss)


if __name__ == "__main__":
    main()
