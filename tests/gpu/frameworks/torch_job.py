"""torch_job.py CASE: a small training run, healthy or with one planted cause.

It is written as a user would write it. Only with MARK_STEPS set does it add NVTX ranges, for a
tracer that has no probes. It uses the CPU if PyTorch has no GPU.
"""

import contextlib
import ctypes
import os
import signal
import statistics
import sys
import threading
import time

import torch
import torch.distributed as dist
from protocol import await_turn, say
from torch import nn
from torch.utils.data import DataLoader, Dataset

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
# On an H100 a step's kernels take about 20 ms, and launching them takes under 2.
BATCH, CHANNELS, SIDE = (128, 256, 64) if ON_GPU else (2, 4, 8)
LARGE_BYTES = 1 << (30 if ON_GPU else 20)
RANK = int(os.environ.get("RANK", 0))


def span(name):
    is_wanted = os.environ.get("MARK_STEPS") and torch.version.cuda
    return torch.cuda.nvtx.range(name) if is_wanted else contextlib.nullcontext()


def synchronize():
    if ON_GPU:
        torch.cuda.synchronize()


def compute_on_host(duration_s):
    until = time.perf_counter() + duration_s
    while time.perf_counter() < until:
        pass


class Images(Dataset):
    def __init__(self, batches, delay_s):
        self.batches, self.delay_s = batches, delay_s
        self.batch = torch.randint(255, (BATCH, 3, SIDE, SIDE), dtype=torch.uint8)

    def __len__(self):
        return self.batches

    def __getitem__(self, index):
        if self.delay_s:
            time.sleep(self.delay_s)
        return self.batch.clone()


class Healthy:
    steps = 60
    workers = 2
    delay_s = 0

    def __init__(self):
        self.model = self.build().to(DEVICE)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-6)

    def build(self):
        layers = [nn.Conv2d(3, CHANNELS, 3, padding=1)]
        for _ in range(2):
            layers += [nn.ReLU(), nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(CHANNELS, 8))

    def train_on(self, images):
        self.optimizer.zero_grad()
        loss = self.model(images.float() / 255).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss

    def step(self, number, batch):
        self.train_on(batch.to(DEVICE, non_blocking=True))

    def batches(self):
        options = {"multiprocessing_context": "fork"} if self.workers else {}
        dataset = Images(self.steps, self.delay_s)
        return DataLoader(dataset, None, num_workers=self.workers, pin_memory=ON_GPU, **options)

    def run(self):
        batches = iter(self.batches())
        for number in range(self.steps):
            with span(f"step {number}"):
                with span("enumerate(DataLoader)#"):
                    batch = next(batches)
                self.step(number, batch)
        synchronize()
        say("steps", self.steps)


class SlowLoader(Healthy):
    steps = 30
    delay_s = 0.15


class HiddenLoader(Healthy):
    """The loop waits for each batch, while the GPU still works on the last."""

    workers = 0
    delay_s = 0.006

    def step(self, number, batch):
        self.train_on(batch.clone().to(DEVICE))


class LaunchBound(Healthy):
    steps = 30

    def build(self):
        layers = [nn.AdaptiveAvgPool2d(2), nn.Flatten()]
        for _ in range(100):
            layers += [nn.Linear(12, 12), nn.Tanh()]
        return nn.Sequential(*layers)


class Sync(Healthy):
    """Without the item(), the GPU's work would hide the host work that follows it."""

    def step(self, number, batch):
        self.train_on(batch.to(DEVICE, non_blocking=True)).item()
        compute_on_host(0.012)


