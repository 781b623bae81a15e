import os

import pytest

pytest.register_assert_rewrite("harness")

# The tests decide who the job runs as, and which CUDA it finds.
for name in list(os.environ):
    if name.startswith(("SUDO_", "CUDA_", "NVTX_", "CONDA_", "STALLPLANE_CUPTI")):
        del os.environ[name]
os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = "exitcode=99"
