"""Python's server.start and client.trace."""

import os
import pathlib
import shutil
import signal
import tempfile

import pytest

from attaching import OWN_PID_NAMESPACE
from cuda_double import DOUBLE
from daemons import Daemon, children_of, command_of, own_host
from grpc_bytes import profile_request
from harness import (
    BUILD,
    MS,
    ROOT,
    STALLPLANE,
    Recording,
    ask_xprof,
    needs_root,
    wait_until,
)
from remote_calls import (
    Call,
    assert_unprivileged,
    listeners,
    press_button,
    run_client,
    start_puppet,
)

pytestmark = [needs_root, pytest.mark.parallel]
PORT = 6009
ADDRESS = f"127.0.0.1:{PORT}"
SERVE = f"profiler.server.start({PORT})"
NO_PROBES = ["setpriv", "--bounding-set=-all"]
LONG_MS = 200_000


@pytest.fixture
def host():
    with own_host() as host:
        yield host


def trace(host, directory, address=ADDRESS, duration_ms=500):
    done = run_client(host, directory, f'profiler.client.trace("{address}", "logs", {duration_ms})')
    return Recording(directory / "logs", done.stdout, done.stderr)


def server_in(host):
    """Returns the server's pid.

    The server is its supervisor's first child. The supervisor is an orphan, as recorders are.
    """
    (supervisor,) = (
        pid for pid in children_of(host.first_pid) if "serve-caller" in command_of(pid)
    )
    return children_of(supervisor)[0]


def begin(host, *more):
    call = Call(host, PORT, profile_request(LONG_MS, *more))
    wait_until(lambda: children_of(server_in(host)))
    return call


def await_own_recording(job):
    is_on = "__import__('ctypes').CDLL(None).getenv(b'STALLPLANE_AGENT') != 0"
    wait_until(lambda: job.send(is_on) == "True")


def pids(recording):
    return {thread["pid"] for thread in recording.report["threads"]}


def test_the_server_records_only_its_job_on_loopback_unprivileged_until_the_job_ends(
    host, tmp_path
):
    job = start_puppet(host, tmp_path / "job", f"assert {SERVE} == {SERVE} == {PORT}")
    other = start_puppet(host, tmp_path / "other")
    assert listeners(host) == {ADDRESS} and not children_of(job.outer_pid)
    assert_unprivileged(server_in(host))
    error = other.send(f"raises(profiler.ProfilerError, profiler.server.start, {PORT})")
    assert f"cannot listen on {ADDRESS}" in error and "its own port" in error
    recording = trace(host, tmp_path)
    assert pids(recording) == {job.inner_pid}
    assert recording.steps[1]["parts_ns"]["sleep"] > 9 * MS
    os.kill(job.outer_pid, signal.SIGKILL)
    wait_until(lambda: not listeners(host) and not children_of(host.first_pid))


@pytest.mark.parametrize(("group", "is_served"), [("", False), ("nogroup", True), ("*", True)])
def test_another_user_is_served_only_if_the_job_allows_it(host, tmp_path, group, is_served):
    start_puppet(host, tmp_path / "job", SERVE, STALLPLANE_SERVER_GROUP=group)
    answer = Call(host, PORT, profile_request(100), user=65534).answer()
    refusal = b"user 65534 may not make a capture"
    assert (refusal not in answer.reply) == is_served
    assert (b"python" in answer.reply) == is_served  # the name of the job's thread


def test_with_the_probes_the_api_and_the_server_do_not_collide(host, tmp_path):
    job = start_puppet(host, tmp_path / "job", SERVE)
    assert job.send("profiler.start('own', QUICK)") == "None"
    remote = trace(host, tmp_path)
    job.send("profiler.stop() and 0")
    own = {step["number"] for step in Recording(tmp_path / "job/own").steps}
    assert remote.steps and {step["number"] for step in remote.steps[1:-1]} < own


