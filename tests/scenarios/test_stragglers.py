"""Joining ranks, on the captures of simulated jobs whose hosts' clocks are hours apart."""

import json
import random

import pytest

from harness import MS, ROOT, SANITIZED, SCHEMA, STALLPLANE, UNSANITIZED, length, report_of, run
from rank_captures import Job, Work

TRACES = ROOT.parent / "shared/gpu-traces"


def report_on(*arguments):
    report = json.loads(run(SANITIZED, "report", "--json", *arguments).stdout)
    SCHEMA.validate({**report, "loops": report["loops"][:2], "threads": report["threads"][:9]})
    for loop in report["loops"]:
        assert all(sum(step["parts_ns"].values()) == length(step) for step in loop["steps"])
    return report


def text_of(*arguments):
    return run(SANITIZED, "report", *arguments).stdout


def slow(rank, **more):
    return lambda r, step: (
        Work({**more, "compute": more.get("compute", 20)}) if r == rank else Work()
    )


def waits(loop):
    return {step["number"]: step["parts_ns"].get("straggler", 0) / MS for step in loop["steps"]}


def stragglers(report):
    """Returns {waiting rank: (straggler's rank, cause)}."""
    return {
        report["loops"][f["loop"]]["rank"]: (f["straggler"]["rank"], f["straggler"]["cause"])
        for f in report["findings"]
        if f["cause"] == "straggler"
    }


def evidence_of(report, cause="straggler"):
    return "\n".join(next(f for f in report["findings"] if f["cause"] == cause)["evidence"])


@pytest.mark.parametrize("on_gpu", [False, True], ids=["gloo", "nccl"])
@pytest.mark.parametrize("per_host", [1, 2, 4])
def test_the_wait_is_charged_to_the_slow_ranks_loader(tmp_path, per_host, on_gpu):
    captures = Job(slow(2, loader=60), ranks=4, per_host=per_host, on_gpu=on_gpu).write(tmp_path)
    report = report_on(*reversed(captures))
    host = f"host{2 // per_host}"
    assert [(loop["rank"], loop["host"], loop["job"]) for loop in report["loops"]] == [
        (rank, f"host{rank // per_host}", 0) for rank in range(4)
    ]
    for loop in report["loops"]:
        assert set(waits(loop).values()) == {0 if loop["rank"] == 2 else 60}
        exchange = "communication" if on_gpu else "collective"
        assert {step["parts_ns"][exchange] for step in loop["steps"]} == {2 * MS}
    findings = [f for f in report["findings"] if f["cause"] != "communication"]
    assert [(f["loop"], f["cause"], f["lost_ns"]) for f in findings] == [
        (rank, "network" if rank == 2 else "straggler", 11 * 60 * MS) for rank in range(4)
    ]
    first = report["findings"][0]
    pid = report["loops"][2]["pid"]
    assert first["straggler"] == {
        "rank": 2,
        "host": host,
        "pid": pid,
        "loop": 2,
        "cause": "network",
    }
    assert first["evidence"] == [
        f"rank 2 on {host} (pid {pid}) is late by 60 ms in 11 of 11 steps",
        "cause: network, in its loader, for 100% of the wait",
        "the training thread: waiting for 10.0.0.7:443",
        "fetch_object (data.py:22)",
    ]
    assert first["advice"].startswith(f"For rank 2 on {host}: Make concurrent or batched requests")
    assert not report["warnings"]


def test_the_first_screen_has_the_verdict_first(tmp_path):
    Job(slow(1, loader=60), ranks=3).write(tmp_path)
    assert text_of(tmp_path).splitlines()[:12] == [
        "train.py: 3 ranks on 3 hosts, 12 steps (step calls), mean 82 ms",
        "SLOW: up to 73% of step time waits for rank 1 on host1. Cause: network, in its",
        "      loader.",
        "   rank  host                step input collective straggler  own finding",
        "      0  host0              82 ms     -         2%       73%",
        "      1  host1              82 ms   73%         2%        0%  network 73%",
        "      2  host2              82 ms     -         2%       73%",
        "",
        "rank 1 on host1 ran for 1.2 s: start-up 100 ms, 12 steps 984 ms (mean 82 ms,",
        "median 82 ms)",
        "SLOW: 73% of the loop is lost. It could be 3.7x faster.",
        "   60 ms/step  #####    network     the training thread: waiting for",
    ]


