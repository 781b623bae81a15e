"""A daemon on a shared host: who may use it, who owns each job, and what each user can see."""

import contextlib
import pathlib
import re
import stat

import pytest

from attaching import in_cgroup, new_cgroup
from daemons import SOCKET, Daemon, daemon_on_own_host, own_host, start_paced_job
from fleet_tools import (
    RECORDING_MIB,
    daemon_container,
    manifest,
    of_type,
    rows_of,
    with_deployed_capabilities,
)
from grpc_bytes import profile_request
from harness import needs_root, wait_until
from remote_calls import Call
from users import ALICE, BOB, CAROL, NO_DETAILED_CAPTURES, PYTHON, as_user, status_of, workspace_of

pytestmark = [needs_root, pytest.mark.parallel]
METRICS = "--metrics", "9464"
POD_UID = "8f0c1a52-3b7e-4d11-9c55-0123456789ab"
# The job erases its original environment, as setproctitle does. Each line of input sets its rank.
JOB = """
import ctypes, itertools, os, select, sys
for name, value in os.environ.items():
    os.environ[name] = value
start, end = map(int, open("/proc/self/stat").read().split()[49:51])
ctypes.memset(start, 0, end - start)
library = ctypes.CDLL("./libstallplane.so.0")
print("ready", flush=True)
for step in itertools.count():
    library.stallplane_step_begin(ctypes.c_int64(step))
    if select.select([0], [], [], 0.03)[0]:
        os.environ.update(RANK=input(), WORLD_SIZE="4", MASTER_ADDR="127.0.0.1")
        os.environ.update(TORCHELASTIC_RUN_ID="none", MASTER_PORT="29500")
"""


def replace_file(host, directory, path, text):
    """Replaces a file, in the host's mount namespace only."""
    copy = directory / pathlib.Path(path).name
    copy.write_text(text)
    copy.chmod(0o644)
    host.run("mount", "--bind", copy, path)
    return copy


def test_the_socket_is_open_to_its_group_or_only_to_root_if_there_is_none(tmp_path):
    def access():
        file = pathlib.Path(f"/proc/{host.first_pid}/root{SOCKET}").stat()
        return stat.S_IMODE(file.st_mode), file.st_gid

    def reload(settings):
        count = daemon.log.count("reloaded")
        daemon.reload(NO_DETAILED_CAPTURES + settings)
        daemon.await_log("reloaded", count + 1)

    with own_host() as host:
        groups = replace_file(host, tmp_path, "/etc/group", "root:x:0:\n")
        options = {
            "settings": NO_DETAILED_CAPTURES,
            "prefix": with_deployed_capabilities(),
            "group": None,
        }
        daemon = Daemon(host, tmp_path, **options)
        own_groups = status_of(daemon.process.outer_pid)["Groups"]
        with workspace_of(daemon) as workspace:
            assert f"only root can use the socket {SOCKET}: there is no group" in daemon.log
            assert access() == (0o600, 0)
            assert "for root alone" in " ".join(workspace.record("true").stderr.split())

            groups.write_text(f"root:x:0:\nstallplane:x:{BOB}:\n")
            reload("")
            assert access() == (0o660, BOB)
            refused = workspace.record("true")
            assert "usermod -aG stallplane USER" in " ".join(refused.stderr.split())
            assert not refused.report["recording"]["probes"]
            assert "use sudo" in workspace.stallplane("snapshot", "-o", "no", status=1).stderr
            assert workspace.record("true", user=BOB).report["recording"]["probes"]

            reload(f"[daemon]\ngroup = {ALICE}")
            assert access() == (0o660, ALICE)
            reload("[daemon]\ngroup = *")
            assert access()[0] == 0o666
            reload(f"[daemon]\ngroup = no{CAROL}")
            assert access()[0] == 0o600
        assert status_of(daemon.process.outer_pid)["Groups"] == own_groups
        daemon.stop()


