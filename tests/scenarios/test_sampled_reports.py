"""Reports on simulated captures of the sampler: thin samples, and loops with gaps."""

import pytest

from harness import MS, STALLPLANE, report_of, run
from loop_captures import write_loop

HEADER = [
    "# stallplane capture 1",
    '0 start level=normal scope=command pid=7 host="h" title="train.py" sample_period_ns=10ms',
    '0 thread tid=7 pid=7 event=exec name="python"',
    "0 tick",
]
FETCH = "*batches (/job/data.py:5);main (/job/train.py:20)"
WORK = "train_step (/job/train.py:9);main (/job/train.py:21)"
COMPILE = "backend_compile (<lib>/jax/_src/compiler.py:1);main (/job/train.py:21)"


@pytest.mark.parametrize(
    ("steps", "sleep_ms", "verdict"),
    [
        (4, 0, "unsure"),  # 12 sweeps in the counted steps
        (4, 30, "unsure"),
        (26, 0, "ok"),  # 100 sweeps, for which two standard errors are 8%
        (26, 6, "unsure"),  # 15% is lost
        (26, 10, "unsure"),  # 25%
        (26, 20, "slow"),
        (101, 6, "ok"),  # 400 sweeps
        (101, 10, "slow"),
    ],
)
def test_a_thin_sample_gives_no_verdict_near_the_threshold(tmp_path, steps, sleep_ms, verdict):
    step = {"sleep": sleep_ms, "compute": 40 - sleep_ms}
    capture = write_loop(tmp_path / "run.txt", [step] * steps, sweep_ms=10)
    report = report_of(capture)
    assert report["recording"]["source"] == "sampled" and report["verdict"] == verdict
    assert bool(report["findings"]) == (verdict == "slow")
    assert ("too few for a verdict" in flat_text(capture)) == (verdict == "unsure")


def flat_text(capture):
    return " ".join(run(STALLPLANE, "report", capture).stdout.split())


def test_sampled_figures_are_marked_and_unseen_ones_are_null(tmp_path):
    capture = write_loop(tmp_path / "run.txt", [{"compute": 40}] * 100, sweep_ms=10)
    assert all(thread["syscalls"] is None for thread in report_of(capture)["threads"])
    text = flat_text(capture)
    assert "times by cause are sampled" in text and text.count("Probes would add") == 1


def write_samples(path, samples):
    """Writes a thread that always runs. Each sample is a stack, and whether main jumped back."""
    lines, now = list(HEADER), 0
    for python, has_jumped in samples:
        now += 10 * MS
        lap = f"lap={int(has_jumped)}"
        lines.append(f'{now} stack tid=7 trigger=cpu duration_ns=10ms python="{python}" {lap}')
        lines.append(f"{now} cycle tid=7 running_ns=10ms")
    lines += [f"{now} tick sweeps={len(samples)}", f"{now} stop job_ended=1"]
    path.write_text("\n".join(lines) + "\n")
    return path


def fetch(samples):
    return [(FETCH, True)] + [(FETCH, False)] * (samples - 1)


def test_steps_whose_work_no_sample_saw_are_not_joined(tmp_path):
    samples = (fetch(4) + [(WORK, False)] + fetch(5)) * 30
    (loop,) = report_of(write_samples(tmp_path / "run.txt", samples))["loops"]
    assert len(loop["steps"]) == 60


def test_an_inner_loop_that_is_faster_than_the_sampling_gives_no_steps(tmp_path):
    samples = (fetch(1) * 8 + [(WORK, False)] * 2) * 30
    (loop,) = report_of(write_samples(tmp_path / "run.txt", samples))["loops"]
    assert len(loop["steps"]) == 30


def test_a_generator_that_feeds_unseen_jitted_calls_is_input(tmp_path):
    samples = fetch(5) + [(COMPILE, False)] * 5 + fetch(5) * 59
    report = report_of(write_samples(tmp_path / "run.txt", samples))
    assert report["verdict"] == "slow" and report["findings"][0]["cause"] == "input_cpu"
    assert len(report["loops"][0]["steps"]) == 60
