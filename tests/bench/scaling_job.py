"""scaling_job.py steps|threads COUNT: a job with that many, and the same work for each."""

import sys
import threading
import time

import stallplane


def steps(count):
    for number in range(count):
        with stallplane.Trace("train", step_num=number, _r=1):
            time.sleep(0.00005)
            sum(range(2000))


def threads(count):
    """All are alive at once."""
    threading.stack_size(1 << 16)
    gates = [threading.Lock() for _ in range(count)]
    started = [threading.Thread(target=gate.acquire) for gate in gates]
    for gate, thread in zip(gates, started, strict=True):
        gate.acquire()
        thread.start()
    time.sleep(1.5)  # the collector's checkpoint sees them all asleep
    for gate, thread in zip(gates, started, strict=True):
        gate.release()
        thread.join()


if __name__ == "__main__":
    {"steps": steps, "threads": threads}[sys.argv[1]](int(sys.argv[2]))