def start_job(workspace, user, *prefix):
    (workspace.home / "train.py").write_text(JOB)
    return workspace.start(*prefix, *as_user(user), *PYTHON, "train.py")


def running_jobs(daemon):
    text = daemon.host.get("127.0.0.1:9464", "/metrics")
    found = re.findall(r"^stallplane_jobs{(.*)} ([1-9]\d*)$", text, re.M)
    return {labels.replace('"', ""): int(count) for labels, count in found}


@contextlib.contextmanager
def nested_cgroups(*names):
    with new_cgroup(2) as (top, _):
        paths = [top.joinpath(*names[: depth + 1]) for depth in range(len(names))]
        paths[-1].mkdir(parents=True)
        try:
            yield paths
        finally:
            for path in reversed(paths):
                wait_until(lambda members=path / "cgroup.procs": not members.read_text())
                path.rmdir()


@pytest.fixture
def same_name_jobs(tmp_path):
    """Four jobs with one name and the same launcher settings, which set their ranks late."""
    cgroups = nested_cgroups(f"pod{POD_UID}", "slurmstepd.scope", "job_4711")
    with cgroups as (pod, _, slurm), own_host() as host:
        replace_file(host, tmp_path, "/etc/passwd", f"alice:x:{ALICE}:{ALICE}::/:/bin/sh\n")
        host.run("mount", "-t", "tmpfs", "-", "/var/log")
        host.run("mkdir", "-p", f"/var/log/pods/vision_worker-0_{POD_UID}")
        daemon = Daemon(host, tmp_path, *METRICS, settings=NO_DETAILED_CAPTURES)
        with workspace_of(daemon) as workspace:
            jobs = [
                start_job(workspace, ALICE, *in_cgroup(pod)),
                start_job(workspace, ALICE, *in_cgroup(pod)),
                start_job(workspace, ALICE, *in_cgroup(pod), "unshare", "--net"),
                start_job(workspace, BOB, *in_cgroup(slurm)),
            ]
            daemon.await_log("is training", 4)
            for rank, job in enumerate(jobs):
                print(rank, file=job.stdin)
            wait_until(lambda: sum("rank=" in labels for labels in running_jobs(daemon)) == 4, 0.3)
            yield daemon, [job.inner_pid for job in jobs]


def test_jobs_have_their_ranks_and_their_owners_labels(same_name_jobs):
    in_pod = "k8s_namespace=vision,k8s_pod=worker-0"
    wanted = [f"job_name=train.py,rank={rank},user=alice,{in_pod}" for rank in range(3)]
    wanted.append(f"job_name=train.py,rank=3,user={BOB},slurm_job=4711,{in_pod}")
    assert running_jobs(same_name_jobs[0]) == dict.fromkeys(wanted, 1)


@pytest.mark.thorough
def test_only_ranks_of_one_job_and_one_owner_share_a_run(same_name_jobs):
    daemon, pids = same_name_jobs
    daemon.reload("[policy]\nlook = 1s\nevery = 1s\nbudget = 100%\n")
    daemon.await_log("; saved ", 3)
    together = {
        frozenset(pids.index(loop["pid"]) for loop in run.report["loops"]) for run in daemon.runs()
    }
    assert together == {frozenset({0, 1}), frozenset({2}), frozenset({3})}
    (of_bob, *_) = daemon.state.glob(f"runs/*-{pids[3]}/verdict.txt")
    assert f"It belongs to user {BOB}, Slurm job 4711," in " ".join(of_bob.read_text().split())