@pytest.mark.parametrize("ranks, on_gpu", [(2, False), (16, False), (8, True)])
def test_a_healthy_job_has_no_finding_though_some_rank_is_always_last(tmp_path, ranks, on_gpu):
    Job(ranks=ranks, per_host=2, steps=30, jitter_ms=8, on_gpu=on_gpu).write(tmp_path)
    report = report_on(tmp_path)
    assert not report["findings"] and any(waits(report["loops"][0]).values())
    verdict = "OK: none of these ranks holds the others up." + " The job is GPU-bound." * on_gpu
    assert text_of(tmp_path).splitlines()[1] == verdict


def test_ranks_that_take_turns_waiting_for_a_cpu_have_no_straggler(tmp_path):
    def work(rank, step):
        return Work({"preempted": 10 * (step % 2 == rank), "compute": 4})

    assert not stragglers(report_on(*Job(work, per_host=2).write(tmp_path)))
    report = report_on(*Job(slow(1, preempted=10), per_host=2).write(tmp_path))
    assert stragglers(report) == {0: (1, "cpu_contention")}


@pytest.mark.parametrize(
    "wait, part",
    [
        (
            'stack tid=10 native="poll (libmpi.so.40);main (a.out)"\n100ms cycle tid=10 running_ns',
            "communication",
        ),
        (
            'stack tid=10 trigger=syscall duration_ns=100ms syscall="futex" '
            'python="barrier (<lib>/torch/distributed/distributed_c10d.py:1);main (/a.py:2)"\n'
            '100ms cycle tid=10 syscall="futex" blocked_ns',
            "communication",
        ),
        (
            'cycle tid=11 blocked_ns=100ms syscall="epoll_wait" wake_context=softirq\n'
            '100ms cycle tid=10 syscall="futex" wake_context=task waker_tid=11 blocked_ns',
            "communication",
        ),
        ('cycle tid=10 syscall="recvfrom" resource="10.0.0.7:443" blocked_ns', "network"),
    ],
    ids=["mpi spins", "no waker", "gloo's unnamed threads", "a rank's own request"],
)
def test_waits_in_collective_libraries_count_as_communication(tmp_path, wait, part):
    (tmp_path / "a.stallplane").write_text(
        "# stallplane capture 1\n0 start level=normal\n0 thread tid=10 pid=10\n"
        "0 thread tid=11 pid=10\n0 rank pid=10 rank=0 world_size=2\n"
        "0 mark tid=10 pid=10 source=api kind=step_begin value=1\n"
        f"100ms {wait}=100ms\n100ms mark tid=10 pid=10 source=api kind=step_end\n1s stop\n"
    )
    (step,) = report_of(tmp_path)["loops"][0]["steps"]
    assert step["parts_ns"][part] == 100 * MS


def test_a_launchers_or_workers_loop_is_not_reported_and_hides_no_ranks(tmp_path):
    """Nothing marks these steps, as under JAX. The launcher and a rank's worker loop too."""
    lines = ["# stallplane capture 1", "0 start level=normal"]
    for pid, parent, rank in (5, 0, None), (10, 5, 1), (20, 5, 0), (30, 20, 0):
        lines.append(f'0 thread tid={pid} pid={pid} event=fork parent_tid={parent} name="python"')
        lines += [f'0 rank pid={pid} rank={rank} world_size=2 job="j"'] * (rank is not None)
        for now in range(25, 4001, 25):
            lap = 2 * (now % 100 == 25 and now > 25)
            stack = "train_step (/a.py:1);train (/a.py:5);main (/a.py:9)"
            lines.append(f'{now}ms stack tid={pid} lap={lap} python="{stack}"')
            lines.append(f"{now}ms cycle tid={pid} running_ns=25ms")
    (tmp_path / "a.stallplane").write_text("\n".join([*lines, "4s stop job_ended=1"]))
    loops = report_of(tmp_path)["loops"]
    assert [(loop["rank"], loop["pid"]) for loop in loops] == [(0, 20), (1, 10)]


