"""Simulates a job with tensor, pipeline and data parallelism, and writes each host's capture.

The layout is Megatron's: tensor ranks are neighbours, and the stages run the 1F1B schedule. Each
rank has one stream. Its CPU runs ahead of its GPU, and waits for the GPU once a step. The job has
no marks of its own, so steps come from PyTorch's. Every host's clock has a different offset.
"""

import collections
import random
from dataclasses import dataclass

US, MS, SECOND = 1000, 1_000_000, 1_000_000_000
MIB = 1 << 20
FAULTS = "loader", "gc", "throttled", "link", "hang"
PER_HOST = 8
STEPS = 8
FORWARD_NS = 20 * MS  # of one micro-batch
NVLINK, NETWORK = 300.0, 40.0  # bus bandwidths, in bytes a nanosecond
CLOCK_MHZ = 1900
HANG_NS = 60 * SECOND

MAIN = "train_step (/job/train.py:80);main (/job/train.py:120)"
FETCH = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
READING = 'syscall="read" resource="/nfs/shards/0042.bin"'
KERNELS = {
    "all_reduce": "ncclDevKernel_AllReduce_Sum_bf16_RING_LL",
    "all_to_all": "ncclDevKernel_SendRecv",
    "messages": "ncclDevKernel_SendRecv",
}


@dataclass(frozen=True)
class Layout:
    tensor: int
    pipeline: int
    data: int
    experts: int  # data-parallel ranks that exchange tokens; 1 for a dense model
    micro_batches: int

    @property
    def ranks(self):
        return self.tensor * self.pipeline * self.data

    @staticmethod
    def at_random(ranks, rng):
        while True:
            tensor, pipeline = rng.choice([2, 4, 8]), rng.choice([2, 4, 8])
            data = ranks // tensor // pipeline
            if data >= 4:
                experts = rng.choice([1, 1, 4])
                return Layout(tensor, pipeline, data, experts, max(pipeline, rng.choice([4, 8])))


class Exchange:
    """A transfer between ranks. It ends for all of them `transfer_ns` after the last one begins."""

    def __init__(self, parties, transfer_ns):
        self.parties, self.transfer_ns, self.starts = parties, transfer_ns, []

    def end(self):
        return max(self.starts) + self.transfer_ns if len(self.starts) == self.parties else None


class Job:
    def __init__(self, ranks, seed, fault=None):
        self.rng = rng = random.Random(seed)
        self.layout, self.fault = Layout.at_random(ranks, rng), fault
        self.exchanges = {}
        self.ranks = [Rank(self, number) for number in range(ranks)]
        able = [rank for rank in self.ranks if rank.has_loader or fault != "loader"]
        self.culprit = rng.choice(able) if fault else None
        # A slow loader or a garbage collection costs 40 to 80% of a healthy step.
        turns = self.layout.micro_batches + self.layout.pipeline - 1
        self.delay_ns = int(3 * FORWARD_NS * turns * rng.uniform(0.4, 0.8))
        self.hang_at = rng.randint(STEPS - 2, STEPS), rng.randrange(self.layout.micro_batches)
        if fault == "throttled":
            self.culprit.clock_mhz = int(CLOCK_MHZ * rng.uniform(0.45, 0.65))
        if fault == "link":
            self.culprit.network = NETWORK / rng.uniform(5, 16)

    def exchange(self, key, members, bus_bytes):
        if key not in self.exchanges:
            ranks = [self.ranks[number] for number in members]
            is_local = len({rank.host for rank in ranks}) == 1
            rate = NVLINK if is_local else min(rank.network for rank in ranks)
            transfer_ns = 20 * US + int(bus_bytes / rate * self.rng.uniform(1, 1.15))
            self.exchanges[key] = Exchange(len(members), transfer_ns)
        return self.exchanges[key]

    def write(self, directory):
        for step in range(1, STEPS + 1):
            for rank in self.ranks:
                rank.launch_step(step)
            while sum(rank.run_gpu() for rank in self.ranks):
                pass
            for rank in self.ranks:
                rank.end_step()
            if any(rank.is_stuck for rank in self.ranks):
                break
            self.exchanges.clear()
        end = max(rank.now for rank in self.ranks) + (HANG_NS if self.fault == "hang" else 100 * MS)
        directory.mkdir(parents=True, exist_ok=True)
        for first in range(0, len(self.ranks), PER_HOST):
            self.write_host(directory, self.ranks[first : first + PER_HOST], end)

    def write_host(self, directory, ranks, end):
        host, skew = f"gpu{ranks[0].host}", self.rng.randrange(100_000 * SECOND)
        records = [
            (0, f'start level=normal scope=command host="{host}" title="train.py"'),
            (0, 'thread tid=5 pid=5 event=fork name="torchrun"'),
        ]
        for rank in ranks:
            rank.finish(end)
            records += rank.records
        records.append((end, f"stop job_ended={int(self.fault != 'hang')}"))
        records.sort(key=lambda record: record[0])
        lines = "".join(f"{time + skew} {line}\n" for time, line in records)
        (directory / f"{host}.stallplane").write_text("# stallplane capture 1\n" + lines)


