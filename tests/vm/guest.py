"""Boots one kernel in QEMU, with no network, and runs live tests in it.

The guest has three disks: the userland, whose changes are thrown away; a tar of the tests and our
programs; and one to which it writes a tar of the results. No results means failure.
"""

import collections
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import threading
import time
from dataclasses import dataclass, field
from xml.etree import ElementTree

from vm import images
from vm.archive import call, host_suite
from vm.images import KERNELS, ROOT

# The tests expect these where a checkout has them.
SOURCES = "pyproject.toml", "formats", "tests", "userspace/python"
PRODUCTS = (
    "stallplane",
    "stallplane-nvml",
    "libstallplane.so",
    "libstallplane.so.0",
    "include",
    "demo",
    "tests",
)
BOOTED = "stallplane-guest: booted"  # printed by init
# The timer check fails on a busy host. The last two options only save time.
KERNEL_OPTIONS = "quiet panic=-1 no_timer_check mitigations=off init_on_alloc=0"
BOOT_TRIES = 3
BOOT_S = 90
# The longest silence allowed. Each test prints a line, and the harness's timeout is shorter.
SILENCE_S = 420
RESULTS_BYTES = 1 << 30


@dataclass
class Result:
    name: str
    directory: pathlib.Path = None  # its logs, and the captures if a test failed
    skipped_because: str = ""
    release: str = "-"
    seconds: float = 0
    counts: collections.Counter = field(default_factory=collections.Counter)
    problems: list = field(default_factory=list)
    properties: dict = field(default_factory=dict)  # from the tests' record_property


def why_not(name):
    """Returns the reason that this machine cannot run the guest, or None."""
    architecture = KERNELS[name].architecture
    if not host_suite():
        return "needs Debian, for its kernel packages"
    if not shutil.which(architecture.qemu):
        return f"needs {architecture.qemu}"
    if architecture.is_foreign and not shutil.which("ld.lld"):
        return f"needs lld, to link for {architecture.name}"
    return None


def write_initramfs(path, kernel, userland):
    tree = path.with_name("initramfs.d")
    shutil.copytree(kernel / "modules", tree / "modules")
    shutil.copy(userland / "root/bin/busybox", tree)
    shutil.copy(ROOT / "tests/vm/init", tree)
    call("sh", "-c", 'find . | busybox cpio -o -H newc > "$0"', path, cwd=tree)


def write_checkout(path, build, arguments):
    def keep(member):
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return None if "__pycache__" in member.name else member

    script = path.with_name("run-pytest")
    script.write_text(
        shlex.join(["exec", "python3", "-m", "pytest", "--thorough", *arguments]) + "\n"
    )
    with tarfile.open(path, "w") as checkout:
        checkout.add(script, script.name, filter=keep)
        for name in SOURCES:
            checkout.add(ROOT / name, name, filter=keep)
        for name in PRODUCTS:
            checkout.add(build / name, f"build/{name}", filter=keep)


def qemu_command(architecture, kernel, userland, scratch):
    def disk(path, option):
        return "-drive", f"file={str(path).replace(',', ',,')},format=raw,if=virtio,{option}"

    # QEMU always emulates, so every machine runs the same test and /dev/kvm is not needed. It uses
    # one thread: with more, a CPU can keep a stale translation of code that another is patching,
    # and attaching to a tracepoint then panics the guest ("Oops: int3").
    return [
        *[architecture.qemu, *architecture.qemu_options, "-accel", "tcg,thread=single"],
        *["-smp", "2", "-m", "2048", "-no-reboot", "-nodefaults", "-nic", "none"],
        *["-display", "none", "-serial", "stdio"],
        *["-kernel", kernel / "vmlinuz", "-initrd", scratch / "initramfs"],
        *["-append", f"console={architecture.console} {KERNEL_OPTIONS}"],
        *disk(userland / "root.ext4", "snapshot=on"),
        *disk(scratch / "checkout.tar", "readonly=on"),
        *disk(scratch / "results.tar", "cache=unsafe"),
    ]


def boot(command, log, show):
    """Runs QEMU until it ends or falls silent. Returns whether the guest got as far as init."""
    has_booted = False
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, errors="replace", **pipes) as qemu:
        watchdog = threading.Timer(BOOT_S, qemu.kill)
        try:
            watchdog.start()
            for line in qemu.stdout:
                log.write(line)
                if has_booted:
                    show(line)
                has_booted = has_booted or BOOTED in line
                # Kernel messages do not reset the watchdog: a stuck kernel keeps printing them.
                if has_booted and not re.match(r"\[ *\d+\.\d+\]", line):
                    watchdog.cancel()
                    watchdog = threading.Timer(SILENCE_S, qemu.kill)
                    watchdog.start()
        finally:
            watchdog.cancel()
            qemu.kill()
    return has_booted


def read_results(archive, result):
    call("tar", "-xf", archive, "--no-same-owner", "-C", result.directory)
    try:
        result.release = (result.directory / "release").read_text().strip()
        status = int((result.directory / "status").read_text())
        cases = ElementTree.parse(result.directory / "junit.xml").iter("testcase")
    except FileNotFoundError:
        result.problems.append("the guest crashed or hung before the tests ended")
        return
    for case in cases:
        result.properties |= {p.get("name"): p.get("value") for p in case.iter("property")}
        if case.find("failure") is not None or case.find("error") is not None:
            result.counts["failed"] += 1
            result.problems.append(f"{case.get('classname').split('.')[-1]}::{case.get('name')}")
        else:
            result.counts["passed" if case.find("skipped") is None else "skipped"] += 1
    if not result.problems and (status or not result.counts["passed"]):
        result.problems.append(
            f"pytest exited with {status} after {result.counts['passed']} passes"
        )


def run_tests(name, build, markers, arguments=(), show=lambda line: None):
    """`arguments` go to pytest, and `show` gets the console's lines."""
    architecture = KERNELS[name].architecture
    kernel, userland = images.kernel_files(name), images.userland(architecture)
    programs = images.build_programs(architecture, build)
    result = Result(name, build / "guests" / name)
    shutil.rmtree(result.directory, ignore_errors=True)
    result.directory.mkdir(parents=True)

    # Select files by their text: imports are slow in a guest, and some need the host's packages.
    marked = re.compile(rf"mark\.({'|'.join(markers)})\b")
    live_modules = sorted(ROOT.glob("tests/live/*/test_*.py"))
    modules = [path for path in live_modules if marked.search(path.read_text())]
    paths = " ".join(os.path.relpath(path, ROOT) for path in modules)
    arguments = ["-m", " or ".join(markers), "-o", f"testpaths={paths}", *arguments]

    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as scratch_name,
        open(result.directory / "console.log", "w", buffering=1) as log,
    ):
        scratch = pathlib.Path(scratch_name)
        write_initramfs(scratch / "initramfs", kernel, userland)
        write_checkout(scratch / "checkout.tar", programs, arguments)
        with open(scratch / "results.tar", "wb") as results:
            results.truncate(RESULTS_BYTES)
        command = qemu_command(architecture, kernel, userland, scratch)
        # An emulated boot sometimes crashes early, before any of the product's code has run.
        if any(boot(command, log, show) for _ in range(BOOT_TRIES)):
            read_results(scratch / "results.tar", result)
        else:
            result.problems.append("the kernel did not boot")
    result.seconds = time.monotonic() - began
    return result