def test_ranks_that_collect_garbage_in_turn_delay_each_other(tmp_path):
    """No rank loses enough to its own collections to be slow by itself."""

    def work(rank, step):
        return Work({"gc": 30 * (step % 8 == rank), "compute": 20})

    Job(work, ranks=8, steps=17).write(tmp_path)
    report = report_on(tmp_path)
    assert stragglers(report).keys() == set(range(8))
    assert {cause for _, cause in stragglers(report).values()} == {"gc"}
    assert waits(report["loops"][3]) == {n: 0 if n % 8 == 3 else 30 for n in range(1, 18)}
    assert "take turns" in evidence_of(report) and "tidy (train.py:40)" in evidence_of(report)
    assert "in the same step" in report["findings"][0]["advice"]
    assert "waits for one rank after another" in text_of(tmp_path)


def test_a_rank_with_more_to_compute_is_the_straggler(tmp_path):
    report = report_on(*Job(slow(0, extra=15)).write(tmp_path))
    assert stragglers(report) == {1: (0, "compute")} and len(report["findings"]) == 1
    assert "log_images, called at main (train.py:52), 15 ms a step more" in evidence_of(report)
    assert "forward" not in evidence_of(report)


def test_a_rank_with_a_slower_gpu_is_the_straggler(tmp_path):
    report = report_on(*Job(slow(1, compute=26), on_gpu=True).write(tmp_path))
    assert stragglers(report) == {0: (1, "gpu_compute")}
    assert "its kernels take 26 ms a step, and this rank's 20 ms" in evidence_of(report)
    assert [(d["host"], d["kernels"]) for d in report["gpu"]["devices"]] == [
        ("host0", 24),
        ("host1", 24),
    ]


def test_a_straggler_that_costs_under_a_fifth_is_named_under_ok(tmp_path):
    """With the exposed exchange, 9 ms of 49 are lost."""
    Job(lambda rank, step: Work({"compute": 40 + 7 * rank}), on_gpu=True).write(tmp_path)
    assert not report_on(tmp_path)["findings"]
    assert "OK: 14% of step time waits for rank 1 on host1." in text_of(tmp_path)


@pytest.mark.parametrize(
    "when, kind, cause, clue",
    [
        ("after", "save", "checkpoint", "/ckpt/last.pt"),
        ("between", "save", "checkpoint", "/ckpt/last.pt"),
        ("between", "extra", "between_steps", "cause: between_steps"),
    ],
)
def test_work_after_a_collective_delays_the_next_step(tmp_path, when, kind, cause, clue):
    def work(rank, step):
        return Work(**{when: {kind: 900 * (rank == 0 and step == 6)}})

    report = report_on(*Job(work).write(tmp_path))
    assert stragglers(report) == {1: (0, cause)} and clue in evidence_of(report)
    assert [number for number, wait in waits(report["loops"][1]).items() if wait] == [7]


def test_a_transfer_that_one_rank_overlaps_with_compute_does_not_make_it_a_straggler(tmp_path):
    captures = Job(on_gpu=True).write(tmp_path)
    lines = captures[1].read_text().splitlines()
    lines += [line.replace("ncclDevKernel", "gemm") for line in lines if "nccl" in line]
    captures[1].write_text("\n".join(lines))
    first, second = report_on(*captures)["loops"]
    assert "communication" not in second["steps"][3]["parts_ns"]
    assert first["steps"][3]["parts_ns"]["communication"] == 2 * MS and not any(
        waits(first).values()
    )


def test_a_rank_whose_waits_were_not_recorded_is_not_blamed(tmp_path):
    captures = Job(slow(2, loader=60), ranks=3).write(tmp_path)
    lines = captures[0].read_text().splitlines()
    captures[0].write_text("\n".join(line for line in lines if " cycle " not in line))
    assert stragglers(report_on(*captures)) == {1: (2, "network")}
    assert "      0  host0              82 ms     -          -         -\n" in text_of(*captures)


