"""The real agent and collector, on the CUDA double."""

import gzip
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

from cuda_double import DOUBLE, LIBRARY, assert_all_gpu_work, assert_no_gpu, environment, record_job
from harness import (
    BUILD,
    MS,
    PROGRAMS,
    ROOT,
    SANITIZED,
    STALLPLANE,
    Recording,
    ask_xprof,
    collector_stopped,
    needs_root,
    record,
    record_command,
    run,
)

pytestmark = pytest.mark.parallel

TRACES = ROOT.parent / "shared/gpu-traces"
needs_traces = pytest.mark.skipif(not TRACES.exists(), reason=f"needs the real traces in {TRACES}")


def test_work_is_joined_to_its_thread_and_step(tmp_path):
    recording = record_job(tmp_path, 12)
    assert_all_gpu_work(recording, 12)
    (device,) = recording.report["gpu"]["devices"]
    assert (device["copies"], device["copy_bytes"], device["memsets"]) == (24, 12 * 5096, 12)
    assert 12 * 11 * MS <= device["busy_ns"] <= device["kernel_ns"] + 36_000
    assert not recording.records("gpu_call", name="cudaEventQuery")

    xprof = ask_xprof(recording.xspace, "timeline", "details", "kernels")
    launchers = {e["name"]: e["args"].get("launched_by", "") for e in xprof["details"]}
    forward = "void model::forward<float>(float*, int)"
    assert launchers[forward].endswith(" " + recording.printed("main_tid"))
    assert launchers["triton_backward"].endswith(" " + recording.printed("backward_tid"))
    kernels = {row["kernel_name"]: row for row in xprof["kernels"]}
    assert set(kernels) == {forward, "triton_backward", "side", "node", "instant", "unnamed kernel"}
    assert {row["occurrences"] for row in kernels.values()} == {12}
    assert kernels[forward]["grid_dim"] == "8,2,1"

    launches = {
        e["bind_id"]: e for e in xprof["timeline"] if e.get("flow_out") and "CUDA" in e["row"]
    }
    for op in (event for event in xprof["timeline"] if event["row"].startswith("Stream")):
        assert launches[op["bind_id"]]["ts"] <= op["ts"]


@pytest.mark.guest
def test_forked_workers_are_unharmed_and_get_their_own_channel(tmp_path):
    """The job fails if a worker fails, and the double aborts if a worker calls CUPTI."""
    recording = record_job(tmp_path, 4, "fork")
    assert recording.stdout.split()[::2] == ["main_tid", "backward_tid"]
    assert_all_gpu_work(recording, 4)
    workers = {mark["pid"] for mark in recording.records("mark", name="in a worker")}
    assert len(workers - {recording.printed("main_tid")}) == 4


def test_processes_with_the_same_correlation_ids_stay_apart(tmp_path):
    job = f"{PROGRAMS}/cuda-job"
    recording = record(tmp_path, "sh", "-c", f"{job} 8 & {job} 8; wait", env=environment())
    first, second = recording.report["loops"]
    assert [step["gpu"]["kernels"] for step in first["steps"] + second["steps"]] == [6] * 16
    assert len(ask_xprof(recording.xspace, "overview")["overview"]["steps"]) == 6


def test_times_are_right_even_if_cupti_refuses_our_clock(tmp_path):
    recording = record_job(tmp_path, 4, DOUBLE_FAIL="cuptiActivityRegisterTimestampCallback:15")
    assert recording.report["gpu"]["devices"][0]["kernels"] == 24
    launches = [line for line in recording.lines.splitlines() if "cudaGraphLaunch" in line]
    for step, launch in zip(recording.steps, launches, strict=True):
        assert step["start_ns"] < int(launch.split()[0]) < step["end_ns"] + MS


@pytest.mark.guest
def test_losses_inside_cupti_are_counted(tmp_path):
    report = record_job(tmp_path, 10, DOUBLE_UNTIMED_EVERY=7, DOUBLE_DROP_EVERY=11).report
    assert (report["lost"]["gpu_untimed"], report["lost"]["cupti_dropped"]) == (8, 5)
    assert report["gpu"]["devices"][0]["kernels"] == 60 - 8 - 5


def test_cupti_is_switched_off_when_the_recording_ends(tmp_path):
    recording = record_job(tmp_path, 3, "linger", options=["-d", "2s"])
    assert_all_gpu_work(recording, 3)
    assert recording.printed("cupti") == "off"


def test_cupti_is_switched_off_when_the_tracer_is_killed(tmp_path):
    command = record_command(tmp_path, PROGRAMS / "cuda-job", 1, "linger")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as tracer:
        assert "lingering\n" in iter(tracer.stdout.readline, "")
        tracer.kill()
        assert tracer.stdout.read() == "cupti off\n"


