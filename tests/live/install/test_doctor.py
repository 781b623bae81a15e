"""`doctor`, on really broken set-ups. Every mount is made in the test's own namespace."""

import json
import os
import pathlib
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass

import pytest

from harness import (
    BUILD,
    FREE_THREADED_VERSIONS,
    PROGRAMS,
    PYTHON_VERSIONS,
    SANITIZED,
    STALLPLANE,
    TIMEOUT_S,
    UNSANITIZED,
    has_sys_admin,
    interpreter,
    needs_probes,
    needs_root,
    record,
    run,
    wait_until,
)
from seccomp_filter import filtering

pytestmark = pytest.mark.parallel

DOUBLE = PROGRAMS / "double"
USER = pwd.getpwnam("nobody")
AS_USER = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
TRACING_ONLY = [*AS_USER, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
AS_IN_DOCKER = ["setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon,-sys_ptrace,-syslog"]
# Loading the probes takes most of a run's time, so tests that need none drop the privilege.
WITHOUT_PROBES = AS_IN_DOCKER if has_sys_admin() else []
CAPABILITIES = ["cap_bpf", "cap_perfmon", "cap_sys_admin", "cap_sys_ptrace", "cap_syslog"]
SYSTEM_PATH = "/usr/bin:/bin"


def outside_container(script=":"):
    """Returns a command prefix that hides the container that the tests may be running in."""
    hide = "mount -t tmpfs - /run; [ ! -e /.dockerenv ] || mount --bind /dev/null /.dockerenv"
    return ["unshare", "--mount", "--cgroup", "sh", "-ec", f'{hide}; {script}; exec "$@"', "-"]


def with_sudo_rule(rule):
    return outside_container(
        "mount -t tmpfs -o mode=755 - /etc/sudoers.d;"
        f"printf '%s\\n' {shlex.quote(rule)} > /etc/sudoers.d/nobody; chmod 440 /etc/sudoers.d/*"
    )


def command_line(prefix, binary, environment, *options):
    variables = [f"{k}={v}" for k, v in {"PATH": "/nowhere", **environment}.items()]
    words = *prefix, "env", "-i", *variables, binary, "doctor", *options
    return [str(word) for word in words]


@dataclass
class Diagnosis:
    ready: bool | None
    source: str | None
    checks: dict

    def statuses(self, *ids):
        return [self.checks[id]["status"] for id in ids]

    def having(self, status):
        return {id for id, check in self.checks.items() if check["status"] == status}

    def says(self, id, status, *phrases):
        check = self.checks[id]
        words = " ".join(check[key] or "" for key in ("found", "lost", "remedy", "commands"))
        assert check["status"] == status, check
        for phrase in phrases:
            assert str(phrase) in words


def doctor(prefix=WITHOUT_PROBES, *options, binary=STALLPLANE, cwd="/", **environment):
    command = command_line(prefix, binary, environment, "--json", *options)
    done = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S, cwd=cwd)
    assert done.stderr == b""
    answer = json.loads(done.stdout.decode("ascii"))
    diagnosis = Diagnosis(
        answer["ready"], answer["source"], {check["id"]: check for check in answer["checks"]}
    )
    assert answer["format"] == 1
    assert done.returncode == bool(diagnosis.having("failed")) == (diagnosis.ready is False)
    for check in answer["checks"]:
        assert check["found"]
        if check["status"] in ("warning", "failed"):
            assert check["lost"] and check["remedy"], check
    return diagnosis


def doctor_text(prefix=WITHOUT_PROBES, binary=STALLPLANE, **environment):
    command = command_line(prefix, binary, environment)
    done = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S)
    assert done.returncode in (0, 1) and done.stderr == b""
    text = done.stdout.decode("ascii")
    for line in text.splitlines():
        # Paths are never wrapped, and their length depends on where the checkout is.
        words = line.strip().removeprefix("export ").rstrip("\\").split()
        is_one_path = "/" in line and len(words) == 1
        assert line.isprintable() and (len(line) <= 80 or is_one_path)
    return text


