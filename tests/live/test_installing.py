"""`make install`, the wheel, the source archive and a git URL, all used outside the checkout."""

import json
import os
import re
import shlex
import shutil
import sys
import tarfile
import zipfile

import pytest

from harness import BUILD, ROOT, STALLPLANE, record, report_of, run

VERSION = re.search(r'STALLPLANE_VERSION "(.*)"', (ROOT / "formats/vocabulary.h").read_text())[1]
# Without what an enclosing make would pass on.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("MAKE", "MFLAGS", "STALLPLANE_", "PYTHON"))
}
NO_PROBES = ["setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon"] if os.geteuid() == 0 else []
QUICKLY = {"prefix": NO_PROBES, "options": ["--no-sudo"]}
C_JOB = """
#include <stallplane.h>
int main(void) { for (int i = 0; i < 3; i++) { stallplane_step_begin(i); stallplane_step_end(); } }
"""
PYTHON_JOB = """
import sys, stallplane
stallplane.start(sys.argv[1]); [0 for _ in stallplane.steps(range(3))]; stallplane.stop()
"""


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def make(*arguments):
    run("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, env=ENVIRONMENT)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def compile_job(path, *flags):
    run("cc", "-x", "c", "-", "-o", path, *flags, input=C_JOB)
    return path


def test_install_and_uninstall_under_destdir(tmp_path):
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/sp")
    assert files_under(tmp_path) == {
        "opt/sp/bin/stallplane",
        "opt/sp/include/stallplane.h",
        "opt/sp/lib/pkgconfig/stallplane.pc",
        *(f"opt/sp/lib/libstallplane.so{suffix}" for suffix in ("", ".0", f".{VERSION}")),
    }
    assert "prefix=/opt/sp\n" in (tmp_path / "opt/sp/lib/pkgconfig/stallplane.pc").read_text()
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt/sp")
    assert not files_under(tmp_path)


@needs("pkg-config")
def test_c_programs_new_and_old(tmp_path):
    prefix = tmp_path / "my prefix"
    make("install", f"PREFIX={prefix}")
    found = {**ENVIRONMENT, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    assert run("pkg-config", "--modversion", "stallplane", env=found).stdout.strip() == VERSION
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
        recording = record(logs, job, binary=prefix / "bin/stallplane", env=loaded, **QUICKLY)
        assert len(recording.steps) == 3 and "never initialised CUDA" in recording.stderr


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    make("wheel", f"DIST={directory}")
    return directory


def unpack_source(dist, directory):
    with tarfile.open(dist / f"stallplane-{VERSION}.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return directory / f"stallplane-{VERSION}"


def pip(python, *arguments, status=0, **environment):
    command = sys.executable, "-m", "pip", "--python", python, *arguments
    return run(*command, status=status, env={**ENVIRONMENT, **environment}, cwd="/")


def make_venv(directory):
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    return directory / "bin/python"


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=needs("git"))])
def venv(request, dist, tmp_path_factory):
    scratch = tmp_path_factory.mktemp(request.param)
    python = make_venv(scratch / "my [venv]")
    if request.param == "wheel":
        pip(python, "install", "--no-index", *dist.glob("*.whl"))
    else:
        # The repository holds the source archive, so one build from nothing tests both.
        source = unpack_source(dist, scratch)
        (source / "PKG-INFO").unlink()
        git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
            run(*git, *arguments)
        pip(python, "install", "--no-cache-dir", f"git+file://{source}", CFLAGS="-O0")
        shutil.rmtree(source)
    return python.parent.parent


def test_the_wheel_is_for_this_platform_and_any_python(dist):
    (path,) = dist.glob(f"stallplane-{VERSION}-py3-none-linux_{os.uname().machine}.whl")
    with zipfile.ZipFile(path) as wheel:
        assert (
            "Requires-Python: >=3.9"
            in wheel.read(f"stallplane-{VERSION}.dist-info/METADATA").decode()
        )
        assert [name for name in wheel.namelist() if ".so" in name] == [
            "stallplane/lib/libstallplane.so"
        ]


def test_the_command_records_with_the_packages_library(venv, tmp_path):
    job = "printenv", "NVTX_INJECTION64_PATH"
    (tmp_path / "link").symlink_to(venv / "bin/stallplane")
    recording = record(tmp_path / "logs", *job, binary=tmp_path / "link", cwd="/", **QUICKLY)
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
        ours = "STALLPLANE_", "CUDA_INJECTION", "NVTX_INJECTION"
        return re.findall(r"Sig(?:Ign|Blk):.*", output), [
            entry.split("=")[0] if entry.startswith(ours) else entry for entry in variables
        ]

    native = inherited(STALLPLANE)
    assert inherited(venv / "bin/stallplane") == native
    if not ignored:
        assert inherited(venv / "bin/python", "-I", "-m", "stallplane") == native


def test_the_module_records(venv, tmp_path):
    run(venv / "bin/python", "-I", "-c", PYTHON_JOB, tmp_path, cwd="/", env=ENVIRONMENT)
    assert len(report_of(tmp_path)["loops"][0]["steps"]) == 3


def test_the_command_works_from_pips_target_directory(dist, tmp_path):
    pip(sys.executable, "install", "--no-index", "--target", tmp_path, *dist.glob("*.whl"))
    assert run(tmp_path / "bin/stallplane", "--version").stdout.split() == ["stallplane", VERSION]
    shutil.rmtree(tmp_path / "stallplane")
    assert "install it again" in run(tmp_path / "bin/stallplane", status=125).stderr


def test_a_build_names_the_packages_that_it_lacks(dist, tmp_path):
    source = unpack_source(dist, tmp_path)
    done = pip(make_venv(tmp_path / "venv"), "install", source, status=1, CLANG="absent-clang")
    assert "missing absent-clang" in done.stderr
    assert re.search("apt-get install make .*clang .*libbpf-dev", done.stderr)