def test_only_steps_that_both_have_are_joined(tmp_path):
    job = Job(slow(1, loader=60), is_recorded=lambda rank, step: not rank or step not in (1, 5, 12))
    waited = waits(report_on(*job.write(tmp_path))["loops"][0])
    assert waited == {number: 0 if number in (1, 5, 12) else 60 for number in range(1, 13)}


def test_a_straggler_is_weighed_by_the_steps_that_are_shared(tmp_path):
    job = Job(slow(1, loader=60), steps=80, is_recorded=lambda rank, step: not rank or step < 7)
    report = report_on(*job.write(tmp_path))
    assert stragglers(report) == {0: (1, "network")} and "in 5 of 5 steps" in evidence_of(report)
    assert "even for the last rank" not in text_of(tmp_path)


def attached_late(per_host=1, jitter_ms=3):
    """Rank 0 is attached to seven steps after rank 1, which collects garbage now and then."""
    return Job(
        lambda rank, step: Work({"gc": 60 * (rank == 1 and step % 5 == 0), "compute": 20}),
        steps=60,
        per_host=per_host,
        is_attached=True,
        is_recorded=lambda rank, step: step > (7, 0)[rank] and step < (60, 50)[rank],
        jitter_ms=jitter_ms,
    )


def test_ranks_attached_at_different_times_are_paired_by_their_steps_lengths(tmp_path):
    report = report_on(*attached_late().write(tmp_path))
    late, early = report["loops"]
    assert (late["steps"][0]["number"], early["steps"][0]["number"]) == (8, 1)
    assert [number for number, ms in waits(late).items() if ms > 50] == list(range(10, 50, 5))
    assert stragglers(report) == {0: (1, "gc")} and not report["warnings"]

    picked = report_on(tmp_path, "--steps", "19:21")["loops"]
    assert [loop["steps"] for loop in picked] == [late["steps"][11:14], early["steps"][18:21]]


def test_on_one_host_attached_ranks_are_paired_by_time(tmp_path):
    late = report_on(*attached_late(per_host=2, jitter_ms=0).write(tmp_path))["loops"][0]
    assert [number + 7 for number, ms in waits(late).items() if ms] == list(range(10, 50, 5))


def test_steps_too_alike_to_pair_are_joined_with_a_warning(tmp_path):
    report = report_on(*Job(slow(1, loader=60), is_attached=True).write(tmp_path))
    assert stragglers(report) == {0: (1, "network")}
    assert "too alike to pair for certain" in report["warnings"][0]


def test_steps_picks_the_same_steps_of_every_rank(tmp_path):
    Job(slow(1, loader=60)).write(tmp_path)
    report = report_on(tmp_path, "--steps", "4:6")
    assert waits(report["loops"][0]) == {4: 60, 5: 60, 6: 60}
    assert report["findings"][0]["lost_ns"] == 180 * MS
    assert (
        "there are 1 to 12" in run(SANITIZED, "report", tmp_path, "--steps", "40:", status=1).stderr
    )


@pytest.mark.parametrize(
    "other",
    [Job(slow(1, loader=60), name="b2"), Job(slow(1, loader=200))],
    ids=["another job", "another run"],
)
def test_unrelated_jobs_and_runs_are_not_joined(tmp_path, other):
    ours = Job(slow(1, loader=60)).write(tmp_path / "ours")
    report = report_on(ours[0], other.write(tmp_path / "other")[1])
    assert not stragglers(report) and [loop["job"] for loop in report["loops"]] == [0, 1]
    assert "2 different jobs or runs, which are not joined" in report["warnings"][0]


@pytest.mark.parametrize("options", [[], ["--redact"]])
def test_a_first_host_that_calls_itself_localhost_is_joined(tmp_path, options):
    first, second = Job(slow(1, loader=60), name="a1@b2").write(tmp_path)
    first.write_text(first.read_text().replace("a1@b2", "a1@c3"))
    assert stragglers(report_on(first, second, *options))


def test_two_runs_with_one_identity_are_told_apart(tmp_path):
    first = Job(slow(1, loader=60), prefix="a", jitter_ms=3, seed=1).write(tmp_path)
    second = Job(slow(0, loader=60), prefix="b", jitter_ms=3, seed=2).write(tmp_path)
    report = report_on(first[0], second[0], second[1], first[1])
    pairs = {(f["host"], f["straggler"]["host"]) for f in report["findings"] if "straggler" in f}
    assert pairs == {("a0", "a1"), ("b1", "b0")}


