"""Faults during a recording: kills, stops, overflows, corrupted rings and clock jumps.

docs/internals/faults.md says what must hold.
"""

import contextlib
import ctypes
import os
import pathlib
import random
import re
import signal
import subprocess
import sys
import tempfile
import time

import pytest

from harness import (
    BUILD,
    MS,
    PROGRAMS,
    ROOT,
    STALLPLANE,
    Recording,
    collector_of,
    collector_stopped,
    length,
    needs_root,
    record,
    record_command,
    run,
    thorough,
    wait_until,
)
from loaded_probes import assert_unloaded, is_loaded, probes_of

pytestmark = [needs_root, pytest.mark.parallel]
JOB = sys.executable, "-I", "-S", ROOT / "tests/programs/faulty_job.py", BUILD / "libstallplane.so"
JOBS_STATUS = 7
PTRACE_ATTACH = 16
VICTIMS = ["record", "collector", "both"]


class Tracer(subprocess.Popen):
    def __init__(self, logdir, *options, **popen_options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = record_command(logdir, *JOB, options=options)
        super().__init__(command, text=True, **pipes, **popen_options)

    def job_has_started(self):
        return self.stdout.readline() == "ready\n"

    def send(self, command):
        print(command, file=self.stdin, flush=True)

    def answer(self):
        """Reads the job's reply: the end time of each step so far."""
        word, *ends_ns = self.stdout.readline().split()
        assert word == "done"
        return list(map(int, ends_ns))

    def ask(self, command):
        self.send(command)
        return self.answer()

    def finish(self):
        """Lets the job end, and returns the standard error of `record`."""
        self.stdin.close()
        stderr = self.stderr.read()
        self.wait()
        return stderr


def kill(tracer, victim):
    """Kills the victim, and returns the probes that were loaded before the kill."""
    collector = collector_of(tracer)
    probes = probes_of(collector)
    for pid in [collector] * (victim != "record") + [tracer.pid] * (victim != "collector"):
        os.kill(pid, signal.SIGKILL)
    return probes


def assert_only_whole_files(logdir, scratch):
    for path in logdir.glob("plugins/profile/*/*"):
        if path.suffix != ".stallplane":
            assert path.name.endswith(".xplane.pb")
            run(STALLPLANE, "export", logdir, "--format", "xspace", "-o", scratch / "again")
            assert path.read_bytes() == (scratch / "again").read_bytes()


def capture_bytes(logdir):
    return sum(path.stat().st_size for path in logdir.rglob("*.stallplane"))


def kill_cases(quick):
    """Returns (victim, seed) cases. Those that are not in `quick` run only with --thorough."""
    cases = [(victim, seed) for seed in range(6) for victim in VICTIMS]
    return [case if case in quick else thorough(*case) for case in cases]


@pytest.mark.parametrize(
    ("victim", "seed"), kill_cases([("record", 0), ("collector", 1), ("both", 2)])
)
def test_a_kill_while_starting_leaves_nothing_behind(tmp_path, victim, seed):
    with Tracer(tmp_path / "logs") as tracer:
        children = pathlib.Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children")
        wait_until(children.read_text, 0.001)
        time.sleep(random.Random(seed).uniform(0, 0.25) * bool(seed))
        probes = kill(tracer, victim)
        if has_started := tracer.job_has_started():
            assert len(tracer.ask("steps 3")) == 3
        stderr = tracer.finish()  # also waits for every process that shares the stderr
    assert_unloaded(probes)
    assert_only_whole_files(tmp_path / "logs", tmp_path)
    if victim == "collector":
        assert tracer.returncode == (JOBS_STATUS if has_started else 125)
        assert "the collector ended unexpectedly" in stderr
    if has_started:
        assert not Recording(tmp_path / "logs").report["complete"]


@pytest.mark.parametrize(("victim", "seed"), kill_cases([("collector", 1), ("both", 1)]))
def test_a_kill_while_recording_loses_about_a_second(tmp_path, victim, seed, pytestconfig):
    recording = Recording(tmp_path / "logs")
    with Tracer(recording.logdir) as tracer:
        assert tracer.job_has_started()
        tracer.ask("steps 5")
        tracer.send("spin")
        first_bytes = capture_bytes(recording.logdir)
        wait_until(lambda: capture_bytes(recording.logdir) > first_bytes)
        time.sleep(random.Random(seed).uniform(0, 1))
        assert all(is_loaded(*probe) for probe in probes_of(collector_of(tracer)))
        killed_ns, probes = time.monotonic_ns(), kill(tracer, victim)
        assert probes
        assert_unloaded(probes)
        tracer.send("steps 3")
        tracer.answer()
        ends_ns = tracer.answer()
        assert ends_ns[-3] > killed_ns
        tracer.finish()
    assert tracer.returncode == (JOBS_STATUS if victim == "collector" else -signal.SIGKILL)
    assert not recording.report["complete"]
    assert_only_whole_files(recording.logdir, tmp_path)

    tick_ns = max(map(int, re.findall(r"^(\d+) tick", recording.lines, re.MULTILINE)))
    numbers = [step["number"] for step in recording.steps]
    assert numbers == list(range(len(numbers)))
    assert len(numbers) >= sum(end_ns < tick_ns - 500 * MS for end_ns in ends_ns)
    if pytestconfig.getoption("thorough"):  # this needs a quiet machine
        assert recording.steps[-1]["end_ns"] > killed_ns - 1200 * MS


def is_exporting(tracer, logdir):
    with contextlib.suppress(OSError):
        paths = map(os.readlink, pathlib.Path(f"/proc/{tracer.pid}/fd").iterdir())
        drafts = re.escape(str(logdir)) + r"/.*/(#\d+ \(deleted\)|\.stallplane-\w+)"
        return any(re.fullmatch(drafts, path) for path in paths)


@pytest.mark.parametrize("seed", [0, *map(thorough, range(1, 8))])
def test_a_kill_while_exporting_leaves_a_whole_xspace_or_none(tmp_path, seed):
    logdir = tmp_path / "logs"
    command = record_command(logdir, PROGRAMS / "storm", "pingpong", 10_000)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as tracer:
        wait_until(lambda: is_exporting(tracer, logdir) or tracer.poll() is not None, 0.001)
        time.sleep(seed * 0.02)
        tracer.kill()
    assert_only_whole_files(logdir, tmp_path)
    assert Recording(logdir).report["complete"]


def test_a_stopped_collector_never_blocks_the_job_and_each_dropped_mark_is_counted(tmp_path):
    with Tracer(tmp_path, "--level", "light") as tracer:
        assert tracer.job_has_started()
        with collector_stopped(tracer):
            tracer.ask("spans 5000")
        tracer.finish()
    recording = Recording(tmp_path)
    lost = recording.report["lost"]["agent_ring_full"]
    assert lost > 0 and len(recording.records("mark")) + lost == 10_000
    assert tracer.returncode == JOBS_STATUS and recording.report["complete"]


def test_a_collector_that_is_stopped_at_the_end_is_continued(tmp_path):
    with Tracer(tmp_path) as tracer:
        assert tracer.job_has_started()
        tracer.ask("steps 3")
        os.kill(collector_of(tracer), signal.SIGSTOP)
        tracer.ask("steps 3")
        tracer.finish()
    recording = Recording(tmp_path)
    assert tracer.returncode == JOBS_STATUS and recording.report["complete"]
    assert len(recording.steps) == 6


@pytest.mark.thorough
def test_a_collector_that_cannot_be_continued_is_killed_after_a_timeout(tmp_path):
    with Tracer(tmp_path) as tracer:
        assert tracer.job_has_started()
        collector = collector_of(tracer)
        probes = probes_of(collector)
        assert ctypes.CDLL(None).ptrace(PTRACE_ATTACH, collector, None, None) == 0  # as gdb does
        os.waitpid(collector, 0)
        tracer.stdin.close()
        assert os.WTERMSIG(os.waitpid(collector, 0)[1]) == signal.SIGKILL
        stderr = tracer.finish()
    assert tracer.returncode == JOBS_STATUS and "has not answered for 60 s" in stderr
    assert not Recording(tmp_path).report["complete"]
    assert_unloaded(probes)


@pytest.mark.parametrize("how", ["zeros", "everything", thorough("messages"), thorough("head")])
def test_a_job_that_corrupts_its_ring_loses_only_its_later_marks(tmp_path, how):
    with Tracer(tmp_path) as tracer:
        assert tracer.job_has_started()
        for command in "steps 10", f"scribble {how}", "steps 30":
            tracer.ask(command)
        stderr = tracer.finish()
    recording = Recording(tmp_path)
    assert tracer.returncode == JOBS_STATUS and recording.report["complete"]
    assert [step["number"] for step in recording.steps[:10]] == list(range(10))
    assert recording.report["lost"]["agent_invalid"] > 0 and "agent_invalid" in stderr
    assert how == "head" or any("overwrote" in text for text in recording.report["warnings"])
    assert len(recording.records("cycle", syscall="clock_nanosleep")) >= 30


@pytest.fixture
def public_directory():
    """A directory that the collector can read. Having dropped root, it cannot read tmp_path."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield pathlib.Path(name)


def test_a_wall_clock_that_jumps_changes_no_duration_and_no_order(tmp_path, public_directory):
    logdir, hour = tmp_path / "logs", 3600
    jumping = {
        **os.environ,
        "LD_PRELOAD": str(PROGRAMS / "jumping-clock.so"),
        "CLOCK_JUMP_FILE": str(public_directory / "jump"),
    }
    with Tracer(logdir, "--duration", "10m", env=jumping) as tracer:
        assert tracer.job_has_started()
        for seconds in 24 * hour, -hour:
            tracer.ask("steps 10")
            tracer.ask(f"jump {seconds}")
        ends_ns = tracer.ask("steps 10")
        tracer.finish()
    recording = Recording(logdir)
    (start,), tick = recording.records("start"), recording.records("tick")[-1]
    assert int(tick["realtime_ns"]) < int(start["realtime_ns"])
    assert recording.report["complete"] and len(recording.steps) == 30
    for step, earliest_ns, latest_ns in zip(
        recording.steps[1:], ends_ns, ends_ns[1:], strict=False
    ):
        assert earliest_ns <= step["start_ns"] and step["end_ns"] <= latest_ns
        assert length(step) >= 2 * MS

    later = record(logdir, "true", options=["--level", "light"], env=jumping)
    assert later.report["recording"]["title"] == "true"


def test_an_xspace_that_does_not_fit_leaves_the_old_one(tmp_path):
    capture = ROOT / "tests/scenarios/gpu_join.txt"
    script = """
        mount -t tmpfs -o size=4k - "$1"; echo old > "$1/h.xplane.pb"
        "$2" export "$3" --format xspace -o "$1/h.xplane.pb" || ls -A "$1"; cat "$1"/*
    """
    done = run("unshare", "--mount", "sh", "-ec", script, "-", tmp_path, STALLPLANE, capture)
    assert done.stdout == "h.xplane.pb\nold\n"
    assert "No space left" in done.stderr and "free some space" in done.stderr
