"""What a guest is made of: a kernel, a userland, and our own programs. The first two are cached."""

import fcntl
import hashlib
import lzma
import os
import pathlib
import platform
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass

from vm.archive import Archive, call, host_suite, unpack

ROOT = pathlib.Path(__file__).resolve().parents[2]
CACHE = pathlib.Path(
    os.environ.get("STALLPLANE_GUESTS", pathlib.Path.home() / ".cache/stallplane/guests")
)
# Increase this number when a change in this file makes the cached images invalid.
RECIPE = 1


@dataclass(frozen=True)
class Architecture:
    name: str  # Debian's
    machine: str  # uname's
    console: str
    qemu_options: tuple

    @property
    def qemu(self):
        return f"qemu-system-{self.machine}"

    @property
    def is_foreign(self):
        return self.machine != platform.machine()


# QEMU emulates old CPU models faster: newer ones copy memory bytewise, or sign return addresses.
AMD64 = Architecture("amd64", "x86_64", "ttyS0", ("-cpu", "Nehalem"))
ARM64 = Architecture("arm64", "aarch64", "ttyAMA0", ("-M", "virt", "-cpu", "neoverse-n1"))


@dataclass(frozen=True)
class Kernel:
    architecture: Architecture
    suites: tuple
    metapackage: str


SERIES = {
    "6.1": (("bookworm", "bookworm-security"), "linux-image-cloud"),
    "6.12": (("trixie", "trixie-security"), "linux-image-cloud"),
    "newest": (("trixie-backports", "sid"), "linux-image-cloud"),
}
KERNELS = {
    series + suffix: Kernel(architecture, suites, f"{package}-{architecture.name}")
    for suffix, architecture in [("", AMD64), ("-arm64", ARM64)]
    for series, (suites, package) in SERIES.items()
}
MODULES = "virtio_pci", "virtio_blk", "ext4"
# The packages that the tests run. With the libraries that we link, the userland is also a sysroot.
TOOLS = """
    base-passwd bash busybox-static coreutils dash findutils gcc grep libc6-dev libstdc++-dev mawk
    mount procps python3 python3-jsonschema python3-pytest sed tar util-linux
"""


def cached(name, recipe, make):
    """Returns the directory that `make(directory, scratch)` fills. It is made once per recipe."""
    digest = hashlib.sha256(repr((RECIPE, recipe)).encode()).hexdigest()[:8]
    directory = CACHE / f"{name}-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            print(f"fetching {name} into {directory}", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory(dir=CACHE, prefix="partial-") as name:
                scratch = pathlib.Path(name)
                scratch.chmod(0o755)  # apt downloads as a user of its own
                (scratch / "made").mkdir()
                make(scratch / "made", scratch)
                (scratch / "made").rename(directory)
    return directory


def forget_kernel(name):
    for directory in CACHE.glob(f"linux-{name}-{'[0-9a-f]' * 8}"):
        shutil.rmtree(directory)


