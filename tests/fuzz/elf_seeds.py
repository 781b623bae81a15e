"""Seeds: tiny libraries with each kind of hash table, which export the symbols of a Python."""

from harness import run

RUNS = 3000
SOURCE = """
static int local(void) { return 1; }
int exported(void) { return local(); }
void with_rest(void) {}
void Py_GetVersion(void) {}
unsigned Py_Version = %d;
char _PyRuntime[768] = "xdebugpy";
long PyCode_Type[5] = {[4] = 192}, _Py_NoneStruct;
"""
SMALL = "-Wl,--build-id,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16,-z,norelro"


def seeds(scratch):
    for style, version in ("gnu", 0x030C0000), ("sysv", 0x030D0000), ("both", 0x030E0000):
        options = "-shared", "-fPIC", "-nostdlib", SMALL, f"-Wl,--hash-style={style}"
        run("gcc", *options, "-xc", "-", "-o", scratch / "library", input=SOURCE % version)
        yield (scratch / "library").read_bytes()
