"""ProfilerOptions, which chooses what to record."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple


class _Fields(NamedTuple):
    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


_MAXIMUMS = _Fields(3, 1, 1, 2**31 - 1)


def _checked(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not 0 <= number <= getattr(_MAXIMUMS, name):
        raise ValueError(f"{name} is {number} (choose from 0 to {getattr(_MAXIMUMS, name)})")
    return number


class ProfilerOptions(_Fields):
    """What to record. Like TensorFlow's ProfilerOptions, this is a named tuple.

    host_tracer_level: 0 loads no kernel probes; 1, 2 and 3 are the levels light, normal and full.
    python_tracer_level: 1 samples stacks 499 times a second, instead of 43.
    device_tracer_level: 0 does not trace the GPU.
    delay_ms: `start` returns at once, and recording begins this much later.
    """

    __slots__ = ()

    def __new__(
        cls,
        host_tracer_level: int = 2,
        python_tracer_level: int = 0,
        device_tracer_level: int = 1,
        delay_ms: int | None = None,
    ) -> ProfilerOptions:
        return super().__new__(
            cls,
            _checked("host_tracer_level", host_tracer_level),
            _checked("python_tracer_level", python_tracer_level),
            _checked("device_tracer_level", device_tracer_level),
            None if delay_ms is None else _checked("delay_ms", delay_ms),
        )


def validated(options: object) -> ProfilerOptions:
    """Converts None, our options or TensorFlow's to a checked ProfilerOptions.

    Our own are checked again, because `_replace` bypasses `__new__`.
    """
    if options is None:
        return ProfilerOptions()
    if not all(hasattr(options, name) for name in _Fields._fields):
        raise TypeError(f"options must be a ProfilerOptions, not {options!r}")
    return ProfilerOptions(*(getattr(options, name) for name in _Fields._fields))
