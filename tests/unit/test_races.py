"""Runs test_ring.c under ThreadSanitizer."""

from harness import PROGRAMS, run


def test_the_ring_has_no_data_race():
    # Newer kernels randomise addresses so widely that ThreadSanitizer cannot map its memory.
    done = run("setarch", "--addr-no-randomize", PROGRAMS / "ring-under-tsan")
    assert "[  PASSED  ]" in done.stderr and "ThreadSanitizer" not in done.stderr
