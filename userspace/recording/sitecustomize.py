# SPDX-License-Identifier: BSD-2-Clause
"""Starts the framework hooks in a job that `stallplane record` runs without probes.

It then removes itself from sys.path, and imports the sitecustomize that it hid. Any Python in the
job runs this file, so it must be valid in 2.7, which rules out annotations.
"""

import os
import sys


def start_hooks(here):
    # type: (str) -> None
    read = globals()["__loader__"].get_data
    # Under a nested `record`, the job's marks belong to the inner one.
    if not os.environ.get("STALLPLANE_AGENT", "").startswith(read(here + "/socket").decode()):
        return
    hooks = {"__name__": "stallplane._hooks"}
    exec(compile(read(here + "/_hooks.py"), "<stallplane>", "exec"), hooks)
    hooks["Installer"](os.fsdecode(read(here + "/library")), True).start()


def restore_path(here):
    # type: (str) -> None
    sys.path[:] = [entry for entry in sys.path if entry != here]
    archive = os.path.dirname(here)
    sys.path_importer_cache.pop(here, None)
    getattr(sys.modules.get("zipimport"), "_zip_directory_cache", {}).pop(archive, None)
    # If PYTHONPATH was empty, a script's `PYTHONPATH=$PYTHONPATH:lib` would have added the current
    # directory. A more careful script would not, so it goes last, where it hides nothing.
    was_extended = here.endswith("-only") and os.environ.get("PYTHONPATH", here) != here
    if was_extended and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def main():
    # type: () -> None
    here = os.path.dirname(__file__)
    try:
        if sys.version_info >= (3, 8):  # noqa: UP036 - any Python runs this
            start_hooks(here)
    except Exception:
        pass
    try:  # noqa: SIM105 - importing contextlib would slow every start
        restore_path(here)
    except OSError:  # the current directory has been deleted
        pass
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except BaseException:
        # `site` handles the error as it would have. Before that, the importer removes this entry.
        sys.modules["sitecustomize"] = this_module
        raise


main()
