"""The package's exceptions."""


class ProfilerError(RuntimeError):
    """The profiler could not start or save. Nothing is running afterwards."""

    @property
    def message(self) -> str:
        """The error's text. TensorFlow's errors have this attribute too."""
        return str(self)


class AlreadyExistsError(ProfilerError):
    """A profiler is already running, here or at the server. The message says who started it."""


class UnavailableError(ProfilerError):
    """There is no profiler to stop, or no server gave a profile."""


ProfilerAlreadyRunningError = AlreadyExistsError
ProfilerNotRunningError = UnavailableError
