"""Opens the exports with Perfetto's engine and pprof, and checks that all outputs agree."""

import collections
import gzip
import json
import os
import pty
import re

import pytest

from browser import open_page, step_times_ns
from consumers import export, folded, perfetto, pprof, pprof_samples
from harness import MS, ROOT, SANITIZED, STALLPLANE, ask_xprof, length, report_of, run
from loop_captures import write_loop
from rank_captures import Job, Work

SCENARIOS = ROOT / "tests/scenarios"
TRACES = ROOT.parent / "shared/gpu-traces"
STEPS = [{"network": 3 * step, "compute": 20, "cpu_contention": 2} for step in range(1, 9)]


@pytest.fixture
def loop(tmp_path):
    return write_loop(tmp_path / "loop.txt", STEPS)


def capture(tmp_path, text):
    path = tmp_path / "capture.txt"
    path.write_text(f'# stallplane capture 1\n0 start level=normal host="h" title="job"\n{text}')
    return path


def assert_folded_adds_up(path):
    """Checks that the folded stacks sum exactly to each category of each step and of each gap."""
    loops = json.loads(run(STALLPLANE, "report", "--json", path).stdout)["loops"]
    wanted, found = collections.Counter(), collections.Counter()
    for index, one in enumerate(loops, 1):
        for step in one["steps"]:
            for part, ns in step["parts_ns"].items():
                wanted[index, f"[step {step['number']}]", part] += ns
            for part, ns in (step["before"] or {}).get("parts_ns", {}).items():
                wanted[index, f"[before step {step['number']}]", part] += ns
    for frames, ns in folded(path):
        index, cause = (int(frames[1].split()[1]), frames[2]) if loops[1:] else (1, frames[1])
        if loops:
            found[index, frames[-1], cause] += ns
    assert found == +wanted, path


def test_stacks_add_up_to_the_steps_in_every_scenario():
    for path in sorted(SCENARIOS.rglob("*.txt")):
        assert_folded_adds_up(path)


def test_stacks_add_up_for_ranks(tmp_path):
    job = Job(lambda rank, step: Work({"loader": 60 * rank, "compute": 20}), per_host=2)
    (path,) = job.write(tmp_path)
    assert_folded_adds_up(path)
    samples = pprof_samples(export(path, "pprof", tmp_path / "out"), "waiting")
    waits = {(labels["rank"], labels["cause"]) for labels, _, ns in samples if ns == 60 * MS}
    assert waits == {("0", "straggler"), ("1", "network")}


def test_folded_lines_have_the_state_cause_frames_resource_and_step(loop):
    stack = "main (train.py:50);{} (data.py:11)".format
    assert run(SANITIZED, "export", loop, "--format=folded", "--steps=2:2", "-o-").stdout == (
        f"waiting;network;{stack('fetch_object')};[127.0.0.1:40001];[step 2] 6000000\n"
        f"running;compute;{stack('train_step')};[step 2] 20000000\n"
        "waiting;cpu_contention;[no stack];[backup];[step 2] 2000000\n"
    )
    saving = folded(SCENARIOS / "causes/checkpoint.txt")
    assert [ns for frames, ns in saving if frames[-1] == "[before step 3]"] == [560 * MS]
    assert {frames[0] for frames, _ in saving if frames[1] == "checkpoint"} == {
        "running",
        "waiting",
    }


def test_native_frames_follow_pythons_without_the_interpreter(tmp_path):
    native = "_ZN2at4gemmEv (/lib/libtorch.so);_PyEval_EvalFrameDefault (python);main (python)"
    path = capture(
        tmp_path,
        "1ms mark tid=7 pid=7 kind=step_begin value=1\n9ms mark tid=7 pid=7 kind=step_end\n"
        f'5ms stack tid=7 python="forward (<lib>/torch/nn.py:5);..." native="{native}"\n'
        "9ms cycle tid=7 running_ns=8ms\n1s stop job_ended=1\n",
    )
    frames = ["...", "forward (torch/nn.py:5)", "at::gemm (/lib/libtorch.so)"]
    assert folded(path) == [(["running", "compute", *frames, "[step 1]"], 8 * MS)]


