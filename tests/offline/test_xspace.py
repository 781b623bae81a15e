"""Opens captures with known contents in the real XProf. Needs no privilege."""

import collections

import pytest

from harness import MS, ROOT, SANITIZED, ask_xprof, report_of, run

HEADER = "# stallplane capture 1\n0 start level=normal host=h\n"


def export(directory, text, *options):
    capture, xspace = directory / "capture.txt", directory / "out.xplane.pb"
    capture.write_text(HEADER + text)
    done = run(SANITIZED, "export", capture, "--format", "xspace", "-o", xspace, *options)
    return capture, xspace, done.stderr


def steps(count, numbers=None, slow=None, gpu=False, marks_fetch=True):
    """Returns steps that wait 3 ms for input and compute for 7 ms. The slow one waits 103 ms."""
    lines, now = ["1 gpu_status pid=7"] * gpu, 10
    for index in range(count):
        ready = now + (103 if index == slow else 3)
        mark = "mark tid=7 pid=7 source=api kind="
        begin = f"{mark}step_begin value={numbers[index] if numbers else index + 1}"
        fetch = [
            f"{now}ms {mark}input_begin",
            f"{ready}ms cycle tid=7 blocked_ns={ready - now}ms syscall=read",
            f"{ready}ms {mark}input_end",
        ]
        if marks_fetch:
            lines += [f"{now}ms {begin}", *fetch]
        else:
            lines += [*fetch, f"{ready}ms {begin}", f"{ready + 7}ms {mark}step_end"]
        lines.append(f"{ready + 7}ms cycle tid=7 running_ns=7ms")
        if gpu:
            lines += [
                f"{ready + 1}ms gpu_call tid=7 pid=7 correlation={index + 1}",
                f"{ready + 6}ms gpu_op pid=7 correlation={index + 1} duration_ns=5ms name=gemm",
            ]
        now = ready + 7
    return "\n".join(
        [*lines, f"{now}ms mark tid=7 pid=7 kind=step_end", f"{now}ms stop job_ended=1\n"]
    )


def breakdowns(overview, compute):
    keys = ("stepTimeMs", "infeedTimeMs", compute)
    return collections.Counter(
        tuple(round(step[key], 3) for key in keys) for step in overview["steps"]
    )


@pytest.mark.parametrize("marks_fetch", [True, False], ids=["fetch in the mark", "fetch before it"])
@pytest.mark.parametrize(
    ("gpu", "compute", "ms"), [(False, "hostComputeTimeMs", 7), (True, "deviceComputeTimeMs", 5)]
)
def test_over_budget_every_step_stays_and_the_slowest_keeps_its_detail(
    tmp_path, gpu, compute, ms, marks_fetch
):
    text = steps(2000, slow=300, gpu=gpu, marks_fetch=marks_fetch)
    _, xspace, stderr = export(tmp_path, text, "--max-events", 2000)
    xprof = ask_xprof(xspace, "overview", "timeline")
    assert breakdowns(xprof["overview"], compute) == {(10, 3, ms): 1997, (110, 103, ms): 1}
    waits = [event["dur"] for event in xprof["timeline"] if event["name"] == "blocked in read"]
    assert 50 < len(waits) < 1000 and max(waits) == 103_000
    assert "small enough to open" in stderr
    assert any("small enough to open" in warning for warning in xprof["overview"]["warnings"])


@pytest.mark.parametrize(
    "numbers", [[0, 1, 2, 3] * 2, list(range(-4, 4)), [2**40 + n for n in range(8)]]
)
def test_any_step_numbers_stay_distinct_steps(tmp_path, numbers):
    capture, xspace, _ = export(tmp_path, steps(8, numbers))
    assert [step["number"] for step in report_of(capture)["loops"][0]["steps"]] == numbers
    assert breakdowns(ask_xprof(xspace, "overview")["overview"], "hostComputeTimeMs") == {
        (10, 3, 7): 6
    }


def test_gpu_work_outside_the_steps_does_not_empty_the_step_pages(tmp_path):
    _, xspace, _ = export(tmp_path, steps(8) + "5ms gpu_op pid=7 duration_ns=1ms name=warm_up\n")
    xprof = ask_xprof(xspace, "overview", "timeline")
    assert len(xprof["overview"]["steps"]) == 6
    assert any(event["name"] == "warm_up" for event in xprof["timeline"])


def test_steps_with_no_thread_data_are_shown(tmp_path):
    marks = "".join(line for line in steps(8).splitlines(keepends=True) if " cycle " not in line)
    _, xspace, _ = export(tmp_path, marks)
    assert breakdowns(ask_xprof(xspace, "overview")["overview"], "hostComputeTimeMs") == {
        (10, 3, 0): 6
    }


def test_with_no_steps_the_overview_says_why(tmp_path):
    _, xspace, _ = export(tmp_path, "5ms loss counter=ring_full count=3\n9ms stop\n")
    warnings = " ".join(ask_xprof(xspace, "overview")["overview"]["warnings"])
    assert "No steps were found" in warnings and "3 events lost (ring_full 3)" in warnings


def test_a_wait_reported_while_open_is_one_event(tmp_path):
    text = (ROOT / "tests/scenarios/thread_time.txt").read_text().split('title="job"')[1]
    _, xspace, _ = export(tmp_path, text)
    events = ask_xprof(xspace, "timeline")["timeline"]
    assert [(e["ts"], e["dur"]) for e in events if e["name"] == "blocked in read"] == [
        (12_000, 20_000)
    ]


def test_events_on_a_row_nest_or_are_apart(tmp_path):
    ops = "".join(f"{10 + 2 * n}ms gpu_op pid=7 duration_ns=5ms name=k\n" for n in range(9))
    _, xspace, _ = export(tmp_path, ops)
    lanes = collections.defaultdict(list)
    for event in ask_xprof(xspace, "timeline")["timeline"]:
        lanes[event["pid"], event["tid"]].append(event["ts"])
    assert sum(map(len, lanes.values())) == 9
    for starts in map(sorted, lanes.values()):
        assert all(
            later - earlier >= 5 * MS / 1000
            for earlier, later in zip(starts, starts[1:], strict=False)
        )


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("train_x", "train_x"),
        ("IteratorGetNext", "IteratorGetNext"),
        (r"<b>\x22\x5c\x0a\x1b[2J", '<b>"\\\n\x1b[2J'),
        (r"caf\xc3\xa9 \xe2\x82", "caf\u00e9 \\xe2\\x82"),
    ],
)
def test_names_from_the_job_reach_xprof_unchanged(tmp_path, written, shown):
    text = steps(8).replace("syscall=read", f'syscall=read resource="{written}"') + (
        f'1 thread tid=7 pid=7 name="{written}"\n'
        f'24ms mark tid=7 pid=7 kind=push name="{written}"\n29ms mark tid=7 pid=7 kind=pop\n'
        f'2 notice text="{written}"\n'
    )
    capture, xspace, _ = export(tmp_path, text)
    report = report_of(capture)
    assert report["threads"][0]["name"] == report["loops"][0]["waits"][0]["resource"] == shown
    assert all(line.isprintable() for line in run(SANITIZED, "report", capture).stdout.split("\n"))
    xprof = ask_xprof(xspace, "overview", "timeline")
    assert breakdowns(xprof["overview"], "hostComputeTimeMs") == {(10, 3, 7): 6}
    assert any(event["name"] == shown for event in xprof["timeline"])
