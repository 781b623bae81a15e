"""A healthy loop of 80 steps, with one costly habit in every step. Usage: torch_habits.py HABIT

anomaly     Autograd's anomaly detection was left on. Right answer: that debugging aid.
histograms  Every parameter's histogram is logged. Right answer: logging, in add_histogram.
copy        The model is copied, to keep the best. Right answer: not OK, and remember().
metric      A metric is worked out in plain Python. Right answer: not OK, and score().
none        Right answer: OK.
"""

import copy
import sys
import time

import torch
from torch.utils.tensorboard import SummaryWriter

HABIT = sys.argv[1]


def remember(model):
    return [copy.deepcopy(model) for _ in range(2)]


def score(outputs):
    return sum(value > 0 for _ in range(10) for row in outputs.tolist() for value in row)


torch.set_num_threads(1)
torch.autograd.set_detect_anomaly(HABIT == "anomaly")
blocks = [(torch.nn.Linear(192, 192), torch.nn.Tanh()) for _ in range(32)]
net = torch.nn.Sequential(*[layer for block in blocks for layer in block])
optimizer = torch.optim.SGD(net.parameters(), 1e-3)
writer = SummaryWriter("events")
batches = torch.utils.data.DataLoader([torch.randn(128, 192)] * 80, batch_size=None)
start = time.time()
for number, batch in enumerate(batches):
    outputs = net(batch)
    outputs.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if HABIT == "histograms":
        for name, parameter in net.named_parameters():
            writer.add_histogram(name, parameter, number)
    elif HABIT == "copy":
        remember(net)
    elif HABIT == "metric":
        score(outputs)
print(f"TRUTH: 80 steps of {(time.time() - start) * 1000 / 80:.0f} ms")
