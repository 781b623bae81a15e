#!/usr/bin/env python3
"""Fails if a function of the product has no caller in the product.

The compiler does not warn about an unused function that is exported, or defined in a header.
"""

import collections
import pathlib
import re
import sys

ROOT = pathlib.Path(__file__).resolve().parent.parent
DEFINITION = re.compile(r"^(?:[a-zA-Z][^\n;=(){}]*[ *])?(\w+)\([^;{}]*\)\n\{", re.MULTILINE)
DECLARATION = re.compile(r"^(?:[a-zA-Z][^\n;=(){}]*[ *])?(\w+)\([^;{}]*\);", re.MULTILINE)
NOT_CODE = re.compile(r"""/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)+'""", re.DOTALL)
# The kernel, the driver, the C library and users call these.
ENTRY_POINT = re.compile(r"main|stallplane_\w+|InitializeInjection\w*|__\w+|[A-Z_]+")
BPF_PROGRAM = re.compile(r"^SEC\(.*\)\nint (\w+)", re.MULTILINE)


def uncalled(sources):
    text = NOT_CODE.sub("", "\n".join(sources))
    mentions = collections.Counter(re.findall(r"\w+", text))
    defined = DEFINITION.findall(text)
    mentions.subtract(defined + DECLARATION.findall(text))
    return {
        name
        for name in set(defined) - set(BPF_PROGRAM.findall(text))
        if mentions[name] <= 0 and not ENTRY_POINT.fullmatch(name)
    }


def check_patterns():
    """A declaration or a comment must not count as a call."""
    source = (
        "int f(void);\n/* f() */\nint f(void)\n{\n    g();\n}\nstatic inline void g(void)\n{\n}\n"
    )
    assert uncalled([source]) == {"f"}


def main():
    check_patterns()
    paths = (
        path for top in ("bpf", "formats", "userspace") for path in (ROOT / top).rglob("*.[ch]")
    )
    if names := uncalled(path.read_text() for path in paths):
        sys.exit(f"use or delete these uncalled functions: {', '.join(sorted(names))}")


if __name__ == "__main__":
    main()
