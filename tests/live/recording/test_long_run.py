"""A run of 20,000 steps has a verdict, a small capture, and a file that the real XProf opens."""

import sys

import pytest

from harness import BUILD, ROOT, STALLPLANE, ask_xprof, needs_root, record, run

pytestmark = [needs_root, pytest.mark.parallel]

STEPS = 20_000
# The spans take the export past its event budget. The job has no worker, because a busy machine
# would delay the hand-offs.
JOB = f"""
import stallplane, torch
weights = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weights], lr=0.001)
for batch in torch.utils.data.DataLoader(torch.ones({STEPS}, 4)):
    optimizer.zero_grad()
    for layer in range(12):
        with stallplane.Trace("layer"):
            sum(range(3000))
    (batch * weights).sum().backward()
    optimizer.step()
"""


@pytest.mark.thorough
def test_twenty_thousand_steps_open_in_xprof(tmp_path):
    package = f"PYTHONPATH={ROOT}/userspace/python", f"STALLPLANE_BUILD={BUILD}"
    recording = record(tmp_path / "logs", "env", *package, sys.executable, "-c", JOB)
    assert "20,000 steps" in recording.stderr and "small enough to open" in recording.stderr
    assert next(tmp_path.rglob("*.stallplane")).stat().st_size < 32 << 20
    assert recording.xspace.stat().st_size < 64 << 20

    # XProf leaves out the first step and the last.
    xprof = ask_xprof(recording.xspace, "overview", "timeline")
    assert len(xprof["overview"]["steps"]) == STEPS - 2
    assert any(event["name"].startswith("Optimizer.step") for event in xprof["timeline"])

    chosen = tmp_path / "chosen.xplane.pb"
    export = STALLPLANE, "export", recording.logdir, "--format", "xspace", "-o", chosen
    assert "small enough" not in run(*export, "--steps", "19001:19010").stderr
    steps = ask_xprof(chosen, "overview")["overview"]["steps"]
    assert [step["stepnum"] for step in steps] == [f"step {n}" for n in range(19002, 19010)]
