"""libstallplane.so, as stallplane.h declares it."""

from __future__ import annotations

import ctypes
import os
import pathlib
from typing import Any

_PACKAGE = pathlib.Path(__file__).resolve().parent


def _find_prefix() -> tuple[pathlib.Path, pathlib.Path]:
    """The library and the command: in the wheel, or else in a checkout that has been built."""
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


LIBRARY, COMMAND = _find_prefix()
_blocking = ctypes.CDLL(str(LIBRARY))
# These keep the GIL: letting it go would invite another thread in at every mark.
_brief = ctypes.PyDLL(str(LIBRARY))

start = _declare(_blocking, "start", ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(Options))
stop = _declare(_blocking, "stop", ctypes.c_int, ctypes.c_bool)
error = _declare(_brief, "error", ctypes.c_char_p)
message = _declare(_brief, "message", ctypes.c_char_p)
capture = _declare(_brief, "capture", ctypes.c_char_p)
step_begin = _declare(_brief, "step_begin", None, ctypes.c_int64)
step_end = _declare(_brief, "step_end", None)
step_cancel = _declare(_brief, "step_cancel", None)
input_begin = _declare(_brief, "input_begin", None)
input_end = _declare(_brief, "input_end", None)
span_begin = _declare(_brief, "span_begin", None)  # takes bytes, which ctypes passes faster untyped
span_end = _declare(_brief, "span_end", None)
inject = _blocking.InitializeInjection  # as the CUDA driver would
