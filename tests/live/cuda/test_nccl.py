"""NCCL's calls, read from their NVTX payloads: with NVIDIA's library, and with the double."""

import pathlib
import sys
import sysconfig

import pytest

from cuda_double import environment, puppet, record_puppet
from harness import MS, record

pytestmark = pytest.mark.parallel

REAL_NCCL = pathlib.Path(sysconfig.get_path("purelib"), "nvidia/nccl/lib/libnccl.so.2")
LOAD = """
nccl = ctypes.CDLL("libnccl-double.so")
ALL_REDUCE, SEND, RECEIVE = 5, 9, 10
def call(schema, size, peer=0, duration_ms=0):
    nccl.double_nccl_call(schema, u64(0xabc), u64(size), peer, u64(duration_ms * MS))
"""


@pytest.mark.skipif(not REAL_NCCL.exists(), reason="needs NVIDIA's NCCL, which comes with PyTorch")
def test_the_real_library_gives_each_calls_kind_bytes_and_peer(tmp_path):
    """With no GPU there is no communicator, so NCCL emits each call's range and then fails it."""
    source = f"""
import ctypes
nccl, n, FLOAT, BF16 = ctypes.CDLL("{REAL_NCCL}"), ctypes.c_size_t, 7, 9
nccl.ncclAllReduce(None, None, n(1000), FLOAT, 0, None, None)
nccl.ncclAllGather(None, None, n(30), BF16, None, None)
nccl.ncclReduceScatter(None, None, n(5), FLOAT, 0, None, None)
nccl.ncclBroadcast(None, None, n(3 << 30), FLOAT, 2, None, None)
nccl.ncclReduce(None, None, n(6), FLOAT, 0, 1, None, None)
nccl.ncclAlltoAll(None, None, n(9), FLOAT, None, None)
nccl.ncclSend(None, n(7), BF16, 3, None, None)
nccl.ncclRecv(None, n(8), BF16, 5, None, None)
"""
    calls = record(tmp_path, sys.executable, "-I", "-c", source).records("collective")
    assert [(call["kind"], int(call["bytes"]), call.get("peer")) for call in calls] == [
        ("all_reduce", 4000, None),
        ("all_gather", 60, None),
        ("reduce_scatter", 20, None),
        ("broadcast", 12 << 30, None),
        ("reduce", 24, None),
        ("all_to_all", 36, None),
        ("send", 14, "3"),
        ("receive", 16, "5"),
    ]


def test_calls_are_counted_for_each_communicator_and_peer_and_set_up_ranges_close(tmp_path):
    source = f"""{LOAD}
print("depths", *(nccl.double_nccl_join(u64(id), 8, 3) for id in (1, 2, 0xabc)), sep=" ")
for schema, peer in (ALL_REDUCE, 0), (SEND, 4), (RECEIVE, 4), (SEND, 2), (SEND, 4), (ALL_REDUCE, 0):
    call(schema, 64, peer)
"""
    recording = record_puppet(tmp_path, source)
    assert "depths 0 0 0" in recording.stdout
    calls = recording.records("collective", communicator=0xABC, ranks=8, rank=3)
    assert [int(call["sequence"]) for call in calls] == [1, 1, 1, 1, 2, 2]


def test_xla_is_given_no_domain_so_its_annotations_stay_with_its_profiler(tmp_path):
    has = "nccl.double_has_nvtx_domain"
    record_puppet(tmp_path, f"{LOAD}assert ({has}(b'TSL') & 1, {has}(b'other') & 1) == (0, 1)")


def test_two_processes_exchanges_are_matched(tmp_path):
    """Rank 1's kernel lasts only as long as the transfer. Rank 0's also waits for 30 ms."""
    source = f"""{LOAD}
rank = int(os.environ["RANK"])
cuda.cuInit(0)
nccl.double_nccl_join(u64(0xabc), 2, rank)
marks = loaded("libstallplane.so.0")
for number in range(1, 9):
    marks.stallplane_step_begin(u64(number))
    cuda.double_run_kernel(u64((10 + 30 * rank) * MS))
    call(ALL_REDUCE, 100_000_000, 0, 35 - 30 * rank)
    cuda.cuCtxSynchronize()
    marks.stallplane_step_end()
"""
    job = "sh", "-c", 'RANK=0 "$@" & RANK=1 "$@"; wait', "sh", *puppet(source)
    report = record(tmp_path, *job, env=environment(WORLD_SIZE=2), input="").report
    (group,) = report["collectives"]
    assert (group["kind"], group["size"], group["whole"]) == ("all_reduce", 2, True)
    assert (group["mean_transfer_ns"], group["bus_bytes_per_s"]) == (5 * MS, pytest.approx(20e9))
    assert {m["rank"]: m["mean_wait_ns"] for m in group["members"]} == {0: 30 * MS, 1: 0}
