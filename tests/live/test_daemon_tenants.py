"""A daemon on a shared host: who may use it, whose job is whose, and what it shows to whom."""

import pathlib
import stat

import pytest

from daemons import SOCKET, Daemon, own_host
from fleet_tools import with_deployed_capabilities
from harness import needs_root
from users import ALICE, BOB, CAROL, NO_LOOKS, scene_of, status_of

pytestmark = [needs_root, pytest.mark.patient]


def replace_file(host, directory, path, text):
    """Only in the host's own mount namespace."""
    copy = directory / pathlib.Path(path).name
    copy.write_text(text)
    copy.chmod(0o644)
    host.run("mount", "--bind", copy, path)
    return copy


def test_the_socket_is_for_its_group_and_for_root_alone_without_one(tmp_path):
    def access():
        file = pathlib.Path(f"/proc/{host.first_pid}/root{SOCKET}").stat()
        return stat.S_IMODE(file.st_mode), file.st_gid

    def reload(settings):
        count = daemon.log.count("reloaded")
        daemon.reload(NO_LOOKS + settings)
        daemon.await_log("reloaded", count + 1)

    with own_host() as host:
        groups = replace_file(host, tmp_path, "/etc/group", "root:x:0:\n")
        options = {"settings": NO_LOOKS, "prefix": with_deployed_capabilities(), "group": None}
        daemon = Daemon(host, tmp_path, **options)
        own_groups = status_of(daemon.process.outer_pid)["Groups"]
        with scene_of(daemon) as scene:
            assert f"only root can use the socket {SOCKET}: there is no group" in daemon.log
            assert access() == (0o600, 0)
            assert "for root alone" in " ".join(scene.record("true").stderr.split())

            groups.write_text(f"root:x:0:\nstallplane:x:{BOB}:\n")
            reload("")
            assert access() == (0o660, BOB)
            refused = scene.record("true")
            assert "usermod -aG stallplane USER" in " ".join(refused.stderr.split())
            assert not refused.report["recording"]["probes"]
            assert "use sudo" in scene.stallplane("snapshot", "-o", "no", status=1).stderr
            assert scene.record("true", user=BOB).report["recording"]["probes"]

            reload(f"[daemon]\ngroup = {ALICE}")
            assert access() == (0o660, ALICE)
            reload("[daemon]\ngroup = *")
            assert access()[0] == 0o666
            reload(f"[daemon]\ngroup = no{CAROL}")
            assert access()[0] == 0o600
        assert status_of(daemon.process.outer_pid)["Groups"] == own_groups
        daemon.stop()
