"""A check that nothing calls protects nobody, and the compiler does not warn of one in a header."""

import collections
import re

from harness import ROOT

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


def test_a_declaration_or_a_comment_is_no_call():
    source = (
        "int f(void);\n/* f() */\nint f(void)\n{\n    g();\n}\nstatic inline void g(void)\n{\n}\n"
    )
    assert uncalled([source]) == {"f"}


def test_every_function_of_the_product_has_a_caller_in_it():
    paths = (
        path for top in ("bpf", "formats", "userspace") for path in (ROOT / top).rglob("*.[ch]")
    )
    assert uncalled(path.read_text() for path in paths) == set()
