"""The files in hangs/ and system/ are captures in text form. Their `#>` lines are the answer."""

import pathlib
import random
import re

import pytest

from harness import MS, SANITIZED, report_of, run

DIRECTORY = pathlib.Path(__file__).parent
HANGS = sorted(DIRECTORY.glob("hangs/*.txt"))
HOST = DIRECTORY / "system/busy_host.txt"


def expected_of(scenario):
    return [line[3:] for line in scenario.read_text().splitlines() if line.startswith("#> ")]


def describe_hangs(report):
    hangs = [finding for finding in report["findings"] if finding["hang"]]
    for hang in hangs:
        yield f"{hang['cause']}, {hang['lost_ns'] / MS:g} ms: {hang['hang']['verdict']}"
        yield from (f"  {line}" for line in hang["evidence"])
    if not hangs:
        yield "no hang"


@pytest.mark.parametrize("scenario", HANGS, ids=lambda path: path.stem)
def test_each_hang_scenario_gives_its_expected_hang(scenario, tmp_path):
    assert list(describe_hangs(report_of(scenario))) == expected_of(scenario)
    run(SANITIZED, "export", scenario, "--format", "xspace", "-o", tmp_path / "out.xplane.pb")


@pytest.mark.parametrize(("jobs", "separate_hangs"), [("aa", 1), ("ab", 2)])
def test_hangs_in_gpu_collectives_are_merged_only_within_a_job(tmp_path, jobs, separate_hangs):
    lines = ["# stallplane capture 1", "0 start level=normal scope=host"]
    for rank, job in enumerate(jobs):
        pid = 7 + rank
        lines += [
            f'0 thread tid={pid} pid={pid} event=found name="python"',
            f'0 rank pid={pid} rank={rank} world_size=2 job="{job}"',
            f"0 gpu_status pid={pid} state=tracing",
        ]
    for pid in 7, 8:
        lines.append(f'6s gpu_pending pid={pid} correlation=1 name="ncclDevKernel_AllReduce"')
    (tmp_path / "hang.txt").write_text("\n".join([*lines, "100s stop"]))
    screen = run(SANITIZED, "report", tmp_path / "hang.txt").stdout
    assert screen.count("has not finished") == separate_hangs
    assert ("1 more rank waits" in screen) == (separate_hangs == 1)


def test_a_busy_host_gives_its_expected_tables():
    expected = expected_of(HOST)
    assert run(SANITIZED, "report", HOST).stdout.splitlines()[: len(expected)] == expected
    server = next(p for p in report_of(HOST)["system"]["processes"] if p["pid"] == 900)
    assert (server["threads"], server["throttled_ns"], server["throttled_by"]) == (
        2,
        300 * MS,
        "/pods",
    )
    assert server["delayed_by"] == [{"pid": 30, "name": "backup", "delay_ns": 200 * MS}]


def test_a_step_has_its_time_in_cudas_synchronisation_calls():
    scenario = DIRECTORY / "causes/cuda_sync_without_a_timeline.txt"
    assert report_of(scenario)["loops"][0]["steps"][0]["cuda_sync_ns"] == 70 * MS
    assert (
        "synchronisation calls take 70% of step time" in run(SANITIZED, "report", scenario).stdout
    )
    assert report_of(DIRECTORY / "causes/sleep.txt")["loops"][0]["steps"][0]["cuda_sync_ns"] is None


@pytest.mark.parametrize("scenario", [HOST, HANGS[0].with_stem("lock_behind_a_loader")])
def test_names_are_escaped(scenario, tmp_path):
    hostile = r'\1="\\x1b[2J\\x0a\\xff\2"'
    path = tmp_path / "names.txt"
    pattern = r'\b(name|cgroup|script|holder|rival)="([^"]*)"'
    path.write_text(re.sub(pattern, hostile, scenario.read_text()))
    text = run(SANITIZED, "report", path).stdout
    assert "\x1b" not in text and r"\x1b[2J\x0a\xff" in text
    report_of(path)


def test_lost_records_and_wrong_ids_do_not_break_the_report(tmp_path):
    """The random ids make cycles of parents, and lock holders that do not exist."""
    draw = random.Random(5)
    path = tmp_path / "mixed.txt"
    for _ in range(40):
        lines = [
            line
            for scenario in draw.sample([*HANGS, HOST], 3)
            for line in scenario.read_text().splitlines()[1:]
            if draw.random() < 0.85
        ]

        def confuse(match):
            return f"id={draw.randrange(12)}" if draw.random() < 0.2 else match[0]

        path.write_text("# stallplane capture 1\n" + re.sub(r"id=\d+", confuse, "\n".join(lines)))
        report = report_of(path)
        lost = [finding["lost_ns"] for finding in report["findings"]]
        assert lost == sorted(lost, reverse=True)
        run(SANITIZED, "report", path)
