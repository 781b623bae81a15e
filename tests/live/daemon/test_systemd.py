"""The shipped unit under a real systemd, which is the first process of namespaces of its own."""

import contextlib
import os
import pathlib
import subprocess
import sys

import pytest

from daemons import Host, children_of
from fleet_tools import DEPLOY
from harness import BUILD, ROOT, Recording, needs_root, python, run, wait_until
from python_jobs import environment
from sleeping_jobs import SleepingJob

pytestmark = [needs_root, pytest.mark.parallel, pytest.mark.thorough]

SYSTEMD = "/lib/systemd/systemd"
USER = ["setpriv", "--reuid=4242", "--regid=4242", "--groups=4243", "env", "HOME=/home/user"]
# Boots systemd on a temporary overlay of our root, with no way to change a kernel setting. Its only
# unit is ours, changed to log to a file because there is no journal.
BOOT = r"""
scratch=$1 build=$2 deploy=$3 systemd=$4; shift 4
mount -t tmpfs - "$scratch"; cd "$scratch"; mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work - root; cd root
for path; do
    mkdir -p ".$path"; mount --bind -o ro "$path" ".$path"
    while path=$(dirname "$path") && [ "$path" != / ]; do chmod o+x ".$path"; done
done
mount -t proc - proc; mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro - sys; mount -t cgroup2 - sys/fs/cgroup
mount -t tmpfs -o mode=755 - run; mount -t tmpfs -o mode=755 - dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir dev/pts dev/shm; chmod 1777 dev/shm
mount -t devpts -o newinstance - dev/pts; ln -s pts/ptmx dev
install -D -t usr/local/bin "$build/stallplane"
install -D -t usr/local/lib "$build/libstallplane.so"
install -d -o 4242 home/user
sed -i /^stallplane:/d etc/group; echo stallplane:x:4243: >>etc/group
install -D -m 644 -t etc/stallplane "$deploy/daemon.ini"
install -D -m 644 -t units "$deploy/stallplane.service"
for name in sysinit basic shutdown; do
    printf '[Unit]\nDefaultDependencies=no\n' >units/$name.target
done
mkdir units/stallplane.service.d
printf '[Service]\nStandardError=append:/run/daemon.log\n' >units/stallplane.service.d/log.conf
pivot_root . .; umount -l .; cd /
exec env -i container=test SYSTEMD_UNIT_PATH=/units SYSTEMD_GENERATOR_PATH=/nowhere \
    setpriv --bounding-set=-sys_time,-sys_module,-sys_boot,-audit_control,-sys_rawio \
    "$systemd" --system --unit=basic.target --log-target=null
"""


@contextlib.contextmanager
def own_cgroup():
    mounts = run("findmnt", "--noheadings", "--output=TARGET", "--types=cgroup2").stdout.split()
    path = pathlib.Path(mounts[0]) / f"stallplane-systemd-{os.getpid()}"
    path.mkdir()
    try:
        yield path
    finally:
        wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text())
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)


@pytest.fixture
def host(tmp_path):
    """A host that runs systemd. `host.root` is its file system.

    The checkout, the tests' Python and `tmp_path / "job"` are visible in it.
    """
    namespaces = ["--pid", "--mount", "--net", "--uts", "--ipc", "--cgroup"]
    for name in "scratch", "job":
        (tmp_path / name).mkdir()
    shown = [BUILD, ROOT, sys.prefix, sys.base_prefix, tmp_path / "job"]
    boot = ["sh", "-ec", BOOT, "boot", tmp_path / "scratch", BUILD, DEPLOY, SYSTEMD, *shown]
    with own_cgroup() as cgroup:
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
        command = [*enter, "unshare", "--fork", "--kill-child", *namespaces, *boot]
        with subprocess.Popen(command) as outer:
            try:
                wait_until(lambda: children_of(outer.pid))
                (first,) = children_of(outer.pid)
                host, root = Host(first), pathlib.Path(f"/proc/{first}/root")
                host.root = root
                # Wait for pivot_root first. Until then, the second path could be this machine's
                # own.
                wait_until(lambda: (root / "units").exists())
                wait_until(lambda: (root / "run/systemd/private").exists())
                yield host
                print((root / "run/daemon.log").read_text())
            finally:
                outer.kill()


