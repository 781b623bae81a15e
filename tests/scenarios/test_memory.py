"""Host memory, from text captures. The `#>` lines of those in memory/ are the expected answer."""

import pathlib
import random

import pytest

from harness import ROOT, SANITIZED, ask_xprof, report_of, run

SCENARIOS = sorted(pathlib.Path(__file__).parent.glob("memory/*.txt"))
MIB = 1 << 20


def sentences(capture):
    return [
        line for line in run(SANITIZED, "report", capture).stdout.split("\n") if "Memory" in line
    ]


def describe(capture):
    report = report_of(capture)
    for process in report["memory"]:
        yield "{name} {pid}: start {start_bytes}, end {end_bytes}, peak {peak_bytes}".format(
            **process
        )
    for loop in report["loops"]:
        for step in loop["steps"]:
            line = "{}: {resident_bytes}, peak {peak_bytes}; {workers} with {workers_bytes}"
            yield line.format(step["number"], **step["memory"]).replace("None", "?")
    yield from sentences(capture)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_each_scenario_gives_its_expected_memory_figures(scenario):
    expected = [line[3:] for line in scenario.read_text().splitlines() if line.startswith("#> ")]
    assert list(describe(scenario)) == expected


def test_a_capture_without_memory_says_nothing_of_it():
    capture = ROOT / "tests/offline/captures/format-1.stallplane"
    report = report_of(capture)
    assert report["memory"] == [] and not sentences(capture)
    assert all(step["memory"] is None for step in report["loops"][0]["steps"])


def write_loop(path, sizes_mib, step_ms=10):
    """Writes steps numbered from 101, which compute for half their time. A size may be None."""
    lines = ["# stallplane capture 1", "0 start level=normal host=h"]
    for index, size in enumerate(sizes_mib):
        begin, middle = index * step_ms, index * step_ms + step_ms // 2
        lines += [
            f"{begin}ms mark tid=7 pid=7 kind=step_begin value={101 + index}",
            f"{middle}ms cycle tid=7 running_ns={step_ms // 2}ms",
        ]
        if size:
            lines.append(f"{middle}ms memory pid=7 resident_bytes={int(size * MIB)} name=python")
    end = len(sizes_mib) * step_ms
    path.write_text("\n".join([*lines, f"{end}ms mark tid=7 pid=7 kind=step_end", f"{end}ms stop"]))
    return path


NOISE = random.Random(1).choices(range(40), k=200)
SHAPES = {
    "leak": ([500 + 2 * n for n in range(20)], 2),
    "leak under noise": ([500 + n + NOISE[n] for n in range(200)], 1),
    "leak after warm-up": ([500 + 100 * min(n, 8) + n for n in range(60)], 1),
    "leak seen in few steps": ([None if n % 4 else 500 + n for n in range(100)], 1),
    "noise": ([500 + noise for noise in NOISE], None),
    "cache that fills": ([500 + 5 * min(n, 50) for n in range(100)], None),
    "one stair": ([500 + 300 * (n > 50) for n in range(100)], None),
    "trickle": ([500 + n / 100 for n in range(100)], None),
    "too few steps": ([500 + 9 * n for n in range(8)], None),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_only_steady_growth_is_reported(tmp_path, shape):
    sizes, mib = SHAPES[shape]
    capture = write_loop(tmp_path / "loop.txt", sizes)
    growth = report_of(capture)["loops"][0]["memory_growth_bytes"]
    assert growth == (mib and pytest.approx(mib * MIB, rel=0.15))
    assert ("growing by" in sentences(capture)[0]) == bool(mib)


def test_steps_keep_their_figures_after_they_leave_the_window(tmp_path):
    capture = write_loop(tmp_path / "long.txt", range(1, 301), step_ms=1000)
    sizes = [step["memory"]["resident_bytes"] for step in report_of(capture)["loops"][0]["steps"]]
    assert sizes == [n * MIB for n in range(1, 301)]


def export(capture, xspace, *options):
    run(SANITIZED, "export", capture, "--format", "xspace", "-o", xspace, *options)
    return xspace


def test_xprof_shows_each_process_with_its_peak_and_steps(tmp_path):
    xspace = export(SCENARIOS[0].with_name("steps.txt"), tmp_path / "out.xplane.pb")
    xprof = ask_xprof(xspace, "memory", "timeline")
    assert [(p["name"], p["peak"], p["lifetime_peak"]) for p in xprof["memory"]] == [
        ("Host 01: python 7", 900, 900),
        ("Host 02: worker 8", 130, 130),
        ("Host 03: ls 9", 3, 3),
    ]
    assert xprof["memory"][0]["points"][1:-1] == [[1, 200], [2, 900], [4, 400], [4, 300]]
    assert not any("Memory" in event["name"] for event in xprof["timeline"])


def test_over_budget_xprof_keeps_the_peak_and_the_step_figures(tmp_path):
    capture = write_loop(tmp_path / "loop.txt", [900 if n == 777 else 100 for n in range(2000)])
    xspace = export(capture, tmp_path / "out.xplane.pb", "--max-events", 2000)
    xprof = ask_xprof(xspace, "memory", "overview")
    (process,) = xprof["memory"]
    assert process["peak"] == 900 * MIB and [101 + 777, 900 * MIB] in process["points"]
    assert 50 <= len(process["points"]) <= 100
    steps = xprof["overview"]["steps"]
    assert len(steps) == 1998
    assert {(step["stepTimeMs"], step["hostComputeTimeMs"]) for step in steps} == {(10, 5)}
