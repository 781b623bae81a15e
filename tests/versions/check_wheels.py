"""The tests of `make test-versions`. The file's name keeps them out of `make test`.

The wheels take 30 GB.
"""

import itertools
import json
import os
import pathlib
import statistics

import pytest
from wheels import ENVIRONMENTS, python_with

from harness import (
    FREE_THREADED_VERSIONS,
    MS,
    OWN_NETWORK,
    PYTHON_VERSIONS,
    interpreter,
    length,
    needs_probes,
    needs_root,
    record,
)

pytestmark = needs_probes
HERE = pathlib.Path(__file__).parent
# Each unsupported version, with the supported range that its warning must give.
TOO_OLD = {"torch-1.13": "2.1 to", "tensorflow-2.11": "2.13 to"}


def supported(framework):
    return [name for name in ENVIRONMENTS if name.startswith(framework) and name not in TOO_OLD]


def near(time_ns):
    return pytest.approx(time_ns, abs=4 * MS)


def assert_true_steps(recording, source, may_miss=0):
    """Compares the steps with the job's own timings, by medians since the first step compiles."""
    truth = json.loads(recording.stdout.splitlines()[-1])
    (loop,) = recording.report["loops"]
    assert loop["source"] == source and not recording.records("notice")
    assert len(truth["ends_ns"]) - may_miss <= len(loop["steps"]) <= len(truth["ends_ns"])
    lengths = [end - start for start, end in itertools.pairwise(truth["ends_ns"])]
    assert statistics.median(map(length, loop["steps"])) == near(statistics.median(lengths))
    if source == "inferred":  # inferred steps have input only as an activity
        first = loop["uncounted_steps"]
        input_ns = loop["activities_ns"]["input"] / len(loop["steps"][first:])
        assert input_ns == near(statistics.mean(truth["inputs_ns"][first:]))
    else:
        input_ns = statistics.median(step["input_ns"] for step in loop["steps"])
        assert input_ns == near(statistics.median(truth["inputs_ns"]))
    assert "fetch_example (jobs.py:" in recording.stderr


@pytest.mark.parametrize("name", supported("torch"))
def test_each_pytorch_version_gives_the_true_steps(tmp_path, name):
    recording = record(tmp_path, python_with(name), HERE / "jobs.py", "torch")
    assert_true_steps(recording, "pytorch")
    assert len(recording.records("mark", name="Optimizer.step#SGD.step")) == 30
    assert len(recording.records("mark", source="pytorch", kind="new_iterator")) == 2


@pytest.mark.parametrize("name", supported("tensorflow"))
def test_each_tensorflow_version_gives_the_true_steps(tmp_path, name):
    recording = record(tmp_path, python_with(name), HERE / "jobs.py", "tensorflow")
    assert_true_steps(recording, "tensorflow")


@pytest.mark.parametrize("name", supported("jax"))
def test_each_jax_version_gives_the_true_steps(tmp_path, name):
    recording = record(tmp_path, python_with(name), HERE / "jobs.py", "jax")
    assert_true_steps(recording, "inferred", may_miss=1)
    stacks = recording.records("stack", trigger="jitted")
    assert sum(stack.get("python", "").startswith("run_jax") for stack in stacks) == 30


@pytest.mark.parametrize("version", PYTHON_VERSIONS + FREE_THREADED_VERSIONS)
def test_each_python_version_gives_the_true_steps(tmp_path, version):
    recording = record(tmp_path, interpreter(version), HERE / "jobs.py", "python")
    assert_true_steps(recording, "inferred", may_miss=1)


@pytest.mark.parametrize("name", TOO_OLD)
def test_an_older_framework_is_reported_as_unsupported(tmp_path, name):
    recording = record(tmp_path, python_with(name), HERE / "jobs.py", name.partition("-")[0])
    warnings = recording.report["warnings"]
    assert any(f"is not supported ({TOO_OLD[name]}" in warning for warning in warnings), warnings


def test_an_older_python_is_reported_as_unsupported(tmp_path):
    recording = record(tmp_path, interpreter("3.8"), HERE / "jobs.py", "python")
    assert any("Python 3.8 is not supported" in text for text in recording.report["warnings"])


@needs_root
def test_ranks_and_the_straggler_are_found_under_ray(tmp_path):
    job = python_with("torch-2.7"), HERE / "ray_job.py", tmp_path / "ray"
    variables = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0"}
    report = record(tmp_path / "logs", *job, prefix=OWN_NETWORK, env=variables).report
    loops = [loop for loop in report["loops"] if loop["source"] == "pytorch"]
    assert [(loop["rank"], loop["world_size"], len(loop["steps"])) for loop in loops] == [
        (0, 2, 30),
        (1, 2, 30),
    ]
    stragglers = [f["straggler"] for f in report["findings"] if f["cause"] == "straggler"]
    assert [straggler["rank"] for straggler in stragglers] == [1]
