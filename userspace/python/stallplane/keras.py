"""A Keras callback that profiles a range of batches, and never raises into training."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, Callable

import keras

from . import _native
from ._options import ProfilerOptions, validated
from ._profiler import DEFAULT_LOGDIR, Path, start_with_owner, stop_if_current, write_stderr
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


def _never_raises(hook: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(hook)
    def guarded(self: Profiler, *arguments: Any, **keywords: Any) -> None:
        try:
            hook(self, *arguments, **keywords)
        except Exception as error:
            self._is_finished = True
            write_stderr(f"stallplane: training goes on without the profiler: {error}\n")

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
        self._token: object = None
        self._is_finished = False
        self._batches_done = self._batches_before_epoch = 0
        # Other backends fetch between the batch hooks. TensorFlow does it inside its function.
        backend = getattr(keras.backend, "backend", None)
        self._sees_fetches = backend is not None and backend() != "tensorflow"

    def _stop(self) -> None:
        token, self._token = self._token, None
        if token is not None:
            self._is_finished = True
            self.result = stop_if_current(token, save=self._batches_done >= self._first)

    def _should_profile_next(self) -> bool:
        """With `steps_per_execution`, the hooks run only once for that many batches."""
        batches_per_call = int(getattr(self.model, "steps_per_execution", None) or 1)
        return (
            self._batches_done < self._last and self._batches_done + batches_per_call >= self._first
        )

    def _begin_step(self) -> None:
        """Begins a step before its batch is fetched. It is cancelled if the epoch has no more."""
        if self._token is None and not self._is_finished and self._should_profile_next():
            self._token = start_with_owner("the Keras callback on ", self.log_dir, self._options)
        if self._token is not None:
            _native.step_begin(self._batches_done + 1)
            if self._sees_fetches:
                _native.input_begin()

    def _cancel_step(self) -> None:
        if self._token is not None:
            _native.input_end()
            _native.step_cancel()

    @_never_raises
    def on_train_begin(self, logs: Any = None) -> None:
        self._stop()  # an earlier `fit` may have raised
        self._is_finished = False
        self._batches_done = 0

    @_never_raises
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._batches_before_epoch = self._batches_done
        self._begin_step()

    @_never_raises
    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._token is not None:
            _native.input_end()

    @_never_raises
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._batches_done = self._batches_before_epoch + batch + 1
        if self._token is not None:
            _native.step_end()
        if self._batches_done >= self._last:
            self._stop()
        self._begin_step()

    @_never_raises
    def on_test_begin(self, logs: Any = None) -> None:
        self._cancel_step()

    @_never_raises
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._cancel_step()

    @_never_raises
    def on_train_end(self, logs: Any = None) -> None:
        wanted = f"profile_batch is {self._first} to {self._last}"
        done = self._batches_done
        if self._token is not None and done >= self._first:
            write_stderr(f"stallplane: {wanted}, but training ended after batch {done}\n")
        elif self._last and not self._is_finished:
            write_stderr(f"stallplane: nothing was profiled: {wanted}, and training had {done}\n")
        self._stop()
