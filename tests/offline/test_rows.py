"""`export --format rows`: agreement with the report, and the columns for time and identity."""

import gzip
import json

import pytest

from consumers import export
from fleet_tools import of_type, rows_of
from harness import MS, ROOT, SANITIZED, STALLPLANE, length, run
from loop_captures import write_loop
from rank_captures import Job, Work

SCENARIOS = ROOT / "tests/scenarios"
KERNELS = SCENARIOS / "gpu_join.txt"


def slow_loader(rank, step):
    return Work({"loader": 60 * (rank == 1), "compute": 20})


def assert_agree(rows, report):
    steps = [
        (loop["host"], loop["tid"], loop["rank"], step["number"], step["start_ns"], length(step))
        + (step["input_ns"], {part: ns for part, ns in step["parts_ns"].items() if ns})
        + tuple((step["gpu"] or {}).get(key) for key in ("kernels", "busy_ns", "idle_ns"))
        for loop in report["loops"]
        for step in loop["steps"]
    ]
    keys = "host tid rank step start_ns duration_ns input_ns parts_ns"
    keys += " gpu_kernels gpu_busy_ns gpu_idle_ns"
    assert [tuple(row[key] for key in keys.split()) for row in of_type(rows, "step")] == steps

    gaps = [step["before"] or {} for loop in report["loops"] for step in loop["steps"]]
    assert [
        (row["before_ns"], row["before_input_ns"] or 0, row["before_parts_ns"])
        for row in of_type(rows, "step")
    ] == [(gap.get("ns", 0), gap.get("input_ns") or 0, gap.get("parts_ns", {})) for gap in gaps]

    def comparable(findings):
        keys = "cause lost_ns share evidence advice guessed thread resource function file line"
        return sorted(
            json.dumps([*(found[key] for key in keys.split()), bool(found["hang"])])
            for found in findings
        )

    reported = [finding | finding["where"] for finding in report["findings"]]
    assert comparable(of_type(rows, "finding")) == comparable(reported)
    if "captures" not in report:
        (whole,) = of_type(rows, "run")
        loop = report["loops"][0] if report["loops"] else {}
        assert whole["verdict"] == report["verdict"]
        assert all(whole[key] == loop.get(key) for key in ("lost_share", "coverage"))
        activities = loop.get("activities_ns", {})
        assert whole["activities_ns"] == {key: ns for key, ns in activities.items() if ns}
    for column, key in ("count", "kernels"), ("total_ns", "kernel_ns"):
        total = sum(device[key] for device in report["gpu"]["devices"])
        assert sum(row[column] for row in of_type(rows, "kernel")) == total


def report(*paths):
    return json.loads(run(STALLPLANE, "report", "--json", *paths).stdout)


def test_every_scenario_agrees_with_its_report():
    types = set()
    for path in sorted(SCENARIOS.rglob("*.txt")):
        rows = rows_of(path, binary=STALLPLANE)
        assert_agree(rows, report(path))
        types |= {(row["format"], row["type"]) for row in rows}
    assert types == {(1, "run"), (1, "step"), (1, "finding"), (1, "kernel")}


def test_many_captures_are_joined(tmp_path):
    paths = Job(slow_loader, ranks=3, on_gpu=True).write(tmp_path)
    rows = rows_of(*paths)
    assert_agree(rows, report(*paths))
    assert len({row["run_id"] for row in rows}) == 3
    blamed = {
        (row["rank"], row["straggler_host"], row["straggler_rank"])
        for row in of_type(rows, "finding")
        if row["cause"] == "straggler"
    }
    assert blamed == {(0, "host1", 1), (2, "host1", 1)}
    kernels = {(r["host"], r["job"], r["job_id"], r["rank"]) for r in of_type(rows, "kernel")}
    assert kernels == {(f"host{rank}", "train.py", "a1", rank) for rank in range(3)}
    picked = rows_of(*paths, "--steps=3:4")
    assert [row["step"] for row in of_type(picked, "step")] == [3, 4] * 3
    assert {row["count"] for row in of_type(picked, "kernel")} == {2}


