"""Starting and stopping. The library keeps the state, so C and Python share one profiler."""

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
from ._options import ProfilerOptions, validated
from ._result import Result

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
DEFAULT_LOGDIR = "stallplane-logs"

_last_claim: object = None
# A server that borrows the profiler puts something here that takes it back.
precedence: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


def say(text: str) -> None:
    """On Python's own standard error, which a notebook shows. It may be closed, or ASCII."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _text(encoded: bytes) -> str:
    return encoded.decode(errors="backslashreplace")


def check(result: int) -> str:
    """Returns what the call had to say."""
    if result:
        kinds = {-errno.EALREADY: AlreadyExistsError, -errno.ESRCH: UnavailableError}
        raise kinds.get(result, ProfilerError)(_text(_native.error()))
    return _text(_native.message())


def _describe_caller() -> str:
    """By the innermost line that is not ours, nor an installed module's."""
    frames = list(traceback.walk_stack(sys._getframe()))
    outside = [(f, n) for f, n in frames if f.f_globals.get("__package__") != __package__]
    users = [(f, n) for f, n in outside if "-packages" not in f.f_code.co_filename]
    frame, line = (users or outside or frames)[0]
    return f"Python's {threading.current_thread().name}, at {frame.f_code.co_filename}:{line}"


def start_natively(owner: str, logdir: Path, options: ProfilerOptions | None) -> str:
    """Returns what the library had to say."""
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
    return check(_native.start(directory, native))


def start_for(owner: str, logdir: Path, options: ProfilerOptions | None) -> object:
    """Returns a claim, for `stop_if_still`."""
    global _last_claim
    with precedence():
        message = start_natively(f"{owner}{_describe_caller()}", logdir, options)
    _last_claim = claim = object()
    say(message)
    return claim


def start(logdir: Path = DEFAULT_LOGDIR, options: ProfilerOptions | None = None) -> None:
    """Records this process and its descendants, until `stop` or exit.

    Raises AlreadyExistsError if that is being done already, and ProfilerError if it cannot be.
    """
    start_for("", logdir, options)


def stop(save: bool = True) -> Result | None:
    """Writes the profile and prints its report. Returns None if there is none to write.

    Raises UnavailableError if no profiler is running, and ProfilerError if saving fails.
    """
    with precedence():
        text = check(_native.stop(bool(save)))
    capture = os.fsdecode(_native.capture())
    say(text)
    return Result(pathlib.Path(capture), text) if capture else None


def stop_if_still(claim: object, save: bool = True) -> Result | None:
    """Does nothing if that profiler has been stopped, whether or not another has been started."""
    with contextlib.suppress(UnavailableError):
        if claim is _last_claim:
            return stop(save)
    return None


class Profile:
    """`start` and `stop` around a block. Afterwards, `result` is what `stop` returned."""

    def __init__(
        self, logdir: Path = DEFAULT_LOGDIR, options: ProfilerOptions | None = None
    ) -> None:
        self._logdir, self._options = logdir, validated(options)
        self.result: Result | None = None

    def __enter__(self) -> Profile:
        self._claim = start_for("", self._logdir, self._options)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            self.result = stop_if_still(self._claim)
        except ProfilerError as failure:
            if error is None:
                raise
            say(f"stallplane: {failure}\n")
