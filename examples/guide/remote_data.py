"""A training loop that waits for a slow data server. --prefetch is the fix.

It needs only Python's standard library. docs/guide/first-run.md walks through it.
"""

import hashlib
import multiprocessing
import socket
import socketserver
import sys
import time
from concurrent.futures import ThreadPoolExecutor

STEPS = 30


class SlowStore(socketserver.BaseRequestHandler):
    """Stands in for an object store that takes 100 ms to answer."""

    def handle(self):
        time.sleep(0.1)
        self.request.sendall(b"a batch")


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = STEPS


def download(address):
    with socket.create_connection(address) as connection:
        return connection.recv(1024)


def train_step(batch):
    """Stands in for a model. Like one, it computes in native code and releases the GIL."""
    deadline = time.thread_time() + 0.03
    while time.thread_time() < deadline:
        hashlib.pbkdf2_hmac("sha256", batch, b"", 2000)


def main():
    server = Server(("127.0.0.1", 0), SlowStore)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    addresses = [server.server_address] * STEPS
    if "--prefetch" in sys.argv:
        batches = ThreadPoolExecutor(8).map(download, addresses)
    else:
        batches = map(download, addresses)
    for batch in batches:
        train_step(batch)


if __name__ == "__main__":
    main()
