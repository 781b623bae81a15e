"""Records real PyTorch and Keras jobs that make no profiler calls, and opens them in XProf."""

import importlib.util
import itertools
import json
import os
import pathlib
import sys

import pytest

from harness import (
    MS,
    WORKLOADS,
    ask_xprof,
    input_share,
    length,
    needs_probes,
    record,
    run,
    thorough,
)

pytestmark = [needs_probes, pytest.mark.serial]


def record_workload(logdir, script, *arguments, **options):
    return record(logdir, sys.executable, WORKLOADS / script, *arguments, **options)


def record_with_truth(directory, script, *arguments, **options):
    truth = directory / "truth.json"
    recording = record_workload(directory, script, *arguments, "--truth", truth, **options)
    return recording, json.loads(truth.read_text())


def assert_true_steps(recording, truth):
    """Compares the steps with the workload's own timings, which use the same clock."""
    found, real = recording.steps, truth["steps"]
    assert len(found) == len(real)
    slack_ns = max(2 * MS, 0.05 * sum(map(length, real)) / len(real))
    on_time = sum(
        abs(a["start_ns"] - b["start_ns"]) <= slack_ns for a, b in zip(found, real, strict=True)
    )
    assert on_time >= 0.9 * len(real)
    true_input = [{**step, "input_ns": step["input_end_ns"] - step["start_ns"]} for step in real]
    assert input_share(found[1:]) == pytest.approx(input_share(true_input[1:]), abs=0.05)
    assert length(found[-1]) < 2 * max(map(length, real))


def assert_apart(*loops):
    steps = sorted((step["start_ns"], step["end_ns"]) for loop in loops for step in loop["steps"])
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(steps))


def assert_xprof_agrees(recording):
    xprof = ask_xprof(recording.xspace, "overview", "input")
    assert xprof["overview"]["shows_step_graph"]
    ours = recording.steps[1:-1]
    for theirs in xprof["overview"]["steps"], xprof["input"]:
        assert [s["stepTimeMs"] for s in theirs] == pytest.approx(
            [length(s) / MS for s in ours], rel=1e-4
        )
        share = sum(s["infeedTimeMs"] for s in theirs) / sum(s["stepTimeMs"] for s in theirs)
        assert share == pytest.approx(input_share(ours), abs=0.001)


@pytest.mark.parametrize(
    ("script", "steps", "level"),
    [
        thorough("torch_healthy.py", 60, "normal"),
        thorough("torch_no_workers.py", 20, "full"),
        thorough("torch_respawn.py", 30, "normal"),
        ("torch_respawn.py", 30, "light"),
    ],
)
def test_pytorch_steps_and_input_match_the_jobs_own_timings(tmp_path, script, steps, level):
    recording, truth = record_with_truth(
        tmp_path, script, "--steps", steps, options=["--level", level]
    )
    (loop,) = recording.report["loops"]
    assert loop["source"] == "pytorch"
    assert_true_steps(recording, truth)
    assert sum(step["thread_ns"]["unknown"] for step in recording.steps) == 0
    assert_xprof_agrees(recording)
    screen = " ".join(recording.stderr.split())
    assert f"{script} ran for " in screen and f", {steps} steps " in screen
    assert "The steps (PyTorch DataLoader) cover" in screen


def test_the_timeline_shows_workers_peers_and_wakers(tmp_path):
    recording, truth = record_with_truth(tmp_path, "torch_http_store.py", "--steps", 20)
    assert_true_steps(recording, truth)
    xprof = ask_xprof(recording.xspace, "timeline", "details", "ops", "overview")
    events = xprof["timeline"]

    replies = [
        e
        for e in xprof["details"]
        if e["name"] == "blocked in recvfrom" and "pt_data_worker" in e["row"]
    ]
    assert sum(e["args"].get("resource") == truth["evidence"][0] for e in replies) >= 20 * 32
    assert any("tcp_recvmsg" in e["args"].get("kernel_stack", "") for e in replies)
    assert any("pt_data_worker" in e["name"] for e in events if e["row"].startswith("CPU "))
    assert sum(e["name"] == "waiting for input" for e in events) >= 20
    assert any(e["name"] == "Optimizer.step#SGD.step" for e in events)
    assert any(row["operation"] == "recvfrom" for row in xprof["ops"])

    sources = {e["bind_id"]: e for e in events if e.get("flow_out")}
    targets = [e for e in events if e.get("flow_in")]
    assert len(targets) > 20 * 32
    arrows = {(sources[e["bind_id"]]["row"].split()[0], e["row"].split()[0]) for e in targets}
    assert {("object-store", "pt_data_worker"), ("pt_data_worker", "python")} <= arrows
    assert any("object-store" in e["args"].get("woken_by", "") for e in xprof["details"])

    causes = [e for e in xprof["details"] if e["row"] == "Causes"]
    stall = max((e for e in causes if e["name"].startswith("network")), key=lambda e: e["dur"])
    assert stall["name"].startswith("network: RemoteImages.fetch_object (torch_http_store.py:")
    assert stall["args"]["resource"] == truth["evidence"][0]
    assert "pt_data_worker" in stall["args"]["thread"]
    stacks = [e["args"] for e in xprof["details"] if e["row"].endswith(" stacks")]
    caller = "\nRemoteImages.__getitem__ (torch_http"
    assert any(caller in stack.get("python_stack", "") for stack in stacks)
    assert any("libtorch_cpu.so" in stack.get("native_stack", "") for stack in stacks)
    assert any("waits for the network" in warning for warning in xprof["overview"]["warnings"])


