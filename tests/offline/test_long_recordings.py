"""Recordings that exceed their size bound, and busy hosts, from a generator with known answers."""

import json
import pathlib

import pytest

from harness import MS, PROGRAMS, STALLPLANE, report_of, run

SECOND = 1000 * MS
BOUND = 400_000
# Steps of 1.01 s, of which a hundredth is lost.
HEALTHY = {"ranks": 1, "work_us": 1_000_000, "wait_us": 10_000, "bound": BOUND}


def generate(directory, **options):
    path = directory / "h.stallplane"
    run(PROGRAMS / "synthetic-host", *(f"{name}={value}" for name, value in options.items()), path)
    return path


def report_on(path, *options):
    return json.loads(run(STALLPLANE, "report", "--json", path, *options).stdout)


def screen_of(path):
    return " ".join(run(STALLPLANE, "report", path).stdout.split())


def seconds_of(report, step):
    return (step["start_ns"] - report["recording"]["start_ns"]) / SECOND


def test_a_stored_thinned_capture_reports_its_detailed_and_timed_steps():
    report = report_of(pathlib.Path(__file__).parent / "captures/thinned.txt")
    (loop,) = report["loops"]
    assert [step["number"] for step in loop["steps"]] == [1, 2, 14]
    (timed,) = loop["timed_steps"]
    assert (timed["steps"], timed["mean_ns"], timed["longest_ns"]) == (11, SECOND, 1100 * MS)
    assert report["verdict"] == "ok" and loop["coverage"] == pytest.approx(14 / 15)
    assert "for its first 3.0 s, and for 1.5 s more in 1 window." in report["warnings"][0]


def test_a_long_recording_stays_in_its_bound_and_counts_every_step(tmp_path):
    seconds = 20_000
    path = generate(tmp_path, seconds=seconds, **HEALTHY)
    assert BOUND // 2 < path.stat().st_size < BOUND * 3 // 4  # the rest is reserved for the XSpace
    report = report_on(path)
    (loop,) = report["loops"]
    timed = sum(steps["steps"] for steps in loop["timed_steps"])
    assert len(loop["steps"]) + timed == pytest.approx(seconds / 1.01, abs=len(loop["timed_steps"]))
    assert report["complete"] and report["verdict"] == "ok" and not report["lost"]["total"]
    assert max(step["end_ns"] - step["start_ns"] for step in loop["steps"]) < 1020 * MS
    assert not any(step["parts_ns"]["unknown"] for step in loop["steps"])
    assert len(loop["timed_steps"]) > 10 and seconds_of(report, loop["steps"][-1]) > seconds - 3


def test_steps_that_begin_after_a_long_start_up_get_a_window(tmp_path):
    report = report_on(generate(tmp_path, seconds=9000, start_up=8000, **HEALTHY))
    (loop,) = report["loops"]
    assert "To stay within its size bound" in report["warnings"][0]
    assert loop["timed_steps"] and 8000 < seconds_of(report, loop["steps"][0]) < 8015


def test_steps_are_reported_even_if_none_has_detail(tmp_path):
    lines = (pathlib.Path(__file__).parent / "captures/thinned.txt").read_text().splitlines(True)
    (tmp_path / "timed.txt").write_text("".join(line for line in lines if " mark " not in line))
    assert "no verdict. The 11 that were timed take 1.0 s each" in screen_of(tmp_path / "timed.txt")


def test_a_late_stall_has_detail_and_its_cause(tmp_path):
    stall = {"slow_from": 5000, "slow_until": 5001, "slow_wait_us": 8_000_000}
    report = report_on(generate(tmp_path, seconds=6000, **HEALTHY, **stall))
    (loop,) = report["loops"]
    assert loop["timed_steps"][0]["start_ns"] < report["recording"]["start_ns"] + 4000 * SECOND
    (slow,) = [step for step in loop["steps"] if step["end_ns"] - step["start_ns"] > 2 * SECOND]
    assert 5000 <= seconds_of(report, slow) < 5001 and slow["parts_ns"]["network"] > 7 * SECOND


def test_a_job_that_is_slow_where_it_has_no_detail_is_not_ok(tmp_path):
    slowdown = {"slow_from": 3000, "slow_until": 9999, "slow_wait_us": 800_000}
    path = generate(tmp_path, seconds=9000, **HEALTHY, **slowdown)
    screen = screen_of(path)
    assert "UNSURE: the " in screen and "steps that were only timed take 1." in screen
    later = report_on(path, "--steps", screen.split("--steps=")[1].split()[0])
    assert later["verdict"] == "slow" and later["findings"][0]["cause"] == "network"


def test_a_hang_after_the_bound_is_reached_keeps_its_last_steps(tmp_path):
    hang = {"slow_from": 5000, "slow_until": 9999, "slow_wait_us": 10**10}
    report = report_on(generate(tmp_path, seconds=6000, **HEALTHY, **hang))
    assert 4998 < seconds_of(report, report["loops"][0]["steps"][-1]) < 5000


@pytest.mark.parametrize("work_us", [70_000, 7_000_000], ids=["short steps", "long steps"])
def test_every_step_of_a_busy_process_keeps_its_cause_and_its_kernels(tmp_path, work_us):
    rates = {"switches": 10_000, "kernels": 40_000}
    wait_us = work_us * 3 // 7
    path = generate(tmp_path, seconds=22, ranks=1, work_us=work_us, wait_us=wait_us, **rates)
    report = report_on(path)
    (loop,) = report["loops"]
    assert not report["lost"]["total"] and len(loop["steps"]) >= 2
    for step in loop["steps"][1:]:  # the first waits for its worker to start
        assert step["parts_ns"]["network"] == step["input_ns"]
        assert step["gpu"]["kernels"] == pytest.approx(work_us * 0.04 / 0.7, rel=0.005)
        assert step["gpu"]["busy_ns"] == step["gpu"]["kernel_ns"]
        assert step["gpu"]["busy_ns"] == pytest.approx(work_us * 1000 * 15 / 16, rel=0.001)
        assert step["parts_ns"]["gpu_busy"] == step["gpu"]["busy_ns"]


@pytest.mark.thorough
def test_a_million_identical_steps_are_not_refused_as_forged(tmp_path):
    path = generate(tmp_path, seconds=220, ranks=1, work_us=199, wait_us=1)
    assert "1,100," in screen_of(path) or "1,099," in screen_of(path)
