"""Runs each target on its seeds, on past crashes, and on a fixed sequence of mutations."""

import pytest
from fuzzing import DEFAULT_RUNS, NAMES, command_for, last_progress, seeds_module

from harness import SANITIZED, run


@pytest.mark.parametrize("name", NAMES)
def test_a_short_run_finds_nothing(name, tmp_path):
    runs = getattr(seeds_module(name), "RUNS", DEFAULT_RUNS)
    # Without these options, the mutations would depend on addresses and on the time.
    fixed = "-seed=1", "-use_cmp=0", "-reload=0"
    command = command_for(SANITIZED.parent, name, tmp_path, f"-runs={runs}", *fixed)
    executions, edges = last_progress(run(*command, errors="replace").stderr)
    assert executions >= runs
    assert edges > 20, "the inputs do not reach the parser"
