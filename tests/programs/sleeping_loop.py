"""A loop that costs almost no CPU, on a copy of framework_double.c. Usage: LIBRARY [gpu]

The library's name chooses the framework. It prints `ready` at its first step. Each line of input
is a mode, which lasts until the next. At the end of input it prints what it really did, as JSON.
"""

import collections
import ctypes
import itertools
import json
import os
import platform
import select
import socket
import sys
import threading
import time

WORK_S, STALL_S = 0.04, 0.2
FLOOD_MARKS = 100_000  # more than a ring holds
BREAKPOINT = {"x86_64": b"\xcc", "aarch64": b"\xa0\x00\x20\xd4"}[platform.machine()]
TF = "_ZN10tensorflow4data16IteratorResource"
FETCH = b"enumerate(DataLoader)#Iter.__next__"


class Object(ctypes.Structure):
    _fields_ = [("words", ctypes.c_long * 4)]


class String(ctypes.Structure):
    _fields_ = [("text", ctypes.c_char_p), ("length", ctypes.c_size_t)]


def probed(symbol, result=None):
    """Returns the function once it has a uprobe."""
    function = ctypes.CDLL(sys.argv[1])[symbol]
    function.restype = result
    deadline = time.monotonic() + 60
    while ctypes.string_at(ctypes.cast(function, ctypes.c_void_p), len(BREAKPOINT)) != BREAKPOINT:
        assert time.monotonic() < deadline, f"{symbol} was never probed"
        time.sleep(0.05)
    return function


def torch_steps():
    enter_range = probed(
        "_ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_string", Object
    )
    exit_range = probed("_ZN2at14RecordFunctionD2Ev")
    backward = probed("_ZN5torch8autograd6Engine7executeEv")
    probed("_ZN2at4_ops7random_4callEv")()
    while True:
        enter_range(ctypes.byref(String(FETCH, len(FETCH))), None)
        fetch()
        exit_range()
        backward()
        if mode == "flood":
            for _ in range(FLOOD_MARKS):
                backward()
            print("flooded", flush=True)
            has_orders.acquire()
        yield


def tensorflow_steps():
    get_next = probed(TF + "7GetNextEv", Object)
    probed(TF + "22SetIteratorFromDatasetEv", Object)(1001, 0, 2002)
    while True:
        get_next(1001, False, 0, ctypes.byref(ctypes.c_bool()))
        fetch()
        yield


def jax_steps():
    call_jitted = probed("PjitFunction_tp_vectorcall")
    while True:
        fetch()
        call_jitted(1)
        yield


def start_store():
    """Starts the data store. It is orphaned, so that it is not part of the job."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        if os.fork():
            os.wait()
            return socket.create_connection(listener.getsockname())
        if os.fork():
            os._exit(0)
        os.closerange(0, 3)
        connection, _ = listener.accept()
    while connection.recv(1):
        time.sleep(STALL_S)
        connection.send(b"x")
    os._exit(0)


def fetch():
    """Waits for a batch as the mode says. In any other mode, such as `fast`, there is no wait."""
    start, began_in = time.monotonic(), mode
    if mode == "network":
        store.send(b"?")
        store.recv(1)
    elif mode == "sleep":
        time.sleep(STALL_S)
    elif mode == "hang":
        has_orders.acquire()
    stalled_s[began_in] += time.monotonic() - start


def work():
    """Does one step's work. The mode `busy` makes it longer, with no wait for input."""
    length_s = WORK_S + STALL_S * (mode == "busy")
    if cuda:
        cuda.double_run_kernel(ctypes.c_uint64(int(length_s * 1e9)))
    else:
        select.select([], [], [], length_s)


def obey():
    global mode
    for line in sys.stdin:
        before, mode = mode, line.strip()
        if before in ("hang", "flood"):
            has_orders.release()
    mode = None
    has_orders.release()


mode, has_orders, stalled_s = "fast", threading.Semaphore(0), collections.Counter()
store = start_store()
cuda = ctypes.CDLL("libcuda.so.1") if "gpu" in sys.argv[2:] else None
if cuda:
    cuda.cuInit(0)
frameworks = {"libtorch": torch_steps, "libtensorflow": tensorflow_steps, "libjax": jax_steps}
threading.Thread(target=obey, daemon=True).start()
times = []
for _ in frameworks[os.path.basename(sys.argv[1]).split("_")[0]]():
    if not times:
        times.append(time.monotonic())
        print("ready", flush=True)
    work()
    times.append(time.monotonic())
    if mode is None:
        break
print(
    json.dumps({"steps_s": [end - start for start, end in itertools.pairwise(times)], **stalled_s})
)
