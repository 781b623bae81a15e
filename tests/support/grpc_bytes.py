"""Builds HTTP/2 and gRPC messages byte by byte, so that tests can also build invalid ones."""

import struct

from profiles import message, varint

PROFILE = "/tensorflow.ProfilerService/Profile"
TERMINATE = "/tensorflow.ProfilerService/Terminate"
DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
END_STREAM, END_HEADERS = 1, 4


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0)


def header_block(headers):
    def text(word):
        size = len(word)
        return (bytes([size]) if size < 127 else b"\x7f" + varint(size - 127)) + word.encode()

    return b"".join(b"\0" + text(name) + text(value) for name, value in headers.items())


def framed(body):
    return struct.pack(">BI", 0, len(body)) + body


def call_headers(method=PROFILE, timeout="60S", content_type="application/grpc"):
    headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "localhost"}
    return header_block(headers | {"content-type": content_type, "grpc-timeout": timeout})


def call(stream, body, **headers):
    opening = frame(HEADERS, END_HEADERS, stream, call_headers(**headers))
    return opening + frame(DATA, END_STREAM, stream, body)


def profile_request(duration_ms, *more, session="a session", start_ns=0):
    """Returns a ProfileRequest with the fields that the Capture Profile button sets."""
    options = message((2, 2), (3, 1), (5, 1), (8, start_ns), (9, duration_ms))
    return message((1, duration_ms), (3, "overview_page"), (4, options), (6, session), *more)
