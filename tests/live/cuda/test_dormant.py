"""The dormant agent: a job starts with the library in its environment, and is attached to later."""

import contextlib
import os
import pathlib
import re
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

from attaching import OWN_PID_NAMESPACE, attach, attached, in_cgroup, new_cgroup, running
from cuda_double import (
    DOUBLE,
    LIBRARY,
    environment,
    gpu_warnings,
    kernels_by_step,
    ledger,
    puppet,
)
from harness import (
    BUILD,
    PROGRAMS,
    SANITIZED,
    STALLPLANE,
    Recording,
    collector_of,
    needs_root,
    record_command,
    wait_until,
)

pytestmark = [needs_root, pytest.mark.parallel]
DORMANT = {"CUDA_INJECTION64_PATH": LIBRARY, "NVTX_INJECTION64_PATH": LIBRARY}
STOP_OFFSET = 192  # in struct ring_header
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@contextlib.contextmanager
def dormant(source="cuda.cuInit(0)", prefix=(), **settings):
    def send(line):
        print(line, file=job.stdin, flush=True)
        return job.stdout.readline().strip()

    with running(*prefix, *puppet(source), env=environment(**{**DORMANT, **settings})) as job:
        job.send = send
        job.await_cupti = lambda state: wait_until(lambda: send("cupti()") == state)
        yield job


def endless_job(*words, prefix=(), programs=PROGRAMS, **settings):
    job = "stdbuf", "-oL", programs / "cuda-job", 100000, "sync", *words
    return running(*prefix, *job, env=environment(**{**DORMANT, **settings}))


def await_tracing(job):
    """Waits until the agent has enabled all tracing, after which its thread sleeps again."""
    job.await_cupti("on")
    wait_until(lambda: "futex" in (agents_thread(job.pid) / "wchan").read_text())


def agents_thread(pid):
    """Returns the /proc directory of the agent's thread.

    The thread sets its name only once it has run. Threads that CUPTI starts from it inherit the
    name, so the lowest id is the agent's.
    """

    def named():
        tasks = pathlib.Path(f"/proc/{pid}/task").iterdir()
        return [task for task in tasks if (task / "comm").read_text() == "stallplane-gpu\n"]

    wait_until(named)
    return min(named(), key=lambda task: int(task.name))


def assert_agent_sleeps(pid):
    """Checks that the agent's thread sleeps with no timeout, and so never runs."""

    def sleeps_for_ever():
        call = (agents_thread(pid) / "syscall").read_text().split()
        return len(call) > 4 and call[2] == "0x0" and call[4] == "0x0"  # FUTEX_WAIT, no timeout

    # Before that sleep, the thread may wait for a lock with the same call.
    def stays_asleep():
        before = (agents_thread(pid) / "schedstat").read_text()
        was_asleep = sleeps_for_ever()
        time.sleep(0.3)
        return was_asleep and (agents_thread(pid) / "schedstat").read_text() == before

    wait_until(stays_asleep)


def ring_kib(pid):
    smaps = pathlib.Path(f"/proc/{pid}/smaps").read_text()
    return int(re.search(r"stallplane-dormant.*?Rss: +(\d+)", smaps, re.DOTALL)[1])


def numbered_kernels(recording):
    return {step["number"]: step["gpu"] and step["gpu"]["kernels"] for step in recording.steps}


def assert_traced(recording, at_least=3):
    """Checks a recording of an endless job. The first and last steps may lack some GPU work."""
    kernels = [count for count in kernels_by_step(recording.steps) if count is not None][1:-1]
    assert len(kernels) >= at_least and set(kernels) == {6}
    assert recording.report["lost"]["agent_invalid"] == 0


def test_a_dormant_agent_does_nothing_until_activated_and_can_be_activated_repeatedly(tmp_path):
    with dormant(DOUBLE_LEDGER=tmp_path / "ledger") as job:
        job.send("train(1, 3), (old := allocate(1 << 30))")
        assert job.send("cupti()") == "unloaded"
        assert_agent_sleeps(job.pid)
        descriptors = os.listdir(f"/proc/{job.pid}/fd")

        for first in 10, 20, 30:
            with attached(tmp_path / str(first), "--pid", job.pid) as recording:
                await_tracing(job)
                job.send(f"train({first}, {first + 99}), allocate(5), cuda.double_free(old)")
            assert job.send("cupti()") == "off"
            job.send("train(1, 3), (old := allocate(1 << 30))")

            assert numbered_kernels(recording) == dict.fromkeys(range(first, first + 100), 2)
            assert not gpu_warnings(recording) and not recording.report["lost"]["agent_invalid"]
            assert recording.report["gpu"]["devices"][0]["name"] == "Simulated GPU"
            (memory,) = recording.records("gpu_memory")
            assert (memory["source"], memory["held_bytes"]) == ("driver_late", "5")
        assert_agent_sleeps(job.pid)
        assert ring_kib(job.pid) * 1024 == os.sysconf("SC_PAGESIZE")
        assert os.listdir(f"/proc/{job.pid}/fd") == descriptors
    calls = [call["function"] for call in ledger(tmp_path / "ledger", "cupti")]
    assert calls.count("cuptiActivityRegisterCallbacks") == 1


