"""Each way to install, used outside the checkout: make, the deb, the static tracer and pip."""

import json
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from daemons import daemon_on_own_host
from harness import (
    BUILD,
    PROGRAMS,
    ROOT,
    STALLPLANE,
    interpreter,
    needs_probes,
    needs_root,
    record,
    report_of,
    run,
)
from installing import (
    ENVIRONMENT,
    TORCH_LOOP,
    assert_explains_the_torch_loop,
    build_deb,
    files_under,
    make,
    needs,
    version,
)
from unprivileged import record_unprivileged

pytestmark = pytest.mark.parallel

MANUAL = {
    "share/man/man1/stallplane.1",
    "share/man/man1/stallplane-record.1",
    "share/bash-completion/completions/stallplane",
    "share/zsh/site-functions/_stallplane",
}
MACHINE = os.uname().machine
NO_PROBES = ["setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon"] if os.geteuid() == 0 else []
WITHOUT_PROBES = {"prefix": NO_PROBES, "options": ["--no-sudo"]}
STEPPING_JOB = sys.executable, "-I", "-S", ROOT / "tests/programs/faulty_job.py"
C_JOB = """
#include <stallplane.h>
int main(void) { for (int i = 0; i < 3; i++) { stallplane_step_begin(i); stallplane_step_end(); } }
"""
PYTHON_JOB = """
import sys, stallplane
stallplane.start(sys.argv[1]); [0 for _ in stallplane.steps(range(3))]; stallplane.stop()
"""


def compile_job(path, *flags):
    run("cc", "-x", "c", "-", "-o", path, *flags, input=C_JOB)
    return path


def found_its_library(logdir):
    """Whether the tracer found libstallplane. If not, the GPU's `reason` would say so instead."""
    return "never initialised CUDA" in report_of(logdir)["gpu"]["reason"]


def test_install_and_uninstall_work_under_destdir(tmp_path):
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/sp")
    prefix = tmp_path / "opt/sp"
    files = files_under(prefix)
    assert len(files) == len(files_under(tmp_path))
    assert {name for name in files if not name.startswith("share/")} == {
        "bin/stallplane",
        "include/stallplane.h",
        "lib/pkgconfig/stallplane.pc",
        "lib/stallplane/stallplane-nvml",
        "lib/systemd/system/stallplane.service",
        *(f"lib/libstallplane.so{suffix}" for suffix in ("", ".0", f".{version()}")),
    }
    assert files > MANUAL | {"share/doc/stallplane/docs/reference/causes.md"}
    deployed = files_under(ROOT / "userspace/deploy") - {"stallplane.service"}
    assert files_under(prefix / "share/stallplane") == deployed > {"alerts.yml"}
    assert "prefix=/opt/sp\n" in (prefix / "lib/pkgconfig/stallplane.pc").read_text()
    unit = (prefix / "lib/systemd/system/stallplane.service").read_text()
    assert re.search(r'^ExecStart="/opt/sp/bin/stallplane" daemon', unit, re.M)
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt/sp")
    assert not files_under(tmp_path)


@pytest.fixture(scope="module")
def deb():
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("needs dpkg-dev")
    return build_deb()


def test_the_deb_depends_on_what_it_links_and_leaves_the_daemon_off(deb, tmp_path):
    run("dpkg-deb", "--raw-extract", deb, tmp_path)
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    linked = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", STALLPLANE).stdout)
    owners = run("dpkg-query", "--search", *(f"*/{name}" for name in linked)).stdout
    for name in linked:
        packages = re.findall(rf"^([^:\s]+).*/{re.escape(name)}$", owners, re.M)
        assert set(packages) & set(re.split(r"[ ,\n]", depends)), name
    assert (tmp_path / "DEBIAN/conffiles").read_text() == "/etc/stallplane/daemon.ini\n"
    run(STALLPLANE, "daemon", "--check", "--config", tmp_path / "etc/stallplane/daemon.ini")
    assert not re.search(r" (start|restart|enable) ", (tmp_path / "DEBIAN/postinst").read_text())


