"""Collects sanitizer reports from every process, through files: a collector has no stderr."""

import contextlib
import os
import pathlib
import re
import shutil
import tempfile

# `make test-sanitized` also compiles this directory into its tracer, since sudo clears the
# environment.
VARIABLE = "STALLPLANE_SANITIZER_REPORTS"
SHARED = pathlib.Path(os.environ.get(VARIABLE) or tempfile.mkdtemp("", "sanitizers-", "/tmp"))
OWN = SHARED / str(os.getpid())  # the suite may run in several processes
# The files may also hold harmless warnings, as when a process is killed during the leak check.
FAULT = re.compile(r"ERROR: |runtime error: |fatal error|CHECK failed|another user's")


def begin():
    OWN.mkdir()
    for directory in SHARED, OWN:
        directory.chmod(0o1733)  # jobs and servers run as other users
    options = f"exitcode=99:handle_abort=1:print_stacktrace=1:log_path={OWN}/report"
    os.environ.update({VARIABLE: str(SHARED), "ASAN_OPTIONS": options, "UBSAN_OPTIONS": options})


def read_and_delete(paths):
    text = ""
    for path in sorted(paths):
        with contextlib.suppress(FileNotFoundError):
            try:
                text += path.read_text(errors="replace")
            except PermissionError:
                text += f"{path}: another user's process made a report; run as root to read it\n"
            path.unlink()
    return text if FAULT.search(text) else ""


def collect_reports():
    """Returns the reports written since the last call, and deletes their files."""
    return read_and_delete([*OWN.glob("report.*"), *SHARED.glob("report.*")])


def end():
    """Removes the directory, and returns the reports that came after the last test."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        return ""
    late = read_and_delete(SHARED.rglob("report.*"))
    shutil.rmtree(SHARED)
    return late
