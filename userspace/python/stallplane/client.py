"""Captures profiles from running jobs, through our servers or TensorFlow's or JAX's."""

from __future__ import annotations

import operator
import os
import re
import subprocess

from . import _native
from ._errors import AlreadyExistsError, ProfilerError, UnavailableError
from ._options import ProfilerOptions, validated
from ._profiler import Path, write_stderr

_ADDRESS = re.compile(r"(?:grpc://)?((?:\[[\w:.%]+\]|[\w.-]+):(\d{1,5}))", re.ASCII)
_ERRORS_BY_STATUS = {3: UnavailableError, 4: AlreadyExistsError}  # see cli/hidden_commands.h


def _addresses(name: str, listed: str) -> list[str]:
    if not isinstance(listed, str):
        raise TypeError(f"{name} must be a string, not {listed!r}")
    addresses = []
    for word in listed.split(","):
        match = _ADDRESS.fullmatch(word.strip())
        if not match or not 0 < int(match[2]) <= 65535:
            raise ValueError(f"{word!r} in {name} is not an address (write HOST:PORT)")
        addresses.append(match[1])
    return list(dict.fromkeys(addresses))


def _positive(name: str, value: int) -> int:
    if not 0 < value < 2**31:
        raise ValueError(f"{name} is {value} (choose from 1 to {2**31 - 1})")
    return operator.index(value)


def trace(
    service_addr: str,
    logdir: Path,
    duration_ms: int,
    worker_list: str = "",
    num_tracing_attempts: int = 3,
    options: ProfilerOptions | None = None,
) -> None:
    """Captures each HOST:PORT of a comma-separated list at the same time, into one session.

    The list is `worker_list` if that is given, and otherwise `service_addr`. A server that is busy
    or cannot be reached is tried `num_tracing_attempts` times.

    Raises an error only if no server gave a profile. If all were busy, it is AlreadyExistsError,
    which says who is profiling them. Otherwise it is UnavailableError.
    """
    addresses = _addresses("service_addr", service_addr)
    if worker_list:
        addresses = _addresses("worker_list", worker_list)
    host, python, device, delay_ms = validated(options)
    duration_ms = _positive("duration_ms", duration_ms)
    attempts = _positive("num_tracing_attempts", num_tracing_attempts or 1)
    numbers = map(str, (duration_ms, attempts, host, python, device, delay_ms or 0))
    command = [str(_native.COMMAND), "trace-remote", os.fsdecode(logdir), *numbers, *addresses]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            text = process.communicate()[1].decode(errors="backslashreplace")
        finally:
            process.terminate()  # if we were interrupted, this cancels the captures
    if process.returncode:
        reasons = re.sub(r"(?m)^stallplane: ", "", text).strip()
        kind = _ERRORS_BY_STATUS.get(process.returncode, ProfilerError)
        raise kind(reasons or f"{_native.COMMAND} ended with status {process.returncode}")
    write_stderr(text)
