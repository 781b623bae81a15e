"""Progress is shown only on a terminal and only for long work, and is erased afterwards."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import time

import pytest

from harness import STALLPLANE, wait_until
from loop_captures import write_loop

WIPE = b"\r\x1b[K"
PAST_THE_DELAY_S = 0.6


@contextlib.contextmanager
def started(*command, on_terminal=True, term="xterm", **options):
    """Yields the process, a function that reads all its stderr, and the descriptor that is read."""
    screen, errors = pty.openpty() if on_terminal else os.pipe()

    def read_screen():
        shown = b""
        with contextlib.suppress(OSError):  # reading a closed terminal raises EIO
            while more := os.read(screen, 4096):
                shown += more
        return shown

    options = {"stdout": subprocess.DEVNULL, "env": {**os.environ, "TERM": term}, **options}
    with subprocess.Popen([STALLPLANE, *command], stderr=errors, **options) as process:
        os.close(errors)
        yield process, read_screen, screen
    os.close(screen)


@pytest.fixture(scope="module")
def trace():
    """A trace that is big enough for import to need several reads."""
    op = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 7, "tid": 7, "dur": 5}
    return json.dumps({"traceEvents": [{**op, "ts": 10 * n} for n in range(1, 12000)]}).encode()


def feed_slowly(process, trace):
    """Feeds the trace with a pause. The first write returns only once the import's timer runs."""
    process.stdin.write(trace[:300_000])
    process.stdin.flush()
    time.sleep(PAST_THE_DELAY_S)
    process.stdin.write(trace[300_000:-2])
    process.stdin.flush()


def test_a_slow_import_shows_progress_only_on_a_terminal_that_can_erase_it(tmp_path, trace):
    shown = []
    for options in {}, {"on_terminal": False}, {"term": "dumb"}:
        with started("import", "-", "-o", tmp_path, stdin=subprocess.PIPE, **options) as (
            process,
            read_screen,
            _,
        ):
            feed_slowly(process, trace)
            process.stdin.write(trace[-2:])
            process.stdin.close()
            shown.append(read_screen())
        assert process.returncode == 0
    assert shown[0].startswith(WIPE + b"Reading -: ") and shown[0].endswith(WIPE)
    assert b"\n" not in shown[0] and shown[1:] == [b"", b""]


def test_an_interrupt_erases_the_progress_line(tmp_path, trace):
    with started("import", "-", "-o", tmp_path, stdin=subprocess.PIPE) as (
        process,
        read_screen,
        screen,
    ):
        feed_slowly(process, trace)
        assert os.read(screen, 4096).startswith(WIPE + b"Reading")
        process.send_signal(signal.SIGINT)
        assert read_screen().endswith(WIPE)
    assert process.returncode == -signal.SIGINT


def has_opened_capture(process):
    """Whether the process has opened its capture, and so has started its progress timer."""
    with contextlib.suppress(OSError):
        descriptors = f"/proc/{process.pid}/fd"
        return any(
            "memfd:capture" in os.readlink(f"{descriptors}/{fd}") for fd in os.listdir(descriptors)
        )
    return False


def test_reading_a_capture_shows_progress_once_it_is_slow(tmp_path):
    """Each command is stopped for a while, as if the capture were large."""
    path = write_loop(tmp_path / "a\x1b[2J\n.txt", [{"network": 1, "compute": 2}] * 12000)
    commands = [
        ("report", path),
        ("diff", path, path),
        ("export", path, "--format=pprof", "-o", tmp_path / "out"),
        ("export", path, "--format=pprof", "-o", "-"),
    ]
    with contextlib.ExitStack() as stack:
        running = []
        for command in commands:
            process, read_screen, _ = stack.enter_context(started(*command))
            wait_until(lambda process=process: has_opened_capture(process), 0.001)
            process.send_signal(signal.SIGSTOP)
            stack.callback(process.send_signal, signal.SIGCONT)
            running.append((process, read_screen))
        time.sleep(PAST_THE_DELAY_S)
        for process, _ in running:
            process.send_signal(signal.SIGCONT)
        *shown, to_a_pager = [read_screen() for _, read_screen in running]
    for text in shown:
        assert re.fullmatch(rb"(\r\x1b\[K(Reading a\\x1b\[2J\\x0a\.txt: [<\d.]+%)?)+", text), text
        assert text.endswith(WIPE)
    assert to_a_pager == b""


def test_quick_work_shows_no_progress(tmp_path):
    path = write_loop(tmp_path / "in", [{"compute": 20}] * 3)
    began = time.monotonic()
    with started("report", path) as (_, read_screen, _):
        assert read_screen() == b"" or time.monotonic() - began >= 0.5