def test_pprof_reads_stacks_values_and_labels(loop, tmp_path):
    path = export(loop, "pprof", tmp_path / "out", "--steps=3:4")
    labels = {"cause": "network", "state": "waiting", "thread": "python 101"}
    assert [sample for sample in pprof_samples(path, "waiting") if sample[0]["step"] == "4"] == [
        ({**labels, "step": "4", "resource": "127.0.0.1:40001"}, ["main", "fetch_object"], 12 * MS),
        (
            {**labels, "step": "4", "cause": "cpu_contention", "resource": "backup"},
            ["[cpu_contention, no stack]"],
            2 * MS,
        ),
    ]
    running = [(s[0]["step"], s[1][-1], s[2]) for s in pprof_samples(path, "running")]
    assert running == [("3", "train_step", 20 * MS), ("4", "train_step", 20 * MS)]
    top = pprof(path, "-top", "-lines", "-tagfocus=cause=network")
    assert "Type: wall" in top and f"of {65 * MS}ns total" in top
    assert re.search(rf"{21 * MS}ns .* fetch_object /ci/1/data.py:11", top)


def test_with_no_steps_every_thread_is_profiled(tmp_path):
    """One thread runs for longer than the window, one waits to the end, and one has only sums."""
    lines = [
        f'{s}s stack tid=7 python="{"parse" if s < 5 else "solve"} (/job/a.py:1)"\n'
        f"{s}s cycle tid=7 running_ns={s}s flags=1\n"
        f'{s}s cycle tid=8 blocked_ns={s}s flags=1 syscall="recvfrom" resource="10.0.0.9:443"\n'
        for s in range(1, 21)
    ]
    path = capture(
        tmp_path,
        "".join(lines)
        + '2s stack tid=8 trigger=asleep duration_ns=2s python="listen (/job/b.py:2)"\n'
        '20s thread tid=9 pid=7 name="pool" running_ns=3s blocked_ns=17s\n20s stop\n',
    )
    assert sorted((frames, ns / MS) for frames, ns in folded(path)) == [
        (["running", "pool", "unknown", "[no stack]", "[thread 9]"], 3000),
        (["running", "thread", "compute", "parse (a.py:1)", "[thread 7]"], 4500),
        (["running", "thread", "compute", "solve (a.py:1)", "[thread 7]"], 15500),
        (["waiting", "pool", "unknown", "[no stack]", "[thread 9]"], 17000),
        (
            ["waiting", "thread", "network", "listen (b.py:2)", "[10.0.0.9:443]", "[thread 8]"],
            20000,
        ),
    ]
    samples = pprof_samples(export(path, "pprof", tmp_path / "out"))
    assert sum(ns for _, _, ns in samples) == 60_000 * MS


def test_an_imports_operators_are_its_stacks(tmp_path):
    """The outermost range outlasts the step. A second thread computes during the first's range."""
    ops = (
        '0 start imported_from="torch.profiler" no_probes_reason="imported"\n'
        '9s host_op tid=7 pid=7 duration_ns=9s name="epoch" is_annotation=1\n'
        '200ms host_op tid=7 pid=7 duration_ns=100ms name="ProfilerStep#1" is_annotation=1\n'
        '130ms host_op tid=7 pid=7 duration_ns=20ms name="aten::mm"\n'
        '140ms host_op tid=7 pid=7 duration_ns=40ms name="aten::linear"\n'
        '190ms host_op tid=8 pid=7 duration_ns=50ms name="MmBackward"\n9s stop job_ended=1\n'
    )
    path = tmp_path / "import.txt"
    path.write_text(f"# stallplane capture 1\n{ops}")
    assert sum(ns for frames, ns in folded(path) if "aten::linear" in frames) == 40 * MS
    assert sum(ns for _, ns in folded(path)) == 9050 * MS
    marks = "100ms mark {0}step_begin value=1\n200ms mark {0}step_end\n"
    path.write_text(path.read_text() + marks.format("tid=7 pid=7 source=imported kind="))
    assert {";".join(frames[:-1]): ns / MS for frames, ns in folded(path)} == {
        "running;compute;epoch;ProfilerStep;aten::linear": 20,
        "running;compute;epoch;ProfilerStep;aten::linear;aten::mm": 20,
        "running;compute;MmBackward": 50,
        "unseen;unknown;epoch;ProfilerStep": 10,
    }


