"""Waits in syscalls that take a path, and in close, on a real FUSE file system that is slow."""

import os
import sys

import pytest

from harness import ROOT, STALLPLANE, Recording, needs_probes, needs_root, python, record, run

pytestmark = [needs_probes, needs_root, pytest.mark.parallel]
needs_fuse = pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs FUSE")
LONG_NAME = "dir" + "x" * 200

# Each row: a call, its syscall's possible name prefixes, and its path under the mount.
CALLS = [
    ("os.stat('file1')", ("newfstatat", "stat"), "file1"),
    ("os.lstat(MOUNT + '//dir/./file2')", ("newfstatat", "lstat", "stat"), "dir/file2"),
    ("os.stat('file3', dir_fd=directory)", ("newfstatat", "stat"), "dir/file3"),
    ("os.fstat(file)", ("newfstatat", "fstat", "stat"), "file4"),
    ("os.close(file)", "close", "file4"),
    ("os.mkdir('./made/')", "mkdir", "made"),
    ("os.rmdir('dir5')", ("rmdir", "unlink"), "dir5"),
    ("os.unlink('dir/../file6')", "unlink", "dir/../file6"),
    ("os.rename('file7', 'renamed')", "rename", "file7"),
    ("os.access('file8', os.R_OK)", ("access", "faccess"), "file8"),
    ("os.readlink('link9')", "readlink", "link9"),
    ("os.statvfs('.')", "statfs", ""),
    ("os.link('file10', 'linked')", "link", "file10"),
    ("os.symlink('text', 'soft')", "symlink", "soft"),
    ("os.symlink('text', 'soft', dir_fd=directory)", "symlinkat", "dir/soft"),
    ("os.chmod('file11', 0o600)", ("chmod", "fchmod"), "file11"),
    ("os.getxattr('file12', 'user.a')", "getxattr", "file12"),
    ("os.open('missing', os.O_RDONLY)", "open", "missing"),
]
JOB = """
import contextlib, os, sys, time
MOUNT = sys.argv[1]
os.chdir(MOUNT)
directory, file = os.open("dir", os.O_RDONLY), os.open("file4", os.O_RDONLY)
for call in sys.argv[2:]:
    with contextlib.suppress(OSError):
        eval(call)
"""
HANGS = """
import os, sys, threading, time
os.chdir(sys.argv[1])
threading.Thread(target=os.stat, args=("dir/hang",)).start()
threading.Thread(target=os.close, args=(os.open("file-hang", os.O_RDONLY),)).start()
time.sleep(0.2)
print(flush=True)
"""


def beside_fuse(directory):
    (directory / "mount").mkdir()
    server = ROOT / "tests/programs/slow_fuse.py"
    return "unshare", "--mount", sys.executable, "-I", "-S", server, directory / "mount"


def resources(recording, kind, names, **wanted):
    field = "name" if kind == "syscall" else "syscall"
    records = recording.records(kind, **wanted)
    return {r.get("resource") for r in records if r.get(field, "").startswith(names)}


@needs_fuse
def test_each_wait_has_its_absolute_path(tmp_path):
    mount = tmp_path / "mount"
    too_long = f"{mount}/{LONG_NAME}/{LONG_NAME}1/{LONG_NAME}2"
    calls = [call for call, _, _ in CALLS] + [f"os.stat({too_long!r})"]
    recording = record(tmp_path, *python(JOB), mount, *calls, prefix=beside_fuse(tmp_path))
    for kind in "cycle", "syscall", "stack":
        for call, names, path in CALLS:
            assert str(mount / path) in resources(recording, kind, names), (kind, call)
        assert too_long[:511] + "..." in resources(recording, kind, ("newfstatat", "stat"))


@needs_fuse
def test_a_wait_that_never_ends_has_its_path(tmp_path):
    """The second recording attaches during the waits, when `close` has released its file."""
    script = f"""
    "$0" record -o {tmp_path}/launched -- "$@" | (
        read ready
        sleep 2.2
        job=$(cat {tmp_path}/pid)
        "$0" record -d 100ms -o {tmp_path}/attached --pid $job
        kill -KILL $job
    )"""
    job = python(f"import os; open('{tmp_path}/pid', 'w').write(str(os.getpid()))" + HANGS)
    run(*beside_fuse(tmp_path), "sh", "-c", script, STALLPLANE, *job, tmp_path / "mount")
    launched, attached = Recording(tmp_path / "launched"), Recording(tmp_path / "attached")
    for recording in launched, attached:
        found = resources(recording, "stack", ("newfstatat", "stat"), trigger="asleep")
        assert found == {f"{tmp_path}/mount/dir/hang"}
    found = resources(launched, "stack", "close", trigger="asleep")
    assert found == {f"{tmp_path}/mount/file-hang"}
    assert resources(attached, "stack", "close", trigger="asleep") == {None}


@pytest.mark.smoke
def test_every_call_has_its_own_path_at_full(tmp_path):
    job = """
import os, sys
os.chdir(sys.argv[1])
os.mkdir("made")
os.close(os.open("made/written", os.O_CREAT | os.O_WRONLY))
os.close(os.pipe()[0])
os.close(os.open("made/written", os.O_RDONLY))
"""
    recording = record(tmp_path, *python(job), tmp_path, options=["--level", "full"])
    assert resources(recording, "syscall", "mkdir") == {f"{tmp_path}/made"}
    closes = recording.records("syscall", name="close")
    assert [c["resource"] for c in closes if "resource" in c] == [f"{tmp_path}/made/written"]
