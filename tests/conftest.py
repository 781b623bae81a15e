import os
import pathlib
import signal

import pytest

import sanitizers

pytest.register_assert_rewrite("harness")

TESTS = pathlib.Path(__file__).resolve().parent
LIVE_FOLDERS = TESTS / "live", TESTS / "gpu", TESTS / "guide"
LIVE_LANES = "parallel", "serial"

# The tests decide who the job runs as, and which CUDA it finds.
for name in list(os.environ):
    if name.startswith(("SUDO_", "CUDA_", "NVTX_", "CONDA_", "STALLPLANE_CUPTI")):
        del os.environ[name]
if os.geteuid():  # whatever rule gives this user sudo
    os.environ["STALLPLANE_SUDO"] = "1"
sanitizers.begin()

# A shell ignores Ctrl-C in what it runs in the background, and the tests' jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slowest tests")
    parser.addoption("--lane", choices=["offline", *LIVE_LANES], help="run one of CI's lanes")


def lane_of(item):
    """A test's own mark wins over its file's. None for a live test that has neither."""
    if not any(item.path.resolve().is_relative_to(folder) for folder in LIVE_FOLDERS):
        return "offline"
    return next((mark.name for mark in item.iter_markers() if mark.name in LIVE_LANES), None)


def is_in(item, lane):
    return (lane_of(item) or "parallel") == lane  # where it fails soonest


def pytest_collection_modifyitems(config, items):
    if lane := config.getoption("lane"):
        config.hook.pytest_deselected(items=[item for item in items if not is_in(item, lane)])
        items[:] = [item for item in items if is_in(item, lane)]
        # The guest is by far the longest test, and would otherwise start last.
        items.sort(key=lambda item: item.path.parent.name != "vm")


def pytest_runtest_setup(item):
    if not lane_of(item):
        pytest.fail(
            "this live test is in none of CI's lanes: add pytest.mark.parallel or pytest.mark.serial "
            "to its file's pytestmark (see CONTRIBUTING.md)",
            pytrace=False,
        )
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("slow: `make test TEST_ARGS=--thorough` runs it")


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    yield
    if reports := sanitizers.take_reports():
        pytest.fail(reports, pytrace=False)


def pytest_sessionfinish(session):
    """What a shared fixture left as it ended."""
    if reports := sanitizers.end():
        print(f"\n{reports}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
