"""Seeds: small files as torch.profiler, TensorFlow, JAX and we write them, packed and not."""

import bz2
import gzip
import lzma
import zipfile

from harness import ROOT, STALLPLANE, run
from packing import tar_of, zip_of, zstd
from profiles import kernel, launch, plane, span, torch_trace, training, xspace

RUNS = 600


def torch_traces(path):
    yield torch_trace(path, training([1, 2, 3]))
    memory = {"Device Type": 1, "Device Id": 0, "Total Reserved": 4096, "Total Allocated": 512}
    yield torch_trace(
        path,
        [
            {"ph": "M", "name": "thread_name", "pid": 7, "tid": 8, "args": {"name": "pt_autograd"}},
            span("python_function", "train.py(12): main", 0, 900),
            span("python_function", "<built-in method item>", 5, 20, CallFrom="train.py:13"),
            span("user_annotation", "Optimizer.step#SGD.step", 100, 300),
            span("cpu_op", "é\\\U0001f600", 110, 50, tid="a", **{"Call stack": "a.py(1): f;"}),
            span("cpu_instant_event", "[memory]", 120, 0, **memory) | {"ph": "i"},
            span("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 9, 9, 3, 0, device=0, bytes=64),
            span("gpu_memset", "Memset (Device)", 20, 9, 3, 0, device=0, stream=3, bytes=64),
            launch(130, 5, "cudaStreamSynchronize"),
            launch(115, 6, "cudaGraphLaunch"),
            kernel(140, 30, 6, "ncclKernel_AllReduce"),
        ],
        distributedInfo={"rank": 1, "world_size": 2},
        deviceProperties=[{"id": 0, "name": "A100", "totalGlobalMem": 2**35, "numSms": 108}],
        baseTimeNanoseconds=10**9,
        host_name="h",
    )


def xspaces(path):
    shape = "regs:64 static_shared:8 dynamic_shared:16 grid:128,2,1 block:256,1,3"
    upload = "kind_src:pageable kind_dst:device size:4096"
    memory = {"allocator_name": "GPU_0_bfc", "bytes_allocated": 5, "bytes_available": 95}
    main = [
        ("train", 0, 900, {"step_num": 5, "_r": 1}),
        ("train", 900, 900, {"group_id": 6, "step_name": "6"}),
        ("$train.py:12 main", 1, 800, {}),
        ("PjitFunction(step)", 10, 100, {}),
        ("gemm", 20, 10, {"correlation_id": 1}),
        ("MemoryAllocation", 30, 0, memory),
    ]
    loader = [("IteratorGetNextOp::DoCompute", 0, 300, {"element_size": 8})]
    stream = [
        ("gemm", 40, 500, {"correlation_id": 1, "kernel_details": shape, "tf_op": "a/b:MatMul"}),
        ("MemcpyH2D", 600, 20, {"correlation_id": 2, "memcpy_details": upload}),
    ]
    yield xspace(
        path,
        plane("/host:CPU", [(7, "python", main), (9, "tf_data/9", loader)], process_id=7),
        plane("/device:GPU:0", [(13, "Stream #13(Compute)", stream)], core_count=132),
    )
    run(STALLPLANE, "export", ROOT / "tests/scenarios/gpu_join.txt", "--format=xspace", "-o", path)
    yield path


def seeds(scratch):
    for make in torch_traces, xspaces:
        for path in make(scratch / "profile"):
            yield path.read_bytes()
            yield gzip.compress(path.read_bytes(), compresslevel=0, mtime=0)
    trace = torch_trace(scratch / "profile", training([1])).read_bytes()
    members = {"a/0.json": trace, "a/1.json.gz": gzip.compress(trace, mtime=0), "b.json": b"{}"}
    yield from (pack(trace) for pack in (bz2.compress, lzma.compress, zstd))
    yield from (zip_of(members, method) for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    yield tar_of(members).rstrip(b"\0") + bytes(1536)
    yield gzip.compress(tar_of({"inner.zip": zip_of(members)}), mtime=0)
