"""Plain Keras 3 model.fit() on the JAX backend.

Right answer: 600 training steps (2 epochs of 300), of the length printed at the end.
A few turns of the loop that builds the optimiser's variables are not the steps.
"""

import os
import time

os.environ["KERAS_BACKEND"] = "jax"
import keras
import numpy as np

model = keras.Sequential([keras.Input((100,))])
for _ in range(8):
    model.add(keras.layers.Dense(512, activation="relu"))
model.add(keras.layers.Dense(4))
model.compile(optimizer="adam", loss="mse")
x, y = np.random.rand(9600, 100), np.random.rand(9600, 4)
start = time.time()
model.fit(x, y, batch_size=32, epochs=2, verbose=2)
print(f"TRUTH: 600 steps in {time.time() - start:.1f} s, compilation included")
