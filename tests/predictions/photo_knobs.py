"""Real decoding, uneven waits and a real model, with options that a prediction can be tried on.

Each sample asks a server that answers after a random time, and decodes a JPEG of a random size.
Prints the mean step in ms.
"""

import argparse
import collections
import concurrent.futures
import io
import itertools
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--loader", choices=["torch", "threads", "tf"], default="torch")
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--cpus", type=int, default=2)
parser.add_argument("--wait", type=float, default=0, help="the median ms for each sample")
parser.add_argument("--pixels", type=int, default=900, help="the greatest width of a photo")
parser.add_argument("--python", type=int, default=0, help="thousands of additions for each sample")
parser.add_argument("--passes", type=int, default=2, help="of the model, in each step")
parser.add_argument("--threads", type=int, default=1, help="of the model")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--set-up", type=int, default=0, help="thousands of additions for each worker")
parser.add_argument("--persistent", action="store_true")
args = parser.parse_args()
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cpus])
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np  # noqa: E402
from PIL import Image  # noqa: E402

STEPS, BATCH = 48, 4
SERVER = """
import socketserver, sys, threading, time
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        time.sleep(float(self.rfile.readline()))
socketserver.ThreadingTCPServer.request_queue_size = 64
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
print(server.server_address[1], flush=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
"""


def make_photo(width: int) -> bytes:
    blots = np.random.default_rng(width).integers(0, 256, (60, 80, 3), np.uint8)
    out = io.BytesIO()
    Image.fromarray(blots).resize((width, width * 3 // 4)).save(out, "JPEG", quality=90)
    return out.getvalue()


def load_sample(index: int) -> np.ndarray:
    draw = random.Random(int(index))
    delay = args.wait / 1000 * draw.lognormvariate(0, 0.9)
    if delay:
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.sendall(f"{delay}\n".encode())
            link.recv(1)
    total = 0
    for number in range(args.python * 1000):
        total += number
    with Image.open(io.BytesIO(draw.choice(photos))) as photo:
        return np.asarray(photo.convert("RGB").resize((48, 48)), np.float32) / 255


def load_batch(index: int) -> np.ndarray:
    return np.stack([load_sample(index * BATCH + offset) for offset in range(BATCH)])


def pooled_batches() -> Iterator[np.ndarray]:
    with concurrent.futures.ThreadPoolExecutor(args.workers) as pool:
        futures = (pool.submit(load_batch, index) for index in range(STEPS))
        pending = collections.deque(itertools.islice(futures, 2 * args.workers))
        while pending:
            batch = pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
            yield batch


def set_up(_worker: int) -> None:
    sum(range(args.set_up * 1000))


def train_torch() -> None:
    import torch

    class Batches(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return STEPS // args.epochs

        def __getitem__(self, index: int) -> np.ndarray:
            return load_batch(index)

    torch.set_num_threads(args.threads)
    layers = [torch.nn.Conv2d(3, 48, 3), torch.nn.ReLU(), torch.nn.Conv2d(48, 48, 3)]
    net = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(net.parameters(), 1e-4)
    loader = torch.utils.data.DataLoader(
        Batches(),
        batch_size=None,
        num_workers=args.workers,
        worker_init_fn=set_up,
        persistent_workers=args.persistent,
    )
    for _ in range(args.epochs):
        for batch in loader if args.loader == "torch" else pooled_batches():
            optimizer.zero_grad()
            images = torch.as_tensor(batch).permute(0, 3, 1, 2)
            sum(net(images).square().mean() for _ in range(args.passes)).backward()
            optimizer.step()
            ends.append(time.perf_counter())


def train_tf() -> None:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    first = tf.Variable(tf.random.normal((3, 3, 3, 48)))
    second = tf.Variable(tf.random.normal((3, 3, 48, 48)))

    @tf.function
    def train(images: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            hidden = tf.nn.relu(tf.nn.conv2d(images, first, 1, "VALID"))
            loss = tf.reduce_mean(tf.square(tf.nn.conv2d(hidden, second, 1, "VALID")))
        for weight, slope in zip([first, second], tape.gradient(loss, [first, second])):  # noqa: B905
            weight.assign_sub(1e-9 * slope)

    options = tf.data.Options()
    options.threading.private_threadpool_size = args.workers
    dataset = tf.data.Dataset.range(STEPS).map(
        lambda index: tf.numpy_function(load_batch, [index], tf.float32),
        num_parallel_calls=args.workers,
    )
    for batch in dataset.prefetch(2).with_options(options):
        for _ in range(args.passes):
            train(batch)
        ends.append(time.perf_counter())


photos = [make_photo(args.pixels * tenths // 10) for tenths in range(3, 11)]
ends: list[float] = []
command = [sys.executable, "-c", SERVER]
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
    port = int(server.stdout.readline())
    if args.loader == "tf":
        train_tf()
    else:
        train_torch()
print((ends[-1] - ends[0]) / (len(ends) - 1) * 1000)
