"""Sends raw and malformed requests to the daemon's socket. It starts as root, becomes the user,
and prints the value of each line of its input. Usage: SOCKET USER REQUEST_BYTES"""

import contextlib
import ctypes
import os
import pathlib
import signal
import socket
import struct
import subprocess
import sys
import threading

SOCKET, USER, COLLECTOR_REQUEST_BYTES = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
CHECK, COLLECTOR, SNAPSHOT = 1, 2, 3
COMMAND, PROCESS, HOST = 0, 2, 5
libc = ctypes.CDLL(None, use_errno=True)
held = []


def request(verb, protocol=3):
    return struct.pack("IIQ", protocol, verb, 0)


def text_of(field):
    return field.partition(b"\0")[0].decode()


def connect():
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(SOCKET)
    return connection


def reply_on(connection):
    try:
        reply = connection.recv(4096)
    except ConnectionResetError:  # the daemon left something unread
        reply = connection.recv(4096)
    assert reply, "it hung up"
    return text_of(reply) or "granted"


def call(message, *fds):
    with connect() as connection:
        socket.send_fds(connection, [message], fds)
        return reply_on(connection)


def hold_collector():
    held.append(connect())
    held[-1].send(request(COLLECTOR))
    return reply_on(held[-1])


def let_go():
    held.clear()


def instruct(capture_fd, scope=HOST, pid=0, level=2, role=0, size=COLLECTOR_REQUEST_BYTES):
    """Returns the failure in the collector's first reply."""
    assert hold_collector() == "granted"
    message = struct.pack("8I", level, role, 0, 0, 0, scope, bool(pid), pid)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("")
        listener.listen()
        fds = [capture_fd, listener.fileno()]
        socket.send_fds(held[-1], [message.ljust(size, b"\0")], fds)
    reply = held[-1].recv(4096)
    return (text_of(reply[4:]) or "granted") if reply else "it hung up"


def unread_pipe():
    return os.pipe()[1]


def full_pipe():
    writing = unread_pipe()
    os.write(writing, bytes(1 << 16))
    return writing


def stall_collector():
    """Disconnects from a collector that is blocked writing its first bytes."""
    assert hold_collector() == "granted"
    message = struct.pack("6I", 2, 0, 0, 0, 0, HOST).ljust(COLLECTOR_REQUEST_BYTES, b"\0")
    socket.send_fds(held[-1], [message], [full_pipe(), 0])
    let_go()


def send_lingering_socket():
    """Sends a socket that takes an hour to close, because its peer never reads. The caller stops
    the daemon first, so that the copy in the message is the last."""
    server = socket.create_server(("127.0.0.1", 0))
    held.extend([server, connect()])
    with socket.create_connection(server.getsockname()) as lingering:
        lingering.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                lingering.send(bytes(1 << 16))
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        socket.send_fds(held[-1], [request(CHECK)], [lingering.fileno()])


def flood():
    """Keeps 500 silent connections open, and makes new ones until this process ends."""

    def go_on():
        while True:
            held.append(connect())
            del held[0]

    held.extend(connect() for _ in range(500))
    first = reply_on(held[0])
    threading.Thread(target=go_on, daemon=True).start()
    return first


def start_bait(program, user):
    """As root, runs `program` and blocks later opens of it. Returns its pid, or None."""
    ids = {"user": user, "group": user, "extra_groups": []}
    bait = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **ids)
    os.write(bait.stdin.fileno(), b"\n")
    bait.stdout.readline()
    close_on_exec, class_content, mark_add, open_permission = 1, 4, 1, ctypes.c_uint64(0x10000)
    group = libc.fanotify_init(close_on_exec | class_content, os.O_RDONLY)
    if libc.fanotify_mark(group, mark_add, open_permission, -1, program.encode()) < 0:
        return None
    held.extend([bait, group])
    return bait.pid


def fork_as(pid):
    clone3, wanted = 435, ctypes.c_int(pid)
    arguments = struct.pack("32xQ24xQQ8x", signal.SIGCHLD, ctypes.addressof(wanted), 1)
    return libc.syscall(clone3, arguments, len(arguments))


def swap_bait(user):
    """Waits until the user's collector, having checked the bait's owner, opens the program. Then
    gives the bait's pid to a new process of root's, before the collector can continue."""
    bait, group = held
    while True:
        fd, opener = struct.unpack_from("ii", os.read(group, 24), 16)
        if f"\t{user}\nGid:" in pathlib.Path(f"/proc/{opener}/status").read_text():
            break
        os.write(group, struct.pack("iI", fd, 1))
    bait.kill()
    bait.wait()
    heir = fork_as(bait.pid)
    if heir == 0:
        os.execvp("sleep", ["sleep", "infinity"])
    os.close(group)
    return heir


socket.getaddrinfo("127.0.0.1", 0)  # it imports a codec, which the user may be unable to read
os.setgroups([])
os.setresgid(USER, USER, USER)
os.setresuid(USER, USER, USER)
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
