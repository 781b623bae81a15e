"""How much slower a PyTorch job's steps are while it is traced, beside torch.profiler and py-spy.

One job runs throughout. Each tracer is attached for a block, and wholly gone for the next. A block
is compared with the two around it, which takes out the machine's drift. Blocks in which nothing is
attached show the noise that remains.
"""

import bisect
import contextlib
import json
import pathlib
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from measuring import HERE, WORKLOADS, install_peers, traced_report_on, words

# Longer than the collector's period, so that each block includes one of its ticks.
BLOCK_S = 1.05
# The kernel frees a tracer's probes after it has gone, which must not slow an untraced block.
SETTLING_S = 0.4
TARGETS = {"normal": 0.01, "light": 0.003}
# Blocks for each of our levels and the control, then for each peer. A waiting job is steadier.
JOBS = {"torch_healthy.py": (30, 6), "torch_http_store.py": (12, 6)}
# The share of blocks dropped at each end, since other work on the machine makes outliers both ways.
TRIMMED = 0.1


def expect(stream, text: str) -> None:
    said = ""
    while text not in said:
        line = stream.readline()
        if not line:
            sys.exit(f"expected {text!r}, but the program ended with: {said}")
        said += line


@contextlib.contextmanager
def attached(*command: object, ready: str) -> Iterator[None]:
    with subprocess.Popen(
        words(*command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as tracer:
        try:
            expect(tracer.stdout, ready)
            yield
        finally:
            tracer.send_signal(signal.SIGINT)
            said = tracer.communicate()[0]
    if tracer.returncode:
        sys.exit(f"{command[0]} failed: {said}")


@contextlib.contextmanager
def tracing(
    tracer: str, build: pathlib.Path, peers: pathlib.Path, job: subprocess.Popen, out: str
) -> Iterator[None]:
    if tracer == "nothing":
        yield
    elif tracer == "torch.profiler":
        job.send_signal(signal.SIGUSR1)
        expect(job.stdout, "switched")
        yield
        job.send_signal(signal.SIGUSR1)
        expect(job.stdout, "switched")
    elif tracer == "py-spy":
        spy = peers / "py-spy", "record", "--subprocesses", "-o", out
        with attached(*spy, "--pid", job.pid, ready="Sampling"):
            yield
    else:
        record = build / "stallplane", "record", "--level", tracer, "-o", out
        with attached(*record, "--pid", job.pid, ready="Ctrl-C"):
            yield


def check_recording(build: pathlib.Path, logdir: str) -> None:
    if [loop["source"] for loop in traced_report_on(build, logdir)["loops"]] != ["pytorch"]:
        sys.exit("the job's steps were not recorded, and so it cost less than it should")


def wait_for_block() -> tuple[int, int]:
    time.sleep(SETTLING_S)
    start_ns = time.monotonic_ns()
    time.sleep(BLOCK_S)
    return start_ns, time.monotonic_ns()


def run_blocks(
    build: pathlib.Path, workload: str, order: list[str]
) -> tuple[list[tuple[int, int]], list[int]]:
    """Returns the blocks, of which the odd ones were traced, and the times at which steps ended."""
    peers = install_peers()
    with (
        tempfile.NamedTemporaryFile("r") as truth,
        tempfile.TemporaryFile() as chatter,
        tempfile.TemporaryDirectory() as scratch,
    ):
        command = sys.executable, HERE / "endless_job.py", WORKLOADS / workload
        with subprocess.Popen(
            words(*command, "--truth", truth.name),
            stdout=subprocess.PIPE,
            stderr=chatter,
            text=True,
        ) as job:
            try:
                expect(job.stdout, "warm")
                blocks = [wait_for_block()]
                for i, tracer in enumerate(order):
                    with tracing(tracer, build, peers, job, f"{scratch}/{i}"):
                        blocks.append(wait_for_block())
                    blocks.append(wait_for_block())
            finally:
                job.terminate()
                job.communicate()
        for i, tracer in enumerate(order):
            if tracer in TARGETS:
                check_recording(build, f"{scratch}/{i}")
        return blocks, [step["end_ns"] for step in json.load(truth)["steps"]]


def mean_step_ns(block: tuple[int, int], ends_ns: list[int]) -> float:
    """Averages an even number of whole steps, since two workers deliver their batches in pairs."""
    first, end = (bisect.bisect(ends_ns, time_ns) for time_ns in block)
    count = (end - 1 - first) // 2 * 2
    if count <= 0:
        sys.exit("the job made too few steps in a block: is the machine busy?")
    return (ends_ns[first + count] - ends_ns[first]) / count


def trimmed_mean(values: list[float]) -> float:
    cut = round(TRIMMED * len(values))
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def interval(values: list[float]) -> tuple[float, float]:
    """The 95% bootstrap interval."""
    draw = random.Random(0)
    means = [trimmed_mean(draw.choices(values, k=len(values))) for _ in range(4000)]
    cuts = statistics.quantiles(means, n=40)
    return cuts[0], cuts[-1]


def conclusion(low: float, high: float, target: float) -> str:
    if low > target:
        return "MISSED"
    # Tracing cannot speed the job up, so an interval below zero has measured something else.
    return "met" if 0 <= high <= target else "inconclusive"


def print_job(build: pathlib.Path, workload: str, our_blocks: int, peer_blocks: int) -> bool:
    # The peers come last: torch.profiler leaves the job's heap changed.
    order = [*TARGETS, "nothing"] * our_blocks
    order += ["py-spy"] * peer_blocks + ["torch.profiler"] * peer_blocks
    blocks, ends_ns = run_blocks(build, workload, order)
    means = [mean_step_ns(block, ends_ns) for block in blocks]
    slowdowns: dict[str, list[float]] = {}
    for i, tracer in enumerate(order):
        before, traced, after = means[2 * i : 2 * i + 3]
        slowdowns.setdefault(tracer, []).append(2 * traced / (before + after) - 1)

    row = "{:15}{:>7}{:>9}{:>22}  {}".format
    none_missed = True
    print(f"\n{workload}: untraced, a step takes {statistics.median(means[::2]) / 1e6:.1f} ms")
    print(row("", "blocks", "slower", "95% interval", "target"))
    for tracer, values in slowdowns.items():
        (low, high), target, outcome = interval(values), TARGETS.get(tracer), ""
        if target:
            none_missed &= low <= target
            outcome = f"{target:.1%} {conclusion(low, high, target)}"
        slower = f"{trimmed_mean(values):+.2%}"
        print(row(tracer, len(values), slower, f"{low:+.2%} to {high:+.2%}", outcome))
    return none_missed


def print_slowdown(build: pathlib.Path) -> bool:
    return all([print_job(build, workload, *blocks) for workload, blocks in JOBS.items()])
