"""A healthy job whose object store can be made slow, and fast again, while it trains.

It prints the store's address at its first step, and trains until its input closes. Each line of
input is `slow`, `fast`, or the seconds that the store takes over a request.
"""

import http.client
import http.server
import multiprocessing
import sys
import threading
import time

from torch.utils.data import DataLoader, Dataset

import vision

DELAYS_S = {"fast": 0, "slow": 0.1}
BATCH = 32


class Store(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        asked = time.monotonic()
        while time.monotonic() < asked + self.server.delay_s.value:
            time.sleep(0.01)
        self.send_response(200)
        self.send_header("Content-Length", "1")
        self.end_headers()
        self.wfile.write(b"x")

    def log_message(self, *args):
        pass


class Shards(Dataset):
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.connection = None
        self.images, self.labels = vision.tensors(BATCH).tensors

    def __len__(self):
        return 10_000_000

    def fetch_object(self, key):
        self.connection = self.connection or http.client.HTTPConnection(self.endpoint)
        self.connection.request("GET", f"/train/{key}")
        return self.connection.getresponse().read()

    def __getitem__(self, index):
        for part in range(4):
            self.fetch_object(f"{index}.{part}")
        return self.images.clone(), self.labels.clone()


def obey(delay_s, has_ended):
    for line in sys.stdin:
        delay_s.value = float(DELAYS_S.get(line.strip(), line))
    delay_s.value = 0
    has_ended.set()


def main():
    forking = multiprocessing.get_context("fork")
    store = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store)
    store.delay_s = forking.Value("d", 0, lock=False)
    store.handle_error = lambda *args: None  # clients hang up when training ends
    forking.Process(target=store.serve_forever, daemon=True).start()
    endpoint = "{}:{}".format(*store.server_address)
    loader = DataLoader(
        Shards(endpoint), batch_size=None, num_workers=1, multiprocessing_context=forking
    )
    trainer = vision.Classifier()
    has_ended = threading.Event()
    for step, (images, labels) in enumerate(loader):
        trainer.train_step(images, labels)
        if step == 0:  # not before the fork: a worker would inherit the lock on stdin
            threading.Thread(target=obey, args=(store.delay_s, has_ended), daemon=True).start()
            print(endpoint, flush=True)
        if has_ended.is_set():
            break


if __name__ == "__main__":
    main()
