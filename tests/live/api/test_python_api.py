"""The Python package. Many tests cover a way in which TensorFlow's profiler fails its users."""

import sys

import pytest

from attaching import attached, evidence_of, running
from harness import (
    PROGRAMS,
    STALLPLANE,
    WORKLOADS,
    Recording,
    ask_xprof,
    interpreter,
    needs_probes,
    needs_root,
)
from python_jobs import environment, numbers, run_job, write_job

pytestmark = pytest.mark.parallel

DOUBLE = PROGRAMS / "double"
CUDA = f"""
    import ctypes
    def load_cuda():
        cuda = ctypes.CDLL({str(DOUBLE / "libcuda.so.1")!r})
        cuda.cuInit(0)
        return cuda
    def train_on(cuda, first, last):
        for step in range(first, last + 1):
            with profiler.Trace("train", step_num=step):
                cuda.double_run_kernel(ctypes.c_uint64(1000000))
"""


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_a_program_for_tensorflows_profiler_works_by_changing_one_import(tmp_path, version):
    source = """
        options = profiler.ProfilerOptions(host_tracer_level=3, python_tracer_level=1,
                                           device_tracer_level=1)
        profiler.start("first", options=options)
        for step in range(6):
            with profiler.Trace("train", step_num=step, _r=1):
                with profiler.Trace("forward", layer=2) as trace:
                    trace.set_metadata(loss=0.5)
                    time.sleep(0.005)
        profiler.stop()
        with profiler.Profile("second", QUICK):
            train(10, 12)
    """
    done = run_job(tmp_path, source, python=interpreter(version))
    first = Recording(tmp_path / "first")
    assert numbers(first) == [0, 1, 2, 3, 4, 5] and numbers(Recording(tmp_path / "second")) == [
        10,
        11,
        12,
    ]
    assert first.records("mark", name="forward layer=2") and first.records(
        "mark", name="metadata loss=0.5"
    )
    assert f"xprof --logdir {tmp_path}/first" in done.stderr and not done.stdout


def test_the_errors_name_the_owner_and_leave_no_state(tmp_path):
    source = """
        import threading
        assert "no profiler" in raises(profiler.UnavailableError, profiler.stop)
        assert "URL" in raises(profiler.ProfilerError, profiler.start, "gs://bucket/logs")
        assert "URL" in raises(profiler.ProfilerError, profiler.start, pathlib.Path("s3://bucket"))
        assert "Not a directory" in raises(profiler.ProfilerError, profiler.start, "/dev/null/x")
        raises(ValueError, profiler.start, "a\\0b")
        raises(TypeError, profiler.start, 5)

        owner = threading.Thread(target=lambda: profiler.start("logs", QUICK), name="evaluator")
        owner.start(); owner.join()
        print(raises(profiler.ProfilerAlreadyRunningError, profiler.start, "other"))
        assert profiler.stop(save=False) is None
        raises(profiler.ProfilerNotRunningError, profiler.stop)
        assert not list(pathlib.Path().glob("*/plugins/profile/*"))
        assert "STALLPLANE_AGENT" not in os.popen("env").read()
    """
    message = run_job(tmp_path, source).stdout
    assert "evaluator" in message and f"{tmp_path}/job.py:" in message and "into logs" in message


def test_a_wrong_option_raises_before_anything_starts(tmp_path):
    source = """
        for name, value in [("host_tracer_level", 4), ("python_tracer_level", 2),
                            ("device_tracer_level", -1), ("delay_ms", -5)]:
            assert name in raises(ValueError, profiler.ProfilerOptions, **{name: value})
            assert name in raises(TypeError, profiler.ProfilerOptions, **{name: "1"})
            raises(ValueError, profiler.start, "logs", QUICK._replace(**{name: value}))
        raises(TypeError, profiler.Profile, "logs", {"host_tracer_level": 2})
        assert tuple(profiler.ProfilerOptions()) == (2, 0, 1, None)
    """
    run_job(tmp_path, source)
    assert not (tmp_path / "logs").exists()


