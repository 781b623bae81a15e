"""Short epochs; each spawns a worker that imports PyTorch and builds a table anew.

Fix: persistent_workers.
"""

import torch
from torch.utils.data import DataLoader, Dataset

import common

BATCH = 64
STEPS_PER_EPOCH = 16  # two epochs by default, as each start takes seconds
FEATURES = 256
BUCKETS = 4096


def build_hash_table():
    table = [0] * BUCKETS
    for key in range(7_000_000):
        table[key % BUCKETS] ^= key * 2654435761 % 251
    return table


class HashedFeatures(Dataset):
    """The table is left out of the pickle, and built again as each worker loads the dataset."""

    def __len__(self):
        return STEPS_PER_EPOCH * BATCH

    def __getstate__(self):
        return {"scale": 1 / 255}

    def __setstate__(self, state):
        self.table = torch.tensor(build_hash_table()) * state["scale"]

    def __getitem__(self, index):
        return self.table[index : index + FEATURES]


def main():
    args = common.options(__doc__, steps=2 * STEPS_PER_EPOCH).parse_args()
    truth = common.Truth(args, "worker_startup", ["build_hash_table"])
    torch.set_num_threads(1)
    loader = DataLoader(
        HashedFeatures(),
        BATCH,
        shuffle=True,
        num_workers=1,
        multiprocessing_context="spawn",
        persistent_workers=args.fixed,
    )
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 1280),
        torch.nn.Tanh(),
        torch.nn.Linear(1280, 1280),
        torch.nn.Tanh(),
        torch.nn.Linear(1280, FEATURES),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in truth.batches(loader):
        optimizer.zero_grad(set_to_none=False)
        torch.nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()
    truth.save()


if __name__ == "__main__":
    main()