def compile_c(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    headers = "errno.h", "signal.h", "stdio.h", "stdlib.h", "unistd.h"
    source = "".join(f"#include <{header}>\n" for header in headers) + source
    run("cc", "-w", "-x", "c", "-", "-o", output, *flags, input=source)
    return output


def library(path, when_loaded="", source=""):
    constructor = f"__attribute__((constructor)) static void load(void) {{ {when_loaded}; }}"
    return compile_c(path, source + constructor, "-shared", "-fPIC")


@pytest.fixture
def home():
    """A directory that the unprivileged user owns, with copies of the binaries."""
    with tempfile.TemporaryDirectory() as name:
        helpers = BUILD / "libstallplane.so", BUILD / "stallplane-nvml"
        for path in STALLPLANE, *helpers, DOUBLE / "libcuda.so.1":
            shutil.copy(path, name)
        shutil.chown(name, USER.pw_uid)
        yield pathlib.Path(name)


def make_venv(directory):
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    return pathlib.Path(sysconfig.get_path("purelib", vars={"base": str(directory)}))


@pytest.mark.parametrize("arguments", [["--fast"], ["--fix"], ["--timeout", "soon"]])
def test_wrong_usage_exits_with_status_2(arguments):
    assert not run(STALLPLANE, "doctor", *arguments, status=2).stdout


# The kernel, privileges and settings.


@needs_root
@needs_probes
def test_root_loads_the_probes_and_needs_no_tracefs():
    hidden = outside_container(
        "for d in /sys/kernel/tracing /sys/kernel/debug; do "
        "[ ! -d $d ] || mount -t tmpfs - $d; done"
    )
    diagnosis = doctor(hidden, binary=SANITIZED, PATH=SYSTEM_PATH)
    assert diagnosis.ready and diagnosis.source == "probes"
    assert diagnosis.having("ok") >= {"btf", "probes", "uprobes", "perf_events", *CAPABILITIES}
    assert not any(word in json.dumps(diagnosis.checks) for word in ("tracefs", "kprobe"))


@needs_root
@needs_probes
def test_tracing_capabilities_suffice_and_the_rest_are_warnings(home):
    diagnosis = doctor([*outside_container(), *TRACING_ONLY], binary=home / "stallplane")
    assert diagnosis.ready and diagnosis.statuses("probes", "cap_bpf", "cap_perfmon") == ["ok"] * 3
    diagnosis.says("cap_sys_admin", "warning", "inferred", "AmbientCapabilities=CAP_SYS_ADMIN")
    diagnosis.says("uprobes", "warning", "inferred", "AmbientCapabilities=CAP_SYS_ADMIN")
    diagnosis.says("cap_sys_ptrace", "warning", "another user's stacks")


@needs_root
def test_only_the_missing_capability_is_asked_for():
    diagnosis = doctor([*outside_container(), "setpriv", "--bounding-set=-sys_admin,-perfmon"])
    assert diagnosis.having("failed") >= {"cap_perfmon"}
    diagnosis.says("cap_bpf", "ok")
    diagnosis.says("cap_perfmon", "failed", "CapabilityBoundingSet=CAP_PERFMON")
    assert "CAP_BPF" not in diagnosis.checks["cap_perfmon"]["commands"]


@needs_root
@pytest.mark.parametrize(
    ("mark", "environment", "capabilities", "host_pids"),
    [
        (":", {"container": "docker"}, "docker run --cap-add BPF --cap-add PERFMON", "--pid=host"),
        ("touch /run/.containerenv", {}, "podman run --cap-add BPF", "--pid=host"),
        (
            "mkdir -p /run/secrets/kubernetes.io",
            {"container": "docker"},
            "securityContext:\n  capabilities:\n"
            "    add: [BPF, PERFMON, SYS_ADMIN, SYS_PTRACE, SYSLOG]",
            "hostPID: true",
        ),
    ],
    ids=["docker", "podman", "kubernetes"],
)
def test_each_container_gets_its_own_settings(mark, environment, capabilities, host_pids):
    prefix = [*outside_container(mark), "unshare", "--pid", "--fork", "--mount-proc", *AS_IN_DOCKER]
    diagnosis = doctor(prefix, **environment)
    diagnosis.says("cap_bpf", "failed", capabilities)
    diagnosis.says("container", "ok", host_pids)
    diagnosis.says("proc", "ok")
    diagnosis.says("source", "warning", "the sampler", "what the probes would add")
    diagnosis.says("sampler", "ok")
    untried = "probes", "uprobes", "perf_events", "kernel_symbols"
    assert "ok" not in diagnosis.statuses(*untried)
    text = doctor_text(prefix, **environment)
    assert text.startswith("Ready to sample") and text.count(capabilities.split("\n")[-1]) == 1


@needs_root
def test_root_can_record_when_proc_belongs_to_another_namespace():
    doctor([*outside_container(), "unshare", "--pid", "--fork"]).says(
        "proc", "ok", "mounts its own"
    )


@needs_root
def test_a_container_gives_capabilities_only_to_its_root(home):
    prefix = [*outside_container(), *AS_USER]
    diagnosis = doctor(prefix, binary=home / "stallplane", KUBERNETES_SERVICE_HOST="pod")
    diagnosis.says("cap_bpf", "failed", "runAsUser: 0")


@needs_root
@pytest.mark.parametrize(
    ("prefix", "id", "phrase"),
    [
        (outside_container("mount -t tmpfs - /sys/kernel/btf"), "btf", "CONFIG_DEBUG_INFO_BTF=y"),
        (outside_container("mount -t tmpfs - /sys"), "btf", "mount -t sysfs"),
        (
            [*outside_container(), "unshare", "--pid", "--fork", *AS_IN_DOCKER],
            "proc",
            "another PID",
        ),
        (outside_container("mount -t tmpfs - /proc"), "proc", "not mounted"),
        ([*outside_container(), "unshare", "--map-root-user"], "user_namespace", "outside it"),
    ],
    ids=["no-btf", "no-sys", "foreign-proc", "no-proc", "user-namespace"],
)
def test_each_obstacle_has_its_own_remedy(prefix, id, phrase):
    binary = UNSANITIZED if id == "proc" else STALLPLANE
    diagnosis = doctor(prefix, binary=binary)
    diagnosis.says(id, "failed", phrase)
    assert diagnosis.source == ("none" if id == "proc" else "sampled")
    assert "ok" not in diagnosis.statuses("probes", "uprobes")
    doctor_text(prefix, binary=binary)


@needs_root
@pytest.mark.parametrize(
    ("modes", "status"),
    [("none [integrity] confidentiality", "ok"), ("none integrity [confidentiality]", "failed")],
)
def test_only_confidentiality_lockdown_is_a_failure(modes, status):
    """Real lockdown cannot be undone, so the test fakes the file that reports it."""
    plant = (
        "mount -t tmpfs - /sys/kernel; mkdir /sys/kernel/security;"
        f"echo '{modes}' > /sys/kernel/security/lockdown"
    )
    doctor([*outside_container(plant), *AS_IN_DOCKER]).says("lockdown", status, "integrity")


@needs_root
@needs_probes
@pytest.mark.parametrize(
    ("call", "action", "statuses"),
    [
        ("bpf", "ERRNO|EPERM", ["failed", "failed", "not_checked"]),
        ("bpf", "KILL_PROCESS", ["failed", "failed", "not_checked"]),
        ("perf_event_open", "KILL_PROCESS", ["warning", "ok", "warning"]),
        ("reboot", "ERRNO|EPERM", ["ok", "ok", "ok"]),
    ],
)
def test_a_seccomp_filter_is_judged_by_what_it_refuses(tmp_path, call, action, statuses):
    diagnosis = doctor(
        [*outside_container(), filtering(tmp_path, call, action)], container="docker"
    )
    assert diagnosis.statuses("seccomp", "probes", "perf_events") == statuses
    if call != "reboot":
        diagnosis.says("seccomp", statuses[0], f"refuses {call}", "seccomp=unconfined")


STRICT_SETTINGS = (
    "mount -t tmpfs - /proc/sys/kernel; cd /proc/sys/kernel; mkdir yama;"
    "echo 3 > perf_event_paranoid; echo 2 > kptr_restrict; echo 3 > yama/ptrace_scope; cd /"
)


@needs_root
@needs_probes
def test_sysctl_values_decide_a_check_only_if_the_operation_cannot_be_tried():
    untried = doctor([*outside_container(STRICT_SETTINGS), *AS_IN_DOCKER])
    untried.says("perf_events", "warning", "perf_event_paranoid is 3", "CAP_SYS_ADMIN")
    untried.says("kernel_symbols", "warning", "sysctl -w kernel.kptr_restrict=1")
    untried.says("job_memory", "warning", "kernel.yama.ptrace_scope = 2", "reboot")
    doctor(outside_container(STRICT_SETTINGS)).says("perf_events", "ok", "perf_event_paranoid is 3")


@needs_root
@pytest.mark.parametrize(
    ("rule", "sudo", "capability"),
    [
        ("nobody ALL=(root) NOPASSWD: ALL", "ok", "ok"),
        ("nobody ALL=(root) ALL", "not_checked", "not_checked"),
        ("nobody ALL=(root) NOPASSWD: /bin/true", "warning", "failed"),
    ],
)
def test_sudo_rules_are_queried_but_sudo_is_never_used(home, rule, sudo, capability):
    prefix = [*with_sudo_rule(rule), *AS_USER]
    diagnosis = doctor(prefix, binary=home / "stallplane", PATH=SYSTEM_PATH)
    assert diagnosis.statuses("sudo", "cap_bpf", "probes") == [sudo, capability, "not_checked"]
    assert not diagnosis.ready
    assert diagnosis.source == {"ok": "probes", "not_checked": None, "warning": "sampled"}[sudo]


@needs_root
def test_no_password_is_asked_for_on_a_terminal(home):
    prefix = [*with_sudo_rule("nobody ALL=(root) ALL"), *AS_USER]
    command = command_line(prefix, home / "stallplane", {"PATH": SYSTEM_PATH})
    ours, theirs = os.openpty()
    with open(ours, "rb"), open(theirs, "rb") as terminal:
        done = run("setsid", "--ctty", "--wait", *command, stdin=terminal, timeout=60)
    assert "wants your password" in done.stdout


@needs_root
@needs_probes
def test_the_suggested_sudo_rule_lets_record_load_the_probes(home):
    binary = shutil.copy(STALLPLANE, home / "stall, plane")
    refused = doctor([*with_sudo_rule("#"), *AS_USER], binary=binary, PATH=SYSTEM_PATH)
    prefix = [*with_sudo_rule(refused.checks["cap_bpf"]["commands"]), *AS_USER]
    doctor(prefix, binary=binary, PATH=SYSTEM_PATH).says("cap_bpf", "ok", "through sudo")
    recording = record(home / "logs", "true", binary=binary, prefix=prefix, cwd=home)
    assert recording.report["recording"]["source"] == "probes"


@needs_root
@needs_probes
@pytest.mark.parametrize(
    "prefix",
    [[*with_sudo_rule("nobody ALL=(root) NOPASSWD: ALL"), *AS_USER, "sudo", "-n"], TRACING_ONLY],
    ids=["sudo", "capabilities"],
)
def test_the_users_files_run_with_no_privilege(home, prefix):
    log_identity = f"grep -E '^(Uid|CapPrm)' /proc/$PPID/status >> {home}/identities"
    library(
        home / "libcupti.so.13", f'setenv("PATH", "{SYSTEM_PATH}", 1); system("{log_identity}")'
    )
    (home / "python").write_text(f"#!/bin/sh\nPATH={SYSTEM_PATH}; {log_identity}")
    (home / "python").chmod(0o755)
    ids = {"SUDO_UID": USER.pw_uid, "SUDO_GID": USER.pw_gid} if "sudo" in prefix else {}
    diagnosis = doctor(prefix, binary=home / "stallplane", PATH=home, LD_LIBRARY_PATH=home, **ids)
    diagnosis.says("probes", "ok")
    identity = ["Uid:", *[str(USER.pw_uid)] * 4, "CapPrm:", "0" * 16]
    assert (home / "identities").read_text().split() == identity * 2


# The driver and CUPTI.


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="needs a machine with no GPU")
def test_no_gpu_is_no_failure_and_no_libcupti_is_loaded(tmp_path):
    cupti = library(tmp_path / "libcupti.so.13", f'fopen("{tmp_path}/loaded", "w")')
    diagnosis = doctor(STALLPLANE_CUPTI=cupti)
    diagnosis.says("driver", "not_checked", "no GPU")
    diagnosis.says("libcupti", "not_checked")
    assert not (tmp_path / "loaded").exists()


