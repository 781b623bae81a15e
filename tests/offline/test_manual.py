"""Checks the manual pages with mandoc, and the completion in real shells. Both come from --help."""

import os
import pathlib
import pty
import re
import select
import subprocess

import pytest

from harness import ROOT, STALLPLANE, run
from installing import needs

BASH_COMPLETION = pathlib.Path("/usr/share/bash-completion/bash_completion")
RELEASED_COMMANDS = {"record", "report", "diff", "export", "import", "doctor", "daemon", "snapshot"}
# Sets up completion in each shell, and binds Ctrl-T to print the current line.
SET_UP = {
    "bash": f"""source {BASH_COMPLETION}
        bind -x '"\\C-t": echo "<$READLINE_LINE>"; READLINE_LINE='""",
    "zsh": """fpath+=($XDG_DATA_DIRS/zsh/site-functions); autoload compinit; compinit -u -D
        show() { print "<$BUFFER>"; BUFFER=; }; zle -N show; bindkey -e '^T' show""",
}
# Each typed line, and the line after Tab.
CASES = {
    "stallplane doc": "stallplane doctor",
    "stallplane record --level li": "stallplane record --level light",
    "stallplane record --level=no": "stallplane record --level=normal",
    "stallplane export --format ppr": "stallplane export --format pprof",
    "stallplane report --html my-f": "stallplane report --html my-file",
    "stallplane record -o my-": "stallplane record -o my-logs",
    "stallplane record -d my-f": "stallplane record -d my-f",
    "stallplane record --step-f": "stallplane record --step-function",
    "stallplane record --step-function my-f": "stallplane record --step-function my-f",
    "stallplane diff my-l": "stallplane diff my-logs",
    "stallplane what-if --model": "stallplane what-if --model-speed",
    "stallplane what-if my-l": "stallplane what-if my-logs",
    "stallplane record --level=full -- printen": "stallplane record --level=full -- printenv",
    "stallplane record -- cat my-f": "stallplane record -- cat my-file",
}


def options_of(command):
    """Returns a command's options from --usage, which is independent of the manual's --help."""
    return set(re.findall(r"\[(--[a-z-]+)", run(STALLPLANE, command, "--usage").stdout))


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    directory = tmp_path_factory.mktemp("share")
    run(ROOT / "scripts/write-manual", directory, STALLPLANE)
    return directory


@pytest.fixture(scope="module")
def commands():
    """The commands that `stallplane --help` lists."""
    listing = run(STALLPLANE, "--help").stdout.split("\n\n")[1]
    names = re.findall(r"^  (\w[\w-]*) ", listing, re.MULTILINE)
    assert set(names) >= RELEASED_COMMANDS | {"what-if"}
    return names


@needs("mandoc")
def test_each_command_has_a_page_with_all_of_its_help(share, commands):
    pages = share / "man/man1"
    assert {page.stem for page in pages.iterdir()} == {"stallplane"} | {
        f"stallplane-{command}" for command in commands
    }
    assert not run("mandoc", "-T", "lint", "-W", "warning", *pages.iterdir()).stdout
    plain = {**os.environ, "ARGP_HELP_FMT": "no-dup-args-note"}
    for command in [], *([name] for name in commands):
        page = pages / ("-".join(["stallplane", *command]) + ".1")
        shown = re.sub(".\b", "", run("mandoc", "-T", "ascii", "-O", "width=999", page).stdout)
        help = run(STALLPLANE, *command, "--help", env=plain).stdout
        words = re.sub(r"Usage:|  or:|Examples?:|`", "", help).split()
        assert [word for word in words if word not in shown] == []


def complete(shell, share, directory, lines):
    ours, theirs = pty.openpty()
    environment = {"PATH": os.defpath, "TERM": "dumb", "HOME": directory, "XDG_DATA_DIRS": share}
    command = "setsid", "--ctty", shell, "--norc" if shell == "bash" else "--no-rcs"
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}

    def type_and_read(keys, pattern):
        os.write(ours, keys.encode())
        text = ""
        while not (found := re.search(pattern, text)):
            assert select.select([ours], [], [], 60)[0], text
            text += os.read(ours, 4096).decode()
        assert not re.search("_stallplane:|_arguments:|bash:", text), text
        return found[0]

    with subprocess.Popen(command, cwd=directory, env=environment, **streams) as process:
        try:
            type_and_read(SET_UP[shell].replace("\n", ";") + "; PS1=REA''DY\n", "READY")
            return [
                type_and_read(f"{line}\t\x14", "<stallplane.*>").strip("<> /=") for line in lines
            ]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=needs("zsh"))])
def test_tab_completes_commands_options_and_their_values(shell, share, commands, tmp_path):
    if shell == "bash" and not BASH_COMPLETION.exists():
        pytest.skip("needs bash-completion")
    (tmp_path / "my-file").touch()
    (tmp_path / "my-logs").mkdir()
    cases = dict(CASES)
    for command in commands:
        options = options_of(command)
        assert "--help" in options
        for option in options:
            if sum(other.startswith(option[:-1]) for other in options) == 1:
                cases[f"stallplane {command} {option[:-1]}"] = f"stallplane {command} {option}"
    assert complete(shell, share, tmp_path, cases) == list(cases.values())


def test_a_cross_build_is_told_what_it_lacks(tmp_path):
    foreign = tmp_path / "stallplane"
    foreign.write_bytes(b"\x7fELF\0")
    foreign.chmod(0o755)
    done = run(ROOT / "scripts/write-manual", tmp_path / "share", foreign, status=1)
    assert "NATIVE_STALLPLANE" in done.stderr and not (tmp_path / "share").exists()
