"""Each loader worker runs NumPy's BLAS with a thread per core. Fix: OPENBLAS_NUM_THREADS=1.

The right answer must name: too many busy threads for the CPUs (each worker's BLAS pool, which
mostly spins), and limiting the pool. Blaming whiten's arithmetic, or more workers, is not it.
"""

import os
import sys

if "--fixed" in sys.argv:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from torch.utils.data import DataLoader, Dataset

import common
import vision


class Patches(Dataset):
    def __init__(self):
        rng = np.random.default_rng(0)
        self.images = rng.random((64, 160, 160), np.float32)
        self.basis = rng.random((160, 160), np.float32) / 160

    def __len__(self):
        return 100_000

    def whiten(self, image):
        return self.basis @ image @ self.basis.T

    def __getitem__(self, index):
        image = self.whiten(self.images[index % 64])
        return vision.to_tensor(image[:32, :96]), index % 10


def main():
    args = common.options(__doc__, steps=60).parse_args()
    truth = common.Truth(args, "cpu_contention", ["openblas", "threads"])
    loader = DataLoader(Patches(), batch_size=32, shuffle=True, num_workers=2)
    trainer = vision.Classifier()
    for images, labels in truth.batches(loader):
        trainer.train_step(images, labels)
    truth.save()


if __name__ == "__main__":
    main()
