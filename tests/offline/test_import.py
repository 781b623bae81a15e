"""Importing other profilers' files: real ones, and small ones whose contents are known."""

import gzip
import json
import random
import re
import resource
import subprocess

import pytest

from harness import MS, ROOT, SANITIZED, STALLPLANE, UNSANITIZED, ask_xprof, length, run
from profiles import (
    EPOCH_US,
    fetch,
    imported,
    kernel,
    launch,
    plane,
    span,
    timed_records,
    torch_trace,
    training,
    xspace,
)

TRACES = ROOT.parent / "shared/gpu-traces"
XPLANES = ROOT.parent / "shared/xplanes"
needs_traces = pytest.mark.skipif(not TRACES.exists(), reason=f"needs the real traces in {TRACES}")
needs_xplanes = pytest.mark.skipif(not XPLANES.exists(), reason=f"needs the files in {XPLANES}")
REAL_TRACES = [
    "cuda_graphs_2rank_rank1",
    "event_sync_tiny",
    "recsys_128rank_rank0",
    "recsys_128rank_rank1",
    "resnet50_workers0",
    "resnet50_workers4",
]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    return {
        name: imported(directory / name, TRACES / f"{name}.json.gz", binary=STALLPLANE)
        for name in REAL_TRACES
    }


def expected_of(name):
    return json.loads((TRACES / "expected.json").read_text())[f"{name}.json.gz"]["computed"]


@needs_traces
@pytest.mark.parametrize("name", REAL_TRACES)
def test_a_real_trace_gives_exactly_its_figures(real, name):
    expected, report = expected_of(name), real[name].report
    (device,) = report["gpu"]["devices"]

    assert [device["id"]] == expected["devices"]
    assert device["kernels"] == expected["kernel_count"]
    assert device["kernel_ns"] == expected["kernel_total_us"] * 1000
    assert device["busy_ns"] == expected["gpu_busy_us"] * 1000
    assert device["copy_bytes"] == expected["memcpy_bytes"]
    assert [
        (step["number"], step["start_ns"], length(step), step["input_ns"], step["gpu"]["kernel_ns"])
        for step in real[name].steps
    ] == [
        (
            step["step"],
            step["start_us"] * 1000,
            step["dur_us"] * 1000,
            step["dataloader_us"] and step["dataloader_us"] * 1000,
            step["launched_kernel_us"] * 1000,
        )
        for step in expected["steps"]
    ]
    assert report["loops"][0]["source"] == "imported"
    assert report["lost"]["total"] == 0
    assert {thread["running_ns"] for thread in report["threads"]} == {None}


@needs_traces
def test_resnet_is_input_bound_only_without_workers(real):
    assert real["resnet50_workers0"].report["findings"][0]["cause"] == "input"
    assert not [f for f in real["resnet50_workers4"].report["findings"] if "input" in f["cause"]]


@needs_traces
@pytest.mark.parametrize(
    ("name", "kernels", "verdict", "cause", "words"),
    [
        ("v100_ddp_gpu_bound.json.gz", 4350, "ok", None, "The job is GPU-bound."),
        ("h100_fsdp_offload.json.gz", 1721, "slow", "gpu_copy", "of pinned memory"),
        ("mi300x_ddp_8rank_rank0.json.gz", 2995, "slow", "communication", "no compute beside"),
        ("a100_compiled_graphs_16rank_rank0.json.gz", 6080, "slow", "gpu_queued", "in CUDA graphs"),
        ("h100_timesformer_preprocess.json.gz", 446, "slow", "launch_bound", "preprocess"),
        ("tf_gpu_multiworker.xplane.pb", 2 * 665, "unsure", None, "recovered from fetches"),
        ("mi300x_jax_conv.xplane.pb", 60 + 7 * 25, None, None, "No steps were found"),
    ],
)
def test_a_real_trace_gets_its_verdict(tmp_path, name, kernels, verdict, cause, words):
    report = imported(tmp_path, TRACES / name, binary=STALLPLANE).report
    assert sum(device["kernels"] for device in report["gpu"]["devices"]) == kernels
    assert report["verdict"] == verdict
    assert [finding["cause"] for finding in report["findings"]][:1] == [cause] * bool(cause)
    assert words in " ".join(run(STALLPLANE, "report", tmp_path).stdout.split())


