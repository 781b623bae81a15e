"""Operating the daemon: settings, retention, a full disk, kills and its log."""

import datetime
import os
import pathlib
import shutil
import signal
import subprocess
import time

import pytest

from daemons import PACED_JOB, Daemon, daemon_on_own_host, own_host, start_paced_job
from harness import STALLPLANE, Recording, needs_root, wait_until
from loaded_probes import assert_unloaded, probes_of
from users import NO_DETAILED_CAPTURES

pytestmark = [needs_root, pytest.mark.parallel]
EAGER = "[policy]\nlook = 1s\nevery = 2s\nbudget = 100%\n"


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def collectors_of(daemon):
    return [pid for pid in daemon.processes() if probes_of(pid)]


def test_a_reload_applies_all_of_a_valid_file_and_none_of_an_invalid_one(tmp_path):
    with daemon_on_own_host(tmp_path, settings="[daemon]\nmetrics = 9464\n") as daemon:
        daemon.reload("[daemon]\nmetrics = 9465\n[policy]\nlook = soon\n")
        daemon.await_log(f"{daemon.config}:4: look must be")
        assert "\nstallplane_config_stale 1\n" in daemon.host.get("127.0.0.1:9464", "/metrics")

        daemon.reload("[daemon]\nmetrics = 9465\nsocket = /run/other.sock\n")
        daemon.await_log("reloaded the settings")
        assert "socket stays /run/stallplane/daemon.sock until" in daemon.log
        assert "\nstallplane_config_stale 0\n" in daemon.host.get("127.0.0.1:9465", "/metrics")

        second = daemon.host.run(STALLPLANE, "daemon", "--state-dir", daemon.state, status=1)
        assert "another daemon is using" in second.stderr


def test_runs_are_deleted_by_age_and_by_size_and_other_files_are_kept(tmp_path):
    runs = tmp_path / "state/runs"

    def store(hours, name="hang-7"):
        then = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=hours)
        run = runs / f"{then:%Y%m%dT%H%M%SZ}-{name}"
        run.mkdir(parents=True)
        (run / "data").write_bytes(os.urandom(1 << 20))
        return run

    old, *young = (store(hours) for hours in (200, 3, 2, 1))
    kept = store(300, "hang-7-keep")
    routine = store(1.5, "schedule-7")
    (old / "link").symlink_to(kept)
    with daemon_on_own_host(tmp_path) as daemon:
        assert f"deleted {old}: older than max_age" in daemon.log
        assert set(runs.iterdir()) == {*young, routine, kept}
        daemon.reload("[runs]\nmax_size = 3500K\n")
        daemon.await_log("reloaded")
        assert set(runs.iterdir()) == {*young, kept}
        daemon.reload("[runs]\nmax_size = 2500K\n")
        daemon.await_log("reloaded", 2)
        assert set(runs.iterdir()) == {*young[1:], kept}
        daemon.reload("[runs]\nmax_size = 1K\n")
        daemon.await_log("reloaded", 3)
        assert set(runs.iterdir()) == {young[-1], kept}
    assert (kept / "data").exists()


@pytest.mark.guest
def test_kill_9_harms_no_job_and_no_earlier_run_and_leaves_no_probe(tmp_path):
    with own_host() as host:
        daemon = Daemon(host, tmp_path, settings=EAGER)
        job = start_paced_job(host)
        earlier = daemon.await_run("new_job").logdir
        before = contents(earlier)
        wait_until(lambda: len(collectors_of(daemon)) == 2)
        probes = set().union(*map(probes_of, daemon.processes()))
        daemon.signal(signal.SIGKILL)
        assert_unloaded(probes)

        draft = daemon.state / ".drafts" / earlier.name
        draft.mkdir(parents=True, exist_ok=True)
        daemon = Daemon(host, tmp_path, settings=EAGER)
        assert not draft.exists()
        daemon.await_log("; saved ")
        daemon.stop()
        assert contents(earlier) == before
        assert all(run.report["complete"] and run.steps for run in daemon.runs())
        job.stdin.close()
        assert job.wait() == 0


