"""Costly input in as many workers as there are CPUs, beside a model that uses every CPU.

Right answer: the input's CPU work is why the steps are slow. With --cheap, which removes
only that work, a step takes about half as long. The loop seldom waits in the fetch,
since the workers take its CPUs instead. The verdict should not be "OK".
"""

import os
import sys
import time

import torch

CHEAP = "--cheap" in sys.argv
CPUS = len(os.sched_getaffinity(0))


class Decoded(torch.utils.data.Dataset):
    def __len__(self):
        return 40 * 16

    def __getitem__(self, index):
        sum(range(0 if CHEAP else 400_000))
        return torch.ones(3, 32, 32)


layers = [torch.nn.Conv2d(3, 64, 3, padding=1)]
for _ in range(4):
    layers += [torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.BatchNorm2d(64), torch.nn.ReLU()]
net = torch.nn.Sequential(*layers)
opt = torch.optim.SGD(net.parameters(), 1e-3)
start = time.time()
for batch in torch.utils.data.DataLoader(Decoded(), batch_size=16, num_workers=CPUS):
    net(batch).square().mean().backward()
    opt.step()
    opt.zero_grad()
print(f"TRUTH: 40 steps of {(time.time() - start) * 25:.0f} ms, cheap={CHEAP}")
