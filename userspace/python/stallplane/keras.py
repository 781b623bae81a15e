"""A Keras callback that profiles a range of batches, and never raises into training."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, Callable

import keras

from . import _native
from ._options import ProfilerOptions, validated
from ._profiler import DEFAULT_LOGDIR, Path, say, start_for, stop_if_still
from ._result import Result


def _parse_range(profile_batch: int | str | Sequence[int]) -> tuple[int, int]:
    given: Any = profile_batch
    try:
        if isinstance(given, str):
            numbers = [int(word) for word in given.split(",")]
        else:
            numbers = [
                operator.index(n) for n in (given if isinstance(given, Sequence) else [given])
            ]
        first, last = numbers * 2 if len(numbers) == 1 else numbers
        if 0 <= first <= last:
            return max(first, 1), last
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"profile_batch is {profile_batch!r}: give 0 for none, a batch such as 5, "
        'or a range such as (10, 20) or "10,20"'
    )


def _harmless(hook: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(hook)
    def guarded(self: Profiler, *arguments: Any, **keywords: Any) -> None:
        try:
            hook(self, *arguments, **keywords)
        except Exception as error:
            self._is_over = True
            say(f"stallplane: training goes on without the profiler: {error}\n")

    return guarded


class Profiler(keras.callbacks.Callback):  # type: ignore[misc]
    """Profiles the batches `profile_batch`, counted from 1 across the epochs of each `fit`.

    Afterwards, `result` is what `stallplane.stop` returned.
    """

    def __init__(
        self,
        log_dir: Path = DEFAULT_LOGDIR,
        profile_batch: int | str | Sequence[int] = (10, 20),
        options: ProfilerOptions | None = None,
    ) -> None:
        super().__init__()
        self.log_dir = log_dir
        self.result: Result | None = None
        self._first, self._last = _parse_range(profile_batch)
        self._options = validated(options)
        self._claim: object = None
        self._is_over = False
        self._done = self._done_before_epoch = 0
        # Other backends fetch between the batch hooks. TensorFlow does it inside its function.
        backend = getattr(keras.backend, "backend", None)
        self._sees_fetches = backend is not None and backend() != "tensorflow"

    def _stop(self) -> None:
        claim, self._claim = self._claim, None
        if claim is not None:
            self._is_over = True
            self.result = stop_if_still(claim, save=self._done >= self._first)

    def _is_next_wanted(self) -> bool:
        """With `steps_per_execution`, the hooks come only once in so many batches."""
        at_once = int(getattr(self.model, "steps_per_execution", None) or 1)
        return self._done < self._last and self._done + at_once >= self._first

    def _open_step(self) -> None:
        """Before its batch is fetched. If there turns out to be none, it is cancelled."""
        if self._claim is None and not self._is_over and self._is_next_wanted():
            self._claim = start_for("the Keras callback on ", self.log_dir, self._options)
        if self._claim is not None:
            _native.step_begin(self._done + 1)
            if self._sees_fetches:
                _native.input_begin()

    def _cancel_step(self) -> None:
        if self._claim is not None:
            _native.input_end()
            _native.step_cancel()

    @_harmless
    def on_train_begin(self, logs: Any = None) -> None:
        self._stop()  # an earlier `fit` may have raised
        self._is_over = False
        self._done = 0

    @_harmless
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._done_before_epoch = self._done
        self._open_step()

    @_harmless
    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._claim is not None:
            _native.input_end()

    @_harmless
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._done = self._done_before_epoch + batch + 1
        if self._claim is not None:
            _native.step_end()
        if self._done >= self._last:
            self._stop()
        self._open_step()

    @_harmless
    def on_test_begin(self, logs: Any = None) -> None:
        self._cancel_step()

    @_harmless
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._cancel_step()

    @_harmless
    def on_train_end(self, logs: Any = None) -> None:
        wanted = f"profile_batch is {self._first} to {self._last}"
        if self._claim is not None and self._done >= self._first:
            say(f"stallplane: {wanted}, but training ended after batch {self._done}\n")
        elif self._last and not self._is_over:
            say(f"stallplane: nothing was profiled: {wanted}, and training had {self._done}\n")
        self._stop()
