"""Captures of earlier versions keep their meaning, and those of later ones are refused."""

import json
import pathlib
import re
import struct

import pytest

from harness import SANITIZED, record_fields, report_of, run
from profiles import torch_trace, training

CAPTURES = pathlib.Path(__file__).parent / "captures"
EVERY_KIND = CAPTURES / "every-kind-1.stallplane"


def like(expected, found):
    """Returns `found` without the keys that later versions have added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: like(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(like, expected, found))
    return found


def test_a_stored_capture_still_gives_its_stored_report():
    """The stored report omits the wording, and the estimate of the tracer's own cost."""
    expected = json.loads(EVERY_KIND.with_suffix(".json").read_text())
    assert like(expected, report_of(EVERY_KIND)) == expected


def test_every_kind_of_record_is_in_a_stored_capture():
    """For a new kind of record, store another capture. Never change a stored one."""
    kinds = {kind for kind, _, _ in record_fields()}
    stored = "".join(path.read_text() for path in CAPTURES.glob("*.txt"))
    assert set(re.findall(r"^\d+ (\w+)", stored, re.MULTILINE)) == kinds


@pytest.mark.parametrize("form", ["binary", "text"])
def test_every_command_refuses_a_newer_capture_and_writes_nothing(tmp_path, form):
    newer = tmp_path / "logs/plugins/profile/2020_01_01_00_00_00/h.stallplane"
    newer.parent.mkdir(parents=True)
    content = EVERY_KIND.read_bytes()
    binary = content[:12] + struct.pack("<I", 2) + content[16:]
    newer.write_bytes(binary if form == "binary" else b"# stallplane capture 2\n")
    profile = torch_trace(tmp_path / "trace.json", training([1]))
    before = set(tmp_path.rglob("*"))

    formats = "xspace", "chrome", "pprof", "folded", "rows", "text"
    for command in [
        ("report", "logs"),
        ("report", "--json", "logs"),
        ("report", "--html", "out", "logs"),
        *(("export", "logs", "--format", name, "-o", "out") for name in formats),
        ("export", "logs", "--format", "xspace", "-o", "."),
        ("diff", "logs", EVERY_KIND),
        ("diff", EVERY_KIND, "logs"),
        ("import", profile, "--into", "logs"),
    ]:
        done = run(SANITIZED, *command, cwd=tmp_path, status=1)
        (message,) = done.stderr.splitlines()
        assert re.search(r"h\.stallplane: .*has format 2, .*\(use a newer stallplane\)$", message)
        assert not done.stdout and set(tmp_path.rglob("*")) == before

    among_others = json.loads(run(SANITIZED, "report", "--json", newer, EVERY_KIND).stdout)
    assert not among_others["complete"]
    assert any("use a newer stallplane" in warning for warning in among_others["warnings"])
