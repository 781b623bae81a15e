"""CPU quotas, under whichever version of cgroups has the cpu controller. Guests have v2."""

import contextlib
import os
import pathlib
import re
import subprocess

import pytest

from harness import BUILD, IN_GUEST, STALLPLANE, Recording, needs_root, record, run, wait_until
from unprivileged import NO_PRIVILEGES

pytestmark = [needs_root, pytest.mark.serial]
PERIOD_US = 100_000


def own_cpu_cgroup():
    """Returns the CPU controller's mount, our path under it, and whether it is cgroup v1."""
    rows = [
        line.split(":", 2) for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines()
    ]
    for _, controllers, path in rows:
        if "cpu" in controllers.split(","):
            return pathlib.Path("/sys/fs/cgroup/cpu"), path, True
    return pathlib.Path("/sys/fs/cgroup"), rows[-1][2], False


def remove(group):
    wait_until(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


@pytest.fixture
def pod():
    """A cgroup that allows 0.3 CPUs, with a child `trainer` that has no limit of its own."""
    mount, path, is_v1 = own_cpu_cgroup()
    group = mount / path.lstrip("/") / f"pod-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        try:
            for directory in group, group / "trainer":
                directory.mkdir()
                undo.callback(remove, directory)
            if not is_v1:
                (group / "cgroup.subtree_control").write_text("+cpu")
            (group / ("cpu.cfs_quota_us" if is_v1 else "cpu.max")).write_text(
                f"{PERIOD_US * 3 // 10}"
            )
        except OSError as error:
            if IN_GUEST:
                raise
            pytest.skip(f"cannot set a CPU quota: {error}")
        yield group


@pytest.mark.guest
def test_a_parents_quota_is_named(tmp_path, pod):
    job = f"echo $$ > {pod}/trainer/cgroup.procs; exec {BUILD}/demo"
    findings = {f["cause"]: f for f in record(tmp_path, "sh", "-c", job).report["findings"]}
    path = re.search(r"cgroup (\S+) allows 0.3 CPUs", findings["cpu_quota"]["evidence"][0])[1]
    # In a container, the kernel's path may begin above the one that we see.
    assert path == f"/{pod.name}" if IN_GUEST else path.endswith(f"/{pod.name}")


def test_a_quota_is_known_before_it_throttles(tmp_path, pod):
    inside = "sh", "-c", f'echo $$ > {pod}/trainer/cgroup.procs; echo; exec "$@"', "-"
    with subprocess.Popen([*inside, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        run(STALLPLANE, "record", "-o", tmp_path, "-d", "1ms", "--pid", job.pid)
    assert Recording(tmp_path).records("start")[0]["quota_millicpus"] == "300"


def test_the_sampler_names_a_quota_too(tmp_path, pod):
    job = f"echo $$ > {pod}/trainer/cgroup.procs; exec {BUILD}/demo"
    options = "--no-sudo", "--no-daemon"
    report = record(tmp_path, "sh", "-c", job, options=options, prefix=NO_PRIVILEGES).report
    findings = {finding["cause"]: finding for finding in report["findings"]}
    assert report["recording"]["source"] == "sampled"
    assert f"/{pod.name} allows 0.3 CPUs" in findings["cpu_quota"]["evidence"][0]
