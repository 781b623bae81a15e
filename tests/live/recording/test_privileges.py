"""Recording with sudo, no privilege, no BTF or a full disk. Mounts are in private namespaces."""

import json
import os
import pathlib
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from attaching import OWN_PID_NAMESPACE, attach, evidence_of, running
from daemons import command_of
from harness import (
    BUILD,
    PROGRAMS,
    STALLPLANE,
    TIMEOUT_S,
    WORKLOADS,
    Recording,
    collector_of,
    needs_root,
    python,
    record,
    record_command,
    run,
)
from loaded_probes import assert_unloaded, brokers_of, probes_of
from seccomp_filter import filtering
from users import PYTHON, UNUSED_ID, assert_has_no_privilege

pytestmark = [needs_root, pytest.mark.parallel]
MIN_CAPABILITIES = ["setpriv", "--bounding-set=-all,+bpf,+perfmon"]
USER = pwd.getpwnam("nobody")
AS_USER = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
SHOW_IDENTITY = (
    "echo uid $(id -u) groups $(id -G) caps $(awk '/CapEff/{print $2}' /proc/self/status)"
)


def with_mounts(script):
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "-"]


MAY_SUDO = with_mounts(
    "mount -t tmpfs -o mode=755 - /etc/sudoers.d;"
    "echo 'nobody ALL=(root) NOPASSWD: ALL' > /etc/sudoers.d/nobody; chmod 440 /etc/sudoers.d/*"
)


@pytest.fixture
def home():
    """A directory that the unprivileged user owns, with copies of the binaries."""
    with tempfile.TemporaryDirectory() as name:
        for path in STALLPLANE, BUILD / "libstallplane.so.0", BUILD / "demo":
            shutil.copy(path, name)
        shutil.chown(name, USER.pw_uid)
        yield pathlib.Path(name)


def record_as_user(home, prefix, script, **options):
    return record(
        home / "logs",
        "sh",
        "-c",
        script,
        binary=home / "stallplane",
        prefix=prefix,
        cwd=home,
        **options,
    )


def assert_all_is_the_users(recording):
    assert recording.printed("uid") == str(USER.pw_uid)
    assert recording.printed("groups") == str(USER.pw_gid)
    assert int(recording.printed("caps"), 16) == 0
    assert {path.stat().st_uid for path in recording.logdir.rglob("*")} == {USER.pw_uid}


def test_only_the_collector_runs_under_sudo(home):
    prefix = [*MAY_SUDO, *AS_USER, "env", "VIRTUAL_ENV=mine"]
    recording = record_as_user(
        home, prefix, f"{SHOW_IDENTITY}; echo env $VIRTUAL_ENV; cat; ./demo", input="stdin intact\n"
    )
    assert_all_is_the_users(recording)
    assert recording.printed("env") == "mine" and recording.printed("stdin") == "intact"
    assert recording.report["recording"]["probes"]
    assert recording.steps[-1]["thread_ns"]["running"] > 0


def test_started_through_sudo_the_job_and_the_files_are_the_users(home):
    recording = record_as_user(home, [*MAY_SUDO, *AS_USER, "sudo", "-n"], SHOW_IDENTITY)
    assert_all_is_the_users(recording)
    assert recording.report["recording"]["probes"]


def test_the_collector_drops_the_privilege_that_it_got_from_sudo(home):
    binary = home / "stallplane"
    command = record_command(home / "logs", "sh", "-c", "echo ready; exec cat", binary=binary)
    with running(*MAY_SUDO, *AS_USER, *command, cwd=home) as tracer:
        ours = [pid for pid in os.listdir("/proc") if f"{binary}\0collect\0" in command_of(pid)]
        (collector,) = filter(brokers_of, ours)
        assert_has_no_privilege(collector, USER.pw_uid)
        tracer.communicate(timeout=TIMEOUT_S)


def test_roots_collector_drops_root_and_ends_with_its_broker(tmp_path):
    command = record_command(tmp_path, "sh", "-c", "echo ready; cat; exit 7")
    with running(*command, stderr=subprocess.PIPE) as tracer:
        collector = collector_of(tracer)
        assert_has_no_privilege(collector, UNUSED_ID)
        probes = probes_of(collector)
        os.kill(*brokers_of(collector), signal.SIGKILL)
        assert_unloaded(probes)
        stderr = tracer.communicate(timeout=TIMEOUT_S)[1]
    assert tracer.returncode == 7 and "the collector ended unexpectedly" in stderr
    assert not Recording(tmp_path).report["complete"]


def test_under_hidepid_root_still_sees_every_process(tmp_path):
    source = "def waits_here(): print(flush=True); input()\nwaits_here()"
    script = f"""
        mount -t proc -o hidepid=invisible proc /proc
        sh -c 'echo $$ > {tmp_path}/sleeper; exec sleep 600' |
        {" ".join(AS_USER + list(PYTHON))} -c '{source}' | {{
            read ready; {STALLPLANE} record -o {tmp_path} --all -d 50ms
            kill $(cat {tmp_path}/sleeper); }}
    """
    run(*OWN_PID_NAMESPACE, "sh", "-c", script)
    assert "waits_here" in Recording(tmp_path).lines


