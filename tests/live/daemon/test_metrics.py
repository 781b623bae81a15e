"""The daemon's metrics, compared with the jobs' own timings."""

import os
import pathlib
import re
import signal
import time

import pytest

from cuda_double import DOUBLE
from daemons import command_of, daemon_on_own_host
from fleet_tools import tool
from harness import needs_root, run, wait_until
from sleeping_jobs import SleepingJob

pytestmark = [needs_root, pytest.mark.parallel]

PORT = 19464
SHORT_DETAILED_CAPTURES = "[policy]\nlook = 2s\nbudget = 100%\n"
NO_DETAILED_CAPTURES = "[policy]\nfirst_steps = 0\nevery = 0\nhang = 0\nbudget = 100%\n"


def daemon_with_metrics(directory, settings):
    return daemon_on_own_host(directory / "daemon", "--metrics", PORT, settings=settings)


def scrape(daemon):
    return daemon.host.get(f"127.0.0.1:{PORT}", "/metrics")


def stalls(daemon):
    found = re.findall(
        r'^stallplane_stall_seconds_total.*cause="(\w+)"} (.*)', scrape(daemon), re.M
    )
    return {cause: float(seconds) for cause, seconds in found}


def await_steps(daemon, more):
    name = "step_duration_seconds_count"
    daemon.await_metric(name, daemon.metric(name) + more)


def finish(daemon, job):
    truth = job.end()
    wait_until(lambda: daemon.metric("jobs") == 0, 0.3)
    return truth


def test_the_gpus_health_is_read_only_once_there_is_a_job(tmp_path):
    prefix = "env", f"LD_LIBRARY_PATH={DOUBLE}", "DOUBLE_NVML=hot xid"
    options = {"settings": NO_DETAILED_CAPTURES, "prefix": prefix}
    with daemon_on_own_host(tmp_path / "daemon", "--metrics", PORT, **options) as daemon:
        assert not any("nvml" in command_of(pid) for pid in daemon.processes())
        job = SleepingJob(daemon.host, tmp_path).await_steps()
        daemon.await_metric("gpu_last_xid", 63, gpu=0)
        assert daemon.metric("gpu_throttled", gpu=0, reason="heat") == 1
        assert [daemon.metric("gpu_clock_hertz", gpu=gpu) for gpu in (0, 1)] == [600e6, 1500e6]
        job.end()


def test_steps_stalls_and_gpu_time_add_up(tmp_path):
    """The stall lasts longer than its detailed capture, and then the job recovers."""
    with daemon_with_metrics(tmp_path, SHORT_DETAILED_CAPTURES) as daemon:
        job = SleepingJob(daemon.host, tmp_path, gpu=True).await_steps()
        daemon.await_run("new_job")
        job.send("network")
        daemon.await_run("slow_step")
        await_steps(daemon, 10)
        assert daemon.metric("jobs_by_verdict", verdict="slow") == 1
        loop = daemon.runs("slow_step")[-1].report["loops"][0]
        assert daemon.metric("lost_ratio") == pytest.approx(loop["lost_share"], abs=1e-4)
        job.send("fast")
        await_steps(daemon, 20)
        truth = finish(daemon, job)
        lost_s = stalls(daemon)
        steps, short_steps, length_s, observed_s, idle_s = (
            daemon.metric("step_duration_seconds_count"),
            daemon.metric("step_duration_seconds_bucket", le="0.15"),
            daemon.metric("step_duration_seconds_sum"),
            daemon.metric("gpu_observed_seconds_total"),
            daemon.metric("gpu_idle_seconds_total"),
        )
    really_s = truth["steps_s"]
    assert len(really_s) - 2 <= steps <= len(really_s)
    assert sum(really_s[1:-1]) - 0.5 < length_s < sum(really_s) + 0.5
    assert sum(s < 0.12 for s in really_s) - 3 <= short_steps <= sum(s < 0.19 for s in really_s) + 1
    # On a busy machine, part of what the job counts as the stall is a wait for a CPU.
    assert 0.6 < lost_s["network"] / truth["network"] < 1.2
    assert lost_s["input"] < 0.25 * truth["network"]

    seen = [step for saved in daemon.runs() for step in saved.steps if step["gpu"]]
    assert 0 < observed_s <= sum(step["end_ns"] - step["start_ns"] for step in seen) / 1e9
    assert observed_s - idle_s == pytest.approx(
        sum(step["gpu"]["busy_ns"] for step in seen) / 1e9, rel=0.2
    )


@pytest.mark.thorough
@pytest.mark.parametrize("mode, cause", [("sleep", "input"), ("busy", "unknown")])
def test_another_kind_of_stall_does_not_inherit_the_last_cause(tmp_path, mode, cause):
    """The second stall comes within the cooldown, so it gets no detailed capture."""
    with daemon_with_metrics(tmp_path, SHORT_DETAILED_CAPTURES) as daemon:
        job = SleepingJob(daemon.host, tmp_path, gpu=True).await_steps()
        daemon.await_run("new_job")
        await_steps(daemon, 150)
        first = "busy" if mode == "sleep" else "network"
        job.send(first)
        daemon.await_run("slow_step")
        job.send("fast")
        await_steps(daemon, 80)
        before = stalls(daemon)
        job.send(mode)
        time.sleep(5)
        job.send("fast")
        await_steps(daemon, 80)
        finish(daemon, job)
        gained = {key: seconds - before[key] for key, seconds in stalls(daemon).items()}
        assert daemon.metric("skipped_looks_total", reason="slow_step") > 0
    assert gained[cause] == pytest.approx(5 * 0.2 / 0.24, rel=0.25)
    assert gained["network"] == gained["sleep"] == 0


