"""Writes binary captures as docs/internals/capture-format.md describes, without the C code."""

import struct
import zlib

HEADER = b"\x89stallplane\n" + struct.pack("<I", 1)


def chunk(raw, first_ns=0, last_ns=1 << 62, raw_bytes=None):
    stored = zlib.compress(raw)
    fields = (len(stored), raw_bytes or len(raw), 0, first_ns, last_ns, zlib.crc32(stored))
    header = b"\xffSPC" + struct.pack("<IIIQQI", *fields)
    return header + struct.pack("<I", zlib.crc32(header)) + stored
