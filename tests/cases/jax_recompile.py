"""A jitted step meets a longer sequence every 12 steps. Fix: pad to one length.

Right answer: 120 steps. Nine of them compile, and that is most of the loop.
"""

import jax
import jax.numpy as jnp
import numpy as np


def loss(weights, batch):
    for layer in weights:
        batch = jnp.tanh(batch @ layer)
    return jnp.mean(batch**2)


@jax.jit
def descend(weights, batch):
    gradients = jax.grad(loss)(weights, batch)
    return [layer - 0.01 * gradient for layer, gradient in zip(weights, gradients, strict=True)]


weights = [jnp.full((256, 256), 0.01)] * 12
for number in range(120):
    weights = descend(weights, np.ones((128 + number // 12, 256), np.float32))
    jax.block_until_ready(weights)