def test_missing_ranks_are_named_and_may_be_the_straggler(tmp_path):
    captures = Job(slow(5, loader=60), ranks=8).write(tmp_path)
    for some, missing in ([0, 1, 3], "2, 4-7 are"), ([7], "0-6 are"):
        report = report_on(*(captures[rank] for rank in some))
        (warning,) = report["warnings"]
        assert f"Of the 8 ranks, {missing} missing. The 76% of step time left" in warning
        assert {finding["cause"] for finding in report["findings"]} <= {"communication"}
        assert "OK:" not in text_of(*(captures[rank] for rank in some))


@pytest.mark.parametrize("rank_record", [lambda rank: None, lambda rank: 0], ids=["none", "srun's"])
def test_spawned_ranks_with_no_numbers_are_joined(tmp_path, rank_record):
    report = report_on(
        *Job(slow(1, loader=60), per_host=2, rank_record=rank_record).write(tmp_path)
    )
    assert [(loop["rank"], loop["job"]) for loop in report["loops"]] == [(None, 0)] * 2
    assert evidence_of(report).startswith("pid 20 on host0 is late by 60 ms")


@pytest.mark.parametrize("seed, is_joined", [(0, True), (1, False)])
def test_hosts_of_an_unnamed_job_are_joined_only_if_their_step_times_match(
    tmp_path, seed, is_joined
):
    jobs = [
        Job(slow(1, loader=60), steps=40, rank_record=lambda rank: None, jitter_ms=3, seed=each)
        for each in (0, seed)
    ]
    report = report_on(jobs[0].write(tmp_path / "a")[0], jobs[1].write(tmp_path / "b")[1])
    assert bool(stragglers(report)) == is_joined


def test_a_report_merges_the_keys_of_several_captures_but_not_of_one(tmp_path):
    captures = Job(ranks=3).write(tmp_path / "plugins/profile/2026_01_02")
    Job(prefix="old").write(tmp_path / "plugins/profile/2026_01_01")
    captures[1].write_text(captures[1].read_text().replace(" stop job_ended=1", " notice"))
    report = report_on(tmp_path, captures[0])
    assert [capture["path"] for capture in report["captures"]] == list(map(str, captures))
    assert [capture["complete"] for capture in report["captures"]] == [True, False, True]
    assert not report["complete"] and report["lost"] == {"missed_switches": 3, "total": 3}
    assert report["warnings"][0].startswith("On host1: The recording was cut short")
    assert [(t["host"], t["capture"]) for t in report["threads"] if t["tid"] == 10] == [
        (f"host{number}", number) for number in range(3)
    ]
    assert report["viewer"].startswith(f"stallplane export {tmp_path} {captures[0]} --format")
    alone = report_of(captures[0])
    assert "captures" not in alone and "host" not in alone["threads"][0]


def test_a_bad_capture_among_many_is_left_out_and_named(tmp_path):
    captures = Job(slow(1, loader=60), ranks=3).write(tmp_path)
    captures[2].write_bytes(b"")
    report = report_on(tmp_path)
    assert stragglers(report) == {0: (1, "network")} and not report["complete"]
    assert report["warnings"][0].startswith(f"Left out: {captures[2]}: not a stallplane capture")
    assert "cannot open" in run(SANITIZED, "report", tmp_path, tmp_path / "no", status=1).stderr


def test_a_hang_is_shown_with_its_host(tmp_path):
    hangs = ROOT / "tests/scenarios/hangs"
    for host, name in enumerate(["collective", "collective", "lost_batch"]):
        rank = f"1 rank pid=7 rank={host} world_size=3\n"
        (tmp_path / f"h{host}.stallplane").write_text((hangs / f"{name}.txt").read_text() + rank)
    assert [f["loop"] for f in report_on(tmp_path)["findings"] if f["hang"]] == [None] * 3
    text = text_of(tmp_path)
    assert text.count("HANG:") == 2 and "On h0.stallplane, and likewise on 1 more:" in text
    assert text.index("holds up rank 2") < text.index("holds up rank 0")


