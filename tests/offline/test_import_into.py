"""`import --into` with small profiles and text captures. tests/live has real profiles."""

import pytest

from harness import MS, SANITIZED, report_of, run
from profiles import EPOCH_US, joined, plane, span, timed_records, torch_trace, training, xspace

# The profiles' time 0 is the recordings' 1 s.
START = f"start level=normal pid=7 realtime_ns={EPOCH_US * 1000 - 10**9} host="


def recording(tmp_path, *lines, host="h", start=START):
    path = tmp_path / f"logs/plugins/profile/2020_01_01_00_00_00/{host}.stallplane"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        "# stallplane capture 1",
        f"0 {start}{host}",
        "1 thread tid=7 pid=7 name=python",
        *lines,
    ]
    path.write_text("\n".join([*lines, "9s stop job_ended=1\n"]))
    return tmp_path / "logs"


def own_steps(count, gpu_steps=0):
    """Returns steps like training()'s, from 20 ms before the profiles' 0, with 4 ms kernels."""
    lines = ["1 gpu_status pid=7 state=tracing"] * bool(gpu_steps)
    for index in range(count):
        now = 980 + 10 * index
        lines.append(f"{now}ms mark tid=7 pid=7 source=api kind=step_begin value={index}")
        if index < gpu_steps:
            lines.append(f"{now + 3}ms gpu_call tid=7 pid=7 correlation={900 + index}")
            lines.append(f"{now + 8}ms gpu_op pid=7 correlation={900 + index} duration_ns=4ms")
    return [*lines, f"{980 + 10 * count}ms mark tid=7 pid=7 source=api kind=step_end"]


def kernel_ms(merged):
    (loop,) = merged.report["loops"]
    return [step["gpu"] and step["gpu"]["kernel_ns"] / MS for step in loop["steps"]]


def test_what_the_recording_has_is_not_counted_again(tmp_path):
    logs = recording(tmp_path, *own_steps(6, gpu_steps=6), "2s gpu_status pid=7 state=finished")
    (original,) = logs.rglob("*.stallplane")
    before = original.read_bytes(), report_of(original)
    merged = joined(
        logs, torch_trace(tmp_path / "trace.json", training([20, 21]), host_name="H.example")
    )

    assert merged.report["loops"][0]["source"] == "api" and kernel_ms(merged) == [4] * 6
    assert merged.report["gpu"] == before[1]["gpu"]
    assert [op["start_ns"] for op in timed_records(merged, "host_op", name="aten::mm")] == [
        1003 * MS,
        1013 * MS,
    ]
    assert original.read_bytes() == before[0] and report_of(logs) == merged.report
    assert sorted(path.name for path in merged.logdir.iterdir()) == ["h.stallplane", "h.xplane.pb"]


@pytest.mark.parametrize(
    ("gpu_steps", "status", "expected"),
    [
        (2, "999ms gpu_status pid=7 state=cut_short detail=taken", [4, None, None, 5, 5, None]),
        (2, "8s gpu_status pid=7 state=cut_short detail=taken", [4, None, None, 5, 5, None]),
        (2, "8s gpu_status pid=7 state=finished", [4, None, None, 5, 5, None]),
        (0, "8s gpu_status pid=7 state=unavailable detail=taken", [None, None, None, 5, 5, None]),
        (0, "1 gpu_status pid=0 state=unavailable detail=taken", [None, None, None, 5, 5, None]),
    ],
)
def test_imported_kernels_fill_the_time_in_which_the_other_profiler_held_cupti(
    tmp_path, gpu_steps, status, expected
):
    logs = recording(tmp_path, *own_steps(6, gpu_steps), status)
    merged = joined(logs, torch_trace(tmp_path / "trace.json", training([20, 21], 10_000)))

    assert kernel_ms(merged) == expected
    assert merged.report["gpu"]["devices"][0]["kernels"] == gpu_steps + 2
    assert any("comes from torch.profiler" in warning for warning in merged.report["warnings"])


def test_imported_steps_are_used_if_the_recording_has_none_and_cycles_can_be_added(tmp_path):
    logs = recording(tmp_path, "8s cycle tid=7 running_ns=8s")
    first = torch_trace(tmp_path / "first.json", [*training([2, 3]), 42])
    joined(logs, first)
    late = span("cpu_op", "aten::late", 60_000_000, 1)
    merged = joined(
        logs, torch_trace(tmp_path / "second.json", [*training([8], 500_000), 42, late])
    )

    assert [(step["number"], step["start_ns"]) for step in merged.steps] == [
        (2, 1000 * MS),
        (3, 1010 * MS),
        (8, 1500 * MS),
    ]
    assert merged.report["lost"]["import_unusable"] == 2
    assert any(
        "outside the recording, and were left out: 1." in w for w in merged.report["warnings"]
    )
    assert (
        "already has a profile" in run(SANITIZED, "import", first, "--into", logs, status=1).stderr
    )