def test_hidden_names_are_in_the_run_and_not_in_the_metrics_or_the_log(tmp_path):
    shipped = manifest("ConfigMap")["data"]["daemon.ini"]
    settings = f"{shipped}[policy]\nlook = 2s\nevery = 3s\nfirst_steps = 1\nbudget = 100%\n"
    with daemon_on_own_host(tmp_path, *METRICS, settings=settings) as daemon:
        job = start_paced_job(daemon.host)
        job.stdin.write("slow\n")
        daemon.await_log("waits for the network")
        ((labels, _),) = running_jobs(daemon).items()
        metrics = daemon.host.get("127.0.0.1:9464", "/metrics")
    placeholder = re.fullmatch("job_name=(job-[0-9a-f]{8})", labels)[1]
    assert f"{placeholder} (pid {job.inner_pid}): " in daemon.log
    verdicts = " ".join(
        word
        for path in daemon.state.glob("runs/*/verdict.txt")
        for word in path.read_text().split()
    )
    for secret in "paced_job", job.peer, "fetch_batch", "user root":
        assert secret in verdicts and secret not in daemon.log + metrics
    assert of_type(rows_of(daemon.runs()[0].logdir), "run")[0]["owner"] == "root"
    assert f"The metrics call it {placeholder}." in verdicts


def test_on_loopback_only_root_and_a_group_may_capture_the_host(tmp_path):
    def capture(user):
        return Call(host, 6009, profile_request(1, (3, "stallplane")), user=user).answer()

    with own_host() as host:
        users = f"nobody:x:65534:65534::/:\nalice:x:{ALICE}:1::/:\nbob:x:{BOB}:1::/:\n"
        replace_file(host, tmp_path, "/etc/passwd", users)
        replace_file(host, tmp_path, "/etc/group", "operators:x:7:bob\n")
        daemon = Daemon(host, tmp_path, "--grpc", 6009, settings=NO_DETAILED_CAPTURES)
        refused = capture(BOB)
        assert refused.status == "PERMISSION_DENIED" and "`group` in [grpc]" in refused.details
        daemon.reload(NO_DETAILED_CAPTURES + "[grpc]\ngroup = operators")
        daemon.await_log("reloaded")
        assert capture(ALICE).status == "PERMISSION_DENIED"
        assert "recording the host" not in daemon.log
        assert capture(BOB).status == "OK"


def test_a_recording_that_would_pass_the_daemons_memory_limit_is_refused(tmp_path):
    with own_host() as host:
        # Fake the memory files that the daemon would read in a container, for both cgroup versions.
        host.run("mount", "-t", "tmpfs", "-", "/sys/fs/cgroup")
        files = pathlib.Path(f"/proc/{host.first_pid}/root/sys/fs/cgroup")
        (files / "memory").mkdir()
        daemon = Daemon(host, tmp_path, settings=NO_DETAILED_CAPTURES)
        with workspace_of(daemon) as workspace:
            for name in "memory.max", "memory/memory.limit_in_bytes":
                (files / name).write_text(f"{1 << 30}\n")
            caller = workspace.caller(ALICE)
            assert caller.send("call(request(CHECK))") == "granted"

            def request_with_free_mib(free_mib):
                for name in "memory.current", "memory/memory.usage_in_bytes":
                    (files / name).write_text(f"{(1024 - free_mib) << 20}\n")
                return caller.send("hold_collector()")

            # The daemon keeps a reserve for itself, and also counts recordings that are starting.
            reserve_mib = 128
            assert "memory limit has no room" in request_with_free_mib(
                reserve_mib + RECORDING_MIB - 1
            )
            assert request_with_free_mib(reserve_mib + RECORDING_MIB) == "granted"
            assert request_with_free_mib(reserve_mib + 2 * RECORDING_MIB) == "granted"


@pytest.mark.thorough
def test_the_pods_command_names_cgroups_as_the_node_does(tmp_path):
    *enter, _ = daemon_container()["command"]
    with new_cgroup(2) as (group, name), own_host() as host:
        pod = *in_cgroup(group / "inner"), "unshare", "--cgroup", *with_deployed_capabilities()
        Daemon(host, tmp_path, settings=NO_DETAILED_CAPTURES, prefix=[*pod, *enter])
        assert f"0::{name}/inner\n" in host.run(*pod, *enter, "cat", "/proc/self/cgroup").stdout
        assert "0::/\n" in host.run(*pod, "cat", "/proc/self/cgroup").stdout
