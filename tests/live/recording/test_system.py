"""--all, always in a PID namespace that holds nothing but the test's own processes."""

import os
import shlex
import sys

import pytest

from attaching import OWN_PID_NAMESPACE, attach, evidence_of, thread_of
from harness import IN_GUEST, STALLPLANE, WORKLOADS, Recording, needs_root, python, record, run

pytestmark = [needs_root, pytest.mark.serial]


def record_all(tmp_path, script, *options):
    """Runs a script that starts jobs in the background, and then records with --all."""
    tracer = shlex.join(
        map(str, [STALLPLANE, "record", "-o", tmp_path / "logs", "--all", *options])
    )
    done = run(*OWN_PID_NAMESPACE, "sh", "-c", f"{script}\n{tracer}", cwd=tmp_path)
    return Recording(tmp_path / "logs", done.stdout, done.stderr)


def start_training(script, *arguments, workers):
    command = [sys.executable, WORKLOADS / script, "--steps", 100000, *arguments]
    return f"""
        TMPDIR=$PWD {shlex.join(map(str, command))} &
        until [ $(cat /proc/$!/task/$!/children | wc -w) -ge {workers} ]; do sleep 0.1; done
    """


def verdict(report):
    finding = report["findings"][0]
    named = [word for word in ("manifest.guard", "update_manifest") if word in evidence_of(finding)]
    return report["loops"][finding["loop"]]["source"], finding["cause"], named


@pytest.mark.thorough
def test_recording_the_host_gives_the_same_verdict_as_launching_the_job(tmp_path):
    launched = record(
        tmp_path / "one", sys.executable, WORKLOADS / "plain_loop.py", "--cause", "lock"
    )
    script = start_training("plain_loop.py", "--cause", "lock", workers=6)
    found = record_all(tmp_path, script, "-d", "3s")
    assert verdict(found.report) == verdict(launched.report)
    assert verdict(found.report) == ("inferred", "lock", ["manifest.guard", "update_manifest"])
    assert found.report["system"]["files"][0]["path"].endswith("/manifest.guard")
    assert found.report["system"]["syscalls"][0]["syscall"] == "flock"


@pytest.mark.thorough
def test_each_job_has_its_own_loop_and_a_polling_daemon_has_none(tmp_path):
    daemon = shlex.join(python("import time\nfor round in range(10**9): time.sleep(0.05)"))
    script = (
        start_training("torch_http_store.py", workers=3)
        + start_training("plain_loop.py", "--cause", "sleep", workers=1)
        + f"{daemon} &"
    )
    recording = record_all(tmp_path, script, "-d", "4s")
    report = recording.report
    scripts = {process["pid"]: process["script"] for process in report["system"]["processes"]}
    loops = {scripts[loop["pid"]]: (i, loop["source"]) for i, loop in enumerate(report["loops"])}
    assert len(report["loops"]) == 2
    for script, source, cause in [
        ("torch_http_store.py", "pytorch", "network"),
        ("plain_loop.py", "inferred", "sleep"),
    ]:
        index, found_source = loops[script]
        assert found_source == source and f"{script}, pid " in recording.stderr
        assert cause in [f["cause"] for f in report["findings"] if f["loop"] == index]


@pytest.mark.guest
def test_the_report_lists_the_busiest_processes_and_their_preemptors(tmp_path):
    cpu = max(os.sched_getaffinity(0))
    script = f"""
        for name in hog victim; do
            cp /bin/sh $name; taskset -c {cpu} ./$name -c 'while :; do :; done' &
            echo $name $!
        done
        sleep 1000 &
    """
    recording = record_all(tmp_path, script, "-d", "1500ms")
    system = recording.report["system"]
    busiest = {process["name"]: process for process in system["processes"][:2]}
    assert busiest.keys() == {"hog", "victim"}
    assert busiest["victim"]["pid"] == int(recording.printed("victim"))
    assert busiest["hog"]["pid"] in [
        preemptor["pid"] for preemptor in busiest["victim"]["delayed_by"]
    ]
    assert "stallplane" not in [process["name"] for process in system["processes"]]
    for key in "running_ns", "runnable_ns":
        total = sum(thread[key] for thread in recording.report["threads"])
        assert sum(process[key] for process in system["processes"]) == total
        assert sum(cgroup[key] for cgroup in system["cgroups"]) == total
    assert "busiest cgroups" in recording.stderr and "Run-queue delay" in recording.stderr


@pytest.mark.guest
@pytest.mark.parallel
def test_a_hang_is_found_among_idle_processes(tmp_path):
    script = """
        flock nightly.lock sleep 1000 & echo holder $!
        until ! flock -n nightly.lock true; do sleep 0.1; done
        flock nightly.lock true &
        until grep -q lock /proc/$!/wchan; do sleep 0.1; done
    """
    recording = record_all(tmp_path, script, "--level", "light", "-d", "1500ms")
    (finding,) = recording.report["findings"]
    assert finding["hang"] and "nightly.lock" in evidence_of(finding)
    assert f"held by flock (pid {recording.printed('holder')})" in evidence_of(finding)
    assert recording.report["system"]["syscalls"] is None


@pytest.mark.guest
@pytest.mark.parallel
def test_a_namespace_with_no_other_process_is_an_error(tmp_path):
    recording = attach(tmp_path, "--all", "-d", "100ms", prefix=OWN_PID_NAMESPACE, status=125)
    assert "no other process in this PID namespace" in recording.stderr
    assert "--pid=host" in recording.stderr and not list(tmp_path.rglob("*.stallplane"))


@pytest.mark.guest
@pytest.mark.smoke
@pytest.mark.skipif(not IN_GUEST, reason="traces the whole machine, so it runs only in a guest")
def test_a_whole_machine_has_its_kernel_threads_and_no_hang(tmp_path):
    recording = attach(tmp_path, "--all", "-d", "2500ms")
    names = {process["pid"]: process["name"] for process in recording.report["system"]["processes"]}
    assert names[2] == "kthreadd" and os.getpid() in names and not recording.report["findings"]
    kernels = [p["pid"] for p in recording.records("process") if int(p.get("flags", 0)) & 2]
    assert sum(thread_of(recording, pid)["switches"] for pid in kernels) > 0
    assert not {cycle["tid"] for cycle in recording.records("cycle")} & set(kernels)
