"""test_ring.c again, under ThreadSanitizer."""

from harness import PROGRAMS, run


def test_the_ring_has_no_data_race():
    # With addresses as random as newer kernels make them, the sanitizer finds no room for itself.
    done = run("setarch", "--addr-no-randomize", PROGRAMS / "ring-under-tsan")
    assert "[  PASSED  ]" in done.stderr and "ThreadSanitizer" not in done.stderr
