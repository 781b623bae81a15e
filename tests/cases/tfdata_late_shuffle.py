"""tf.data shuffles after decoding and batching, with a buffer as large as the data, so the first
batch of an epoch waits for all of it. Fix: shuffle the file names first.

The right answer must name: the long wait for the first batch, and the shuffle buffer's filling.
Compare the time to the first batch. With --steps 120 the stall comes back at the second epoch.
"""

import os

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import common

COUNT = 3200


def write_photos(directory):
    rng = np.random.default_rng(0)
    paths = [os.path.join(directory, f"photo-{i}.jpg") for i in range(16)]
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (96, 128, 3), np.uint8)).resize((1024, 768)).save(path)
    return paths * (COUNT // 16)


def prepare(path, label):
    image = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), (32, 32))
    return tf.image.random_flip_left_right(image) / 255, label


def main():
    args = common.options(__doc__, steps=20).parse_args()
    truth = common.Truth(args, "input_cpu", ["shuffle"])
    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(10),
        ]
    )
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    with common.scratch() as directory:
        data = tf.data.Dataset.from_tensor_slices((write_photos(directory), np.arange(COUNT) % 10))
        if args.fixed:
            data = data.shuffle(COUNT)
        data = data.map(prepare, num_parallel_calls=tf.data.AUTOTUNE).batch(32)
        if not args.fixed:
            data = data.shuffle(COUNT)
        for images, labels in truth.batches(data.prefetch(2)):
            model.train_on_batch(images, labels)
    truth.save()


if __name__ == "__main__":
    main()
