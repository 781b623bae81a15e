"""Profiles a training job from its own code, with the API of `tf.profiler.experimental`.

import stallplane as profiler

with profiler.Profile("logs"):
    for batch in profiler.steps(loader):
        train(batch)
"""

from __future__ import annotations

import importlib
from types import ModuleType

from ._errors import (
    AlreadyExistsError,
    ProfilerAlreadyRunningError,
    ProfilerError,
    ProfilerNotRunningError,
    UnavailableError,
)
from ._marks import Trace, steps
from ._options import ProfilerOptions
from ._profiler import Profile, start, stop
from ._result import Result

__all__ = [
    "AlreadyExistsError",
    "Profile",
    "ProfilerAlreadyRunningError",
    "ProfilerError",
    "ProfilerNotRunningError",
    "ProfilerOptions",
    "Result",
    "Trace",
    "UnavailableError",
    "start",
    "steps",
    "stop",
]


def __getattr__(name: str) -> ModuleType:
    """Imports the submodules on first use, because importing Keras takes seconds."""
    if name in ("client", "keras", "server"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
