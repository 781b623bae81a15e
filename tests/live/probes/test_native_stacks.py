"""CPU samples of a C program, built and stripped in the ways that real ones are."""

import collections
import re

import pytest

from harness import ROOT, SANITIZED, ask_xprof, needs_probes, needs_root, record, run

pytestmark = [needs_probes, pytest.mark.parallel]
CALLS = "innermost (job);_ZN5codec6decodeEPKci (job);outermost (job);main (job);"
FRAME_POINTERS = "-O0", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"


def build(directory, *flags):
    directory.mkdir(exist_ok=True)
    run("gcc", *flags, ROOT / "tests/programs/native_job.c", "-o", directory / "job")
    return directory / "job"


def split_off_symbols(program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


def stacks(recording):
    return collections.Counter(
        s.get("native", "") for s in recording.records("stack", trigger="cpu")
    )


def commonest(recording):
    return stacks(recording).most_common(1)[0][0]


@pytest.mark.parametrize(
    "linking", [pytest.param("-pie", marks=pytest.mark.guest), "-no-pie", "-static"]
)
def test_frame_pointers_give_a_stack_that_is_marked_as_cut(tmp_path, linking):
    program = build(tmp_path, *FRAME_POINTERS, linking)
    recording = record(tmp_path / "logs", program, binary=SANITIZED)
    assert commonest(recording).startswith(CALLS) and commonest(recording).endswith(";...")
    assert recording.records("module", path=program, build_id=build_id(program))


@pytest.fixture(scope="module")
def unwound(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unwound")
    program = build(directory, "-O2", "-fomit-frame-pointer")
    return record(directory / "logs", program, binary=SANITIZED, options=["--level", "full"])


@pytest.mark.guest
def test_the_full_level_unwinds_without_frame_pointers(unwound):
    whole = [stack for stack in stacks(unwound) if stack.endswith("_start (job)")]
    assert any(stack.startswith(CALLS) and "(libc.so.6)" in stack for stack in whole)


def test_the_timeline_demangles(unwound):
    events = ask_xprof(unwound.xspace, "details")["details"]
    assert any("\ncodec::decode (job)\n" in e["args"].get("native_stack", "") for e in events)


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_a_debug_link_is_followed_only_to_the_same_build(tmp_path, identity):
    flags = *FRAME_POINTERS, f"-Wl,--build-id={identity}"
    program, debug_file = build(tmp_path, *flags), tmp_path / ".debug/job.debug"
    split_off_symbols(program, debug_file)
    assert commonest(record(tmp_path / "same", program)).startswith(CALLS)

    split_off_symbols(build(tmp_path / "other", *flags, "-O1"), debug_file)
    assert re.match(r"0x\w+ \(job\);0x", commonest(record(tmp_path / "stale", program)))


@needs_root
def test_a_debug_file_is_found_by_build_id_in_the_jobs_own_root(tmp_path):
    program = build(tmp_path, *FRAME_POINTERS, "-static")
    name = build_id(program)
    split_off_symbols(program, tmp_path / f"usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug")
    assert commonest(record(tmp_path / "logs", "chroot", tmp_path, "/job")).startswith(CALLS)