@needs_traces
def test_operations_in_real_cuda_graphs_are_flagged(real):
    ops = real["cuda_graphs_2rank_rank1"].records("gpu_op", graph=1)
    assert len(ops) == expected_of("cuda_graphs_2rank_rank1")["graph_gpu_ops"]


@needs_traces
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "resnet50_workers0" else [pytest.mark.thorough])
        for name in REAL_TRACES
    ],
)
def test_xprof_opens_a_real_trace(real, name):
    expected, pages = expected_of(name), ask_xprof(real[name].xspace, "overview", "kernels", "ops")
    steps = pages["overview"]["steps"]

    assert len(steps) == expected["step_count"] - 2 * (expected["step_count"] >= 6)
    assert sum(row["occurrences"] for row in pages["kernels"]) == expected["kernel_count"]
    host = {row["operation"]: row for row in pages["ops"] if row["host_or_device"] == "Host"}
    assert any(operation.startswith("aten.") for operation in host)
    if name == "resnet50_workers0":
        assert host["aten.conv2d"]["occurrences"] == 53 * 6
        waited, whole = (sum(step[key] for step in steps) for key in ("infeedTimeMs", "stepTimeMs"))
        assert waited / whole == pytest.approx(0.34, abs=0.01)


@needs_xplanes
@pytest.mark.parametrize(
    ("name", "steps", "method", "has_input"),
    [
        ("tf2.19_cpu_steps", 6, "markers", True),
        ("tf2.19_cpu_no_markers", 6, "iterator events", True),
        ("jax0.10_cpu_steps", 6, "markers", False),
        ("reference_gpu", 10, "markers", True),
    ],
)
def test_a_real_xspace_gives_its_steps(tmp_path, name, steps, method, has_input):
    (loop,) = imported(tmp_path, XPLANES / f"{name}.xplane.pb").report["loops"]

    assert len(loop["steps"]) == steps and method in loop["method"]
    assert {bool(step["input_ns"]) for step in loop["steps"]} == {has_input}


@needs_xplanes
def test_xprof_shows_the_same_for_tensorflows_file_and_for_our_export_of_it(tmp_path):
    original = XPLANES / "tf2.19_cpu_steps.xplane.pb"
    theirs, ours = (
        ask_xprof(path, "overview", "ops")
        for path in (original, imported(tmp_path, original).xspace)
    )

    def counts(pages):
        return {
            row["operation"]: row["occurrences"] for row in pages["ops"] if row["type"] != "IDLE"
        }

    for key in "stepTimeMs", "infeedTimeMs":
        assert [step[key] for step in ours["overview"]["steps"]] == pytest.approx(
            [step[key] for step in theirs["overview"]["steps"]], abs=0.002
        )
    assert counts(ours) == counts(theirs)


def records_of(directory, content, name="trace.json"):
    directory.mkdir()
    (directory / name).write_bytes(content)
    return imported(directory / "logs", directory / name).lines


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


def test_the_encoding_and_layout_of_a_file_change_nothing(tmp_path):
    trace = {
        "deviceProperties": [{"id": 0, "name": "A100", "numSms": 108}],
        "distributedInfo": {"rank": 3, "world_size": 4},
        "baseTimeNanoseconds": 123,
        "traceEvents": training(range(3)),
    }
    text = json.dumps(trace, indent=1).encode()
    forms = {
        "byte-order mark": b"\xef\xbb\xbf" + text,
        "CRLF": text.replace(b"\n", b"\r\n"),
        "CR": b"\r" + text.replace(b"\n", b"\r") + b"\r",
        "compact": json.dumps(trace, separators=(",", ":")).encode(),
        "key order": json.dumps(reversed_keys(trace)).encode(),
        "event order": json.dumps({**trace, "traceEvents": trace["traceEvents"][::-1]}).encode(),
        "gzip, named as plain": gzip.compress(text),
        "gzip in members": b"".join(
            gzip.compress(text[i : i + 99]) for i in range(0, len(text), 99)
        ),
        "ids in quotes": re.sub(rb'("[pt]id": )(\d+)', rb'\1"\2"', text),
        "fractions": re.sub(rb'("(?:ts|dur)": \d+)', rb"\1.0", text),
        "exponents": re.sub(rb'("(?:ts|dur)": \d+)', rb"\g<1>00e-2", text),
        "Kineto's liberties": text.replace(
            b'"args": {',
            b'"args": {"a": [nan, -inf, NaN, Infinity, N/A,], "b": "C:\\users\x01\xff",',
        ),
    }
    plain = records_of(tmp_path / "plain", text)

    assert " rank pid=7 rank=3 world_size=4" in plain and 'name="A100"' in plain
    for index, (form, content) in enumerate(forms.items()):
        assert records_of(tmp_path / str(index), content) == plain, form


