"""A job's files are read with the job's own rights: on FUSE, and where the server refuses root."""

import os
import shutil
import signal
import subprocess

import pytest

from attaching import await_sleep, await_ticks
from daemons import children_of, daemon_on_own_host, inner_pid
from harness import PROGRAMS, ROOT, TIMEOUT_S, Recording, needs_root, wait_until
from users import ALICE, NO_DETAILED_CAPTURES, PYTHON, as_user, workspace_of

pytestmark = [needs_root, pytest.mark.parallel]
thorough = pytest.mark.thorough
JOB = """
import ctypes, runpy, sys
# Load these first. The job cannot tell the daemon's uprobes from the recording's, so it could
# otherwise start before the recording had probed them.
for name in "libtorch_cpu.so", "libtensorflow_cc.so", "libjax_common.so":
    ctypes.CDLL(f"{sys.argv[1]}/{name}")
print(flush=True)
input()
runpy.run_path("framework_double.py")["train_torch"](5)
print(flush=True)
input()
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with daemon_on_own_host(
        tmp_path_factory.mktemp("daemon"), settings=NO_DETAILED_CAPTURES
    ) as running:
        yield running


def start_on_fuse(workspace, kind):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs FUSE")
    workspace.host.run("sh", "-ec", "cp -af /dev/fuse /run; chmod 666 /run/fuse")
    for name in "libtorch_cpu.so", "libtensorflow_cc.so", "libjax_common.so":
        workspace.copy(PROGRAMS / "double/libframework.so", name)
    workspace.copy(ROOT / "tests/programs/framework_double.py")
    shutil.copy(PYTHON[0], workspace.home)
    mount = workspace.home / "mount"
    mount.mkdir()
    server = (
        *PYTHON,
        ROOT / "tests/programs/private_fuse.py",
        kind,
        "/run/fuse",
        ALICE,
        workspace.home,
    )
    job = mount / "python3", *PYTHON[1:], "-c", JOB, mount
    return workspace.start("unshare", "--mount", *server, mount, *job)


@pytest.mark.parametrize(
    ("kind", "user"),
    [
        ("namespace", ALICE),
        ("namespace", 0),
        ("own", 0),
        pytest.param("own", ALICE, marks=thorough),
        pytest.param("squashed", ALICE, marks=thorough),
        pytest.param("squashed", 0, marks=thorough),
    ],
)
def test_python_and_its_framework_are_read_where_root_is_refused(daemon, kind, user):
    with workspace_of(daemon) as workspace:
        server = start_on_fuse(workspace, kind)
        (job,) = children_of(server.outer_pid)
        with pytest.raises(PermissionError):
            open(f"/proc/{job}/exe", "rb").close()
        logdir = workspace.home / "logs"
        record = workspace.binary, "record", "--no-sudo", "-o", logdir, "--pid", inner_pid(job)
        tracer = workspace.host.start(*as_user(user), *record, stderr=subprocess.PIPE)
        assert "Ctrl-C ends it" in tracer.stderr.readline()
        await_ticks(Recording(logdir), 1)
        server.send("train")
        os.kill(tracer.outer_pid, signal.SIGINT)
        stderr = tracer.communicate(timeout=TIMEOUT_S)[1]
        server.communicate("\n", timeout=TIMEOUT_S)
        recording = Recording(logdir)
        steps = {loop["source"]: len(loop["steps"]) for loop in recording.report["loops"]}
        assert steps["pytorch"] == 5 and "train_torch" in recording.lines
        assert "cannot read" not in stderr and "CAP_" not in stderr


def test_a_file_that_the_user_may_not_read_is_not_read_and_gives_a_warning(daemon):
    with workspace_of(daemon) as workspace:
        python = shutil.copy(PYTHON[0], workspace.home)
        library = workspace.copy(PROGRAMS / "double/libframework.so", "libtorch_cpu.so")
        source = f"import ctypes; ctypes.CDLL('{library}'); print(flush=True); input()"
        job = workspace.start(*as_user(ALICE), python, *PYTHON[1:], "-c", source)
        await_sleep(job.outer_pid, "pipe_read")
        for path in python, library:
            os.chmod(path, 0o700)
        recording = workspace.record("--pid", job.inner_pid, "-d", "50ms")
        warnings = "\n".join(recording.report["warnings"])
        assert f"No Python stacks from {python}: cannot read it: Permission denied" in warnings
        assert "steps in libtorch_cpu.so: cannot read it: Permission denied" in warnings
        assert "CAP_" not in warnings and "<module>" not in recording.lines
    wait_until(lambda: len(daemon.processes()) == 2)
