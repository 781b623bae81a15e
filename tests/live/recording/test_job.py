"""The job runs exactly as it would without the tracer."""

import contextlib
import fcntl
import os
import pathlib
import pty
import select
import signal
import subprocess

import pytest

from harness import (
    BUILD,
    PROGRAMS,
    STALLPLANE,
    Recording,
    collector_of,
    needs_probes,
    needs_root,
    python,
    record,
    record_command,
    run,
    wait_until,
)

pytestmark = pytest.mark.parallel


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137), ("kill $$", 143)]
)
def test_the_exit_status_is_the_jobs(tmp_path, script, status):
    assert record(tmp_path, "sh", "-c", script, status=status).report["complete"]


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_run_leaves_no_session(tmp_path, program, status):
    recording = record(tmp_path, program, status=status)
    assert f"cannot run {program}" in recording.stderr
    assert not list(tmp_path.glob("plugins/profile/*"))


def test_the_standard_streams_pass_through_unchanged(tmp_path):
    done = run(
        *record_command(tmp_path, "sh", "-c", "cat; echo oops >&2"), input=b"\0\xff", text=False
    )
    assert done.stdout == b"\0\xff"
    assert b"oops\nsh: no steps" in done.stderr


@pytest.mark.parametrize(
    "setup", [":", "trap '' CHLD HUP PIPE; exec 7</dev/null 0<&- 2>&-; umask 27"]
)
def test_the_job_inherits_the_same_descriptors_signals_and_limits_as_without_the_tracer(
    tmp_path, setup
):
    job = (
        "bash",
        "-c",
        "ls /proc/$$/fd; grep -E 'Sig[BI]|Umask|NSpgid|NSsid' /proc/self/status; ulimit -a",
    )
    shell = "bash", "-c", f'{setup}; exec "$@"', "-"
    assert record(tmp_path, *job, prefix=shell).stdout == run(*shell, *job).stdout


def test_options_after_the_command_are_the_commands(tmp_path):
    done = run(STALLPLANE, "record", "-o", tmp_path, "echo", "-d", "--level", "x")
    assert done.stdout == "-d --level x\n"


