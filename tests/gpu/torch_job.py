"""torch_job.py CASE: a small training run, healthy or with one planted cause.

It uses the GPU if PyTorch has one, and else the CPU. It answers the runner in lines of "KEY VALUE".
"""

import contextlib
import os
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

STEPS = 30
FEATURES = 64
PROFILED = range(15, 20)
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
# On a GPU, a step's products must outlast its launches many times over.
ROWS, WIDTH = (2048, 4096) if ON_GPU else (16, 32)
SLOW_BATCH_S = 0.3 if ON_GPU else 0.05


def say(key, value):
    print(key, value, flush=True)


def span(name):
    """NVTX marks the steps, since that works without BPF. A CPU-only build has none."""
    return torch.cuda.nvtx.range(name) if torch.version.cuda else contextlib.nullcontext()


def synchronize():
    if ON_GPU:
        torch.cuda.synchronize()


def compute_on_host(duration_s):
    until = time.perf_counter() + duration_s
    while time.perf_counter() < until:
        pass


class Batches(Dataset):
    def __init__(self, delay_s):
        self.delay_s = delay_s
        self.batch = torch.randn(ROWS, FEATURES)

    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(self.delay_s)
        return self.batch.clone()


class Trainer:
    """The methods that are named for a case are its steps."""

    def __init__(self):
        layers = [torch.nn.Linear(FEATURES, WIDTH)]
        for _ in range(3):
            layers += [torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)]
        self.model = torch.nn.Sequential(*layers).to(DEVICE)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)
        self.small = torch.ones(256, device=DEVICE)
        self.square = torch.ones(WIDTH // 2, WIDTH // 2, device=DEVICE)
        self.pageable = torch.ones(WIDTH, WIDTH * 4)
        self.graph = None
        self.small.add_(1)  # loads the kernel, before it is captured
        if ON_GPU:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                for _ in range(5):
                    self.small.add_(1)

    def healthy(self, batch):
        self.model(batch.to(DEVICE, non_blocking=True)).square().mean().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.graph:
            self.graph.replay()

    loader = profiler = healthy

    def collective(self, batch):
        self.healthy(batch)
        # With one rank, NCCL launches a kernel for an average, and nothing for a sum.
        operation = torch.distributed.ReduceOp.AVG if ON_GPU else torch.distributed.ReduceOp.SUM
        torch.distributed.all_reduce(self.small, operation)

    def launch_bound(self, batch):
        for _ in range(1500):
            self.small.add_(1).sum()

    def gpu_sync(self, batch):
        """But for the item(), each product would hide the host's work that follows it."""
        for _ in range(30):
            (self.square @ self.square)[0, 0].item()
            compute_on_host(300e-6)

    def gpu_copy(self, batch):
        self.pageable.to(DEVICE).sum()


def join_group_of_one():
    os.environ["NCCL_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    backend = "nccl" if ON_GPU else "gloo"
    torch.distributed.init_process_group(
        backend, store=torch.distributed.HashStore(), rank=0, world_size=1
    )


def start_profiler():
    synchronize()
    time.sleep(0.6)  # the tracer flushes the earlier steps meanwhile
    kinds = torch.profiler.ProfilerActivity
    profiler = torch.profiler.profile(activities=[kinds.CPU] + [kinds.CUDA] * ON_GPU)
    profiler.start()
    return profiler


def stop_profiler(profiler):
    synchronize()
    profiler.stop()
    on_gpu = [event.device_type == torch.autograd.DeviceType.CUDA for event in profiler.events()]
    say("profiler_gpu_events", sum(on_gpu))


def train(case):
    if case == "collective":
        join_group_of_one()
    run_step = getattr(Trainer(), case)
    dataset = Batches(SLOW_BATCH_S if case == "loader" else 0)
    # Libraries load and kernels compile outside the steps.
    for _ in range(2):
        run_step(dataset.batch)
    # The workers are forked with CUDA running.
    options = {"num_workers": 2, "pin_memory": ON_GPU, "multiprocessing_context": "fork"}
    batches = iter(DataLoader(dataset, batch_size=None, **options))
    time.sleep(0.3)
    synchronize()

    profiler = None
    for step in range(STEPS):
        if case == "profiler" and step == PROFILED.start:
            profiler = start_profiler()
        if profiler and step == PROFILED.stop:
            stop_profiler(profiler)
        with span(f"step {step}"):
            with span("enumerate(DataLoader)#"):
                batch = next(batches)
            run_step(batch)
    synchronize()
    if case == "collective":
        torch.distributed.destroy_process_group()
    say("steps", STEPS)


if __name__ == "__main__":
    say("version", torch.__version__)
    say("on_gpu", int(ON_GPU))
    say("has_nvtx", int(bool(torch.version.cuda)))
    if sys.argv[1] != "describe":
        train(sys.argv[1])
