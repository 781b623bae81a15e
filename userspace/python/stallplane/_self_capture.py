"""Serves remote captures when the server cannot attach to this process.

A thread waits for the server's requests, and runs this process's own profiler for each.
The messages are defined in userspace/remote/request_socket.h.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import socket
import struct
import tempfile
import threading
from collections.abc import Iterator

from . import _native, _profiler
from ._errors import AlreadyExistsError, ProfilerError
from ._options import ProfilerOptions

_REQUEST = struct.Struct("=QIII4x")
_OUTCOME = struct.Struct("=i1023sx")

_profiler_lock = threading.RLock()  # held while starting, stopping or capturing
_connections: set[socket.socket] = set()


def _reset_after_fork() -> None:
    global _profiler_lock
    _profiler_lock = threading.RLock()
    _connections.clear()


@contextlib.contextmanager
def _preempt_remote_capture() -> Iterator[None]:
    """Ends any remote capture early, so that it cannot make the job's own `start` fail."""
    while not _profiler_lock.acquire(timeout=0.01):
        for connection in list(_connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
    lock = _profiler_lock
    try:
        yield
    finally:
        lock.release()


def _end_capture_at_exit() -> None:
    with _preempt_remote_capture():
        pass


def _record(request: bytes, connection: socket.socket) -> int:
    """Records as requested, and returns a descriptor of the capture, which is unlinked."""
    duration_ns, host, python, device = _REQUEST.unpack(request)
    options = ProfilerOptions(min(host, 3), min(python, 1), min(device, 1))
    with tempfile.TemporaryDirectory(prefix="stallplane-") as logdir:
        _profiler.start_native("the profiler server, for a remote capture", logdir, options)
        with contextlib.suppress(OSError):
            connection.settimeout(duration_ns / 1e9)
            connection.recv(1)
        _profiler.check(_native.stop(True))
        capture = os.open(_native.capture(), os.O_RDONLY)
    os.fchmod(capture, 0o444)  # the server may be another user
    return capture


def _handle_request(request: bytes, connection: socket.socket) -> None:
    try:
        capture = _record(request, connection)
    except (OSError, ProfilerError) as error:
        number = errno.EALREADY if isinstance(error, AlreadyExistsError) else 0
        failure = str(error).encode(errors="backslashreplace")
        connection.send(_OUTCOME.pack(number, failure), socket.MSG_NOSIGNAL)
        return
    try:
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", capture)
        connection.sendmsg([_OUTCOME.pack(0, b"")], [rights], socket.MSG_NOSIGNAL)
    finally:
        os.close(capture)


def _handle_with_lock(request: bytes, connection: socket.socket) -> None:
    with contextlib.suppress(OSError), _profiler_lock:
        _connections.add(connection)
        try:
            _handle_request(request, connection)
        finally:
            _connections.discard(connection)


def _request_loop(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            request, fds, _, _ = socket.recv_fds(link, _REQUEST.size, 1)
            if not request:
                return
            for fd in fds:  # empty if we have run out of descriptors
                os.set_inheritable(fd, False)
                with socket.socket(fileno=fd) as connection:
                    _handle_with_lock(request, connection)
            link.send(b"\0", socket.MSG_NOSIGNAL)


def serve(link: socket.socket) -> None:
    """Starts the thread that handles the requests that arrive on `link`."""
    if _profiler.exclusive_access is not _preempt_remote_capture:
        _profiler.exclusive_access = _preempt_remote_capture
        os.register_at_fork(after_in_child=_reset_after_fork)
        atexit.register(_end_capture_at_exit)
    threading.Thread(target=_request_loop, args=[link], name="stallplane", daemon=True).start()
