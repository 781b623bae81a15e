"""The agent with each release of CUPTI, and with faults in CUPTI and in the job."""

import collections
import pathlib
import shutil
import signal
import time

import pytest

from cuda_double import (
    DOUBLE,
    RELEASES,
    assert_all_gpu_work,
    assert_no_gpu,
    environment,
    gpu_warnings,
    kernels_by_step,
    ledger,
    puppet,
    record_job,
    record_puppet,
)
from harness import BUILD, MS, PROGRAMS, fields_of, record, run

pytestmark = pytest.mark.parallel

MIB = 1 << 20
KINDS = {"10": "kernel", "1": "to_device", "22": "to_peer", "2": "memset"}


def of_release(release):
    """Returns the settings that select a release of the CUPTI double.

    The driver's version is set to match, or the agent would prefer a newer CUPTI on this machine.
    """
    driver = 13000 if release == "future" else int(release[:2]) * 1000 + int(release[3]) * 10
    return {"LD_LIBRARY_PATH": f"{RELEASES / release}:{DOUBLE}", "DOUBLE_DRIVER_VERSION": driver}


def timed(recording, kind):
    lines = (line.split(" ", 2) for line in recording.lines.splitlines()[1:])
    return [{"time_ns": int(time), **fields_of(line[0])} for time, k, *line in lines if k == kind]


def recorded_ops(recording):
    return sorted(
        (
            op["time_ns"] - int(op.get("duration_ns", 0)),
            *(
                op.get(key, "0")
                for key in ("duration_ns", "correlation", "stream", "bytes", "graph")
            ),
            op.get("kind", "kernel"),
        )
        for op in timed(recording, "gpu_op")
    )


def real_ops(path):
    return sorted(
        (
            int(op["start_ns"]),
            *(op[key] for key in ("duration_ns", "correlation", "stream", "bytes", "graph")),
            KINDS[op["kind"]],
        )
        for op in ledger(path, "op")
    )


@pytest.mark.parametrize(
    ("release", "version"),
    [
        ("11.8", 18),
        ("12.4", 22),
        ("12.8", 26),
        ("13.0", 130001),
        ("13.5", 130501),
        ("future", 130501),
    ],
)
def test_each_release_records_the_operations_in_the_doubles_ledger(tmp_path, release, version):
    real = BUILD / "generated/cuda/lib" if release == "13.0" else RELEASES / release / "real"
    settings = {**of_release(release), "DOUBLE_LEDGER": tmp_path / "ledger"}
    is_walked = version < 130500  # the newest CUPTI's record iterator needs a real driver
    if is_walked:
        (settings["DOUBLE_ITERATOR"],) = real.glob("libcupti.so.*")
    recording = record_job(tmp_path, 4, "extras", **settings)

    assert recording.records("gpu_status", state="tracing")[0]["detail"].endswith(f" {version}")
    assert recorded_ops(recording) == real_ops(tmp_path / "ledger")
    ids = [int(op["correlation"]) for op in ledger(tmp_path / "ledger", "op")]
    assert ids[0] > ids[-1], "they were meant to wrap"
    assert kernels_by_step(recording.steps) == [6] * 4
    assert gpu_warnings(recording).endswith("and so in no step: 4.")
    assert len(recording.records("gpu_op", name="n" * 1999)) == 4
    assert len(recording.records("gpu_device", name="Simulated GPU", multiprocessors=80)) == 2

    main = recording.printed("main_tid")
    others = [call for call in recording.records("gpu_call", tid=main) if "kind" in call]
    assert collections.Counter((c["kind"], c["name"]) for c in others if c["kind"] != "launch") == {
        ("overhead", "JIT compilation"): 4,
        **({("overhead", "command buffer full"): 4} if release != "11.8" else {}),
        ("allocate", "cudaMalloc"): 4,
        ("wait", "cudaFree"): 4,
        ("wait", "cuMemFree"): 4,
        ("wait", "cuCtxSynchronize"): 1,
    }
    assert not recording.records("gpu_call", name="cudaEventQuery")
    held = [int(reading.get("held_bytes", 0)) for reading in recording.records("gpu_memory")]
    assert held == [3 * MIB, 0] * 4
    if is_walked:
        walked = {int(record["kind"]) for record in ledger(tmp_path / "ledger", "walked")}
        assert walked >= {1, 2, 4, 5, 8, 10, 17, 22, 49}


