"""Each .txt file here is a capture in text form. Its `#>` lines are the expected answer, in ms."""

import pathlib

import pytest

from harness import MS, SANITIZED, report_of, run

SCENARIOS = sorted(pathlib.Path(__file__).parent.glob("*.txt"))


def ms(ns):
    return "?" if ns is None else f"{ns / MS:g}"


def describe(report):
    for loop in report["loops"]:
        yield f"loop {loop['source']} on {loop['tid']}"
        for step in loop["steps"]:
            line = f"  {step['number']}: {ms(step['start_ns'])}-{ms(step['end_ns'])}"
            line += f" input {ms(step['input_ns'])}"
            if step["thread_ns"]:
                line += f" compute {ms(step['parts_ns']['compute'])}"
                line += "".join(f" {state} {ms(ns)}" for state, ns in step["thread_ns"].items())
            if gpu := step["gpu"]:
                line += f" kernels {gpu['kernels']} of {ms(gpu['kernel_ns'])}"
                line += f" busy {ms(gpu['busy_ns'])} starved {ms(gpu['starved_ns'])}"
            if (before := step["before"]) and before["ns"]:
                line += f"; before it {ms(before['ns'])} with input {ms(before['input_ns'])}"
            yield line
    for device in report["gpu"]["devices"]:
        yield f"gpu {device['id']}: kernels {ms(device['kernel_ns'])} busy {ms(device['busy_ns'])}"
    for warning in report["warnings"]:
        yield f"warning: {warning[:60].strip()}"


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_each_scenario_gives_its_expected_steps(scenario, tmp_path):
    expected = [line[3:] for line in scenario.read_text().splitlines() if line.startswith("#> ")]
    assert list(describe(report_of(scenario))) == expected
    run(SANITIZED, "report", scenario)
    run(SANITIZED, "export", scenario, "--format", "xspace", "-o", tmp_path / "out.xplane.pb")
