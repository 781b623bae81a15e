"""What the package raises."""


class ProfilerError(RuntimeError):
    """The profiler could not start or save. Nothing is running afterwards."""

    @property
    def message(self) -> str:
        """As TensorFlow's errors have it."""
        return str(self)


class AlreadyExistsError(ProfilerError):
    """A profiler is running already, here or at the server. The message says whose it is."""


class UnavailableError(ProfilerError):
    """There is no profiler to stop, or no server gave a profile."""


ProfilerAlreadyRunningError = AlreadyExistsError
ProfilerNotRunningError = UnavailableError