@dataclass
class Operation:
    correlation: int
    launch_ns: int
    name: str
    duration_ns: int
    exchanges: list
    start_ns: int = 0


class Rank:
    def __init__(self, job, number):
        layout, self.job, self.number, self.rng = job.layout, job, number, job.rng
        self.host, self.device = divmod(number, PER_HOST)
        self.stage = number // (layout.tensor * layout.data)
        self.is_last = self.stage == layout.pipeline - 1
        self.has_loader = number % layout.tensor == 0 and (self.stage == 0 or self.is_last)
        self.clock_mhz = int(CLOCK_MHZ * self.rng.uniform(0.97, 1.03))
        self.network = NETWORK * self.rng.uniform(0.9, 1.1)
        self.pid = 100 + self.device
        self.ids = f"tid={self.pid} pid={self.pid}"
        self.uuid = f"GPU-{number:08x}"
        self.now = self.ran_until = SECOND + self.rng.randrange(500 * MS)
        self.gpu_free = self.launches = 0
        self.queue, self.sequences = collections.deque(), collections.Counter()
        self.is_stuck = self.is_asleep = False
        self.records = [
            (1, f'thread {self.ids} event=fork parent_tid=5 name="python"'),
            (2, f'rank pid={self.pid} rank={number} world_size={layout.ranks} job="a1"'),
            (3, f"gpu_status pid={self.pid} state=tracing"),
            (4, f'gpu_device pid={self.pid} device={self.device} name="H100" uuid="{self.uuid}"'),
        ]

    def add(self, line, time=None):
        self.records.append((time or self.now, line))

    def mark(self, kind, name=""):
        self.add(f'mark {self.ids} source=pytorch kind={kind} name="{name}"')

    def has(self, fault):
        return self.job.fault == fault and self.job.culprit is self

    def group(self, stride, size):
        """Returns the members of this rank's group, and the group's communicator id."""
        first = self.number - self.number // stride % size * stride
        return range(first, first + stride * size, stride), 1 + first + (stride << 20 | size << 40)

    def launch(self, name, duration_ns=0, exchanges=()):
        self.launches += 1
        self.queue.append(Operation(self.launches, self.now + 5 * US, name, duration_ns, exchanges))
        self.now += 10 * US
        call = f'correlation={self.launches} duration_ns=8000 name="cudaLaunchKernel"'
        self.add(f"gpu_call {self.ids} {call}")
        self.now += 40 * US

    def call_nccl(self, kind, size, group, peer=0):
        members, communicator = group
        key = communicator, peer, kind if kind in ("send", "receive") else None
        self.sequences[key] += 1
        self.add(
            f"collective {self.ids} kind={kind} bytes={size} communicator={communicator} "
            f"sequence={self.sequences[key]} ranks={len(members)} "
            f"rank={members.index(self.number)} peer={peer}"
        )
        self.now += US
        return communicator, self.sequences[key]

    def collective(self, kind, size, group):
        count = len(group[0])
        bus_bytes = size * (count - 1) * (2 / count if kind == "all_reduce" else 1)
        exchange = self.job.exchange(self.call_nccl(kind, size, group), group[0], bus_bytes)
        self.launch(KERNELS[kind], exchanges=[exchange])

    def messages(self, direction, *kinds):
        layout, exchanges = self.job.layout, []
        group, peer = (
            self.group(layout.tensor * layout.data, layout.pipeline),
            self.stage + direction,
        )
        if not 0 <= peer < layout.pipeline:
            return
        for kind in kinds:
            pair = (self.number, group[0][peer])[:: 1 if kind == "send" else -1]
            key = self.call_nccl(kind, 16 * MIB, group, peer), pair
            exchanges.append(self.job.exchange(key, pair, 16 * MIB))
        self.launch(KERNELS["messages"], exchanges=exchanges)

    def compute(self, name, duration_ns):
        speed = self.clock_mhz / CLOCK_MHZ * self.rng.uniform(0.97, 1.03)
        self.launch(name, int(duration_ns / speed))

    def run_layers(self, name, duration_ns):
        """Launches a pass over the layers. The last stage also has the output layer."""
        layout = self.job.layout
        self.compute(name, duration_ns * (1.15 if self.is_last else 1))
        self.collective("all_reduce", 64 * MIB, self.group(1, layout.tensor))
        if layout.experts > 1:
            self.collective("all_to_all", 8 * MIB, self.group(layout.tensor, layout.experts))

    def end_running(self):
        self.add(f"cycle tid={self.pid} running_ns={self.now - self.ran_until}")
        self.ran_until = self.now

    def run_python(self, length_ns, what):
        for offset in range(US, length_ns, 20 * MS):
            self.add(f"stack tid={self.pid} {what}", self.now + offset)
        self.add(f"stack tid={self.pid} {what}", self.now + length_ns - US)
        self.now += length_ns

    def read(self, length_ns, trigger="syscall", flags=0):
        self.end_running()
        self.now = self.ran_until = self.now + length_ns
        self.add(f"cycle tid={self.pid} blocked_ns={length_ns} flags={flags} {READING}")
        self.add(
            f"stack tid={self.pid} trigger={trigger} duration_ns={length_ns} {READING} "
            f'python="read_shard (/job/data.py:22);{MAIN}"'
        )

    def forward(self, step, batch):
        if self.has("hang") and (step, batch) == self.job.hang_at:
            raise TimeoutError
        if self.has_loader:
            self.mark("push", FETCH)
            is_slow = self.has("loader") and batch == 0
            self.read(self.job.delay_ns if is_slow else self.rng.randrange(100 * US, 600 * US))
            self.mark("pop")
        self.run_layers("forward_gemm", FORWARD_NS)

    def backward(self):
        self.mark("backward")
        self.run_layers("backward_gemm", 2 * FORWARD_NS)

    def run_pipeline(self, step):
        batches = self.job.layout.micro_batches
        ahead = self.job.layout.pipeline - self.stage - 1
        for batch in range(ahead):
            self.messages(-1, "receive")
            self.forward(step, batch)
            self.messages(1, "send")
        self.messages(-1, "receive")
        for batch in range(ahead, batches):
            self.forward(step, batch)
            self.messages(1, "send", "receive")
            self.backward()
            self.messages(-1, "send", *["receive"] * (batch < batches - 1))
        for _ in range(ahead):
            self.messages(1, "receive")
            self.backward()
            self.messages(-1, "send")

    def launch_step(self, step):
        layout = self.job.layout
        try:
            self.run_pipeline(step)
        except TimeoutError:
            self.is_asleep = True
            return
        self.collective("all_reduce", 256 * MIB, self.group(layout.tensor, layout.data))
        self.collective("all_reduce", 4, self.group(1, layout.ranks))  # the gradients' norm
        self.mark("push", "Optimizer.step#AdamW.step")
        self.compute("adam_update", 5 * MS)
        self.mark("pop")

    def run_gpu(self):
        """Runs queued work until it must wait for another rank. Returns whether any work began."""
        has_moved = False
        while self.queue:
            op = self.queue[0]
            if not op.start_ns:
                op.start_ns, has_moved = max(op.launch_ns + 5 * US, self.gpu_free + US), True
                for exchange in op.exchanges:
                    exchange.starts.append(op.start_ns)
            ends = [exchange.end() for exchange in op.exchanges]
            if None in ends:
                break
            self.gpu_free = max([op.start_ns + op.duration_ns, *ends]) + self.rng.randrange(2000)
            self.add(
                f"gpu_op pid={self.pid} correlation={op.correlation} device={self.device} "
                f'duration_ns={self.gpu_free - op.start_ns} name="{op.name}"',
                self.gpu_free,
            )
            self.queue.popleft()
        return has_moved

    def wait_for_gpu(self, until_ns):
        length_ns = until_ns - self.now
        for offset in US, length_ns - US:
            self.add(f'stack tid={self.pid} python="{MAIN}"', self.now + offset)
        self.now = until_ns
        return length_ns

    def end_step(self):
        self.is_stuck = self.is_asleep or bool(self.queue)
        if self.is_stuck:
            return
        length_ns = self.wait_for_gpu(max(self.now, self.gpu_free) + 10 * US)
        self.add(
            f'gpu_call {self.ids} kind=wait duration_ns={length_ns} name="cudaStreamSynchronize"'
        )
        # Every rank has a short garbage collection now and then.
        if self.has("gc") or self.rng.random() < 0.1:
            self.run_python(
                self.job.delay_ns if self.has("gc") else self.rng.randrange(MS, 5 * MS),
                f'flags=2 generations=3 python="tidy (/job/train.py:40);{MAIN}"',
            )
        self.end_running()

    def finish(self, end):
        busy_until = self.gpu_free
        for op in self.queue:
            pending = f'correlation={op.correlation} device={self.device} name="{op.name}"'
            self.add(f"gpu_pending pid={self.pid} {pending}", end - HANG_NS + 6 * SECOND)
        if self.is_asleep:
            self.read(end - self.now, "asleep", flags=1)
        elif self.is_stuck:
            self.wait_for_gpu(end)
            self.end_running()
        else:
            self.add(f"gpu_status pid={self.pid} state=finished", end - US)
        is_hot = self.has("throttled")
        for time in range(2 * SECOND, busy_until, SECOND):
            self.add(
                f'gpu_health uuid="{self.uuid}" index={self.device} known=63 max_clock_mhz=1980 '
                f"clock_mhz={self.clock_mhz} throttles={2 if is_hot else 1} busy_percent=100 "
                f'temperature_c={90 if is_hot else 65} pids="{self.pid}"',
                time,
            )
