"""The daemon's gRPC port: the Capture Profile button, the other clients, and each limit."""

import contextlib
import os
import pathlib
import random
import signal
import struct
import time

import pytest

import grpc_bytes as wire
from consumers import fields
from daemons import Daemon, children_of, command_of, own_host
from grpc_bytes import TERMINATE, profile_request
from harness import (
    MS,
    SANITIZED,
    STALLPLANE,
    Recording,
    ask_xprof,
    needs_root,
    thorough,
    wait_until,
)
from profiles import message
from remote_calls import (
    Call,
    assert_unprivileged,
    connect,
    listeners,
    press_button,
    read_to_end,
    run_client,
    start_puppet,
)

pytestmark = [needs_root, pytest.mark.parallel]
PORT = 6009
ADDRESS = f"127.0.0.1:{PORT}"
NO_DETAILED_CAPTURES = "[policy]\nevery = 0\nfirst_steps = 0\nslow_factor = 0\nhang = 0\n"
RECORDING = "for a caller on the gRPC port"
OUR_TOOL = 3, "stallplane"  # with this field, a refusal comes as a gRPC status and not as a profile
LONG_MS = 250_000  # longer than any wait in these tests


@contextlib.contextmanager
def serving(directory, limits="", binary=STALLPLANE):
    with own_host() as host:
        settings = (
            f"{NO_DETAILED_CAPTURES}[daemon]\ngrpc = {PORT}\n[grpc]\nmax_duration = 5m\n{limits}"
        )
        daemon = Daemon(host, directory / "daemon", settings=settings, binary=binary)
        start_puppet(host, directory / "job")
        yield daemon
        daemon.stop()
        assert "Sanitizer" not in daemon.log and "runtime error" not in daemon.log


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("remote"), binary=SANITIZED) as daemon:
        yield daemon
        assert "the gRPC server ended" not in daemon.log


def children(daemon, word):
    return [pid for pid in daemon.processes()[1:] if f"\0{word}\0" in command_of(pid)]


def server_of(daemon):
    wait_until(lambda: len(children(daemon, "serve-grpc")) == 1)
    return children(daemon, "serve-grpc")[0]


def ask(daemon, *request, **options):
    return Call(daemon.host, PORT, *request, **options).answer()


def begin(daemon, request, **options):
    """Starts a call, and returns it once the daemon has begun to record."""
    count = daemon.log.count(RECORDING)
    call = Call(daemon.host, PORT, request, **options)
    daemon.await_log(RECORDING, count + 1)
    return call


def await_idle(daemon):
    """Waits until the server has no worker, and the monitor is the only collector."""
    wait_until(lambda: not children_of(server_of(daemon)) and len(children(daemon, "collect")) == 1)


def recorded_ns(answer, directory):
    spans = ask_xprof(answer.save(directory / "reply.xplane.pb"), "timeline")["timeline"]
    return 1000 * (max(s["ts"] + s["dur"] for s in spans) - min(s["ts"] for s in spans))


@pytest.mark.thorough
@pytest.mark.parametrize("viewer", ["xprof", "tensorboard"])
def test_the_button_captures_a_run_that_the_viewer_then_opens(daemon, tmp_path, viewer):
    assert press_button(daemon.host, viewer, tmp_path, ADDRESS)["steps"]


def test_xprofs_client_saves_a_profile_with_the_jobs_steps(daemon, tmp_path):
    source = f"""
        from xprof.convert import _pywrap_profiler_plugin as client
        client.trace("{ADDRESS}", "logs", "", True, 500, 1, {{}})
    """
    run_client(daemon.host, tmp_path, source)
    xspace = Recording(tmp_path / "logs").xspace
    overview = ask_xprof(xspace, "overview")["overview"]
    assert xspace.name == f"127.0.0.1_{PORT}.xplane.pb"
    assert overview["shows_step_graph"] and overview["steps"]
    assert all(step["stepTimeMs"] >= 10 for step in overview["steps"])


@pytest.mark.thorough
def test_tensorflows_client_captures(daemon, tmp_path):
    source = f"""
        import tensorflow as tf
        tf.profiler.experimental.client.trace("grpc://{ADDRESS}", "logs", 1000)
    """
    run_client(daemon.host, tmp_path, source)
    assert ask_xprof(Recording(tmp_path / "logs").xspace, "overview")["overview"]["steps"]


def test_our_client_gets_the_capture_itself_and_prints_its_report(daemon, tmp_path):
    done = run_client(daemon.host, tmp_path, f'profiler.client.trace("{ADDRESS}", "logs", 500)')
    recording = Recording(tmp_path / "logs")
    assert recording.report["complete"] and recording.report["loops"][0]["source"] == "api"
    assert recording.steps[1]["parts_ns"]["sleep"] > 9 * MS
    assert "job.py" in done.stderr and "xprof --logdir logs" in done.stderr
    assert recording.xspace.exists() and list(recording.logdir.glob("events.out.tfevents.*"))


