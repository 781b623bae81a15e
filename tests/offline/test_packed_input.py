"""Compressed and archived traces, and traces given straight to report, export and diff."""

import bz2
import gzip
import json
import lzma
import os
import zipfile

import pytest

from harness import MS, SANITIZED, STALLPLANE, run
from packing import tar_of, zip_of, zstd
from profiles import imported, plane, torch_trace, training, xspace


def trace(rank=0, numbers=(1, 2, 3)):
    place = {"rank": rank, "world_size": 2}
    return json.dumps({"distributedInfo": place, "traceEvents": training(numbers)}).encode()


def report_on(*paths, **options):
    return json.loads(run(SANITIZED, "report", "--json", *paths, **options).stdout)


def steps_by_rank(report):
    return {loop["rank"]: [step["number"] for step in loop["steps"]] for loop in report["loops"]}


def refusal(tmp_path, content, binary=SANITIZED):
    (path := tmp_path / "bad").write_bytes(content)
    error = run(binary, "import", path, "-o", tmp_path / "logs", status=1, errors="replace").stderr
    assert not (tmp_path / "logs").exists()
    assert error.startswith(f"stallplane: {path}")
    return error


RANKS = {
    "données/rank0.pt.trace.json.gz": gzip.compress(trace(0)),
    "données/more/RANK1.JSON": trace(1),
    "__MACOSX/données/._rank0.pt.trace.json.gz": b"what macOS leaves",
    "config.json": b'{"lr": 0.1}',
    "notes.txt": b"not a trace",
}
ONE_TRACE = {
    "zst": zstd,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "gz twice": lambda text: gzip.compress(gzip.compress(text)),
    "xz of gz of zst": lambda text: lzma.compress(gzip.compress(zstd(text))),
    "zst in frames": lambda text: zstd(text[:100]) + zstd(text[100:]),
    "gz with padding": lambda text: gzip.compress(text) + bytes(100),
}
ARCHIVES = {
    "zip": zip_of,
    "stored zip": lambda members: zip_of(members, zipfile.ZIP_STORED),
    "tar": tar_of,
    "tar.gz": lambda members: gzip.compress(tar_of(members)),
    "tar.zst": lambda members: zstd(tar_of(members)),
    "zip of tar.xz": lambda members: zip_of({"a.tar.xz": lzma.compress(tar_of(members))}),
}


@pytest.mark.parametrize("name", ONE_TRACE)
def test_a_compressed_trace_gives_the_same_capture(tmp_path, name):
    (path := tmp_path / "trace").write_bytes(trace())
    plain = imported(tmp_path / "plain", path).lines
    path.write_bytes(ONE_TRACE[name](trace()))
    assert imported(tmp_path / "packed", path).lines == plain


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_gives_every_rank_from_a_file_and_from_a_pipe(tmp_path, name):
    (path := tmp_path / "traces").write_bytes(ARCHIVES[name](RANKS))
    note = imported(tmp_path / "logs", path).stderr
    assert "skipped" in note and "config.json" in note and "notes.txt" not in note
    piped = report_on("-", input=path.read_bytes(), text=False)
    expected = {0: [1, 2, 3], 1: [1, 2, 3]}
    assert steps_by_rank(report_on(tmp_path / "logs")) == steps_by_rank(piped) == expected


def steps_xspace(path):
    steps = [("train", 1000 * n, 1000, {"step_num": n}) for n in range(3)]
    path.parent.mkdir(parents=True)
    return xspace(path, plane("/host:CPU", [(7, "python", steps)]))


def test_xspaces_are_found_in_an_archive_and_in_a_log_directory(tmp_path):
    space = steps_xspace(tmp_path / "tb/plugins/profile/2025_01_02/host.xplane.pb").read_bytes()
    (older := tmp_path / "tb/plugins/profile/2025_01_01").mkdir()
    (older / "host.xplane.pb").write_bytes(b"")
    (tmp_path / "tb.zip").write_bytes(zip_of({"tb/host.xplane.pb.zst": zstd(space)}))
    for name in "tb", "tb.zip":
        assert steps_by_rank(report_on(tmp_path / name)) == {None: [0, 1, 2]}


