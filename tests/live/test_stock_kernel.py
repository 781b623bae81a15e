"""Debian's own kernel, in QEMU. Older verifiers refuse probes that newer ones accept."""

import base64
import io
import pathlib
import platform
import re
import shutil
import tarfile

import pytest

from harness import BUILD, PROGRAMS, STALLPLANE, Recording, run

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or platform.freedesktop_os_release()["ID"] != "debian",
    reason="needs Debian's kernel packages, on x86-64",
)

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /proc /sys /dev /out; mount -t proc - /proc; mount -t sysfs - /sys; mount -t devtmpfs - /dev
/stallplane record -v -o /out/normal -- sh -c '/storm getppid 20000; /demo'
/stallplane record --level light -o /out/light -- /demo
/usr/bin/python3 -I -S -c pass # so that the next one starts quickly
/stallplane record -o /out/python -- /usr/bin/python3 -I -S /job.py
mkdir /cgroup; mount -t cgroup2 - /cgroup; echo +cpu > /cgroup/cgroup.subtree_control
mkdir -p /cgroup/pod/trainer; echo +cpu > /cgroup/pod/cgroup.subtree_control
echo 30000 100000 > /cgroup/pod/cpu.max
/stallplane record -o /out/quota -- sh -c 'echo $$ > /cgroup/pod/trainer/cgroup.procs; exec /demo'
echo BEGIN; cd /out; tar cz */plugins/*/*/*.stallplane | base64; echo END
poweroff -f
"""

JOB = """import time
def nap():
    time.sleep(0.1)
for _ in range(15):
    nap()
"""
DEBIAN_PYTHON = pathlib.Path("/usr/bin/python3")


def stock_kernel(directory):
    """Through package lists of our own: the system's may be stale, and are root's to refresh."""
    (directory / "lists/partial").mkdir(parents=True)
    private = ["-o", f"Dir::State::Lists={directory}/lists", "-o", f"Dir::Cache={directory}"]
    run("apt-get", *private, "update")
    depends = run("apt-cache", *private, "depends", "linux-image-cloud-amd64").stdout
    package = re.search(r"Depends: (linux-image\S+)", depends)[1]
    run("apt-get", *private, "download", package, cwd=directory)
    run("dpkg", "--extract", next(directory.glob("*.deb")), directory / "kernel")
    return next(directory.glob("kernel/**/vmlinuz*"))


def initramfs(directory):
    root = directory / "root"
    (root / "bin").mkdir(parents=True)
    busybox = shutil.copy(shutil.which("busybox"), root / "bin")
    for path in STALLPLANE, BUILD / "libstallplane.so", BUILD / "demo", PROGRAMS / "storm":
        shutil.copy(path, root)
    library = pathlib.Path("/usr/lib", DEBIAN_PYTHON.resolve().name)
    run("cp", "-rL", "--parents", DEBIAN_PYTHON, library / "encodings", library / "os.py", root)
    (root / "job.py").write_text(JOB)
    programs = busybox, STALLPLANE, root / "libstallplane.so", DEBIAN_PYTHON
    listed = run("sh", "-c", 'ldd "$@"; true', "-", *programs)
    run("cp", "--parents", *set(re.findall(r"(/\S+) \(0x", listed.stdout)), root)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    run("sh", "-c", "find . | busybox cpio -o -H newc > ../initramfs", cwd=root)
    return directory / "initramfs"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("guest")
    console = run(
        *["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "4", "-m", "1024"],
        *["-nic", "none", "-nographic", "-no-reboot", "-append", "console=ttyS0 quiet panic=-1"],
        *["-kernel", stock_kernel(tmp_path), "-initrd", initramfs(tmp_path)],
        input="",
        errors="replace",
    ).stdout
    assert "recording only" not in console and "BEGIN" in console, console.split("BEGIN")[0][-4000:]
    archive = base64.b64decode(console.split("BEGIN\n")[1].split("\nEND")[0])
    with tarfile.open(fileobj=io.BytesIO(archive)) as captures:
        for member in captures:
            path = tmp_path / (pathlib.Path(member.name).parts[0] + ".stallplane")
            path.write_bytes(captures.extractfile(member).read())

    return {path.stem: Recording(path) for path in tmp_path.glob("*.stallplane")}


def test_python_stacks(recordings):
    sleeps = recordings["python"].records("stack", syscall="clock_nanosleep")
    assert "nap (/job.py:3);<module> (/job.py:5)" in {sleep.get("python") for sleep in sleeps}


def test_a_parents_quota_under_cgroup_v2_is_named(recordings):
    findings = {finding["cause"]: finding for finding in recordings["quota"].report["findings"]}
    assert "cgroup /pod allows 0.3 CPUs" in findings["cpu_quota"]["evidence"][0]


def test_the_probes_load_and_work(recordings):
    normal, light = recordings["normal"], recordings["light"]
    (storm,) = (thread for thread in normal.report["threads"] if thread["name"] == "storm")
    assert (
        storm["syscalls"]["getppid"]["count"] >= 20000 - normal.report["lost"]["skipped_probe_runs"]
    )
    for recording in normal, light:
        assert len(recording.steps) == 40 and recording.steps[-1]["parts_ns"]["compute"] > 0
        sleeps = recording.records("cycle", syscall="clock_nanosleep", wake_context="hardirq")
        assert any("nanosleep" in sleep.get("kernel_stack", "") for sleep in sleeps)
        assert not recording.records("cycle", syscall="clock_nanosleep", wake_context="task")
