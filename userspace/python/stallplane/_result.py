"""Result, the saved profile that `stop` returns."""

from __future__ import annotations

import html
import json
import pathlib
import subprocess
from functools import cached_property
from typing import Any

from . import _native
from ._errors import ProfilerError


class Result:
    """A saved profile. As the last value of a notebook's cell, it shows its report."""

    def __init__(self, capture: pathlib.Path, text: str) -> None:
        self.capture = capture
        self.text = text

    @property
    def logdir(self) -> pathlib.Path:
        """The log directory to give XProf or TensorBoard."""
        return self.capture.parents[3]

    @cached_property
    def report(self) -> dict[str, Any]:
        """The parsed output of `stallplane report --json`."""
        command = [str(_native.COMMAND), "report", "--json", str(self.capture)]
        done = subprocess.run(command, capture_output=True)
        if done.returncode:
            raise ProfilerError(done.stderr.decode(errors="backslashreplace").strip())
        return dict(json.loads(done.stdout))

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"