def test_cupti_is_set_up_in_the_required_order_and_never_finalised(tmp_path):
    record_job(tmp_path, 1, "fork", DOUBLE_LEDGER=tmp_path / "ledger")
    calls = [call["function"] for call in ledger(tmp_path / "ledger", "cupti")]
    order = "Subscribe SetThreadIdType ActivityRegisterCallbacks ActivityEnable ActivityFlushAll"
    firsts = [calls.index(f"cupti{name}") for name in order.split()]
    assert firsts == sorted(firsts)
    (injection,) = ledger(tmp_path / "ledger", "init")
    assert injection["tid"] == injection["pid"]
    assert not {"cuptiFinalize", "cuptiActivityDisable"} & set(calls)
    # These calls cannot be undone, and would affect the job's own profiler.
    assert not {"cuptiActivitySetAttribute", "cuptiActivityRegisterTimestampCallback"} & set(calls)


@pytest.mark.parametrize(
    ("setting", "kind"), [("DOUBLE_EARLY_DEVICES", "GPU-"), ("DOUBLE_MIG", "MIG-")]
)
def test_each_device_has_its_own_uuid(tmp_path, setting, kind):
    recording = record_puppet(tmp_path, f"{TRAIN}time.sleep(0.6)", **{setting: 1})
    uuids = {device["uuid"] for device in recording.records("gpu_device")}
    assert len(uuids) == 2 and all(uuid.startswith(kind) for uuid in uuids)


def test_the_drivers_own_launches_and_failed_allocations_are_kept(tmp_path):
    source = """
cuda.cuInit(0)
marks = loaded("libstallplane.so.0")
marks.stallplane_step_begin(u64(1))
cuda.double_launch_internal(u64(MS))
cuda.double_run_out_of_memory()
cuda.cuCtxSynchronize()
marks.stallplane_step_end()
"""
    recording = record_puppet(tmp_path, source)
    assert kernels_by_step(recording.steps) == [1]
    assert len(recording.records("gpu_call", kind="allocate", name="cudaMalloc", result=2)) == 1


def test_the_agent_frees_what_cupti_gives_it(tmp_path):
    checker = run("gcc", "-print-file-name=liblsan.so").stdout.strip()
    job = "env", f"LD_PRELOAD={checker}", PROGRAMS / "cuda-job", 2, "extras"
    recording = record(tmp_path, *job, env=environment())
    assert len(recording.records("gpu_call", name="command buffer full")) == 2


def test_work_that_runs_after_its_step_ends_belongs_to_that_step(tmp_path):
    recording = record_job(tmp_path, 6, DOUBLE_LAG_MS=100)
    assert_all_gpu_work(recording, 6)
    assert timed(recording, "gpu_op")[0]["time_ns"] > recording.steps[0]["start_ns"] + 100 * MS


def test_graphs_can_be_recorded_whole(tmp_path):
    recording = record_job(tmp_path, 3, STALLPLANE_CUDA_GRAPHS="whole")
    assert [(s["gpu"]["kernels"], s["gpu"]["kernel_ns"]) for s in recording.steps] == [
        (4, 13 * MS)
    ] * 3
    assert len(recording.records("gpu_op", name="CUDA graph", graph=2)) == 3


