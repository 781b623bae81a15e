"""ctypes bindings for libstallplane.so. They must match stallplane.h."""

from __future__ import annotations

import ctypes
import os
import pathlib
from typing import Any

_PACKAGE = pathlib.Path(__file__).resolve().parent


def _find_binaries() -> tuple[pathlib.Path, pathlib.Path]:
    """Returns the paths of the library and the command, in the wheel or in a built checkout."""
    checkout = _PACKAGE.parent.parent.parent
    build = pathlib.Path(os.environ.get("STALLPLANE_BUILD", checkout / "build"))
    for libraries, commands in (_PACKAGE / "lib", _PACKAGE / "bin"), (build, build):
        if (libraries / "libstallplane.so").exists():
            return libraries / "libstallplane.so", commands / "stallplane"
    raise ImportError(
        f"libstallplane.so is in neither {_PACKAGE / 'lib'} nor {build} "
        "(install the package with pip, or run make in the checkout)"
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("host_tracer_level", ctypes.c_int),
        ("python_tracer_level", ctypes.c_int),
        ("device_tracer_level", ctypes.c_int),
        ("delay_ms", ctypes.c_uint32),
        ("owner", ctypes.c_char_p),
        ("no_sudo", ctypes.c_bool),
        ("quiet", ctypes.c_bool),
    )


def _declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[f"stallplane_{name}"]
    function.restype = result
    if arguments:
        function.argtypes = arguments
    return function


LIBRARY, COMMAND = _find_binaries()
_releasing_gil = ctypes.CDLL(str(LIBRARY))
# Calls through PyDLL hold the GIL. Releasing it would allow a thread switch at every mark.
_holding_gil = ctypes.PyDLL(str(LIBRARY))

start = _declare(_releasing_gil, "start", ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(Options))
stop = _declare(_releasing_gil, "stop", ctypes.c_int, ctypes.c_bool)
error = _declare(_holding_gil, "error", ctypes.c_char_p)
message = _declare(_holding_gil, "message", ctypes.c_char_p)
capture = _declare(_holding_gil, "capture", ctypes.c_char_p)
step_begin = _declare(_holding_gil, "step_begin", None, ctypes.c_int64)
step_end = _declare(_holding_gil, "step_end", None)
step_cancel = _declare(_holding_gil, "step_cancel", None)
input_begin = _declare(_holding_gil, "input_begin", None)
input_end = _declare(_holding_gil, "input_end", None)
# span_begin takes bytes, which ctypes passes faster if the argument has no declared type.
span_begin = _declare(_holding_gil, "span_begin", None)
span_end = _declare(_holding_gil, "span_end", None)
inject = _releasing_gil.InitializeInjection  # the entry point that the CUDA driver calls
