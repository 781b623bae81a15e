"""Short epochs whose batches are slow to decode. The workers themselves start in a few ms.

Right answer: CPU work on the input, in decode(). It is not "workers to start": with
--persistent, which is what that verdict advises, the run takes about as long.
"""

import sys
import time

import torch

torch.set_num_threads(1)


def decode():
    sum(range(3_000_000))
    return torch.ones(256)


class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        return decode()


persistent = "--persistent" in sys.argv
loader = torch.utils.data.DataLoader(Photos(), 8, num_workers=2, persistent_workers=persistent)
net = torch.nn.Linear(256, 256)
opt = torch.optim.SGD(net.parameters(), 1e-3)
start = time.time()
for _ in range(8):
    for batch in loader:
        net(batch).square().mean().backward()
        opt.step()
        opt.zero_grad()
print(f"TRUTH: 16 steps in {time.time() - start:.2f} s, persistent={persistent}")