def test_gpu_memory_is_summed_in_order_with_its_peaks_and_at_a_bounded_rate(tmp_path):
    source = """
cuda.cuInit(0)
kept = allocate(1 << 30), allocate(7 << 20, 1)
uncounted = allocate(1 << 40, 0, PINNED), allocate(5, 0, MANAGED)
for size in range(1, 3001):
    scratch = allocate(size << 20 if size == 1234 else size)
    on_thread(cuda.double_free, scratch) if size % 100 == 34 else cuda.double_free(scratch)
"""
    readings = timed(record_puppet(tmp_path, source), "gpu_memory")
    assert {reading.get("source", "driver") for reading in readings} == {"driver"}
    first = [reading for reading in readings if reading.get("device", "0") == "0"]
    assert [int(r["held_bytes"]) for r in readings if r not in first] == [7 * MIB]
    held = [int(reading["held_bytes"]) for reading in first]
    assert (min(held), max(held), held[-1]) == (1 << 30, (1024 + 1234) * MIB, 1 << 30)
    assert len(first) <= 2 * (2 + (first[-1]["time_ns"] - first[0]["time_ns"]) // (10 * MS))


# Clocks.


def assert_no_op_precedes_its_launch(recording):
    launches = {
        call["correlation"]: call["time_ns"] - int(call.get("duration_ns", 0))
        for call in timed(recording, "gpu_call")
    }
    ops = [op for op in recorded_ops(recording) if op[2] in launches]
    assert ops and all(start_ns >= launches[correlation] for start_ns, _, correlation, *_ in ops)


@pytest.mark.parametrize("jump_ms", [3_600_000, -3_600_000, -40])
def test_gpu_times_stay_correct_when_the_wall_clock_jumps(tmp_path, jump_ms):
    settings = {"DOUBLE_STEP_AFTER": 12, "DOUBLE_STEP_MS": jump_ms}
    steps = 6 if abs(jump_ms) > 1000 else 30
    recording = record_job(tmp_path, steps, DOUBLE_LEDGER=tmp_path / "ledger", **settings)
    truth = {(op[2], op[1]): op[0] for op in real_ops(tmp_path / "ledger") if op[5] == "0"}
    found = [op for op in recorded_ops(recording) if op[5] == "0"]
    assert found and all(abs(op[0] - truth[op[2], op[1]]) < MS for op in found)
    assert_no_op_precedes_its_launch(recording)
    mistimed = recording.report["lost"]["gpu_mistimed"]
    if abs(jump_ms) > 1000:
        assert len(found) == len(truth) and not mistimed
    else:  # records near a small jump are ambiguous, so they are dropped
        assert 0 < len(truth) - len(found) <= mistimed


def test_records_with_impossible_times_are_counted_and_left_out(tmp_path):
    faults = {"DOUBLE_MISTIMED_EVERY": 7, "DOUBLE_BACKWARD_EVERY": 11, "DOUBLE_UNTIMED_AFTER": 30}
    recording = record_job(tmp_path, 6, **faults)
    lost = recording.report["lost"]
    assert (lost["gpu_mistimed"], lost["gpu_untimed"], lost["agent_invalid"]) == (4 + 2, 6, 0)
    assert recording.report["gpu"]["devices"][0]["kernels"] == 36 - 12
    assert "impossible times" in gpu_warnings(recording)
    assert "runs out of device memory" in gpu_warnings(recording)
    assert_no_op_precedes_its_launch(recording)


def test_a_kernel_timed_before_its_launch_is_moved_to_the_launch(tmp_path):
    recording = record_job(tmp_path, 3, DOUBLE_EARLY_EVERY=6)
    assert kernels_by_step(recording.steps) == [6] * 3
    assert "that were moved to it: 3." in gpu_warnings(recording)


# Ways to end.

TRAIN = "import signal, time\ncuda.cuInit(0)\ntrain(1, 3)\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("on_thread(ctypes.CDLL(None).exit, 4)", 4),
        ("cuda.double_reset_device()", 0),
    ],
)
def test_a_normal_exit_loses_no_gpu_records(tmp_path, ending, status):
    recording = record_puppet(tmp_path, TRAIN + ending, status)
    assert kernels_by_step(recording.steps) == [2] * 3 and not gpu_warnings(recording)


@pytest.mark.parametrize(
    ("ending", "status", "reason"),
    [
        ("os._exit(5)", 5, "without running its exit handlers"),
        ("signal.raise_signal(signal.SIGTERM)", 128 + signal.SIGTERM, "without running"),
        ("signal.raise_signal(signal.SIGKILL)", 128 + signal.SIGKILL, "without running"),
        ("os.execlp('sleep', 'sleep', '0.3')", 0, "GPU data for process"),
    ],
)
def test_an_abrupt_exit_loses_only_the_last_records_and_gives_a_warning(
    tmp_path, ending, status, reason
):
    source = f"{TRAIN}time.sleep(0.6)\ntrain(4, 4)\n{ending}"
    recording = record_puppet(tmp_path, source, status)
    assert recording.report["gpu"]["devices"][0]["kernels"] >= 6
    assert kernels_by_step(recording.steps)[:2] == [2, 2] and reason in gpu_warnings(recording)


