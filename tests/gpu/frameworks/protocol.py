"""The protocol between a job and checks.py. Jobs import early, and use the GPU in turn."""

import sys


def say(key, value):
    print(key, value, flush=True)


def await_turn():
    say("imported", 1)
    sys.stdin.readline()
