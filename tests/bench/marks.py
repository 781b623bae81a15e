"""What a step or a span costs to mark, from C and from Python."""

import json
import pathlib
import statistics
import sys
import tempfile

from measuring import HERE, our_python, output, print_result, report_on

C_TARGETS_NS = {"idle": 10, "recording": 100}
PYTHON_TARGET = 0.2


def print_marks(build: pathlib.Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        runs = [output(build / "tests/api-job", "cost", scratch, 10_000).split() for _ in range(5)]
        report = report_on(build, scratch)
        python = json.loads(output(*our_python(build), HERE / "marks_job.py", scratch))
    if report["lost"]["agent_ring_full"] or python["lost"]:
        sys.exit("marks were dropped, and so cost less than they should")

    all_met = True
    print("\nmarks: median ns")
    for state, target_ns in C_TARGETS_NS.items():
        ns = statistics.median(float(words[words.index(state) + 1]) for words in runs)
        all_met &= print_result(f"C call, {state}: {ns:.1f}", target_ns, ns <= target_ns)
        torch_ns = python[state]["torch"]
        for kind in "span", "step":
            share = python[state][kind] / torch_ns
            all_met &= print_result(
                f"Python {kind}, {state}: {python[state][kind]:.0f}, {share:.2f} of "
                f"record_function's {torch_ns:.0f}",
                PYTHON_TARGET,
                share <= PYTHON_TARGET,
            )
    return all_met
