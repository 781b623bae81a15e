"""A GPU's time and memory, from text captures. The causes of its gaps are in causes/gpu_*.txt."""

import collections
import random

import pytest

from harness import MS, SANITIZED, ask_xprof, report_of, run

MIB = 1 << 20
HEADER = "# stallplane capture 1", "0 start level=normal host=h", "1 gpu_status pid=7"


def capture(directory, *lines, header=HEADER):
    path = directory / "capture.txt"
    path.write_text("\n".join([*header, *lines, "20s stop job_ended=1"]))
    return path


def step(number, start, end):
    mark = "mark tid=7 pid=7 source=api kind="
    return f"{start}ms {mark}step_begin value={number}\n{end}ms {mark}step_end"


def work(correlation, launched, start, end, fields="name=gemm", pid=7, call="name=launch"):
    common = f"pid={pid} correlation={correlation}"
    return (
        f"{launched}ms gpu_call tid={pid} {common} {call}\n"
        f"{end}ms gpu_op {common} duration_ns={end - start}ms {fields}"
    )


def parts(step):
    return {part: ns // MS for part, ns in step["parts_ns"].items() if ns}


def draw_job(draw):
    """Returns a random job's records, the milliseconds of each kind of work, and kernel totals."""
    kinds = {
        "compute": "name=k{}",
        "collective": "name=ncclKernel_{}",
        "pinned": "kind=to_device from_memory=pinned bytes={}",
        "pageable": "kind=to_device from_memory=pageable bytes={}",
    }
    lines = [step(n, 100 * n, 100 * n + 100) for n in range(1, 5)]
    covered, kernels = collections.defaultdict(set), collections.Counter()
    for index in range(1, draw.randint(2, 40)):
        kind, variety = draw.choice([*kinds, "compute"]), draw.randint(1, 30)
        launched = draw.randint(100, 480)
        start = launched + draw.choice([0, 1, 30])
        end = start + draw.randint(0, 25)
        call = f"duration_ns={draw.randint(0, 5)}ms"
        lines.append(work(index, launched, start, end, kinds[kind].format(variety), call=call))
        covered[kind] |= set(range(start, end))
        covered["queued"] |= set(range(launched, start))
        if "name" in kinds[kind]:
            kernels[kinds[kind].format(variety)[5:]] += (end - start) * MS
    for _ in range(draw.randint(0, 8)):
        length = draw.randint(0, 40)
        call = f"tid=7 pid=7 kind=wait duration_ns={length}ms"
        lines.append(f"{draw.randint(100, 500)}ms gpu_call {call}")
    for end in range(120, 501, 20):
        asleep = draw.randint(0, 20)
        state = f"running_ns={20 - asleep}ms blocked_ns={asleep}ms"
        lines.append(f"{end}ms cycle tid=7 {state} syscall=nanosleep")
    return lines, covered, kernels


@pytest.mark.parametrize("seed", range(30))
def test_idle_is_the_complement_of_the_union_and_the_host_is_blamed_only_there(tmp_path, seed):
    lines, covered, kernels = draw_job(random.Random(seed))
    report = report_of(capture(tmp_path, *lines))
    copying = covered["pinned"] | covered["pageable"]
    busy = covered["compute"] | covered["collective"] | copying
    (device,) = report["gpu"]["devices"]
    expected = {
        "busy_ns": len(busy),
        "compute_ns": len(covered["compute"]),
        "collective_ns": len(covered["collective"]),
        "collective_overlap_ns": len(covered["collective"] & covered["compute"]),
        "copy_ns": len(copying),
        "copy_overlap_ns": len(copying & covered["compute"]),
    }
    assert {key: device[key] / MS for key in expected} == expected
    top = [kernel["total_ns"] for kernel in device["top_kernels"]]
    assert top == sorted(kernels.values(), reverse=True)[:20]
    assert all(kernels[kernel["name"]] == kernel["total_ns"] for kernel in device["top_kernels"])
    for one in report["loops"][0]["steps"]:
        inside = set(range(one["start_ns"] // MS, one["end_ns"] // MS))
        spent = collections.Counter(parts(one))
        assert one["gpu"]["idle_ns"] == len(inside - busy) * MS
        only_nccl = covered["collective"] - covered["compute"] - copying
        assert spent["collective"] + spent["communication"] == len(inside & only_nccl)
        gaps = inside - busy - covered["queued"]
        assert spent["sleep"] + spent["launch_bound"] + spent["gpu_sync"] <= len(gaps)
        assert spent["gpu_busy"] + spent["compute"] >= len(inside & covered["compute"])


def test_a_sync_that_ends_one_step_is_blamed_for_the_gap_that_begins_the_next(tmp_path):
    lines = []
    for n in range(1, 6):
        now = 100 * n
        lines += [
            step(n, now, now + 100),
            work(n, now + 30, now + 30, now + 100),
            f"{now + 100}ms gpu_call tid=7 pid=7 correlation={n + 50} kind=wait duration_ns=59ms"
            " name=cuStreamSynchronize",
            f"{now + 100}ms gpu_call tid=7 pid=7 correlation={n + 50} kind=wait duration_ns=60ms"
            " name=cudaStreamSynchronize",
            f"{now + 100}ms cycle tid=7 running_ns=100ms",
        ]
    report = report_of(capture(tmp_path, *lines))
    first, *others = map(parts, report["loops"][0]["steps"])
    assert first == {"launch_bound": 30, "gpu_busy": 70}
    assert others == [{"gpu_sync": 30, "gpu_busy": 70}] * 4
    (finding,) = report["findings"]
    assert "in cudaStreamSynchronize," in finding["evidence"][0]
    assert finding["evidence"][1] == "waits in a step: 1"


def test_launches_as_frequent_as_their_latency_are_not_a_queue(tmp_path):
    lines = [step(1, 100, 110), "110ms cycle tid=7 running_ns=10ms"]
    for n in range(1000):
        launched = 100_000 + 10 * n
        lines += [
            f"{launched}us gpu_call tid=7 pid=7 correlation={n + 1}",
            f"{launched + 12}us gpu_op pid=7 correlation={n + 1} duration_ns=1us",
        ]
    (finding,) = report_of(capture(tmp_path, *lines))["findings"]
    assert (finding["cause"], round(finding["share"], 2)) == ("launch_bound", 0.9)


def test_a_process_that_launches_nothing_is_not_launch_bound(tmp_path):
    path = capture(tmp_path, step(1, 100, 200), "200ms cycle tid=7 running_ns=100ms")
    assert parts(report_of(path)["loops"][0]["steps"][0]) == {"compute": 100}


def test_no_work_starts_before_its_launch(tmp_path):
    path = capture(tmp_path, step(1, 100, 200), work(1, 195, 180, 190), work(2, 150, 185, 186))
    (one,) = report_of(path)["loops"][0]["steps"]
    assert (one["gpu"]["kernel_ns"], one["gpu"]["busy_ns"]) == (11 * MS, 6 * MS)


def test_ids_that_begin_again_after_an_exec_join_their_own_launches(tmp_path):
    lines = step(1, 100, 200), work(1, 110, 110, 120), "250ms gpu_status pid=7"
    path = capture(tmp_path, *lines, step(2, 300, 400), work(1, 310, 310, 340))
    steps = report_of(path)["loops"][0]["steps"]
    assert [one["gpu"]["kernel_ns"] for one in steps] == [10 * MS, 30 * MS]


def test_a_step_in_a_pause_of_tracing_has_no_gpu_figures(tmp_path):
    lines = [step(n, 100 * n, 100 * n + 100) for n in (1, 2, 3, 4)]
    lines += [work(1, 110, 110, 150), "201ms gpu_status pid=7 state=finished detail=paused"]
    lines += ["300ms gpu_status pid=7", work(2, 310, 310, 350)]
    lines += ["450ms gpu_status pid=7 state=finished detail=paused"]
    steps = report_of(capture(tmp_path, *lines))["loops"][0]["steps"]
    assert [one["gpu"] and one["gpu"]["busy_ns"] for one in steps] == [40 * MS, None, 40 * MS, None]


def test_ranks_that_each_call_their_gpu_0_have_one_each(tmp_path):
    lines = []
    for pid, number, uuid, length in (7, 0, "a", 10), (8, 0, "b", 20), (9, 3, "b", 5):
        lines += [
            f"{pid}ms gpu_device pid={pid} device={number} uuid={uuid} name=card-{uuid}",
            work(1, 100 * pid, 100 * pid, 100 * pid + length, f"device={number}", pid),
        ]
    devices = report_of(capture(tmp_path, *lines))["gpu"]["devices"]
    assert [(d["id"], d["name"], d["busy_ns"] // MS) for d in devices] == [
        (0, "card-a", 10),
        (1, "card-b", 25),
    ]


def test_a_wait_that_a_uprobe_and_cupti_both_recorded_counts_once(tmp_path):
    header = HEADER[0], "0 start level=normal scope=process", "150ms gpu_status pid=7"
    waits = (140, 10, 0), (179, 8, 5), (180, 10, 0)
    lines = [
        f"{end}ms gpu_call tid=7 pid=7 kind=wait duration_ns={length}ms correlation={correlation}"
        for end, length, correlation in waits
    ]
    report = report_of(capture(tmp_path, step(1, 100, 200), *lines, header=header))
    assert report["loops"][0]["steps"][0]["cuda_sync_ns"] == 18 * MS


def test_kernel_names_are_escaped(tmp_path):
    path = capture(tmp_path, work(1, 10, 10, 20, r'name="\x1b[2J\x0a\xff<b>' + "é" * 200 + '"'))
    (kernel,) = report_of(path)["gpu"]["devices"][0]["top_kernels"]
    assert kernel["name"].startswith("\x1b[2J\n\\xff<b>é")
    text = run(SANITIZED, "report", path).stdout
    assert "\x1b" not in text and r"100%  \x1b[2J\x0a" in text


def test_the_report_and_xprofs_pages_agree_on_kernels_operators_and_memory(tmp_path):
    lines = [f"2 gpu_device pid=7 name=card memory_bytes={1000 * MIB}"]
    lines += [f"3 gpu_memory pid=7 source=driver held_bytes={600 * MIB}"]
    for n in range(1, 5):
        now = 1000 * n
        lines += [
            step(n, now, now + 1000),
            work(3 * n, now, now, now + 500, "name=_Z4gemmIfEvPT_", call="operator_name=aten::mm"),
            work(
                3 * n + 1, now, now + 400, now + 700, 'name="void ncclAllReduce<4>(int)" stream=2'
            ),
            work(3 * n + 2, now, now + 700, now + 800, "kind=to_host to_memory=pinned"),
        ]
        # There are more readings than the analysis keeps, and one of them is the step's peak.
        for ms in range(now, now + 1000):
            used = (100 * n + 7 if ms == now + 333 else 50 + ms % 7) * MIB
            sizes = f"held_bytes={500 * MIB} used_bytes={used}"
            lines.append(f"{ms}ms gpu_memory pid=7 source=framework {sizes}")
    path, xspace = capture(tmp_path, *lines), tmp_path / "out.xplane.pb"
    assert [one["gpu"]["memory"] for one in report_of(path)["loops"][0]["steps"]] == [
        {"held_bytes": 600 * MIB, "used_bytes": (100 * n + 7) * MIB} for n in range(1, 5)
    ]
    text = " ".join(run(SANITIZED, "report", path).stdout.split())
    assert "62% gemm, 4 x 500 ms 38% ncclAllReduce, 4 x 300 ms" in text
    assert "compute 2.0 s; collectives 1.2 s, 33% beside compute; copies 400 ms, 0% beside" in text
    assert "peak 407 MiB in tensors, of 500 MiB reserved" in text

    run(SANITIZED, "export", path, "--format", "xspace", "-o", xspace)
    xprof = ask_xprof(xspace, "overview", "kernels", "ops", "memory")
    assert {(k["kernel_name"], k["op_name"], k["occurrences"]) for k in xprof["kernels"]} == {
        ("void gemm<float>(float*)", "aten.mm", 4),
        ("ncclAllReduce<4>(int)", "ncclAllReduce", 4),
    }
    assert {
        (op["type"], op["operation"], op["total_time"])
        for op in xprof["ops"]
        if op["host_or_device"] == "Device" and op["type"] != "IDLE"
    } == {
        ("Kernel", "aten.mm", 2e6),
        ("Collective", "ncclAllReduce", 1.2e6),
        ("Copy", "MemcpyDToH", 4e5),
    }
    assert {round(one["deviceCollectivesTimeMs"]) for one in xprof["overview"]["steps"]} == {200}
    assert {one["name"]: one["peak"] for one in xprof["memory"]} == {
        "GPU 0: process 7, from the driver": 600 * MIB,
        "GPU 0: process 7, tensors": 407 * MIB,
    }