def test_kernels_belong_to_the_step_that_launched_them():
    def kernels(*options):
        keys = "pid", "device", "count", "total_ns", "min_ns", "max_ns"
        rows = of_type(rows_of(KERNELS, *options), "kernel")
        return [tuple(row[key] // (MS if "ns" in key else 1) for key in keys) for row in rows]

    assert kernels() == [(7, 0, 5, 41, 2, 18), (9, 1, 1, 30, 30, 30)]
    assert kernels("--steps=1:1") == [(7, 0, 3, 36, 8, 18)]
    assert kernels("--steps=2:") == [(7, 0, 1, 3, 3, 3)]


def test_rows_have_wall_clock_times_and_a_stable_run_id(tmp_path):
    (path,) = Job(ranks=1).write(tmp_path)
    rows = rows_of(path)
    assert rows[0]["time"] == "2023-11-14T22:13:20.000000000Z"
    assert [(row["time"], row["in_verdict"]) for row in of_type(rows, "step")[:2]] == [
        ("2023-11-14T22:13:20.100000000Z", False),
        ("2023-11-14T22:13:20.122000000Z", True),
    ]
    # Databases hold these ids, so no release may change them.
    assert {row["run_id"] for row in rows} == {"4b99aa8c0033a273"}
    unfinished = tmp_path / "unfinished.txt"
    unfinished.write_text("".join(path.read_text().splitlines(True)[:40]))
    (first, *_) = rows_of(unfinished)
    assert (first["run_id"], first["complete"]) == (rows[0]["run_id"], False)


def test_unmeasured_is_null(tmp_path):
    path = write_loop(tmp_path / "loop.txt", [{"compute": 20}] * 3, sees_threads=False)
    whole, *_, step = rows_of(path)
    assert whole["lost_events"] is None
    unmeasured = "time job_id rank world_size before_input_ns input_ns collective_wait_ns"
    unmeasured += " gpu_kernels gpu_kernel_ns gpu_busy_ns gpu_idle_ns resident_bytes"
    assert [key for key, value in step.items() if value is None] == unmeasured.split()
    assert step["parts_ns"] == {"unknown": 20 * MS}


def test_rows_have_the_start_up_and_the_time_between_steps(tmp_path):
    steps = [{"forward": 10, "backward": 20, "then network": 30}] * 5
    rows = rows_of(write_loop(tmp_path / "loop.txt", steps, startup={"import": 990}))
    assert (rows[0]["verdict"], rows[0]["lost_share"]) == ("slow", 0.5)
    assert rows[0]["startup_ns"] == 1000 * MS
    assert rows[0]["activities_ns"] == {"forward": 40 * MS, "backward": 80 * MS, "input": 120 * MS}
    keys = "duration_ns", "before_ns", "before_input_ns", "before_parts_ns"
    assert [rows[-1][key] for key in keys] == [30 * MS, 30 * MS, 30 * MS, {"network": 30 * MS}]
    (finding,) = of_type(rows, "finding")
    keys = "resource", "function", "line", "guessed"
    assert [finding[key] for key in keys] == ["127.0.0.1:40001", "fetch_object", 11, False]


def test_rows_can_be_compressed_never_overwrite_a_capture_and_skip_a_broken_one(tmp_path):
    paths = Job().write(tmp_path)
    packed = export(paths[0], "rows", tmp_path / "rows.gz").read_bytes()
    assert list(map(json.loads, gzip.decompress(packed).splitlines())) == rows_of(paths[0])

    before = paths[1].read_bytes()
    refused = run(SANITIZED, "export", *paths, "--format=rows", "-o", paths[1], status=1)
    assert "is the capture itself" in refused.stderr and paths[1].read_bytes() == before

    broken = tmp_path / "broken"
    broken.write_text("not a capture")
    done = run(SANITIZED, "export", broken, *paths, "--format=rows", "-o-")
    assert "left out" in done.stderr
    assert list(map(json.loads, done.stdout.splitlines())) == rows_of(*paths)


@pytest.mark.parametrize("count", [1, 2])
def test_steps_that_are_not_there_leave_no_file(tmp_path, count):
    paths, output = Job().write(tmp_path)[:count], tmp_path / "rows"
    done = run(SANITIZED, "export", *paths, "--format=rows", "--steps=99:", "-o", output, status=1)
    assert "there are 1 to 12" in done.stderr and not output.exists()
