"""Verdicts on whole simulated GPU jobs. One step's causes are in causes/gpu_*.txt."""

import pytest

from harness import MS, SANITIZED, UNSANITIZED, report_of, run

US = 1000
FETCH = 'name="enumerate(DataLoader)#Iter.__next__"'


class Job:
    """An unmarked PyTorch process with one stream."""

    def __init__(self, is_traced=True):
        self.now = self.ran_until = self.gpu_free = 10 * MS
        self.calls, self.lines = 0, ["# stallplane capture 1", "0 start level=normal"]
        state = "tracing" if is_traced else 'unavailable detail="it was attached to"'
        self.lines += [
            "0 thread tid=7 pid=7",
            "0 thread tid=8 pid=7",
            f"1 gpu_status pid=7 state={state}",
        ]

    def add(self, line, time=None):
        self.lines.append(f"{time or self.now} {line}")

    def mark(self, kind, fields="", tid=7):
        self.add(f"mark tid={tid} pid=7 source=pytorch kind={kind} {fields}")
        self.now += US

    def range(self, name, length_ns):
        self.mark("push", name)
        self.now += length_ns
        self.mark("pop")

    def launch(self, length_ns, call="cudaLaunchKernel", name="gemm"):
        self.calls, self.now = self.calls + 1, self.now + 5 * US
        self.add(f'gpu_call tid=7 pid=7 correlation={self.calls} name="{call}"')
        if length_ns:
            self.gpu_free = max(self.gpu_free, self.now) + length_ns
            fields = f'correlation={self.calls} duration_ns={length_ns} name="{name}"'
            self.add(f"gpu_op pid=7 {fields}", self.gpu_free)

    def sync(self):
        length_ns = max(self.gpu_free - self.now, 0)
        self.now += length_ns
        self.add(
            f'gpu_call tid=7 pid=7 kind=wait duration_ns={length_ns} name="cudaStreamSynchronize"'
        )

    def end_step(self, optimizes=True):
        if optimizes:
            self.range('name="Optimizer.step#SGD.step"', 10 * US)
        self.add(f"cycle tid=7 running_ns={self.now - self.ran_until}")
        self.ran_until = self.now

    def train(self, fetch_ns=10 * US, kernel_ns=20 * MS, name="gemm"):
        self.range(FETCH, fetch_ns)
        self.launch(kernel_ns, name=name)
        self.mark("backward")
        self.sync()
        self.end_step()

    def write(self, directory):
        path, end = directory / "job.txt", max(self.now, self.gpu_free)
        ticks = [f"{second}s tick" for second in range(1, end // (1000 * MS) + 2)]
        path.write_text("\n".join([*self.lines, *ticks, f"{end + 2000 * MS} stop job_ended=1"]))
        return path


def screen(path, binary=SANITIZED):
    return " ".join(run(binary, "report", path).stdout.split())


def test_a_healthy_job_is_called_gpu_bound_with_its_top_kernels(tmp_path):
    job = Job()
    for _ in range(10):
        job.train()
    text = screen(job.write(tmp_path))
    assert "OK: " in text and "The job is GPU-bound." in text and "100% gemm, 10 x 20 ms" in text


def test_a_launch_with_no_gpu_record_does_not_drop_any_steps_gpu_figures(tmp_path):
    """If the analysis waited for such a launch, more operations would arrive than it can keep."""
    job = Job()
    for _ in range(1100):
        job.range(FETCH, 10 * US)
        job.launch(0, "cudaMemsetAsync")
        for _ in range(1000):
            job.launch(20 * US)
        job.mark("backward")
        job.sync()
        job.end_step()
    text = screen(job.write(tmp_path), UNSANITIZED)
    assert "1,100 steps" in text and "GPU: busy for 100% of step time" in text
    assert "Warning" not in text and "compute" not in text


def test_steps_that_are_replayed_as_one_graph_are_found(tmp_path):
    job = Job()
    for _ in range(3):
        job.train()
    for _ in range(40):
        job.range(FETCH, 30 * MS)
        job.launch(10 * MS, "cudaGraphLaunch")
        job.sync()
        job.end_step(optimizes=False)
    report = report_of(job.write(tmp_path))
    assert [len(loop["steps"]) for loop in report["loops"]] == [43]
    assert report["findings"][0]["cause"] == "input_cpu"


@pytest.mark.parametrize(("last_slow", "verdict"), [(3, "ok"), (5, "ok"), (12, "slow")])
def test_early_steps_that_set_up_are_warm_up(tmp_path, last_slow, verdict):
    job = Job()
    for number in range(1, 41):
        job.range(FETCH, 10 * US)
        job.now += 5000 * MS * (number in (1, last_slow))
        job.launch(50 * MS)
        job.mark("backward")
        job.sync()
        job.end_step()
    assert report_of(job.write(tmp_path))["verdict"] == verdict


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("_ZN7deep_ep9internode8dispatchILb0EEEvPv", "communication"),
        ("void vllm::cross_device_reduce_1stage<__half, 2>()", "communication"),
        ("my_all_reduce_of_norms", None),
    ],
)
def test_other_libraries_collectives_are_known_by_their_kernels(tmp_path, name, cause):
    job = Job()
    for _ in range(10):
        job.train(name=name)
    findings = report_of(job.write(tmp_path))["findings"]
    assert [finding["cause"] for finding in findings] == [cause] * bool(cause)


def test_backward_passes_inside_a_backward_pass_make_no_loop(tmp_path):
    """Reentrant checkpointing calls backward again on autograd's thread, once for each block."""
    job = Job()
    for _ in range(20):
        job.launch(10 * MS)
        job.mark("backward")
        for _ in range(8):
            job.mark("backward", tid=8)
            job.launch(2 * MS)
            job.now += 2 * MS
            job.add("cycle tid=8 running_ns=2ms")
        job.sync()
        job.end_step()
    assert [len(loop["steps"]) for loop in report_of(job.write(tmp_path))["loops"]] == [20]


@pytest.mark.parametrize(
    ("busy_percent", "verdict", "words"),
    [
        (None, "unsure", "the GPU may be at work meanwhile"),
        (99, "unsure", "busy for 99% of the time, and so probably hides that"),
        (30, "slow", "input_cpu"),
    ],
)
def test_with_no_gpu_timeline_the_verdict_allows_that_the_gpu_may_hide_the_loader(
    tmp_path, busy_percent, verdict, words
):
    job = Job(is_traced=False)
    for _ in range(60):
        job.range(FETCH, 30 * MS)
        job.now += 20 * MS
        job.mark("backward")
        job.end_step()
    for second in range(1, 4) if busy_percent else ():
        job.add(
            f'gpu_health uuid="GPU-a" known=6 busy_percent={busy_percent} pids="7"', f"{second}s"
        )
    path = job.write(tmp_path)
    assert report_of(path)["verdict"] == verdict and words in screen(path)
