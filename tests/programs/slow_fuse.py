"""Mounts a FUSE file system that is slow in metadata, and runs a command beside it.

Usage, in a mount namespace of its own: DIRECTORY COMMAND...

A name says what it is: "dir..." a directory, "link..." a symbolic link, "file..." a file, and
"hang..." something whose lookup is never answered. Other names do not exist until they are made.
"""

import ctypes
import errno
import os
import stat
import struct
import subprocess
import sys
import threading
import time

DELAY_S = 0.004
LOOKUP, FORGET, GETATTR, SETATTR, READLINK, SYMLINK = 1, 2, 3, 4, 5, 6
MKDIR, UNLINK, RMDIR, RENAME, LINK, OPEN, STATFS, RELEASE = 9, 10, 11, 12, 13, 14, 17, 18
GETXATTR, FLUSH, INIT, OPENDIR, RELEASEDIR, ACCESS = 22, 25, 26, 27, 29, 34
INTERRUPT, BATCH_FORGET = 36, 42
KINDS = {b"dir": stat.S_IFDIR, b"link": stat.S_IFLNK, b"file": stat.S_IFREG}
nodes = [None, (b"", stat.S_IFDIR)]


def attributes(node):
    return struct.pack("<6Q10I", node, *[0] * 8, nodes[node][1] | 0o777, 1, 0, 0, 0, 4096, 0)


def entry(name, kind):
    if (name, kind) not in nodes:
        nodes.append((name, kind))
    node = nodes.index((name, kind))
    return struct.pack("<4Q2I", node, 0, 0, 0, 0, 0) + attributes(node)  # nothing is cached


def answer(operation, node, body):
    """Returns the reply as bytes, an errno, or None for no reply."""
    name = body.split(b"\0")[0]
    if operation == INIT:
        return struct.pack("<4I2H2I", 7, 31, 0, 0, 0, 0, 4096, 1).ljust(64, b"\0")
    if operation in (FORGET, BATCH_FORGET) or (operation == LOOKUP and name.startswith(b"hang")):
        return None
    if operation == FLUSH and nodes[node][0].endswith(b"hang"):
        return None
    time.sleep(DELAY_S)
    if operation == LOOKUP:
        kinds = [kind for prefix, kind in KINDS.items() if name.startswith(prefix)]
        return entry(name, kinds[0]) if kinds else errno.ENOENT
    if operation in (GETATTR, SETATTR):
        return bytes(16) + attributes(node)
    if operation in (MKDIR, SYMLINK, LINK):
        kind = {MKDIR: stat.S_IFDIR, SYMLINK: stat.S_IFLNK, LINK: stat.S_IFREG}[operation]
        return entry(b"new", kind)
    plain = {READLINK: b"target", OPEN: bytes(16), OPENDIR: bytes(16), STATFS: bytes(80)}
    plain |= dict.fromkeys([UNLINK, RMDIR, RENAME, RELEASE, RELEASEDIR, FLUSH, ACCESS], b"")
    return {**plain, GETXATTR: errno.ENODATA}.get(operation, errno.ENOSYS)


def serve(device):
    while True:
        request = os.read(device, 1 << 16)
        _, operation, unique, node = struct.unpack_from("<2I2Q", request)
        if operation == INTERRUPT:  # so that a process which hangs here can be killed
            (unique,), reply = struct.unpack_from("<Q", request, 40), errno.EINTR
        else:
            reply = answer(operation, node, request[40:])
        if reply is not None:
            error, body = (-reply, b"") if isinstance(reply, int) else (0, reply)
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


def main():
    directory, command = os.fsencode(sys.argv[1]), sys.argv[2:]
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    if ctypes.CDLL(None, use_errno=True).mount(b"slow", directory, b"fuse", 0, options):
        sys.exit(f"cannot mount: {os.strerror(ctypes.get_errno())}")
    threading.Thread(target=serve, args=(device,), daemon=True).start()
    os._exit(subprocess.run(command).returncode)  # the mount goes with the namespace


main()
