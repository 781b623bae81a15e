"""Seeds: calls that are answered, refused, cancelled and cut short, and a server's replies."""

import struct

import grpc_bytes as wire
from grpc_bytes import END_HEADERS, END_STREAM, call, frame, framed, header_block, profile_request

RUNS = 3000
TO_SERVER, TO_CLIENT, AS_BODY, AS_HEADER, WINDS_DOWN, NEVER_READS, IN_PIECES = 0, 1, 2, 3, 4, 8, 32
SMALL, LARGE = profile_request(100), profile_request(100, (9, 1))
UNANSWERED = profile_request(100, (3, "stallplane"))
REQUESTS = SMALL, LARGE, UNANSWERED, profile_request(0), profile_request(1, start_ns=2**63)


def from_clients():
    wide = frame(wire.SETTINGS, 0, 0, struct.pack(">HI", 4, 2**24))
    wide += frame(wire.WINDOW_UPDATE, 0, 0, struct.pack(">I", 2**24))
    cancel = frame(wire.RESET, 0, 1, struct.pack(">I", 8))
    headers = wire.call_headers()
    for request in REQUESTS:
        yield wide + call(1, framed(request)) + frame(wire.PING, 0, 0, bytes(8))
    yield call(1, framed(LARGE)) + call(3, framed(UNANSWERED), timeout="1n") + cancel
    yield b"".join(call(stream, framed(UNANSWERED)) for stream in range(1, 21, 2))
    yield call(1, b"\1\0\0\0\0") + call(3, b"", content_type="text/html")
    yield call(1, framed(SMALL), timeout="99999999H") + frame(wire.GOAWAY, 0, 0, bytes(8))
    yield frame(wire.HEADERS, 0, 1, headers) + frame(wire.CONTINUATION, END_HEADERS, 1)
    yield frame(wire.HEADERS, END_HEADERS, 1, headers) + frame(wire.DATA, 0, 1, bytes(2**14)) * 5


def from_servers():
    def headers(flags, fields):
        return frame(wire.HEADERS, END_HEADERS | flags, 1, header_block(fields))

    begun = {":status": "200", "content-type": "application/grpc"}
    body = frame(wire.DATA, 0, 1, framed(b"\x38\1"))
    yield headers(0, begun) + body + headers(END_STREAM, {"grpc-status": "0"})
    yield headers(END_STREAM, begun | {"grpc-status": "6", "grpc-message": "100%25 busy%"})
    yield headers(END_STREAM, {":status": "404"})


def seeds(scratch):
    for frames in from_clients():
        for manner in 0, NEVER_READS | IN_PIECES, WINDS_DOWN | IN_PIECES:
            yield bytes([TO_SERVER | manner]) + wire.PREFACE + frames
    for frames in from_servers():
        yield bytes([TO_CLIENT]) + frame(wire.SETTINGS, 0, 0) + frames
    for request in *REQUESTS, framed(SMALL):
        yield bytes([AS_BODY]) + request
    for text in "60S", "99999999H", " é%41 ":
        yield bytes([AS_HEADER]) + text.encode()
