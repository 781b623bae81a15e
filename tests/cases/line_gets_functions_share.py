"""Five modules, each with a forward() of about the same cost, in one file.

Right answer: no line of this file is more than about a quarter of the step. Printing one
line number beside the share of every function called `forward` points at a false hot spot.
"""

import torch
from torch import nn

torch.set_num_threads(1)
W = torch.randn(768, 768) / 28


class A(nn.Module):
    def forward(self, x):
        return x @ W


class B(nn.Module):
    def forward(self, x):
        return x @ W


class C(nn.Module):
    def forward(self, x):
        return x @ W


class D(nn.Module):
    def forward(self, x):
        return x @ W


class E(nn.Module):
    def forward(self, x):
        return x @ W


net = nn.Sequential(A(), B(), C(), D(), E(), nn.Linear(768, 1))
opt = torch.optim.SGD(net.parameters(), 1e-4)
x = torch.randn(1024, 768)
for _ in range(60):
    net(x).square().mean().backward()
    opt.step()
    opt.zero_grad()
print("TRUTH: 60 steps; lines 15, 20, 25, 30 and 35 are each about 20%")
