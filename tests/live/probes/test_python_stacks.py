"""Python stacks from real builds of every version, compared with each interpreter's own frames."""

import json
import os
import pathlib
import re
import shutil

import pytest

from harness import (
    FREE_THREADED_VERSIONS,
    PYTHON_VERSIONS,
    ROOT,
    SANITIZED,
    interpreter,
    needs_probes,
    python,
    record,
    run,
    thorough,
)

pytestmark = [needs_probes, pytest.mark.parallel]
JOB = ROOT / "tests/programs/awkward_python.py"
COLLECTING = 2  # a flag of a stack
LABELS = {"non-ascii", "generator", "constructor", "methods", "deep"}
LABELS |= {"foreign", "thread", "fork", "spawn"}
METHODS = [
    "wait_as",
    "*Local.stream",
    "Derived.masked",
    "wrapper",
    "<lambda>",
    "Base.inherited",
    "Base.forward",
    "Derived.forward",
    "main",
    "<module>",
]

LOOP = """
import hashlib
def batches():
    for number in range(30):
        yield bytes([number] * 64)
for batch in batches():
    hashlib.pbkdf2_hmac("sha256", batch, b"", 100_000)
"""


def unescape(text):
    return os.fsdecode(re.sub(rb"\\x(..)", lambda m: bytes.fromhex(m[1].decode()), text.encode()))


def frames_of(stack):
    """Returns [function without its class, file name, line] for each frame but wait_as."""
    parts = [
        re.fullmatch(r"\*?(?:\w+\.)*(.*?) \((.*):(\d+)\)", frame) for frame in stack.split(";")[1:]
    ]
    return [[unescape(m[1]), os.path.basename(unescape(m[2])), int(m[3])] for m in parts if m]


def assert_stacks_are_true(recording):
    reported = [json.loads(line) for line in recording.stdout.splitlines()]
    assert {wait["label"] for wait in reported} == LABELS
    for wait in reported:
        stacks = [s.get("python", "") for s in recording.records("stack", tid=wait["tid"])]
        ours = [stack for stack in stacks if stack.startswith("wait_as ")]
        theirs = [[name, os.path.basename(file), line] for name, file, line in wait["frames"]]
        if wait["label"] == "deep":
            inner, outer = next(stack for stack in ours if ";...;" in stack).split(";...")
            assert frames_of(inner) == theirs[:63] and frames_of(outer) == theirs[-32:]
        else:
            assert theirs in map(frames_of, ours), wait["label"]
    stacks = [stack.get("python", "") for stack in recording.records("stack")]
    assert any(";*generate (" in stack for stack in stacks)
    assert METHODS in ([frame.split(" (")[0] for frame in stack.split(";")] for stack in stacks)


@pytest.mark.smoke
def test_a_sleep_has_its_function_and_line(tmp_path):
    job = tmp_path / "job.py"
    job.write_text("import time\ndef nap():\n    time.sleep(0.1)\nfor _ in range(15):\n    nap()\n")
    recording = record(tmp_path, "/usr/bin/python3", "-I", "-S", job)
    sleeps = recording.records("stack", syscall="clock_nanosleep")
    assert f"nap ({job}:3);<module> ({job}:5)" in {sleep.get("python") for sleep in sleeps}


@pytest.mark.parametrize(
    "version",
    [*PYTHON_VERSIONS, *FREE_THREADED_VERSIONS, pytest.param("system", marks=pytest.mark.guest)],
)
def test_stacks_collections_and_the_gil_are_read_in_every_version(tmp_path, version):
    program = "/usr/bin/python3" if version == "system" else interpreter(version)
    recording = record(tmp_path, program, "-I", JOB)
    assert_stacks_are_true(recording)

    samples = recording.records("stack", trigger="cpu")
    collecting = [s for s in samples if int(s.get("flags", 0)) & COLLECTING]
    line = JOB.read_text().splitlines().index("        gc.collect()") + 1
    explicit = [s for s in samples if s.get("python", "").startswith(f"collect ({JOB}:{line})")]
    assert sum(s in collecting for s in explicit) >= max(10, 0.9 * len(explicit))
    has_gil = version not in FREE_THREADED_VERSIONS
    assert {s.get("generations") for s in explicit if s in collecting} == {"3" if has_gil else None}
    others = [s for s in samples if s.get("python", "").startswith(("spin ", "digest "))]
    assert others and not [s for s in others if s in collecting]

    resources = {cycle.get("resource", "") for cycle in recording.records("cycle", syscall="futex")}
    assert ("GIL" in resources) == has_gil
    waits = [s for s in recording.records("stack") if s.get("python", "").startswith("contend ")]
    assert any(s.get("resource", "").startswith("semaphore:") for s in waits)


