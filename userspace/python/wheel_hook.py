# SPDX-License-Identifier: BSD-2-Clause
"""The wheel's build hook, which puts the binaries in the package's bin/ and lib/.

Under pip it builds them with this machine's libraries. `make wheel` gives it self-contained ones
in STALLPLANE_STAGE. The tag is always this machine's: only auditwheel may call a wheel manylinux.
"""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("stallplane has no editable install (leave out -e)")
        included = build_data["force_include"]
        if stage := os.environ.get("STALLPLANE_STAGE"):
            built = Path(self.root, stage)
            information = f"stallplane-{self.metadata.version}.dist-info"
            included[str(built / "licenses")] = f"{information}/licenses/bundled"
        else:
            build = os.environ.get("STALLPLANE_BUILD", "build")
            self.make(f"BUILD={build}", "all", f"{build}/pip-launcher", f"{build}/share")
            built = Path(self.root, build)

        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(tag=f"py3-none-{platform}", pure_python=False)
        for path in "bin/stallplane", "bin/stallplane-nvml", "lib/libstallplane.so":
            included[str(built / Path(path).name)] = f"stallplane/{path}"
        build_data["shared_scripts"][str(built / "pip-launcher")] = "stallplane"
        build_data["shared_data"][str(built / "share")] = "share"

    def make(self, *arguments: str) -> None:
        command = ["make", f"-j{len(os.sched_getaffinity(0))}", *arguments]
        has_make = shutil.which("make") is not None
        if has_make and subprocess.run(command, cwd=self.root).returncode == 0:
            return
        # List the packages, because a user of pip may have no checkout for `make deps`.
        packages = subprocess.check_output(
            ["scripts/install-packages", "--list", "build"], cwd=self.root, text=True
        )
        raise SystemExit(
            f"cannot build stallplane: make {'failed' if has_make else 'is missing'}. "
            "On Debian or Ubuntu, this installs all that it needs:\n"
            f"  sudo apt-get install {' '.join(packages.split())}"
        )