def test_without_the_probes_a_conflict_names_the_owner_and_the_jobs_own_recording_wins(
    host, tmp_path
):
    job = start_puppet(host, tmp_path / "job", SERVE, prefix=NO_PROBES)
    assert_unprivileged(server_in(host), uid=0)
    job.send("profiler.start('own')")
    source = f"""
        print(raises(profiler.AlreadyExistsError, profiler.client.trace, "{ADDRESS}", "logs", 9,
                     num_tracing_attempts=1))
    """
    error = run_client(host, tmp_path, source).stdout
    assert "Python's MainThread, at <string>:1, into own" in error
    job.send("profiler.stop(save=False)")
    assert trace(host, tmp_path).steps

    # Python's start takes the profiler back from the server, but C's start does not.
    call = begin(host, (3, "stallplane"))
    await_own_recording(job)
    error = job.send("profiler._native.start(b'c', None), profiler._native.error()")
    assert error.startswith("(-114,") and "the profiler server, for a remote capture" in error
    assert job.send("profiler.start('own')") == "None"
    assert call.answer().status == "OK"


@pytest.mark.thorough
@pytest.mark.parametrize("prefix", [[], NO_PROBES], ids=["probes", "no probes"])
def test_the_button_captures_a_job(host, tmp_path, prefix):
    start_puppet(host, tmp_path / "job", SERVE, prefix=prefix)
    assert press_button(host, "xprof", tmp_path / "logs", ADDRESS)["steps"]


@pytest.mark.thorough
@pytest.mark.parametrize("prefix", [[], NO_PROBES], ids=["probes", "no probes"])
def test_a_job_that_ends_during_a_capture_still_returns_its_profile(host, tmp_path, prefix):
    job = start_puppet(host, tmp_path / "job", SERVE, prefix=prefix)
    call = begin(host)
    job.send("time.sleep(3)")
    job.stdin.close()
    assert job.wait() == 0
    assert call.answer().overview(tmp_path)["steps"]
    wait_until(lambda: not children_of(host.first_pid))


@pytest.mark.thorough
def test_a_stopped_job_can_be_captured_and_a_killed_server_is_restarted(host, tmp_path):
    job = start_puppet(host, tmp_path / "job", SERVE)
    os.kill(server_in(host), signal.SIGKILL)
    os.kill(job.outer_pid, signal.SIGSTOP)
    try:
        assert pids(trace(host, tmp_path)) == {job.inner_pid}
    finally:
        job.send_signal(signal.SIGCONT)  # this is nsenter, which stops and continues with its child


@pytest.mark.thorough
@pytest.mark.parametrize("prefix", [[], NO_PROBES], ids=["probes", "no probes"])
@pytest.mark.parametrize("order", ["{serve}; cuda.cuInit(0)", "cuda.cuInit(0); {serve}"])
def test_gpu_work_is_recorded_whichever_began_first(host, tmp_path, order, prefix):
    source = f"""
        import ctypes
        cuda = ctypes.CDLL("libcuda.so.1")
        {order.format(serve=SERVE)}
        def train(step, *rest):
            with profiler.Trace("train", step_num=step):
                cuda.double_run_kernel(ctypes.c_uint64(1000000))
                time.sleep(0.01)
    """
    start_puppet(host, tmp_path / "job", source, prefix=prefix, LD_LIBRARY_PATH=DOUBLE)
    recording = trace(host, tmp_path, duration_ms=2000)
    assert recording.report["gpu"]["recorded"], recording.report["gpu"]
    assert recording.steps[len(recording.steps) * 3 // 4]["gpu"]["kernels"] == 1


@pytest.mark.thorough
@pytest.mark.parametrize("has_daemon", [True, False])
def test_an_ordinary_users_job_gets_the_probes_from_a_daemon(host, tmp_path, has_daemon):
    if has_daemon:
        Daemon(host, tmp_path / "daemon")
    with tempfile.TemporaryDirectory() as name:
        home = pathlib.Path(name)
        shutil.copytree(ROOT / "userspace/python/stallplane", home / "stallplane")
        for path, place in (STALLPLANE, "bin"), (BUILD / "libstallplane.so", "lib"):
            (home / "stallplane" / place).mkdir()
            shutil.copy(path, home / "stallplane" / place)
        shutil.chown(home, 65534)
        prefix = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
        start_puppet(host, home, SERVE, prefix, "/usr/bin/python3", STALLPLANE_NO_SUDO=1)
        assert_unprivileged(server_in(host))
        assert bool(trace(host, tmp_path).steps[1]["thread_ns"]) == has_daemon


@pytest.mark.thorough
def test_several_servers_make_one_session_even_if_one_is_down(host, tmp_path):
    jobs = [start_puppet(host, tmp_path / name, prefix=NO_PROBES) for name in "ab"]
    ports = [job.send("profiler.server.start(0)") for job in jobs]
    source = f"""
        listed = "grpc://localhost:{ports[0]}, 127.0.0.1:{ports[1]},127.0.0.1:1"
        profiler.client.trace(listed, "logs", 300, num_tracing_attempts=1)
    """
    done = run_client(host, tmp_path, source)
    assert "127.0.0.1:1: cannot reach a profiler server" in done.stderr
    loops = Recording(tmp_path / "logs").report["loops"]
    assert {loop["pid"] for loop in loops} == {job.inner_pid for job in jobs}
    assert len(list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))) == 2