def test_a_missing_helper_is_not_taken_for_a_missing_gpu(tmp_path):
    diagnosis = doctor(binary=shutil.copy(STALLPLANE, tmp_path), LD_LIBRARY_PATH=DOUBLE)
    diagnosis.says("driver", "not_checked", "stallplane-nvml is not installed")


def test_the_checks_pass_with_the_cuda_double():
    diagnosis = doctor(LD_LIBRARY_PATH=DOUBLE)
    diagnosis.says("libstallplane", "ok", f"NVTX_INJECTION64_PATH={BUILD}/libstallplane.so")
    diagnosis.says("driver", "ok", "CUDA 13.0")
    diagnosis.says("libcupti", "ok", DOUBLE / "libcupti.so.13", "(CUDA 13")


@pytest.mark.parametrize(
    ("environment", "id", "phrase"),
    [
        ({"DOUBLE_DRIVER_VERSION": 11040}, "driver", "only CUDA 11.4"),
        ({"DOUBLE_FAIL": "cuptiSubscribe:39"}, "libcupti", "another profiler"),
        ({"DOUBLE_FAIL": "cuptiActivityEnable:35"}, "libcupti", "CAP_SYS_ADMIN"),
        ({"STALLPLANE_CUPTI": "/missing.so"}, "libcupti", "cannot load /missing.so"),
        ({"STALLPLANE_CUPTI": "libm.so.6"}, "libcupti", "has no cuptiSubscribe"),
        ({"CUDA_INJECTION64_PATH": "/opt/nsys.so"}, "libstallplane", "/opt/nsys.so"),
        ({"NVTX_INJECTION64_PATH": "/opt/nsys.so"}, "libstallplane", "unset it"),
    ],
)
def test_a_problem_that_prevents_gpu_data_is_a_warning(environment, id, phrase):
    doctor(LD_LIBRARY_PATH=DOUBLE, **environment).says(id, "warning", phrase)


