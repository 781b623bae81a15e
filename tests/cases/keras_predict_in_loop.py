"""A Q-learning loop calls predict and fit on one row at a time, and each call builds a whole
tf.data pipeline. Fix: predict_on_batch and train_on_batch.

The right answer must name: the set-up cost of each predict and fit call in learn (a new dataset
and iterator every time), not the model's arithmetic and not the data.
"""

import itertools
import os

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import keras
import numpy as np

import common

STATES = np.eye(8, dtype=np.float32)


def learn(model, state, light):
    guess = model.predict_on_batch if light else lambda row: model.predict(row, verbose=0)
    values = np.array(guess(STATES[state : state + 1]))
    action = int(values.argmax())
    after = (state + 1 + action) % 8
    values[0, action] = (after == 7) + 0.9 * np.max(guess(STATES[after : after + 1]))
    if light:
        model.train_on_batch(STATES[state : state + 1], values)
    else:
        model.fit(STATES[state : state + 1], values, verbose=0)
    return after


def main():
    args = common.options(__doc__, steps=40).parse_args()
    truth = common.Truth(args, "call_overhead", ["predict", "learn"])
    model = keras.Sequential(
        [keras.Input((8,)), keras.layers.Dense(32, activation="relu"), keras.layers.Dense(2)]
    )
    model.compile("sgd", "mse")
    state = 0
    for _ in truth.batches(itertools.count()):
        state = learn(model, state, args.fixed)
    truth.save()


if __name__ == "__main__":
    main()
