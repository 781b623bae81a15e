"""Jobs with three kinds of parallelism. `make many-ranks` does the same with 1,024 ranks."""

import json

import pytest

from bench.many_ranks import is_right
from harness import SANITIZED, SCHEMA, UNSANITIZED, run
from parallel_job import FAULTS, FORWARD_NS, MIB, NVLINK, Job


@pytest.mark.parametrize("seed", [1000, 1001])
@pytest.mark.parametrize("fault", [*FAULTS, None])
def test_the_planted_rank_and_cause_are_named(tmp_path, fault, seed):
    job = Job(32, seed, fault)
    job.write(tmp_path)
    screen = run(SANITIZED if seed % 2 else UNSANITIZED, "report", tmp_path).stdout
    assert is_right(job, screen), screen


def test_a_pipelines_waits_are_its_bubble_and_each_group_has_its_bandwidth(tmp_path):
    job = Job(32, 5)
    job.write(tmp_path)
    report, layout = json.loads(run(UNSANITIZED, "report", "--json", tmp_path).stdout), job.layout
    SCHEMA.validate({**report, "loops": report["loops"][:2], "threads": []})
    assert not [finding for finding in report["findings"] if finding["cause"] == "straggler"]
    # The first stage waits for a forward and a backward pass of each other stage, and for what
    # the last one's output layer adds to each micro-batch.
    expected = 3 * FORWARD_NS * (layout.pipeline - 1 + 0.15 * layout.micro_batches)
    step = next(loop for loop in report["loops"] if loop["rank"] == 1)["steps"][4]
    assert step["parts_ns"]["pipeline_bubble"] == pytest.approx(expected, rel=0.25)
    groups = [g for g in report["collectives"] if g["mean_bytes"] == 64 * MIB]
    assert len(groups) == 32 // layout.tensor
    for group in groups:
        assert (group["kind"], group["size"], group["slow"]) == ("all_reduce", layout.tensor, False)
        assert 0.8 * NVLINK < group["bus_bytes_per_s"] / 1e9 < NVLINK