@needs_root
def test_the_deb_makes_the_daemons_group_and_has_release_notes(deb, tmp_path):
    run("dpkg-deb", "--raw-extract", deb, tmp_path / "deb")
    assert "passwd" in run("dpkg-deb", "--field", deb, "Depends").stdout
    assert "Upgrading" in run("zcat", tmp_path / "deb/usr/share/doc/stallplane/NEWS.gz").stdout
    (etc := tmp_path / "etc").mkdir()
    (etc / "group").write_text("root:x:0:\n")
    script = 'mount --bind "$0" /etc; mount -t tmpfs - /run; "$1" configure; "$1" configure 0.1'
    run("unshare", "--mount", "sh", "-ec", script, etc, tmp_path / "deb/DEBIAN/postinst")
    assert re.fullmatch(r"root:x:0:\nstallplane:x:\d+:\n", (etc / "group").read_text())


@pytest.mark.thorough
@needs("lintian")
def test_lintian_accepts_the_deb(deb):
    run("lintian", "--fail-on", "error,warning", deb, capture_output=False)


@needs("pkg-config")
def test_c_programs_linked_against_the_new_and_the_old_soname_both_work(tmp_path):
    prefix = tmp_path / "my prefix"
    make("install", f"PREFIX={prefix}")
    found = {**ENVIRONMENT, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    assert run("pkg-config", "--modversion", "stallplane", env=found).stdout.strip() == version()
    flags = run("pkg-config", "--cflags", "--libs", "stallplane", env=found).stdout
    new = compile_job(tmp_path / "new", *shlex.split(flags))

    # A stand-in for the library as it was released, with no version in its soname.
    released = tmp_path / "libstallplane.so"
    link = f"-Wl,-soname,libstallplane.so,--version-script={ROOT}/userspace/agent/exports.map"
    stubs = "void stallplane_step_begin(void) {} void stallplane_step_end(void) {}"
    run("cc", "-shared", "-x", "c", "-", "-o", released, link, input=stubs)
    old = compile_job(tmp_path / "old", f"-I{prefix}/include", f"-L{tmp_path}", "-lstallplane")

    loaded = {**ENVIRONMENT, "LD_LIBRARY_PATH": f"{prefix}/lib"}
    for job, soname in (new, "libstallplane.so.0"), (old, "libstallplane.so"):
        assert soname in re.findall(r"NEEDED +(\S+)", run("objdump", "-p", job).stdout)
        logs = job.with_suffix(".logs")
        recording = record(
            logs, job, binary=prefix / "bin/stallplane", env=loaded, **WITHOUT_PROBES
        )
        assert len(recording.steps) == 3 and found_its_library(recording.logdir)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    make("wheel", f"DIST={directory}")
    return directory


def unpack_source(dist, directory):
    with tarfile.open(dist / f"stallplane-{version()}.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return directory / f"stallplane-{version()}"


def pip(python, *arguments, status=0, **environment):
    command = sys.executable, "-m", "pip", "--python", python, *arguments
    return run(*command, status=status, env={**ENVIRONMENT, **environment}, cwd="/")


def make_venv(directory):
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    return directory / "bin/python"


@pytest.fixture(
    scope="module",
    params=["wheel", pytest.param("git", marks=[needs("git"), pytest.mark.thorough])],
)
def venv(request, dist, tmp_path_factory):
    scratch = tmp_path_factory.mktemp(request.param)
    python = make_venv(scratch / "my [venv]")
    if request.param == "wheel":
        pip(python, "install", "--no-index", *dist.glob("*.whl"))
    else:
        # The repository is made from the source archive, so one clean build tests both.
        source = unpack_source(dist, scratch)
        (source / "PKG-INFO").unlink()
        git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
            run(*git, *arguments)
        pip(python, "install", "--no-cache-dir", f"git+file://{source}")
        shutil.rmtree(source)
        # This build needs this machine's libraries, so it must not claim to be manylinux.
        (description,) = scratch.glob("*/lib/*/site-packages/stallplane-*.dist-info/WHEEL")
        assert re.findall("Tag: (.*)", description.read_text()) == [f"py3-none-linux_{MACHINE}"]
    return python.parent.parent


def test_the_wheel_is_manylinux_and_for_any_python(dist):
    (path,) = dist.glob("*.whl")
    assert path.name == f"stallplane-{version()}-py3-none-manylinux_2_28_{MACHINE}.whl"
    cache = make("--eval=cache:; echo $(CACHE)", "--no-print-directory", "cache").stdout.strip()
    shown = " ".join(run(f"{cache}/wheel/bin/auditwheel", "show", path).stdout.split())
    assert f'consistent with the following platform tag: "manylinux_2_28_{MACHINE}"' in shown
    with zipfile.ZipFile(path) as wheel:
        metadata = wheel.read(f"stallplane-{version()}.dist-info/METADATA").decode()
        libraries = [name for name in wheel.namelist() if ".so" in name]
    assert "Requires-Python: >=3.9" in metadata
    assert libraries == ["stallplane/lib/libstallplane.so"]


def test_the_wheel_has_the_notices_of_the_libraries_in_it(dist):
    (path,) = dist.glob("*.whl")
    notices = zipfile.Path(path, f"stallplane-{version()}.dist-info/licenses/bundled/")
    sources = re.findall(r"^  (\S+)=\S+$", (notices / "README").read_text(), re.M)
    assert {"glibc", "elfutils", "libbpf", "libseccomp", "nettle", "uthash", "zlib"} < set(sources)
    for source in sources:
        assert "copyright" in (notices / f"{source}.copyright").read_text("utf-8").lower()
    for licence in "LGPL-2.1", "LGPL-3", "GPL-3":
        assert "GENERAL PUBLIC LICENSE" in (notices / licence).read_text()


GLIBC_FILES = (
    *(f"lib{name}.so.*" for name in ("c", "dl", "m", "pthread", "rt", "util")),
    "ld-linux*.so.*",
)
# Makes the current directory the root, with the Python in $0, and runs a command as nobody.
ENTER_ROOT = """
    mount --bind -o ro "$0" python && mount -t proc - proc && mount --rbind /dev dev &&
    exec env -i HOME=/home "$(command -v chroot)" --userspec=65534:65534 . "$@"
"""


@pytest.fixture(
    params=["own", pytest.param("2.28", marks=[needs("micromamba"), pytest.mark.thorough])]
)
def glibc(request, tmp_path):
    """The directory of this machine's glibc, or of the one from RHEL 8."""
    if request.param == "own":
        return pathlib.Path(run("cc", "-print-file-name=libc.so.6").stdout.strip()).parent
    package = f"sysroot_linux-{'64' if MACHINE == 'x86_64' else MACHINE}={request.param}"
    run(
        "micromamba",
        "create",
        "-y",
        "-p",
        tmp_path / "glibc",
        "-c",
        "conda-forge",
        "--no-deps",
        package,
    )
    return next(tmp_path.glob("glibc/*/sysroot/lib64/libc-2.28.so")).parent


@needs_root
def test_the_wheel_works_for_a_user_with_only_glibc_and_python(dist, glibc, tmp_path):
    root, python = tmp_path / "root", interpreter("3.9").parents[1]
    for name in "lib64", "python", "proc", "dev", "tmp", "home":
        (root / name).mkdir(parents=True)
        (root / name).chmod(0o1777)
    root.chmod(0o755)
    (root / "lib").symlink_to("lib64")
    for pattern in GLIBC_FILES:
        shutil.copy(next(glibc.glob(pattern)), root / "lib64")
    # A driver that is as plain as this runs on any glibc.
    driver = "int cuDriverGetVersion(int *v) { *v = 12040; return 0; } int cuInit() { return 0; }"
    run(
        "cc",
        "-shared",
        "-nostdlib",
        "-x",
        "c",
        "-",
        "-o",
        root / "lib64/libcuda.so.1",
        input=driver,
    )
    wheel = pathlib.Path(shutil.copy(next(dist.glob("*.whl")), root))
    (installer,) = python.glob("lib/python3.9/ensurepip/_bundled/pip-*.whl")

    def inside(*command):
        enter = "unshare", "--mount", "sh", "-c", ENTER_ROOT, python
        return run(*enter, *command, cwd=root).stdout

    own_python, command = "/home/bin/python", "/home/bin/stallplane"
    inside("/python/bin/python", "-m", "venv", "--without-pip", "/home")
    pip_path = f"/python/{installer.relative_to(python)}/pip"
    inside(own_python, pip_path, "install", "--no-index", f"/{wheel.name}")
    job = "import stallplane; [0 for _ in stallplane.steps(range(3))]"
    inside(command, "record", "--no-sudo", "-o", "/home/command", "--", own_python, "-c", job)
    inside(own_python, "-c", PYTHON_JOB, "/home/module")
    for logs in "command", "module":
        report = json.loads(inside(command, "report", "--json", f"/home/{logs}"))
        assert report["recording"]["source"] == "sampled"
        assert len(report["loops"][0]["steps"]) == 3
        assert list(root.glob(f"home/{logs}/plugins/profile/*/*.xplane.pb"))
    # Whether doctor fails here depends on the probes, so only its check of the driver counts.
    doctor = f"import subprocess; subprocess.run(['{command}', 'doctor', '--json'])"
    checks = json.loads(inside(own_python, "-c", doctor))["checks"]
    assert [c["found"] for c in checks if c["id"] == "driver"] == ["supports CUDA 12.4"]


@pytest.fixture(
    scope="module",
    params=[
        "make",
        "wheel",
        # These two install the same binaries as the wheel and as make.
        pytest.param("static", marks=pytest.mark.thorough),
        pytest.param("deb", marks=pytest.mark.thorough),
    ],
)
def command(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp(request.param) / "my prefix"
    if request.param == "make":
        make("install", f"PREFIX={prefix}")
    elif request.param == "static":
        make("static")
        shutil.copytree(BUILD / "static", prefix)
    elif request.param == "deb":
        run("dpkg-deb", "--extract", request.getfixturevalue("deb"), prefix)
        return prefix / "usr/bin/stallplane"
    else:
        wheels = request.getfixturevalue("dist").glob("*.whl")
        pip(make_venv(prefix), "install", "--no-index", *wheels)
    assert files_under(prefix) > MANUAL
    return prefix / ("stallplane" if request.param == "static" else "bin/stallplane")


@needs_probes
def test_each_installation_explains_a_pytorch_loop(command, tmp_path):
    job = sys.executable, shutil.copy(TORCH_LOOP, tmp_path)
    recording = record("logs", *job, binary=command, cwd=tmp_path, env=ENVIRONMENT)
    assert_explains_the_torch_loop(recording.stderr)
    assert found_its_library(tmp_path / "logs")
    assert list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))


def test_the_wheel_explains_a_pytorch_loop_with_no_privileges(dist, tmp_path):
    pip(make_venv(tmp_path / "venv"), "install", "--no-index", *dist.glob("*.whl"))
    options = {"binary": tmp_path / "venv/bin/stallplane", "cwd": tmp_path, "env": ENVIRONMENT}
    job = sys.executable, shutil.copy(TORCH_LOOP, tmp_path)
    recording = record_unprivileged(tmp_path / "logs", *job, **options)
    assert recording.report["recording"]["source"] == "sampled"
    assert_explains_the_torch_loop(recording.stderr)


@needs_root
def test_each_installation_runs_as_a_daemon_with_all_its_children(command, tmp_path):
    (library,) = command.parents[command.parent.name == "bin"].rglob("libstallplane.so")
    settings = "[policy]\nlook = 1s\nbudget = 100%"
    servers = "--metrics", 9464, "--grpc", 6009
    with daemon_on_own_host(tmp_path, *servers, settings=settings, binary=command) as daemon:
        job = daemon.host.start(*STEPPING_JOB, library, stdin=subprocess.PIPE)
        print("spin", file=job.stdin, flush=True)
        assert daemon.await_run("new_job").report["loops"][0]["pid"] == job.inner_pid
        assert daemon.metric("step_duration_seconds_count") > 0
        # Run the hidden command as client.trace does. A static glibc must resolve "localhost"
        # without loading NSS libraries.
        duration_ms, attempts, levels, delay_ms = 300, 3, (2, 0, 1), 0
        asked = duration_ms, attempts, *levels, delay_ms, "localhost:6009"
        daemon.host.run(command, "trace-remote", tmp_path / "remote", *asked)
    assert job.inner_pid in [thread["pid"] for thread in report_of(tmp_path / "remote")["threads"]]


def test_each_installation_tries_the_driver_and_libcupti(command):
    loaded = {"PATH": "/nowhere", "LD_LIBRARY_PATH": PROGRAMS / "double"}
    doctor = *NO_PROBES, "env", "-i", *(f"{k}={v}" for k, v in loaded.items()), command, "doctor"
    answer = json.loads(subprocess.run([*doctor, "--json"], capture_output=True).stdout)
    statuses = {check["id"]: check["status"] for check in answer["checks"]}
    assert [statuses[id] for id in ("libstallplane", "driver", "libcupti")] == ["ok"] * 3


def test_the_command_records_with_the_packages_library(venv, tmp_path):
    job = "printenv", "NVTX_INJECTION64_PATH"
    (tmp_path / "link").symlink_to(venv / "bin/stallplane")
    recording = record(tmp_path / "logs", *job, binary=tmp_path / "link", cwd="/", **WITHOUT_PROBES)
    assert [recording.stdout.strip()] == [str(path) for path in venv.rglob("libstallplane.so")]
    assert json.loads(run(venv / "bin/stallplane", "doctor", "--json", recording.logdir).stdout)[
        "ready"
    ]


@pytest.mark.parametrize("ignored", [[], ["--ignore-signal=PIPE,XFSZ,INT", "--block-signal=USR1"]])
def test_a_job_inherits_the_same_as_from_the_native_command(venv, tmp_path, ignored):
    def inherited(*command):
        job = "cat", "/proc/self/status", "/proc/self/environ"
        start = *NO_PROBES, "env", "-i", *ignored, "PATH=/usr/bin:/bin", "LANG=C", "odd-name=1"
        output = run(*start, *command, "record", "--no-sudo", "-o", tmp_path, "--", *job).stdout
        variables = output.rsplit("\n", 1)[1].split("\0")
        ours = "STALLPLANE_", "CUDA_INJECTION", "NVTX_INJECTION", "PYTHONPATH"
        return re.findall(r"Sig(?:Ign|Blk):.*", output), [
            entry.split("=")[0] if entry.startswith(ours) else entry for entry in variables
        ]

    native = inherited(STALLPLANE)
    assert inherited(venv / "bin/stallplane") == native
    if not ignored:
        assert inherited(venv / "bin/python", "-I", "-m", "stallplane") == native


def test_the_installed_python_module_records(venv, tmp_path):
    run(venv / "bin/python", "-I", "-c", PYTHON_JOB, tmp_path, cwd="/", env=ENVIRONMENT)
    assert len(report_of(tmp_path)["loops"][0]["steps"]) == 3


@pytest.mark.thorough
def test_the_command_works_from_pips_target_directory(dist, tmp_path):
    pip(sys.executable, "install", "--no-index", "--target", tmp_path, *dist.glob("*.whl"))
    assert run(tmp_path / "bin/stallplane", "--version").stdout.split() == ["stallplane", version()]
    shutil.rmtree(tmp_path / "stallplane")
    assert "install it again" in run(tmp_path / "bin/stallplane", status=125).stderr


def test_a_build_names_the_packages_that_it_lacks(dist, tmp_path):
    source = unpack_source(dist, tmp_path)
    done = pip(make_venv(tmp_path / "venv"), "install", source, status=1, CLANG="absent-clang")
    assert "missing absent-clang" in done.stderr
    assert re.search("apt-get install make .*clang .*libbpf-dev", done.stderr)
