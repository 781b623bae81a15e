import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

# The tests decide who the job runs as, and which CUDA it finds.
for name in list(os.environ):
    if name.startswith(("SUDO_", "CUDA_", "NVTX_", "CONDA_", "STALLPLANE_CUPTI")):
        del os.environ[name]
os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = "exitcode=99"

# A shell ignores Ctrl-C in what it runs in the background, and the tests' jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slowest tests")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("slow: `make test TEST_ARGS=--thorough` runs it")