def test_a_full_disk_keeps_earlier_runs_and_still_logs_verdicts(tmp_path):
    with own_host() as host:
        (tmp_path / "state").mkdir()
        host.run("mount", "-t", "tmpfs", "-o", "size=8m", "-", tmp_path / "state")
        daemon = Daemon(host, tmp_path, "--metrics", "9464", settings=EAGER)
        state = pathlib.Path(f"/proc/{daemon.process.outer_pid}/root{daemon.state}")
        job = start_paced_job(host)
        daemon.await_log("; saved ")
        earlier = next((state / "runs").iterdir())
        before = contents(earlier)

        with pytest.raises(OSError, match="No space left"):
            (state / "filler").write_bytes(bytes(8 << 20))
        job.stdin.write("slow\n")
        daemon.await_log("cannot save the run of paced_job.py")
        daemon.await_log(job.peer)
        assert "No space left on device (make room, or lower max_size in [runs])\n" in daemon.log
        assert contents(earlier) == before
        assert daemon.metric("failed_runs_total") >= 1

        (state / "filler").unlink()
        daemon.await_log("; saved ", daemon.log.count("; saved ") + 1)
        shutil.copytree(state / "runs", tmp_path / "copy")
        assert all(Recording(run).report["complete"] for run in (tmp_path / "copy").iterdir())
        daemon.stop()


@pytest.mark.serial  # the daemon waits only 8 s for the run that it is saving
def test_the_daemon_does_not_keep_the_mount_of_an_exited_program_busy(tmp_path):
    with own_host() as host:
        Daemon(host, tmp_path)
        (disk := tmp_path / "disk").mkdir()
        script = 'mount -t tmpfs - "$0"; cp "$(command -v sleep)" "$0"; "$0/sleep" 2.5; umount "$0"'
        host.run("sh", "-ec", script, disk)


def test_a_killed_monitor_is_restarted(tmp_path):
    with daemon_on_own_host(tmp_path) as daemon:
        os.kill(*collectors_of(daemon), signal.SIGKILL)
        daemon.await_log("the monitor starts again in 1 s")
        daemon.await_log("watching this host", 2)
        start_paced_job(daemon.host)
        daemon.await_log("began training")
    assert daemon.runs("new_job"), "the daemon finishes saving the run before it stops"


def test_the_journal_gets_one_line_for_each_event_with_its_priority(tmp_path):
    script = os.fsdecode(bytes(tmp_path) + b"/a\r<0>\x1b[2J\xff.py")
    shutil.copy(PACED_JOB, script)
    as_service = "sh", "-c", 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"', "-"
    with daemon_on_own_host(
        tmp_path, prefix=as_service, settings=f"{EAGER}first_steps = 1"
    ) as daemon:
        job = start_paced_job(daemon.host, script)
        job.stdin.write("slow\n")
        daemon.await_log("waits for the network")
    assert job.peer not in daemon.log and "fetch_batch" not in daemon.log
    assert (
        not {0x1B, 0x0D} & set(daemon.log_path.read_bytes())
        and "\\xff.py" in daemon.log_path.read_text()
    )
    assert {line[:3] for line in daemon.log.splitlines()} <= {"<4>", "<5>", "<6>"}


def test_without_privileges_it_says_what_it_needs(tmp_path):
    with own_host() as host:
        bare = "setpriv", "--bounding-set=-all", "--inh-caps=-all"
        done = host.run(*bare, STALLPLANE, "daemon", "--state-dir", tmp_path, status=1)
    assert "cannot monitor this host" in done.stderr and "CAP_BPF" in done.stderr