def test_through_sudo_other_users_are_not_named_and_a_job_that_becomes_root_is_read(home):
    cpu = "taskset", "-c", min(os.sched_getaffinity(0))
    spin = "echo ready; while :; do :; done"
    source = "import time\ndef as_root():\n while time.process_time() < 0.3: pass\nas_root()"
    job = f"exec {' '.join(map(str, cpu))} sudo -n {' '.join(PYTHON)} -c '{source}'"
    with running(*cpu, shutil.copy("/bin/sh", home / "roots-secret"), "-c", spin) as preemptor:
        recording = record_as_user(home, MAY_SUDO + AS_USER, job)
    cycles = recording.records("cycle")
    assert "[another user]" in {cycle.get("rival") for cycle in cycles}
    assert str(preemptor.pid) not in {cycle.get("rival_pid") for cycle in cycles}
    assert "roots-secret" not in recording.lines and "as_root" in recording.lines


@pytest.mark.parametrize(
    ("before", "is_tried"),
    [
        (AS_USER, False),
        ([*AS_USER[:-1], "--groups=sudo"], True),
        ([*AS_USER, "env", "STALLPLANE_SUDO=1"], True),
        ([*AS_USER, "--no-new-privs", "env", "STALLPLANE_SUDO=1"], False),
    ],
)
def test_sudo_is_tried_only_where_it_may_work_and_its_error_is_recorded(home, before, is_tried):
    (home / "sudo").write_text(f"#!/bin/sh\n: > {home}/tried; echo 'sudo: not today' >&2; exit 1")
    (home / "sudo").chmod(0o755)
    prefix = [*with_mounts("mount -t tmpfs - /etc/sudoers.d"), *before, "env", f"PATH={home}:/bin"]
    recording = record_as_user(home, prefix, "true")
    expected = "sudo failed: sudo: not today" if is_tried else "sudo was not tried"
    assert expected in " ".join(recording.stderr.split()) and expected in recording.lines
    assert (home / "tried").exists() == is_tried


def test_under_sudo_the_static_build_keeps_the_groups_of_a_user_known_only_to_nss(home):
    if "systemd" not in pathlib.Path("/etc/nsswitch.conf").read_text():
        pytest.skip("needs libnss-systemd, to stand in for LDAP")
    user = {"userName": "remote", "uid": 61001, "gid": 61001, "homeDirectory": "/far/away"}
    group = {"groupName": "datasets", "gid": 61005}
    records = {"remote.user": user, "61001.user": user, "datasets.group": group}
    (home / "userdb").mkdir()
    for name, fields in {**records, "remote:datasets.membership": {}}.items():
        (home / "userdb" / name).write_text(json.dumps(fields))
    shutil.chown(home, 61001)
    mounts = with_mounts(f"mount -t tmpfs - /run; cp -r {home}/userdb /run")
    prefix = [*mounts, "env", "SUDO_UID=61001", "SUDO_GID=61001"]
    binary = shutil.copy(BUILD / "static/stallplane", home / "static")
    job = "sh", "-c", "id -G; echo $HOME"
    recording = record(home / "logs", *job, binary=binary, prefix=prefix, cwd=home)
    assert recording.stdout.splitlines() == ["61001 61005", "/far/away"]


