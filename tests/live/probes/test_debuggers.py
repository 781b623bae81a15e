"""Uprobes conflict with a debugger's breakpoints, so the collector removes them."""

import shutil
import subprocess
import sys

import pytest

from harness import PROGRAMS, Recording, needs_root, record_command, wait_until

pytestmark = [needs_root, pytest.mark.parallel]

JOB = """
import ctypes, os, sys
ctypes.CDLL(sys.argv[1])
print(os.getpid(), flush=True)
sys.stdin.read()
"""


def has_uprobes(pid, library):
    """Detects a uprobe by the private copy that it makes of a page of the library's code."""
    with open(f"/proc/{pid}/smaps") as smaps:
        code = smaps.read().split("r-xp")
    (mapping,) = (part for part in code if part.partition("\n")[0].endswith(str(library)))
    return int(mapping.split("Anonymous:")[1].split()[0]) > 0


def test_uprobes_are_removed_when_a_debugger_attaches(tmp_path):
    library = shutil.copy(PROGRAMS / "double/libframework.so", tmp_path / "libtorch_cpu.so")
    command = record_command(tmp_path, sys.executable, "-I", "-S", "-c", JOB, library)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as tracer:
        pid = int(tracer.stdout.readline())
        wait_until(lambda: has_uprobes(pid, library))
        with subprocess.Popen(["gdb", "-q", "-nx", "--readnever", "-p", str(pid)], **pipes) as gdb:
            wait_until(lambda: not has_uprobes(pid, library))
            gdb.communicate(b"detach\n")
    assert tracer.returncode == 0
    assert any("under a debugger (gdb)" in line for line in Recording(tmp_path).report["warnings"])
