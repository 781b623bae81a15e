"""Seeds: the scenarios, generated loops and ranks, and released formats, each with an output."""

import itertools
import struct
import zlib

from harness import ROOT
from loader_captures import LoaderJob
from loop_captures import CAUSES, write_loop
from profiles import varint
from rank_captures import Job, Work

RUNS = 300
OUTPUTS = 14


def late_rank(rank, step):
    return Work({"compute": 20, "gc": 15 * rank})


def texts(scratch):
    yield from sorted(ROOT.glob("tests/scenarios/**/*.txt"))
    for cause in CAUSES:
        yield write_loop(scratch / "loop.txt", [{cause: 30, "compute": 10}] * 6)
    yield LoaderJob([{"network": 50, "input_cpu": 20}] * 8, workers=2).write(scratch / "loader.txt")
    for on_gpu in False, True:
        yield from Job(late_rank, per_host=2, steps=6, on_gpu=on_gpu).write(scratch)


def first_chunk(capture):
    stored_bytes, _, _, first_ns, last_ns = struct.unpack_from("<IIIQQ", capture, 20)
    return (
        varint(first_ns) + varint(last_ns - first_ns) + zlib.decompress(capture[56:][:stored_bytes])
    )


def seeds(scratch):
    outputs = itertools.cycle(range(OUTPUTS))
    for path in texts(scratch):
        yield bytes([next(outputs)]) + path.read_bytes()
    for path in sorted(ROOT.glob("tests/offline/captures/*.stallplane")):
        capture = path.read_bytes()
        yield b"\0" + capture
        for output in range(OUTPUTS // 2):
            yield bytes([output]) + first_chunk(capture)
            yield bytes([output]) + path.with_suffix(".txt").read_bytes()
