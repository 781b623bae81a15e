"""The API and the dormant agent on a host that has a daemon, and recordings that outlive it."""

import os
import shutil
import signal
import subprocess

import pytest

from cuda_double import DOUBLE
from daemons import Daemon, daemon_on_own_host
from harness import ROOT, STALLPLANE, TIMEOUT_S, Recording, has_begun, needs_root, wait_until
from users import ALICE, NO_DETAILED_CAPTURES, PYTHON, as_user, workspace_of

pytestmark = [needs_root, pytest.mark.parallel]
ONE_DETAILED_CAPTURE = (
    NO_DETAILED_CAPTURES.replace("first_steps = 0", "first_steps = 5") + "    look = 1s"
)
TRAINER = """
cuda.cuInit(0)
library, done = loaded("libstallplane.so.0"), threading.Event()
def go_on(number=1):
    while not done.wait(0.01):
        train(number, number)
        number += 1
trainer = threading.Thread(target=go_on)
"""


def start_puppet(workspace, *prefix):
    """Starts a CUDA job as Alice, with the agent in its environment."""
    for library in DOUBLE.glob("libcu*"):
        workspace.copy(library)
    script = workspace.copy(ROOT / "tests/programs/cuda_puppet.py")
    agent = workspace.home / "libstallplane.so.0"
    variables = f"LD_LIBRARY_PATH={workspace.home}", f"CUDA_INJECTION64_PATH={agent}"
    return workspace.start(*as_user(ALICE), "env", *variables, *prefix, *PYTHON, script, TRAINER)


def start_recorder(workspace, logdir, pid):
    command = *as_user(ALICE), workspace.binary, "record", "--no-sudo", "-o", logdir, "--pid", pid
    recorder = workspace.host.start(*command, cwd=workspace.home, stderr=subprocess.PIPE)
    assert "Ctrl-C ends it" in recorder.stderr.readline()
    return recorder


def with_gpu_work(recording):
    return {s["number"] for s in recording.steps if s["gpu"] and s["gpu"]["kernels"] == 2}


def numbers(recording):
    return {step["number"] for step in recording.steps}


def test_a_detailed_capture_activates_a_dormant_agent_and_deactivates_it_afterwards(tmp_path):
    with (
        daemon_on_own_host(tmp_path, settings=ONE_DETAILED_CAPTURE) as daemon,
        workspace_of(daemon) as workspace,
    ):
        job = start_puppet(workspace)
        assert job.send("cupti()") == "unloaded"
        job.send("trainer.start()")
        detailed = daemon.await_run("new_job")
        assert job.send("cupti()") == "off"
    assert detailed.report["gpu"]["recorded"] and with_gpu_work(detailed)
    assert min(with_gpu_work(detailed)) > 5  # the monitor recorded the first steps without CUPTI


@pytest.mark.thorough
def test_every_recording_of_one_job_gets_its_marks_and_its_gpu_work(tmp_path):
    """The five recordings: `record`, stallplane_start, --pid, the monitor, a detailed capture."""
    with (
        daemon_on_own_host(tmp_path, settings=ONE_DETAILED_CAPTURE) as daemon,
        workspace_of(daemon) as workspace,
    ):
        job = start_puppet(
            workspace, workspace.binary, "record", "--no-sudo", "-o", "launched", "--"
        )
        attacher = start_recorder(workspace, "attached", job.send("os.getpid()"))
        assert job.send("library.stallplane_start(b'own', None)") == "0"
        job.send("trainer.start()")
        detailed_steps = with_gpu_work(daemon.await_run("new_job"))
        assert job.send("cupti()") == "on"
        job.send("done.set(), trainer.join(), library.stallplane_stop(True)")
        job.communicate(timeout=TIMEOUT_S)
        attacher.communicate(timeout=TIMEOUT_S)
        daemon.host.run(STALLPLANE, "snapshot", "-o", tmp_path / "watched")

        assert detailed_steps and daemon.log.count(f"recording for user {ALICE}") == 3
        for name in "launched", "attached", "own":
            assert with_gpu_work(Recording(workspace.home / name)) >= detailed_steps, name
    assert numbers(Recording(tmp_path / "watched")) >= detailed_steps