def test_an_activated_agent_records_nvtx_ranges_and_counts_each_wait_once(tmp_path):
    with endless_job("nvtx") as job:
        attach(tmp_path / "first", "--pid", job.pid, "-d", "100ms")
        recording = attach(tmp_path / "again", "--pid", job.pid, "-d", "700ms", binary=SANITIZED)
    assert recording.report["loops"][0]["source"] == "nvtx"
    assert_traced(recording)
    assert "WHILE loop" in gpu_warnings(recording) and "wrong launch" in gpu_warnings(recording)

    waits = recording.records("gpu_call", name="cuCtxSynchronize")
    cuptis = {int(wait["duration_ns"]) for wait in waits if "correlation" in wait}
    assert len(cuptis) < len(waits), "the uprobes were meant to see them too"
    traced = [step for step in recording.steps if step["gpu"]][1:-1]
    assert all(step["cuda_sync_ns"] in cuptis for step in traced)


@contextlib.contextmanager
def start_tracer(logdir, pid):
    command = [str(word) for word in (STALLPLANE, "record", "-o", logdir, "--pid", pid)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as tracer:
        try:
            yield tracer
        finally:
            tracer.kill()


def test_the_agent_goes_dormant_when_the_tracer_is_killed_and_survives_a_killed_collector(tmp_path):
    with dormant() as job:
        with start_tracer(tmp_path / "killed", job.pid) as tracer:
            await_tracing(job)
            tracer.kill()
        job.await_cupti("off")
        assert_agent_sleeps(job.pid)

        with start_tracer(tmp_path / "collector", job.pid) as tracer:
            await_tracing(job)
            os.kill(collector_of(tracer), signal.SIGKILL)
        job.send("train(1, 50)")
        with attached(tmp_path / "heir", "--pid", job.pid) as recording:
            wait_until(lambda: Recording(recording.logdir).records("gpu_status", state="tracing"))
            job.send("train(51, 53)")
        assert numbered_kernels(recording) == {51: 2, 52: 2, 53: 2}
        assert not gpu_warnings(recording) and not recording.report["lost"]["agent_invalid"]
        assert job.send("cupti()") == "off"


@pytest.mark.thorough
def test_the_agent_goes_dormant_by_itself_when_the_collector_is_killed(tmp_path):
    with dormant() as job, start_tracer(tmp_path, job.pid) as tracer:
        await_tracing(job)
        os.kill(collector_of(tracer), signal.SIGKILL)
        job.await_cupti("off")
        assert_agent_sleeps(job.pid)


def test_a_job_whose_recording_has_ended_is_dormant(tmp_path):
    command = record_command(tmp_path / "first", *puppet("cuda.cuInit(0)"), options=["-d", "500ms"])
    with running(*command, env=environment()) as tracer:
        pid = int(tracer.words[1])
        assert_agent_sleeps(pid)
        recording = attach(tmp_path / "later", "--pid", pid, "-d", "300ms")
    assert recording.report["gpu"]["recorded"]


def is_active(pid):
    """Reads the bit in the ring's header that is set while the agent is dormant."""
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text()
    place = re.search(r"(\S+) rw-s .*stallplane-dormant", maps)[1]
    with open(f"/proc/{pid}/map_files/{place}", "rb") as ring:
        return not os.pread(ring.fileno(), 1, STOP_OFFSET)[0] & 1


FORKING = """
def fork():
    global child, gate
    read_end, gate = os.pipe()
    if child := os.fork():
        return
    print(os.getpid(), flush=True)
    os.read(read_end, 1)
    cuda.double_run_kernel = lambda duration: None
    train(101, 103)
    ctypes.CDLL(None).exit(0)
"""


def test_a_process_that_starts_cuda_forks_or_execs_during_the_recording_is_activated(tmp_path):
    with dormant(FORKING) as job, attached(tmp_path, "--pid", job.pid) as recording:
        job.send("cuda.cuInit(0)")
        await_tracing(job)
        job.send("train(1, 3)")

        answers = job.send("fork()"), job.stdout.readline().strip()
        (child,) = (int(answer) for answer in answers if answer != "None")
        wait_until(lambda: is_active(child))
        assert job.send("os.write(gate, b'!') and os.waitpid(child, 0)[1]") == "0"

        assert job.send("restart()").startswith("ready")
        job.send("cuda.cuInit(0)")
        await_tracing(job)
        job.send("train(4, 6)")
    steps = {
        (loop["pid"], step["number"]): step["gpu"] and step["gpu"]["kernels"]
        for loop in recording.report["loops"]
        for step in loop["steps"]
    }
    assert list(steps.get((child, number), "missing") for number in (101, 102, 103)) == [None] * 3
    assert (job.pid, 1) in steps and [steps[job.pid, number] for number in (4, 5, 6)] == [2] * 3
    assert "called exec" in gpu_warnings(recording)
    assert str(child) not in gpu_warnings(recording)


def test_an_agent_in_other_namespaces_is_activated_through_its_cgroup(tmp_path):
    namespaces = [*OWN_PID_NAMESPACE, "--net", "--ipc", "--user", "--map-root-user"]
    if pathlib.Path("/proc/self/ns/time").exists():
        namespaces += ["--time", "--monotonic", "86400"]
    with new_cgroup(2) as (group, _):
        with endless_job(prefix=in_cgroup(group) + namespaces) as job:
            recording = attach(tmp_path, "--cgroup", group, "-d", "600ms")
        # The job's threads outlast its entry in cgroup.procs.
        wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
    assert job.words == ["main_tid", "1"] and recording.report["loops"][0]["pid"] > job.pid
    assert_traced(recording)


def test_a_job_without_the_library_gets_advice_on_how_to_load_it(tmp_path):
    advice = f"start it with CUDA_INJECTION64_PATH={LIBRARY}"
    with endless_job() as one, endless_job(CUDA_INJECTION64_PATH="") as other:
        alone = attach(tmp_path / "alone", "--pid", other.pid, "-d", "200ms")
        both = attach(tmp_path / "both", "--pid", f"{one.pid},{other.pid}", "-d", "500ms")
    assert advice in alone.report["gpu"]["reason"] and advice in alone.stderr
    assert both.report["gpu"]["recorded"]
    (warning,) = (line for line in gpu_warnings(both).splitlines() if "No GPU data" in line)
    assert f"process {other.pid}:" in warning and advice in warning


def test_cupti_is_not_loaded_at_light_or_by_a_second_recording_or_without_privilege(tmp_path):
    with dormant() as job:
        with attached(tmp_path / "light", "--pid", job.pid, "--level", "light") as light:
            job.send("train(1, 3)")
            second = attach(tmp_path / "second", "--pid", job.pid, "-d", "100ms")
            job.send("train(4, 5)")
        minimal = ["setpriv", "--bounding-set=-all,+bpf,+perfmon,+sys_ptrace"]
        weak = attach(tmp_path / "weak", "--pid", job.pid, "-d", "100ms", prefix=minimal)
        assert job.send("cupti()") == "unloaded"
    assert numbered_kernels(light) == dict.fromkeys(range(1, 6))
    assert "--level normal" in light.report["gpu"]["reason"]
    assert "another recording is using" in second.report["gpu"]["reason"]
    assert "needs CAP_SYS_ADMIN" in weak.report["gpu"]["reason"]


def test_sudo_lets_a_user_activate_their_own_job_but_not_another_users():
    may_sudo = (
        "mount -t tmpfs -o mode=755 - /etc/sudoers.d; umask 337;"
        "echo 'nobody ALL=(root) NOPASSWD: ALL' > /etc/sudoers.d/nobody; umask 22; exec \"$@\""
    )
    prefix = ["unshare", "--mount", "sh", "-ec", may_sudo, "-", *NOBODY]
    with tempfile.TemporaryDirectory() as name:
        home = pathlib.Path(name)
        for path in (
            STALLPLANE,
            BUILD / "libstallplane.so.0",
            PROGRAMS / "cuda-job",
            *DOUBLE.glob("libcu*"),
        ):
            shutil.copy(path, home)
        shutil.chown(home, 65534)
        theirs = {"LD_LIBRARY_PATH": home, **dict.fromkeys(DORMANT, home / "libstallplane.so.0")}
        with endless_job(prefix=NOBODY, programs=home, **theirs) as own, dormant() as roots:
            options = "--pid", f"{own.pid},{roots.pid}", "-d", "500ms"
            recording = attach(home / "logs", *options, binary=home / "stallplane", prefix=prefix)
            assert roots.send("cupti()") == "unloaded"
        assert_traced(recording)


def test_a_recording_that_ends_while_cupti_starts_says_so(tmp_path):
    with dormant(DOUBLE_HANG="cuptiActivityEnable") as job:
        recording = attach(tmp_path, "--pid", job.pid, "-d", "300ms")
        assert job.send("train(1, 2)") == "None"
    assert "still starting" in recording.report["gpu"]["reason"]