def test_nvidias_own_libcupti_is_compared_with_the_driver(tmp_path):
    """The library's file name does not show its version."""
    real = tmp_path / "libcupti.so"
    real.symlink_to(BUILD / "generated/cuda/lib/libcupti.so.13")
    both = {"LD_LIBRARY_PATH": DOUBLE, "STALLPLANE_CUPTI": real}
    doctor(**both).says("libcupti", "warning", "cannot reach the driver")
    doctor(**both, DOUBLE_DRIVER_VERSION=12040).says(
        "libcupti", "warning", "is for CUDA 13", "only 12.4", "nvidia-cuda-cupti-cu12"
    )


NOISE = 'for (int i = 0; i < 50000; i++) puts("\\33[2J"), fputs("noise", stderr); fflush(0);'


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("*(volatile int *)0 = 0", "crashed with SIGSEGV"),
        (NOISE + "abort()", "crashed with SIGABRT"),
        ("kill(0, SIGKILL)", "crashed with SIGKILL"),
        ("for (int fd = 0; fd < 99; fd++) close(fd); exit(0)", "exited with status 0"),
    ],
    ids=["crash", "print", "kill-group", "exit"],
)
def test_a_libcupti_that_dies_is_named(tmp_path, code, words):
    cupti = library(tmp_path / "libcupti.so.13", code)
    diagnosis = doctor(
        binary=UNSANITIZED, LD_LIBRARY_PATH=f"{tmp_path}:{DOUBLE}", STALLPLANE_CUPTI=cupti
    )
    diagnosis.says("libcupti", "warning", f"{cupti} {words}")
    diagnosis.says("driver", "ok")


