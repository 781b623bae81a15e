"""stallplane_start and stallplane_stop, through tests/programs/api_job.c."""

import shutil
import subprocess
import textwrap

import pytest

from attaching import OWN_PID_NAMESPACE
from harness import (
    BUILD,
    PROGRAMS,
    UNSANITIZED,
    Recording,
    needs_root,
    python,
    record,
    run,
    thorough,
    wait_until,
)

pytestmark = pytest.mark.parallel

JOB = PROGRAMS / "api-job"


def numbers(loop):
    return [step["number"] for step in loop["steps"]]


def test_only_what_lies_between_start_and_stop_is_saved(tmp_path):
    done = run(JOB, "basics", tmp_path)
    recording = Recording(tmp_path)
    assert [numbers(loop) for loop in recording.report["loops"]] == [[3, 4, 5, 6, 7]]
    assert recording.report["complete"] and recording.report["lost"]["agent_invalid"] == 0
    assert f"Open: xprof --logdir {tmp_path}\n" in done.stderr and done.stdout == ""
    assert recording.xspace and len(list(tmp_path.glob("plugins/profile/*"))) == 1
    assert list(tmp_path.glob("*tfevents*.profile-empty"))


def test_racing_threads_have_exactly_one_winner(tmp_path):
    run(JOB, "race", tmp_path, 30)


@pytest.mark.parametrize("cycles", [300, thorough(1000)])
def test_many_starts_and_stops_leak_nothing(tmp_path, cycles):
    # Freed blocks in glibc's per-thread cache would count as in use.
    uncached = "env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"
    job = UNSANITIZED.parent / "tests/api-job"  # this many sanitized recorders would take minutes
    early, late = run(*uncached, job, "cycles", tmp_path, cycles).stdout.splitlines()
    *early_counts, early_heap = early.split()
    *late_counts, late_heap = late.split()
    stdout_buffer = 4200  # the first print allocates this buffer
    assert early_counts == late_counts
    assert int(late_heap) - int(early_heap) < stdout_buffer + 3 * cycles
    assert len(list(tmp_path.glob("plugins/profile/*"))) == cycles // 100
    assert numbers(Recording(tmp_path).report["loops"][0]) == [cycles]


@needs_root
def test_a_containers_first_process_is_left_no_zombies(tmp_path):
    source = f"""
        import ctypes, os
        library = ctypes.CDLL({str(BUILD / "libstallplane.so")!r})
        for _ in range(2):
            assert library.stallplane_start({bytes(tmp_path)!r}, None) == 0
            assert library.stallplane_stop(False) == 0
        print(*(name for name in os.listdir("/proc") if name.isdigit()))
    """
    assert run(*OWN_PID_NAMESPACE, *python(textwrap.dedent(source))).stdout == "1\n"


def test_a_forked_child_is_in_the_recording_and_cannot_end_it(tmp_path):
    run(JOB, "fork", tmp_path)
    loops = sorted(map(numbers, Recording(tmp_path).report["loops"]))
    assert loops == [[1, 2, 3, 4, 5, 6], [101, 102, 103]]


def test_an_exec_saves_the_profile(tmp_path):
    with subprocess.Popen([JOB, "exec", tmp_path], stdin=subprocess.PIPE) as job:
        wait_until(lambda: list(tmp_path.glob("*tfevents*")))
        assert job.poll() is None
    assert job.returncode == 0 and len(Recording(tmp_path).steps) == 5


def test_exit_saves_the_profile_and_keeps_the_status(tmp_path):
    done = run(JOB, "exit", tmp_path, status=3)
    assert Recording(tmp_path).xspace and "5 steps" in done.stderr


def test_start_and_stop_under_record_make_two_complete_recordings(tmp_path):
    outer = record(tmp_path / "outer", JOB, "basics", tmp_path / "inner")
    assert numbers(outer.report["loops"][0]) == list(range(1, 10))
    assert numbers(Recording(tmp_path / "inner").report["loops"][0]) == [3, 4, 5, 6, 7]


def test_the_library_says_where_it_expects_the_command_if_that_is_missing(tmp_path):
    library = shutil.copy(BUILD / "libstallplane.so", tmp_path)
    source = (
        f"import ctypes; library = ctypes.CDLL({library!r})\n"
        "library.stallplane_error.restype = ctypes.c_char_p\n"
        "print(library.stallplane_start(None, None), library.stallplane_error().decode())"
    )
    message = run(*python(source), env={"PATH": str(tmp_path)}, cwd=tmp_path).stdout
    assert message.startswith("-2 cannot run stallplane") and f"beside {library}" in message