ARROWS = "flow join slice a on a.id = slice_out join slice b on b.id = slice_in"
ON_THREADS = "slice s join thread_track k on k.id = track_id join thread t using (utid)"


def test_perfetto_reads_states_stacks_causes_and_wake_ups(tmp_path):
    text = (
        (SCENARIOS / "causes/network.txt")
        .read_text()
        .replace("waker_tid=9", "waker_tid=9 runnable_ns=1ms")
    )
    (tmp_path / "in").write_text(text + "150ms memory pid=7 resident_bytes=4096\n")
    trace = perfetto().open(export(tmp_path / "in", "chrome", tmp_path / "trace.json.gz"))
    states = trace.query("s.name, dur", f"{ON_THREADS} where tid = 7 order by ts")
    assert states == [
        ("running", 10 * MS),
        ("blocked in poll", 70 * MS),
        ("waiting for a CPU", 1 * MS),
        ("running", 30 * MS),
    ]
    frames = "slice join args using (arg_set_id) where name like 'decode%' and key like '%stack%'"
    assert trace.query("key, string_value", f"{frames} order by key") == [
        ("args.python_stack[0]", "decode (data.py:12)"),
        ("args.python_stack[1]", "__getitem__ (data.py:31)"),
    ]
    assert ("network: fetch_object (data.py:22)",) in trace.query(
        "name", "slice where category = 'cause'"
    )
    assert trace.query("a.name, b.name, b.ts", ARROWS) == [("wakes", "waiting for a CPU", 169 * MS)]
    assert trace.query("ts, value", "counter") == [(150 * MS, 4096)]


def test_perfetto_reads_the_time_between_steps_and_what_grows(tmp_path):
    steps = [{"compute": 20, "scan()": 2 * n, "then network": 5} for n in range(1, 41)]
    path = write_loop(tmp_path / "in", steps)
    trace = perfetto().open(export(path, "chrome", tmp_path / "trace.json"))
    columns = "extract_arg(arg_set_id, 'args.before_step'), dur"
    columns += ", extract_arg(arg_set_id, 'args.network_part_ns')"
    gaps = trace.query(columns, "slice where category = 'between' order by ts")
    assert gaps == [(number, 5 * MS, 5 * MS) for number in range(2, 41)]
    assert trace.query("sum(dur)", "slice where category = 'input'") == [(39 * 5 * MS,)]
    grown_ns = sum(
        step["parts_ns"].get("growth", 0) for step in report_of(path)["loops"][0]["steps"]
    )
    assert trace.query("sum(dur)", "slice where name = 'growth'") == [(grown_ns,)]


def test_perfetto_reads_streams_and_launches(tmp_path):
    trace = perfetto().open(export(SCENARIOS / "gpu_join.txt", "chrome", tmp_path / "trace.json"))
    where = (
        f"{ON_THREADS} join process p using (upid) where category = 'gpu' group by p.name, t.name"
    )
    assert trace.query("p.name, t.name, count(*)", where) == [
        ("GPU 0", "Stream 1", 6),
        ("GPU 0", "Stream 2", 1),
        ("GPU 1", "Stream 1", 1),
    ]
    launches = trace.query("a.ts / 1000000, b.ts / 1000000", f"{ARROWS} order by b.ts")
    assert launches == [(21, 22), (28, 30), (28, 34), (40, 40), (70, 72), (74, 76), (71, 4997)]


