"""A sanitizer's report fails the test during which it was written, even if no assertion fails."""

import os
import sys

import sanitizers
from harness import ROOT, run

UNOBSERVANT_TEST = """
import os, signal, subprocess
from harness import SANITIZED, collector_of, record_command

def test_nothing(tmp_path):
    job = "sh", "-c", "echo; read go"
    options = "--no-sudo", "--level", "light"
    command = record_command(tmp_path, *job, options=options, binary=SANITIZED)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as tracer:
        tracer.stdout.readline()
        os.kill(collector_of(tracer), signal.SIGSEGV)
        tracer.communicate()
"""


def test_a_crash_in_the_collector_fails_a_test_that_asserts_nothing(tmp_path):
    (tmp_path / "test_unobservant.py").write_text(UNOBSERVANT_TEST)
    own = sanitizers.VARIABLE, "PYTEST_XDIST_WORKER"
    environment = {name: value for name, value in os.environ.items() if name not in own}
    environment["PYTHONPATH"] = f"{ROOT}/tests:{ROOT}/tests/support"
    command = sys.executable, "-m", "pytest", "-p", "conftest"
    stderr = run(*command, cwd=tmp_path, env=environment, status=1).stdout
    assert "AddressSanitizer: SEGV" in stderr and "1 passed, 1 error" in stderr
