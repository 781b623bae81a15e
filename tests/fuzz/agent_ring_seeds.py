"""Seeds: a message of each kind, as formats/agent_ring.h lays them out."""

import struct

RUNS = 5000
RING_BYTES = 16 << 20
NOW = 10**9


def message(kind, form, *fields, text=b""):
    body = struct.pack("<" + form, *fields) + text + b"\0"
    body += bytes(-len(body) % 8)
    return struct.pack("<II", 8 + len(body), kind) + body


MESSAGES = [
    message(0, ""),
    message(1, "QQqIHH", NOW, 0, 3, 77, 0, 5, text=b"train"),
    message(2, "QII", NOW, 0, 0),
    message(3, "QQQIIIHH16x", NOW, 2**35, 10**12, 0, 108, 1410, 8, 0, text=b"A100"),
    message(4, "QQIIQ", NOW, NOW - 50, 77, 1, 0, text=b"cudaLaunchKernel"),
    message(5, "QQQ13IHBB", NOW, NOW - 20, 0, *range(13), 0, 0, 0, text=b"gemm"),
    message(6, "QQQII", NOW, 4096, 512, 0, 0),
    message(6, "QQQII", NOW + 9, 4096, 512, 0, 1),
    message(7, "Q", NOW, text=b"a warning"),
]


def seeds(scratch):
    messages = b"".join(MESSAGES)
    for tail in 0, RING_BYTES - len(MESSAGES[0]):
        for is_left_over in 0, 1:
            yield struct.pack("<4Q", tail + len(messages), tail, tail, is_left_over) + messages