def modules_in_order(tree):
    """Returns the contents of MODULES, each after its dependencies. Skips built-in modules."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in tree.rglob("*.ko*")}
    ordered = {}

    def visit(name):
        if name in files and name not in ordered:
            packed = files[name].read_bytes()
            module = lzma.decompress(packed) if files[name].suffix == ".xz" else packed
            for needed in re.search(rb"\0depends=([^\0]*)", module)[1].decode().split(","):
                visit(needed.replace("-", "_"))
            ordered[name] = module

    for name in MODULES:
        visit(name)
    return ordered


def kernel_files(name):
    """A directory with `vmlinuz`, and `modules` whose names sort in the order to load them."""
    kernel = KERNELS[name]

    def make(directory, scratch):
        archive = Archive(scratch / "apt", kernel.architecture.name, kernel.suites)
        (image,) = (p for p in archive.dependencies(kernel.metapackage) if "linux-image-" in p)
        # Newer kernels are split, and the image's own package is nearly empty.
        parts = [p for p in archive.dependencies(image) if re.match("linux-(binary|modules)-", p)]
        unpack(archive.download([image, *parts]), scratch / "tree")
        vmlinuz = next(path for path in scratch.glob("tree/**/vmlinuz*") if path.is_file())
        shutil.copy(vmlinuz, directory / "vmlinuz")
        (directory / "modules").mkdir()
        for place, (name, module) in enumerate(modules_in_order(scratch / "tree/usr").items()):
            (directory / f"modules/{place:02}-{name}.ko").write_bytes(module)

    return cached(f"linux-{name}", (kernel.suites, kernel.metapackage, MODULES), make)


def configure(root):
    """Does what the packages' scripts would have done, and makes the tree usable as a sysroot."""
    for name in "passwd", "group":
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "usr/bin/awk").symlink_to("mawk")
    for name in "dev", "proc", "sys", "root", "run", "tmp", "mnt", "var/tmp":
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in "tmp", "var/tmp":
        (root / name).chmod(0o1777)
    for name in "doc", "man", "locale":
        shutil.rmtree(root / "usr/share" / name, ignore_errors=True)
    for directory, _, names in os.walk(root):
        for path in (pathlib.Path(directory, name) for name in names):
            if not path.is_symlink():
                # Our user owns the files, so a set-uid bit would make root lose privilege.
                path.chmod(path.stat().st_mode & 0o777)
            elif (target := path.readlink()).is_absolute():
                path.unlink()
                path.symlink_to(os.path.relpath(root / target.relative_to("/"), directory))
    # Compile the bytecode here: it takes a minute under emulation. Both Pythons are of one suite.
    libraries = sorted(root.glob("usr/lib/python3*"))
    call("/usr/bin/python3", "-m", "compileall", "-qq", "-j0", "-s", root, "-p", "/", *libraries)


def userland(architecture):
    """Returns a directory with the tree `root`, and an image of that tree, `root.ext4`.

    The userland is of this machine's suite, so programs that are built here run in the guest.
    """
    suite = host_suite()
    packages = (
        TOOLS.split() + call(ROOT / "scripts/install-packages", "--list", "libraries").split()
    )

    def make(directory, scratch):
        archive = Archive(scratch / "apt", architecture.name, [suite])
        # The C++ library's package is named for the default compiler's version.
        (compiler,) = (p for p in archive.dependencies("gcc") if re.fullmatch(r"gcc-\d+", p))
        wanted = [p.replace("stdc++-dev", f"stdc++{compiler[3:]}-dev") for p in packages]
        unpack(archive.download_with_dependencies(wanted), directory / "root")
        configure(directory / "root")
        options = "-q", "-t", "ext4", "-O", "^has_journal", "-E", "root_owner=0:0"
        call("/sbin/mke2fs", *options, "-d", "root", "root.ext4", "4G", cwd=directory)

    return cached(f"{suite}-{architecture.name}", packages, make)


def build_programs(architecture, build):
    """Brings the programs that guests run up to date, and returns the directory that has them."""
    settings = {}
    if architecture.is_foreign:
        sysroot = userland(architecture) / "root"
        target = f"{architecture.machine}-linux-gnu"
        build = build / f"{architecture.name}-build"
        settings = {
            "CC": f"clang --target={target} --sysroot={sysroot} --gcc-toolchain={sysroot}/usr "
            "-fuse-ld=lld -Qunused-arguments",
        }
    # The job server's descriptors are not inherited this far, so drop its flags.
    flags = re.sub(r"--jobserver-\S+", "", os.environ.get("MAKEFLAGS", ""))
    call(
        "make", f"-j{os.cpu_count()}", "guest-programs", f"BUILD={os.path.relpath(build, ROOT)}",
        *(f"{name}={value}" for name, value in settings.items()),
        cwd=ROOT, env={**os.environ, "MAKEFLAGS": flags},
    )  # fmt: skip
    return build
