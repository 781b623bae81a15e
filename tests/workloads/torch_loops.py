"""Hand-written PyTorch loops of awkward shapes, each of 24 steps. Usage: torch_loops.py SHAPE"""

import multiprocessing
import sys
import time

import torch
from torch.utils.data import DataLoader

STEPS = 24
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def loader(**options):
    return DataLoader(torch.rand(STEPS // 2 * 4, 8), batch_size=4, shuffle=True, **options)


def train(batch):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


class Faulty(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        return value.clone()

    @staticmethod
    def backward(context, gradient):
        raise RuntimeError("out of memory")


def raising():
    for _ in range(2):
        for index, batch in enumerate(loader()):
            try:
                if index % 3 == 0:
                    Faulty.apply(model(batch)).sum().backward()
                train(batch)
            except RuntimeError:
                continue


def zipped():
    for _ in range(2):
        for first, second in zip(loader(), loader(), strict=True):
            train(first)
            train(second)


def generator():
    for batch in (torch.rand(4, 8) for _ in range(STEPS)):
        train(batch)


def plain():
    for _ in range(2):
        for batch in loader():
            train(batch)


def forked():
    child = multiprocessing.get_context("fork").Process(target=plain)
    child.start()
    child.join()


def evaluate(batches):
    count = 0
    for batch in batches:
        model(batch)
        time.sleep(0.003)  # as a model of a real size would take
        count += 1
    return count


def train_and_evaluate(batches_to_evaluate):
    evaluated = 0
    for _ in range(2):
        for index, batch in enumerate(loader(), 1):
            train(batch)
            if index % 5 == 0:
                evaluated += evaluate(batches_to_evaluate())
    print("evaluated", evaluated)


def single_batch():
    train_and_evaluate(lambda: [next(iter(loader()))])


def persistent():
    held_out = DataLoader(torch.rand(8, 8), batch_size=4, num_workers=1, persistent_workers=True)
    train_and_evaluate(lambda: held_out)


def phases():
    """Both loaders are fetched from at the same line."""
    evaluated = 0
    for is_training in [True, False] * 2:
        for batch in loader():
            if is_training:
                train(batch)
            else:
                evaluated += evaluate([batch])
    print("evaluated", evaluated)


def costly():
    """Ranges at such a rate that probing them would slow the job."""
    plain()
    end = time.monotonic() + 7
    while time.monotonic() < end:
        with torch.profiler.record_function("tiny"):
            pass


if __name__ == "__main__":
    torch.set_num_threads(1)
    globals()[sys.argv[1]]()
    print("progress", STEPS)
