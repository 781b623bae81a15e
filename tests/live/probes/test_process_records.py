"""What a capture records about whole processes: their titles, pipes, exits and use of CUDA."""

import os
import signal
import sys

import pytest

from attaching import attach, await_sleep, running
from cuda_double import environment, puppet
from harness import PROGRAMS, needs_probes, python, record

pytestmark = [needs_probes, pytest.mark.parallel]

# Each child fills a pipe: its parent's, a sibling's FIFO, and its own.
WRITERS = """
import os, sys, time
def child(work):
    if not (pid := os.fork()):
        work()
    return pid
def fill(fd): os.write(fd, bytes(1 << 20))
os.mkfifo(fifo := sys.argv[1] + "/fifo")
source, sink = os.pipe()
reader = child(lambda: (os.open(fifo, os.O_RDONLY), time.sleep(300)))
print(reader, child(lambda: fill(sink)), child(lambda: fill(os.open(fifo, os.O_WRONLY))),
      child(lambda: fill(os.pipe()[1])), flush=True)
os.read(os.pipe()[0], 1)
"""


def test_a_writer_on_a_full_pipe_has_the_reader_as_its_holder(tmp_path):
    with running(*python(WRITERS), tmp_path) as job:
        reader, to_parent, to_fifo, to_itself = job.words
        for pid in to_parent, to_fifo, to_itself:
            await_sleep(pid, "pipe_write")
        recording = attach(tmp_path / "logs", "--pid", job.pid, "-d", "100ms")
    sleepers = recording.records("stack", trigger="asleep")
    holders = {s["tid"]: s["holder_tid"] for s in sleepers if "holder" in s}
    assert holders == {to_parent: str(job.pid), to_fifo: reader, to_itself: to_itself}


def test_an_exit_has_the_signal_that_caused_it(tmp_path):
    job = """
import os, signal, threading, time
def child(end):
    if not (pid := os.fork()):
        threading.Thread(target=time.sleep, args=(300,)).start()
        end()
    os.waitpid(pid, 0)
    print(pid, flush=True)
child(lambda: os.kill(os.getpid(), signal.SIGTERM))
child(lambda: os._exit(15))
time.sleep(0.1)
"""
    recording = record(tmp_path, *python(job))
    killed, exited = (
        [thread.get("exit_signal") for thread in recording.records("thread", event="exit", pid=pid)]
        for pid in recording.stdout.split()
    )
    assert killed == [str(int(signal.SIGTERM))] * 2 and exited == [None] * 2


def test_a_wrapper_does_not_take_the_scripts_title(tmp_path):
    (tmp_path / "trainer.py").write_text("print('ready', flush=True); input()")
    job = "timeout", "60", sys.executable, "-S", "-m", "trainer"
    launched = record(tmp_path / "launched", *job, cwd=tmp_path, input="\n")
    with running(*job, cwd=tmp_path) as wrapper:
        attached = attach(tmp_path / "attached", "--pid", wrapper.pid, "-d", "50ms")
    assert [r.records("start")[0]["title"] for r in (launched, attached)] == ["trainer"] * 2


def statuses(recording):
    """Returns {pid: (state, detail)} from each process's last gpu_status record."""
    records = recording.records("gpu_status")
    return {r["pid"]: (r.get("state"), r.get("detail")) for r in records if "pid" in r}


FORKS = "import time\nif not os.fork(): time.sleep(0.6); os._exit(0)\nos.wait()"
NO_CAPABILITIES = "setpriv", "--bounding-set=-all", "--inh-caps=-all"


@pytest.mark.parametrize(
    ("options", "prefix", "source", "reason"),
    [
        (["--level=light"], (), "cuda.cuInit(0)", "light level"),
        ([], (), "del os.environ['CUDA_INJECTION64_PATH']; cuda.cuInit(0)", "INJECTION64_PATH"),
        (["--level=light", "--no-sudo", "--no-daemon"], NO_CAPABILITIES, FORKS, "light level"),
    ],
    ids=["light", "not injected", "no probes"],
)
def test_a_cuda_process_with_no_gpu_data_has_the_reason(tmp_path, options, prefix, source, reason):
    if prefix and os.geteuid():
        prefix = ()
    job = "sh", "-c", '"$@"; true', "-", *puppet(source)
    recording = record(tmp_path, *job, options=options, prefix=prefix, env=environment(), input="")
    assert ("no_probes_reason" in recording.records("start")[0]) == ("--no-sudo" in options)
    ((pid, (state, detail)),) = statuses(recording).items()
    assert (pid, state) == (recording.printed("ready"), "unavailable") and reason in detail


def test_attaching_gives_the_reason_only_to_a_cuda_process(tmp_path):
    with (
        running(*puppet("cuda.cuInit(0)"), env=environment()) as job,
        running(*python("print('ready', flush=True); input()")) as other,
    ):
        recording = attach(tmp_path, "--pid", f"{job.pid},{other.pid}", "-d", "100ms")
    ((pid, (state, detail)),) = statuses(recording).items()
    assert (pid, state) == (str(job.pid), "unavailable") and "did not start" in detail


def test_a_traced_cuda_process_has_only_its_own_statuses(tmp_path):
    recording = record(tmp_path, PROGRAMS / "cuda-job", env=environment())
    assert [state for state, _ in statuses(recording).values()] == ["finished"]