@pytest.mark.parametrize(
    "version",
    ["3.9", "3.11", "3.15", "3.14t", *map(thorough, ["3.10", "3.12", "3.13", "3.14", "3.13t"])],
)
def test_iterations_are_found_in_a_loop_that_makes_no_syscalls(tmp_path, version):
    recording = record(tmp_path, interpreter(version), "-I", "-c", LOOP)
    assert len(recording.steps) == pytest.approx(30, abs=3)


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_stacks_are_read_from_a_stripped_libpython_in_a_program_of_another_name(tmp_path, version):
    home = interpreter(version).parent.parent
    library = next(home.glob(f"lib/libpython{version}.so.1.0"))
    run("strip", "-o", tmp_path / library.name, library)
    source = (
        "int Py_BytesMain(int, char **); int main(int c, char **v) { return Py_BytesMain(c, v); }"
    )
    program = tmp_path / "trainer"
    linking = tmp_path / library.name, f"-Wl,-rpath,{tmp_path}"
    run("gcc", "-xc", "-", "-xnone", *linking, "-o", program, input=source)
    assert_stacks_are_true(record(tmp_path / "logs", "env", f"PYTHONHOME={home}", program, JOB))


def test_a_script_path_that_is_not_utf_8_is_escaped(tmp_path):
    job = shutil.copy(JOB, pathlib.Path(os.fsdecode(bytes(tmp_path) + b"/a; b (\xff).py")))
    recording = record(tmp_path, "/usr/bin/python3", "-I", job, binary=SANITIZED, errors="replace")
    stacks = [s.get("python", "") for s in recording.records("stack", syscall="clock_nanosleep")]
    assert any(r"a\x5cx3b b (\xff).py:" in stack for stack in stacks)


def test_an_unknown_version_is_refused_by_name(tmp_path):
    recording = record(tmp_path, interpreter("3.8"), "-c", "import time; time.sleep(0.3)")
    (notice,) = recording.records("notice")
    assert "Python 3.8 is not supported" in notice["text"] and "3.9 to 3.15" in notice["text"]
    stacks = recording.records("stack")
    assert stacks and not any("python" in stack for stack in stacks)


def test_without_python_stacks_regular_reads_are_steps(tmp_path):
    job = """
import hashlib, os
source, sink = os.pipe()
os.write(sink, bytes(40))
for _ in range(40):
    os.read(source, 1)
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        hashlib.pbkdf2_hmac("sha256", b"", b"", 1000)
"""
    recording = record(tmp_path, interpreter("3.8"), "-c", "import time" + job)
    assert "reads from a pipe" in recording.report["loops"][0]["method"]
    assert len(recording.steps) == pytest.approx(40, abs=4)


@pytest.mark.guest
def test_corrupt_code_objects_do_not_crash_the_collector(tmp_path):
    """The job points each field that the collector reads in its code object at a wrong address."""
    job = """
import ctypes, os, time
def victim():
    words = (ctypes.c_uint64 * 18).from_address(id(victim.__code__))
    followed = map(id, [victim.__code__.co_name, victim.__code__.co_filename])
    places = [list(words).index(address) for address in followed] + [17]
    for address in 8, 2**63, id(b"\\xff" * 300), id(words), id(victim):
        for place in places:
            words[place] = address
        time.sleep(0.1)
    os._exit(0)
victim()
"""
    recording = record(tmp_path, *python(job), binary=SANITIZED)
    assert recording.report["complete"]
    assert any(s.get("python", "").startswith("[unknown];") for s in recording.records("stack"))
