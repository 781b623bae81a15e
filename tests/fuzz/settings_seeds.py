"""Each setting that the reader knows, with a value of its type, alone and all together."""

import re

from harness import ROOT

RUNS = 5_000
VALUES = {
    "TEXT": ["/run/x"],
    "GROUP": ["root", "*"],
    "SWITCH": ["yes", "No"],
    "ADDRESS": ["127.0.0.1:1", "[::1]:1", "1"],
    "COUNT": ["2"],
    "DURATION": ["20s", "0.5m"],
    "SIZE": ["8M", "1.5MiB"],
    "FACTOR": ["1.5"],
    "PERCENT": ["0.5%"],
}


def seeds(scratch):
    source = (ROOT / "userspace/daemon/core/settings.c").read_text()
    whole = "\ufeff; a comment\r\n"
    for section, key, kind in re.findall(r'\{"(\w+)", "(\w+)", TYPE_(\w+)', source):
        for value in VALUES[kind]:
            yield f"[{section}]\n{key} = {value}\n".encode()
        whole += f"[{section}]\r\n  {key}: {VALUES[kind][0]} ; why\r\n"
    yield whole.encode()