COUNTS_SIGNALS = """
import os, signal, sys, time
number = signal.Signals[sys.argv[1]]
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
print("ready", os.isatty(0), flush=True)
signal.sigwait([number])
print("received", 1 + (signal.sigtimedwait([number], 0.5) is not None), flush=True)
sys.exit(3)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
def test_a_signal_reaches_the_job_exactly_once(tmp_path, send, name):
    command = record_command(tmp_path, *python(COUNTS_SIGNALS), name)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as tracer:
        tracer.stdout.readline()
        send(tracer.pid, signal.Signals[name])
        assert tracer.stdout.read() == "received 1\n"
    assert tracer.returncode == 3
    assert Recording(tmp_path).report["complete"]


def children_of(pid):
    return [
        int(word) for word in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    ]


def start_counting_signals(tmp_path, preamble=""):
    command = record_command(tmp_path, *python(preamble + COUNTS_SIGNALS), "SIGTERM")
    tracer = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    tracer.stdout.readline()
    return tracer


@pytest.mark.parametrize("to_whom", ["every process", "the group", "record"])
def test_a_job_in_a_group_of_its_own_gets_a_signal_once(tmp_path, to_whom):
    with start_counting_signals(tmp_path, "import os; os.setpgid(0, 0)") as tracer:
        for pid in children_of(tracer.pid) if to_whom == "every process" else []:
            os.kill(pid, signal.SIGTERM)
        (os.killpg if to_whom == "the group" else os.kill)(tracer.pid, signal.SIGTERM)
        assert tracer.stdout.read() == "received 1\n"
    assert tracer.returncode == 3


def test_a_stopped_signal_witness_does_not_delay_signals(tmp_path):
    with start_counting_signals(tmp_path) as tracer:
        for pid in children_of(tracer.pid):
            if pathlib.Path(f"/proc/{pid}/comm").read_text() == "signal-witness\n":
                os.kill(pid, signal.SIGSTOP)
        tracer.terminate()
        assert tracer.stdout.read() == "received 1\n"
    assert tracer.returncode == 3


@contextlib.contextmanager
def stuck_in_the_summary(tmp_path, *job):
    """Blocks the summary by making stderr a full pipe. Yields the tracer and the summary's pid."""
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    command = record_command(tmp_path, *job, options=["-d", "500ms"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=writing, text=True) as tracer:
        os.close(writing)
        with open(reading, errors="replace") as tracer.stderr:
            wait_until(lambda: list(tmp_path.rglob("*.xplane.pb")))
            yield tracer, children_of(tracer.pid)[-1]


@needs_probes
def test_signals_are_relayed_during_the_summary_and_killing_the_summary_keeps_the_status(tmp_path):
    with stuck_in_the_summary(tmp_path, *python(COUNTS_SIGNALS), "SIGTERM") as (tracer, summary):
        assert pathlib.Path(f"/proc/{summary}/oom_score_adj").read_text() == "1000\n"
        tracer.stdout.readline()
        tracer.terminate()
        assert tracer.stdout.readline() == "received 1\n"
        os.kill(summary, signal.SIGKILL)
        assert "The capture is kept: stallplane report" in tracer.stderr.read()
    assert tracer.returncode == 3


@needs_probes
def test_once_the_job_has_ended_ctrl_c_skips_the_summary(tmp_path):
    with stuck_in_the_summary(tmp_path, "sh", "-c", "exit 4") as (tracer, summary):

        def has_skipped_summary():
            tracer.send_signal(signal.SIGINT)
            return summary not in children_of(tracer.pid)

        wait_until(has_skipped_summary, interval_s=1)
        assert "the summary was skipped" in tracer.stderr.read()
    assert tracer.returncode == 4


def test_ctrl_c_ends_a_shell_loop(tmp_path):
    job = record_command(tmp_path, "sh", "-c", "echo ready; exec sleep 60")
    loop = "bash", "-c", 'for turn in 1 2; do "$@"; done', "-", *map(str, job)
    with subprocess.Popen(loop, stdout=subprocess.PIPE, text=True, start_new_session=True) as shell:
        shell.stdout.readline()
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.stdout.readline() == ""
    assert shell.returncode == -signal.SIGINT and Recording(tmp_path).xspace.exists()


@needs_root
def test_record_reaps_orphans_when_it_is_pid_1(tmp_path):
    script = (
        "orphan=$(sh -c 'sleep 0.1 >&- & echo $!'); while [ -d /proc/$orphan ]; do sleep 0.05; done"
    )
    record(tmp_path, "timeout", 60, "sh", "-c", script, prefix=("unshare", "-pf", "--mount-proc"))


@needs_probes
def test_a_job_that_is_left_in_the_background_is_named(tmp_path):
    recording = record(tmp_path, "sh", "-c", "sleep 5 >&- 2>&- & sleep 0.3")
    assert "the command ended, and left sleep (pid" in recording.stderr


@needs_root
@pytest.mark.parametrize("filler_mib", [0, 18], ids=["by itself", "as the job fills the disk"])
def test_by_default_a_recording_does_not_fill_the_disk(tmp_path, filler_mib):
    """Without a size bound, the storms would record several megabytes."""
    storm = f"{PROGRAMS}/storm pingpong"
    job = f"{storm} 10000; sleep 1.2; head -c {filler_mib}M /dev/zero > filler; sleep 2.5; "
    job += f"{storm} 200000; head -c 1M /dev/zero > checkpoint"
    script = 'mount -t tmpfs -o size=20m - "$0"; cd "$0"; "$@" > /dev/null; du -sb logs'
    command = record_command("logs", "sh", "-ec", job)
    done = run("unshare", "--mount", "sh", "-ec", script, tmp_path, *command)
    assert int(done.stdout.split()[0]) <= 2 << 20
    assert ("disk space is running low" if filler_mib else "within its size bound") in done.stderr


def read_until(terminal, text):
    screen = b""
    while text not in screen:
        screen += os.read(terminal, 4096)
    return screen


@pytest.mark.guest
def test_ctrl_c_on_a_terminal_leaves_a_complete_profile(tmp_path):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(STALLPLANE, record_command(tmp_path, *python(COUNTS_SIGNALS), "SIGINT"))
    read_until(terminal, b"ready True")
    os.write(terminal, b"\x03")
    assert b"received 1" in read_until(terminal, b"works too")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3
    os.close(terminal)
    assert Recording(tmp_path).report["complete"] and Recording(tmp_path).xspace.exists()


def test_duration_ends_the_recording_and_not_the_job(tmp_path):
    job = "sh", "-c", f"{BUILD}/demo; read go; exit 5"
    command = record_command(tmp_path, *job, options=["-d", "700ms"])
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as tracer:
        assert tracer.stdout.readline() == "trained 40 steps\n"
        wait_until(lambda: list(tmp_path.rglob("*.xplane.pb")))
        assert tracer.poll() is None
    assert tracer.returncode == 5
    assert Recording(tmp_path).report["complete"]
    assert len(Recording(tmp_path).steps) < 40


@pytest.mark.guest
@needs_root
def test_the_job_outlives_a_killed_tracer_and_the_collector_does_not(tmp_path):
    job = "sh", "-c", f"echo ready; read go; {BUILD}/demo"
    command = record_command(tmp_path, *job)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as tracer:
        tracer.stdout.readline()
        collector = os.pidfd_open(collector_of(tracer))
        tracer.kill()
        assert select.select([collector], [], [], 60)[0]
        os.close(collector)
        tracer.stdin.close()
        assert tracer.stdout.read() == "trained 40 steps\n"
    report = Recording(tmp_path).report
    assert not report["complete"]

    # The command in the report creates the missing XSpace.
    export, _ = report["viewer"].split(" && ")
    run("sh", "-c", f"{BUILD}/{export}")
    assert Recording(tmp_path).xspace.exists()


@needs_root
def test_the_job_outlives_a_killed_collector_and_keeps_its_status(tmp_path):
    command = record_command(tmp_path, "sh", "-c", "echo ready; read go; exit 6")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as tracer:
        tracer.stdout.readline()
        os.kill(collector_of(tracer), signal.SIGKILL)
        assert "the recording ended early, and the job goes on" in tracer.stderr.readline()
    assert tracer.returncode == 6
    assert not Recording(tmp_path).report["complete"] and Recording(tmp_path).xspace.exists()


def test_a_job_that_clears_the_log_directory_is_still_recorded(tmp_path):
    recording = record(tmp_path / "logs", "rm", "-r", tmp_path / "logs")
    assert recording.report["complete"] and recording.xspace.exists()


def test_the_printed_command_survives_any_directory_name(tmp_path):
    name = "-my 'logs' $x\n\u00e9"
    recording = record(name + "//", "true", cwd=tmp_path)
    (line,) = (line for line in recording.stderr.splitlines() if line.startswith("Open: xprof"))
    shown = run("bash", "-c", 'xprof() { printf %s "$2"; }; ' + line[6:]).stdout
    assert (tmp_path / shown).samefile(tmp_path / name)
    assert len(list((tmp_path / name).glob("events.out.tfevents.*.profile-empty"))) == 1


def test_runs_never_share_a_session_and_the_newest_is_reported(tmp_path):
    for program in "true", "pwd", "date":
        record(tmp_path, program, options=["--level", "light"])
    assert len(list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))) == 3
    assert len(list(tmp_path.glob("*tfevents*"))) == 1
    assert Recording(tmp_path).report["recording"]["title"] == "date"


def test_the_capture_is_private_and_holds_no_secrets(tmp_path):
    environment = {**os.environ, "TOKEN": "hunter2"}
    recording = record(
        tmp_path, "echo", "--password=hunter2", options=["--level", "full"], env=environment
    )
    assert "hunter2" not in recording.lines
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("plugins/*/*/*")} == {0o600}


def test_a_directory_name_that_the_viewer_cannot_open_is_reported_before_the_job_starts(tmp_path):
    recording = record(tmp_path / "run[1]", "sh", "-c", "echo started >&2")
    assert "run[1]" in recording.stderr.split("started\n")[0]


def test_bad_activity_rules_are_refused_before_the_job_runs(tmp_path):
    rules = tmp_path / "rules.txt"
    rules.write_text("nonsense\n")
    job = "touch", tmp_path / "ran"
    variables = {**os.environ, "STALLPLANE_ACTIVITIES": str(rules)}
    done = run(*record_command(tmp_path / "logs", *job), env=variables, status=125)
    assert f"activity rules {rules}: line 1" in done.stderr
    assert list(tmp_path.iterdir()) == [rules]
