"""Runs real XProf and TensorBoard servers on loopback."""

import contextlib
import gzip
import json
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request

from harness import wait_until

TOOLS = pathlib.Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def started(*command, **options):
    words = [str(word) for word in command]
    with subprocess.Popen(words, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Viewer:
    def __init__(self, stack, command, **options):
        self.port = free_port()
        ports = "--host", "127.0.0.1", "--port", self.port
        if command[0] == "xprof":
            ports += "--grpc_port", free_port()
        self.process = stack.enter_context(
            started(TOOLS / command[0], *command[1:], *ports, **options)
        )

    def is_up(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def get(self, route, posted=None, **query):
        """Returns the decoded JSON reply, or None if the request fails."""
        wait_until(self.is_up)
        words = urllib.parse.urlencode(query, errors="surrogateescape")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}/data/{route}?{words}", posted) as reply:
                body = reply.read()
        except (urllib.error.HTTPError, ConnectionResetError):
            return None
        return json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)

    def runs(self):
        """Returns {run: whether its timeline has events} for each run that the viewer lists."""
        return {name: self.opens(name) for name in self.get("plugin/profile/runs") or []}

    def opens(self, name):
        hosts = self.get("plugin/profile/hosts", run=name, tag="trace_viewer@")
        query = {"run": name, "tag": "trace_viewer@", "host": hosts and hosts[0]["hostname"]}
        trace = hosts and self.get("plugin/profile/data", **query)
        return bool(trace) and any(event.get("ph") == "X" for event in trace["traceEvents"])


class Viewers:
    """Both viewers, on one directory. They start slowly, so each test's files are copied there."""

    def __init__(self, stack, logdir):
        self.logdir = logdir
        logdir.mkdir()
        self.xprof = Viewer(stack, ["xprof", "--logdir", logdir])
        self.tensorboard = Viewer(stack, ["tensorboard", "--logdir", logdir, "--reload_interval=1"])

    @contextlib.contextmanager
    def showing(self, directory):
        wait_until(lambda: self.xprof.is_up() and self.tensorboard.is_up())
        shutil.rmtree(self.logdir)
        shutil.copytree(directory, self.logdir, symlinks=True)
        yield

    def runs(self, directory):
        with self.showing(directory):
            runs = self.xprof.runs()
            assert self.tensorboard.runs() == runs
            return runs