def test_the_clocks_are_paired_near_the_profile(tmp_path):
    """The wall clock was set back by 40 ms after the start, and one of its readings was late."""
    ticks = [
        f"{s}s tick realtime_ns={EPOCH_US * 1000 + (s - 1) * 10**9 + (7 if s == 5 else -40) * MS}"
        for s in range(1, 9)
    ]
    merged = joined(
        recording(tmp_path, *ticks), torch_trace(tmp_path / "t.json", training([1], 4_000_000))
    )

    assert merged.steps[0]["start_ns"] == 5040 * MS


@pytest.mark.parametrize("jump_s", [-3600, 3600])
@pytest.mark.parametrize("begins_s", [1, 7])
def test_a_profile_is_placed_on_either_side_of_a_jump_of_the_wall_clock(tmp_path, jump_s, begins_s):
    def wall_us(s):
        return (s - 1 + jump_s * (s > 2)) * 10**6

    ticks = [f"{s}s tick realtime_ns={(EPOCH_US + wall_us(s)) * 1000}" for s in range(1, 9)]
    profile = torch_trace(tmp_path / "t.json", training([1], wall_us(begins_s)))
    assert joined(recording(tmp_path, *ticks), profile).steps[0]["start_ns"] == begins_s * 10**9


def test_threads_without_ids_are_found_by_when_they_ran(tmp_path):
    """Thread 10 always runs, so it matches any line. 8 and 9 take turns. 30 is in another job."""
    lines = [f"1 thread tid={tid} pid=7 name=python" for tid in (8, 9, 10)]
    lines += ["1 thread tid=30 pid=30", "8s cycle tid=10 running_ns=8s"]
    for ms in range(1000, 1100, 10):
        lines += [
            f"{ms + end}ms cycle tid={tid} running_ns=2ms"
            for tid, end in ((7, 2), (8, 5), (30, 8), (9, 8))
        ]

    def line(line_id, name, offset_ms):
        return (
            line_id,
            name,
            [(name[:6] + ":Op", (ms + offset_ms) * 1000, 100, {}) for ms in range(0, 100, 10)],
        )

    host = [
        line(2**62, "python", 1),
        line(-5, "second/-5", 7),
        line(2**40, "first_/1", 4),
        line(-6, "absent/-6", 9),
        line(-7, "spinny/-7", 9),
    ]
    host[3][2][:] = [("absent:Op", 7_500_000, 100, {})]
    merged = joined(
        recording(tmp_path, *lines), xspace(tmp_path / "h.pb", plane("/host:CPU", host))
    )
    tids = {op["name"][:6]: (int(op["pid"]), int(op["tid"])) for op in merged.records("host_op")}

    assert tids.pop("absent")[1] > 2**22
    assert tids == {"python": (7, 7), "first_": (7, 8), "second": (7, 9), "spinny": (7, 10)}


def test_a_container_is_found_by_its_inner_pid_and_each_host_gets_its_file(tmp_path):
    recording(tmp_path, "2 process pid=7 inner_pid=1", host="a")
    recording(tmp_path, host="b")
    logs = recording(tmp_path, host="c")
    merged = joined(
        logs,
        torch_trace(tmp_path / "1.json", training([1], pid=1), host_name="0a1b2c"),
        torch_trace(tmp_path / "2.json", training([2]), host_name="c"),
    )

    assert len(list(merged.logdir.glob("*.stallplane"))) == 3
    assert sorted(
        (loop["host"], loop["pid"], loop["steps"][0]["number"]) for loop in merged.report["loops"]
    ) == [("a", 7, 1), ("c", 7, 2)]


@pytest.mark.parametrize(
    ("events", "host", "start", "complaint"),
    [
        (training([1], -3_010_000), "h", START, "it ends 2.0 s before the recording begins"),
        (training([1], -EPOCH_US // 10), "h", START, "before the recording begins"),
        (training([1], 11_000_000), "h", START, "it begins 3.0 s after the recording ends"),
        (training([1], 5 - EPOCH_US), "h", START, "time of day"),
        (training([1]), "other", START, "from the host other, but the recording is from h"),
        (training([1], pid=8), "h", START, "process 8, which the recording does not have"),
        (training([1]), "h", "start host=", "no reading of the wall clock"),
        (training([1]), "h", "start imported_from=x host=", "itself an import"),
    ],
    ids=range(8),
)
def test_a_profile_of_something_else_is_refused(tmp_path, events, host, start, complaint):
    logs = recording(tmp_path, start=start)
    path = torch_trace(tmp_path / "trace.json", events, host_name=host)

    assert complaint in run(SANITIZED, "import", path, "--into", logs, status=1).stderr
    assert len(list(logs.glob("plugins/profile/*"))) == 1
