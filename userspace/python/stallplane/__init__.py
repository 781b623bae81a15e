"""Profiles a training job from inside. The calls are those of `tf.profiler.experimental`.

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
    """`stallplane.keras` is there when it is asked for, since importing Keras takes seconds."""
    if name == "keras":
        return importlib.import_module(".keras", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