def test_tracing_capabilities_suffice_and_are_not_inherited(home):
    prefix = [*AS_USER, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
    recording = record_as_user(home, prefix, SHOW_IDENTITY, options=["--no-sudo"])
    assert_all_is_the_users(recording)
    assert recording.report["recording"]["probes"]


def test_no_capability_for_tracing_and_no_descriptor_reaches_the_job(home):
    granted = "+bpf,+perfmon,+sys_admin,+sys_ptrace,+syslog"
    prefix = [*AS_USER, f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    script = "grep -E 'Cap(Inh|Prm|Eff|Amb)' /proc/self/status; ls /proc/$$/fd"
    lines = record_as_user(home, prefix, script).stdout.splitlines()
    assert [int(line.split()[1], 16) for line in lines[:4]] == [0] * 4
    assert lines[4:] == ["0", "1", "2"]


@pytest.mark.thorough
@pytest.mark.serial
def test_with_minimal_capabilities_a_frameworks_steps_are_inferred_with_a_notice(tmp_path):
    prefix = MIN_CAPABILITIES
    job = f"echo started >&2; exec {sys.executable} {WORKLOADS}/torch_http_store.py"
    recording = record(tmp_path, "sh", "-c", job, prefix=prefix)
    notice, started, *_ = recording.stderr.splitlines()
    assert "CAP_SYS_ADMIN" in notice and "inferred" in notice and started == "started"
    assert recording.report["loops"][0]["source"] == "inferred"
    assert abs(len(recording.steps) - 40) <= 2
    finding = recording.report["findings"][0]
    assert finding["cause"] == "network" and "fetch_object" in evidence_of(finding)


def test_through_sudo_a_user_attaches_only_to_their_own_processes(home):
    idler = "sh", "-c", "echo ready; exec cat"
    options = {"binary": home / "stallplane", "prefix": MAY_SUDO + AS_USER, "cwd": home}
    with running(*AS_USER, *idler) as own, running(*idler) as roots:
        both = attach(home / "both", "--pid", f"{own.pid},{roots.pid}", "-d", "50ms", **options)
        refused = attach(home / "other", "--pid", roots.pid, status=125, **options)
    assert [thread["pid"] for thread in both.report["threads"]] == [own.pid]
    assert "Other users' processes are left out" in both.stderr
    assert "belong to other users" in refused.stderr and "under sudo" in refused.stderr


@pytest.mark.parametrize(("prefix", "options"), [([], []), (MAY_SUDO, ["--no-sudo"])])
def test_with_no_privilege_the_job_is_sampled_and_the_report_says_why(home, prefix, options):
    recording = record_as_user(home, prefix + AS_USER, "exec ./demo", options=options)
    (warning,) = (w for w in recording.report["warnings"] if w.startswith("Sampled"))
    assert "CAP_BPF and CAP_PERFMON" in warning and "sudo" in warning
    assert recording.report["recording"]["source"] == "sampled"
    assert len(recording.steps) == 40
    assert all(step["input_ns"] and step["thread_ns"] for step in recording.steps)
    assert any(thread["running_ns"] for thread in recording.report["threads"])


def test_root_without_capabilities_still_records_the_gpu(tmp_path):
    prefix = [
        "setpriv",
        "--bounding-set=-sys_admin,-bpf,-perfmon",
        "env",
        f"LD_LIBRARY_PATH={PROGRAMS}/double",
    ]
    recording = record(tmp_path, PROGRAMS / "cuda-job", 3, prefix=prefix)
    assert "--cap-add" in " ".join(recording.report["warnings"])
    assert [step["gpu"]["kernels"] for step in recording.steps] == [6, 6, 6]


def test_root_with_no_btf_gets_the_sampler_and_the_reason(tmp_path):
    prefix = with_mounts("mount -t tmpfs - /sys/kernel/btf")
    report = record(tmp_path, "true", prefix=prefix).report
    assert report["recording"]["source"] == "sampled"
    assert "CONFIG_DEBUG_INFO_BTF" in " ".join(report["warnings"])


def test_an_unwritable_directory_is_an_error_before_the_job_starts(home):
    (home / "logs").mkdir()
    recording = record_as_user(home, AS_USER, "echo started", status=125)
    (message,) = recording.stderr.splitlines()
    assert "Permission denied" in message and "-o" in message and not recording.stdout


def test_a_full_disk_is_an_error_before_the_job_starts(tmp_path):
    prefix = with_mounts(f"mount -t tmpfs -o size=4k - {tmp_path}; echo > {tmp_path}/filler")
    recording = record(tmp_path, "echo", "started", prefix=prefix, status=125)
    (message,) = recording.stderr.splitlines()
    assert "No space left" in message and "free some space" in message and not recording.stdout


def test_a_disk_that_fills_ends_the_recording_but_not_the_job(tmp_path):
    script = f"""
        mount -t tmpfs -o size=64k - {tmp_path}
        job='{PROGRAMS}/storm pingpong 50000; sleep 1.5; exit 7'
        {STALLPLANE} record --max-size none -o {tmp_path} -- sh -c "$job"
        echo status $?
        find {tmp_path} -name '*.pb.*'
        {STALLPLANE} report {tmp_path}
    """
    done = run("unshare", "--mount", "sh", "-c", script)
    assert "status 7" in done.stdout and ".xplane.pb." not in done.stdout
    assert "the recording ended early" in done.stderr and "No space left" in done.stderr
    assert "damaged or cut off" in done.stdout


@pytest.mark.smoke
def test_minimal_capabilities_suffice_on_a_kernel_that_lacks_some_types(tmp_path):
    assert record(tmp_path, "sleep", "0.1", prefix=MIN_CAPABILITIES).report["recording"]["probes"]


@pytest.mark.guest
@pytest.mark.serial
def test_where_perf_is_refused_stacks_and_steps_come_from_the_schedulers_tick(tmp_path):
    """Debian's perf_event_paranoid of 3 refuses perf. Elsewhere a seccomp filter refuses it."""
    source = (
        "import time\n"
        "def fetch_batch(): time.sleep(0.05)\n"
        "def train_step(until):\n"
        "    while time.monotonic() < until: pass\n"
        "for step in range(40):\n"
        "    fetch_batch()\n"
        "    train_step(time.monotonic() + 0.05)"
    )
    prefix = MIN_CAPABILITIES
    if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 3:
        prefix = [filtering(tmp_path, "perf_event_open"), *prefix]
    recording = record(tmp_path, *python(source), prefix=prefix)
    assert "Samples are coarser" in recording.stderr and abs(len(recording.steps) - 40) <= 4
    finding = recording.report["findings"][0]
    assert finding["cause"] == "sleep" and "fetch_batch" in evidence_of(finding)