@needs_root
def test_cupti_is_switched_off_when_the_collector_hangs_and_the_report_says_so(tmp_path):
    command = record_command(tmp_path, PROGRAMS / "cuda-job", 1, "linger")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as tracer:
        assert "lingering\n" in iter(tracer.stdout.readline, "")
        with collector_stopped(tracer):
            assert tracer.stdout.readline() == "cupti off\n"
    assert any("did not answer" in warning for warning in Recording(tmp_path).report["warnings"])


def test_libcupti_is_found_beside_a_wheels_libcudart(tmp_path):
    runtime, cupti = tmp_path / "nvidia/cuda_runtime/lib", tmp_path / "nvidia/cuda_cupti/lib"
    runtime.mkdir(parents=True)
    cupti.mkdir(parents=True)
    shutil.copy(BUILD / "generated/cuda/lib/libcudart.so.13", runtime)
    shutil.copy(DOUBLE / "libcupti.so.13", cupti)
    job = "env", f"LD_PRELOAD={runtime}/libcudart.so.13", PROGRAMS / "cuda-job", 2
    recording = record(tmp_path / "logs", *job)
    assert_all_gpu_work(recording, 2)
    assert recording.records("gpu_status", state="tracing")[0]["detail"].startswith(str(runtime))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"STALLPLANE_CUPTI": "/missing/libcupti.so"}, "cannot load /missing/libcupti.so"),
        ({"STALLPLANE_CUPTI": "libm.so.6"}, "has no cuptiSubscribe"),
        ({"DOUBLE_DRIVER_VERSION": 11080}, "no libcupti for CUDA 11 or older was found"),
        ({"DOUBLE_FAIL": "cuptiSubscribe:39"}, "another profiler or debugger holds CUPTI"),
        ({"DOUBLE_FAIL": "cuptiActivityEnable:35"}, "CAP_SYS_ADMIN"),
        ({"CUDA_INJECTION64_PATH": "/opt/nsys.so"}, "already set, to /opt/nsys.so"),
        # NVIDIA's own library, which finds no real driver behind the double.
        (
            {"STALLPLANE_CUPTI": BUILD / "generated/cuda/lib/libcupti.so.13"},
            "cannot reach the driver",
        ),
    ],
)
def test_without_cupti_the_host_is_traced_and_the_reason_given(tmp_path, settings, reason):
    recording = record_job(tmp_path, 2, **settings)
    assert_no_gpu(recording, reason)
    assert len(recording.steps) == 2


def test_a_mapped_libcupti_too_new_for_the_driver_is_not_called(tmp_path):
    job = (
        "env",
        f"LD_PRELOAD={DOUBLE}/libcupti.so.13",
        "DOUBLE_DRIVER_VERSION=12040",
        PROGRAMS / "cuda-job",
        1,
    )
    assert_no_gpu(record(tmp_path, *job), "the driver supports only 12")


def test_missing_gpu_data_is_explained_for_cpu_jobs_light_level_and_a_missing_library(tmp_path):
    cpu = record(tmp_path / "cpu", "true")
    assert "never initialised CUDA" in cpu.report["gpu"]["reason"] and "GPU" not in cpu.stderr
    assert_no_gpu(record_job(tmp_path / "light", 1, options=["--level", "light"]), "--level normal")
    alone = shutil.copy(STALLPLANE, tmp_path)
    assert_no_gpu(record_job(tmp_path / "alone", 1, binary=alone), "libstallplane.so is not beside")


def test_a_process_that_cannot_create_a_ring_keeps_running_and_is_counted(tmp_path):
    recording = record(tmp_path, "sh", "-c", f"ulimit -f 100; exec {PROGRAMS}/nvtx-job step")
    assert recording.report["lost"]["agents_refused"] == 1


def test_the_collector_is_clean_under_the_sanitizers(tmp_path):
    shutil.copy(LIBRARY, tmp_path)
    recording = record_job(
        tmp_path / "logs", 4, "fork", options=["-v"], binary=shutil.copy(SANITIZED, tmp_path)
    )
    assert_all_gpu_work(recording, 4)
    assert "Sanitizer" not in recording.stderr


def test_the_library_is_inert_outside_a_recording():
    injected = environment(CUDA_INJECTION64_PATH=LIBRARY)
    assert (
        "CUPTI is not loaded"
        in run(PROGRAMS / "cuda-job", 1, "linger", env=injected, status=1).stderr
    )
    stale = {
        **os.environ,
        "STALLPLANE_AGENT": "stallplane-gone:" + "0" * 32,
        "NVTX_INJECTION64_PATH": str(LIBRARY),
    }
    assert run(PROGRAMS / "nvtx-job", "step", env=stale).stderr == ""


