"""Jobs under seccomp filters: they keep their marks where they can, and are never killed."""

import sys

import pytest

from harness import BUILD, Recording, needs_root, record, record_command, run
from seccomp_filter import filtering

pytestmark = [needs_root, pytest.mark.parallel]

LOAD = f"import ctypes, os, sys, time\nlibrary = ctypes.CDLL('{BUILD}/libstallplane.so')\n"
MARK = """
for number in range(10):
    library.stallplane_step_begin(number)
    time.sleep(0.02)
    library.stallplane_step_end()
"""
# Waits for activation. The ring's `stop` word is at offset 192, and its bit 0 is set until then.
AWAIT_ACTIVATION = """
line = next(line for line in open("/proc/self/maps") if "stallplane-dormant" in line)
stop = ctypes.c_uint32.from_address(int(line.split("-")[0], 16) + 192)
while stop.value & 1: time.sleep(0.01)
"""
NO_PROBES = "setpriv", "--no-new-privs", "--bounding-set=-sys_admin,-bpf,-perfmon"
FORK = "if os.fork(): sys.exit(os.wait()[1] != 0)\n"


def marked_steps(recording):
    return sum(len(loop["steps"]) for loop in recording.report["loops"] if loop["source"] == "api")


def filter_itself(directory, call):
    library = filtering(directory, call, "KILL_PROCESS", "-shared", "-fPIC")
    return f"assert ctypes.CDLL('{library}').install() == 0\n"


@pytest.mark.parametrize("call", ["socket", "connect", "sendmsg", "memfd_create", "ftruncate"])
def test_a_filter_that_kills_on_the_agents_syscalls_loses_only_the_marks(tmp_path, call):
    wrapper = filtering(tmp_path, call, "KILL_PROCESS")
    recording = record(tmp_path / "logs", wrapper, sys.executable, "-I", "-c", LOAD + FORK + MARK)
    assert "could not reach this recording" in recording.stderr


def test_an_unreachable_recording_is_also_reported_without_probes(tmp_path):
    job = filtering(tmp_path, "socket", "KILL_PROCESS"), sys.executable, "-I", "-c"
    waits = (
        f"while os.path.getsize(glob.glob('{tmp_path}/logs/*/*/*/*')[0]) == size: time.sleep(0.1)"
    )
    size = f"size = os.path.getsize(glob.glob('{tmp_path}/logs/*/*/*/*')[0])"
    # Waits for two of the collector's flushes.
    source = LOAD + "import glob\n" + f"{size}\n{waits}\n" * 2
    recording = record(tmp_path / "logs", *job, source, options=["--no-sudo"], prefix=NO_PROBES)
    assert "could not reach this recording" in recording.stderr


def test_a_job_is_not_run_without_probes_that_are_required(tmp_path):
    options = ["--no-sudo", "--require-probes"]
    command = record_command(tmp_path / "logs", "touch", tmp_path / "ran", options=options)
    assert "the probes are required" in run(*NO_PROBES, *command, status=125).stderr
    assert not (tmp_path / "ran").exists()
    run(*command)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("obstacle", ["refusal", "environment", "network", "record"])
def test_an_agent_that_cannot_connect_is_activated_from_outside(tmp_path, obstacle):
    wrappers = {
        "refusal": [filtering(tmp_path, "socket")],
        "environment": ["env", "-i"],
        "network": ["unshare", "--net"],
        "record": record_command(tmp_path / "inner"),
    }
    job = sys.executable, "-I", "-c", LOAD + AWAIT_ACTIVATION + MARK
    recording = record(tmp_path / "logs", *wrappers[obstacle], *job)
    assert marked_steps(recording) == 10 and "could not reach" not in recording.stderr


@pytest.mark.parametrize("call", ["socket", "openat", "clone"])
def test_a_job_that_filters_itself_after_loading_keeps_its_marks(tmp_path, call):
    job = LOAD + filter_itself(tmp_path, call) + MARK + "os._exit(0)"
    assert marked_steps(record(tmp_path / "logs", sys.executable, "-I", "-c", job)) == 10


@pytest.mark.parametrize("forks_first", [False, True])
def test_a_forked_child_under_a_late_filter_lives(tmp_path, forks_first):
    filtered = filter_itself(tmp_path, "socket")
    job = LOAD + (FORK + filtered if forks_first else filtered + FORK) + MARK
    record(tmp_path / "logs", sys.executable, "-I", "-c", job)


@pytest.mark.parametrize("filters_record_too", [False, True])
def test_marks_arrive_under_a_filter_like_dockers(tmp_path, filters_record_too):
    wrapper, logs = filtering(tmp_path, "keyctl"), tmp_path / "logs"
    job = sys.executable, "-I", "-c", LOAD + FORK + MARK
    if filters_record_too:
        run(wrapper, *record_command(logs, *job))
    else:
        run(*record_command(logs, wrapper, *job))
    recording = Recording(logs)
    assert marked_steps(recording) == 10
    # The agent forks a process to try out a filter, unless `record` is under the same filter.
    assert len(recording.records("thread", event="fork")) == 1 + (not filters_record_too)
