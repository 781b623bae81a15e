"""Seeds: each verb and each scope, from the daemon's own user and from another user."""

import struct

RUNS = 5_000
PROTOCOL = 3
FOR_COLLECTOR, FROM_OTHER_USER, WITH_PIPE, PADDED, ONE_FD = 1, 2, 4, 8, 16


def seeds(scratch):
    for sender in 0, FROM_OTHER_USER:
        for verb, fds in (1, 0), (2, 0), (3, ONE_FD):
            yield struct.pack("<BIIQ", sender | fds, PROTOCOL, verb, 0)
        for scope in range(6):
            choices = sender | FOR_COLLECTOR | WITH_PIPE | PADDED | 2 * ONE_FD
            yield struct.pack("<B8I", choices, 2, 0, 0, 0, 0, scope, 1, 1)
