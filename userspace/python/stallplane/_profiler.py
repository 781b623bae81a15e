"""Starts and stops the profiler. Its state is in the library, so C and Python share it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import pathlib
import sys
import threading
import traceback
from types import TracebackType
from typing import Callable, Union

from . import _native
from ._errors import AlreadyExistsError, ProfilerError, UnavailableError
from ._hooks import Installer
from ._options import ProfilerOptions, validated
from ._result import Result

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
DEFAULT_LOGDIR = "stallplane-logs"

_current_token: object = None
_hooks = Installer(str(_native.LIBRARY), for_record=False)
# Entered around `start` and `stop`. _self_capture replaces it to end any remote capture first.
exclusive_access: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


def write_stderr(text: str) -> None:
    """Writes to sys.stderr, which a notebook shows. Ignores a closed or ASCII-only stream."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _text(encoded: bytes) -> str:
    return encoded.decode(errors="backslashreplace")


def check(result: int) -> str:
    """Raises the library's error if a call failed. Otherwise returns the call's message."""
    if result:
        kinds = {-errno.EALREADY: AlreadyExistsError, -errno.ESRCH: UnavailableError}
        raise kinds.get(result, ProfilerError)(_text(_native.error()))
    return _text(_native.message())


def _describe_caller() -> str:
    """Names the thread, and the innermost line outside this package and installed modules."""
    frames = list(traceback.walk_stack(sys._getframe()))
    outside = [(f, n) for f, n in frames if f.f_globals.get("__package__") != __package__]
    users = [(f, n) for f, n in outside if "-packages" not in f.f_code.co_filename]
    frame, line = (users or outside or frames)[0]
    return f"Python's {threading.current_thread().name}, at {frame.f_code.co_filename}:{line}"


def start_native(owner: str, logdir: Path, options: ProfilerOptions | None) -> str:
    """Calls stallplane_start, and returns its message."""
    host, python, device, delay_ms = validated(options)
    directory = os.fsencode(logdir)
    if b"\0" in directory:
        raise ValueError("the log directory's name has a null byte in it")
    native = _native.Options(
        size=ctypes.sizeof(_native.Options),
        host_tracer_level=host,
        python_tracer_level=python,
        device_tracer_level=device,
        delay_ms=delay_ms or 0,
        owner=owner.encode(errors="backslashreplace"),
        no_sudo=bool(os.environ.get("STALLPLANE_NO_SUDO")),
        quiet=True,
    )
    message = check(_native.start(directory, native))
    if _hooks.library_if_wanted():
        _hooks.start()
    return message


def start_with_owner(owner: str, logdir: Path, options: ProfilerOptions | None) -> object:
    """Starts the profiler, and returns a token for `stop_if_current`."""
    global _current_token
    with exclusive_access():
        message = start_native(f"{owner}{_describe_caller()}", logdir, options)
    _current_token = token = object()
    write_stderr(message)
    return token


def start(logdir: Path = DEFAULT_LOGDIR, options: ProfilerOptions | None = None) -> None:
    """Records this process and its descendants, until `stop` or exit.

    Raises AlreadyExistsError if a profiler is running, and ProfilerError if starting fails.
    """
    start_with_owner("", logdir, options)


def stop(save: bool = True) -> Result | None:
    """Writes the profile and prints its report. Returns None if there is none to write.

    Raises UnavailableError if no profiler is running, and ProfilerError if saving fails.
    """
    with exclusive_access():
        text = check(_native.stop(bool(save)))
    capture = os.fsdecode(_native.capture())
    write_stderr(text)
    return Result(pathlib.Path(capture), text) if capture else None


def stop_if_current(token: object, save: bool = True) -> Result | None:
    """Stops the profiler that `token` came from. Does nothing if that one has already stopped."""
    with contextlib.suppress(UnavailableError):
        if token is _current_token:
            return stop(save)
    return None


class Profile:
    """Profiles a `with` block. Afterwards, `result` is what `stop` returned."""

    def __init__(
        self, logdir: Path = DEFAULT_LOGDIR, options: ProfilerOptions | None = None
    ) -> None:
        self._logdir, self._options = logdir, validated(options)
        self.result: Result | None = None

    def __enter__(self) -> Profile:
        self._token = start_with_owner("", self._logdir, self._options)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            self.result = stop_if_current(self._token)
        except ProfilerError as failure:
            if error is None:
                raise
            write_stderr(f"stallplane: {failure}\n")
