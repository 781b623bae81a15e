"""Runs a framework's job, with or without the tracer, in the results directory."""

import contextlib
import ctypes
import json
import os
import pathlib
import signal
import subprocess
import sys
import time

HERE = pathlib.Path(__file__).resolve().parent
TRACER = HERE.parent / "stallplane"
PR_CAPBSET_DROP = 24
TRACING_CAPABILITIES = 21, 38, 39  # SYS_ADMIN, PERFMON, BPF
TIMEOUT_S = 60


class JobFailed(Exception):
    pass


def drop_tracing_capabilities():
    for capability in TRACING_CAPABILITIES:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)


def report_on(name, *options):
    done = subprocess.run([TRACER, "report", name, *options], capture_output=True, text=True)
    if done.returncode:
        raise JobFailed(done.stderr.strip())
    return done.stdout


class Job:
    """A job that imports its framework when started, and waits for `go` before it uses the GPU."""

    def __init__(self, name, script, case, recorded=True, probes=True, ranks=0, **variables):
        self.name = name
        self.ranks = ranks
        self.words = [sys.executable, str(HERE / script), case]
        self.recorded = recorded
        self.probes = probes
        self.environment = {**os.environ, **{key: str(value) for key, value in variables.items()}}
        self.process = None

    def start(self):
        if self.process:
            return
        words = self.words
        if self.ranks:
            # NCCL lets ranks share a GPU if they seem to be on different hosts.
            one = 'RANK={0} NCCL_HOSTID=host{0} "$@" </dev/null &'
            script = " ".join(one.format(rank) for rank in range(self.ranks))
            words = ["sh", "-c", f"echo imported 1; read turn; {script} wait", "-", *words]
            self.environment |= {"WORLD_SIZE": str(self.ranks)}
        if self.recorded:
            words = [TRACER, "record", "--no-sudo", "--no-daemon", "-o", self.name, "--", *words]
        with open(f"{self.name}.out", "w") as out, open(f"{self.name}.err", "w") as err:
            self.process = subprocess.Popen(
                words,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                env=self.environment,
                start_new_session=True,
                preexec_fn=None if self.probes else drop_tracing_capabilities,
            )

    def answers(self):
        lines = pathlib.Path(f"{self.name}.out").read_text().splitlines()
        return dict(line.split(" ", 1) for line in lines if " " in line)

    def number(self, key):
        return int(self.answers().get(key, -1))

    def await_answer(self, key):
        deadline = time.monotonic() + TIMEOUT_S
        while key not in self.answers() and self.process.poll() is None:
            if time.monotonic() > deadline:
                raise JobFailed(f"{self.name} hung before it said {key}")
            time.sleep(0.02)

    def go(self):
        self.start()
        self.await_answer("imported")
        self.process.stdin.close()

    def finish(self, status=0, timeout_s=TIMEOUT_S):
        try:
            self.process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise JobFailed(f"{self.name} hung, and was ended after {timeout_s} s") from None
        found = self.process.returncode
        if (128 - found if found < 0 else found) != status:
            lines = pathlib.Path(f"{self.name}.err").read_text(errors="replace").splitlines()
            errors = [line for line in lines if "Error" in line] or lines or ["it said nothing"]
            raise JobFailed(f"{self.name} exited with {found}: {errors[-1]}")

    def end(self):
        """Sends SIGTERM first, so that the tracer finishes a capture that may show a hang."""
        for number in signal.SIGTERM, signal.SIGKILL:
            if self.process and self.process.poll() is None:
                os.killpg(self.process.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(3)

    def report(self):
        return json.loads(report_on(self.name, "--json"))