def test_the_library_needs_only_an_old_libc_and_exports_only_its_entry_points(tmp_path):
    exported = {
        line.split()[-1].split("@")[0]
        for line in run("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()
    }
    # The compiler lists the functions that the public header declares.
    listing = tmp_path / "declarations"
    run("gcc", "-fsyntax-only", "-aux-info", listing, BUILD / "include/stallplane.h")
    declared = set(re.findall(r"(stallplane_\w+) \(", listing.read_text()))
    assert exported == declared | {
        "InitializeInjection",
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
        "STALLPLANE_0.1",
        "STALLPLANE_0.2",
        "STALLPLANE_PRIVATE",
        *(f"stallplane_hooks_{name}" for name in ("wanted", "claim", "wrap", "notice")),
    }
    headers = run("objdump", "-p", LIBRARY).stdout
    assert all(
        re.match(r"lib(c|dl|pthread)\.so|ld-linux", name)
        for name in re.findall(r"NEEDED +(\S+)", headers)
    )
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28


@pytest.mark.parametrize(
    ("name", "options"), [("Iteration", []), ("rollout", ["--step-range", "rollout"])]
)
def test_nvtx_ranges_are_steps_and_spans(tmp_path, name, options):
    recording = record(tmp_path, PROGRAMS / "nvtx-job", name, options=options)
    assert recording.report["loops"][0]["source"] == "nvtx"
    assert [step["number"] for step in recording.steps] == [10, 11, 12, 13, 14]
    ranges = [e for e in ask_xprof(recording.xspace, "details")["details"] if "ranges" in e["row"]]
    for label in "wide", "registered", "\u00e9\u20ac\U0001f600", "ended elsewhere", "a mark":
        found = [event for event in ranges if event["name"] == label]
        assert len(found) == 5 and not any("note" in event.get("args", {}) for event in found)
    assert all(event["dur"] >= 2000 for event in ranges if event["name"] == "registered")


def replay(logdir, trace):
    recording = record(logdir, PROGRAMS / "cuda-replay", TRACES / trace)
    assert_carried_over(recording, trace)
    return recording, json.loads((TRACES / "expected.json").read_text())[trace]["computed"]


def assert_carried_over(recording, trace):
    """Checks that the recording has the trace's memory kinds for copies, and its waiting calls."""
    whole = json.loads(gzip.decompress((TRACES / trace).read_bytes()))
    events = [e for e in whole["traceEvents"] if e["ph"] == "X"]
    copies = [e["name"] for e in events if e.get("cat") in ("Memcpy", "gpu_memcpy")]
    assert Counter(
        re.search(r"\((\w+) -> (\w+)", name.lower()).groups() for name in copies
    ) == Counter(
        (op["from_memory"], op["to_memory"])
        for op in recording.records("gpu_op")
        if "from_memory" in op
    )
    calls = [e for e in events if e.get("cat") in ("Runtime", "cuda_runtime")]
    waits = [
        (e["name"], e["dur"] * 1000) for e in calls if re.search("Synchronize|Free", e["name"])
    ]
    assert sorted(waits) == sorted(
        (call["name"], int(call.get("duration_ns", 0)))
        for call in recording.records("gpu_call", kind="wait")
        if call["name"].startswith("cuda")
    )


def assert_matches(recording, expected):
    assert len(recording.records("gpu_op", graph=2)) == expected["graph_gpu_ops"]
    (device,) = recording.report["gpu"]["devices"]
    assert [device[key] for key in ("kernels", "kernel_ns", "busy_ns", "copy_bytes")] == [
        expected["kernel_count"],
        expected["kernel_total_us"] * 1000,
        expected["gpu_busy_us"] * 1000,
        expected["memcpy_bytes"],
    ]
    for step, real in zip(recording.steps, expected["steps"], strict=True):
        assert step["number"] == real["step"]
        assert step["end_ns"] - step["start_ns"] == real["dur_us"] * 1000
        assert step["input_ns"] == (real["dataloader_us"] and real["dataloader_us"] * 1000)
        assert step["gpu"]["kernel_ns"] == real["launched_kernel_us"] * 1000
        assert step["gpu"]["busy_ns"] == real["gpu_busy_in_window_us"] * 1000


@needs_traces
@pytest.mark.parametrize(
    ("trace", "low", "high"),
    [("resnet50_workers0.json.gz", 31, 38), ("resnet50_workers4.json.gz", 0, 5)],
)
def test_xprof_shows_a_real_resnet_run(tmp_path, trace, low, high):
    recording, expected = replay(tmp_path, trace)
    assert_matches(recording, expected)
    xprof = ask_xprof(recording.xspace, "overview", "kernels")
    assert sum(row["occurrences"] for row in xprof["kernels"]) == expected["kernel_count"]
    steps = xprof["overview"]["steps"]
    assert len(steps) == 4 and xprof["overview"]["device"] == "Nvidia GPU (Volta)"
    assert (
        low
        <= 100 * sum(s["infeedTimeMs"] for s in steps) / sum(s["stepTimeMs"] for s in steps)
        <= high
    )


@needs_traces
@pytest.mark.parametrize(
    "trace",
    ["cuda_graphs_2rank_rank1", "recsys_128rank_rank0", "recsys_128rank_rank1", "event_sync_tiny"],
)
def test_other_real_traces_replay_exactly(tmp_path, trace):
    assert_matches(*replay(tmp_path, trace + ".json.gz"))