def test_a_trace_over_its_budget_or_of_a_range_keeps_its_steps(tmp_path):
    path, trace = write_loop(tmp_path / "in", STEPS * 40), tmp_path / "trace.json"
    stderr = run(
        SANITIZED, "export", path, "--format=chrome", "-o", trace, "--max-events=500"
    ).stderr
    assert json.loads(trace.read_text())["otherData"]["omission"] in stderr
    counts = dict(perfetto().open(trace).query("category, count(*)", "slice group by category"))
    assert counts["step"] == 320 and 30 < counts["state"] < 500
    events = json.loads(export(path, "chrome", trace, "--steps=5:6").read_text())["traceEvents"]
    assert [e["name"] for e in events if e.get("cat") == "step"] == ["step 5", "step 6"]
    assert 6 <= sum(e.get("cat") == "state" for e in events) <= 8


def test_the_file_name_decides_compression(loop, tmp_path):
    for form in "chrome", "folded":
        piped = run(SANITIZED, "export", loop, "--format", form, "-o", "-").stdout
        assert export(loop, form, tmp_path / "plain").read_text() == piped
        assert gzip.decompress(export(loop, form, tmp_path / "a.gz").read_bytes()).decode() == piped
    command = SANITIZED, "export", loop, "--format", "pprof", "-o"
    assert (
        run(*command, "-", text=False).stdout == export(loop, "pprof", tmp_path / "p").read_bytes()
    )
    assert "No space left" in run(*command, "/dev/full", status=1).stderr
    screen, terminal = pty.openpty()
    assert "this is a terminal" in run(*command, os.ttyname(terminal), status=1).stderr
    os.close(screen), os.close(terminal)


def test_text_json_html_xprof_and_perfetto_agree_on_each_steps_time(tmp_path):
    path = write_loop(tmp_path / "in", STEPS, jitter=0.2)
    times = {step["number"]: length(step) for step in report_of(path)["loops"][0]["steps"]}
    assert len(set(times.values())) == len(STEPS)

    for number, ns in times.items():  # the text gives a mean, to two figures
        text = run(STALLPLANE, "report", path, f"--steps={number}:{number}").stdout
        assert re.search(r"mean (\d+) ms", text)[1] == f"{ns / MS:.0f}"
    run(STALLPLANE, "report", path, "--html", tmp_path / "page.html")
    with open_page(tmp_path / "page.html") as page:
        assert step_times_ns(page) == times
    xprof = ask_xprof(export(path, "xspace", tmp_path / "a.xplane.pb"), "overview", "timeline")
    markers = [e for e in xprof["timeline"] if e["row"] == "Steps" and e["name"].startswith("step")]
    assert {int(e["name"].split()[1]): round(e["dur"] * 1000) for e in markers} == times
    graph = [step["stepTimeMs"] * MS for step in xprof["overview"]["steps"]]
    assert graph == pytest.approx(list(times.values())[1:-1], abs=100)  # XProf drops both ends
    trace = perfetto().open(export(path, "chrome", tmp_path / "trace.json.gz"))
    steps = trace.query(
        "extract_arg(arg_set_id, 'args.step'), dur", "slice where category = 'step'"
    )
    assert dict(steps) == times