def test_random_names_and_times_in_any_order_are_imported_exactly(tmp_path):
    """The file spans many of the reader's buffers, and several runs of the external sort."""
    rng, base_ns, expected, events = random.Random(1), 1_790_857_026 * 10**9, [], []
    for index in range(34_000):
        name = "".join(rng.choices('ab "\\/é€😀', k=rng.choice([1, 7, 8, 31, 32, 33, 90]))) + str(
            index
        )
        start_ns, length_ns = rng.randrange(10**15), rng.randrange(10 ** rng.randrange(1, 15))
        times = (f"{ns // 1000}.{ns % 1000:03}" for ns in (start_ns, length_ns))
        events.append(
            '{{"ph":"X","cat":"user_annotation","pid":7,"tid":7,"ts":{},"dur":{},"name":{}}}'.format(
                *times, json.dumps(name, ensure_ascii=rng.random() < 0.5)
            )
        )
        expected.append((base_ns + start_ns, base_ns + start_ns + length_ns, name))
    text = f'{{"traceEvents":[{",".join(events)}],"baseTimeNanoseconds":{base_ns}}}'
    (tmp_path / "trace").write_bytes(gzip.compress(text.encode(), 1))

    found = timed_records(imported(tmp_path / "logs", tmp_path / "trace"), "host_op")
    for op in found:  # the text form writes awkward bytes as \xNN
        op["name"] = op["name"].encode().decode("unicode_escape").encode("latin-1").decode()
    assert sorted((op["start_ns"], op["end_ns"], op["name"]) for op in found) == sorted(expected)


def test_odd_bytes_in_names_reach_xprof_as_text(tmp_path):
    events = [*training(range(2), gpu=False), span("cpu_op", "train_ODD", 4_000, 10)]
    path = torch_trace(tmp_path / "trace.json", events)
    path.write_bytes(path.read_bytes().replace(b"ODD", b"\xff\t\\q\\ud800" + b"x" * 20_000))
    pages = ask_xprof(imported(tmp_path / "logs", path).xspace, "overview", "timeline")

    assert [
        (step["stepTimeMs"], step["infeedTimeMs"], step["hostComputeTimeMs"])
        for step in pages["overview"]["steps"]
    ] == [pytest.approx((10, 3, 7), abs=0.001)] * 2
    assert any(event["name"].startswith("train_\\xff\t\\q\ufffdxxx") for event in pages["timeline"])


def test_a_call_has_its_operator_and_its_python_lines(tmp_path):
    def frame(name, start_us, length_us, caller):
        return span("python_function", name, start_us, length_us, CallFrom=caller)

    old_stack = "/env/lib/python3.7/site-packages/torch/optim.py(5): step;a (1)/old.py(9): main"
    events = [
        frame("train.py(1): <module>", 0, 100, "x:0"),
        frame("nn.Module: Linear_0", 5, 90, "train.py:12"),
        frame("torch/nn/linear.py(120): forward", 6, 80, "train.py:12"),
        frame("<built-in function linear>", 7, 70, "torch/nn/linear.py:125"),
        span("cpu_op", "aten::linear", 10, 60),
        span("cpu_op", "aten::t", 11, 9),
        span("cpu_op", "aten::addmm", 20, 20),
        launch(20, 1),
        span("cuda_driver", "cuLaunchKernel", 50, 5, correlation=2),
        span("Operator", "aten::add_", 200, 50, **{"Call stack": old_stack}),
        launch(210, 3, "cudaStreamSynchronize"),
        launch(300, 4),
        launch(400, 5, "cudaMalloc"),
    ]
    recording = imported(tmp_path / "logs", torch_trace(tmp_path / "trace.json", events))
    stack = "forward (<lib>/torch/nn/linear.py:125);<module> (train.py:12)"

    assert [
        (c.get("kind", "launch"), c.get("operator_name"), c.get("python"))
        for c in recording.records("gpu_call")
    ] == [
        ("launch", "aten::addmm", stack),
        ("launch", "aten::linear", stack),
        ("wait", "aten::add_", "step (<lib>/torch/optim.py:5);main (a (1)/old.py:9)"),
        ("launch", None, None),
        ("allocate", None, None),
    ]


