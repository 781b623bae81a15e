"""storm_job.py LIBRARY STORM COUNT: a storm inside a Python loop that marks its steps.

That brings in what a bare C program does not: Python stacks, the agent's ring, and at `light` an
event for every switch of the step thread. Each step prints the nanoseconds for one of its calls.
"""

import ctypes
import sys

import stallplane

STEPS = 10


def main():
    library, storm, count = sys.argv[1:]
    run_storm = ctypes.CDLL(library).main
    arguments = (ctypes.c_char_p * 3)(b"storm", storm.encode(), b"%d" % (int(count) // STEPS))
    for step in range(STEPS):
        with stallplane.Trace("storm", step_num=step, _r=1):
            run_storm(len(arguments), arguments)


if __name__ == "__main__":
    main()
