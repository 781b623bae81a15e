"""jax_job.py CASE: a small unmarked JAX training run, healthy or with one planted cause."""

import gzip
import json
import os
import pathlib
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
import numpy
from protocol import await_turn, say

STEPS = 120
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def loss_of(weights, batch):
    with jax.named_scope("planted_scope"):
        for layer in weights:
            batch = jnp.tanh(batch @ layer)
    return jnp.mean(batch**2)


@jax.jit
def update(weights, batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return [
        layer - 1e-6 * gradient for layer, gradient in zip(weights, gradients, strict=True)
    ], loss


def batches(rows, delay_s):
    batch = numpy.ones((rows, 8), numpy.float32)
    for _ in range(STEPS):
        if delay_s:
            time.sleep(delay_s)
        yield batch


def compute_on_host(duration_s):
    until = time.perf_counter() + duration_s
    while time.perf_counter() < until:
        pass


def count_profile(directory):
    (path,) = pathlib.Path(directory).glob("plugins/profile/*/*.trace.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    details = [event.get("args", {}) for event in events]
    kernels = [each for each in details if "kernel_details" in each]
    say("profiler_kernels", len(kernels))
    say("profiler_named", sum("planted_scope" in json.dumps(each) for each in kernels))


def train(case):
    on_gpu = jax.default_backend() == "gpu"
    rows, width = (16384, 4096) if on_gpu else (8, 16)
    say("on_gpu", int(on_gpu))
    weights = [jnp.ones((8, width))] + [jnp.eye(width) for _ in range(3)]
    with tempfile.TemporaryDirectory() as profile:
        for number, batch in enumerate(batches(rows, 0.04 if case == "SlowLoader" else 0)):
            if case == "Profiled" and number == 60:
                jax.block_until_ready(weights)
                jax.profiler.start_trace(profile)
            weights, loss = update(weights, batch)
            if case == "Sync":
                float(loss)
                compute_on_host(0.012)
            if case == "Profiled" and number == 64:
                jax.block_until_ready(weights)
                jax.profiler.stop_trace()
                count_profile(profile)
    jax.block_until_ready(weights)
    say("steps", STEPS)


if __name__ == "__main__":
    say("version", jax.__version__)
    await_turn()
    if sys.argv[1] != "describe":
        train(sys.argv[1])
