"""Why the GPU idles, in real recordings of a Python loop on the CUDA double."""

import sys

import pytest

from common import service
from harness import MS, PROGRAMS, ROOT, ask_xprof, length, needs_probes, record
from python_jobs import environment

pytestmark = [needs_probes, pytest.mark.serial]


def record_loop(logdir, mode, steps, *arguments, options=(), **settings):
    job = sys.executable, ROOT / "tests/programs/gpu_loop.py", mode, steps, *arguments
    variables = environment(LD_LIBRARY_PATH=PROGRAMS / "double", **settings)
    return record(logdir, *job, options=options, env=variables)


def assert_finding(recording, cause, *words):
    finding = recording.report["findings"][0]
    assert finding["cause"] == cause, recording.stderr
    assert all(word in "\n".join(finding["evidence"]) for word in words), recording.stderr


def test_a_slow_loader_is_blamed_only_where_no_kernel_hides_it(tmp_path):
    with service("store", 0.02) as address:
        starved = record_loop(tmp_path / "starved", "starved", 20, address)
        hidden = record_loop(tmp_path / "hidden", "hidden", 15, address)
    assert_finding(starved, "network", address, "fetch_object (gpu_loop.py:")
    assert all(step["input_ns"] >= 20 * MS for step in hidden.steps)
    assert hidden.report["findings"] == [], hidden.stderr


@pytest.mark.parametrize(
    ("mode", "cause", "words"),
    [
        ("synchronising", "gpu_sync", ("cuCtxSynchronize", "read_loss (gpu_loop.py:")),
        ("launching", "launch_bound", ("200, of 5.0 us", "launching (gpu_loop.py:")),
        ("copying", "gpu_copy", ("64 MiB of pageable", "to_device (gpu_loop.py:")),
    ],
)
def test_the_gpus_own_causes_name_the_python_line(tmp_path, mode, cause, words):
    assert_finding(record_loop(tmp_path, mode, 20), cause, *words)


def test_the_report_and_xprofs_timeline_show_the_same_gaps(tmp_path):
    recording = record_loop(tmp_path, "two_streams", 20)
    kernels = [
        e for e in ask_xprof(recording.xspace, "timeline")["timeline"] if "Stream" in e["row"]
    ]
    gaps_us, reached_us = [], None
    for kernel in sorted(kernels, key=lambda event: event["ts"]):
        if reached_us and kernel["ts"] > reached_us:
            gaps_us.append(kernel["ts"] - reached_us)
        reached_us = max(reached_us or 0, kernel["ts"] + kernel["dur"])
    (device,) = recording.report["gpu"]["devices"]
    assert len(kernels) == 40 and sum(gap > 4000 for gap in gaps_us) >= 19
    assert device["idle_ns"] == pytest.approx(sum(gaps_us) * 1000, abs=100)
    assert device["kernel_ns"] == 200 * MS > device["busy_ns"] >= 120 * MS
    assert all(s["gpu"]["idle_ns"] + s["gpu"]["busy_ns"] == length(s) for s in recording.steps)


def test_lost_kernels_are_reported_and_not_mistaken_for_idle_time(tmp_path):
    recording = record_loop(tmp_path, "launching", 10, DOUBLE_DROP_EVERY=2)
    screen = " ".join(recording.stderr.split())
    assert "cupti_dropped 1,000" in screen and "idle time is unknown" in screen
    assert recording.report["findings"] == [] and "UNSURE" in screen
    assert all(step["gpu"]["idle_ns"] is None for step in recording.steps)


def test_a_capture_that_fills_up_says_so_on_the_first_screen(tmp_path):
    recording = record_loop(tmp_path, "launching", 80, options=("--max-size", "64K"))
    assert "--max-size" in recording.stderr
    assert sum(len(loop["steps"]) for loop in recording.report["loops"]) < 80
