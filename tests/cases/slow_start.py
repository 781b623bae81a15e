"""Four seconds of tokenising, then one second of healthy training.

Right answer: most of this run comes before the first step, in tokenise_corpus(). The report
should say how much of the run its steps cover, and where the rest went.
"""

import time

import torch


def tokenise_corpus():
    end, vocabulary = time.time() + 4, {}
    while time.time() < end:
        for word in ("the quick brown fox " * 1000).split():
            vocabulary.setdefault(word, len(vocabulary))
    return torch.randn(50 * 256, 512)


start = time.time()
rows = tokenise_corpus()
net = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(8)])
opt = torch.optim.SGD(net.parameters(), 1e-3)
first = time.time()
for batch in torch.utils.data.DataLoader(rows, batch_size=256):
    net(batch).square().mean().backward()
    opt.step()
    opt.zero_grad()
print(
    f"TRUTH: {first - start:.1f} s before the first step, {time.time() - first:.1f} s in 50 steps"
)
