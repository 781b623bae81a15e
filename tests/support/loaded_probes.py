"""Finds the BPF programs and maps that a process holds, and checks whether they are loaded."""

import contextlib
import ctypes
import os
import pathlib
import platform
import re
import struct

from daemons import children_of
from harness import wait_until

SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
BPF_GET_FD_BY_ID = {"prog": 13, "map": 14}


def probes_of(pid):
    """Returns the BPF programs and maps that a collector and its broker hold."""
    return set().union(*map(held_by, [pid, *brokers_of(pid)]))


def brokers_of(collector):
    found = []
    for child in children_of(collector):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if pathlib.Path(f"/proc/{child}/comm").read_text() == "probe-broker\n":
                found.append(child)
    return found


def held_by(pid):
    found = set()
    for info in pathlib.Path(f"/proc/{pid}").glob("fdinfo/*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found.update(re.findall(r"^(prog|map)_id:\s+(\d+)", info.read_text(), re.MULTILINE))
    return found


def is_loaded(kind, number):
    request = ctypes.create_string_buffer(struct.pack("<III", int(number), 0, 0), 12)
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_GET_FD_BY_ID[kind], request, 12)
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def assert_unloaded(probes):
    wait_until(lambda: not any(is_loaded(*probe) for probe in probes))
