"""What to record."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple


class _Fields(NamedTuple):
    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


_LARGEST = _Fields(3, 1, 1, 2**31 - 1)


def _checked(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not 0 <= number <= getattr(_LARGEST, name):
        raise ValueError(f"{name} is {number} (choose from 0 to {getattr(_LARGEST, name)})")
    return number


class ProfilerOptions(_Fields):
    """A named tuple, as TensorFlow's is.

    host_tracer_level: 0 loads no kernel probes; 1, 2 and 3 are the levels light, normal and full.
    python_tracer_level: 1 takes stacks 499 times a second, and not 43.
    device_tracer_level: 0 leaves the GPU alone.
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
    """Takes None, ours or TensorFlow's. `_replace` makes ours without checking them."""
    if options is None:
        return ProfilerOptions()
    if not all(hasattr(options, name) for name in _Fields._fields):
        raise TypeError(f"options must be a ProfilerOptions, not {options!r}")
    return ProfilerOptions(*(getattr(options, name) for name in _Fields._fields))