def test_the_server_returns_the_profile_and_never_writes_to_a_path_in_the_request(daemon, tmp_path):
    """The directory is writable by all, so a write would succeed if the server tried one."""
    directory = pathlib.Path(f"/proc/{daemon.host.first_pid}/root/run/named")
    directory.mkdir()
    directory.chmod(0o777)
    paths = (5, "/run/named"), (7, "../host"), (4, message((10, "/run/named")))
    answer = ask(daemon, profile_request(100, *paths, (9, 1), session="run"))
    assert not list(directory.iterdir())
    (tmp_path / "reply.xplane.pb").write_bytes(fields(answer.reply)[8])
    assert ask_xprof(tmp_path / "reply.xplane.pb", "timeline")["timeline"]


def test_a_second_caller_is_told_who_is_capturing_and_terminate_ends_that_capture(daemon, tmp_path):
    first = begin(daemon, profile_request(LONG_MS, session="first"))
    (worker,) = children_of(server_of(daemon))
    for pid in server_of(daemon), worker:
        assert_unprivileged(pid)
    assert ask(daemon, message((1, "another")), TERMINATE).status == "OK"
    source = f"""
        print(raises(profiler.AlreadyExistsError, profiler.client.trace, "{ADDRESS}", "logs", 9,
                     num_tracing_attempts=1))
    """
    text = run_client(daemon.host, tmp_path, source).stdout
    assert "a caller at 127.0.0.1" in text and "1 at a time" in text
    assert not list(tmp_path.glob("logs/plugins/profile/*"))
    # The button hides a failed call's reason, so it gets a profile with the reason as a warning.
    (warning,) = (
        w
        for w in ask(daemon, profile_request(9)).overview(tmp_path)["warnings"]
        if "stallplane" in w
    )
    assert "1 at a time" in warning
    assert ask(daemon, message((1, "first")), TERMINATE).status == "OK"
    assert 0 < recorded_ns(first.answer(), tmp_path) < LONG_MS * MS * 0.9


@pytest.mark.parametrize("how", ["cancelled", thorough("killed")])
def test_an_abandoned_call_ends_its_recording(daemon, how):
    call = begin(daemon, profile_request(LONG_MS))
    if how == "killed":
        os.kill(call.process.outer_pid, signal.SIGKILL)
    else:
        assert call.answer(cancel=True).status == "CANCELLED"
    await_idle(daemon)
    assert ask(daemon, profile_request(1, OUR_TOOL)).status == "OK"


@pytest.mark.thorough
def test_invalid_calls_get_the_reason_and_record_nothing(daemon):
    count, host = daemon.log.count(RECORDING), daemon.host
    tomorrow = time.time_ns() + 86_400 * 10**9
    calls = {
        "not a ProfileRequest": Call(host, PORT, b"\xff\xff"),
        "not a TerminateRequest": Call(host, PORT, b"\xff", TERMINATE),
        "duration is 0": Call(host, PORT, profile_request(0, OUR_TOOL)),
        "shorten the delay": Call(host, PORT, profile_request(1, OUR_TOOL, start_ns=tomorrow)),
        "waits for only": Call(host, PORT, profile_request(LONG_MS, OUR_TOOL), timeout_s=40),
    }
    for words, call in calls.items():
        answer = call.answer()
        assert answer.status == "INVALID_ARGUMENT" and words in answer.details
    assert ask(daemon, b"", "/tensorflow.ProfilerService/Monitor").status == "UNIMPLEMENTED"
    assert daemon.log.count(RECORDING) == count


def test_garbage_and_many_idle_connections_do_not_block_other_callers(daemon):
    server, noise = server_of(daemon), random.Random(1).randbytes
    goaway = wire.frame(wire.GOAWAY, 0, 0, bytes(8))
    opening = wire.frame(wire.HEADERS, wire.END_HEADERS, 1, wire.call_headers())
    for garbage in (
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        noise(4096),
        wire.PREFACE + wire.frame(wire.HEADERS, wire.END_HEADERS, 1, noise(99)),
        wire.PREFACE + wire.call(1, struct.pack(">BI", 0, 2**32 - 1)) + goaway,
        wire.PREFACE + opening + wire.frame(wire.DATA, 0, 1, bytes(2**14)) * 5 + goaway,
    ):
        with connect(daemon.host, PORT) as connection:
            connection.sendall(garbage)
            assert len(read_to_end(connection)) < 1000
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(daemon.host, PORT)) for _ in range(200)]
        assert ask(daemon, profile_request(1, OUR_TOOL)).status == "OK"
        assert len(os.listdir(f"/proc/{server}/fd")) < 50
        read_to_end(idle[0])
    assert server_of(daemon) == server