class PageableCopy(Healthy):
    steps = 30

    def __init__(self):
        super().__init__()
        self.table = torch.ones(LARGE_BYTES // 4, dtype=torch.uint8)

    def step(self, number, batch):
        self.table.to(DEVICE, non_blocking=True)
        super().step(number, batch)


class PinnedCopy(PageableCopy):
    def __init__(self):
        super().__init__()
        self.table = torch.ones(LARGE_BYTES, dtype=torch.uint8, pin_memory=ON_GPU)


class BlockingCopy(Healthy):
    """The batch is pinned, but the loop waits for its upload, and so for the whole last step."""

    def step(self, number, batch):
        images = batch.to(DEVICE)
        compute_on_host(0.012)
        self.train_on(images)


class AllocatorRetries(Healthy):
    """Each stream caches its own block, and only one fits, so the allocator must retry."""

    steps = 30

    def __init__(self):
        super().__init__()
        self.streams = [torch.cuda.Stream() for _ in range(2 * ON_GPU)]
        self.block_bytes = torch.cuda.mem_get_info()[0] * 3 // 5 if ON_GPU else 0

    def step(self, number, batch):
        for stream in self.streams:
            with torch.cuda.stream(stream):
                torch.empty(self.block_bytes, dtype=torch.uint8, device=DEVICE)
        super().step(number, batch)


class Compiled(Healthy):
    steps = 120
    mode = "default"

    def __init__(self):
        super().__init__()
        if ON_GPU:
            self.model = torch.compile(self.model, mode=self.mode)


class CompiledGraphs(Compiled):
    mode = "reduce-overhead"


class WholeGraph(SlowLoader):
    """Three plain steps, a capture of over a second, and then replays that wait for input."""

    graph = None

    def step(self, number, batch):
        if number == 3 and ON_GPU:
            self.images, self.graph = batch.to(DEVICE), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                time.sleep(1.2)
                self.train_on(self.images)
        if self.graph:
            self.images.copy_(batch, non_blocking=True)
            self.graph.replay()
        else:
            super().step(number, batch)

    def run(self):
        with torch.cuda.stream(torch.cuda.Stream()) if ON_GPU else contextlib.nullcontext():
            super().run()


def start_profiler(*kinds):
    activities = [getattr(torch.profiler.ProfilerActivity, kind) for kind in kinds]
    profiler = torch.profiler.profile(activities=activities)
    profiler.start()
    return profiler


class Profiled(Healthy):
    """The job's own torch.profiler records steps 30 to 34."""

    def step(self, number, batch):
        if number in (30, 35):
            synchronize()
        if number == 30:
            self.profiler = start_profiler("CPU", *["CUDA"] * ON_GPU)
        if number == 35:
            self.profiler.stop()
            on_gpu = [event for event in self.profiler.events() if event.device_type.name == "CUDA"]
            kernels = [event for event in on_gpu if not event.is_user_annotation]
            say("profiler_kernels", len(kernels))
            say("profiler_kernel_us", round(sum(event.device_time for event in kernels)))
        super().step(number, batch)


class Endless(Healthy):
    """A kernel outlasts the job, which is aborted as NCCL's watchdog would abort it."""

    def step(self, number, batch):
        super().step(number, batch)
        if number == 40:
            threading.Timer(8, os.kill, (os.getpid(), signal.SIGABRT)).start()
            torch.cuda._sleep(40_000_000_000)
            self.train_on(batch.to(DEVICE, non_blocking=True)).item()


class Timed:
    """Runs for SECONDS."""

    steps = 1 << 30

    def run(self):
        until = time.monotonic() + float(os.environ["SECONDS"])
        for number, batch in enumerate(self.batches()):
            with span(f"step {number}"):
                self.step(number, batch)
            if number == 10:
                say("warm", 1)
            if time.monotonic() > until:
                break
        synchronize()
        say("steps", number + 1)


class Attached(Timed, HiddenLoader):
    pass


class Long(Timed, LaunchBound):
    def build(self):
        return nn.Sequential(nn.Conv2d(3, 3, 3), super().build())


class Ranks(Healthy):
    """Data parallel, with one message each way as well."""

    steps = 30

    def __init__(self):
        backend = "nccl" if ON_GPU else "gloo"
        dist.init_process_group(
            backend,
            init_method=f"file://{os.environ['STORE']}",
            rank=RANK,
            world_size=int(os.environ["WORLD_SIZE"]),
        )
        super().__init__()
        self.model = nn.parallel.DistributedDataParallel(self.model)
        self.message = torch.ones(1 << 16, device=DEVICE)

    def step(self, number, batch):
        super().step(number, batch)
        if RANK == 0:
            dist.send(self.message, 1)
        else:
            dist.recv(self.message, 0)

    def run(self):
        super().run()
        dist.destroy_process_group()


class LateRank(Ranks):
    delay_s = 0.3 * (RANK == 1)


class AbsentRank(Ranks):
    def step(self, number, batch):
        if number == 20:
            threading.Timer(8, os.kill, (os.getpid(), signal.SIGKILL)).start()
        if number == 20 and RANK == 1:
            time.sleep(60)
        super().step(number, batch)
        synchronize()


class Overhead:
    """One process times the same steps untraced, recorded, afterwards and under torch.profiler."""

    def measure(self, phase):
        for name, job in self.jobs.items():
            times = []
            for number in range(50):
                began = time.perf_counter()
                job.step(number, self.batch)
                synchronize()
                times.append(time.perf_counter() - began)
            say(f"{name}_{phase}_us", round(statistics.median(times[10:]) * 1e6))

    def run(self):
        self.jobs = {"gpu_bound": Healthy(), "launch_bound": LaunchBound()}
        self.batch = Images(1, 0)[0].to(DEVICE)
        tracer = ctypes.CDLL(os.environ["LIBRARY"])
        self.measure("warming")
        self.measure("untraced")
        say("started", tracer.stallplane_start(os.environ["LOGDIR"].encode(), None))
        self.measure("recorded")
        tracer.stallplane_stop(True)
        self.measure("afterwards")
        self.profiler = start_profiler("CPU", *["CUDA"] * ON_GPU)
        self.measure("profiler")
        say("steps", 0)
        os._exit(0)  # the profile would take long to gather, and is not wanted


if __name__ == "__main__":
    say("version", torch.__version__)
    say("on_gpu", int(ON_GPU))
    await_turn()
    if sys.argv[1] != "describe":
        globals()[sys.argv[1]]().run()
