"""Real jobs whose recordings exceed the size bound that a small disk gives them."""

import sys

import pytest

from harness import PROGRAMS, Recording, needs_root, record_command, run

pytestmark = [needs_root, pytest.mark.parallel]

LOOP = """
import sys, time, torch
model = torch.nn.Linear(64, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for batch in torch.utils.data.DataLoader(torch.ones(int(sys.argv[1]), 64)):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
    time.sleep(0.001)
"""


def record_on_small_disk(tmp_path, size, *job, variables=()):
    script = f'mkdir disk; mount -t tmpfs -o size={size} - disk; "$@"; cp -r disk/logs .'
    command = record_command("disk/logs", *job)
    done = run(
        "unshare", "--mount", "sh", "-ec", script, "-", "env", *variables, *command, cwd=tmp_path
    )
    return Recording(tmp_path / "logs", done.stdout, done.stderr)


def size_of(recording):
    return sum(path.stat().st_size for path in recording.logdir.rglob("*") if path.is_file())


def test_pytorchs_steps_are_still_counted_past_half_the_bound(tmp_path):
    steps = 3000
    recording = record_on_small_disk(tmp_path, "4m", sys.executable, "-c", LOOP, steps)
    # On a busy machine the imports alone fill half the bound. Then no step has detail.
    timed = sum(int(each["count"]) for each in recording.records("step_times"))
    detailed = sum(len(loop["steps"]) for loop in recording.report["loops"])
    assert size_of(recording) <= (4 << 20) // 10 and recording.report["complete"]
    assert timed > steps // 10 and detailed + timed == pytest.approx(steps, rel=0.01)
    assert recording.report["verdict"] != "hang"


def test_the_tasks_of_a_launch_share_one_tenth_of_the_disk(tmp_path):
    launch = "SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=100", "SLURM_JOB_ID=1", "SLURM_STEP_ID=0"
    job = PROGRAMS / "storm", "pingpong", 60_000
    recording = record_on_small_disk(tmp_path, "200m", *job, variables=launch)
    assert size_of(recording) <= (200 << 20) // 10 // 100
    assert "within its size bound" in recording.stderr