def test_a_failing_stop_never_hides_the_users_exception(tmp_path):
    source = """
        import shutil
        def fail_to_save(exception):
            with profiler.Profile("logs", QUICK):
                shutil.rmtree("logs"); open("logs", "w").close()
                if exception:
                    raise exception
        assert raises(KeyError, fail_to_save, KeyError("mine")) == "'mine'"
        os.remove("logs")
        assert "Not a directory" in raises(profiler.ProfilerError, fail_to_save, None)
        with profiler.Profile("stopped inside", QUICK):
            profiler.stop()
            profiler.start("another's", QUICK)
        assert profiler.stop()
    """
    assert "Not a directory" in run_job(tmp_path, source).stderr


def test_every_spelling_of_a_path_gives_the_same_result(tmp_path):
    source = """
        wanted = pathlib.Path.home() / "my logs é"
        for path in ["~/my logs é", f"{wanted}/", f"{wanted.parent}//my logs é//", wanted,
                     "./my logs é", bytes(wanted), pathlib.Path("~/my logs é")]:
            profiler.start(path, QUICK)
            os.chdir("/")
            train(1, 2)
            result = profiler.stop()
            os.chdir(wanted.parent)
            assert result.logdir == wanted, (path, result.logdir)
            assert f"xprof --logdir '{wanted}'\\n" in result.text, result.text
        assert len(list(wanted.glob("plugins/profile/*/*.xplane.pb"))) == 7
        with profiler.Profile("run[1]", QUICK):
            print("started", file=sys.stderr)
    """
    done = run_job(tmp_path, source, HOME=tmp_path, LC_ALL="C.UTF-8")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.py", "my logs é", "run[1]"]
    assert "run[1]" in done.stderr.split("started\n")[0]


def test_steps_marks_each_batch_and_its_wait_and_not_the_end_of_the_data(tmp_path):
    source = """
        def batches(count):
            for batch in range(count):
                time.sleep(0.02)
                yield batch
        with profiler.Profile("logs", QUICK):
            for epoch in range(2):
                assert list(profiler.steps(batches(3))) == [0, 1, 2]
            for batch in profiler.steps(batches(9)):
                break
            raises(ZeroDivisionError, list, profiler.steps(1 / n for n in [0]))
            time.sleep(0.5)
    """
    run_job(tmp_path, source)
    recording = Recording(tmp_path / "logs")
    assert numbers(recording) == [1, 2, 3, 4, 5, 6, 7]
    assert all(step["input_ns"] >= 20_000_000 for step in recording.steps)
    assert recording.report["recording"]["end_ns"] - recording.steps[-1]["end_ns"] > 500_000_000


@needs_probes
@pytest.mark.serial
@pytest.mark.thorough
def test_steps_and_their_cause_appear_with_no_trace(tmp_path):
    source = f"""
        sys.path.insert(0, {str(WORKLOADS)!r})
        import torch_http_store
        sys.argv[1:] = "--steps", "20"
        with profiler.Profile("logs"):
            torch_http_store.main()
    """
    run_job(tmp_path, source)
    recording = Recording(tmp_path / "logs")
    assert len(recording.steps) == 20 and recording.report["loops"][0]["source"] == "pytorch"
    assert "fetch_object" in evidence_of(recording.report["findings"][0])
    assert len(ask_xprof(recording.xspace, "input")["input"]) == 18


def test_with_no_steps_the_overview_says_why(tmp_path):
    run_job(tmp_path, "with profiler.Profile('logs', QUICK): pass")
    warnings = ask_xprof(Recording(tmp_path / "logs").xspace, "overview")["overview"]["warnings"]
    assert any("No steps were found" in text and "step_num" in text for text in warnings)


def test_the_result_shows_its_report_in_a_notebook(tmp_path):
    source = """
        profiler.start("<b>logs", QUICK)
        train(1, 3)
        result = profiler.stop()
        assert "3 steps" in repr(result) and "3 steps" in result._repr_html_()
        assert "<b>" not in result._repr_html_() and "&lt;b&gt;logs" in result._repr_html_()
        assert len(result.report["loops"][0]["steps"]) == 3
        assert "memory" in result._repr_html_().lower()
    """
    run_job(tmp_path, source)


