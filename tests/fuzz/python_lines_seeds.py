"""Seeds: this interpreter's own line tables. The target reads each in all three formats."""

import struct

import harness

RUNS = 20_000


def seeds(scratch):
    for function in harness.report_of, harness.wait_until, harness.record, harness.fields_of:
        code = function.__code__
        yield struct.pack("<ii", code.co_firstlineno, len(code.co_code) // 2) + code.co_linetable