def test_wrong_arguments_and_absent_servers_raise_with_the_remedy(host, tmp_path):
    source = """
        import socket, threading
        trace = profiler.client.trace
        for address in "", "localhost", "127.0.0.1:0", "127.0.0.1:65536", "a/b:1", "127.0.0.1:1,":
            assert "HOST:PORT" in raises(ValueError, trace, address, "logs", 9)
        assert "duration_ms" in raises(ValueError, trace, "127.0.0.1:1", "logs", 0)
        assert "65535" in raises(ValueError, profiler.server.start, 65536)
        assert not os.path.exists("logs")

        def told(port):
            return raises(profiler.UnavailableError, trace, f"127.0.0.1:{port}", "logs", 9, "", 1)
        assert "server.start" in told(1)
        web = socket.create_server(("127.0.0.1", 80))
        threading.Thread(target=lambda: web.accept()[0].send(b"HTTP/1.1 400 Bad\\r\\n")).start()
        assert "port?" in told(80)
        assert not os.listdir("logs/plugins/profile")
    """
    run_client(host, tmp_path, source)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "source",
    [
        f"import tensorflow as tf; tf.profiler.experimental.server.start({PORT}); ones = tf.ones",
        f"import jax; server = jax.profiler.start_server({PORT}); ones = jax.numpy.ones",
    ],
    ids=["tensorflow", "jax"],
)
def test_our_client_captures_from_other_servers(host, tmp_path, source):
    start_puppet(
        host, tmp_path / "job", f"{source}\ndef train(*_): ones((9, 9)) * 2; time.sleep(0.01)"
    )
    recording = trace(host, tmp_path, duration_ms=2000)
    assert "xprof --logdir logs" in recording.stderr
    assert ask_xprof(recording.xspace, "timeline")["timeline"]


@pytest.mark.thorough
@pytest.mark.parametrize("place", ["as a container's first process", "under record"])
def test_the_server_records_the_job_and_its_workers_wherever_the_job_runs(host, tmp_path, place):
    source = f"""
        {SERVE}
        if not (worker := os.fork()):
            time.sleep(300)
    """
    recorded = STALLPLANE, "record", "-o", tmp_path / "whole", "--"
    prefix = recorded if place == "under record" else OWN_PID_NAMESPACE
    job = start_puppet(host, tmp_path / "job", source, prefix=prefix)
    recording = trace(host, tmp_path)
    assert recording.steps
    own = set(map(int, job.send("os.getpid(), worker")[1:-1].split(",")))
    # As PID 1 the job inherits every orphan, including the server's two processes.
    assert own <= pids(recording) and len(pids(recording)) == (2 if place == "under record" else 4)
    job.stdin.close()
    assert job.wait() == 0
    wait_until(lambda: not listeners(host))
