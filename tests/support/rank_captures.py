"""Simulates a synchronous data-parallel job, and writes each host's capture in text form."""

import random
from dataclasses import dataclass, field

from harness import MS

TRANSFER = 2 * MS
HOUR = 3_600_000 * MS
SITES = {
    "compute": 'python="forward (/job/train.py:10);main (/job/train.py:50)"',
    "extra": 'python="log_images (/job/train.py:30);main (/job/train.py:52)"',
    "gc": 'flags=2 generations=3 python="tidy (/job/train.py:40);main (/job/train.py:54)"',
}
WAITS = {
    "loader": ('syscall="recvfrom" resource="10.0.0.7:443"', "fetch_object (/job/data.py:22)"),
    "save": ('syscall="fsync" resource="/ckpt/last.pt"', "save (/job/train.py:44)"),
}


@dataclass
class Work:
    """A rank's work, in ms by kind: before a step's collective, after it, and between steps."""

    before: dict = field(default_factory=lambda: {"compute": 20})
    after: dict = field(default_factory=dict)
    between: dict = field(default_factory=dict)


@dataclass
class Job:
    work: object = lambda rank, step: Work()
    ranks: int = 2
    per_host: int = 1
    steps: int = 12
    name: str = "a1"
    prefix: str = "host"
    on_gpu: bool = False
    # If so, the steps are PyTorch's, numbered from the start of the recording.
    is_attached: bool = False
    is_recorded: object = lambda rank, step: True
    rank_record: object = lambda rank: rank
    jitter_ms: float = 0
    seed: int = 0

    def write(self, directory):
        """Writes a capture for each host, and returns their paths."""
        self.random = random.Random(self.seed)
        ranks = [SimulatedRank(self, rank) for rank in range(self.ranks)]
        for step in range(1, self.steps + 1):
            works = [self.work(rank.number, step) for rank in ranks]
            for rank, work in zip(ranks, works, strict=True):
                rank.begin(step, work)
            done = max(rank.now for rank in ranks) + TRANSFER
            for rank, work in zip(ranks, works, strict=True):
                rank.end(done, work)
        directory.mkdir(parents=True, exist_ok=True)
        return [
            self.write_host(directory, ranks[first : first + self.per_host])
            for first in range(0, self.ranks, self.per_host)
        ]

    def write_host(self, directory, ranks):
        number = ranks[0].number // self.per_host
        host, skew = f"{self.prefix}{number}", (number * 7919 % 13) * HOUR
        records = sorted((r for rank in ranks for r in rank.records), key=lambda r: r[0])
        start = records[0][0] - 100 * MS
        scope, event = ("process", "found") if self.is_attached else ("command", "fork")
        head = [
            f'start level=normal scope={scope} host="{host}" title="train.py" '
            f"realtime_ns={1_700_000_000_000 * MS - skew}",
            f'thread tid=5 pid=5 event={event} name="launcher"',
            f'loss counter="missed_switches" count={number}',
            *(line for rank in ranks for line in rank.opening_records(event)),
        ]
        records = [*((start, line) for line in head), *records]
        records.append((records[-1][0] + 100 * MS, "stop job_ended=1"))
        path = directory / f"{host}.stallplane"
        lines = (f"{time + skew} {line}\n" for time, line in records)
        path.write_text("# stallplane capture 1\n" + "".join(lines))
        return path


class SimulatedRank:
    def __init__(self, job, rank):
        self.job, self.number, self.now = job, rank, 200 * MS
        self.pid = 10 * (rank % job.per_host + 1)
        self.ids = f"tid={self.pid} pid={self.pid}"
        self.records, self.launches = [], 0

    def opening_records(self, event):
        pid, job, rank = self.pid, self.job, self.job.rank_record(self.number)
        yield f'thread {self.ids} event={event} parent_tid=5 name="python"'
        yield f'thread tid={pid + 1} pid={pid} event={event} name="pt_gloo_runloop"'
        if rank is not None:
            name = f'job="{job.name}"' if job.name else ""
            yield f"rank pid={pid} rank={rank} world_size={job.ranks} {name}"
        if job.on_gpu:
            yield f"gpu_status pid={pid} state=tracing"

    def add(self, line, time=None):
        if self.job.is_recorded(self.number, self.step):
            self.records.append((time or self.now, line))

    def mark(self, own, pytorchs):
        source, kind = ("pytorch", pytorchs) if self.job.is_attached else ("api", own)
        if kind:
            self.add(f"mark {self.ids} source={source} kind={kind}")

    def run_kernel(self, name, length):
        self.launches += 1
        ids = f"pid={self.pid} correlation={self.launches}"
        self.add(f'gpu_call tid={self.pid} {ids} name="cudaLaunchKernel"')
        self.now += length
        device = self.number % self.job.per_host
        self.add(f'gpu_op {ids} kind=kernel device={device} duration_ns={length} name="{name}"')
        self.add(f"cycle tid={self.pid} running_ns={length}")

    def do(self, work):
        for kind, length_ms in work.items():
            length = int((length_ms + self.job.random.random() * self.job.jitter_ms) * MS)
            if not length_ms:
                continue
            if kind == "compute" and self.job.on_gpu:
                self.run_kernel("gemm", length)
                continue
            self.now += length
            if kind == "preempted":
                self.add(f'cycle tid={self.pid} runnable_ns={length} rival="backup" rival_pid=99')
            elif kind in WAITS:
                call, frame = WAITS[kind]
                self.add(f"cycle tid={self.pid} blocked_ns={length} {call}")
                stack = f"stack tid={self.pid} trigger=syscall duration_ns={length} {call}"
                self.add(f'{stack} python="{frame}"')
            else:
                for time in self.now - length + 1, self.now - 1:
                    self.add(f"stack tid={self.pid} {SITES[kind]}", time)
                self.add(f"cycle tid={self.pid} running_ns={length}")

    def begin(self, step, work):
        self.step = step
        self.mark(f"step_begin value={step}", None)
        self.mark("input_begin", 'push value=1 name="enumerate(DataLoader)#Iter.__next__"')
        self.do({"loader": work.before.get("loader", 0)})
        self.mark("input_end", "pop")
        self.do({kind: ms for kind, ms in work.before.items() if kind != "loader"})
        self.mark(None, "backward")

    def end(self, done, work):
        wait = done - self.now
        if self.job.on_gpu:
            self.run_kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", wait)
        else:
            self.now = done
            waking = f"wake_context=task waker_tid={self.pid + 1}"
            self.add(f'cycle tid={self.pid} blocked_ns={wait} syscall="futex" {waking}')
        self.do(work.after)
        self.mark("step_end", None)
        self.do(work.between)