def systemctl(host, *words):
    return host.run("systemctl", *words, "stallplane.service", cwd="/").stdout


@pytest.mark.skipif(not os.path.exists(SYSTEMD), reason="needs systemd")
def test_every_feature_of_the_daemon_works_under_the_shipped_unit(host, tmp_path):
    def await_log(text):
        wait_until(lambda: text in (host.root / "run/daemon.log").read_text())

    def fetch(path, name):
        run("cp", "-r", path, tmp_path / name)
        return Recording(tmp_path / name)

    systemctl(host, "start")  # returns once the daemon has reported that it is ready
    pid = systemctl(host, "show", "--value", "--property=MainPID").strip()
    status = (host.root / f"proc/{pid}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
    assert f"CapEff:\t{0xC4_0028_40E4:016x}" in status
    assert " / ro," in (host.root / f"proc/{pid}/mountinfo").read_text()

    settings = "[daemon]\nmetrics = 19464\ngrpc = 6009\n[policy]\nlook = 3s\nbudget = 100%\n"
    (host.root / "etc/stallplane/daemon.ini").write_text(settings)
    systemctl(host, "reload")
    job = SleepingJob(host, tmp_path / "job", gpu=True, prefix=USER, RANK=3, WORLD_SIZE=4)
    job.send("network")
    await_log("Z-new_job-")
    metrics = host.get("127.0.0.1:19464", "/metrics")
    capture = "import stallplane; stallplane.client.trace('127.0.0.1:6009', '/run/remote', 1000)"
    host.run(sys.executable, "-c", capture, env=environment())
    job.end()
    assert 'stallplane_jobs{job_name="train.py",rank="3",user="4242"} 1' in metrics
    assert list(host.root.glob("run/remote/plugins/profile/*/*.xplane.pb"))
    (saved,) = host.root.glob("var/lib/stallplane/runs/*Z-new_job-*")
    detailed = fetch(saved, "looked")
    evidence = " ".join(detailed.report["findings"][0]["evidence"])
    assert "127.0.0.1:" in evidence and "fetch (train.py:" in evidence
    assert detailed.report["loops"][0]["source"] == "pytorch" and detailed.report["gpu"]["recorded"]
    assert detailed.records("notice") == []
    assert {"python", "native", "kernel"} <= {
        key for stack in detailed.records("stack") for key in stack
    }

    sleeper = python("import time; time.sleep(0.2)")
    host.run(*USER, "stallplane", "record", "-o", "own", "--", *sleeper, cwd="/home/user")
    own = fetch(host.root / "home/user/own", "own")
    assert own.report["recording"]["probes"] and own.records("notice") == []
    host.run("stallplane", "snapshot", "-o", "/run/snapshot", cwd="/")
    assert fetch(host.root / "run/snapshot", "snapshot").steps

    waiter = "sh", "-c", "echo ready; cat; sleep 0.1"
    record = *USER, "stallplane", "record", "-o", "through", "--", *waiter
    through = host.start(*record, cwd="/home/user", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert through.stdout.readline() == "ready\n"
    systemctl(host, "restart")
    through.communicate()
    report = fetch(host.root / "home/user/through", "through").report
    assert report["recording"]["probes"] and report["complete"]
    host.run("stallplane", "snapshot", "-o", "/run/later", cwd="/")
    assert fetch(host.root / "run/later", "later").steps, "the job ended before the restart"

    systemctl(host, "stop")
    assert systemctl(host, "show", "--property=Result") == "Result=success\n"