def test_a_libcupti_that_overflows_its_stack_is_caught_in_the_call(tmp_path):
    """CUPTI 13.2 does this without a real driver. The double provides all other functions."""
    source = "int cuptiSubscribe(void) { return cuptiSubscribe() + 1; }"
    flags = "-shared", "-fPIC", f"-L{DOUBLE}", "-Wl,--no-as-needed", "-l:libcupti.so.13"
    cupti = compile_c(tmp_path / "deep.so", source, *flags)
    diagnosis = doctor(binary=UNSANITIZED, LD_LIBRARY_PATH=DOUBLE, STALLPLANE_CUPTI=cupti)
    diagnosis.says("libcupti", "warning", "crashed with SIGSEGV, in cuptiSubscribe")


def hanging_library(path, pids, forks):
    return library(
        path,
        f'{"fork();" * forks} signal(SIGTERM, SIG_IGN); FILE *out = fopen("{pids}", "a");'
        'fprintf(out, "%d\\n", getpid()); fclose(out); for (;;) pause()',
    )


def have_ended(pids):
    def has_ended(pid):
        try:
            return pathlib.Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    return all(map(has_ended, pids.read_text().split()))


def test_a_libcupti_that_hangs_is_killed_with_its_children(tmp_path):
    cupti = hanging_library(tmp_path / "libcupti.so.13", tmp_path / "pids", forks=1)
    diagnosis = doctor(
        WITHOUT_PROBES, "--timeout", "2s", LD_LIBRARY_PATH=DOUBLE, STALLPLANE_CUPTI=cupti
    )
    diagnosis.says("libcupti", "warning", f"{cupti} did not answer within 2")
    wait_until(lambda: have_ended(tmp_path / "pids"))