@needs_probes
@pytest.mark.serial
def test_the_host_and_python_levels_have_their_effects(tmp_path):
    source = """
        def spin():
            until = time.thread_time() + 0.05
            while time.thread_time() < until:
                sum(range(1000))
        for host, python in (0, 0), (1, 0), (2, 0), (3, 0), (2, 1), (0, 1):
            with profiler.Profile(f"{host}{python}", profiler.ProfilerOptions(host, python)):
                for step in profiler.steps(range(10)):
                    spin()
    """
    run_job(tmp_path, source)
    names = "00", "10", "20", "30", "21", "01"
    runs = {name: Recording(tmp_path / name) for name in names}
    settings = [runs[name].report["recording"] for name in names[:4]]
    assert [s["probes"] and s["level"] for s in settings] == [False, "light", "normal", "full"]
    samples = {name: len(runs[name].records("stack", trigger="cpu")) for name in names}
    assert samples["10"] == 0 and 0 < 2 * samples["20"] < min(samples["21"], samples["01"])


@pytest.mark.serial
def test_a_delay_postpones_the_recording_and_not_the_job(tmp_path):
    source = """
        late = QUICK._replace(delay_ms=500)
        asked_ns = time.monotonic_ns()
        with profiler.Profile("logs", late) as profile:
            train(1, 30, 0.05)
        assert profile.result.report["recording"]["start_ns"] >= asked_ns + 500_000_000
        with profiler.Profile("never", QUICK._replace(delay_ms=1_000_000)) as profile:
            train(1, 3)
        assert profile.result is None
    """
    done = run_job(tmp_path, source)
    recording = Recording(tmp_path / "logs")
    assert numbers(recording)[0] > 1 and numbers(recording)[-1] == 30
    assert recording.report["lost"]["total"] == 0 and "before its delay" in done.stderr


@pytest.mark.parametrize("order", ["cuda first", "profiler first"])
@pytest.mark.serial
def test_gpu_work_is_recorded_in_each_window_and_cupti_is_off_between(tmp_path, order):
    source = f"""
        def is_recording():
            return ctypes.CDLL("libcupti.so.13").double_is_recording() & 1
        cuda = load_cuda() if {order == "cuda first"} else None
        for name, options in [("a", QUICK), ("b", QUICK), ("late", QUICK._replace(delay_ms=1)),
                              ("off", QUICK._replace(device_tracer_level=0))]:
            with profiler.Profile(name, options):
                cuda = cuda or load_cuda()
                while name == "late" and not is_recording():
                    time.sleep(0.01)
                time.sleep(0.1)
                train_on(cuda, 1, 4)
            assert not is_recording()
            train_on(cuda, 5, 6)
    """
    run_job(tmp_path, CUDA.replace("\n    ", "\n        ") + source, LD_LIBRARY_PATH=DOUBLE)
    for name in "a", "b", "late":
        report = Recording(tmp_path / name).report
        assert [step["gpu"]["kernels"] for step in report["loops"][0]["steps"]] == [1] * 4
        assert [(d["name"], d["kernels"]) for d in report["gpu"]["devices"]] == [
            ("Simulated GPU", 4)
        ]
        assert report["lost"]["total"] == 0
    assert Recording(tmp_path / "off").report["gpu"]["reason"] == "device_tracer_level is 0"


def test_under_record_one_cupti_serves_both(tmp_path):
    source = """
    cuda = load_cuda()
    train_on(cuda, 1, 3)
    with profiler.Profile("inner", QUICK):
        train_on(cuda, 4, 5)
    train_on(cuda, 6, 9)
    """
    outer = STALLPLANE, "record", "-o", "outer", "--"
    run_job(tmp_path, CUDA + source, prefix=outer, LD_LIBRARY_PATH=DOUBLE)
    for name, steps in ("inner", 2), ("outer", 9):
        recording = Recording(tmp_path / name)
        assert [step["gpu"]["kernels"] for step in recording.steps] == [1] * steps
        assert recording.report["gpu"]["devices"][0]["kernels"] == steps


