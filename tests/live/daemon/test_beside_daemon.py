"""The API and the dormant agent on a host that has a daemon, and recordings that outlive it."""

import os
import shutil
import signal
import subprocess

import pytest

from cuda_double import DOUBLE
from daemons import Daemon, daemon_on_own_host
from harness import ROOT, STALLPLANE, TIMEOUT_S, Recording, has_begun, needs_root, wait_until
from users import ALICE, NO_LOOKS, PYTHON, as_user, scene_of

pytestmark = [needs_root, pytest.mark.parallel]
ONE_LOOK = NO_LOOKS.replace("first_steps = 0", "first_steps = 5") + "    look = 1s"
TRAINER = """
cuda.cuInit(0)
library, done = loaded("libstallplane.so.0"), threading.Event()
def go_on(number=1):
    while not done.wait(0.01):
        train(number, number)
        number += 1
trainer = threading.Thread(target=go_on)
"""


def start_puppet(scene, *prefix):
    """Alice's, with the agent in its environment."""
    for library in DOUBLE.glob("libcu*"):
        scene.copy(library)
    script = scene.copy(ROOT / "tests/programs/cuda_puppet.py")
    agent = scene.home / "libstallplane.so.0"
    variables = f"LD_LIBRARY_PATH={scene.home}", f"CUDA_INJECTION64_PATH={agent}"
    return scene.start(*as_user(ALICE), "env", *variables, *prefix, *PYTHON, script, TRAINER)


def start_recorder(scene, logdir, pid):
    command = *as_user(ALICE), scene.binary, "record", "--no-sudo", "-o", logdir, "--pid", pid
    recorder = scene.host.start(*command, cwd=scene.home, stderr=subprocess.PIPE)
    assert "Ctrl-C ends it" in recorder.stderr.readline()
    return recorder


def with_gpu_work(recording):
    return {s["number"] for s in recording.steps if s["gpu"] and s["gpu"]["kernels"] == 2}


def numbers(recording):
    return {step["number"] for step in recording.steps}


def test_a_look_switches_a_dormant_agent_on_and_off_again(tmp_path):
    with daemon_on_own_host(tmp_path, settings=ONE_LOOK) as daemon, scene_of(daemon) as scene:
        job = start_puppet(scene)
        assert job.tell("cupti()") == "unloaded"
        job.tell("trainer.start()")
        look = daemon.await_run("new_job")
        assert job.tell("cupti()") == "off"
    assert look.report["gpu"]["recorded"] and with_gpu_work(look)
    assert min(with_gpu_work(look)) > 5  # the watch saw the first steps with no CUPTI


@pytest.mark.thorough
def test_every_recording_of_one_job_gets_its_marks_and_its_gpu_work(tmp_path):
    """It is under `record`, calls stallplane_start, and is attached to, watched and looked at."""
    with daemon_on_own_host(tmp_path, settings=ONE_LOOK) as daemon, scene_of(daemon) as scene:
        job = start_puppet(scene, scene.binary, "record", "--no-sudo", "-o", "launched", "--")
        attacher = start_recorder(scene, "attached", job.tell("os.getpid()"))
        assert job.tell("library.stallplane_start(b'own', None)") == "0"
        job.tell("trainer.start()")
        looked_at = with_gpu_work(daemon.await_run("new_job"))
        assert job.tell("cupti()") == "on"
        job.tell("done.set(), trainer.join(), library.stallplane_stop(True)")
        job.communicate(timeout=TIMEOUT_S)
        attacher.communicate(timeout=TIMEOUT_S)
        daemon.host.run(STALLPLANE, "snapshot", "-o", tmp_path / "watched")

        assert looked_at and daemon.log.count(f"recording for user {ALICE}") == 3
        for name in "launched", "attached", "own":
            assert with_gpu_work(Recording(scene.home / name)) >= looked_at, name
    assert numbers(Recording(tmp_path / "watched")) >= looked_at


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


def start_python_job(scene):
    shutil.copytree(ROOT / "userspace/python/stallplane", scene.home / "site/stallplane")
    (scene.home / "libstallplane.so").symlink_to("libstallplane.so.0")
    build = "env", f"STALLPLANE_BUILD={scene.home}"
    return scene.start(*as_user(ALICE), *build, *PYTHON, "-c", PYTHON_JOB)


def test_the_packages_steps_reach_the_users_own_recording_and_the_watch(tmp_path):
    options = "--metrics", "9100"
    with (
        daemon_on_own_host(tmp_path, *options, settings=NO_LOOKS) as daemon,
        scene_of(daemon) as scene,
    ):
        job = start_python_job(scene)
        watched = "step_duration_seconds_count"
        wait_until(lambda: job.tell("train(0, 2)") and daemon.metric(watched))
        job.tell("profiler.start('logs'), train(101, 110), profiler.stop() and None")
        daemon.host.run(STALLPLANE, "snapshot", "-o", tmp_path / "watched")
        own = Recording(scene.home / "logs")
        assert own.report["recording"]["probes"] and numbers(own) == set(range(101, 111))
        assert f"recording for user {ALICE}" in daemon.log
    assert numbers(Recording(tmp_path / "watched")) >= set(range(101, 111))


def test_a_recording_outlives_a_killed_daemon_and_the_next_one_serves(tmp_path):
    with daemon_on_own_host(tmp_path, settings=NO_LOOKS) as daemon, scene_of(daemon) as scene:
        job = start_puppet(scene)
        recorder = start_recorder(scene, "logs", job.inner_pid)
        wait_until(lambda: Recording(scene.home / "logs").records("gpu_status", state="tracing"))
        job.tell("train(1, 3)")
        daemon.signal(signal.SIGKILL)
        daemon.process.wait(TIMEOUT_S)
        job.tell("train(4, 6)")
        orphaned = scene.record("--", "true")
        assert "going on without the daemon" in orphaned.stderr
        Daemon(daemon.host, tmp_path, settings=NO_LOOKS)
        assert scene.record("--", "true").report["recording"]["probes"]
        job.tell("train(7, 9)")
        job.communicate(timeout=TIMEOUT_S)
        recorder.communicate(timeout=TIMEOUT_S)
        recording = Recording(scene.home / "logs")
        assert recorder.returncode == 0 and recording.report["complete"]
        assert with_gpu_work(recording) == set(range(1, 10))


@pytest.mark.thorough
def test_a_job_outlives_a_service_manager_that_kills_every_collector(tmp_path):
    with daemon_on_own_host(tmp_path, settings=NO_LOOKS) as daemon, scene_of(daemon) as scene:
        record = scene.binary, "record", "--no-sudo", "-o", "logs", "--"
        job = start_puppet(scene, "sh", "-c", 'exec "$@" 2> said', "-", *record)
        job.tell("train(1, 3)")
        recording = scene.home / "logs"
        wait_until(lambda: has_begun(recording) and Recording(recording).records("mark"), 0.3)
        for pid in daemon.processes():
            os.kill(pid, signal.SIGKILL)
        daemon.process.wait(TIMEOUT_S)
        assert job.tell("train(4, 6)") == "None"
        job.communicate(timeout=TIMEOUT_S)
        assert job.returncode == 0
        assert "the collector ended unexpectedly" in (scene.home / "said").read_text()
        assert not Recording(recording).report["complete"]
