"""Builds the packages as a user would, and checks the report on the job that each must record."""

import functools
import os
import re
import shutil

import pytest

from harness import BUILD, ROOT, STALLPLANE, run

# The environment, without the variables that an enclosing make would pass on.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("MAKE", "MFLAGS", "STALLPLANE_", "PYTHON"))
}
TORCH_LOOP = ROOT / "tests/programs/small_torch_loop.py"


@functools.cache
def version():
    return run(STALLPLANE, "--version").stdout.split()[1]


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def make(*arguments, **options):
    build = f"BUILD={os.path.relpath(BUILD, ROOT)}"
    return run("make", "-C", ROOT, build, *arguments, env=ENVIRONMENT, **options)


def build_deb():
    make("deb")
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    return BUILD / f"stallplane_{version()}_{architecture}.deb"


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def assert_explains_the_torch_loop(summary):
    assert " 8 steps " in summary and "(PyTorch DataLoader)" in summary, summary
    assert "SLOW:" in summary, summary
    assert re.search(r"sleeping\s+Throttled\.__getitem__\s+\(\w+\.py:13\)", summary), summary
