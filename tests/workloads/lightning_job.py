"""A Lightning job with accumulation, a sanity check and validation. Prints its step count."""

import time

import lightning
import torch
from torch.utils.data import DataLoader

EVALUATION_FETCH_S = 0.05


class Points(torch.utils.data.Dataset):
    def __init__(self, count, pause_s):
        self.count, self.pause_s = count, pause_s

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.pause_s)
        return torch.rand(8)


class Model(lightning.LightningModule):
    batches_trained = 0

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch):
        self.batches_trained += 1
        return self.layer(batch).square().mean()

    def validation_step(self, batch):
        self.log("loss", self.layer(batch).square().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def main():
    model = Model()
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=3,
        accumulate_grad_batches=2,
        val_check_interval=0.5,
        logger=False,
        enable_checkpointing=False,
    )
    training = DataLoader(Points(48, 0.001), batch_size=4, shuffle=True)
    trainer.fit(model, training, DataLoader(Points(8, EVALUATION_FETCH_S)))
    print("\nprogress", model.batches_trained)


if __name__ == "__main__":
    main()
