"""Planted causes in real jobs. Each case comes from a complaint about another profiler.

`make exam` checks every case. This file runs those that pass by a wide margin.
"""

import json
import re
import sys

import pytest

import exam
from harness import MS, STALLPLANE, Recording, input_share, length, needs_probes, needs_root, run

pytestmark = [needs_probes, pytest.mark.serial]


class RecordedCase:
    def __init__(self, directory, name):
        case = exam.case_named(name)
        result = exam.record(STALLPLANE, sys.executable, case, directory)
        if not result:
            pytest.skip("this machine cannot plant the cause")
        self.recording = Recording(directory / "logs")
        self.report, self.truth = self.recording.report, result[1]
        self.steps = self.recording.steps
        self.findings = self.report["findings"]
        checks = "steps", "cause", "evidence", "unknown"
        assert not exam.find_faults(case, self.report, self.truth, checks)

    @property
    def evidence(self):
        return "\n".join(self.findings[0]["evidence"])

    @property
    def advice(self):
        return self.findings[0]["advice"]

    def assert_true_input_share(self):
        real = [{**s, "input_ns": s["input_end_ns"] - s["start_ns"]} for s in self.truth["steps"]]
        assert input_share(self.steps[1:]) == pytest.approx(input_share(real[1:]), abs=0.05)


@pytest.fixture
def record_case(tmp_path):
    return lambda name: RecordedCase(tmp_path, name)


@pytest.mark.parametrize(
    "case", ["plain_loop --cause sleep", pytest.param("jax_generator", marks=pytest.mark.thorough)]
)
def test_steps_are_inferred_with_no_gpu_and_no_marks(record_case, case):
    recorded = record_case(case)
    (loop,) = recorded.report["loops"]
    assert loop["source"] == "inferred" and loop["input_share"] is None
    text = run(STALLPLANE, "report", recorded.recording.logdir).stdout
    assert "(inferred from" in text and not re.search("GPU|CUPTI", text)


def test_text_json_and_the_jobs_own_timer_agree(record_case):
    recorded = record_case("plain_loop --cause network")
    (loop,) = recorded.report["loops"]
    real = recorded.truth["steps"][1:]
    assert loop["mean_ns"] == pytest.approx(sum(map(length, real)) / len(real), rel=0.1)
    text = run(STALLPLANE, "report", recorded.recording.logdir).stdout
    assert f"mean {loop['mean_ns'] / MS:.0f} ms" in text and "The tracer used" in text
    assert f"SLOW: {loop['lost_share']:.0%} of the loop is lost" in text


@pytest.mark.thorough
def test_slow_workers_deliver_in_bursts_and_each_batch_is_a_step(record_case):
    recorded = record_case("torch_jpeg_workers --steps 16")
    recorded.assert_true_input_share()
    assert len(recorded.steps) == 16


def test_the_fixed_jpeg_job_has_its_input_measured_and_no_finding(record_case):
    record_case("torch_jpeg_workers --fixed").assert_true_input_share()


def test_more_workers_are_not_advised_when_workers_wait_for_a_lock(record_case):
    recorded = record_case("torch_flock")
    assert "held by pt_data_worker" in recorded.evidence
    advice = " ".join(finding["advice"] for finding in recorded.findings)
    assert "Use more workers" not in advice
    assert all(int(number) <= 6 for number in re.findall(r"num_workers=(\d+)", advice))


@pytest.mark.thorough
def test_the_lock_still_sets_the_pace_with_more_workers(record_case):
    """The lock is unfair, so the replay of a short run can miss by too much to predict."""
    logs = record_case("torch_flock --steps 120").recording.logdir
    answer = json.loads(run(STALLPLANE, "what-if", logs, "--workers", 16, "--json").stdout)
    assert answer["limit"] == "lock" and answer["low"] < 1.1


@pytest.mark.thorough
def test_a_python_map_on_a_native_thread_is_named(record_case):
    recorded = record_case("keras_slow_map")
    assert len(recorded.steps) == 50 and "the training thread" not in recorded.evidence


@pytest.mark.thorough
def test_native_code_behind_a_prefetch_is_named(record_case):
    recorded = record_case("keras_slow_map --native")
    steps, evidence = recorded.steps[1:], recorded.report["findings"][0]["evidence"]
    assert not any(line.startswith("native: libtensorflow_cc") for line in evidence)
    unexplained_ns = sum(step["parts_ns"]["unknown"] + step["parts_ns"]["input"] for step in steps)
    assert unexplained_ns < 0.1 * sum(map(length, steps))


@pytest.mark.thorough
def test_workers_that_restart_in_each_epoch_are_the_cause_though_they_have_exited(record_case):
    recorded = record_case("torch_respawn")
    assert (
        sum(
            thread["name"] == "pt_data_worker" and thread["pid"] == thread["tid"]
            for thread in recorded.report["threads"]
        )
        == 20
    )
    assert set(range(7, 60, 6)) <= set(recorded.findings[0]["steps"])
    assert " each in " in recorded.evidence and "persistent_workers" in recorded.advice


@pytest.mark.thorough
def test_spawned_workers_that_restart_get_the_same_advice(record_case):
    assert "persistent_workers" in record_case("torch_spawned").advice


@needs_root
def test_a_quota_is_named_with_its_limit_and_no_neighbour_is_blamed(record_case):
    recorded = record_case("plain_loop --cause cpu_quota --steps 30")
    assert re.search(
        r"allows 0.2 CPUs, and throttled the training thread for \d", recorded.evidence
    )


def test_a_busy_neighbour_is_not_mistaken_for_a_quota(record_case):
    recorded = record_case("plain_loop --cause cpu_contention")
    assert "affinity allows 1 CPU" in recorded.evidence
    assert not any("cpu_quota" in step["parts_ns"] for step in recorded.steps)


def test_a_thread_that_holds_the_gil_is_named(record_case):
    recorded = record_case("torch_gil_thread --steps 10")
    holder = int(re.search(r"\(thread (\d+)\): holding the GIL", recorded.evidence)[1])
    assert holder != recorded.report["loops"][0]["tid"]
    assert "lock" not in [finding["cause"] for finding in recorded.findings]


def test_garbage_collections_have_their_steps_generation_and_line(record_case):
    recorded = record_case("plain_loop --cause gc --steps 20")
    assert "collecting generation 2" in recorded.evidence
    assert re.search(r"release_memory \(plain_loop.py:\d+\)", recorded.evidence)
    hit = [step for step in recorded.steps if step["number"] in recorded.findings[0]["steps"]]
    planted = recorded.truth["steps"][2::3]
    assert len(hit) == len(planted)
    for ours, real in zip(hit, planted, strict=True):
        assert ours["start_ns"] < (real["start_ns"] + real["end_ns"]) // 2 < ours["end_ns"]
