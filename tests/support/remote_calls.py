"""Calls profiler servers. Each server is in the network namespace of a `daemons.Host`."""

import contextlib
import ctypes
import json
import pathlib
import re
import socket
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from consumers import fields
from grpc_bytes import PROFILE
from harness import ROOT, TIMEOUT_S, Recording, ask_xprof
from python_jobs import environment, run_job, write_job
from viewer_servers import Viewer

CLONE_NEWNET = 0x40000000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

# A job that trains in a thread, and evaluates each line of its input.
PUPPET = """
import threading
def forever():
    for step in range(1, 10**9):
        train(step, step, 0.01)
threading.Thread(target=forever, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""


@contextlib.contextmanager
def on_network_of(host):
    """Puts this thread's new sockets and children in the host's network namespace."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{host.first_pid}/ns/net") as theirs:
        assert setns(theirs.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert setns(ours.fileno(), CLONE_NEWNET) == 0


def connect(host, port, address="127.0.0.1"):
    with on_network_of(host):
        return socket.create_connection((address, port), TIMEOUT_S)


def read_to_end(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while more := connection.recv(1 << 16):
            received += more
    return received


def listeners(host):
    """Returns each listening ADDRESS:PORT on the host. An IPv6 address is left in hexadecimal."""
    found = set()
    for table in "tcp", "tcp6":
        for row in pathlib.Path(f"/proc/{host.first_pid}/net/{table}").read_text().splitlines():
            if match := re.match(r" *\d+: (\w+):(\w+) \S+ 0A ", row):
                address = socket.inet_ntoa(bytes.fromhex(match[1])[::-1][:4])
                found.add(f"{address if table == 'tcp' else match[1]}:{int(match[2], 16)}")
    return found


def status_of(pid):
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def assert_unprivileged(pid, uid=65534):
    status = status_of(pid)
    assert status["Uid"] == [str(uid)] * 4
    assert not uid or (status["Gid"] == [str(uid)] * 4 and status["Groups"] == [])
    assert [int(status[f"Cap{kind}"][0], 16) for kind in ("Inh", "Prm", "Eff", "Amb")] == [0] * 4
    assert status["NoNewPrivs"] == ["1"]


@dataclass
class Answer:
    status: str
    details: str
    reply: bytes

    def save(self, path):
        tool = fields(fields(self.reply)[6])
        assert tool[1] == b"xplane.pb"
        path.write_bytes(tool[2])
        return path

    def overview(self, directory):
        return ask_xprof(self.save(directory / "reply.xplane.pb"), "overview")["overview"]


class Call:
    """A call made with gRPC's own library. It runs in the background until `answer` is called."""

    def __init__(self, host, port, request, method=PROFILE, timeout_s=TIMEOUT_S, user=0):
        words = f"127.0.0.1:{port}", method, request.hex(), timeout_s, user
        script = ROOT / "tests/programs/call_grpc.py"
        self.process = host.start(sys.executable, script, *words, **PIPES)

    def answer(self, cancel=False):
        text = self.process.communicate("\n" * cancel, TIMEOUT_S)[0]
        status, details, reply = json.loads(text)
        return Answer(status, details, bytes.fromhex(reply))


def start_puppet(host, directory, source="", prefix=(), python=sys.executable, **variables):
    directory.mkdir(exist_ok=True)
    script = write_job(directory, textwrap.dedent(source) + PUPPET)
    job = host.start(*prefix, python, script, cwd=directory, env=environment(**variables), **PIPES)

    def send(line):
        print(line, file=job.stdin, flush=True)
        return job.stdout.readline().strip()

    job.send = send
    assert job.stdout.readline() == "ready\n"
    return job


def run_client(host, directory, source, **variables):
    return run_job(directory, source, prefix=[*host.prefix, f"--wdns={directory}"], **variables)


def press_button(host, viewer, logdir, address):
    """Presses Capture Profile in a real `xprof` or `tensorboard`, and returns the run's overview.

    The viewer must list the new run, and be able to open it.
    """
    logdir.mkdir(exist_ok=True)
    with on_network_of(host), contextlib.ExitStack() as stack:
        server = Viewer(stack, [viewer, "--logdir", logdir])
        query = {"service_addr": address, "duration": 1000, "num_retry": 0}
        assert "success" in server.get("plugin/profile/capture_profile", b"", **query)["result"]
        assert list(server.runs().values()) == [True]
    return ask_xprof(Recording(logdir).xspace, "overview")["overview"]
