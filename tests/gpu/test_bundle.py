"""Tests the checks that are meant for a real GPU, by running them on the CUDA double."""

import json
import os
import re
import shutil
import sys
import sysconfig
import tarfile

import pytest

from harness import BUILD, ROOT, needs_probes, needs_root, record, run

pytestmark = pytest.mark.serial

BUNDLE = BUILD / "gpu-checks"
REAL = BUILD / "generated/cuda/lib"
ROW = re.compile(r"^  (pass|FAIL|noted|skipped) +(.{22}) (.*)$", re.MULTILINE)
STEADY = ["start", "exit", "join", "dormant", "cost", "graphs", "cupti"]  # no timing is checked


def rows_of(table):
    return {name.strip(): (outcome, detail) for outcome, name, detail in ROW.findall(table)}


def named(outcome, rows):
    return {name for name, row in rows.items() if row[0] == outcome}


def check(tmp_path, *words, status=0, bundle=BUNDLE, cuda="double", **faults):
    command = bundle / "run", "--cuda", cuda, "-o", tmp_path / "results.tar.gz", *words
    environment = {**os.environ, "TMPDIR": str(tmp_path), **faults}
    done = run("sh", "-c", '"$@"; echo "status $?"', "-", *command, env=environment)
    assert done.stdout.endswith(f"status {status}\n"), done.stdout + done.stderr
    assert not list(tmp_path.glob("gpu-checks-*"))
    return done.stdout


def kept(tmp_path, name):
    with tarfile.open(tmp_path / "results.tar.gz") as archive:
        return archive.extractfile(f"gpu-results/{name}").read().decode()


def libraries_of(*programs):
    return set(re.findall(r"(/\S+) \(0x", run("ldd", *programs).stdout))


def test_the_checks_pass_on_the_double_and_say_that_it_is_one(tmp_path):
    table = check(tmp_path, *STEADY)
    rows = rows_of(table)
    assert {"clock", "SIGKILL", "calls found", "dormant", "second-capture"} <= named("pass", rows)
    assert "THIS IS THE DOUBLE" in table and table.startswith(kept(tmp_path, "table.txt"))
    costs = rows_of(table[table.index("\ncost:") :])
    assert (
        list(costs.values()) == [("skipped", "it ran, but the double has no cost to measure")] * 8
    )

    fixture = [json.loads(line) for line in kept(tmp_path, "known.jsonl").splitlines()]
    kernels = [line for line in fixture if line.get("kind") == 10]
    assert len(kernels) == 220
    assert {(line["name"], len(bytes.fromhex(line["bytes"]))) for line in kernels} == {
        ("spin", 216)
    }
    assert {"cuptiActivityEnable", "cuptiActivityFlushAll"} <= {
        line.get("call") for line in fixture
    }


def test_nvidias_own_cupti_is_intercepted_and_its_error_fails_the_check(tmp_path):
    bundle = shutil.copytree(BUNDLE, tmp_path / "bundle", ignore=lambda *_: ["cuda-12", "cuda-13"])
    shutil.copy(REAL / "libcupti.so.13", bundle / "double")
    rows = rows_of(check(tmp_path, "start", status=1, bundle=bundle))
    assert named("FAIL", rows) == {"injection", "return codes"}
    assert re.search(r"CUPTI 130001: .* cuptiSubscribe\w* returned 999", rows["return codes"][1])


def test_the_checks_are_skipped_without_a_gpu(tmp_path):
    no_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = run(BUNDLE / "run", cwd=tmp_path, env=no_gpu, status=77)
    assert done.stdout.startswith("SKIPPED: there is no GPU") and not list(tmp_path.iterdir())


def test_nvidias_libraries_have_what_the_workload_looks_up():
    # The workload passes each name to dlsym, so the names are among its constant strings.
    strings = run("readelf", "--string-dump=.rodata", BUNDLE / "workload").stdout
    wanted = set(re.findall(r"\]  ((?:cuda|cupti)[A-Z]\w+)$", strings, re.MULTILINE))
    assert len(wanted) > 20
    for directory in REAL, *BUNDLE.glob("cuda-*"):
        libraries = *directory.glob("libcudart.so.*"), *directory.glob("libcupti.so.*")
        symbols = run("nm", "-D", "--defined-only", *libraries).stdout
        assert wanted <= set(re.findall(r" (\w+)@", symbols))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "fault", "failures"),
    [
        ("start", "DROP_EVERY=50", {"kernels", "threads and steps"}),
        ("start", "FAIL=cuptiEnableCallback:1", {"return codes"}),
        ("start", "MISTIMED_EVERY=50", {"kernels", "threads and steps"}),
        ("start", "EARLY_EVERY=50", {"clock"}),
        ("start", "NVML=narrow", {"NVML"}),
        ("start", "REFUSE_KIND=2", {"return codes", "copies and memsets"}),
        ("start", "REFUSE_KIND=8", {"return codes", "device", "NVML"}),
        (
            "exit",
            "UNTIMED_EVERY=50",
            {"flush at exit", "forked workers", "SIGKILL", "reset, then exit"},
        ),
        ("join", "REFUSE_KIND=4", {"calls found"}),
        ("join", "FAIL=cuptiActivityEnableRuntimeApi:1", {"polls filtered"}),
        ("cost", "DROP_EVERY=50", {"stallplane record"}),
        ("graphs", "DROP_EVERY=50", {"first-capture", "second-capture"}),
        ("cupti", "FAIL=cuptiActivityEnableAndDump:1", {"assumptions"}),
    ],
)
def test_each_fault_fails_its_rows(tmp_path, name, fault, failures):
    variable, value = fault.split("=")
    table = check(tmp_path, name, status=1, **{f"DOUBLE_{variable}": value})
    assert named("FAIL", rows_of(table)) == failures