def test_a_program_that_execs_another_is_traced_afresh(tmp_path):
    job = str(PROGRAMS / "cuda-job")
    recording = record_puppet(tmp_path, f"{TRAIN}os.execl({job!r}, {job!r}, '4')")
    assert kernels_by_step(recording.steps)[-4:] == [6] * 4
    assert "called exec" in gpu_warnings(recording) and "ends" not in gpu_warnings(recording)


def test_a_kernel_that_still_runs_at_exit_is_kept_and_is_no_hang(tmp_path):
    recording = record_puppet(tmp_path, TRAIN + "cuda.double_launch_kernel(u64(600_000 * MS), 7)")
    assert len(recording.records("gpu_pending", name="kernel")) == 1
    assert kernels_by_step(recording.steps) == [2] * 3 and not gpu_warnings(recording)
    assert recording.report["verdict"] != "hang"


def test_a_job_that_hangs_and_is_aborted_keeps_its_records_and_names_the_kernel(tmp_path):
    """NCCL's watchdog aborts jobs in this way. CUPTI withholds the buffer with the stuck kernel."""
    source = f"{TRAIN}cuda.double_launch_kernel(u64(600_000 * MS), 7)\ntime.sleep(7)\nos.abort()"
    recording = record_puppet(tmp_path, source, 128 + signal.SIGABRT)
    assert kernels_by_step(recording.steps) == [2] * 3
    (hang,) = (finding for finding in recording.report["findings"] if finding["hang"])
    assert hang["evidence"][0] == "GPU 0 has not finished kernel"


@pytest.mark.thorough
def test_a_cupti_that_hangs_does_not_keep_the_job_from_exiting(tmp_path):
    began = time.monotonic()
    recording = record_job(tmp_path, 2, DOUBLE_HANG="cuptiActivityFlushAll")
    assert time.monotonic() - began < 30 and "GPU data for process" in gpu_warnings(recording)


# Other clients, errors and known bugs.


@pytest.mark.parametrize("manner", ["own_clock", "same_clock"])
def test_another_profiler_may_take_over_and_keeps_all_its_records(tmp_path, manner):
    recording = record_job(tmp_path, 8, "takeover", manner)
    assert "into the recording: another profiler" in gpu_warnings(recording)
    kernels = kernels_by_step(recording.steps)
    assert kernels[:3] == [6] * 3 and kernels[4:] == [None] * 4
    assert recording.printed("rivals_kernels") == "24"


PROFILE = """
profiler.rival_start({subscribes})
train(4, 6)
print("kernels", profiler.rival_stop())
"""
LOAD_PROFILER = 'profiler = ctypes.CDLL("librival.so")\n'


@pytest.mark.parametrize("subscribes", [True, False], ids=["torch 2.14", "torch 2.16"])
@pytest.mark.parametrize("is_loaded_first", [True, False], ids=["loaded first", "loaded later"])
def test_the_jobs_own_profiler_keeps_its_kernels(tmp_path, subscribes, is_loaded_first):
    start = LOAD_PROFILER + TRAIN if is_loaded_first else TRAIN + LOAD_PROFILER
    recording = record_puppet(tmp_path, start + PROFILE.format(subscribes=subscribes))
    assert recording.printed("kernels") == "6"
    assert recording.report["gpu"]["devices"][0]["kernels"] == 6
    assert kernels_by_step(recording.steps)[3:] == [None] * 3
    assert "torch.profiler, asked for CUPTI and was given it" in gpu_warnings(recording)