@needs_root
@pytest.mark.serial
def test_the_api_works_while_another_tracer_is_attached(tmp_path):
    source = """
        print("ready", flush=True); input()
        with profiler.Profile("inner"):
            train(1, 5)
        print("done", flush=True); input()
    """
    with (
        running(
            sys.executable, write_job(tmp_path, source), cwd=tmp_path, env=environment()
        ) as job,
        attached(tmp_path / "outer", "--pid", job.pid) as outer,
    ):
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == "done\n"
    for recording in outer, Recording(tmp_path / "inner"):
        assert len(recording.records("syscall", tid=job.pid, name="clock_nanosleep")) == 5


def test_a_missing_libcupti_is_reported_at_once_and_in_the_overview(tmp_path):
    source = """
    cuda = load_cuda()
    with profiler.Profile("logs", QUICK):
        print("started", file=sys.stderr)
        train_on(cuda, 1, 3)
    """
    done = run_job(tmp_path, CUDA + source, DOUBLE_DRIVER_VERSION=11080, CUDA_HOME="/opt/cuda")
    at_once = done.stderr.split("started\n")[0]
    overview = ask_xprof(Recording(tmp_path / "logs").xspace, "overview")["overview"]
    for text in at_once, " ".join(overview["warnings"]):
        assert "no libcupti" in text and "/opt/cuda/" in text and "pip install" in text


@needs_root
def test_with_no_privilege_the_caller_is_sampled_and_the_report_says_why(tmp_path):
    source = """
        with profiler.Profile("logs"):
            with profiler.Trace("caf\\u00e9 \\udc80"):
                train(1, 3)
    """
    done = run_job(tmp_path, source, prefix=["setpriv", "--bounding-set=-all"])
    assert "CAP_BPF and CAP_PERFMON" in " ".join(done.stderr.split())
    recording = Recording(tmp_path / "logs")
    assert numbers(recording) == [1, 2, 3] and recording.report["recording"]["source"] == "sampled"
    assert recording.records("mark", kind="push")


KILLER = """
    def tracers():
        for path in pathlib.Path("/proc").glob("[0-9]*/fd/*"):
            try:
                if os.readlink(path).startswith(f"{os.getcwd()}/logs/"):
                    yield int(path.parts[2])
            except OSError:
                pass
    profiler.start("logs", QUICK)
    train(1, 3)
    (capture,) = pathlib.Path("logs").rglob("*.stallplane")
    size = capture.stat().st_size
    while capture.stat().st_size == size:
        time.sleep(0.05)
    pids = set(tracers())
    parents = {int(open(f"/proc/{pid}/stat").read().split()[3]): pid for pid in pids}
    ((recorder, collector),) = ((pid, parents[pid]) for pid in pids if pid in parents)
"""


@pytest.mark.parametrize("victims", ["collector", "recorder", "recorder, collector"])
def test_a_killed_tracer_loses_only_the_rest_of_the_profile(tmp_path, victims):
    source = f"""
    for pid in [{victims}]:
        os.kill(pid, 9)
    train(4, 6)
    result = profiler.stop()
    assert not result.report["complete"] and len(result.report["loops"][0]["steps"]) >= 3
    with profiler.Profile("again", QUICK):
        train(1, 2)
    """
    assert "ended early" in run_job(tmp_path, KILLER + source).stderr
    assert Recording(tmp_path / "logs").xspace and numbers(Recording(tmp_path / "again")) == [1, 2]


def test_a_profile_that_is_never_stopped_is_saved_at_exit_even_after_ctrl_c(tmp_path):
    source = """
        import signal
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, lambda *_: sys.exit(4))
        profiler.start("logs", QUICK)
        train(1, 3)
        os.killpg(0, signal.SIGINT)
    """
    assert "3 steps" in run_job(tmp_path, source, status=4).stderr
    assert Recording(tmp_path / "logs").report["complete"]


def test_a_program_that_starts_during_the_recording_is_recorded(tmp_path):
    source = """
        import subprocess
        if sys.argv[1:]:
            train(7, 9)
        else:
            with profiler.Profile("logs", QUICK):
                subprocess.run([sys.executable, __file__, "child"], check=True)
    """
    run_job(tmp_path, source)
    assert numbers(Recording(tmp_path / "logs")) == [7, 8, 9]
