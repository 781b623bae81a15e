"""Distributed jobs: real ranks under torchrun, and the environments that launchers give."""

import json
import os
import pathlib
import re
import sys

import pytest

from attaching import attach, attached, await_ticks, running
from harness import (
    BUILD,
    MS,
    OWN_NETWORK,
    STALLPLANE,
    WORKLOADS,
    Recording,
    needs_probes,
    needs_root,
    python,
    record,
    run,
    wait_until,
)
from python_jobs import run_job

pytestmark = pytest.mark.serial

STEPS = 16
JOB = WORKLOADS / "torch_ranks.py"
TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"
# The ranks share two CPUs with each other and with the rest of the machine, so they really do wait
# for a CPU. The tests ignore this cause.
NOISE = "cpu_contention"
# A slow loop lists findings down to 2%, which a real job's small costs sometimes reach. The tests
# ignore findings below this share.
MINOR_SHARE = 0.1


def report_on(*arguments):
    return json.loads(run(STALLPLANE, "report", "--json", *arguments).stdout)


def phase(logdir, index):
    """Reports on one phase, without the steps at each end, in which the loader starts and stops."""
    return report_on(logdir, "--steps", f"{index * STEPS + 3}:{(index + 1) * STEPS - 1}")


def findings_of(report, loop):
    return [
        finding
        for finding in report["findings"]
        if finding["loop"] == loop
        and finding["share"] >= MINOR_SHARE
        and NOISE not in (finding["cause"], cause_behind(finding))
    ]


def cause_behind(finding):
    return finding.get("straggler", {}).get("cause")


def assert_charged_to_the_loader(report, waiter=0, slow=1):
    (waits,) = findings_of(report, waiter)
    assert (waits["cause"], waits["straggler"]["loop"]) == ("straggler", slow)
    assert cause_behind(waits) == "sleep" and "in its loader" in waits["evidence"][1]
    assert any(line.startswith("wait_for_sample (torch_ranks.py:") for line in waits["evidence"])
    assert findings_of(report, slow)[0]["cause"] == "sleep"
    for step in report["loops"][waiter]["steps"]:
        assert not {"network", "sleep"} & {p for p, ns in step["parts_ns"].items() if ns > 10 * MS}


@pytest.fixture(scope="module")
def torchrun(tmp_path_factory):
    job = *TORCHRUN, "--nproc-per-node=2", JOB, "healthy", "loader", "loader_explicit"
    return record(tmp_path_factory.mktemp("logs"), *job, f"--steps={STEPS}", prefix=OWN_NETWORK)


@needs_root
def test_every_rank_has_its_steps_and_nothing_else_is_a_rank(torchrun):
    loops = torchrun.report["loops"]
    assert [
        (loop["rank"], loop["world_size"], loop["pid"], len(loop["steps"])) for loop in loops
    ] == [(rank, 2, int(torchrun.printed(f"rank{rank}")), 3 * STEPS) for rank in range(2)]
    assert {int(rank["pid"]) for rank in torchrun.records("rank")} == {x["pid"] for x in loops}
    assert re.search(r"^SLOW: \d+% of step time waits for rank 1 on ", torchrun.stderr, re.M)


@needs_root
def test_healthy_ranks_have_no_finding(torchrun):
    report = phase(torchrun.logdir, 0)
    assert not findings_of(report, 0) and not findings_of(report, 1)


@needs_root
@pytest.mark.parametrize("index", [1, 2], ids=["ddp", "all_reduce and barrier"])
def test_the_healthy_ranks_wait_is_charged_to_the_slow_ranks_loader(torchrun, index):
    assert_charged_to_the_loader(phase(torchrun.logdir, index))


@needs_root
@pytest.mark.thorough
def test_two_hosts_are_recorded_apart_and_joined(tmp_path):
    both = '"$0" record -o a -- "$@" & PET_NODE_RANK=1 "$0" record -o b -- "$@"; wait $!'
    job = *TORCHRUN, "--nnodes=2", JOB, "loader", "compute", "gc", f"--steps={STEPS}"
    run(*OWN_NETWORK, "sh", "-ec", both, STALLPLANE, *job, cwd=tmp_path)
    reports = [
        report_on(tmp_path / "b", tmp_path / "a", "--steps", f"{first + 3}:{first + STEPS - 1}")
        for first in range(0, 3 * STEPS, STEPS)
    ]
    assert_charged_to_the_loader(reports[0])
    (compute,) = findings_of(reports[1], 0)
    assert cause_behind(compute) == "compute" and "extra_work" in " ".join(compute["evidence"])
    for loop in 0, 1:
        assert "gc" in map(cause_behind, findings_of(reports[2], loop))
    assert "1 is missing" in " ".join(report_on(tmp_path / "a")["warnings"])


