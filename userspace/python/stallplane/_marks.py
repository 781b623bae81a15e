"""Marks steps, input waits and spans. Outside a recording, marks do nothing and cost little."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, SupportsInt, TypeVar

from ._native import input_begin, input_end, span_begin, span_end, step_begin, step_cancel, step_end

Batch = TypeVar("Batch")

_next_number = 1  # automatic step numbers continue from one epoch to the next


def _label(name: object, metadata: dict[str, Any]) -> bytes:
    words = [str(name), *(f"{key}={value}" for key, value in metadata.items())]
    return " ".join(words).encode(errors="backslashreplace")


class Trace:
    """Marks a block as a step if given `step_num`, or else as a span labelled with the keywords."""

    __slots__ = ("_name", "_number")

    def __init__(
        self, name: str, step_num: SupportsInt | None = None, _r: object = None, **metadata: Any
    ) -> None:
        self._number = None if step_num is None else int(step_num)
        if step_num is None:
            try:
                self._name = _label(name, metadata) if metadata else name.encode()
            except (AttributeError, UnicodeError):
                self._name = _label(name, metadata)

    def __enter__(self) -> Trace:
        if self._number is None:
            span_begin(self._name)
        else:
            step_begin(self._number)
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if self._number is None:
            span_end()
        else:
            step_end()

    def set_metadata(self, **metadata: Any) -> None:
        """Adds the metadata to the timeline, as an empty span at the current time."""
        span_begin(_label("metadata", metadata))
        span_end()


def steps(batches: Iterable[Batch], start: int | None = None) -> Iterator[Batch]:
    """Yields the batches, and marks a step for each.

    A step runs from one request for a batch to the next. The wait for the batch counts as input.
    Steps are numbered from `start`, or else continue from the previous loop.
    """
    global _next_number
    number = _next_number if start is None else start
    iterator = None
    while True:
        step_begin(number)
        input_begin()
        try:
            iterator = iter(batches) if iterator is None else iterator
            batch = next(iterator)
        except BaseException as error:
            step_cancel()
            if isinstance(error, StopIteration):
                return
            raise
        finally:
            input_end()
        _next_number = number = number + 1
        try:
            yield batch
        except GeneratorExit:  # the loop was left early
            step_end()
            raise
        # Drop our reference, or the batch could hold GPU memory while the next one is loaded.
        del batch
