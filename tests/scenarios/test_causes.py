"""Each file in causes/ is a capture in text form. Its `#>` lines are the expected answer, in ms."""

import base64
import fcntl
import json
import os
import pathlib
import pty
import re
import struct
import subprocess
import termios
import zlib

import pytest

from harness import MS, ROOT, SANITIZED, report_of, run

DIRECTORY = pathlib.Path(__file__).parent / "causes"
SCENARIOS = sorted(DIRECTORY.glob("*.txt"))
# The scenarios and the page are checked against the table of causes in the docs.
CAUSES = set(
    re.findall(r"^\| `([a-z_]+)` \|", (ROOT / "docs/reference/causes.md").read_text(), re.M)
)
OTHER_PARTS = {"compute", "gpu_busy", "unknown", "collective"}


def parts_of(span):
    return ", ".join(f"{part} {ns / MS:g}" for part, ns in span["parts_ns"].items() if ns)


def describe(report):
    for loop in report["loops"]:
        yield f"loop {loop['source']}" + " evaluation" * loop["evaluation"]
        for step in loop["steps"]:
            before = step["before"] and parts_of(step["before"])
            yield f"  {step['number']}: {parts_of(step)}" + f"; before it {before}" * bool(before)
    for finding in report["findings"]:
        yield f"{finding['cause']} {finding['lost_ns'] / MS:g} in steps {finding['steps']}"
        yield from (f"  {line}" for line in finding["evidence"])
        yield f"  try: {finding['advice']}"


def on_terminal(*command):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    environment = {**os.environ, "LC_ALL": "C.UTF-8"}
    run(*command, capture_output=False, stdout=theirs, stderr=subprocess.PIPE, env=environment)
    os.write(theirs, b"\0")
    text = b""
    while not text.endswith(b"\0"):
        text += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    return text[:-1].decode()


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_each_scenario_gives_its_expected_causes(scenario, tmp_path):
    expected = [line[3:] for line in scenario.read_text().splitlines() if line.startswith("#> ")]
    assert list(describe(report_of(scenario))) == expected
    run(SANITIZED, "export", scenario, "--format", "xspace", "-o", tmp_path / "out.xplane.pb")
    assert max(map(len, on_terminal(SANITIZED, "report", scenario).splitlines())) <= 80


def test_every_cause_has_a_scenario():
    lines = [line for path in SCENARIOS for line in path.read_text().splitlines()]
    found = {line.split()[1] for line in lines if " in steps [" in line}
    assert found == CAUSES - {"straggler", "pipeline_bubble"}  # these need several ranks
    assert not [line for line in lines if "(null)" in line], "a cause lacks evidence or advice"


def test_every_category_has_its_own_colour_and_pattern_in_the_page(tmp_path):
    run(SANITIZED, "report", DIRECTORY / "network.txt", "--html", tmp_path / "report.html")
    packed = re.search(r"data-page>(.*?)</script>", (tmp_path / "report.html").read_text(), re.S)
    categories = json.loads(zlib.decompress(base64.b64decode(packed[1])))["parts"]
    paints = {(category["colour"], category["pattern"]) for category in categories}
    assert {category["key"] for category in categories} == CAUSES | OTHER_PARTS
    assert len(paints) == len(categories)
    assert all(re.fullmatch(r"#[0-9a-f]{6}", colour) and pattern for colour, pattern in paints)


def test_the_first_screen_has_bars_on_a_terminal_and_is_plain_in_a_pipe():
    piped = run(SANITIZED, "report", DIRECTORY / "network.txt").stdout
    assert piped.isascii() and piped.splitlines()[:6] == [
        "train.py ran for 9.0 s: start-up 100 ms, 1 step 100 ms (mean 100 ms, median 100",
        "ms)",
        "SLOW: 70% of the loop is lost. It could be 3.3x faster.",
        "   56 ms/step  ####     network    pt_data_worker (pid 8): waiting for",
        "                                   10.0.0.7:443",
        "                                   fetch_object (data.py:22)",
    ]
    assert "56 ms/step  ███▉     network" in on_terminal(
        SANITIZED, "report", DIRECTORY / "network.txt"
    )


def test_time_that_is_not_explained_makes_the_verdict_unsure():
    text = run(SANITIZED, "report", DIRECTORY / "unexplained.txt").stdout
    assert "UNSURE: 60% of the loop" in text and "OK:" not in text and "in ioctl on /dev/" in text


def test_names_from_the_job_are_escaped_and_evidence_stays_short(tmp_path):
    name = r"\x1b[2J\x0a\xff" + "é" * 3000
    path = tmp_path / "names.txt"
    scenario = (DIRECTORY / "lock_file.txt").read_text()
    path.write_text(scenario.replace("read_cached", name).replace("cache.guard", name + ".guard"))
    evidence = report_of(path)["findings"][0]["evidence"]
    assert len(" ".join(evidence)) <= 1000 and evidence[0].endswith("é.guard")
    assert "\x1b" not in run(SANITIZED, "report", path).stdout


def test_with_no_steps_each_thread_still_has_its_waits(tmp_path):
    path = tmp_path / "no-steps.txt"
    lines = (DIRECTORY / "network.txt").read_text().splitlines()
    path.write_text("\n".join(line for line in lines if " mark " not in line))
    report = report_of(path)
    worker = next(thread for thread in report["threads"] if thread["tid"] == 8)
    assert worker["waits"][0] == {
        "syscall": "recvfrom",
        "resource": "10.0.0.7:443",
        "blocked_ns": 80 * MS,
    }
    text = run(SANITIZED, "report", path).stdout
    assert "80 ms  in recvfrom on 10.0.0.7:443" in text and "No steps were found" in text


def test_a_long_stall_is_shown_though_it_is_a_small_share(tmp_path):
    lines, now = ["# stallplane capture 1", "0 start level=normal"], 0
    for number in range(1, 301):
        lines.append(f"{now}ms mark tid=7 pid=7 source=api kind=step_begin value={number}")
        stall = 1000 if number == 200 else 0
        now += 100 + stall
        lines.append(f'{now}ms cycle tid=7 running_ns=100ms blocked_ns={stall}ms syscall="flock"')
    path = tmp_path / "rare.txt"
    path.write_text("\n".join([*lines, f"{now}ms stop job_ended=1"]))
    (finding,) = report_of(path)["findings"]
    assert (finding["cause"], finding["steps"]) == ("lock", [200])
    assert "STALLS: 3% of the loop waits for a lock" in run(SANITIZED, "report", path).stdout


def test_step_inference_continues_through_a_long_loop_and_restarts_for_the_next(tmp_path):
    """Each loop lasts longer than the analysis observes a thread before it first infers steps."""
    lines = ["# stallplane capture 1", "0 start level=normal", '0 thread tid=7 pid=7 name="python"']
    now = 0
    for function, turns in ("pretrain", 300), ("fine_tune", 500):
        frames = f"train_step (/a.py:1);{function} (/a.py:5);main (/a.py:{len(function)})"
        for turn in range(turns):
            for sample in range(4):
                now += 25
                lap = 2 if turn and not sample else 0
                lines.append(f'{now}ms stack tid=7 lap={lap} python="{frames}"')
            lines.append(f"{now}ms cycle tid=7 running_ns=100ms")
    path = tmp_path / "long.txt"
    path.write_text("\n".join([*lines, f"{now}ms stop job_ended=1"]))
    loops = report_of(path)["loops"]
    assert [len(loop["steps"]) for loop in loops] == [500, 300]
    assert not any(step["parts_ns"]["unknown"] for loop in loops for step in loop["steps"])
