"""Keras fit() for 3 epochs of 12 batches, with 4 of validation. Usage: keras_epochs.py FEED"""

import sys
import time

import keras
import numpy as np
import tensorflow as tf


def generated(batches):
    """Returns a dataset of unknown length, so Keras reads to its end in every epoch."""

    def generate():
        for _ in range(batches):
            time.sleep(0.01)
            yield np.ones((4, 8), np.float32), np.ones(4, np.float32)

    signature = (tf.TensorSpec((4, 8)), tf.TensorSpec((4,)))
    return tf.data.Dataset.from_generator(generate, output_signature=signature)


def main():
    feed = sys.argv[1]
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", steps_per_execution=4 if feed == "grouped" else 1)
    if feed == "arrays":
        x, y = np.ones((64, 8)), np.ones(64)
        model.fit(x, y, batch_size=4, epochs=3, validation_split=0.25, verbose=0)
    else:
        model.fit(generated(12), validation_data=generated(4), epochs=3, shuffle=False, verbose=0)


if __name__ == "__main__":
    main()