def test_names_from_the_job_are_escaped_in_every_export(tmp_path):
    written = r"<b>&\x22'\x5c\x0a\x0d\x1b[2J\xc2\x9b caf\xc3\xa9\xff;x 1"
    in_json = "<b>&\"'\\\n\r\x1b[2J\x9b caf\u00e9\\xff;x 1"
    shown = "<b>&\"'\\\\x0a\\x0d\\x1b[2J\\xc2\\x9b caf\u00e9\\xff;x 1"
    # Semicolons separate a stack's frames, so the collector leaves none in a function's name.
    function, function_in_json, function_shown = (
        "f" + t.replace(";", ":") for t in (written, in_json, shown)
    )
    more = (
        f'20ms mark tid=101 pid=101 kind=push name="span {written}\\x5c"\n'
        "21ms mark tid=101 pid=101 kind=pop\n"
        f"1 gpu_status pid=101\n15ms gpu_call tid=101 pid=101 correlation=1\n"
        f'16ms gpu_op pid=101 correlation=1 duration_ns=1ms name="kernel {written}"'
    )
    before = write_loop(tmp_path / "before", [{"compute": 20}] * 8, more=more)
    path = write_loop(tmp_path / "in\n\x1b[2J", [{"storage": 40, "compute": 20}] * 8, more=more)
    text = path.read_text().replace("read_shard", function).replace('"python"', f'"{written}"')
    path.write_text(
        re.sub(r"/tmp/job[^\"]*", lambda _: f"/{written}", text).replace(
            '"train.py"', f'"{written}"'
        )
    )

    for command in ["report", path], ["diff", before, path]:
        lines = run(SANITIZED, *command).stdout.split("\n")
        assert all(line.isprintable() for line in lines)
        assert f"/{shown}" in " ".join(" ".join(lines).split())
    report = report_of(path)
    assert report["threads"][0]["name"] == in_json
    assert report["gpu"]["devices"][0]["top_kernels"][0]["name"] == f"kernel {in_json}"
    diff = json.loads(run(SANITIZED, "diff", before, path, "--json").stdout)
    assert diff["resources"][0]["after_name"] == f"/{in_json}" and diff["after"]["run"] == str(path)
    assert diff["functions"][0]["after_name"] == f"{function_in_json} (data.py)"

    lines = folded(path)
    assert all("".join(frames).isprintable() for frames, _ in lines)
    assert lines[-2][0][-3:] == [
        f"{function_shown} (data.py:11)",
        f"[/{shown}]".replace(";", "\\x3b"),
        "[step 8]",
    ]
    labels, stack, _ = pprof_samples(export(path, "pprof", tmp_path / "out"), "waiting")[-1]
    assert (labels["thread"], labels["resource"], stack[-1]) == (
        f"{shown} 101",
        f"/{shown}",
        function_shown,
    )
    trace = export(path, "chrome", tmp_path / "trace.json")
    names = {f"span {in_json}\\", f"kernel {in_json}", f"{function_in_json} (data.py:11)"}
    assert names <= {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}
    assert all(line.isprintable() for line in trace.read_text().split("\n"))

    def seen(column, source):
        return {text for (text,) in perfetto().query(column, source)}

    perfetto().open(trace)
    assert names <= seen("name", "slice")
    assert seen("name", "thread where tid = 101") == {f"{in_json} 101"}
    assert seen("string_value", "args where key = 'args.resource'") == {f"/{in_json}"}


@pytest.mark.thorough
@pytest.mark.skipif(not TRACES.exists(), reason="needs ../shared/gpu-traces")
@pytest.mark.parametrize("name", ["resnet50_workers0", "cuda_graphs_2rank_rank1"])
def test_exports_of_a_real_import_add_up(tmp_path, name):
    run(STALLPLANE, "import", TRACES / f"{name}.json.gz", "-o", tmp_path)
    assert_folded_adds_up(tmp_path)
    report = report_of(tmp_path)
    steps = report["loops"][0]["steps"]
    whole = sum(length(step) + (step["before"] or {"ns": 0})["ns"] for step in steps)
    samples = pprof_samples(export(tmp_path, "pprof", tmp_path / "out"))
    assert sum(ns for _, _, ns in samples) == whole
    assert sum(ns for _, stack, ns in samples if "no stack" in stack[0]) < whole / 10
    trace = perfetto().open(export(tmp_path, "chrome", tmp_path / "trace.json.gz"))
    ops = sum(d["kernels"] + d["copies"] + d["memsets"] for d in report["gpu"]["devices"])
    assert trace.query("count(*)", "slice where category = 'gpu'") == [(ops,)]
