"""Unprivileged users record through a daemon, which runs in the test's own namespaces."""

import json
import os
import pathlib
import re
import shutil
import signal

import pytest

from attaching import OWN_PID_NAMESPACE, await_sleep, cgroup_homes, in_cgroup, new_cgroup
from daemons import Daemon, daemon_on_own_host, inner_pid
from harness import PROGRAMS, ROOT, STALLPLANE, Recording, needs_root, wait_until
from loaded_probes import brokers_of
from users import (
    ALICE,
    BOB,
    CAROL,
    NO_DETAILED_CAPTURES,
    PYTHON,
    UNUSED_ID,
    as_user,
    assert_has_no_privilege,
    status_of,
    workspace_of,
)

pytestmark = [needs_root, pytest.mark.parallel]
SETTINGS = f"""{NO_DETAILED_CAPTURES}
    [users]
    max_recordings = 3
    max_recordings_each = 2
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with daemon_on_own_host(tmp_path_factory.mktemp("daemon"), settings=SETTINGS) as running:
        yield running


@pytest.fixture
def workspace(daemon):
    before = set(daemon.processes())
    with workspace_of(daemon) as made:
        made.collectors = lambda: set(daemon.processes()) - before
        yield made
    wait_until(lambda: not made.collectors())


@pytest.mark.guest
def test_a_user_records_their_job_with_stacks_and_owns_the_files(workspace):
    source = "import time\ndef fetch_batch(): time.sleep(0.02)\nfor _ in range(15): fetch_batch()"
    recording = workspace.record("--", *PYTHON, "-c", source)
    assert recording.report["recording"]["probes"] and recording.report["complete"]
    assert "fetch_batch" in recording.lines and "nanosleep;" in recording.lines
    assert {path.stat().st_uid for path in recording.logdir.rglob("*")} == {ALICE}
    assert not re.search(r"ffff[0-9a-f]{12}", recording.lines)  # an address in the kernel
    assert not re.search("left out|privileged|CAP_", recording.stderr)


def train_on_doubles(workspace):
    for name in "libtorch_cpu.so", "libtensorflow_cc.so", "libjax_common.so":
        workspace.copy(PROGRAMS / "double/libframework.so", name)
    script = workspace.copy(ROOT / "tests/programs/framework_double.py")
    return workspace.record("--", *PYTHON, script, workspace.home, 5, "--beside-daemon", input="")


@pytest.mark.guest
def test_a_users_framework_gets_uprobes_from_the_sandboxed_collector(workspace):
    loops = train_on_doubles(workspace).report["loops"]
    steps = {loop["source"]: len(loop["steps"]) for loop in loops}
    assert (steps["pytorch"], steps["tensorflow"]) == (5, 5)


@pytest.mark.thorough
def test_a_user_can_probe_only_a_limited_number_of_libraries(workspace):
    for copy in range(20):
        workspace.copy(PROGRAMS / "double/libframework.so", f"libjax_common.so.{copy}")
    source = "import ctypes, glob; [*map(ctypes.CDLL, glob.glob('./libjax*'))]; print(flush=True)"
    job = workspace.start(*as_user(ALICE), *PYTHON, "-c", f"{source}; input()")
    warnings = workspace.record("--pid", job.inner_pid, "-d", "50ms").report["warnings"]
    assert sum("more than 16 framework libraries" in warning for warning in warnings) == 1


def test_stallplane_start_records_through_the_daemon(workspace):
    job = workspace.copy(PROGRAMS / "api-job"), "basics", "logs"
    command = "env", f"LD_LIBRARY_PATH={workspace.home}", *job
    workspace.host.run(*as_user(ALICE), *command, cwd=workspace.home)
    steps = Recording(workspace.home / "logs").steps
    assert [step["number"] for step in steps] == [3, 4, 5, 6, 7]
    assert all(step["thread_ns"] for step in steps)


# Alice may not trace any of these processes, though /proc shows all but the first three as hers.
def processes_alice_may_not_trace(workspace):
    def python(source):
        source = f"import ctypes, os; prctl = ctypes.CDLL(None).prctl; {source}; print(flush=True)"
        return workspace.start(*PYTHON, "-c", f"{source}; input()")

    alice = f"os.setresgid(*[{ALICE}] * 3); os.setresuid"
    return [
        workspace.idler(),
        workspace.idler(*as_user(BOB)),
        python(f"{alice}(*[{ALICE}] * 3); prctl(4, 0)"),
        python(f"{alice}({ALICE}, {ALICE}, {BOB}); prctl(4, 1)"),
        python(f"{alice}({BOB}, {ALICE}, {ALICE}); prctl(4, 1)"),
        workspace.idler(*as_user(ALICE, BOB)),
        workspace.idler(*as_user(ALICE), "--inh-caps=+net_raw", "--ambient-caps=+net_raw"),
    ]


@pytest.mark.guest
def test_another_users_process_is_refused_and_so_is_a_privileged_one(workspace):
    others = {process.inner_pid for process in processes_alice_may_not_trace(workspace)}
    harmless = "+ipc_lock,+sys_nice,+wake_alarm,+block_suspend"
    own = workspace.idler(*as_user(ALICE), f"--inh-caps={harmless}", f"--ambient-caps={harmless}")

    refused = workspace.record("--pid", ",".join(map(str, others)), "-d", "1s", status=125)
    assert "other users, or are privileged" in refused.stderr
    assert not list(refused.logdir.rglob("*.stallplane"))

    everything = workspace.record("--all", "-d", "50ms")
    assert "Other users' processes are left out" in everything.stderr
    names = {thread["pid"]: thread["name"] for thread in everything.report["threads"]}
    assert names.pop(own.inner_pid) == "cat" and set(names.values()) <= {"capture-writer"}


def test_a_pid_that_is_reused_after_it_was_checked_is_refused(workspace):
    workspace.host.run("cp", shutil.which("cat"), "/run/bait")
    root = workspace.caller(0)
    pid = root.send(f"start_bait('/run/bait', {ALICE})")
    if pid == "None":
        pytest.skip("needs fanotify's permission events")
    print(f"swap_bait({ALICE})", file=root.stdin)
    refused = workspace.record("--pid", pid, "-d", "1s", status=125)
    assert root.stdout.readline().strip() == pid
    root.send(f"os.kill({pid}, signal.SIGKILL)")
    assert "nothing was recorded: the processes belong to other users" in refused.stderr


@pytest.mark.guest
def test_tracing_stops_at_a_privileged_exec_and_the_program_runs_unharmed(workspace):
    net_raw = r"b'\1\0\0\2\0\x20' + bytes(14)"
    grant = f"import os; os.setxattr('/run/capable', 'security.capability', {net_raw})"
    setup = f"""
        for name in setuid setgid capable plain; do cp /bin/cat /run/$name; done
        cp /usr/bin/timeout /run/starter; cp /bin/cat /run/started
        chmod u+s /run/setuid; chmod g+s /run/setgid /run/starter
        {" ".join(PYTHON)} -c "{grant}"
        echo classified > /run/secret; chmod 600 /run/secret
    """
    workspace.host.run("sh", "-ec", setup)
    job = """
        /run/setuid /run/secret
        /run/setgid /dev/null
        /run/capable /proc/self/status | grep CapEff
        /run/starter 60 /run/started /dev/null
        /run/plain /dev/null
    """
    recording = workspace.record("--level", "full", "--", "sh", "-ec", job)
    assert recording.stdout.split() == ["classified", "CapEff:", "0000000000002000"]
    names = {record["name"] for record in recording.records("thread", event="exec")}
    assert names == {"sh", "grep", "plain"} and "/run/secret" not in recording.lines
    assert any("ran a privileged program" in text for text in recording.report["warnings"])


def test_another_users_preemptor_or_lock_holder_is_not_named(workspace):
    cpu = "taskset", "-c", min(os.sched_getaffinity(0))
    workspace.host.run("sh", "-ec", "cp /bin/sh /run/bobs-secret; touch /run/lock")
    spin = "exec 3< /run/lock; flock 3; echo ready; while :; do :; done"
    bob = workspace.start(*as_user(BOB), *cpu, "/run/bobs-secret", "-c", spin)
    source = (
        "import fcntl, threading\n"
        "threading.Thread(target=fcntl.flock, args=(open('/run/lock'), fcntl.LOCK_EX)).start()\n"
        "print(flush=True)\n"
        "while True: pass"
    )
    alice = workspace.start(*as_user(ALICE), *cpu, *PYTHON, "-c", source)
    await_sleep(alice.outer_pid, "lock_")
    recording = workspace.record("--all", "-d", "300ms")
    assert "behind [another user]" in recording.stderr and "user], outside" not in recording.stderr
    cycles = recording.records("cycle")
    assert "bobs-secret" not in recording.lines and recording.records("stack", syscall="flock")
    assert "[another user]" in {cycle.get("rival") for cycle in cycles}
    assert str(bob.inner_pid) not in {cycle.get("rival_pid") for cycle in cycles}


def test_a_waker_is_named_only_if_it_belongs_to_the_user(workspace):
    workspace.host.run("mkfifo", "-m", "666", "/run/fifo")
    bob = workspace.start(
        *as_user(BOB), "sh", "-c", "echo; while :; do echo; sleep 0.02; done > /run/fifo"
    )
    job = "exec < /run/fifo; for i in 1 2 3 4 5; do read line; done; sleep 0.05; true"
    recording = workspace.record("--", "sh", "-c", job)
    wakers = {cycle.get("waker_tid") for cycle in recording.records("cycle")}
    own = {thread["tid"] for thread in recording.records("thread")}
    assert recording.records("cycle", resource="/run/fifo") and wakers & own
    assert str(bob.inner_pid) not in wakers


def limit_of(pid, name):
    return re.search(rf"Max {name} +\S+ +(\S+)", pathlib.Path(f"/proc/{pid}/limits").read_text())[1]


def assert_confined(collector, file_id):
    assert_has_no_privilege(collector, file_id)
    for thread in os.listdir(f"/proc/{collector}/task"):
        status = status_of(thread)
        filters = int(status["Seccomp_filters"][0])
        assert filters == int(status_of("self")["Seccomp_filters"][0]) + 1
    assert limit_of(collector, "core file size") == "0"
    growth = int(limit_of(collector, "data size")) - 1024 * int(status_of(collector)["VmSize"][0])
    assert 0.75 < growth / 2**30 < 1.25


def test_a_users_collector_is_sandboxed_has_their_file_rights_and_is_protected_from_them(workspace):
    alice = workspace.caller(ALICE)
    assert alice.send("instruct(unread_pipe(), level=1)") == "granted"
    (collector,) = workspace.collectors()
    assert_confined(collector, ALICE)
    assert limit_of(collector, "file size") == "0"
    assert pathlib.Path(f"/proc/{collector}/oom_score_adj").read_text() == "1000\n"
    for pid in map(inner_pid, [collector, *brokers_of(collector)]):
        assert alice.send(f"libc.kill({pid}, 0)") == "-1"
        assert alice.send(f"os.access('/proc/{pid}/mem', os.R_OK)") == "False"


def test_the_monitor_is_sandboxed_and_owns_no_file(workspace):
    _, monitor = workspace.daemon.processes()
    assert_confined(monitor, UNUSED_ID)


def test_the_capture_is_written_under_the_users_own_limits(workspace):
    job = "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=20000"
    recording = workspace.record("--level", "full", "--", *job, prefix=("prlimit", "--fsize=4096"))
    assert "the recording ended early" in recording.stderr and "too large" in recording.stderr
    (capture,) = recording.logdir.rglob("*.stallplane")
    assert capture.stat().st_size == 4096


@pytest.mark.thorough
def test_an_abandoned_collector_that_is_blocked_on_its_pipe_exits(workspace):
    workspace.caller(ALICE).send("stall_collector()")
    (collector,) = workspace.collectors()
    await_sleep(collector, "pipe_write")
    wait_until(lambda: not workspace.collectors())


def test_malformed_requests_are_refused(workspace):
    alice, root = workspace.caller(ALICE), workspace.caller(0)
    for message in (
        "b'?'",
        "request(CHECK)[:-1]",
        "request(CHECK) + bytes(100_000)",
        "request(99)",
        "b'GET / HTTP/1.0\\r\\n'",
        "request(COLLECTOR), 0",
        "request(CHECK), *[0] * 200",
    ):
        assert "garbled" in alice.send(f"call({message})"), message
    assert "another release" in alice.send("call(request(CHECK, protocol=1))")
    assert "garbled" in root.send("call(request(SNAPSHOT))")
    assert "regular file" in root.send("call(request(SNAPSHOT), unread_pipe())")

    for arguments, refusal in (
        ("unread_pipe(), size=100", "garbled"),
        ("unread_pipe(), level=9", "garbled"),
        ("unread_pipe(), scope=9", "garbled"),
        ("unread_pipe(), role=1", "only the daemon"),
        (f"unread_pipe(), COMMAND, {root.inner_pid}", "not a child"),
        ("os.memfd_create('capture')", "only to a pipe"),
    ):
        assert refusal in alice.send(f"instruct({arguments})")
        wait_until(lambda: not workspace.collectors(), 0.002)
    assert alice.send("call(request(CHECK))") == "granted"


def test_a_descriptor_that_is_slow_to_close_does_not_block_the_daemon(workspace):
    alice = workspace.caller(ALICE)
    nsenter = workspace.daemon.process  # nsenter stops and continues together with its child
    workspace.daemon.signal(signal.SIGSTOP)
    try:
        wait_until(lambda: status_of(nsenter.pid)["State"][0] == "T")
        assert alice.send("send_lingering_socket()") == "None"
    finally:
        nsenter.send_signal(signal.SIGCONT)
    assert "garbled" in alice.send("reply_on(held[-1])")
    workspace.stallplane("snapshot", "-o", "logs", status=1)
    assert alice.send("call(request(CHECK))") == "granted"


def test_a_flood_of_connections_blocks_no_other_user_and_leaks_no_descriptors_or_log_lines(
    workspace,
):
    descriptors = pathlib.Path(f"/proc/{workspace.daemon.process.outer_pid}/fd")
    at_rest, lines = len(os.listdir(descriptors)), workspace.daemon.log.count("\n")
    flooder = workspace.caller(BOB)
    assert "too many connections" in flooder.send("flood()")
    assert workspace.record("--", "true").report["recording"]["probes"]
    assert workspace.caller(0).send("call(request(CHECK))") == "granted"
    # The kernel uses the lowest free descriptor, so the table's size bounds the peak count.
    status = (descriptors.parent / "status").read_text()
    assert int(status.split("FDSize:")[1].split()[0]) <= 128
    workspace.end(flooder)
    wait_until(lambda: len(os.listdir(descriptors)) <= at_rest + 1)
    assert workspace.daemon.log.count("\n") - lines < 30 and "go unlogged" in workspace.daemon.log


@pytest.mark.thorough
def test_a_silent_connection_is_dropped(workspace):
    assert "no request came" in workspace.caller(ALICE).send("reply_on(connect())")


def test_recordings_are_limited_for_each_user_and_in_total_but_not_for_root(workspace):
    alice, bob, carol, root = (workspace.caller(user) for user in (ALICE, BOB, CAROL, 0))
    assert [alice.send("hold_collector()") for _ in range(2)] == ["granted"] * 2
    fallen_back = workspace.record("--", "true")
    assert "going on without the daemon" in fallen_back.stderr
    assert "one user, 2" in fallen_back.stderr and not fallen_back.report["recording"]["probes"]
    assert bob.send("hold_collector()") == "granted"
    assert "as it allows, 3" in carol.send("hold_collector()")
    assert root.send("hold_collector()") == "granted"
    alice.send("let_go()")
    wait_until(lambda: carol.send("call(request(CHECK))") == "granted")


def test_only_root_gets_a_snapshot(workspace):
    refused = workspace.stallplane("snapshot", "-o", "mine", status=1)
    assert "only root" in refused.stderr and not list(workspace.home.rglob("*.stallplane"))
    done = workspace.stallplane("snapshot", "--last", "1m", "-o", "roots", user=0)
    assert "xprof --logdir roots" in done.stdout and Recording(workspace.home / "roots").xspace


def test_a_client_that_cannot_be_served_is_told_why(workspace):
    nested = workspace.record("--", "true", prefix=OWN_PID_NAMESPACE)
    assert "its own PID namespace" in nested.stderr
    misnamed = workspace.record("--socket", "/run/none", "--", "true")
    assert "cannot connect to /run/none" in misnamed.stderr
    assert not workspace.record("--no-daemon", "--", "true").report["recording"]["probes"]
    elsewhere = "env", "STALLPLANE_SOCKET=/run/none"
    done = workspace.stallplane("snapshot", "-o", "logs", prefix=elsewhere, status=1)
    assert "/run/none" in done.stderr and "start `stallplane daemon`" in done.stderr


@pytest.mark.thorough
def test_a_client_times_out_if_the_daemon_does_not_answer(workspace):
    source = (
        "import os, socket; os.umask(0);"
        "silent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "silent.bind('/run/silent'); silent.listen(); print(flush=True); input()"
    )
    workspace.start(*PYTHON, "-c", source)
    stderr = workspace.record("--socket", "/run/silent", "--", "true").stderr
    assert "going on without the daemon" in stderr and "does not answer" in stderr


def test_doctor_asks_for_no_sudo_while_the_daemon_answers(workspace):
    def examine(*variables, status):
        prefix = "env", "PATH=/nowhere", *variables, shutil.which("setpriv"), *as_user(ALICE)[1:]
        done = workspace.host.run(
            *prefix, workspace.binary, "doctor", "--json", cwd="/", status=status
        )
        return {check["id"]: check for check in json.loads(done.stdout)["checks"]}

    checks = examine(status=0)
    assert [checks[id]["status"] for id in ("daemon", "sudo", "cap_bpf")] == ["ok"] * 3
    assert "through the daemon" in checks["cap_bpf"]["found"]
    checks = examine("STALLPLANE_SOCKET=/run/none", status=1)
    assert [checks[id]["status"] for id in ("daemon", "cap_bpf")] == ["warning", "failed"]


@pytest.mark.thorough
def test_the_daemons_own_user_records_anybody_and_others_only_their_own(workspace):
    granted = "+bpf,+perfmon,+sys_admin,+sys_ptrace,+syslog,+dac_read_search,+setuid,+setgid,+kill"
    prefix = *as_user(ALICE), f"--inh-caps={granted}", f"--ambient-caps={granted}"
    socket = "--socket", workspace.home / "socket"
    daemon = Daemon(
        workspace.host,
        workspace.home,
        *socket,
        settings=SETTINGS,
        binary=workspace.binary,
        prefix=prefix,
    )
    source = "def waits_here(): print(flush=True); input()\nwaits_here()"
    bobs, roots = workspace.start(*as_user(BOB), *PYTHON, "-c", source), workspace.idler()
    for user, seen in (ALICE, [bobs, roots]), (BOB, [bobs]):
        pids = f"{bobs.inner_pid},{roots.inner_pid}"
        recording = workspace.record(*socket, "--pid", pids, "-d", "50ms", user=user)
        assert {t["pid"] for t in recording.report["threads"]} == {job.inner_pid for job in seen}
        assert "waits_here" in recording.lines
    daemon.stop()


@pytest.mark.thorough
def test_a_user_who_records_a_cgroup_gets_only_their_own_processes(workspace):
    with new_cgroup(min(cgroup_homes())) as (group, _):
        jobs = [workspace.idler(*in_cgroup(group), *as_user(user)) for user in (ALICE, BOB)]
        try:
            threads = workspace.record("--cgroup", group, "-d", "50ms").report["threads"]
        finally:
            for job in jobs:
                workspace.end(job)
    assert [thread["pid"] for thread in threads] == [jobs[0].inner_pid]


def test_a_live_socket_is_left_alone_and_a_stale_one_is_replaced(workspace, tmp_path):
    options = "--config", "/dev/null", "--state-dir", tmp_path / "state"
    second = workspace.host.run(STALLPLANE, "daemon", *options, status=1)
    assert "another daemon is listening" in second.stderr
    assert workspace.caller(ALICE).send("call(request(CHECK))") == "granted"

    source = "import socket; socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).bind('/run/old')"
    workspace.host.run(*PYTHON, "-c", source)
    Daemon(workspace.host, tmp_path, "--socket", "/run/old", settings=SETTINGS).stop()
    workspace.host.run("test", "!", "-e", "/run/old")
