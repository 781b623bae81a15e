"""Simulates a loop that a DataLoader's workers feed, and writes its capture in text form.

There are enough CPUs for all. The simulation is a recurrence over whole batches, and shares nothing
with the replay, so a job with other options gives the true answer to a question about this one.
"""

from dataclasses import dataclass

from harness import MS

PREFETCH = 2
WORKER_LOOP = "_worker_loop (<lib>/torch/utils/data/_utils/worker.py:1)"
FETCH = (
    f"__getitem__ (/job/data.py:30);fetch (<lib>/torch/utils/data/_utils/fetch.py:1);{WORKER_LOOP}"
)
IDLE = f'python="get (<lib>/multiprocessing/queues.py:1);{WORKER_LOOP}"'
FEED = 'python="_feed (<lib>/multiprocessing/queues.py:2)"'
MODEL = 'python="train_step (/job/train.py:10)"'
# For each cause: the fields of a wait's records, and the line that it is on.
WORK = {
    "network": ('syscall="recvfrom" resource="10.0.0.7:443"', "fetch_object (/job/data.py:22)"),
    "storage": ('syscall="read" resource="/data/shard.tar"', "read_shard (/job/data.py:17)"),
    "sleep": ('syscall="clock_nanosleep"', "back_off (/job/data.py:14)"),
    "input_cpu": (None, "decode (/job/data.py:12)"),
}


@dataclass
class LoaderJob:
    batches: list  # each maps causes to milliseconds
    model_ms: float = 20
    workers: int = 1
    cpus: int = 64
    settings: str = "level=normal"

    def mean_ms(self):
        """The mean step after the first."""
        ends = self.simulate()
        return (ends[-1] - ends[0]) / (len(ends) - 1) / MS

    def write(self, path):
        end = self.simulate()[-1]
        lines = [
            "# stallplane capture 1",
            f'0 start {self.settings} scope=command pid=7 title="train.py" cpus={self.cpus}',
            f'0 thread tid=7 pid=7 event=exec name="python" allowed_cpus={self.cpus}',
        ]
        for pid in range(100, 100 + 2 * self.workers, 2):
            lines += [
                f'1 thread tid={pid} pid={pid} event=fork parent_tid=7 name="pt_data_worker"',
                f'2 thread tid={pid + 1} pid={pid} event=fork parent_tid={pid} name="feeder"',
            ]
        lines += (f"{time} {line}" for time, line in sorted(self.records, key=lambda r: r[0]))
        path.write_text("\n".join([*lines, f"{end + MS} stop job_ended=1\n"]))
        return path

    def simulate(self):
        """Fills self.records, and returns the time at which each step ends."""
        self.records, taken, ends = [], [], []
        now = start = 10 * MS
        free = [start] * self.workers
        for number, batch in enumerate(self.batches):
            worker, ahead = number % self.workers, number - PREFETCH * self.workers
            pid, asked = 100 + 2 * worker, taken[ahead] if ahead >= 0 else start
            free[worker] = self.make_batch(pid, free[worker], asked, batch)
            taken.append(max(now, free[worker]) + 1)
            now = self.step(number + 1, now, taken[-1], pid + 1)
            ends.append(now)
        for worker, since in enumerate(free):
            self.idle(100 + 2 * worker, since, now)
            self.wait(101 + 2 * worker, since, now, 'syscall="futex"', FEED)
        return ends

    def run(self, tid, start, end, python):
        times = [*range(start + 1, end - 1, 10 * MS), end - 1]
        self.records += [(time, f"stack tid={tid} {python}") for time in times]
        self.records.append((end, f"cycle tid={tid} running_ns={end - start}"))

    def wait(self, tid, start, end, call, python, waker=None):
        woken = f"wake_context=task waker_tid={waker}" if waker else ""
        self.records += [
            (end, f"cycle tid={tid} blocked_ns={end - start} {call} {woken}"),
            (end, f"stack tid={tid} trigger=syscall duration_ns={end - start} {call} {python}"),
        ]

    def idle(self, pid, start, end):
        if end > start:
            self.wait(pid, start, end, 'syscall="poll" resource="pipe:[4]"', IDLE, waker=7)

    def make_batch(self, pid, free, asked, batch):
        self.idle(pid, free, asked)
        now = max(free, asked)
        for cause, ms in batch.items():
            call, line = WORK[cause]
            start, now = now, now + int(ms * MS)
            if call:
                self.wait(pid, start, now, call, f'python="{line};{FETCH}"')
            else:
                self.run(pid, start, now, f'python="{line};{FETCH}"')
        semaphore = 'syscall="futex" resource="semaphore:[0x10]"'
        self.wait(pid + 1, free, now, semaphore, FEED, waker=pid)
        return now

    def step(self, number, start, taken, feeder):
        end = taken + int(self.model_ms * MS)
        kinds = f"step_begin value={number}", "input_begin", "input_end", "step_end"
        for time, kind in zip((start, start, taken, end), kinds, strict=True):
            self.records.append((time, f"mark tid=7 pid=7 source=api kind={kind}"))
        pipe = 'syscall="poll" resource="pipe:[5]" wake_context=task'
        self.records.append(
            (taken, f"cycle tid=7 blocked_ns={taken - start} {pipe} waker_tid={feeder}")
        )
        self.run(7, taken, end, MODEL)
        return end