def test_a_driver_that_hangs_does_not_outlive_an_interrupted_doctor(tmp_path):
    pids = tmp_path / "pids"
    hanging_library(tmp_path / "libcuda.so.1", pids, forks=0)
    command = command_line(WITHOUT_PROBES, STALLPLANE, {"LD_LIBRARY_PATH": tmp_path})
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: pids.exists() and pids.read_text())
        process.send_signal(signal.SIGTERM)
    wait_until(lambda: have_ended(pids))


@pytest.mark.parametrize(
    ("init", "status", "phrase"),
    [
        ("abort()", "warning", "libcuda.so.1 crashed"),
        ("return 34", "warning", "stub"),
        ("return 100", "not_checked", "no GPU"),
    ],
)
def test_a_driver_that_fails_to_start_is_reported(tmp_path, init, status, phrase):
    source = (
        f"int cuDriverGetVersion(int *v) {{ *v = 13000; return 0; }} int cuInit() {{ {init}; }}"
    )
    library(tmp_path / "libcuda.so.1", source=source)
    diagnosis = doctor(
        binary=UNSANITIZED if "abort" in init else STALLPLANE, LD_LIBRARY_PATH=tmp_path
    )
    diagnosis.says("driver", status, phrase)
    diagnosis.says("libcupti", "not_checked")


