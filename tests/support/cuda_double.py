"""Runs jobs on the CUDA double, and reads the double's ledger: its log of what really happened.

A "puppet" is programs/cuda_puppet.py, a job that runs the Python code that a test gives it.
"""

import os
import sys

from harness import BUILD, MS, PROGRAMS, ROOT, STALLPLANE, fields_of, record

DOUBLE = PROGRAMS / "double"
RELEASES = PROGRAMS / "releases"
LIBRARY = BUILD / "libstallplane.so"


def environment(**settings):
    return {
        **os.environ,
        "LD_LIBRARY_PATH": str(DOUBLE),
        **{k: str(v) for k, v in settings.items()},
    }


def puppet(source):
    return sys.executable, "-I", "-S", ROOT / "tests/programs/cuda_puppet.py", source


def record_job(logdir, *arguments, options=(), binary=STALLPLANE, **settings):
    job = PROGRAMS / "cuda-job", *arguments
    return record(logdir, *job, options=options, binary=binary, env=environment(**settings))


def record_puppet(logdir, source, status=0, **settings):
    options = {"env": environment(**settings), "input": "", "status": status}
    return record(logdir, *puppet(source), **options)


def ledger(path, event):
    lines = path.read_text().splitlines()
    return [fields_of(f"pid={line}") for line in lines if line.split()[1] == event]


def kernels_by_step(steps):
    return [step["gpu"] and step["gpu"]["kernels"] for step in steps]


def gpu_warnings(recording):
    return "\n".join(warning for warning in recording.report["warnings"] if "GPU" in warning)


def assert_all_gpu_work(recording, steps):
    """Checks that a recording of cuda-job has all the GPU work of each step, and no GPU warning."""
    assert [(s["gpu"]["kernels"], s["gpu"]["kernel_ns"]) for s in recording.steps] == [
        (6, 13 * MS)
    ] * steps
    assert recording.report["gpu"]["recorded"]
    assert not gpu_warnings(recording)


def assert_no_gpu(recording, reason):
    gpu = recording.report["gpu"]
    assert not gpu["recorded"] and gpu["devices"] == [] and reason in gpu["reason"]
    assert f"No GPU data: {gpu['reason']}" in recording.stderr
    assert all(step["gpu"] is None for loop in recording.report["loops"] for step in loop["steps"])