def test_copies_and_memory_are_imported_and_unusable_events_are_counted(tmp_path):
    def memory(device_type, **arguments):
        arguments |= {"Device Type": device_type, "Device Id": 1}
        return {"ph": "i", "name": "[memory]", "ts": EPOCH_US, "args": arguments}

    events = [
        span("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 0, 1, device=1, bytes=5),
        span("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 2, 1, device=1, bytes=2**40),
        span("gpu_memcpy", "Memcpy PtoP (Device -> Device)", 4, 1, pid=1, fromDevice=1, bytes=7),
        memory(1, **{"Total Reserved": 4096, "Total Allocated": 512}),
        memory(0, **{"Total Reserved": 0, "Total Allocated": 32}),
        {**kernel(0, 5, 1), "ts": 0},
        {**kernel(0, 5, 1), "ts": 1e300},
        kernel(0, -5, 1),
        {**span("cpu_op", "aten::mm", 0, 1), "dur": None},
        42,
        span("xpu_runtime", "zeCommandListAppend", 0, 1),
        {"ph": "B", "name": "unpaired"},
    ]
    recording = imported(tmp_path / "logs", torch_trace(tmp_path / "trace.json", events))

    assert [
        (op["kind"], op["device"], op["from_memory"], op["to_memory"], int(op["bytes"]))
        for op in recording.records("gpu_op")
    ] == [
        ("to_device", "1", "pageable", "device", 5),
        ("to_host", "1", "device", "pinned", 2**40),
        ("to_peer", "1", "device", "device", 7),
    ]
    (reading,) = recording.records("gpu_memory", source="framework", device=1)
    assert (reading["held_bytes"], reading["used_bytes"]) == ("4096", "512")
    assert recording.report["lost"] == {
        "import_unusable": 5,
        "import_unknown_kind": 2,
        "import_over_limit": 0,
        "total": 7,
    }


@pytest.mark.parametrize(
    ("program", "steps"),
    [
        # Each letter is 1 ms: a fetch, a forward pass, a backward pass, an optimiser or nothing.
        ("FmmBo FmmBo F", [(0, 6, 1), (6, 12, 1)]),
        ("FmmBo FmmBo", [(0, 6, 1), (6, 11, 1)]),
        ("F F mmmmBo F F mmmmBo", [(0, 11, 2), (11, 21, 2)]),  # two loaders, zipped
        ("FmmBmmBoFmmBmmBo", [(0, 8, 1), (8, 16, 1)]),
        ("FmmBoFmmFmmFmmBo", [(0, 5, 1), (11, 16, 1)]),  # an evaluation in between
        ("Fmm Fmm F", [(0, 4, 1), (4, 8, 1)]),  # inference
        ("mmBo mmBo", []),
    ],
)
def test_steps_are_recovered_from_fetches(tmp_path, program, steps):
    names = {"m": "aten::mm", "B": "autograd::engine::evaluate_function: Mm", "o": "aten::add_"}
    events = [
        fetch(ms * 1000, 1000)
        if letter == "F"
        else span("cpu_op", names[letter], ms * 1000, 1000, tid=8 if letter == "B" else 7)
        for ms, letter in enumerate(program)
        if letter != " "
    ]
    loops = imported(tmp_path / "logs", torch_trace(tmp_path / "trace.json", events)).report[
        "loops"
    ]

    assert [
        (
            step["number"],
            (step["start_ns"] - EPOCH_US * 1000) / MS,
            (step["end_ns"] - EPOCH_US * 1000) / MS,
            step["input_ns"] / MS,
        )
        for loop in loops
        for step in loop["steps"]
    ] == [(number, *step) for number, step in enumerate(steps, 1)]
    assert all("iterator events" in loop["method"] for loop in loops)


def test_a_fetch_at_the_end_of_the_data_begins_no_step(tmp_path):
    events = []
    for ms, stats in enumerate([{"element_size": 8}] * 3 + [{}]):
        events += [
            ("IteratorGetNextOp::DoCompute", ms * 1000, 400, stats),
            ("a:B", ms * 1000 + 500, 400, {}),
        ]
    path = xspace(tmp_path / "h.pb", plane("/host:CPU", [(2**40, "python", events)]))

    assert [(length(step), step["input_ns"]) for step in imported(tmp_path, path).steps] == [
        (MS, 400_000)
    ] * 3


def test_annotations_repeated_on_a_stream_are_not_steps_again(tmp_path):
    repeated = [
        span("user_annotation", f"ProfilerStep#{n}", n * 10_000, 900, 7, 1) for n in range(3)
    ]
    path = torch_trace(tmp_path / "trace.json", repeated + training(range(2)), host_name=None)
    (loop,) = imported(tmp_path, path).report["loops"]

    assert (loop["host"], loop["pid"], [length(step) for step in loop["steps"]]) == (
        None,
        7,
        [10 * MS] * 2,
    )


def test_ranks_get_a_capture_each_and_cycles_share_one(tmp_path):
    files = [
        torch_trace(
            tmp_path / f"{rank}.{first}.json",
            training([first, first + 1], first * 10_000, pid=100 + rank),
            host_name="node/1",
            distributedInfo={"rank": rank, "world_size": 2},
        )
        for first in (8, 2)
        for rank in (1, 0)
    ]
    recording = imported(tmp_path / "logs", *files)

    assert sorted(path.name for path in recording.logdir.glob("plugins/profile/*/*")) == [
        f"node_1-rank{rank}.{suffix}" for rank in (0, 1) for suffix in ("stallplane", "xplane.pb")
    ]
    assert [
        (loop["rank"], [(step["number"], step["gpu"]["kernel_ns"]) for step in loop["steps"]])
        for loop in recording.report["loops"]
    ] == [(rank, [(number, 5 * MS) for number in (2, 3, 8, 9)]) for rank in (0, 1)]
    error = run(SANITIZED, "import", files[0], files[0], "-o", tmp_path / "twice", status=1).stderr
    assert "count twice" in error


def gpu_xspace(path):
    """Writes an XSpace as XLA's CUPTI collector does: a launch is named only for its kernel."""
    shape = "regs:64 static_shared:8 dynamic_shared:16 grid:128,2,1 block:256,1,3 occ_pct:50"
    upload = "kind_src:pageable kind_dst:device size:4096 dest:0 async:1"
    main, loader, stream, derived = [], [], [], []
    for number in range(3):
        now, copy, gemm = number * 10_000, *({"correlation_id": 2 * number + i} for i in (1, 2))
        main += [
            ("train", now, 10_000, {"step_num": number + 5, "_r": 1}),
            ("MemcpyH2D", now + 3_000, 10, copy),
            ("dense/MatMul:MatMul", now + 3_500, 100, {}),
            ("cutlass_gemm", now + 3_510, 10, gemm),
            (
                "MemoryAllocation",
                now,
                0,
                {"allocator_name": "GPU_1_bfc", "bytes_allocated": 5, "bytes_available": 95},
            ),
        ]
        loader.append(("IteratorGetNextOp::DoCompute", now, 3_000, {}))
        stream += [
            ("MemcpyH2D", now + 3_100, 200, {**copy, "memcpy_details": upload}),
            ("cutlass_gemm", now + 4_000, 5_000, {**gemm, "kernel_details": shape}),
        ]
        derived.append(("dense/MatMul", now + 4_000, 5_000, {}))
    host = [(-(2**62), "python", main), (2**62, "tf_data_iterator_get_next/4611", loader)]
    return xspace(
        path,
        plane("/host:CPU", host, process_id=7),
        plane(
            "/device:GPU:1",
            [(13, "Stream #13(Compute)", stream), (99, "XLA Ops", derived)],
            core_count=132,
        ),
    )


def test_an_xspace_gives_its_gpu_work_and_memory(tmp_path):
    path = gpu_xspace(tmp_path / "h.xplane.pb")
    recording = imported(tmp_path / "logs", path)
    (device,) = recording.report["gpu"]["devices"]

    assert [
        (s["number"], length(s), s["input_ns"], s["gpu"]["kernel_ns"]) for s in recording.steps
    ] == [(number, 10 * MS, 3 * MS, 5 * MS) for number in (5, 6, 7)]
    assert recording.steps[0]["start_ns"] == EPOCH_US * 1000
    assert (device["id"], device["kernels"], device["copy_bytes"]) == (1, 3, 3 * 4096)
    shape = {"registers": 64, "grid_y": 2, "block_z": 3, "dynamic_shared_bytes": 16, "stream": 13}
    assert len(recording.records("gpu_op", name="cutlass_gemm", **shape)) == 3
    assert len(recording.records("gpu_op", kind="to_device", from_memory="pageable")) == 3
    assert len(recording.records("gpu_call", operator_name="dense/MatMul:MatMul")) == 3
    assert len(recording.records("gpu_memory", device=1, held_bytes=100, used_bytes=5)) == 3

    piped = run(
        SANITIZED,
        "import",
        "-",
        "-o",
        tmp_path / "piped",
        input=gzip.compress(path.read_bytes()),
        text=False,
    )
    assert b"3 steps" in piped.stdout


def test_our_own_xspace_gives_its_steps_and_kernels_and_advises_using_the_capture(tmp_path):
    first = imported(tmp_path / "first", torch_trace(tmp_path / "trace.json", training([4, 5, 6])))
    second = imported(tmp_path / "second", first.xspace)

    def figures(recording):
        return [
            (s["number"], s["start_ns"], s["end_ns"], s["input_ns"], s["gpu"]["kernel_ns"])
            for s in recording.steps
        ]

    assert figures(second) == figures(first)
    assert any(".stallplane file" in warning for warning in second.report["warnings"])


def refusal(tmp_path, content):
    good = torch_trace(tmp_path / "good.json", training([1]))
    (tmp_path / "bad").write_bytes(content)
    error = run(
        SANITIZED, "import", good, tmp_path / "bad", "-o", tmp_path / "logs", status=1
    ).stderr
    assert not (tmp_path / "logs").exists()
    assert f"{tmp_path}/bad: " in error
    return error


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "at byte 0: the file is empty"),
        (gzip.compress(b""), "at byte 0 of its unpacked contents: the file is empty"),
        (b"step,loss\n1,2\n", "at byte 0: this is not torch.profiler's JSON"),
        (b"\x28\xb5\x2f\xfd\x00", "cut off or damaged"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b"\x89stallplane\n\x01", "a stallplane capture already"),
        (b'{"name": "package"}', "at byte 19: the JSON ends with no event"),
        (b'{"traceEvents": [{"ph" "X"}]}', "at byte 23: this is not valid JSON: expected a colon"),
        (b'{"traceEvents": [{"ph": what}]}', "at byte 24: this is not valid JSON"),
        (b'{"traceEvents": [{"a": 1 "b": 2}]}', "at byte 25: this is not valid JSON"),
        (b'{"traceEvents": [\0\0\0\0', "at byte 17: this is not valid JSON"),
        (b'{"traceEvents": []} {}', "at byte 20: this is not valid JSON"),
        (b'{"a": ' + b"[" * 10_000, "at byte 106: values nest more than 100 deep"),
        (json.dumps(training([1]) + training([1], pid=8)).encode(), "a second process"),
        (b"\x0a\x02\x12\x00", "at byte 4: the file ends with no event"),
        (b"\x0a\x02\x17\x00\x22\x00", "at byte 2: this is not a field of an XSpace"),
    ],
    ids=range(16),
)
def test_a_foreign_file_is_refused_with_its_offset(tmp_path, content, complaint):
    assert complaint in refusal(tmp_path, content)