def test_a_takeover_that_bypasses_our_hooks_is_detected(tmp_path):
    """The other client looked up CUPTI's functions before the agent was loaded."""
    source = f"""{LOAD_PROFILER}
register = ctypes.CDLL("libcupti.so.13").cuptiActivityRegisterCallbacks
{TRAIN}time.sleep(0.6)
register(profiler.rival_lend_buffer, profiler.rival_count_kernels)
train(4, 6)
time.sleep(2)
"""
    recording = record_puppet(tmp_path, source)
    assert "into the recording: another profiler" in gpu_warnings(recording)
    assert kernels_by_step(recording.steps)[3:] == [None] * 3


def test_a_long_kernel_or_an_idle_gpu_is_no_takeover(tmp_path):
    """Before CUDA 13, the records of the agent's takeover check queue behind the kernel's."""
    source = f"{TRAIN}cuda.double_run_kernel(u64(1700 * MS))\ntrain(4, 5)"
    settings = {**of_release("12.8"), "DOUBLE_LEDGER": tmp_path / "log"}
    recording = record_puppet(tmp_path, source, **settings)
    calls = [call["function"] for call in ledger(tmp_path / "log", "cupti")]
    assert "cuptiActivityEnableAndDump" in calls
    assert not recording.records("gpu_status", state="cut_short")
    assert kernels_by_step(recording.steps) == [2] * 5


