"""A jitted JAX step among eager operations, fed by a prefetch thread through a queue.

sleep: the thread polls for each shard at long intervals. Fix: short ones.
network: the thread waits for a slow store. Fix: a fast store.
"""

import contextlib
import functools
import http.client
import os
import queue
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np

import common

BATCH, FEATURES = 64, 48  # one object of the store
WIDTH = 1024


def poll_for_shard(interval_s):
    time.sleep(interval_s)
    return os.urandom(BATCH * FEATURES)


def request_shard(connection):
    connection.request("GET", "/shards/next")
    return connection.getresponse().read()


def prefetch(next_shard, count, ready):
    for _ in range(count):
        ready.put(np.frombuffer(next_shard(), np.uint8).reshape(BATCH, FEATURES))


def denoising_error(layers, noisy, clean):
    for weights in layers[:-1]:
        noisy = jnp.tanh(noisy @ weights)
    return jnp.mean((noisy @ layers[-1] - clean) ** 2)


@functools.partial(jax.jit, donate_argnums=0)
def update(layers, noisy, clean):
    loss, gradients = jax.value_and_grad(denoising_error)(layers, noisy, clean)
    return jax.tree.map(lambda weights, slope: weights - 0.01 * slope, layers, gradients), loss


def plant(cause, fixed, stack):
    """Return the function that gets one shard, and the evidence."""
    if cause == "sleep":
        return functools.partial(poll_for_shard, 0.001 if fixed else 0.07), ["poll_for_shard"]
    endpoint = stack.enter_context(common.service("store", 0 if fixed else 0.07))
    connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection(endpoint)))
    return functools.partial(request_shard, connection), [endpoint, "request_shard"]


def main():
    parser = common.options(__doc__, steps=60)
    parser.add_argument("--cause", choices=("sleep", "network"), required=True)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    shapes = [(FEATURES, WIDTH), *[(WIDTH, WIDTH)] * 3, (WIDTH, FEATURES)]
    layers = [jnp.asarray(random.normal(0, 0.03, shape), jnp.float32) for shape in shapes]
    key, smoothed, losses = jax.random.key(0), jnp.zeros(()), []
    with contextlib.ExitStack() as stack:
        next_shard, evidence = plant(args.cause, args.fixed, stack)
        truth = common.Truth(args, args.cause, evidence)
        ready = queue.Queue(2)
        threading.Thread(target=prefetch, args=(next_shard, args.steps, ready), daemon=True).start()
        for shard in truth.batches(ready.get() for _ in range(args.steps)):
            key, noise_key = jax.random.split(key)
            clean = jnp.asarray(shard, jnp.float32) / 255
            noisy = clean + 0.1 * jax.random.normal(noise_key, clean.shape)
            layers, loss = update(layers, noisy, clean)
            smoothed = 0.9 * smoothed + 0.1 * loss
            losses.append(float(smoothed))  # waits for the step, so dispatch never runs ahead
    print(f"loss {losses[-1]:.3f}")
    truth.save()


if __name__ == "__main__":
    main()
