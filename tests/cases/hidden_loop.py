"""A loop with no framework, on another thread or 200 frames down. Usage: hidden_loop.py thread|deep

Right answer: 60 steps, half of each asleep in shards().
"""

import sys
import threading
import time


def shards():
    for number in range(60):
        time.sleep(0.02)
        yield number


def crunch(shard):
    deadline = time.thread_time() + 0.02
    while time.thread_time() < deadline:
        sum(range(shard + 10_000))


def work(depth):
    if depth:
        return work(depth - 1)
    for shard in shards():
        crunch(shard)


if sys.argv[1] == "deep":
    work(200)
else:
    threading.Thread(target=work, args=[0]).start()
