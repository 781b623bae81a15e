"""Runs the guide's worked examples. Their commands are the `$` lines of its `console` blocks."""

import re
import shlex
import shutil
import subprocess

import pytest

from harness import ROOT, STALLPLANE, needs_probes, report_of, run

# On a busy machine the fixed job waits for a CPU, and its verdict is rightly SLOW.
pytestmark = [needs_probes, pytest.mark.serial]

GUIDE = ROOT / "docs/guide"
# For each page: the cause that it explains, and the function that the report must blame.
EXAMPLES = {"first-run.md": ("network", "download"), "causes.md": ("lock", "upload")}
VERDICT = re.compile(r"^([A-Z]+): ", re.MULTILINE)


def commands_of(page):
    """Each command, as a list of words, with the output that the page shows for it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    entries = re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    pairs = (entry.split("\n", 1) for entry in entries)
    return [(shlex.split(command), shown) for command, shown in pairs]


def priority_prefix():
    """Real-time priority, where it is allowed, keeps other processes from delaying the job."""
    prefix = ["chrt", "--rr", "1"]
    is_allowed = subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if is_allowed else []


def test_every_page_with_an_example_is_run():
    assert {page.name for page in GUIDE.glob("*.md") if commands_of(page)} == set(EXAMPLES)


@pytest.mark.parametrize("page", EXAMPLES)
def test_an_example_is_slow_then_fixed_then_confirmed(page, tmp_path):
    cause, function = EXAMPLES[page]
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands = commands_of(GUIDE / page)
    assert [words[:2] for words, _ in commands] == [
        ["stallplane", "record"],
        ["stallplane", "record"],
        ["stallplane", "diff"],
    ]

    outputs = []
    for words, _ in commands:
        done = run(*priority_prefix(), STALLPLANE, *words[1:], cwd=tmp_path)
        outputs.append(done.stdout + done.stderr)

    expected = ["SLOW", "OK", "FASTER"]
    assert [VERDICT.search(shown)[1] for _, shown in commands] == expected
    assert [VERDICT.search(output)[1] for output in outputs] == expected, "\n".join(outputs)

    diff_words, _ = commands[2]
    finding = report_of(tmp_path / diff_words[2])["findings"][0]
    assert finding["cause"] == cause
    assert any(f"{function} (" in line for line in finding["evidence"])
    assert re.search(rf"largest part of that is {cause}\b", outputs[2])
