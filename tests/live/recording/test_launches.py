"""A launcher that starts one `record` for each rank makes one run."""

import os
import subprocess
import sys

import pytest

from harness import (
    BUILD,
    OWN_NETWORK,
    STALLPLANE,
    needs_root,
    python,
    record_command,
    report_of,
    run,
)

pytestmark = [needs_root, pytest.mark.parallel]

JOB = python(f"""
import ctypes, time
library = ctypes.CDLL('{BUILD}/libstallplane.so')
for number in range(5):
    library.stallplane_step_begin(number)
    time.sleep(0.01)
    library.stallplane_step_end()
""")


def ranks_in(logdir):
    return sorted(loop["rank"] for loop in report_of(logdir)["loops"])


def test_the_tasks_of_one_srun_are_one_run(tmp_path):
    step = {**os.environ, "SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "3"}
    command = record_command(tmp_path, *JOB, options=["--level=light"])
    tasks = [subprocess.Popen(command, env={**step, "SLURM_PROCID": str(n)}) for n in range(3)]
    assert [task.wait() for task in tasks] == [0, 0, 0]
    (session,) = tmp_path.glob("plugins/profile/*")
    assert len(list(session.glob("*-task?.xplane.pb"))) == 3
    assert ranks_in(tmp_path) == [0, 1, 2]
    run(STALLPLANE, "doctor", tmp_path)


@pytest.mark.thorough
def test_each_torchrun_is_one_run(tmp_path):
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"
    for launches in 1, 2:
        run(*OWN_NETWORK, *torchrun, "--master-port=29500", *record_command(tmp_path, *JOB))
        assert len(list(tmp_path.glob("plugins/profile/*"))) == launches
        assert ranks_in(tmp_path) == [0, 1]
