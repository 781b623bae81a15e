"""The deb, and the README's commands for a checkout, on a Debian that has nothing installed."""

import pathlib
import re
import shutil
import sys
import sysconfig

import pytest

from harness import ROOT, needs_probes, needs_root, run
from installing import TORCH_LOOP, assert_explains_the_torch_loop, build_deb, needs
from vm.archive import host_suite, mirrors

pytestmark = [
    pytest.mark.thorough,
    needs_root,
    needs_probes,
    needs("debootstrap"),
    pytest.mark.parallel,
]

# With this prefix, every mount and process ends with the command.
PRIVATELY = "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"
ENTER = """
    mount -t proc proc proc && mount --rbind -o ro /sys sys && mount --rbind /dev dev &&
    mount --bind -o ro "$0" mnt &&
    exec "$(command -v chroot)" . env -i PATH=/usr/sbin:/usr/bin PYTHONPATH=/mnt "$@"
"""
SLOW_S = 3600


class Root:
    """A Debian root directory. It mounts the tests' PyTorch at /mnt, to avoid a large download."""

    def __init__(self, path):
        self.path = path

    def run(self, script, user="root", status=0):
        login = "setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"
        enter = "sh", "-c", ENTER, sysconfig.get_path("purelib")
        command = *PRIVATELY, *enter, *login, "bash", "-ec", f"cd ~{user}\n{script}"
        return run(*command, cwd=self.path, status=status, timeout=SLOW_S)


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    if not host_suite():
        pytest.skip("needs Debian, for its mirror")
    path = tmp_path_factory.mktemp("debian") / "root"
    bootstrap = "debootstrap", "--variant=minbase", host_suite(), path, mirrors()[0]
    run(*PRIVATELY, *bootstrap, timeout=SLOW_S)
    shutil.copy("/etc/hosts", path / "etc")
    # Install what a user with a job to record would already have.
    Root(path).run("""apt-get install --yes --no-install-recommends sudo python-is-python3
        useradd --create-home newcomer
        echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer""")
    if not (path / "usr/bin/python{}.{}".format(*sys.version_info)).exists():
        pytest.skip("needs the tests to run on the same version of Python as Debian has")
    shutil.copy(TORCH_LOOP, path / "home/newcomer/train.py")
    yield path
    shutil.rmtree(path)


@pytest.fixture
def root(pristine, tmp_path):
    run("cp", "--archive", pristine, tmp_path)
    yield Root(tmp_path / pristine.name)
    shutil.rmtree(tmp_path / pristine.name)


def test_the_deb_installs_records_and_uninstalls(root):
    shutil.copy(build_deb(), root.path / "tmp/stallplane.deb")
    root.run("apt-get install --yes --no-install-recommends /tmp/stallplane.deb")
    assert not list(root.path.glob("etc/systemd/**/stallplane*"))
    assert_explains_the_torch_loop(
        root.run("stallplane record -- python train.py", "newcomer").stderr
    )
    root.run("dpkg --purge stallplane")
    assert not root.run("find /etc /usr -name '*stallplane*'").stdout


def test_the_readmes_commands_build_and_record(root):
    for name in run("git", "ls-files", "-z", cwd=ROOT).stdout.split("\0")[:-1]:
        copy = pathlib.Path(root.path, "home/newcomer", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
    root.run("chown -R newcomer: /home/newcomer")
    readme = (ROOT / "README.md").read_text()
    build, record = re.search("```sh\n(scripts/.*)\n(.*)\n", readme).groups()
    root.run(build, "newcomer")
    assert_explains_the_torch_loop(root.run(record, "newcomer").stderr)
