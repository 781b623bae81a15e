"""Shows a directory's files on a FUSE mount that root may not read, and runs a user's command.

Usage, as root in a mount namespace of its own: KIND DEVICE USER SOURCE DIRECTORY COMMAND...

KIND is "own", as fusermount makes it; "namespace", as enroot and Apptainer make it, for all who
are in a user namespace; or "squashed", where the server refuses root, as NFS does.
"""

import ctypes
import errno
import os
import pathlib
import struct
import subprocess
import sys
import threading

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, RELEASE, INIT, BATCH_FORGET = (
    *(1, 2, 3, 14, 15, 17, 18, 26, 42),
)
NEW_USER_AND_MOUNT_NAMESPACE, PR_SET_DUMPABLE = 0x10020000, 4
KIND, DEVICE, USER, SOURCE, DIRECTORY, *COMMAND = sys.argv[1:]
libc = ctypes.CDLL(None, use_errno=True)
nodes = [None, pathlib.Path(SOURCE)]


def attributes(node):
    status = nodes[node].stat()
    return struct.pack("<6Q10I", node, status.st_size, *[0] * 7, status.st_mode, 1, *[0] * 5)


def answer(operation, node, uid, body):
    """Returns the reply as bytes, or an errno."""
    if operation == INIT:
        return struct.pack("<4I2H2I", 7, 31, 1 << 17, 0, 0, 0, 4096, 1).ljust(64, b"\0")
    if KIND == "squashed" and not uid and operation in (LOOKUP, OPEN):
        return errno.EACCES
    if operation == LOOKUP:
        path = nodes[node] / os.fsdecode(body.split(b"\0")[0])
        if not path.is_file():
            return errno.ENOENT
        if path not in nodes:
            nodes.append(path)
        return struct.pack("<4Q2I", nodes.index(path), *[0] * 5) + attributes(nodes.index(path))
    if operation == GETATTR:
        return bytes(16) + attributes(node)
    if operation == READ:
        _, offset, size = struct.unpack_from("<2QI", body)
        with nodes[node].open("rb") as file:
            return os.pread(file.fileno(), size, offset)
    # Without FOPEN_KEEP_CACHE, each opening has the file read again.
    return {OPEN: bytes(16), STATFS: bytes(80), RELEASE: b""}.get(operation, errno.ENOSYS)


def serve(device):
    while True:
        request = os.read(device, 1 << 16)
        _, operation, unique, node, uid = struct.unpack_from("<2I2QI", request)
        if operation not in (FORGET, BATCH_FORGET):
            reply = answer(operation, node, uid, request[40:])
            error, body = (-reply, b"") if isinstance(reply, int) else (0, reply)
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


def become_user():
    os.setgroups([])
    os.setresgid(*[int(USER)] * 3)
    os.setresuid(*[int(USER)] * 3)


def mount(owner, *options):
    device = os.open(DEVICE, os.O_RDWR)
    text = ",".join([f"fd={device},rootmode=40000,user_id={owner},group_id={owner}", *options])
    if libc.mount(b"private", os.fsencode(DIRECTORY), b"fuse", 0, text.encode()):
        sys.exit(f"cannot mount: {os.strerror(ctypes.get_errno())}")
    return device


def mount_in_user_namespace():
    become_user()
    libc.prctl(PR_SET_DUMPABLE, 1)
    assert libc.unshare(NEW_USER_AND_MOUNT_NAMESPACE) == 0
    for name, text in ("setgroups", "deny"), ("uid_map", f"0 {USER} 1"), ("gid_map", f"0 {USER} 1"):
        pathlib.Path("/proc/self", name).write_text(text)
    return mount(0, "allow_other")


def main():
    if KIND == "namespace":
        device = mount_in_user_namespace()
    else:
        device = mount(USER, *["allow_other"] * (KIND == "squashed"))
        become_user()
    threading.Thread(target=serve, args=(device,), daemon=True).start()
    # Through a shell: until its exec, a child that subprocess starts holds up the server's thread.
    os._exit(subprocess.run(["sh", "-c", 'exec "$@"', "-", *COMMAND]).returncode)


main()
