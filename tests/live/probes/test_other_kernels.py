"""Simulates kernels and machines unlike this one. Every mount is in the test's own namespace."""

import contextlib
import os
import pathlib
import platform
import re
import shutil
import struct
import tempfile

import pytest

from attaching import running
from harness import (
    STALLPLANE,
    TIMEOUT_S,
    collector_of,
    needs_root,
    record,
    record_command,
    run,
)
from loaded_probes import brokers_of
from users import CAROL, as_user

pytestmark = [needs_root, pytest.mark.parallel]
IDLER = "sh", "-c", "echo ready; exec cat"
BTF = "/sys/kernel/btf/vmlinux"
GIVES_UP_ONCE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
int bpf_object__load(void *object)
{
    static int calls;
    int (*load)(void *) = dlsym(RTLD_NEXT, "bpf_object__load");
    return calls++ ? load(object) : -(errno = E2BIG);
}
"""


def with_files(replacements):
    script = "".join(f"mount --bind {ours} {theirs}; " for theirs, ours in replacements.items())
    return "unshare", "--mount", "sh", "-ec", script + 'exec "$@"', "-"


@pytest.mark.smoke
def test_each_program_stays_within_its_budget_of_verified_instructions(tmp_path):
    """The verifier's limit is a million instructions, and kernels count very differently.

    Linux 5.15.148 has counted 4.2 times as many as later kernels do, and over 100 times as many as
    7.3, which prunes far better. A global function is verified only once.
    """
    budget = 15_000 if int(platform.release().split(".")[0]) >= 7 else 1_000_000 / 4.2
    with running(*record_command(tmp_path, *IDLER, options=["--level", "full"])) as tracer:
        (broker,) = brokers_of(collector_of(tracer))
        text = ""
        for path in pathlib.Path(f"/proc/{broker}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):  # the broker also opens files briefly
                text += path.read_text()
        tracer.communicate(timeout=TIMEOUT_S)
    counts = [int(count) for count in re.findall(r"verified_insns:\s+(\d+)", text)]
    if not counts:
        pytest.skip("kernels tell from 5.16 on")
    assert len(counts) > 20 and 1000 < max(counts) < budget


def test_if_the_verifier_rejects_the_full_level_smaller_probes_load_with_a_warning(tmp_path):
    library = tmp_path / "gives-up.so"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=GIVES_UP_ONCE)
    prefix = (
        "env",
        f"LD_PRELOAD={library}",
        f"ASAN_OPTIONS={os.environ['ASAN_OPTIONS']}:verify_asan_link_order=0",
    )
    recording = record(tmp_path / "logs", "true", options=["--level", "full"], prefix=prefix)
    assert any("verifier found the probes too large" in w for w in recording.report["warnings"])
    assert recording.records("syscall", name="brk")  # short calls are reported only at `full`


def per_cpu_variables(btf):
    """Returns {name: offset} for the per-CPU variables in a BTF blob."""
    header, types_at, types_bytes, names_at = struct.unpack_from("<4x4I", btf)
    fixed, each = {1: 4, 3: 12, 14: 4, 17: 4}, {4: 12, 5: 12, 6: 8, 13: 8, 15: 12, 19: 12}
    at, names, found = header + types_at, [None], []

    def name(offset):
        start = header + names_at + offset
        return btf[start : btf.index(0, start)].decode()

    while at < header + types_at + types_bytes:
        offset, info = struct.unpack_from("<2I", btf, at)
        kind, count = info >> 24 & 0x1F, info & 0xFFFF
        names.append(offset)
        if kind == 15 and name(offset) == ".data..percpu":
            found = list(struct.iter_unpack("<3I", btf[at + 12 : at + 12 + 12 * count]))
        at += 12 + fixed.get(kind, 0) + each.get(kind, 0) * count
    return {name(names[variable]): offset for variable, offset, _ in found}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="arm64 needs no such variable")
def test_wakers_are_known_where_only_kallsyms_has_the_per_cpu_variables(tmp_path):
    btf = pathlib.Path(BTF).read_bytes()
    (tmp_path / "btf").write_bytes(btf.replace(b"\0.data..percpu\0", b"\0.data..hidden\0"))
    lines = [f"{at + 4096:016x} A {name}\n" for name, at in per_cpu_variables(btf).items()]
    (tmp_path / "kallsyms").write_text("".join(lines))
    prefix = with_files({BTF: tmp_path / "btf", "/proc/kallsyms": tmp_path / "kallsyms"})
    recording = record(tmp_path / "logs", "sleep", "0.01", prefix=prefix)
    assert "no wakers" not in recording.stderr
    assert recording.records("cycle", syscall="clock_nanosleep", wake_context="hardirq")


def test_a_second_recorder_of_one_user_fits_in_the_locked_memory_that_is_left():
    capabilities = "+bpf,+perfmon,+sys_admin"
    user = *as_user(CAROL), f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"
    prefix = "prlimit", f"--memlock={(32 << 10) * os.cpu_count()}", *user
    with tempfile.TemporaryDirectory() as name:
        home, binary = pathlib.Path(name), shutil.copy(STALLPLANE, name)
        shutil.chown(home, CAROL)
        with running(*prefix, *record_command(home / "first", *IDLER, binary=binary)) as first:
            second = record(home / "second", "true", binary=binary, prefix=prefix)
            first.communicate(timeout=TIMEOUT_S)
        assert second.report["recording"]["probes"] and "Samples are coarser" not in second.stderr


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
def test_a_cpu_that_comes_online_is_reported(tmp_path):
    online = tmp_path / "online"
    online.write_text("0\n")
    prefix = with_files({"/sys/devices/system/cpu/online": online})
    recording = record(tmp_path / "logs", "sh", "-c", f"echo 0-1 > {online}", prefix=prefix)
    assert any("A CPU came online" in warning for warning in recording.report["warnings"])