@pytest.mark.thorough
def test_lost_timestamps_are_noted(tmp_path):
    rows = rows_of(check(tmp_path, "graphs", DOUBLE_UNTIMED_AFTER="15000"))
    assert "5000 had no times, the first after" in rows["replay, kernels only"][1]


@pytest.mark.thorough
def test_the_run_goes_on_past_a_hang_and_a_crash(tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nkill -SEGV $$\n")
    python.chmod(0o755)
    words = "--limit", 3, "--python", python, "join", "cost", "torch"
    rows = rows_of(check(tmp_path, *words, status=1, DOUBLE_HANG="cuptiFinalize"))
    assert named("FAIL", rows) == {"CUPTI, finalized", "torch"} and "calls found" in rows
    assert "hung" in rows["CUPTI, finalized"][1] and "SIGSEGV" in rows["torch"][1]
    assert str(BUNDLE / "workload") not in run("ps", "-eo", "args").stdout


@pytest.mark.thorough
@needs_probes
def test_the_planted_causes_are_named(tmp_path):
    assert len(named("pass", rows_of(check(tmp_path, "causes")))) == 5


@pytest.mark.thorough
@needs_probes
@pytest.mark.parametrize("name", ["torch", "profiler", "ranks", "attach", "jax", "overhead"])
def test_the_frameworks_jobs_run_on_the_cpu(tmp_path, name):
    rows = rows_of(check(tmp_path, "--python", sys.executable, name, CUDA_VISIBLE_DEVICES=""))
    assert ("skipped", "it ran, but on the CPU") in rows.values()


@pytest.mark.thorough
@pytest.mark.parametrize("architecture", [70, 75, 80, 86, 89, 90, 100, 120])
def test_nvidias_assembler_accepts_the_kernel(tmp_path, architecture):
    ptxas = f"{sysconfig.get_path('purelib')}/triton/backends/nvidia/bin/ptxas"
    kernel = ROOT / "tests/gpu/workload/spin.ptx"
    run(ptxas, "-Werror", f"-arch=sm_{architecture}", kernel, "-o", tmp_path / "spin.cubin")
    assert b"spin" in (tmp_path / "spin.cubin").read_bytes()


@pytest.mark.thorough
@needs_root
def test_the_bundle_needs_only_glibc_and_tar_and_no_bpf(tmp_path):
    """Without /sys there is no BTF, and so there are no probes."""
    shutil.copytree(BUNDLE, tmp_path / "bundle", ignore=lambda *_: ["cuda-12", "cuda-13"])
    ours = libraries_of(BUNDLE / "workload", BUNDLE / "libstallplane.so", BUNDLE / "libtap.so")
    assert all(re.search(r"/(ld-linux|libc\.|libdl\.|libpthread\.)", path) for path in ours)
    tools = [shutil.which(name) for name in ("tar", "gzip", "sh")]  # tar runs gzip through sh
    for library in ours | libraries_of(*tools):
        run("install", "-D", library, f"{tmp_path}{library}")
    run("install", "-D", "-t", tmp_path / "bin", *tools)
    script = """mkdir proc dev tmp && touch dev/null && mount --bind /dev/null dev/null &&
        mount -t proc proc proc && PATH=/bin TMPDIR=/tmp exec "$(command -v chroot)" . "$@" """
    command = "/bundle/run", "--cuda", "double", *STEADY, "torch"
    rows = rows_of(run("unshare", "-m", "sh", "-c", script, "-", *command, cwd=tmp_path).stdout)
    assert "BTF" in rows["kernel probes"][1] and rows["clock"][0] == "pass"
    assert {"attach", "torch"} <= named("skipped", rows)
    assert (tmp_path / "gpu-results.tar.gz").stat().st_size > 100_000


@needs_root
@needs_probes
def test_the_static_tracer_records_a_job_as_the_user_behind_sudo(tmp_path):
    tracer = BUILD / "static/stallplane"
    assert not re.search("INTERP|NEEDED", run("objdump", "-p", tracer).stdout)
    nobody = {**os.environ, "SUDO_UID": "65534", "SUDO_GID": "65534"}
    tmp_path.chmod(0o777)
    job = "sh", "-c", "echo user $USER; sleep 0.1"
    recording = record("logs", *job, binary=tracer, env=nobody, cwd=tmp_path)
    report = json.loads(run(tracer, "report", "--json", tmp_path / "logs").stdout)
    assert recording.printed("user") == "nobody"
    assert "sleep" in {thread["name"] for thread in report["threads"]}
