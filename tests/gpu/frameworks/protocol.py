"""How a job talks to checks.py. Jobs import their framework early, and use the GPU in turn."""

import sys


def say(key, value):
    print(key, value, flush=True)


def await_turn():
    say("imported", 1)
    sys.stdin.readline()
