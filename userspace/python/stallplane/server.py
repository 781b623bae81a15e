"""Lets XProf's Capture Profile button, and `client.trace`, record this job."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import os
import socket
import subprocess
import threading

from . import _native, _self_capture
from ._errors import ProfilerError

_START_TIMEOUT_S = 120

_lock = threading.Lock()
_links: dict[tuple[str, int], socket.socket] = {}  # each server ends when its link closes


def _reset_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    while _links:
        _links.popitem()[1].close()


os.register_at_fork(after_in_child=_reset_after_fork)


def _is_cuda_initialised() -> bool:
    """Whether CUDA is initialised. The check neither loads the driver nor initialises it."""
    with contextlib.suppress(OSError, AttributeError):
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        return bool(driver.cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) == 0)
    return False


def _make_gpu_work_recordable() -> None:
    """Has CUDA and NVTX load the agent, here and in children, unless they name another tool."""
    for name in "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH":
        os.environ[name] = os.environ.get(name) or str(_native.LIBRARY)
    if os.environ["CUDA_INJECTION64_PATH"] == str(_native.LIBRARY) and _is_cuda_initialised():
        _native.inject()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise ProfilerError(
            f"cannot listen on {host}:{port}: {reason} "
            "(choose another port or host; each rank on a machine needs its own port)"
        ) from None


def _spawn(listener: socket.socket) -> tuple[socket.socket, bool]:
    """Starts the server. Returns a socket to it, and whether it can attach to this process."""
    link, server_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    command = [str(_native.COMMAND), "serve-caller"]
    try:
        with server_end:
            subprocess.run(
                command,
                stdin=server_end.fileno(),
                stdout=listener.fileno(),
                stderr=subprocess.DEVNULL,
            )
        link.settimeout(_START_TIMEOUT_S)
        answer = link.recv(1)
        link.settimeout(None)
        if not answer:
            raise OSError("it ended at once")
    except OSError as error:
        link.close()
        raise ProfilerError(
            f"cannot start the profiler server: {error} (check that {_native.COMMAND} runs)"
        ) from None
    return link, bool(answer[0])


def start(port: int, host: str = "127.0.0.1") -> int:
    """Serves captures of this process and its descendants, until it exits or execs.

    Anybody who can reach `host` may request a capture. If `port` is 0, the system chooses one.
    Returns the port. Raises ProfilerError if it is in use, unless by an earlier call of `start`.
    """
    port = operator.index(port)
    if not 0 <= port <= 65535:
        raise ValueError(f"port is {port} (choose from 0 to 65535)")
    with _lock:
        if (host, port) in _links:
            return port
        with _listen(host, port) as listener:
            port = int(listener.getsockname()[1])
            link, can_attach = _spawn(listener)
        _links[host, port] = link
    if can_attach:
        _make_gpu_work_recordable()
    else:
        _self_capture.serve(link)
    return port
