"""Input past the limits of docs/internals/faults.md is refused in bounded memory and CPU time."""

import gzip
import json
import re
import resource
import struct
import subprocess
import zlib

import pytest

from capture_bytes import HEADER, chunk
from harness import ROOT, UNSANITIZED, report_of, run, thorough
from profiles import span, torch_trace, training, varint

MIB = 1 << 20
CAPTURES = ROOT / "tests/offline/captures"
NOTICE, SYSCALL_SUM, MARK, GPU_STATUS, GPU_OP = 5, 9, 10, 11, 14


def capped(memory_bytes):
    """Returns a function that sets limits. The CPU limit is generous, and only catches hangs."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    return set_limits


def refusal(*command, memory_bytes=64 * MIB, **options):
    done = run(UNSANITIZED, *command, status=1, preexec_fn=capped(memory_bytes), **options)
    (message,) = done.stderr.splitlines()
    assert not done.stdout
    return message


def record(kind, *fields, delta_ns=0):
    body = b"".join(map(varint, fields))
    return bytes([kind, len(body)]) + varint(delta_ns) + body


def payload(records, strings=()):
    return varint(len(strings)) + b"".join(text + b"\0" for text in strings) + b"".join(records)


def write_capture(path, *chunks, padding_bytes=0):
    """Writes a capture. Readers skip the padding, which keeps the file from looking like a bomb."""
    path.write_bytes(HEADER + b"".join(chunks) + bytes(padding_bytes))
    return path


def test_a_capture_that_is_a_compression_bomb_is_refused_unread(tmp_path):
    full = chunk(payload([record(NOTICE)] * 340_000))
    path = write_capture(tmp_path / "bomb.stallplane", *[full] * 4000)
    assert "inflate to more than 256 times its size" in refusal("report", path)


def many_threads():
    return [
        chunk(payload(record(SYSCALL_SUM, first + tid) for tid in range(100_000)))
        for first in (1, 100_001)
    ]


def many_gpu_processes():
    return [chunk(payload(record(GPU_STATUS, pid) for pid in range(10_000)))]


def many_syscalls():
    names = [b"%d" % number for number in range(2000)]
    return [chunk(payload((record(SYSCALL_SUM, 1, 1 + i) for i in range(2000)), names))]


@pytest.mark.parametrize(
    ("chunks", "limit"),
    [
        (many_threads, r"1[3-9]\d,\d+ threads"),
        (many_gpu_processes, r"4,\d+ processes on GPUs"),
        (many_syscalls, "1,024 kinds of syscall"),
    ],
)
def test_a_count_past_its_limit_is_named(tmp_path, chunks, limit):
    path = write_capture(tmp_path / "many.stallplane", *chunks())
    message = refusal("report", path, memory_bytes=128 * MIB)
    assert re.search(f"{path}: it needs more than {limit}.*record for a shorter time", message)


def waiting_kernels():
    return [chunk(payload([record(GPU_OP)] * 340_000))] * 15


def open_spans_with_long_names():
    pushes = (record(MARK, 1, 1, 0, 0, key, 0, 1) for key in range(65_000))
    return [chunk(payload(pushes, [b"x" * 8191]))]


def overlapping_chunks_of_empty_strings():
    return [chunk(payload([record(NOTICE, delta_ns=1)], [b""] * 1_000_000))] * 100


@pytest.mark.parametrize(
    "chunks",
    [
        waiting_kernels,
        thorough(open_spans_with_long_names),
        thorough(overlapping_chunks_of_empty_strings),
    ],
)
def test_a_small_capture_cannot_take_much_memory(tmp_path, chunks):
    path = write_capture(tmp_path / "greedy.stallplane", *chunks(), padding_bytes=300_000)
    message = refusal("report", path, memory_bytes=768 * MIB)
    assert re.search(r"needs more than [23]\d\d.* MiB of memory", message)


def test_a_string_longer_than_we_write_is_damage(tmp_path):
    for size, notices in (8191, 1), (8192, 0):
        late = chunk(payload([record(NOTICE, 1)], [b"x" * size]))
        path = tmp_path / "long.stallplane"
        path.write_bytes((CAPTURES / "format-1.stallplane").read_bytes() + late)
        report = report_of(path)
        assert sum("xxx" in warning for warning in report["warnings"]) == notices
        assert report["lost"].get("damaged_chunks", 0) == 1 - notices


def test_our_own_most_compressible_capture_is_not_refused_as_a_bomb(tmp_path):
    path = tmp_path / "same.txt"
    lines = (f'0 notice text="{number:08000}"\n' for number in range(4000))
    path.write_text("# stallplane capture 1\n" + "".join(lines))
    assert json.loads(run(UNSANITIZED, "report", "--json", path).stdout)["warnings"]


def one_of_each_record():
    """Returns the stored capture's strings, and one record of each kind and each kind of mark."""
    content = (CAPTURES / "every-kind-1.stallplane").read_bytes()
    raw = zlib.decompress(content[56:][: struct.unpack_from("<I", content, 20)[0]])
    at = 0

    def number():
        nonlocal at
        digits = re.compile(rb"[\x80-\xff]*[\0-\x7f]").match(raw, at)[0]
        at += len(digits)
        return sum((digit & 127) << 7 * place for place, digit in enumerate(digits))

    for _ in range(number()):
        at = raw.index(0, at) + 1
    strings, bodies = raw[:at], {}
    while at < len(raw):
        kind, size, _ = number(), number(), number()
        bodies.setdefault((kind, raw[at + 2 : at + 4] * (kind == MARK)), raw[at : at + size])
        at += size
    return strings, [(kind, body) for (kind, _), body in bodies.items()]