@pytest.mark.thorough
def test_a_hang_is_counted_while_it_lasts_and_only_once(tmp_path):
    with daemon_with_metrics(tmp_path, SHORT_DETAILED_CAPTURES + "hang = 2s") as daemon:
        job = SleepingJob(daemon.host, tmp_path, gpu=True).await_steps()
        daemon.await_run("new_job")
        before_s = daemon.metric("stall_seconds_total")
        job.send("hang")
        daemon.await_run("hang")
        assert daemon.metric("hung_jobs") == 1
        so_far_s = daemon.metric("stall_seconds_total")
        wait_until(lambda: daemon.metric("stall_seconds_total") > so_far_s + 2, 0.5)
        job.send("fast")
        await_steps(daemon, 40)
        assert daemon.metric("hung_jobs") == 0
        truth = finish(daemon, job)
        lost_s = daemon.metric("stall_seconds_total") - before_s
    assert lost_s == pytest.approx(truth["hang"], rel=0.2)


@pytest.mark.thorough
def test_the_number_of_labels_is_bounded_and_names_are_escaped(tmp_path):
    odd = {
        'a"} 1\\n.py': r"a\"} 1\\n.py",
        "\x1b[2J\t{{ 1 }}.py": r"\\x1b[2J\\x09{{ 1 }}.py",
        os.fsdecode(b"\xff\xf0\x9f\x90\x8d.py"): r"\\xff" + "\N{SNAKE}.py",
    }
    names = [*odd, "\N{SNAKE}" * 60 + ".py"]

    def start(names):
        jobs = []
        for name in names:
            jobs.append(SleepingJob(daemon.host, tmp_path, name))
            jobs[-1].send("sleep")  # fewer steps, so less CPU time
        wait_until(lambda: daemon.log.count("is training") == len(started) + len(jobs), 0.2)
        started.extend(jobs)

    def groups():
        text = scrape(daemon)
        run(tool("promtool"), "check", "metrics", input=text)
        found = re.findall(
            r'^stallplane_jobs{job_name="(.*?)"(?:,user="root")?} (\d+)$', text, re.M
        )
        return {name: int(count) for name, count in found}

    with daemon_with_metrics(tmp_path, NO_DETAILED_CAPTURES + "slow_factor = 0") as daemon:
        started = []
        start(names)
        assert set(odd.values()) < set(groups())
        assert max(len(name.encode()) for name in groups()) <= 96
        start(f"{number}.py" for number in range(66))
        assert len(groups()) == 65 and groups()["(other)"] == 6
        for job in started:
            job.process.stdin.close()
        wait_until(lambda: daemon.metric("jobs") == 0, 0.3)
        start(f"later{number}.py" for number in range(5))
        assert len(groups()) <= 65 and groups()["later4.py"] == 1


def cpu_s(pid):
    """Returns the CPU time of a process and of the children that it has reaped."""
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.thorough
def test_the_daemons_cpu_metric_matches_the_kernels_count(tmp_path):
    with daemon_with_metrics(tmp_path, SHORT_DETAILED_CAPTURES) as daemon:
        job = SleepingJob(daemon.host, tmp_path).await_steps()
        daemon.await_run("new_job")
        await_steps(daemon, 40)
        counted_s = sum(map(cpu_s, daemon.processes()))
        assert daemon.metric("cpu_seconds_total") == pytest.approx(counted_s, abs=0.1)
        assert 0 < daemon.metric("probe_cpu_seconds_total") < counted_s
        assert daemon.metric("runs_bytes") == int(
            run("du", "-scB1", *daemon.state.glob("runs/*")).stdout.split()[-2]
        )
        job.end()


@pytest.mark.thorough
def test_losses_are_counted(tmp_path):
    with daemon_with_metrics(tmp_path, NO_DETAILED_CAPTURES) as daemon:
        job = SleepingJob(daemon.host, tmp_path).await_steps()
        (monitor,) = (
            pid
            for pid in daemon.processes()
            if b"\0collect" in pathlib.Path(f"/proc/{pid}/cmdline").read_bytes()
        )
        os.kill(monitor, signal.SIGSTOP)
        try:
            job.send("flood")
            assert job.process.stdout.readline() == "flooded\n"
        finally:
            os.kill(monitor, signal.SIGCONT)
        daemon.await_metric("lost_events_by_reason_total", 10_000, reason="ring_full")
        text = scrape(daemon)
        job.end()
    by_reason = re.findall(r"^stallplane_lost_events_by_reason_total{.*} (\d+)", text, re.M)
    assert f"\nstallplane_lost_events_total {sum(map(int, by_reason))}\n" in text