@pytest.mark.thorough
def test_history_older_than_max_age_is_deleted(tmp_path):
    with daemon_on_own_host(tmp_path, settings="[history]\nmax_age = 10s\n") as daemon:
        start_paced_job(daemon.host)
        history = daemon.state / "history"
        wait_until(lambda: any(history.iterdir()))
        oldest = min(history.iterdir())
        wait_until(lambda: not oldest.exists())
        daemon.host.run(STALLPLANE, "snapshot", "-o", tmp_path / "logs", stdin=subprocess.DEVNULL)
    steps = Recording(tmp_path / "logs").steps
    assert 8e9 < steps[-1]["end_ns"] - steps[0]["start_ns"] < 15e9


def snapshot(daemon, logdir, *options):
    daemon.host.run(STALLPLANE, "snapshot", "-o", logdir, *options, stdin=subprocess.DEVNULL)
    return Recording(logdir)


def test_the_history_survives_a_restart_and_the_daemon_survives_deletion_of_its_directory(tmp_path):
    def start():
        daemon = Daemon(host, tmp_path, settings=NO_DETAILED_CAPTURES)
        daemon.await_log("is training")
        return daemon

    with own_host() as host:
        start_paced_job(host)
        first = start()
        before = snapshot(first, tmp_path / "before").steps
        first.stop()
        history = first.state / "history"
        of_last_boot = pathlib.Path(
            shutil.copy(min(history.iterdir()), history / "00000099.segment")
        )
        os.utime(of_last_boot, (time.time() - 3600,) * 2)

        oldest = min(history.glob("*.*.segment"))  # gets the first release's form of name
        oldest.rename(history / ".".join(oldest.name.split(".")[-2:]))

        daemon = start()
        assert not list(history.glob("*99.segment"))
        report = snapshot(daemon, tmp_path / "both").report
        earlier, later = sorted((loop["steps"] for loop in report["loops"]), key=first_number)
        assert {step["number"] for step in before} <= {step["number"] for step in earlier}
        assert earlier[-1]["number"] < later[0]["number"] and report["complete"]
        assert report["verdict"] != "hang" and "monitor was stopped for" in str(report["warnings"])

        shutil.rmtree(daemon.state)
        wait_until(lambda: has_steps(history), 0.2)
        after = snapshot(daemon, tmp_path / "after")
        assert first_number(after.steps) > first_number(later)
        assert "cannot write" not in daemon.log
        second = host.run(STALLPLANE, "daemon", "--state-dir", daemon.state, status=1)
        assert "another daemon is using" in second.stderr


def has_steps(history):
    """Whether the daemon has written a whole step to its history. It writes once a second."""
    segments = (path for path in history.glob("*.segment") if path.stat().st_size > 100)
    return any(Recording(path).report["loops"] for path in segments)


def first_number(steps):
    return steps[0]["number"]


def test_hosts_that_share_a_state_directory_keep_their_files(tmp_path):
    state = tmp_path / "state"

    def start(name):
        named = "unshare", "--uts", "sh", "-c", f'hostname {name}; exec "$@"', "-"
        options = "--socket", f"/run/{name}.sock"
        return Daemon(host, tmp_path, *options, settings="[runs]\nmax_age = 1h", prefix=named)

    def files_of(name):
        draft = state / ".drafts" / name / "run"
        run = state / f"runs/20200101T000000Z-hang-{ord(name)}/plugins/profile/1/{name}.stallplane"
        return draft, run, state / f"history/{name}.00000777.segment"

    with own_host() as host:
        start("a")
        wait_until(lambda: any(state.glob("history/a.*")))
        (segment,) = state.glob("history/a.*")
        for path in (path for name in "abc" for path in files_of(name)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (state / ".c.lock").touch()
        os.utime(state / ".c.lock", (time.time() - 8 * 86400,) * 2)
        start("b")
        assert all(path.exists() for path in (segment, *files_of("a")))
        assert not any(path.exists() for name in "bc" for path in files_of(name))