@pytest.mark.thorough
def test_a_request_is_limited_in_size_and_a_silent_client_in_time(daemon):
    script = f"""
        import grpc
        call = grpc.insecure_channel("{ADDRESS}", [("grpc.enable_http_proxy", 0)])
        print(raises(grpc.RpcError, call.unary_unary("{wire.PROFILE}"), bytes(70_000)))
    """
    assert "RESOURCE_EXHAUSTED" in run_client(daemon.host, daemon.config.parent, script).stdout
    with connect(daemon.host, PORT) as silent:
        silent.settimeout(60)
        assert len(read_to_end(silent)) < 100


@pytest.mark.thorough
def test_a_delay_is_waited_for(daemon):
    start_ns = time.time_ns() + 3 * 10**9
    call = begin(daemon, profile_request(100, OUR_TOOL, start_ns=start_ns))
    assert time.time_ns() >= start_ns - 10 * MS
    assert call.answer().status == "OK"


def test_the_server_is_off_until_it_has_an_address_and_reloads_its_settings_on_sighup(tmp_path):
    def reload(address, limits=""):
        daemon.reload(f"{NO_DETAILED_CAPTURES}[daemon]\ngrpc = {address}\n[grpc]\n{limits}")

    with own_host() as host:
        daemon = Daemon(host, tmp_path / "daemon", settings=NO_DETAILED_CAPTURES)
        assert not listeners(host) and not children(daemon, "serve-grpc")
        reload(PORT)
        wait_until(lambda: listeners(host) == {ADDRESS})
        old = server_of(daemon)
        reload(PORT, "max_duration = 200ms")
        wait_until(lambda: server_of(daemon) != old)
        run_client(host, tmp_path, f'profiler.client.trace("{ADDRESS}", "logs", 3_600_000)')
        warnings = Recording(tmp_path / "logs").report["warnings"]
        assert any("this server allows 200 ms" in warning for warning in warnings)
        reload(f"127.0.0.2:{PORT}")
        wait_until(lambda: listeners(host) == {f"127.0.0.2:{PORT}"})
        daemon.reload(NO_DETAILED_CAPTURES)
        wait_until(lambda: not listeners(host) and not children(daemon, "serve-grpc"))
        daemon.stop()


@pytest.mark.thorough
def test_a_reply_stays_within_max_size_and_says_what_it_left_out(tmp_path):
    storm = """
        import threading
        def spin():
            while True:
                with profiler.Trace(os.urandom(16).hex()):
                    time.sleep(0.00001)
        threading.Thread(target=spin, daemon=True).start()
    """
    with serving(tmp_path, "max_size = 1M") as daemon:
        start_puppet(daemon.host, tmp_path / "storm", storm)
        for_button, for_us = (
            ask(daemon, profile_request(20_000, *tool)) for tool in ([], [OUR_TOOL])
        )
    assert 2**18 < len(for_button.reply) <= 2**20 and 2**18 < len(for_us.reply) <= 2**20
    overview = for_button.overview(tmp_path)
    text = " ".join(overview["warnings"])
    assert overview["steps"] and "To stay small enough" in text and "The recording ended" in text


@pytest.mark.thorough
def test_max_captures_run_at_once_and_no_more(tmp_path):
    with serving(tmp_path, "max_captures = 2") as daemon:
        calls = [begin(daemon, profile_request(LONG_MS)) for _ in range(2)]
        assert "2 at a time" in ask(daemon, profile_request(1, OUR_TOOL)).details
        ask(daemon, message((1, "a session")), TERMINATE)
        assert all(recorded_ns(call.answer(), tmp_path) > 0 for call in calls)


@pytest.mark.thorough
@pytest.mark.parametrize("victim", ["server", "worker", "collector"])
def test_when_a_process_is_killed_the_caller_is_told_and_the_next_is_served(tmp_path, victim):
    with serving(tmp_path) as daemon:
        monitor = set(children(daemon, "collect"))
        call = begin(daemon, profile_request(LONG_MS, OUR_TOOL))
        wait_until(lambda: set(children(daemon, "collect")) - monitor)
        (pid,) = {
            "server": [server_of(daemon)],
            "worker": children_of(server_of(daemon)),
            "collector": set(children(daemon, "collect")) - monitor,
        }[victim]
        os.kill(pid, signal.SIGKILL)
        answer = call.answer()
        assert answer.status == "UNAVAILABLE" if victim == "server" else "killed" in answer.details
        await_idle(daemon)
        assert ask(daemon, profile_request(1, OUR_TOOL)).status == "OK"


@pytest.mark.thorough
def test_a_port_that_is_taken_stops_the_daemon_with_the_reason(daemon, tmp_path):
    options = "--state-dir", tmp_path, "--socket", tmp_path / "socket", "--grpc", PORT
    done = daemon.host.run(STALLPLANE, "daemon", "--config", "/dev/null", *options, status=1)
    assert f"grpc: cannot listen on {PORT}" in done.stderr and "another address" in done.stderr