OTHER_CLIENT = """
rival = ctypes.CDLL("libcupti.so.13")
class Names(ctypes.Structure):
    _fields_ = ("size", ctypes.c_size_t), ("name", ctypes.c_char_p), ("holder", ctypes.c_size_t * 2)
def subscribe():
    names = ctypes.byref(Names(ctypes.sizeof(Names), b"XLA"))
    return rival.cuptiSubscribe_v2(ctypes.byref(u64()), rival.cuptiFinalize, None, names)
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("assert subscribe() == 0", "it is held by CUPTI for XLA (another profiler"),
        ("rival.cuptiSetThreadIdType(1); rival.cuptiActivityEnable(3)", "another profiler"),
    ],
)
def test_a_client_that_came_first_is_left_alone(tmp_path, code, reason):
    recording = record_puppet(tmp_path, f"{OTHER_CLIENT}{code}\n{TRAIN}assert cupti() == 'on'")
    assert_no_gpu(recording, reason)


def test_a_client_that_subscribes_second_is_given_cupti(tmp_path):
    recording = record_puppet(
        tmp_path, f"{OTHER_CLIENT}{TRAIN}assert subscribe() == 0\ntrain(4, 5)"
    )
    assert recording.report["gpu"]["devices"][0]["kernels"] == 6
    assert kernels_by_step(recording.steps)[3:] == [None] * 2


@pytest.mark.parametrize(
    ("release", "settings", "reason"),
    [
        ("12.4", {"DOUBLE_FATAL_AFTER": 3}, 'shut itself down after error 8, "a simulated fault"'),
        ("11.8", {"DOUBLE_FATAL_AFTER": 3}, "flushing CUPTI failed with error 15"),
        ("12.8", {"DOUBLE_KEEP_BUFFERS": 1100}, "kept hundreds of buffers"),
    ],
)
def test_a_cupti_failure_ends_the_gpu_data_but_not_the_job(tmp_path, release, settings, reason):
    source = f"{TRAIN}time.sleep(0.4)\ntrain(4, 5)"
    recording = record_puppet(tmp_path, source, **of_release(release), **settings)
    assert reason in gpu_warnings(recording) and kernels_by_step(recording.steps)[3:] == [None] * 2


def test_known_bugs_and_refused_kinds_are_reported_once_for_all_processes(tmp_path):
    job = f"{PROGRAMS}/cuda-job 2"
    settings = environment(DOUBLE_CUPTI_VERSION=130000, DOUBLE_REFUSE_KIND=2)
    recording = record(tmp_path, "sh", "-c", f"{job} & {job}; wait", env=settings)
    release, kind = sorted(gpu_warnings(recording).splitlines(), reverse=True)
    assert "update to 13.0 Update 1" in release
    assert "refused to record memsets, with error 14 (it clashes" in kind
    assert len(recording.records("gpu_op", name="side")) == 4


def test_each_error_has_its_advice(tmp_path):
    advice = {
        15: "cannot reach",
        33: "virtual GPU",
        41: "confidential",
        43: "MIG",
        77: "CUptiResult",
    }
    jobs = [f"DOUBLE_FAIL=cuptiSubscribe:{code} {PROGRAMS}/cuda-job 0" for code in advice]
    recording = record(tmp_path, "sh", "-c", ";".join(jobs), env=environment())
    for (code, words), status in zip(advice.items(), recording.records("gpu_status"), strict=True):
        facts = f"{DOUBLE}/libcupti.so.13, version 130001, failed with error {code} on a driver "
        assert status["detail"].startswith(facts + "for CUDA 13.0") and words in status["detail"]


# Finding the library.


def test_libcupti_is_found_in_each_layout(tmp_path):
    """Each job maps a library, whose path tells the agent where its Python or its toolkit is."""
    site = "lib/python3.12/site-packages"
    layouts = [
        ("future/libcupti.so.13", f"{site}/nvidia/cu13/lib", f"{site}/jaxlib/xla.so", ""),
        ("12.8/libcupti.so.12", f"{site}/nvidia/cuda_cupti/lib", f"{site}/jaxlib/xla.so", ""),
        ("12.4/libcupti.so.12", "lib", f"{site}/jaxlib/xla.so", ""),
        ("12.4/libcupti.so.12", "lib", "other.so", "CONDA_PREFIX"),
        ("11.8/libcupti.so.11.8", "extras/CUPTI/lib64", "other.so", "CUDA_HOME"),
        ("13.5/libcupti.so.13", "lib64", "other.so", "CUDA_PATH"),
        ("11.8/libcupti.so.11.8", "extras/CUPTI/lib64", "lib64/libcudart.so.11.0", ""),
    ]
    jobs, expected = [], []
    for number, (double, directory, mapped, variable) in enumerate(layouts):
        root = tmp_path / str(number)
        for path in root / directory, (root / mapped).parent:
            path.mkdir(parents=True, exist_ok=True)
        expected.append(pathlib.Path(shutil.copy(RELEASES / double, root / directory)))
        shutil.copy(DOUBLE / "libframework.so", root / mapped)
        jobs.append(
            f"LD_PRELOAD={root / mapped} {variable or 'NOTHING'}={root} {PROGRAMS}/cuda-job 1"
        )
    recording = record(tmp_path / "logs", "sh", "-c", ";".join(jobs))
    found = [status["detail"] for status in recording.records("gpu_status", state="tracing")]
    assert [pathlib.Path(detail.split(",")[0]).resolve() for detail in found] == expected
    assert recording.report["gpu"]["devices"][0]["kernels"] == 6 * len(layouts)


def test_a_named_libcupti_too_new_for_the_driver_is_never_called(tmp_path):
    hidden = shutil.copy(DOUBLE / "libcupti.so.13", tmp_path / "libcupti.so.2025.3.1")
    settings = {"STALLPLANE_CUPTI": hidden, "DOUBLE_LEDGER": tmp_path / "ledger"}
    recording = record_job(tmp_path, 1, DOUBLE_DRIVER_VERSION=12040, **settings)
    assert_no_gpu(recording, "is for CUDA 13, but the driver supports only 12")
    assert not ledger(tmp_path / "ledger", "cupti")


@pytest.mark.parametrize("release", ["11.8", "12.8"])
def test_nvidias_older_libraries_fail_cleanly_with_no_driver(tmp_path, release):
    (real,) = (RELEASES / release / "real").glob("libcupti.so.*")
    assert_no_gpu(record_job(tmp_path, 1, STALLPLANE_CUPTI=real), "cannot reach the driver")


def test_the_double_aborts_on_misuse_of_cupti():
    """Otherwise the other tests could pass with an agent that misuses CUPTI."""
    for code, words in [
        ("rival.cuptiActivityFlushAll(0)", "before any buffer"),
        (
            "subscribe(); cuda.double_launch_kernel(u64(9999 * MS), 7); rival.cuptiFinalize()",
            "races",
        ),
        ("subscribe(); os.fork() or subscribe(); os.wait(); os.abort()", "forked child"),
    ]:
        done = run(
            *puppet(OTHER_CLIENT + code), env=environment(), input="", status=-signal.SIGABRT
        )
        assert words in done.stderr
