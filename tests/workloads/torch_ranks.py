"""Data-parallel training over gloo, under torchrun. Each phase is a case.

Importing PyTorch takes longer than training here, so one job goes through all the phases named.
"""

import argparse
import gc
import os
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

BATCH = 8
DELAY_S = 0.1


class Samples(Dataset):
    def __init__(self, steps, delay_s):
        self.steps, self.delay_s = steps, delay_s

    def __len__(self):
        return self.steps * BATCH

    def __getitem__(self, index):
        if self.delay_s:
            wait_for_sample(self.delay_s)
        return torch.ones(256)


def wait_for_sample(delay_s):
    time.sleep(delay_s)


def extra_work():
    until = time.thread_time() + DELAY_S
    while time.thread_time() < until:
        pass


def average_gradients(model):
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
    dist.barrier()


def train(phase, steps, plain, wrapped):
    is_last = dist.get_rank() == dist.get_world_size() - 1
    delay_s = DELAY_S / BATCH if is_last and phase.startswith("loader") else 0
    model = plain if phase.endswith("explicit") else wrapped
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    loader = DataLoader(Samples(steps, delay_s), batch_size=BATCH, num_workers=1)
    garbage = [[] for _ in range(500_000 if phase == "gc" else 0)]
    for step, batch in enumerate(loader):
        optimizer.zero_grad()
        if phase == "compute" and is_last:
            extra_work()
        if garbage and step % dist.get_world_size() == dist.get_rank():
            gc.collect()
        model(batch.repeat(48 if phase == "healthy" else 1, 1)).sum().backward()
        if model is plain:
            average_gradients(model)
        optimizer.step()


def make_model():
    sizes = (256, 768), (768, 768), (768, 8)
    return torch.nn.Sequential(*(torch.nn.Linear(*size) for size in sizes))


def run_rank(rank, args):
    torch.set_num_threads(1)
    if args.spawn:
        address = "tcp://127.0.0.1:29500"
        dist.init_process_group("gloo", address, rank=rank, world_size=args.spawn)
    else:
        dist.init_process_group("gloo")
    print(f"rank{dist.get_rank()} {os.getpid()}\n", end="", flush=True)
    plain, wrapped = make_model(), torch.nn.parallel.DistributedDataParallel(make_model())
    for phase in args.phases:
        train(phase, args.steps, plain, wrapped)
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "phases", nargs="+", choices=["healthy", "loader", "loader_explicit", "compute", "gc"]
    )
    parser.add_argument("--steps", type=int, default=20, help="in each phase")
    parser.add_argument("--spawn", type=int, help="start so many ranks, with no torchrun")
    args = parser.parse_args()
    if args.spawn:
        torch.multiprocessing.spawn(run_rank, (args,), args.spawn)
    else:
        run_rank(None, args)


if __name__ == "__main__":
    main()
