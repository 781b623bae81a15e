"""Seeds: each setting of the shipped daemon.ini with values of every type, and a whole file."""

import configparser
import re

from harness import ROOT

RUNS = 5_000
VALUES = {
    "text": ["/run/x"],
    "group": ["root", "*"],
    "switch": ["yes", "No"],
    "address": ["127.0.0.1:1", "[::1]:1", "1"],
    "count": ["2"],
    "duration": ["20s", "0.5m"],
    "size": ["8M", "1.5MiB"],
    "factor": ["1.5"],
    "percent": ["0.5%"],
}


def shipped_settings():
    """Yields (section, key, default). The file shows each setting as a comment."""
    text = (ROOT / "userspace/deploy/daemon.ini").read_text()
    settings = configparser.ConfigParser(interpolation=None)
    settings.read_string(re.sub(r"(?m)^#(?=[a-z])", "", text))
    for section in settings.sections():
        for key, default in settings[section].items():
            yield section, key, default


def seeds(scratch):
    whole = "\ufeff; a comment\r\n"
    for section, key, default in shipped_settings():
        for values in VALUES.values():
            for value in values:
                yield f"[{section}]\n{key} = {value}\n".encode()
        # The settings with no default are addresses and groups, and 1 is valid as either.
        whole += f"[{section}]\r\n  {key}: {default or 1} ; why\r\n"
    yield whole.encode()
