"""One process and no framework: a prefetch thread feeds a queue from a thread pool.

network: an asyncio client waits for a slow store. Fix: a fast store.
lock: a background thread refreshes a catalog under its lock. Fix: lock only to swap it in.
storage: records are read through mmap from a cold file. Fix: keep it in the page cache.
sleep: a client-side throttle. Fix: a generous limit.
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import functools
import hashlib
import mmap
import os
import queue
import random
import resource
import threading
import time
import zlib

import common

POOL_THREADS = 2
RECORD = 128 << 10
RECORDS = 512
RECORDS_PER_BATCH = 192  # enough to hold the trainer up even on a fast disk


async def request_part(endpoint, part):
    reader, writer = await asyncio.open_connection(*endpoint.split(":"))
    with contextlib.closing(writer):
        writer.write(f"GET /parts/{part} HTTP/1.1\r\nConnection: close\r\n\r\n".encode())
        return await reader.read()


async def request_parts(endpoint):
    return await asyncio.gather(*(request_part(endpoint, part) for part in range(2)))


def download_parts(endpoint):
    return b"".join(asyncio.run(request_parts(endpoint)))


class Catalog:
    def __init__(self):
        self.lock, self.labels = threading.Lock(), os.urandom(1024)

    def look_up_labels(self):
        with self.lock:
            return bytearray(self.labels)

    def refresh_catalog(self, stop, locked_throughout):
        while not stop.wait(0.01):
            with self.lock if locked_throughout else contextlib.nullcontext():
                time.sleep(0.35)  # stands for a query to a metadata service
                labels = os.urandom(1024)
            with self.lock:
                self.labels = labels


def write_records(path):
    with open(path, "wb") as out:
        out.write(os.urandom(RECORDS * RECORD))
        out.flush()
        os.fsync(out.fileno())  # dirty pages cannot be dropped


def gather_records(path, cold):
    checksum = 0
    with open(path, "rb") as file:
        if cold:  # as if the data outgrew the page cache
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped, memoryview(mapped) as view:
            mapped.madvise(mmap.MADV_RANDOM)
            for record in random.sample(range(RECORDS), RECORDS_PER_BATCH):
                # crc32 releases the GIL, where copying a slice would fault while holding it.
                checksum = zlib.crc32(view[record * RECORD : (record + 1) * RECORD], checksum)
    return checksum.to_bytes(4, "little")


def throttle_requests(pause_s):
    time.sleep(pause_s)
    return os.urandom(1024)


def prefetch(load_batch, count, ready):
    with concurrent.futures.ThreadPoolExecutor(POOL_THREADS) as pool:
        pending = collections.deque()
        for _ in range(count):
            pending.append(pool.submit(load_batch))
            if len(pending) == POOL_THREADS:
                ready.put(pending.popleft().result())
        for future in pending:
            ready.put(future.result())


def update_weights(batch):
    """Like a framework's operators, it computes without the GIL."""
    for layer in (b"encoder", b"decoder", b"head"):
        batch = hashlib.pbkdf2_hmac("sha512", batch, layer, 7000)


def plant(cause, fixed, stack):
    """Return the function that loads one batch, and the evidence."""
    if cause == "network":
        endpoint = stack.enter_context(common.service("store", 0 if fixed else 0.11))
        return functools.partial(download_parts, endpoint), [endpoint, "download_parts"]
    if cause == "lock":
        catalog, stop = Catalog(), threading.Event()
        threading.Thread(target=catalog.refresh_catalog, args=(stop, not fixed)).start()
        stack.callback(stop.set)
        return catalog.look_up_labels, ["look_up_labels", "refresh_catalog"]
    if cause == "storage":
        path = os.path.join(stack.enter_context(common.scratch()), "features.mmap")
        write_records(path)
        faults_before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
        gather_records(path, cold=not fixed)
        if not fixed and resource.getrusage(resource.RUSAGE_SELF).ru_majflt == faults_before:
            common.skip("the temporary directory is not on a disk")
        load_batch = functools.partial(gather_records, path, cold=not fixed)
        return load_batch, ["features.mmap", "gather_records"]
    return functools.partial(throttle_requests, 0.002 if fixed else 0.11), ["throttle_requests"]


def main():
    parser = common.options(__doc__, steps=60)
    parser.add_argument("--cause", choices=("network", "lock", "storage", "sleep"), required=True)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        load_batch, evidence = plant(args.cause, args.fixed, stack)
        truth = common.Truth(args, args.cause, evidence)
        ready = queue.Queue(2)
        feeder = threading.Thread(
            target=prefetch, args=(load_batch, args.steps, ready), daemon=True
        )
        feeder.start()
        for batch in truth.batches(iter(ready.get, None)):
            update_weights(batch)
        feeder.join()
    truth.save()


if __name__ == "__main__":
    main()