@pytest.mark.parametrize("name", ["zst", "xz", "bz2", "zip", "tar.gz", "tar.zst"])
def test_a_cut_file_is_refused(tmp_path, name):
    content = ONE_TRACE[name](trace()) if name in ONE_TRACE else ARCHIVES[name](RANKS)
    # A zip ends with an index that only repeats the rest, so the cuts are made before it.
    end = content.index(b"PK\x01\x02") if name == "zip" else len(content) - 1
    for size in end // 2, end:
        assert "cut off" in refusal(tmp_path, content[:size])


@pytest.mark.parametrize(
    "pack",
    [
        lambda text: gzip.compress(text, 0),
        lambda text: gzip.compress(tar_of({"a.json": text, "pad": bytes(1 << 20)}), 0),
        lambda text: zip_of({"a.json": text}, zipfile.ZIP_STORED),
    ],
    ids=["gz", "tar.gz", "zip"],
)
def test_a_changed_digit_is_caught_by_the_checksum(tmp_path, pack):
    assert "damaged" in refusal(tmp_path, pack(trace()).replace(b'"dur": 3000', b'"dur": 2000', 1))


def test_a_bad_member_is_named_and_so_is_an_archive_with_no_trace(tmp_path):
    cut = refusal(tmp_path, zip_of({"0.json": trace(0), "in/1.json": trace(1)[:200]}))
    assert "bad/in/1.json: at byte 200 of its unpacked contents: the file is cut off" in cut
    assert "an archive with no trace" in refusal(tmp_path, tar_of({"config.json": b"{}"}))


def test_endless_nesting_and_a_bomb_in_many_members_are_refused(tmp_path):
    content = trace()
    for _ in range(40):
        content = gzip.compress(content)
    assert "packed too many times" in refusal(tmp_path, content)
    member = zstd(b"{" + b" " * (30 << 20) + b"}")
    bomb = zip_of({f"{number}.json.zst": member for number in range(10)})
    assert "inflates to more than 200 times" in refusal(tmp_path, bomb, STALLPLANE)


def test_report_export_and_diff_take_a_trace_and_leave_nothing(tmp_path):
    (here := tmp_path / "here").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    path = torch_trace(here / "trace.json", training(range(1, 9)))
    options = {"cwd": here, "env": {**os.environ, "TMPDIR": str(scratch)}}
    recording = imported(tmp_path / "logs", path)

    report = report_on("trace.json", **options)
    assert report["viewer"].startswith("stallplane import trace.json -o ")
    assert {**report, "viewer": None} == {**recording.report, "viewer": None}
    assert report["loops"][0]["steps"][0]["input_ns"] == 3 * MS
    text = run(SANITIZED, "export", "trace.json", "--format=text", "-o-", **options).stdout
    assert text == recording.lines
    run(SANITIZED, "diff", "trace.json", recording.logdir, "--fail-over=1", **options)
    assert "trace.json" not in run(SANITIZED, "report", "--redact", path, **options).stdout

    before = path.read_bytes()
    run(SANITIZED, "export", path, "--format=chrome", "-o", path, status=1)
    run(SANITIZED, "report", path, "--html", path, status=1)
    assert path.read_bytes() == before
    assert list(here.iterdir()) == [path] and not list(scratch.iterdir())


def test_report_leaves_out_a_bad_trace_among_several_and_says_so(tmp_path):
    (cut := tmp_path / "0.json").write_bytes(trace(0, range(10, 20))[:-50])
    (whole := tmp_path / "1.json").write_bytes(trace(1))
    report = report_on(cut, whole)
    assert steps_by_rank(report) == {1: [1, 2, 3]} and not report["complete"]
    assert any(str(cut) in warning and "cut off" in warning for warning in report["warnings"])
    assert "cut off" in run(SANITIZED, "report", cut, status=1).stderr
