"""When the daemon takes a detailed capture, and what it then saves."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

from daemons import Daemon, daemon_on_own_host, start_changing_job, start_paced_job
from fleet_tools import daemon_container
from harness import MS, STALLPLANE, WORKLOADS, Recording, ask_xprof, length, needs_root, thorough
from python_jobs import environment

pytestmark = [needs_root, pytest.mark.parallel]
METRICS = "--metrics", "9464"


def policy(**settings):
    settings = {"look": "1s", "every": 0, "budget": "100%", **settings}
    return "[policy]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def await_baseline(daemon):
    daemon.await_metric("step_duration_seconds_sum", 4)


def finding(run, cause):
    (found,) = [each for each in run.report["findings"] if each["cause"] == cause]
    return " ".join(found["evidence"])


def verdict(run):
    return " ".join((run.logdir / "verdict.txt").read_text().split())


def test_a_new_job_a_slow_step_and_a_hang_each_save_a_run(tmp_path):
    settings = policy(look="2s", hang="2s", cooldown=0)
    with daemon_on_own_host(tmp_path, *METRICS, settings=settings) as daemon:
        job = start_paced_job(daemon.host)
        first = daemon.await_run("new_job")
        assert first.report["loops"][0]["pid"] == job.inner_pid
        assert f"paced_job.py (pid {job.inner_pid}) began training" in verdict(first)
        await_baseline(daemon)

        job.stdin.write("slow\n")
        daemon.await_log(job.peer)
        slow = next(run for run in daemon.runs("slow_step") if job.peer in verdict(run))
        assert job.peer in finding(slow, "network")
        assert "fetch_batch (paced_job.py:" in finding(slow, "network")
        assert "steps before the daemon's detailed capture are left out" in verdict(slow)
        earlier = slow.steps[: slow.report["loops"][0]["uncounted_steps"]]
        assert sum(length(step) < 300 * MS for step in earlier) > 20
        numbers = [step["number"] for step in slow.steps]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        assert slow.report["complete"]
        # More seconds than the detailed capture covered: later stalls of the same shape get its
        # cause.
        daemon.await_metric("stall_seconds_total", 4, cause="network")

        with (tmp_path / "index").open("w") as index:
            fcntl.flock(index, fcntl.LOCK_EX)
            job.stdin.write(f"fast\nhang {index.name}\n")
            hang = daemon.await_run("hang")
            assert "HANG: " in verdict(hang)
            assert "update_index" in finding(hang, "lock")
            assert daemon.metric("hung_jobs") == 1
        steps = daemon.metric("step_duration_seconds_count")
        daemon.await_metric("step_duration_seconds_count", steps + 1)
        assert daemon.metric("hung_jobs") == 0
        job.stdin.close()
        assert job.wait() == 0


def test_a_job_that_is_slow_to_exit_has_not_hung(tmp_path):
    settings = policy(first_steps=0, slow_factor=0, look="1m", hang="2s")
    with daemon_on_own_host(tmp_path, settings=settings) as daemon:
        job = start_paced_job(daemon.host)
        daemon.await_log("is training")
        with (tmp_path / "index").open("w") as index:
            fcntl.flock(index, fcntl.LOCK_EX)
            job.stdin.write(f"hang {index.name}\n")
            daemon.await_log("stopped making steps")
            os.kill(job.outer_pid, signal.SIGTERM)
            daemon.await_log("was exiting, not hung")
    assert not daemon.runs("hang") and "warning" not in daemon.log


def test_the_daemon_backs_off_and_logs_it_when_over_its_cpu_budget(tmp_path):
    with daemon_on_own_host(tmp_path, *METRICS, settings=policy(budget="0.000001%")) as daemon:
        daemon.await_log("stopped the monitor")
        assert "over its budget of 1e-06% of the host's CPUs" in daemon.log
        assert (daemon.metric("backing_off"), daemon.metric("watching")) == (1, 0)
        probes = (daemon_container()[f"{kind}Probe"] for kind in ("liveness", "readiness"))
        assert [daemon.status(probe["httpGet"]["path"]) for probe in probes] == [200, 503]
        daemon.reload(policy())
        daemon.await_log("within its budget again")
        daemon.await_log("watching this host", 2)
        assert (daemon.metric("backing_off"), daemon.metric("watching")) == (0, 1)


@pytest.mark.thorough
def test_a_past_spike_is_saved_and_a_second_one_is_skipped_during_the_cooldown(tmp_path):
    with daemon_on_own_host(tmp_path, *METRICS, settings=policy(first_steps=0)) as daemon:
        job = start_paced_job(daemon.host)
        await_baseline(daemon)
        job.stdin.write("spike\n")
        loop = daemon.await_run("slow_step").report["loops"][0]
        # The detailed capture saw only normal steps, which have a cause of their own: their sleep.
        assert max(map(length, loop["steps"][loop["uncounted_steps"] :])) >= 2000 * MS
        job.stdin.write("spike\n")
        daemon.await_metric("skipped_looks_total", 1, reason="slow_step")
        assert len(daemon.runs()) == 1


@pytest.mark.thorough
def test_a_job_that_started_before_the_daemon_gets_scheduled_captures(tmp_path):
    with daemon_on_own_host(tmp_path / "first") as first:
        first.stop()
        job = start_paced_job(first.host)
        daemon = Daemon(first.host, tmp_path, settings=policy(first_steps=0, every="3s"))
        run = daemon.await_run("schedule", 2)
        assert run.report["loops"][0]["pid"] == job.inner_pid
        shown = [step["stepnum"] for step in ask_xprof(run.xspace, "input")["input"]]
        # XProf drops both ends.
        assert shown == [f"step {step['number']}" for step in run.steps[1:-1]]
        daemon.stop()


@pytest.mark.thorough
def test_one_detailed_capture_covers_all_ranks_of_a_job(tmp_path):
    with daemon_on_own_host(
        tmp_path, *METRICS, settings=policy(first_steps=0, look="2s")
    ) as daemon:
        torchrun = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500}
        ranks = [start_paced_job(daemon.host, RANK=rank, **torchrun) for rank in range(2)]
        daemon.await_metric("step_duration_seconds_sum", 4, rank=1)
        ranks[1].stdin.write("slow\n")
        loops = daemon.await_run("slow_step").report["loops"]
        assert [(x["rank"], x["pid"]) for x in loops] == [(i, ranks[i].inner_pid) for i in range(2)]


@pytest.mark.thorough
def test_a_job_in_an_overlay_has_each_step_counted_once(tmp_path):
    """Two containers of one image see the same library file under two names."""
    mount = (
        'mkdir "$0" "$0/upper" "$0/work"; site=$1; shift; mount -t overlay '
        '-o "lowerdir=$site,upperdir=$0/upper,workdir=$0/work" - "$site" && exec "$@"'
    )
    with daemon_on_own_host(tmp_path, *METRICS, settings=policy(first_steps=0)) as daemon:
        site = next(path for path in sys.path if path.endswith("site-packages"))
        for name in "ab":
            contained = "unshare", "--mount", "sh", "-c", mount, tmp_path / name, site
            job = sys.executable, WORKLOADS / "torch_healthy.py", "--steps=100"
            daemon.host.run(*contained, *job)
        daemon.await_log("is no longer monitored", 2)
        assert 2 * 90 <= daemon.metric("step_duration_seconds_count") <= 2 * 100


@pytest.mark.serial
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        thorough("torch_http_store.py", "network"),
        thorough("keras_slow_map.py", "input_cpu"),
        thorough("jax_generator.py", "input_cpu"),
    ],
)
def test_a_framework_is_found_with_no_change_to_the_job(tmp_path, script, cause):
    with daemon_on_own_host(tmp_path, settings=policy(look="3s")) as daemon:
        job = sys.executable, WORKLOADS / script, "--steps=2000"
        daemon.host.start(*job, stdout=subprocess.DEVNULL)
        assert daemon.await_run("new_job").report["findings"][0]["cause"] == cause


@pytest.mark.thorough
def test_a_snapshot_names_what_a_worker_hangs_on(tmp_path):
    with daemon_on_own_host(tmp_path, *METRICS, settings=policy(first_steps=0, hang=0)) as daemon:
        job = start_changing_job(daemon.host)
        daemon.await_metric("step_duration_seconds_count", 10)
        job.stdin.write("1000\n")
        daemon.host.run("sleep", 8)
        daemon.host.run(STALLPLANE, "snapshot", "-o", tmp_path / "logs")
        assert job.peer in finding(Recording(tmp_path / "logs"), "network")
        job.stdin.write("fast\n")


BUSY_JOB = """
import itertools, os, stallplane, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
there, back = os.pipe(), os.pipe()
if not os.fork():
    os.close(there[1])
    while os.read(there[0], 1):
        os.write(back[1], b".")
for _ in stallplane.steps(itertools.count()):
    time.sleep(0.5)
    for _ in range(12_000):
        os.write(there[1], b".")
        os.read(back[0], 1)
"""


@pytest.mark.thorough
@pytest.mark.serial
def test_a_detailed_capture_exceeds_its_usual_size_to_hold_whole_steps_and_then_ends(tmp_path):
    """Each step records more than a detailed capture's usual size, which is 96 KiB here."""
    with daemon_on_own_host(tmp_path, settings=policy(look="5m", max_look_size="3M")) as daemon:
        daemon.host.start(sys.executable, "-c", BUSY_JOB, env=environment())
        run = daemon.await_run("new_job")
    # The monitor is busy too, and must deliver the steps in time to end the detailed capture.
    loop = run.report["loops"][0]
    assert len(loop["steps"]) > loop["uncounted_steps"]
    assert not run.report["lost"].get("over_max_size")
