"""What the sampler may read, and on which kernels. Yama's setting is changed only in a guest."""

import contextlib
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

import pytest

from attaching import attach, running
from harness import (
    BUILD,
    IN_GUEST,
    ROOT,
    STALLPLANE,
    TIMEOUT_S,
    UNSANITIZED,
    Recording,
    has_begun,
    needs_root,
    python,
    record_command,
    run,
    wait_until,
)
from python_jobs import environment, run_job, write_job
from seccomp_filter import filtering
from unprivileged import (
    ALONE,
    NO_BTF,
    NO_PRIVILEGES,
    PTRACE_SCOPE,
    ptrace_scope,
    record_unprivileged,
    with_only_old_syscalls,
    without_gvisors_missing_files,
)
from users import ALICE, PYTHON, as_user, status_of

pytestmark = pytest.mark.parallel

FAMILY_JOB = ROOT / "tests/programs/family_job.py"
WORKERS = {"in_fork", "in_spawn", "in_forkserver", "in_grandchild"}
NAPPER = """
import select, sys
def nap(): return select.select([sys.stdin], [], [], 0.1)[0]
print("ready", flush=True)
while not nap(): pass
"""
needs_own_processes = pytest.mark.skipif(ptrace_scope() > 0, reason="needs ptrace_scope 0")
needs_own_children = pytest.mark.skipif(ptrace_scope() > 1, reason="needs ptrace_scope 0 or 1")


def may_log_switches():
    paranoia = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    return paranoia <= 2 and status_of("self")["Seccomp"] == ["0"]


@contextlib.contextmanager
def yama(scope):
    if not IN_GUEST:
        pytest.skip("changes Yama's setting, so it runs only in a guest")
    before = ptrace_scope()
    PTRACE_SCOPE.write_text(str(scope))
    try:
        yield
    finally:
        PTRACE_SCOPE.write_text(str(before))


@pytest.fixture
def home():
    """A directory that ALICE owns, with copies of the binaries."""
    with tempfile.TemporaryDirectory() as name:
        for path in STALLPLANE, BUILD / "libstallplane.so.0":
            shutil.copy(path, name)
        os.chown(name, ALICE, ALICE)
        yield pathlib.Path(name)


def waiting_functions(logdir, syscall):
    """The functions in the stacks of threads that were seen blocked in `syscall`, if given."""
    recording = Recording(logdir)
    blocked = {
        cycle["tid"]
        for cycle in recording.records("cycle", **({"syscall": syscall} if syscall else {}))
    }
    stacks = [
        s.get("python", "")
        for s in recording.records("stack", trigger="syscall")
        if s["tid"] in blocked
    ]
    return {frame.split()[0] for stack in stacks if stack for frame in stack.split(";")}


def await_waits(logdir, functions, syscall):
    wait_until(lambda: has_begun(logdir) and functions <= waiting_functions(logdir, syscall), 0.5)


def follow_family(directory, way, prefix=(), syscall="clock_nanosleep"):
    """Records until every worker and the orphan has been seen asleep, with its Python stack."""
    logdir, job = directory / "logs", [sys.executable, FAMILY_JOB]
    command = (
        [*job, logdir]
        if way == "start"
        else record_command(logdir, *job, options=ALONE, binary=UNSANITIZED)
    )
    options = {"env": environment(STALLPLANE_NO_SUDO=1), "stderr": subprocess.PIPE}
    with running(*prefix, *NO_PRIVILEGES, *command, **options) as process:
        await_waits(logdir, WORKERS, syscall)
        print(file=process.stdin, flush=True)
        await_waits(logdir, {"in_orphan"}, syscall)
        recording = Recording(logdir, *process.communicate(timeout=TIMEOUT_S))
    assert process.returncode == 0, recording.stderr
    assert recording.report["recording"]["source"] == "sampled"
    assert len(recording.steps) == 3
    return recording


def attach_to_napper(
    logdir, user=NO_PRIVILEGES, prefix=NO_PRIVILEGES, binary=STALLPLANE, program=None
):
    """Records until the process has been seen waiting. Its exit must then end the recording."""
    with running(*user, *(program or python(NAPPER))) as job:
        command = *prefix, binary, "record", *ALONE, "-o", logdir, "--pid", job.pid
        with subprocess.Popen(map(str, command), stderr=subprocess.PIPE, text=True) as tracer:
            try:
                assert "Ctrl-C ends it" in tracer.stderr.readline()
                await_waits(logdir, {"nap"}, "pselect6")
            finally:
                job.stdin.close()
            stderr = tracer.communicate(timeout=TIMEOUT_S)[1]
    assert tracer.returncode == 0, stderr
    assert Recording(logdir).report["recording"]["source"] == "sampled"