@pytest.mark.parametrize(("level", "steps"), [("full", 10), ("normal", 600)])
@pytest.mark.thorough
def test_a_frameworks_native_code_is_named_at_full_or_once_it_is_hot(tmp_path, level, steps):
    recording, _ = record_with_truth(
        tmp_path, "torch_healthy.py", "--steps", steps, options=["--level", level]
    )
    stacks = [stack.get("native", "") for stack in recording.records("stack")]
    frames = {frame for stack in stacks for frame in stack.split(";")}
    assert any(f.endswith("(libtorch_cpu.so)") and not f.startswith("0x") for f in frames)


def test_keras_steps_and_input_match_the_jobs_own_timings(tmp_path):
    recording, truth = record_with_truth(tmp_path, "keras_slow_map.py", "--steps", 15)
    assert recording.report["loops"][0]["source"] == "tensorflow"
    assert "fetches from one tf.data dataset" in recording.report["loops"][0]["method"]
    assert_true_steps(recording, truth)
    assert_xprof_agrees(recording)


@pytest.mark.parametrize("feed", ["arrays", thorough("generated"), thorough("grouped")])
@pytest.mark.parallel
def test_keras_validation_is_a_loop_of_its_own(tmp_path, feed):
    loops = record_workload(tmp_path, "keras_epochs.py", feed).report["loops"]
    assert [(len(loop["steps"]), loop["evaluation"]) for loop in loops] == [(36, False), (12, True)]


@pytest.mark.parametrize(
    ("script", "evaluated"), [("hf_trainer.py", 5 * 8), thorough("lightning_job.py", 2 + 6 * 8)]
)
@pytest.mark.parallel
def test_trainers_have_the_steps_of_their_progress_bars(tmp_path, script, evaluated):
    # On a busy machine, OpenMP's spinning threads would triple these small jobs' CPU time.
    recording = record_workload(tmp_path, script, env={**os.environ, "OMP_NUM_THREADS": "1"})
    training, evaluation = recording.report["loops"]
    assert len(training["steps"]) == int(recording.printed("progress"))
    assert evaluation["evaluation"] and len(evaluation["steps"]) == evaluated
    assert all(step["input_ns"] >= 50 * MS for step in evaluation["steps"])
    assert_apart(training, evaluation)


@pytest.mark.parametrize("shape", ["single_batch", thorough("persistent"), thorough("phases")])
@pytest.mark.parallel
def test_evaluation_of_any_shape_is_not_training_input(tmp_path, shape):
    recording = record_workload(tmp_path, "torch_loops.py", shape)
    training, evaluation = recording.report["loops"]
    assert len(training["steps"]) == int(recording.printed("progress"))
    assert len(evaluation["steps"]) == int(recording.printed("evaluated"))
    assert_apart(training, evaluation)


@pytest.mark.parametrize(
    "shape", [thorough("raising"), thorough("zipped"), "generator", thorough("forked")]
)
@pytest.mark.parallel
def test_steps_are_found_in_hand_written_loops(tmp_path, shape):
    recording = record_workload(tmp_path, "torch_loops.py", shape)
    assert len(recording.steps) == int(recording.printed("progress"))
    assert all((step["input_ns"] is None) == (shape == "generator") for step in recording.steps)


@pytest.mark.parametrize("feed", [thorough("tf_data_beforehand"), "torch_loader"])
def test_jax_steps_are_inferred_when_another_framework_supplies_the_data(tmp_path, feed):
    loops = record_workload(tmp_path, "jax_borrowed_input.py", feed).report["loops"]
    (loop,) = (loop for loop in loops if loop["source"] == "inferred")
    assert len(loop["steps"]) == pytest.approx(40, abs=2)
    assert (loop["input_share"] is not None) == (feed == "torch_loader")


@pytest.mark.thorough
def test_a_mark_that_costs_too_much_is_removed(tmp_path):
    recording = record_workload(tmp_path, "torch_loops.py", "costly")
    assert any(
        w.startswith("Stopped watching PyTorch's batch") for w in recording.report["warnings"]
    )
    assert len(recording.steps) == 24
    *_, before, last = recording.records("tick")
    assert before["uprobe_cost_ns"] == last["uprobe_cost_ns"]


@pytest.mark.thorough
def test_a_stripped_pytorch_has_steps_too(tmp_path):
    installed = pathlib.Path(importlib.util.find_spec("torch").origin).parent / "lib"
    stripped = tmp_path / "libtorch_cpu.so"
    run("strip", "-o", stripped, installed / stripped.name)
    nvidia = ":".join(map(str, installed.parent.parent.glob("nvidia/*/lib")))
    environment = {**os.environ, "LD_LIBRARY_PATH": f"{tmp_path}:{installed}:{nvidia}"}
    job = "env", f"LD_PRELOAD={stripped}", sys.executable, WORKLOADS / "torch_loops.py", "plain"
    recording = record(tmp_path / "logs", *job, env=environment)
    stripped.unlink()
    assert len(recording.steps) == 24
    assert all(0 < step["input_ns"] < length(step) for step in recording.steps)