PYTHON_JOB = """
import sys, time
sys.path.insert(0, "site")
import stallplane as profiler
def train(first, last):
    for step in range(first, last + 1):
        with profiler.Trace("train", step_num=step, _r=1):
            time.sleep(0.03)
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
"""


def start_python_job(workspace):
    shutil.copytree(ROOT / "userspace/python/stallplane", workspace.home / "site/stallplane")
    (workspace.home / "libstallplane.so").symlink_to("libstallplane.so.0")
    build = "env", f"STALLPLANE_BUILD={workspace.home}"
    return workspace.start(*as_user(ALICE), *build, *PYTHON, "-c", PYTHON_JOB)


def test_steps_from_the_python_package_reach_the_users_recording_and_the_monitor(tmp_path):
    options = "--metrics", "9100"
    with (
        daemon_on_own_host(tmp_path, *options, settings=NO_DETAILED_CAPTURES) as daemon,
        workspace_of(daemon) as workspace,
    ):
        job = start_python_job(workspace)
        metric = "step_duration_seconds_count"
        wait_until(lambda: job.send("train(0, 2)") and daemon.metric(metric))
        job.send("profiler.start('logs'), train(101, 110), profiler.stop() and None")
        daemon.host.run(STALLPLANE, "snapshot", "-o", tmp_path / "watched")
        own = Recording(workspace.home / "logs")
        assert own.report["recording"]["probes"] and numbers(own) == set(range(101, 111))
        assert f"recording for user {ALICE}" in daemon.log
    assert numbers(Recording(tmp_path / "watched")) >= set(range(101, 111))


def test_a_recording_outlives_a_killed_daemon_and_a_new_daemon_accepts_requests(tmp_path):
    with (
        daemon_on_own_host(tmp_path, settings=NO_DETAILED_CAPTURES) as daemon,
        workspace_of(daemon) as workspace,
    ):
        job = start_puppet(workspace)
        recorder = start_recorder(workspace, "logs", job.inner_pid)
        wait_until(
            lambda: Recording(workspace.home / "logs").records("gpu_status", state="tracing")
        )
        job.send("train(1, 3)")
        daemon.signal(signal.SIGKILL)
        daemon.process.wait(TIMEOUT_S)
        job.send("train(4, 6)")
        orphaned = workspace.record("--", "true")
        assert "going on without the daemon" in orphaned.stderr
        Daemon(daemon.host, tmp_path, settings=NO_DETAILED_CAPTURES)
        assert workspace.record("--", "true").report["recording"]["probes"]
        job.send("train(7, 9)")
        job.communicate(timeout=TIMEOUT_S)
        recorder.communicate(timeout=TIMEOUT_S)
        recording = Recording(workspace.home / "logs")
        assert recorder.returncode == 0 and recording.report["complete"]
        assert with_gpu_work(recording) == set(range(1, 10))


@pytest.mark.thorough
def test_a_job_outlives_a_service_manager_that_kills_every_collector(tmp_path):
    with (
        daemon_on_own_host(tmp_path, settings=NO_DETAILED_CAPTURES) as daemon,
        workspace_of(daemon) as workspace,
    ):
        record = workspace.binary, "record", "--no-sudo", "-o", "logs", "--"
        job = start_puppet(workspace, "sh", "-c", 'exec "$@" 2> said', "-", *record)
        job.send("train(1, 3)")
        recording = workspace.home / "logs"
        wait_until(lambda: has_begun(recording) and Recording(recording).records("mark"), 0.3)
        for pid in daemon.processes():
            os.kill(pid, signal.SIGKILL)
        daemon.process.wait(TIMEOUT_S)
        assert job.send("train(4, 6)") == "None"
        job.communicate(timeout=TIMEOUT_S)
        assert job.returncode == 0
        assert "the collector ended unexpectedly" in (workspace.home / "said").read_text()
        assert not Recording(recording).report["complete"]
