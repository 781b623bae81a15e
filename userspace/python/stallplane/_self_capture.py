"""Remote captures without the probes: a sleeping thread runs this process's own profiler.

The messages are those of userspace/remote/capture_line.h.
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

_ORDER = struct.Struct("=QIII4x")
_OUTCOME = struct.Struct("=i1023sx")

_turn = threading.RLock()  # to use the profiler
_lines: set[socket.socket] = set()


def _forget_parent() -> None:
    global _turn
    _turn = threading.RLock()
    _lines.clear()


@contextlib.contextmanager
def _precedence() -> Iterator[None]:
    """A stranger's capture must not make the job's own `start` fail, so it ends early."""
    while not _turn.acquire(timeout=0.01):
        for line in list(_lines):
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RD)
    turn = _turn
    try:
        yield
    finally:
        turn.release()


def _finish() -> None:
    with _precedence():
        pass


def _record(order: bytes, line: socket.socket) -> int:
    """Returns the capture, which has no name by then."""
    duration_ns, host, python, device = _ORDER.unpack(order)
    options = ProfilerOptions(min(host, 3), min(python, 1), min(device, 1))
    with tempfile.TemporaryDirectory(prefix="stallplane-") as logdir:
        _profiler.start_natively("the profiler server, for a remote capture", logdir, options)
        with contextlib.suppress(OSError):
            line.settimeout(duration_ns / 1e9)
            line.recv(1)
        _profiler.check(_native.stop(True))
        capture = os.open(_native.capture(), os.O_RDONLY)
    os.fchmod(capture, 0o444)  # the server may be another user
    return capture


def _answer(order: bytes, line: socket.socket) -> None:
    try:
        capture = _record(order, line)
    except (OSError, ProfilerError) as error:
        number = errno.EALREADY if isinstance(error, AlreadyExistsError) else 0
        failure = str(error).encode(errors="backslashreplace")
        line.send(_OUTCOME.pack(number, failure), socket.MSG_NOSIGNAL)
        return
    try:
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", capture)
        line.sendmsg([_OUTCOME.pack(0, b"")], [rights], socket.MSG_NOSIGNAL)
    finally:
        os.close(capture)


def _take_orders(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            order, fds, _, _ = socket.recv_fds(link, _ORDER.size, 1)
            if not order:
                return
            for fd in fds:  # none, if we have run out of descriptors
                os.set_inheritable(fd, False)
                with socket.socket(fileno=fd) as line, contextlib.suppress(OSError), _turn:
                    _lines.add(line)
                    try:
                        _answer(order, line)
                    finally:
                        _lines.discard(line)
            link.send(b"\0", socket.MSG_NOSIGNAL)


def serve(link: socket.socket) -> None:
    if _profiler.precedence is not _precedence:
        _profiler.precedence = _precedence
        os.register_at_fork(after_in_child=_forget_parent)
        atexit.register(_finish)
    threading.Thread(target=_take_orders, args=[link], name="stallplane", daemon=True).start()