def test_hundreds_of_captures_take_one_screen_and_little_memory(tmp_path):
    Job(slow(217, loader=60), ranks=400, prefix="\\x1b[2J" + "node-" * 9).write(tmp_path)
    limits = "ulimit -v 65536; ulimit -Sn 64"
    text = run("sh", "-c", f'{limits}; exec "$@"', "-", UNSANITIZED, "report", tmp_path).stdout
    assert len(text.splitlines()) < 40 and "\x1b" not in text
    assert "waits for rank 217 on" in text and "and 392 more" in text
    assert max(map(len, text[: text.index("Open:")].splitlines())) <= 80
    done = run("sh", "-c", f'{limits}; exec "$@"', "-", UNSANITIZED, "report", "--json", tmp_path)
    assert set(stragglers(json.loads(done.stdout)).values()) == {(217, "network")}


@pytest.mark.parametrize("seed", range(12))
def test_the_join_only_moves_time_from_collective_to_straggler(tmp_path, seed):
    rng = random.Random(seed)

    def some(*kinds):
        return {kind: rng.choice([0, 0, 0, 1, 7, 90]) for kind in kinds}

    lost = {(rng.randrange(6), rng.randrange(2, 12)) for _ in range(4)}
    job = Job(
        lambda rank, step: Work(
            {**some("loader", "gc"), "compute": 5}, some("save"), some("extra")
        ),
        ranks=6,
        per_host=rng.choice([1, 2, 3]),
        on_gpu=rng.random() < 0.5,
        is_recorded=lambda rank, step: (rank, step) not in lost,
        jitter_ms=2,
        seed=seed,
    )
    captures = job.write(tmp_path)
    joined = report_on(*rng.sample(captures, len(captures)))
    assert joined["loops"] == [
        {**loop, "capture": again["capture"]}
        for loop, again in zip(report_on(*captures)["loops"], joined["loops"], strict=True)
    ]
    totals = {}
    for loop in joined["loops"]:
        for step in loop["steps"]:
            parts = step["parts_ns"]
            totals.setdefault(step["number"], []).append(
                (parts.get("collective", 0), parts.get("straggler", 0))
            )
    for ranks in totals.values():
        minimum = min(map(sum, ranks))
        assert {collective for collective, _ in ranks} == {minimum}


@pytest.mark.parametrize("seed", range(10))
def test_invalid_ranks_and_step_numbers_do_not_break_the_report(tmp_path, seed):
    rng = random.Random(seed)
    captures = attached_late().write(tmp_path) if seed % 2 else Job(ranks=4).write(tmp_path)
    for capture in captures:
        lines = capture.read_text().splitlines()
        for index, line in enumerate(lines):
            if " rank " in line and rng.random() < 0.3:
                lines[index] += (
                    f" {rng.choice(['rank', 'world_size'])}={rng.choice([0, 2**32 - 1])}"
                )
            elif "step_begin" in line and rng.random() < 0.1:
                lines[index] += f" value={rng.choice([-(2**63), 0, 2**63 - 1])}"
            elif index and rng.random() < 0.05:
                lines[index] = ""
        capture.write_text("\n".join(lines))
    assert len(report_on(tmp_path)["captures"]) == len(captures)
    text_of(tmp_path, "--steps", "2:")
    run(SANITIZED, "export", tmp_path, "--format", "xspace", "-o", tmp_path / "out")


@pytest.mark.skipif(not TRACES.exists(), reason="needs ../shared/gpu-traces")
def test_two_real_ranks_of_128_are_joined_and_the_rest_are_reported_missing(tmp_path):
    files = sorted(TRACES.glob("recsys_128rank_rank?.json.gz"))
    run(STALLPLANE, "import", *files, "-o", tmp_path)
    report = report_on(tmp_path)
    assert [(loop["rank"], loop["world_size"], loop["job"]) for loop in report["loops"]] == [
        (0, 128, 0),
        (1, 128, 0),
    ]
    assert not stragglers(report) and "2-127 are missing" in report["warnings"][0]
    assert report["viewer"] == f"xprof --logdir {tmp_path}"
