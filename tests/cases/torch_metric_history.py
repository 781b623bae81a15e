"""A torchmetrics metric used as a loss keeps a list of every score, and each call copies that
list, so steps get slower and slower. Fix: keep a running sum.

The right answer must name: that step time grows over the run, and the metric's state
(_copy_state_dict, beneath the call of the metric in train_step).
"""

import torch
import torchmetrics
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import common

torch.set_num_threads(1)


class ListedDistance(torchmetrics.Metric):
    is_differentiable, full_state_update = True, False

    def __init__(self):
        super().__init__()
        self.add_state("scores", default=[], dist_reduce_fx=None)

    def update(self, made, wanted):
        self.scores.append((made - wanted).abs().mean(1))

    def compute(self):
        return torch.cat(self.scores).mean()


class SummedDistance(torchmetrics.Metric):
    is_differentiable, full_state_update = True, False

    def __init__(self):
        super().__init__()
        self.add_state("total", default=torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("count", default=torch.tensor(0.0), dist_reduce_fx="sum")

    def update(self, made, wanted):
        self.total = self.total + (made - wanted).abs().mean()
        self.count = self.count + 1

    def compute(self):
        return self.total / self.count


def train_step(model, optimizer, distance, rows):
    optimizer.zero_grad()
    loss = distance(model(rows), rows)
    loss.backward()
    optimizer.step()


def main():
    args = common.options(__doc__, steps=1600).parse_args()
    truth = common.Truth(args, "growth", ["_copy_state_dict"])
    model = nn.Sequential(nn.Linear(384, 512), nn.ReLU(), nn.Linear(512, 384))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    distance = SummedDistance() if args.fixed else ListedDistance()
    for (rows,) in truth.batches(DataLoader(TensorDataset(torch.rand(8192, 384)), batch_size=32)):
        train_step(model, optimizer, distance, rows)
    truth.save()


if __name__ == "__main__":
    main()
