"""A loop with a slow input, for any version of a framework. Usage: FRAMEWORK

It prints how long each step took, and how much of that was input, by its own clock.
"""

import json
import sys
import time

EPOCHS = 2
STEPS = 15  # of each epoch
ACCUMULATION = 2
INPUT_S = 0.04
OTHER_S = 0.02

ends_ns = []
inputs_ns = [0]


def fetch_example(seconds=INPUT_S):
    start_ns = time.monotonic_ns()
    time.sleep(seconds)
    inputs_ns[-1] += time.monotonic_ns() - start_ns


def finish_step():
    time.sleep(OTHER_S)
    ends_ns.append(time.monotonic_ns())
    inputs_ns.append(0)


def batches():
    for batch in range(EPOCHS * STEPS):
        fetch_example()
        yield batch


def run_python():
    time.sleep(0.2)  # in place of imports
    for _batch in batches():
        sum(range(200_000))
        finish_step()


def run_torch():
    import torch

    class Examples(torch.utils.data.Dataset):
        def __len__(self):
            return STEPS * ACCUMULATION

        def __getitem__(self, index):
            fetch_example(INPUT_S / ACCUMULATION)
            return torch.ones(64)

    model = torch.nn.Linear(64, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(Examples())
    for _ in range(EPOCHS):
        # Each step takes its batches first, as Hugging Face's Trainer does.
        iterator = iter(loader)
        for _ in range(STEPS):
            for batch in [next(iterator) for _ in range(ACCUMULATION)]:
                model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            finish_step()


def run_tensorflow():
    import numpy as np
    import tensorflow as tf

    def decode(index):
        fetch_example()
        return np.ones((1, 64), np.float32)

    def example(index):
        features = tf.ensure_shape(tf.numpy_function(decode, [index], tf.float32), (1, 64))
        return features, tf.ones((1, 1))

    # With nothing fetched ahead, the time in the map is the wait for input.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    dataset = tf.data.Dataset.range(STEPS).map(example).with_options(options)
    model = tf.keras.Sequential([tf.keras.Input((64,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    clock = tf.keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: finish_step())
    model.fit(dataset, epochs=EPOCHS, shuffle=False, verbose=0, callbacks=[clock])


def run_jax():
    import jax
    import numpy as np

    @jax.jit
    def train_step(weights):
        return weights - 0.01 * jax.grad(lambda w: (w @ w).sum())(weights)

    weights = np.zeros((64, 64), np.float32)
    for _batch in batches():
        weights = train_step(weights).block_until_ready()
        finish_step()


globals()["run_" + sys.argv[1]]()
print(json.dumps({"ends_ns": ends_ns, "inputs_ns": inputs_ns[:-1]}))
time.sleep(0.1)  # frames are named only while the process is alive
