"""Shared pytest set-up: a clean environment, CI's lanes, and the sanitizers' reports."""

import os
import pathlib
import signal

import pytest

import sanitizers

pytest.register_assert_rewrite("harness")

TESTS = pathlib.Path(__file__).resolve().parent
LIVE_FOLDERS = TESTS / "live", TESTS / "gpu", TESTS / "guide"
LIVE_LANES = "parallel", "serial"

# Remove inherited settings that would choose the job's user or its CUDA libraries.
for name in list(os.environ):
    if name.startswith(("SUDO_", "CUDA_", "NVTX_", "CONDA_", "STALLPLANE_CUPTI")):
        del os.environ[name]
if os.geteuid():  # use sudo even if the tracer cannot see a rule that allows it
    os.environ["STALLPLANE_SUDO"] = "1"
sanitizers.begin()

# A shell ignores SIGINT in background commands, and the tests' jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slowest tests")
    parser.addoption("--lane", choices=["offline", *LIVE_LANES], help="run one of CI's lanes")


def lane_of(item):
    """Returns the test's lane, or None for a live test that has no lane mark.

    A mark on the test overrides the mark on its file.
    """
    if not any(item.path.resolve().is_relative_to(folder) for folder in LIVE_FOLDERS):
        return "offline"
    return next((mark.name for mark in item.iter_markers() if mark.name in LIVE_LANES), None)


def is_in(item, lane):
    # A test with no lane must fail, and it does so soonest in the parallel lane.
    return (lane_of(item) or "parallel") == lane


def pytest_collection_modifyitems(config, items):
    if lane := config.getoption("lane"):
        config.hook.pytest_deselected(items=[item for item in items if not is_in(item, lane)])
        items[:] = [item for item in items if is_in(item, lane)]
        # The guest is by far the longest test, and would otherwise start last.
        items.sort(key=lambda item: item.path.parent.name != "vm")


def pytest_runtest_setup(item):
    if not lane_of(item):
        pytest.fail(
            "this live test is in none of CI's lanes: add pytest.mark.parallel or "
            "pytest.mark.serial to its file's pytestmark (see CONTRIBUTING.md)",
            pytrace=False,
        )
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("slow: `make test TEST_ARGS=--thorough` runs it")


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    yield
    if reports := sanitizers.collect_reports():
        pytest.fail(reports, pytrace=False)


def pytest_sessionfinish(session):
    """Reports sanitizer errors that came after the last test, such as in a fixture's teardown."""
    if reports := sanitizers.end():
        print(f"\n{reports}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
