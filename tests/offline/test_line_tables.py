"""Compares our line table decoders with each real Python's own, on some large modules."""

import pytest

from harness import PROGRAMS, PYTHON_VERSIONS, interpreter, run

CHECK = """
import argparse, dis, struct, subprocess, sys, tarfile, types

def walk(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk(constant)

def lines(code):
    if hasattr(code, "co_lines"):
        return [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts, line = dict(dis.findlinestarts(code)), None
    return [line := starts.get(offset, line) for offset in range(0, len(code.co_code), 2)]

far_apart = "def f(x):\\n return (x +" + "\\n" * 5000 + "x.y" + ".z" * 400 + ")"
sources = [open(module.__file__, encoding="utf-8").read() for module in (argparse, tarfile)]
codes = [code for source in [*sources, far_apart] for code in walk(compile(source, "", "exec"))]
tables = [getattr(code, "co_linetable", None) or code.co_lnotab for code in codes]
request = b"".join(
    struct.pack("III", code.co_firstlineno, len(code.co_code), len(table)) + table
    for code, table in zip(codes, tables)
)
answer = subprocess.check_output([sys.argv[1], str(sys.version_info[1])], input=request)
checked = 0
for code, ours in zip(codes, answer.splitlines()):
    for theirs, line in zip(lines(code), ours.split()):
        assert theirs in (None, int(line)), (code, theirs, line)
        checked += theirs is not None
print(checked)
"""


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_every_instruction_has_its_line(version):
    done = run(interpreter(version), "-I", "-c", CHECK, PROGRAMS / "python-lines")
    assert int(done.stdout) > 10_000
