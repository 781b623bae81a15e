"""Starts and controls programs/sleeping_loop.py on a daemon's host."""

import json
import os
import shutil
import subprocess
import sys

from cuda_double import DOUBLE, LIBRARY, environment
from harness import ROOT

LIBRARIES = {
    "torch": "libtorch_cpu.so",
    "tensorflow": "libtensorflow_cc.so",
    "jax": "libjax_common.so",
}


class SleepingJob:
    """A running sleeping_loop.py. Jobs in one directory share a library, and so its uprobes."""

    def __init__(
        self, host, directory, name="train.py", framework="torch", gpu=False, prefix=(), **variables
    ):
        directory.mkdir(exist_ok=True)
        library, script = directory / LIBRARIES[framework], directory / name
        if not library.exists():
            shutil.copy(DOUBLE / "libframework.so", library)
        if not script.exists():
            os.symlink(ROOT / "tests/programs/sleeping_loop.py", script)
        self.process = host.start(
            *(*prefix, sys.executable, "-I", "-S", script, library, *["gpu"] * gpu),
            env=environment(CUDA_INJECTION64_PATH=LIBRARY, **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def await_steps(self):
        assert self.process.stdout.readline() == "ready\n"
        return self

    def send(self, mode):
        print(mode, file=self.process.stdin, flush=True)

    def end(self):
        """Ends the job, and returns its timings: `steps_s`, and the stall seconds by mode."""
        self.process.stdin.close()
        with self.process:
            return json.loads(self.process.stdout.read().splitlines()[-1])