def test_a_cut_file_is_refused_with_its_offset(tmp_path):
    rng = random.Random(2)
    text = json.dumps({"traceEvents": training([1]), "x": [True, "é"]}).encode()
    space = gpu_xspace(tmp_path / "h.xplane.pb").read_bytes()

    for content in text, gzip.compress(text), space:
        for size in [len(content) - 1, len(content) - 3, *rng.sample(range(3, len(content)), 12)]:
            assert re.search(f"at byte {size}: .*cut off", refusal(tmp_path, content[:size]))


def test_a_bare_list_of_events_need_not_be_closed(tmp_path):
    text = "[\n" + ",\n".join(map(json.dumps, training([1, 2])))
    closed = records_of(tmp_path / "closed", f"{text}]".encode())
    for number, ending in enumerate(["", ",", ",\n"]):
        assert records_of(tmp_path / str(number), (text + ending).encode()) == closed
    assert "cut off" in refusal(tmp_path, text[:-5].encode())


def test_a_directory_means_the_traces_in_it(tmp_path):
    (traces := tmp_path / "traces").mkdir()
    trace = torch_trace(traces / "worker0.pt.trace.json", training([1, 2]))
    (traces / "._worker0.pt.trace.json").write_text("what macOS leaves")
    (traces / "notes.txt").write_text("not a trace")
    assert imported(tmp_path / "a", traces).lines == imported(tmp_path / "b", trace).lines


