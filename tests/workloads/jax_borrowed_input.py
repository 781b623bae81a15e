"""40 JAX steps whose data come from another framework. Usage: jax_borrowed_input.py FEED"""

import sys

import jax
import numpy as np

EXAMPLES = np.random.default_rng(0).random((40 * 64, 512), np.float32)


def tf_data_beforehand():
    import tensorflow as tf

    return list(tf.data.Dataset.from_tensor_slices(EXAMPLES).batch(64).as_numpy_iterator())


def torch_loader():
    import torch

    return torch.utils.data.DataLoader(EXAMPLES, batch_size=64, collate_fn=np.stack)


@jax.jit
def update(weights, batch):
    return weights - 0.01 * jax.grad(lambda w: jax.numpy.tanh(batch @ w).mean())(weights)


def main():
    weights = np.ones((512, 2048), np.float32)
    for batch in globals()[sys.argv[1]]():
        weights = update(weights, batch).block_until_ready()


if __name__ == "__main__":
    main()