@needs_root
@pytest.mark.thorough
def test_spawned_ranks_with_no_variables_are_identified_by_pid(tmp_path):
    recording = record(tmp_path, sys.executable, JOB, "loader", "--spawn=2", prefix=OWN_NETWORK)
    report = report_on(tmp_path, "--steps", "3:")
    pids = [loop["pid"] for loop in report["loops"]]
    assert [loop["rank"] for loop in report["loops"]] == [None, None]
    assert_charged_to_the_loader(
        report, *(pids.index(int(recording.printed(f"rank{rank}"))) for rank in range(2))
    )


# Starts a child rank for each argument. A rank marks steps on a thread other than its main one.
MARKER = f"""
import ctypes, json, os, subprocess, sys, threading, time
library = ctypes.CDLL({str(BUILD / "libstallplane.so")!r})
def train():
    for step in range(10):
        library.stallplane_step_begin(ctypes.c_int64(step))
        time.sleep(0.03)
    library.stallplane_step_end()
me = sys.orig_argv[:5]
children = [subprocess.Popen(me, env=os.environ | json.loads(more)) for more in sys.argv[1:]]
print(*(child.pid for child in children), end=" ", flush=True)
if not children or "TRAINS_TOO" in os.environ:
    threading.Thread(target=train).start()
for child in children:
    child.wait()
"""
SLURM = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "1", "SLURM_NTASKS": "3"}
TORCH = {"WORLD_SIZE": "8", "MASTER_PORT": "1", "TORCHELASTIC_RUN_ID": "secret-plans"}
CLUSTER = {"chief": ["10.9.8.7:1"], "worker": ["b:1", "c:1"], "ps": ["d:1"]}


def tf_config(kind, index):
    return {"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": {"type": kind, "index": index}})}


