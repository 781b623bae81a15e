"""What start and stop raise."""


class ProfilerError(RuntimeError):
    """The profiler could not start or save. Nothing is running afterwards."""

    @property
    def message(self) -> str:
        """As TensorFlow's errors have it."""
        return str(self)


class AlreadyExistsError(ProfilerError):
    """A profiler is running in this process already. The message says whose it is."""


class UnavailableError(ProfilerError):
    """There is no profiler to stop."""


ProfilerAlreadyRunningError = AlreadyExistsError
ProfilerNotRunningError = UnavailableError