def test_the_wheels_of_the_python_on_path_are_searched(tmp_path):
    """The test uses CUDA 11, which the machine is least likely to have installed."""
    wheels = make_venv(tmp_path / "[venv]") / "nvidia"
    cudart = wheels / "cuda_runtime/lib/libcudart.so.11.0"
    cupti = wheels / "cuda_cupti/lib/libcupti.so.11.8"
    for path in cudart, cupti:
        path.parent.mkdir(parents=True)
    environment = {
        "PATH": tmp_path / "[venv]/bin",
        "LD_LIBRARY_PATH": DOUBLE,
        "DOUBLE_DRIVER_VERSION": 11080,
    }

    cudart.touch()
    diagnosis = doctor(**environment)
    diagnosis.says("libcupti", "warning", "python -m pip install nvidia-cuda-cupti-cu11")
    tried = diagnosis.checks["libcupti"]["tried"]
    assert str(cupti) in map(os.path.normpath, tried) and "libcupti.so.11.8" in tried
    assert set(tried) <= set(doctor_text(**environment).split())

    shutil.copy(PROGRAMS / "releases/11.8/libcupti.so.11.8", cupti)
    doctor(**environment).says("libcupti", "ok", "cuda_cupti/lib/libcupti.so.11.8")

    cudart.unlink()
    doctor(**environment).says("libcupti", "ok", "cuda_cupti/lib/libcupti.so.11.8")

    cudart.with_name("libcudart.so.12").touch()
    doctor(**environment).says("libcupti", "warning", "is for CUDA 12", "only 11.8")


# Python and the viewer.


@pytest.mark.parametrize("version", [*PYTHON_VERSIONS, *FREE_THREADED_VERSIONS])
def test_each_python_can_be_read(version):
    diagnosis = doctor(PATH=interpreter(version).parent)
    diagnosis.says("python", "ok", f"{version.rstrip('t')}.", interpreter(version))


def test_an_unknown_python_is_refused_by_name():
    diagnosis = doctor(PATH=interpreter("3.8").parent)
    diagnosis.says("python", "warning", "Python 3.8 is not supported", "3.9 to 3.15")


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"], ids=["ours", "system"])
def test_the_runtime_is_found_behind_a_shim_that_prints(tmp_path, python):
    (tmp_path / "python3").write_text(f'#!/bin/sh\necho hello; exec {python} "$@"')
    (tmp_path / "python3").chmod(0o755)
    kind = "shared" if "libpython" in run("ldd", python).stdout else "static"
    doctor(PATH=tmp_path).says("python", "ok", python, kind)


def test_a_python_that_is_missing_or_broken_is_not_ok(tmp_path):
    doctor().says("python", "not_checked", "PATH")
    (tmp_path / "python").write_text("#!/bin/sh\necho no such version >&2; exit 127")
    (tmp_path / "python").chmod(0o755)
    doctor(PATH=tmp_path).says("python", "warning", "status 127: no such version")


def test_the_viewer_is_looked_up_in_the_active_environment(tmp_path):
    make_venv(tmp_path)
    diagnosis = doctor(VIRTUAL_ENV=tmp_path)
    diagnosis.says("viewer", "warning", tmp_path / "bin/python", "-m pip install xprof")
    (tmp_path / "bin/tensorboard").touch(0o755)
    doctor(VIRTUAL_ENV=tmp_path).says("viewer", "warning", "no profile plugin")
    doctor(VIRTUAL_ENV=sys.prefix).says("viewer", "ok", f"{sys.prefix}/bin/xprof")


def test_control_characters_in_paths_are_escaped(tmp_path):
    directory = pathlib.Path(os.fsdecode(bytes(tmp_path) + b"/\x1b[2J\n\xff\xc3\xa9"))
    directory.mkdir()
    (directory / "python3").symlink_to("/usr/bin/python3")
    environment = {"PATH": directory, "LD_LIBRARY_PATH": DOUBLE, "STALLPLANE_CUPTI": directory}
    text = doctor_text(binary=SANITIZED, **environment)
    assert r"\x1b[2J\x0a\xff\xc3\xa9/python3" in text
    diagnosis = doctor(binary=SANITIZED, **environment)
    diagnosis.says("python", "ok", "\x1b[2J\n\\xffé/python3")
    python = diagnosis.checks["viewer"]["commands"].split()[0]
    run("bash", "-c", f"{python} -c pass")
