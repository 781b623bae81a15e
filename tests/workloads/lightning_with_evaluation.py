"""Lightning workers stream shards from a slow object store. Fix: a fast store.

A sanity check and validation in mid-epoch have persistent workers of their own, which are healthy.
"""

import contextlib
import http.client
import time

import lightning
import torch
from torch.utils.data import DataLoader, Dataset

import common

BATCH = 64
FEATURES = 48  # BATCH rows of these make one object of the store
VALIDATION_STEPS = 15


def download_shard(endpoint, number):
    with contextlib.closing(http.client.HTTPConnection(endpoint)) as connection:
        connection.request("GET", f"/shards/{number}")
        return bytearray(connection.getresponse().read())


class RemoteShards(Dataset):
    def __init__(self, endpoint, count):
        self.endpoint, self.count = endpoint, count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        shard = torch.frombuffer(download_shard(self.endpoint, number), dtype=torch.uint8)
        return shard.view(BATCH, FEATURES) / 255


class Autoencoder(lightning.LightningModule):
    """Its hooks note the truth. Validation belongs to no step."""

    def __init__(self, truth):
        super().__init__()
        self.truth, self.asked_ns, self.ready_ns = truth, None, None
        layers = [torch.nn.Linear(FEATURES, 1024)]
        for width in (1024, 1024, 1024, FEATURES):
            layers += [torch.nn.ReLU(), torch.nn.Linear(1024, width)]
        self.network = torch.nn.Sequential(*layers)

    def reconstruction_error(self, batch):
        return torch.nn.functional.mse_loss(self.network(batch), batch)

    def training_step(self, batch):
        return self.reconstruction_error(batch)

    def validation_step(self, batch):
        self.log("validation_loss", self.reconstruction_error(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)

    def on_train_epoch_start(self):
        self.asked_ns = time.monotonic_ns()

    def on_validation_end(self):
        self.asked_ns = time.monotonic_ns()

    def on_before_batch_transfer(self, batch, dataloader_idx):
        self.ready_ns = time.monotonic_ns()
        return batch

    def on_train_batch_end(self, outputs, batch, batch_idx):
        now = time.monotonic_ns()
        self.truth.add(self.asked_ns, self.ready_ns, now)
        self.asked_ns = now


def main():
    args = common.options(__doc__, steps=50).parse_args()
    torch.set_num_threads(1)
    with common.service("store", 0 if args.fixed else 0.25) as endpoint:
        truth = common.Truth(args, "network", [endpoint, "download_shard"])
        training = DataLoader(RemoteShards(endpoint, args.steps), batch_size=None, num_workers=2)
        validation = DataLoader(
            torch.rand(3 * BATCH, FEATURES), BATCH, num_workers=2, persistent_workers=True
        )
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=1,
            num_sanity_val_steps=2,
            val_check_interval=min(VALIDATION_STEPS, args.steps),
            logger=False,
            enable_checkpointing=False,
        )
        trainer.fit(Autoencoder(truth), training, validation)
    truth.save()


if __name__ == "__main__":
    main()