def test_a_damaged_file_never_crashes_the_import(tmp_path):
    rng = random.Random(3)
    text = json.dumps({"traceEvents": training([1, 2])}).encode()

    for content in [text, gpu_xspace(tmp_path / "h.xplane.pb").read_bytes()] * 25:
        damaged = bytearray(content)
        for _ in range(rng.randrange(1, 4)):
            damaged[rng.randrange(len(damaged))] = rng.choice(
                b"\0\xff\x80-9e.\\" + rng.randbytes(4)
            )
        (tmp_path / "damaged").write_bytes(damaged)
        command = [SANITIZED, "import", tmp_path / "damaged", "-o", tmp_path / "logs"]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode in (0, 1), done.stderr


def test_a_full_disk_leaves_no_session(tmp_path):
    events = [span("cpu_op", random.Random(i).randbytes(500).hex(), i, 1) for i in range(100)]
    path = torch_trace(tmp_path / "trace.json", events)
    limit = "trap '' XFSZ; ulimit -f 40; exec \"$@\""
    done = run(
        "sh", "-c", limit, "-", STALLPLANE, "import", path, "-o", tmp_path / "logs", status=1
    )

    assert "File too large" in done.stderr
    assert not list(tmp_path.glob("logs/plugins/profile/*"))


def test_import_needs_files_and_one_destination(tmp_path):
    for words in [], ["x"], ["-o", "d"], ["x", "-o", "d", "--into", "r"]:
        run(SANITIZED, "import", *words, status=2)
    assert (
        "a directory" in run(SANITIZED, "import", tmp_path, "-o", tmp_path / "d", status=1).stderr
    )


@pytest.mark.parametrize(
    ("steps", "padding", "limit"),
    [(30_000, 10_000, 96 << 20), pytest.param(2_000_000, 0, 320 << 20, marks=pytest.mark.thorough)],
)
def test_memory_does_not_grow_with_the_file(tmp_path, steps, padding, limit):
    """Operators come first and kernels last, as Kineto writes them. Each group is unsorted."""
    operator = json.dumps(span("cpu_op", "aten::mm", 0, 50, padding="x" * padding))
    templates = [operator, json.dumps(launch(10, -1)), json.dumps(kernel(20, 5, -1))]
    with subprocess.Popen(
        [UNSANITIZED, "import", "-", "-o", tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    ) as importer:
        importer.stdin.write("[")
        for offset, template in enumerate(templates):
            form = re.sub(r'"ts": \d+', '"ts": %(ts)d', template).replace("-1", "%(id)d")
            for index in range(steps):
                step = index * 7919 % steps
                importer.stdin.write(
                    form % {"ts": EPOCH_US + step * 100 + offset * 10, "id": step + 1} + ","
                )
        assert f"{steps:,} kernels" in importer.communicate("]")[0]
    assert importer.returncode == 0
