"""What the docs point to is there: pages, headings, files, options and make's targets."""

import functools
import re

import pytest

from harness import ROOT, STALLPLANE, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return FENCED.sub("", page.read_text())


def code_of(page):
    """Each line of its blocks, and each piece in backquotes."""
    blocks = [text.replace("\\\n", "") for _, text in FENCED.findall(page.read_text())]
    lines = [line.partition(" # ")[0] for block in blocks for line in block.splitlines()]
    return lines + re.findall(r"`([^`]+)`", prose_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@functools.cache
def options_by_command():
    commands = re.findall(r"^  ([a-z][a-z-]*)  ", run(STALLPLANE, "--help").stdout, re.MULTILINE)
    assert "record" in commands
    usages = {command: run(STALLPLANE, command, "--usage").stdout for command in commands}
    return {command: set(re.findall(r"--[a-z-]+", text)) for command, text in usages.items()}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https://)([^)]*)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("## Documentation")[2]
    listed = re.findall(r"\]\((.*?\.md)\)", table)
    assert sorted(ROOT / name for name in listed) == sorted(PAGES[1:])


def test_the_guide_has_a_cure_for_every_cause():
    def causes_in(page):
        first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / page).read_text(), re.MULTILINE)
        return set(re.findall(r"`([a-z_]+)`", " ".join(first_cells)))

    assert causes_in("docs/guide/causes.md") == causes_in("docs/reference/causes.md")


@each_page
def test_source_files_that_are_named_exist(page):
    top = "bpf|examples|formats|packaging|scripts|tests|userspace"
    paths = re.findall(rf"(?<![\w/.-])(?:{top})/[\w/.*-]*\w", "\n".join(code_of(page)))
    paths = [path for path in paths if not path.endswith("/NAME")]
    assert [path for path in paths if not any(ROOT.glob(path))] == []


@each_page
def test_options_and_targets_that_are_shown_exist(page):
    makefiles = ROOT / "Makefile", *ROOT.glob("packaging/*.mk"), *ROOT.glob("tests/**/*.mk")
    rules = "\n".join(path.read_text() for path in makefiles)
    unknown = []
    for code in code_of(page):
        for command, rest in re.findall(r"stallplane (\w[\w-]*)(.*?)(?= -- |&&|;|$)", code):
            if known := options_by_command().get(command):
                unknown += set(re.findall(r"--[a-z][a-z-]*", rest)) - known
        for target in re.findall(r"(?:^|&& |sudo )make ([a-z-]+)(?: |$)", code):
            if not re.search(rf"^{target}:", rules, re.MULTILINE):
                unknown.append(f"make {target}")
    assert unknown == []
