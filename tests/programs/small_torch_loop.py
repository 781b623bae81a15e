"""The shortest PyTorch job with a verdict: each batch waits for a sleep."""

import time

import torch


class Throttled(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        time.sleep(0.06)
        return torch.ones(4)


weights = torch.ones(4, requires_grad=True)
for batch in torch.utils.data.DataLoader(Throttled()):
    (batch * weights).sum().backward()
