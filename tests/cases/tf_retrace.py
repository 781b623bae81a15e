"""A tf.function takes its learning rate as a Python number, so each new rate is traced again.

Right answer: 60 steps, which mostly compile. Fix: pass a tensor.
"""

import tensorflow as tf

layers = [tf.Variable(tf.fill((256, 256), 0.01)) for _ in range(8)]


@tf.function
def descend(batch, rate):
    with tf.GradientTape() as tape:
        for layer in layers:
            batch = tf.tanh(batch @ layer)
        loss = tf.reduce_mean(batch**2)
    for layer, gradient in zip(layers, tape.gradient(loss, layers), strict=True):
        layer.assign_sub(rate * gradient)


for number, batch in enumerate(tf.data.Dataset.from_tensors(tf.ones((256, 256))).repeat(60)):
    descend(batch, 0.01 * 0.9 ** (number // 2))