@pytest.mark.thorough
@pytest.mark.parametrize("delta_ns", [0, 1000, 1_000_000_000])
def test_no_record_repeated_a_million_times_crashes_or_hangs(tmp_path, delta_ns):
    strings, records = one_of_each_record()
    for kind, body in records:
        one = bytes([kind, len(body)]) + varint(delta_ns) + body
        count = 1_000_000 // len(one)
        chunks = (
            chunk(strings + one * count, 10**9 + i * count * delta_ns, 1 << 61)
            for i in range(len(one))
        )
        path = write_capture(tmp_path / "repeated.stallplane", *chunks, padding_bytes=100_000)
        command = [UNSANITIZED, "report", path]
        done = subprocess.run(command, capture_output=True, preexec_fn=capped(768 * MIB))
        assert done.returncode == 0 or b"it needs more than" in done.stderr, (kind, body)


@pytest.mark.parametrize(
    "start", [b'{"traceEvents": [', b'{"a": "', b"\x0a\xff\xff\xff\xff\x07\x12"]
)
@pytest.mark.parametrize("is_piped", [False, thorough(True)])
def test_a_profile_that_is_a_compression_bomb_is_refused(tmp_path, start, is_piped):
    path = tmp_path / "bomb.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b" " * MIB) * 10_000)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        source = "-" if is_piped else path
        message = refusal("import", source, "-o", tmp_path / "logs", stdin=cat.stdout)
    assert "inflates to more than 200 times its size" in message
    assert not (tmp_path / "logs").exists()


@pytest.mark.thorough
@pytest.mark.parametrize("what", ["threads", "nested"])
def test_a_profiles_events_past_the_limit_are_counted(tmp_path, what):
    extra = (
        span("cpu_op", "op", 20_000 + i, 200_000 - 2 * i, tid=100 + i if what == "threads" else 7)
        for i in range(70_000)
    )
    path = torch_trace(tmp_path / "trace.json", [*training([1], gpu=False), *extra])
    run(UNSANITIZED, "import", path, "-o", tmp_path, preexec_fn=capped(768 * MIB))
    report = json.loads(run(UNSANITIZED, "report", "--json", tmp_path).stdout)
    assert report["lost"]["import_over_limit"] == 70_000 - 65_536 + (what == "threads")
