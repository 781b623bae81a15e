"""Trains with each copy of framework_double.c in a directory. Usage: DIRECTORY STEPS"""

import ctypes
import platform
import sys
import time

BREAKPOINT = {"x86_64": b"\xcc", "aarch64": b"\xa0\x00\x20\xd4"}[platform.machine()]
TF = "_ZN10tensorflow4data16IteratorResource"
ITERATOR, DATASET = 1001, 2002


class Object(ctypes.Structure):
    _fields_ = [("words", ctypes.c_long * 4)]


class String(ctypes.Structure):
    _fields_ = [("text", ctypes.c_char_p), ("length", ctypes.c_size_t)]


def probed(library, symbol, result=None):
    """Returns the function once it has a uprobe."""
    function = ctypes.CDLL(f"{sys.argv[1]}/{library}")[symbol]
    function.restype = result
    deadline = time.monotonic() + 60
    while ctypes.string_at(ctypes.cast(function, ctypes.c_void_p), len(BREAKPOINT)) != BREAKPOINT:
        assert time.monotonic() < deadline, f"{symbol} was never probed"
        time.sleep(0.02)
    return function


enter_range = probed(
    "libtorch_cpu.so",
    "_ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_string",
    Object,
)
exit_range = probed("libtorch_cpu.so", "_ZN2at14RecordFunctionD2Ev")
backward = probed("libtorch_cpu.so", "_ZN5torch8autograd6Engine7executeEv")
draw_seed = probed("libtorch_cpu.so", "_ZN2at4_ops7random_4callEv")
set_iterator = probed("libtensorflow_cc.so", TF + "22SetIteratorFromDatasetEv", Object)
get_next = probed("libtensorflow_cc.so", TF + "7GetNextEv", Object)
# A breakpoint comes just before its program. Libraries are probed in turn, so the others are ready.
call_jitted = probed("libjax_common.so", "PjitFunction_tp_vectorcall")


def torch_range(name):
    enter_range(ctypes.byref(String(name, len(name))), None)
    time.sleep(0.005)
    exit_range()


def train_torch(steps):
    draw_seed()
    for _ in range(steps):
        torch_range(b"enumerate(DataLoader)#Iter.__next__")
        backward()
        torch_range(b"Optimizer.step#SGD.step")


def train_tensorflow(steps):
    set_iterator(ITERATOR, 0, DATASET)
    for step in range(steps + 1):
        get_next(ITERATOR, step == steps, 0, ctypes.byref(ctypes.c_bool()))
        time.sleep(0.005)


def train_jax(steps):
    for _ in range(steps):
        call_jitted(1)
        time.sleep(0.005)


if __name__ == "__main__":
    # A daemon's monitor may have set the breakpoints, just before the recording adds its probes.
    time.sleep(1 if "--beside-daemon" in sys.argv else 0)
    for train in train_torch, train_tensorflow, train_jax:
        train(int(sys.argv[2]))
    sys.stdin.read()  # frames are named only while the process is alive
