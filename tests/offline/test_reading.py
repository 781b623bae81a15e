"""Reading captures, good and bad, and the command line. Needs no privilege."""

import pathlib
import random
import resource
import signal
import struct
import subprocess
import zlib

import pytest

from capture_bytes import HEADER, chunk
from harness import ROOT, SANITIZED, UNSANITIZED, needs_root, report_of, run

CAPTURES = pathlib.Path(__file__).parent / "captures"


def as_text(path):
    return run(SANITIZED, "export", path, "--format", "text", "-o", "-").stdout


def refusal(path):
    done = run(SANITIZED, "report", path, status=1)
    (message,) = done.stderr.splitlines()
    assert not done.stdout
    return message


@pytest.mark.parametrize("capture", sorted(CAPTURES.glob("*.stallplane")), ids=lambda p: p.stem)
def test_every_released_format_opens_whole(capture):
    assert as_text(capture) == capture.with_suffix(".txt").read_text()
    assert report_of(capture)["complete"]


def test_kinds_and_fields_from_a_later_version_are_skipped(tmp_path):
    strings = b"\x01hello\0"
    unknown_kind = bytes([99, 3, 5]) + b"abc"
    notice_with_extra_field = bytes([5, 2, 7, 1, 42])
    path = tmp_path / "later.stallplane"
    path.write_bytes(HEADER + chunk(strings + unknown_kind + notice_with_extra_field, 100))
    assert as_text(path).splitlines()[1:] == ['112 notice text="hello"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a stallplane capture"),
        (b"\x0a\x10\x12\x09/host:CPU" * 9, "not a stallplane capture"),
        (HEADER, "holds no records"),
        (HEADER[:12] + struct.pack("<I", 2), "has format 2"),
        (HEADER + chunk(b"\0" + bytes([5, 0, 0, 5, 0, 9])) * 300, "chunks overlap"),
        (b"# stallplane capture 2\n", "line 1: the capture has format 2"),
        (b"# stallplane capture 1\n" + bytes(1 << 20) + b"\n", "line 2: it is longer than 1 MiB"),
        (b"# stallplane capture 1\n\n5 cycel\n", "line 3: 'cycel' is not a kind"),
        (b"# stallplane capture 1\n5 cycle tdi=1\n", "no field 'tdi'"),
        (b"# stallplane capture 1\n5 cycle tid=4294967296\n", "not a value of tid"),
        (b'# stallplane capture 1\n5 notice text="open\n', "quote is not closed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_that_names_it(tmp_path, content, message):
    path = tmp_path / "bad.stallplane"
    path.write_bytes(content)
    assert message in refusal(path) and str(path) in refusal(path)


def test_a_missing_run_says_how_to_get_one(tmp_path):
    assert "stallplane record" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "missing")


def test_a_compression_bomb_is_only_a_damaged_chunk(tmp_path):
    path = tmp_path / "bomb.stallplane"
    path.write_bytes(
        (CAPTURES / "format-1.stallplane").read_bytes() + chunk(bytes(50_000_000), raw_bytes=1000)
    )
    report = report_of(path)
    assert report["lost"]["damaged_chunks"] == 1 and not report["complete"] and report["loops"]


@pytest.mark.parametrize("stop", [signal.SIG_DFL, signal.SIG_IGN], ids=["killed", "failing"])
@pytest.mark.parametrize("old", [[], ["old"]], ids=["new", "replacing"])
def test_an_export_that_fails_half_way_leaves_no_partial_file(tmp_path, stop, old):
    def limit_files():
        signal.signal(signal.SIGXFSZ, stop)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = SANITIZED, "export", CAPTURES / "format-1.stallplane", "--format", "xspace", "-o", "x"
    for text in old:
        (tmp_path / "x").write_text(text)
    status = -signal.SIGXFSZ if stop == signal.SIG_DFL else 1
    run(*command, cwd=tmp_path, preexec_fn=limit_files, status=status)
    assert [path.read_text() for path in tmp_path.iterdir()] == old

    run(*command, cwd=tmp_path)
    (written,) = tmp_path.iterdir()
    assert written.stat().st_size > 1000 and written.stat().st_mode & 0o777 == 0o600


@needs_root
def test_a_file_is_written_where_there_is_no_proc(tmp_path):
    hidden = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs - /proc && exec "$@"', "-"
    capture = CAPTURES / "format-1.stallplane"
    run(*hidden, UNSANITIZED, "export", capture, "--format", "text", "-o", tmp_path / "text")
    assert [path.read_text() for path in tmp_path.iterdir()] == [as_text(capture)]


@pytest.mark.thorough
def test_garbage_behind_good_checksums_never_crashes(tmp_path):
    raw = zlib.decompress((CAPTURES / "format-1.stallplane").read_bytes()[56:])
    draw, path = random.Random(1), tmp_path / "fuzzed.stallplane"
    for _ in range(60):
        mutated = bytearray(raw)
        for _ in range(draw.randint(1, 6)):
            mutated[draw.randrange(len(raw))] = draw.choice([0, 1, 0x7F, 0xFF, draw.randrange(256)])
        path.write_bytes(HEADER + chunk(bytes(mutated)))
        run(SANITIZED, "report", path)
        run(SANITIZED, "report", "--json", path)
        run(SANITIZED, "export", path, "--format", "xspace", "-o", tmp_path / "out")


def test_the_text_form_may_be_saved_by_any_editor(tmp_path):
    original = ROOT / "tests/scenarios/torch_epochs.txt"
    path = tmp_path / "windows.txt"
    path.write_bytes(b"\xef\xbb\xbf" + original.read_bytes().rstrip().replace(b"\n", b" \r\n"))
    assert as_text(path) == as_text(original)


def test_export_never_overwrites_the_capture(tmp_path):
    path = tmp_path / "run.stallplane"
    path.write_bytes(content := (CAPTURES / "format-1.stallplane").read_bytes())
    assert (
        "capture itself"
        in run(SANITIZED, "export", path, "--format", "text", "-o", path, status=1).stderr
    )
    assert path.read_bytes() == content


def test_a_failure_to_write_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        done = run(
            SANITIZED,
            "report",
            CAPTURES,
            capture_output=False,
            stdout=full,
            stderr=subprocess.PIPE,
            status=1,
        )
    assert "standard output" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "Usage"),
        ("recrod", 2, "'recrod' is not a command"),
        ("report --jsno", 2, "--jsno"),
        ("export run -o out", 2, "--format"),
        ("export run --format svg -o out", 2, "choose xspace, chrome, pprof, folded, rows or text"),
        ("record", 125, "name the command"),
        ("record --level deep -- true", 125, "choose light, normal or full"),
        ("record -d 30x -- true", 125, "write 500ms, 90, 1h30m or 01:30:00"),
        ("record --no-sudo -o gs://bucket/logs -- true", 125, "which is a URL"),
    ],
)
def test_wrong_usage_gets_a_message_and_writes_nothing(tmp_path, arguments, status, message):
    assert message in run(SANITIZED, *arguments.split(), status=status, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
