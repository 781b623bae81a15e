"""Runs Python programs that use the checkout's stallplane package."""

import os
import sys
import textwrap

from harness import BUILD, ROOT, run

PRELUDE = """
import os, pathlib, sys, time
import stallplane as profiler
QUICK = profiler.ProfilerOptions(host_tracer_level=0)
def train(first, last, seconds=0.002):
    for step in range(first, last + 1):
        with profiler.Trace("train", step_num=step, _r=1):
            time.sleep(seconds)
def raises(kind, call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")
"""


def environment(**more):
    return {
        **os.environ,
        "PYTHONPATH": str(ROOT / "userspace/python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "STALLPLANE_BUILD": str(BUILD),
        **{name: str(value) for name, value in more.items()},
    }


def write_job(directory, source):
    (directory / "job.py").write_text(PRELUDE + textwrap.dedent(source))
    return directory / "job.py"


def run_job(directory, source, prefix=(), python=sys.executable, status=0, **variables):
    """Runs `source` in `directory`. The source may assert on what only the job can see."""
    command = *prefix, python, write_job(directory, source)
    return run(*command, cwd=directory, env=environment(**variables), status=status)


def numbers(recording):
    return [step["number"] for step in recording.steps]