def doctor(*prefix):
    command = *prefix, *NO_PRIVILEGES, "env", "PATH=/nowhere", UNSANITIZED, "doctor", "--json"
    answer = json.loads(subprocess.run(map(str, command), capture_output=True).stdout)
    return answer["source"], next(check for check in answer["checks"] if check["id"] == "sampler")


# Yama.


@pytest.mark.smoke
def test_under_yama_1_a_commands_stacks_and_waits_are_read(tmp_path):
    command = record_command(tmp_path, *python(NAPPER), options=ALONE)
    with yama(1), running(*NO_PRIVILEGES, *command) as process:
        await_waits(tmp_path, {"nap"}, "pselect6")
        process.communicate(timeout=TIMEOUT_S)


@pytest.mark.guest
@pytest.mark.parametrize("way", ["record", "start"])
def test_under_yama_1_every_worker_and_orphan_is_read(tmp_path, way):
    with yama(1):
        recording = follow_family(tmp_path, way)
    # Python's resource tracker never imports stallplane, so it cannot permit `start`'s sampler.
    assert ("did not import stallplane" in " ".join(recording.report["warnings"])) == (
        way == "start"
    )


@pytest.mark.guest
def test_under_yama_1_attaching_is_refused_with_a_remedy(tmp_path):
    with yama(1), running(*NO_PRIVILEGES, *python(NAPPER)) as job:
        refused = attach(tmp_path, *ALONE, "--pid", job.pid, prefix=NO_PRIVILEGES, status=125)
        _, sampler = doctor()
    assert "ptrace_scope is 1" in refused.stderr and "record -- COMMAND" in refused.stderr
    assert sampler["status"] == "ok" and "--pid" in sampler["lost"]


@pytest.mark.guest
def test_under_yama_1_start_keeps_the_permission_that_mpi_gives_to_all(tmp_path):
    source = """
        import ctypes, subprocess
        PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_long(-1)
        assert ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY, 0, 0, 0) == 0
        with profiler.Profile("logs"):
            subprocess.run(["cat", f"/proc/{os.getpid()}/syscall"], check=True)
    """
    with yama(1):
        run_job(tmp_path, source, prefix=NO_PRIVILEGES)


@pytest.mark.guest
def test_under_yama_1_root_with_no_btf_samples_a_users_process(home):
    with yama(1):
        attach_to_napper(home / "logs", as_user(ALICE), NO_BTF, program=[*PYTHON, "-c", NAPPER])


@pytest.mark.guest
def test_under_yama_2_the_job_runs_and_the_report_says_what_is_missing(tmp_path):
    job = "import stallplane, time\nfor _ in stallplane.steps(range(3)): time.sleep(0.5)"
    with yama(2):
        recording = record_unprivileged(tmp_path, sys.executable, "-c", job, env=environment())
        _, sampler = doctor()
    assert len(recording.steps) == 3
    assert "ptrace_scope is 2" in " ".join(recording.report["warnings"])
    assert sampler["status"] == "warning" and "ptrace_scope is 2" in sampler["found"]


# Old and small kernels.


@needs_own_children
@pytest.mark.parametrize("way", ["record", pytest.param("start", marks=pytest.mark.thorough)])
@needs_root
def test_a_kernel_like_rhel_8s_is_enough(tmp_path, way):
    follow_family(tmp_path, way, [*NO_BTF, *with_only_old_syscalls(tmp_path)])


@needs_own_children
@needs_root
@pytest.mark.parametrize("way", ["record", pytest.param("start", marks=pytest.mark.thorough)])
def test_without_gvisors_missing_files_stacks_remain_and_the_rest_is_null(tmp_path, way):
    prefix = without_gvisors_missing_files(tmp_path)
    recording = follow_family(tmp_path, way, prefix, syscall=None)
    assert {cycle.get("syscall") for cycle in recording.records("cycle")} == {None, "unknown"}
    assert all(thread["runnable_ns"] is None for thread in recording.report["threads"])
    assert "files, locks, waits for a CPU" in " ".join(recording.report["warnings"])
    source, sampler = doctor(*prefix)
    assert source == "sampled" and sampler["status"] == "warning" and "gVisor" in sampler["remedy"]