ENVIRONMENTS = [
    ({**TORCH, "RANK": "5", "LOCAL_RANK": "1", "MASTER_ADDR": "10.9.8.7"}, (5, 8)),
    ({**TORCH, "RANK": "0", "MASTER_ADDR": "localhost"}, (0, 8)),
    ({**TORCH, "RANK": "1", "TORCHELASTIC_RUN_ID": "other"}, (1, 8)),
    ({**SLURM, "SLURM_STEP_NUM_TASKS": "3"}, (1, 3)),
    ({**SLURM, "SLURM_STEP_NUM_TASKS": "3", **TORCH, "RANK": "6"}, (6, 8)),
    ({"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "4"}, (2, 4)),
    ({"PAD": "x" * 100_000, "PMI_RANK": "3", "PMI_SIZE": "4"}, (3, 4)),
    ({"HOROVOD_RANK": "1", "HOROVOD_SIZE": "2"}, (1, 2)),
    (tf_config("worker", 1), (2, 3)),
    (tf_config("ps", 0), (None, None)),
    ({"TF_CONFIG": '{"cluster": ['}, (None, None)),
    (SLURM, (None, None)),
    ({"RANK": "3"}, (None, None)),
    ({"RANK": "-1", "WORLD_SIZE": "2"}, (None, None)),
    ({"RANK": "2", "WORLD_SIZE": "2"}, (None, None)),
]


def places(recording, pids):
    by_pid = {loop["pid"]: (loop["rank"], loop["world_size"]) for loop in recording.report["loops"]}
    return [by_pid[int(pid)] for pid in pids]


def test_each_launchers_environment_gives_a_rank_and_nothing_more(tmp_path):
    recording = record(tmp_path, *python(MARKER), *(json.dumps(e) for e, _ in ENVIRONMENTS))
    pids = recording.stdout.split()
    assert places(recording, pids) == [place for _, place in ENVIRONMENTS]
    jobs = [[rank["job"] for rank in recording.records("rank", pid=pid)] for pid in pids]
    assert jobs[0] == jobs[1] != jobs[2] and len(jobs[0]) == 1
    assert "secret-plans" not in recording.lines and "10.9.8.7" not in recording.lines


def test_unnamed_torchrun_jobs_are_distinguished_by_their_master_address(tmp_path):
    unnamed = {**TORCH, "TORCHELASTIC_RUN_ID": "none"}
    masters = "10.9.8.7", "10.9.8.7", "10.9.8.6", "localhost", "127.0.0.1"
    ranks = ({**unnamed, "RANK": str(i), "MASTER_ADDR": name} for i, name in enumerate(masters))
    recording = record(tmp_path, *python(MARKER), *map(json.dumps, ranks))
    jobs = [recording.records("rank", pid=pid)[0]["job"] for pid in recording.stdout.split()]
    assert [jobs.index(job) for job in jobs] == [0, 0, 2, 3, 3]
    assert "10.9.8" not in recording.lines


@pytest.mark.parametrize("node", [0, 1])
def test_lightnings_launcher_is_itself_the_first_rank_of_its_node(tmp_path, node):
    shared = {"WORLD_SIZE": "6", "NODE_RANK": str(node), "MASTER_PORT": "1"}
    children = (json.dumps({**shared, "LOCAL_RANK": str(local)}) for local in (1, 2))
    recording = record(tmp_path, *python(MARKER), *children, env={**os.environ, "TRAINS_TOO": "1"})
    loops = recording.report["loops"]
    assert [loop["rank"] for loop in loops] == [3 * node + local for local in range(3)]
    assert [str(loop["pid"]) for loop in loops[1:]] == recording.stdout.split()


def test_with_no_probes_the_api_sees_what_the_script_has_set(tmp_path):
    source = """
        os.environ.update(RANK="3", WORLD_SIZE="4")
        with profiler.Profile("logs", QUICK):
            train(1, 3)
    """
    run_job(tmp_path, source)
    (loop,) = Recording(tmp_path / "logs").report["loops"]
    assert (loop["rank"], loop["world_size"]) == (3, 4)


@needs_probes
@pytest.mark.parallel
def test_a_process_that_is_attached_to_has_its_rank(tmp_path):
    sleeper = python("print('ready', flush=True); input()")
    with running(*sleeper, env={**os.environ, "RANK": "1", "WORLD_SIZE": "2"}) as job:
        recording = attach(tmp_path, "--pid", job.pid, "-d", "100ms")
    (rank,) = recording.records("rank")
    assert (rank["pid"], rank["rank"], rank["world_size"]) == (str(job.pid), "1", "2")


def ranks_of(recording):
    return [(rank.get("rank", "0"), rank["world_size"]) for rank in recording.records("rank")]


@needs_probes
@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]], ids=["script", "module"])
@pytest.mark.parallel
def test_a_rank_and_its_script_survive_a_new_title(tmp_path, target):
    (tmp_path / "job.py").write_text(
        "import setproctitle\n"
        "setproctitle.setproctitle('trainer ' + 'x' * 100_000)\n"
        "def spin(depth): return depth and spin(depth - 1)\n"
        "print('ready', flush=True)\n"
        "while True: spin(20)"
    )
    variables = {**os.environ, "RANK": "1", "WORLD_SIZE": "2"}
    with running(sys.executable, *target, env=variables, cwd=tmp_path) as job:
        assert b"RANK" not in pathlib.Path(f"/proc/{job.pid}/environ").read_bytes()
        recording = attach(tmp_path, "--pid", job.pid, "-d", "100ms")
    assert ranks_of(recording) == [("1", "2")]
    assert recording.records("process")[0]["script"] == "job.py"
    assert recording.records("start")[0]["title"] == "job.py"


@needs_probes
@pytest.mark.parametrize("program", [sys.executable, "/usr/bin/python3"], ids=["ours", "system"])
@pytest.mark.parallel
def test_a_rank_that_the_process_sets_late_is_found(tmp_path, program):
    """A Ray worker does this: it has long been running when it learns its rank."""
    source = "import os; print('ready', flush=True); exec(input()); input()"
    with running(program, "-c", source) as job, attached(tmp_path, "--pid", job.pid) as recording:
        await_ticks(recording, 1)
        print("os.environ.update(RANK='2', WORLD_SIZE='4')", file=job.stdin, flush=True)
        wait_until(lambda: ranks_of(Recording(tmp_path)), interval_s=0.2)
    assert ranks_of(recording) == [("2", "4")]
