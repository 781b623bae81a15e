"""No framework and no threads: main() runs epochs, and each iterates a generator.

input_cpu: the generator aligns sequences in Python. Fix: align them beforehand.
gc: each step's allocations set off full collections of a large corpus. Fix: freeze the corpus
    and collect less often.
checkpoint: a large state is pickled every fifth step, with no fsync. Fix: save once, at the end.
"""

import gc
import hashlib
import os
import pickle
import random
import time

import common

STEPS_PER_EPOCH = 15
SAVE_STEPS = 5
EVIDENCE = {
    "input_cpu": ["align_sequences"],
    "gc": ["record_predictions"],
    "checkpoint": ["save_progress", "progress.pkl"],
}


def align_sequences(first, second):
    """Their edit distance."""
    above = list(range(len(second) + 1))
    for count, left in enumerate(first, 1):
        row = [count]
        for column, right in enumerate(second):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (left != right)))
        above = row
    return above[-1]


def sequence_batches(count, aligned):
    for _ in range(count):
        first, second = random.randbytes(450), random.randbytes(450)
        distance = 0 if aligned else align_sequences(first, second)
        yield first + second + distance.to_bytes(2, "little")


class Model:
    def __init__(self, cause, snapshot_path):
        self.weights, self.updates = b"initial", 0
        self.snapshot_path = snapshot_path
        self.tracks_predictions, self.predictions = cause == "gc", []
        self.corpus, self.moments = [], []
        if cause == "gc":  # few containers, so full collections stay frequent, but long ones
            words = [f"word{number}" for number in range(20_000)]
            self.corpus = [list(words) for _ in range(1500)]
        if cause == "checkpoint":
            layer = [random.random() for _ in range(100_000)]
            self.moments = [list(layer) for _ in range(60)]

    def learn(self, batch):
        for _ in range(4):
            self.weights = hashlib.pbkdf2_hmac("sha256", batch, self.weights, 10_000)
        self.updates += 1
        if self.tracks_predictions:
            self.record_predictions()

    def record_predictions(self):
        self.predictions = [[token] for token in range(35_000)]

    def save_progress(self):
        with open(self.snapshot_path, "wb") as out:
            pickle.dump({"weights": self.weights, "moments": self.moments}, out)


def train_epoch(model, batches, truth):
    start = truth.steps[-1]["end_ns"] if truth.steps else time.monotonic_ns()
    for batch in batches:
        ready = time.monotonic_ns()
        model.learn(batch)
        if truth.cause == "checkpoint" and model.updates % SAVE_STEPS == 0:
            model.save_progress()
        end = time.monotonic_ns()
        truth.add(start, ready, end)
        start = end


def main():
    parser = common.options(__doc__, steps=4 * STEPS_PER_EPOCH)
    parser.add_argument("--cause", choices=EVIDENCE, required=True)
    args = parser.parse_args()
    truth = common.Truth(args, args.cause, EVIDENCE[args.cause])
    with common.scratch() as root:
        model = Model(args.cause, os.path.join(root, "progress.pkl"))
        if args.cause == "gc" and args.fixed:
            gc.freeze()
            gc.set_threshold(100_000)
        for epoch, done in enumerate(range(0, args.steps, STEPS_PER_EPOCH), 1):
            count = min(STEPS_PER_EPOCH, args.steps - done)
            train_epoch(model, sequence_batches(count, aligned=truth.cause != "input_cpu"), truth)
            print(f"epoch {epoch}: weights {model.weights.hex()[:8]}")
        if args.cause == "checkpoint" and args.fixed:
            model.save_progress()
    truth.save()


if __name__ == "__main__":
    main()