@needs_root
@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("runsc"), reason="needs gVisor's runsc")
@pytest.mark.parametrize("way", ["record", "start"])
def test_the_real_gvisor_gives_steps_and_stacks(tmp_path, way):
    """The sandbox's writes do not reach the host, so the job prints what is to be checked."""
    job = (
        "import stallplane, sys, time\n"
        "def nap(): time.sleep(0.1)\n"
        "if sys.argv[1:]: stallplane.start(sys.argv[1])\n"
        "for _ in stallplane.steps(range(20)): nap()"
    )
    command = [PYTHON[0], "-c", job, "/tmp/logs"]
    if way == "record":
        command = record_command("/tmp/logs", *command[:-1], binary=UNSANITIZED)
    script = f'"$@" && {UNSANITIZED} export /tmp/logs --format text -o -'
    sandbox = "runsc", "--root", tmp_path, "--network=none", "--ignore-cgroups", "do"
    done = run(*sandbox, "sh", "-c", script, "-", *command, env=environment(), timeout=60)
    assert "20 steps" in " ".join(done.stderr.split()) and 'python="nap (' in done.stdout


@needs_root
def test_a_start_ends_with_its_caller_though_a_child_keeps_the_socket(tmp_path):
    """There is no pidfd here, and the raw fork runs none of the library's handlers."""
    source = """
        import ctypes
        profiler.start("logs")
        train(1, 3)
        if ctypes.CDLL(None)._Fork() == 0:
            print("ready", flush=True)
            sys.stdin.read()
        os._exit(0)
    """
    command = (
        *with_only_old_syscalls(tmp_path),
        *NO_PRIVILEGES,
        sys.executable,
        write_job(tmp_path, source),
    )
    with running(*command, cwd=tmp_path, env=environment()):
        wait_until(lambda: list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb")))
    assert len(Recording(tmp_path / "logs").steps) == 3


# perf's switch records.


@pytest.mark.skipif(
    not may_log_switches(), reason="needs perf_event_paranoid 2 or less, and no seccomp filter"
)
@needs_root
@pytest.mark.serial
@pytest.mark.thorough
def test_perfs_switch_records_separate_the_waits_between_two_sweeps(tmp_path):
    source = (
        "import time\n"
        "def spin(until):\n"
        "    while time.monotonic() < until: pass\n"
        "spin(time.monotonic() + 2.5)\n"  # the log is opened at a tick
        "for _ in range(1000): time.sleep(0.0003); spin(time.monotonic() + 0.0003)"
    )

    def waits(name, *prefix):
        recording = record_unprivileged(tmp_path / name, *python(source), prefix=prefix)
        return sum("blocked_ns" in cycle for cycle in recording.records("cycle"))

    refused, allowed = waits("refused", filtering(tmp_path, "perf_event_open")), waits("allowed")
    assert refused < 500 < allowed


@needs_root
def test_a_filter_that_kills_at_perf_event_open_does_not_end_the_recording(tmp_path):
    prefix = [filtering(tmp_path, "perf_event_open", "KILL_PROCESS")]
    recording = record_unprivileged(
        tmp_path, *python("import time; time.sleep(1.3)"), prefix=prefix
    )
    assert recording.records("stop") and "ended early" not in recording.stderr


# Attaching.


@needs_own_processes
@needs_root
def test_a_user_attaches_to_their_own_process_with_only_old_syscalls(tmp_path):
    attach_to_napper(tmp_path / "logs", prefix=[*with_only_old_syscalls(tmp_path), *NO_PRIVILEGES])


@needs_root
@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        (["--pid", "{pid}"], ["belongs to another user", "as that user, or as root"]),
        (["--all"], ["cannot attach", "CAP_BPF and CAP_PERFMON", "sudo", "--pid works"]),
    ],
    ids=["another user's", "the host"],
)
def test_what_a_user_may_not_attach_to_is_refused_with_a_remedy(home, options, phrases):
    more = {"binary": home / "stallplane", "prefix": as_user(ALICE), "cwd": home, "status": 125}
    with running(*python(NAPPER)) as roots:
        words = [word.format(pid=roots.pid) for word in options]
        message = " ".join(attach(home / "logs", *ALONE, *words, "-d", "1s", **more).stderr.split())
    assert all(phrase in message for phrase in phrases), message
