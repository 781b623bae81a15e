"""Real XProf and TensorBoard servers, on loopback."""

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
        """None if the server fails to answer."""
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
        """Each run that is listed, and whether its timeline has events."""
        return {name: self.opens(name) for name in self.get("plugin/profile/runs") or []}

    def opens(self, name):
        hosts = self.get("plugin/profile/hosts", run=name, tag="trace_viewer@")
        query = {"run": name, "tag": "trace_viewer@", "host": hosts and hosts[0]["hostname"]}
        trace = hosts and self.get("plugin/profile/data", **query)
        return bool(trace) and any(event.get("ph") == "X" for event in trace["traceEvents"])


class Viewers:
    """A server takes seconds to start, so each directory is moved to where they both look."""

    def __init__(self, stack, place):
        self.place = place
        place.mkdir()
        self.xprof = Viewer(stack, ["xprof", "--logdir", place])
        self.tensorboard = Viewer(stack, ["tensorboard", "--logdir", place, "--reload_interval=1"])

    @contextlib.contextmanager
    def showing(self, directory):
        wait_until(lambda: self.xprof.is_up() and self.tensorboard.is_up())
        shutil.rmtree(self.place)
        shutil.copytree(directory, self.place, symlinks=True)
        yield

    def runs(self, directory):
        with self.showing(directory):
            runs = self.xprof.runs()
            assert self.tensorboard.runs() == runs
            return runs
