"""--redact: no output has a private name, and the rest of each output is unchanged."""

import base64
import gzip
import json
import os
import re
import socket
import zlib

import pytest

from harness import ROOT, SANITIZED, STALLPLANE, fields_of, record_fields, run

EVERY_KIND = ROOT / "tests/offline/captures/every-kind-1.txt"
SECRET = re.compile(rb"zqx|203\.0\.113|2001:db8|90210|\\xc3\\xa9|\xc3\xa9", re.IGNORECASE)
OUTPUTS = {
    "report": ("report",),
    "json": ("report", "--json"),
    "html": ("report", "--html"),
    **{
        form: ("export", "--format", form, "-o")
        for form in ("xspace", "chrome", "pprof", "folded", "rows", "text")
    },
}

# These fields hold only names in code, or our constants. docs/reference/report.md lists them as
# kept.
PUBLIC_FIELDS = {
    *("start.version", "start.step_function", "loss.counter", "gpu_device.name"),
    *("cycle.syscall", "stack.syscall", "syscall.name", "syscall_sum.name"),
    *("cycle.kernel_stack", "stack.kernel", "gpu_call.name", "gpu_op.name", "gpu_pending.name"),
}
# In these fields a bare word is a name in code and is kept, but a path or a value is private.
CODE_FIELDS = {"stack.native", "gpu_call.operator_name", "host_op.name"}
WORDS = ["Zqx", "zqx.corp.example", "203.0.113.9:443", "[2001:db8::1]:80", "caf\\xc3\\xa9"]
PATHS_AND_VALUES = [
    "/home/zqx/my zqx data/alice.zqx",
    "/dev/shm/zqx",
    "load user=step zqx",
    "open s3://zqx/zqx",
    "f (/home/zqx/zqx.py:3)",
    "f (/home/a;b/zqx.py:3)",
    "f (/home/zqx/torch/zqx/zqx.py:3)",
    "f (/home/zqx/a path that was cut, zqx...",
    "/home/zqx/zqx.py(3): f",
    "pipe:[/zqx]",
    "Optimizer.step /zqx",
]


def unpacked(data):
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    blocks = re.compile(rb'<script type="application/octet-stream"[^>]*>([^<]*)</script>')
    return blocks.sub(lambda block: zlib.decompress(base64.b64decode(block[1])), data)


def output(tmp_path, form, *arguments, binary=SANITIZED):
    """Returns all that a command writes, including the names of its files."""
    (directory := tmp_path / "out").mkdir()
    command, *options = OUTPUTS[form]
    target = [directory / "it"] if options and options[-1] in ("--html", "-o") else []
    written = run(binary, command, *arguments, *options, *target, text=False).stdout
    for path in sorted(directory.rglob("*"), reverse=True):
        if path.is_file():
            written += path.name.encode() + unpacked(path.read_bytes())
        path.unlink() if path.is_file() else path.rmdir()
    directory.rmdir()
    return written


def planted(tmp_path, rank=1):
    text = EVERY_KIND.read_text()
    for name, secret in {
        'host="example"': f'host="zqx-{rank}.corp"',
        "rank=1": f"rank={rank}",
        "train.py": "zqx.py",
        "/job/": "/home/zqx/",
        "/jobs/example": "/user.slice/zqx",
        "192.0.2.7": "203.0.113.9",
        "0123456789abcdef": "90210",
        "GPU-0": "GPU-zqx",
        "6.1.0": "6.1.0-zqx",
        "backup": "zqx",
        "janitor": "zqx",
        'name="forward"': 'name="read patient=zqx"',
        "An example.": "No Python stacks from /opt/zqx/bin/python: Permission denied.",
    }.items():
        assert name in text
        text = text.replace(name, secret)
    (path := tmp_path / f"zqx/plugins/profile/1/zqx-{rank}.stallplane").parent.mkdir(
        parents=True, exist_ok=True
    )
    path.write_text(text)
    return path


@pytest.mark.parametrize("form", OUTPUTS)
def test_no_output_has_a_private_name(tmp_path, form):
    capture = planted(tmp_path)
    assert SECRET.search(output(tmp_path, form, capture, binary=STALLPLANE))
    redacted = output(tmp_path, form, capture, "--redact")
    assert SECRET.findall(redacted) == []
    assert b"fetch_object" in redacted
    assert output(tmp_path, form, capture, "--redact", binary=STALLPLANE) == redacted


@pytest.mark.parametrize("form", ["report", "json", "html", "xspace", "rows"])
def test_no_output_of_several_captures_has_a_private_name(tmp_path, form):
    planted(tmp_path, 0)
    planted(tmp_path, 1).with_name("zqx-damaged.stallplane").write_bytes(b"")
    redacted = output(tmp_path, form, tmp_path / "zqx", "--redact")
    assert SECRET.findall(redacted) == []
    assert f".{socket.gethostname()}.profile".encode() not in redacted
    assert b"host1" in redacted and b"host2" in redacted


def redacted_records(tmp_path, lines):
    (path := tmp_path / "capture.txt").write_text("\n".join(["# stallplane capture 1", *lines, ""]))
    done = run(SANITIZED, "export", path, "--redact", "--format", "text", "-o", "-")
    return done.stdout.splitlines()[1:]


def test_every_string_field_is_redacted_unless_it_is_listed_as_public(tmp_path):
    fields = {f"{kind}.{name}" for kind, name, form in record_fields() if form == "string"}
    assert fields > PUBLIC_FIELDS | CODE_FIELDS
    settings = [
        f'{field.replace(".", " ")}="{secret}"'
        for field in sorted(fields - PUBLIC_FIELDS)
        for secret in PATHS_AND_VALUES + ([] if field in CODE_FIELDS else WORDS)
        if (field, secret) != ("start.kernel", "203.0.113.9:443")  # that is a version number
    ] + [
        f'{kind} name="{secret}"'
        for kind in ("mark", 'host_op framework="Python"', "host_op is_annotation=1")
        for secret in [*PATHS_AND_VALUES, *WORDS, "$/zqx/zqx.py:3 f", "case 90210", "step id=90210"]
    ]
    records = redacted_records(tmp_path, [f"{i + 1} {line}" for i, line in enumerate(settings)])
    assert len(records) == len(settings)
    assert [line for line in records if SECRET.search(line.encode())] == []


def test_each_kind_of_name_gets_its_form_of_placeholder(tmp_path):
    cases = [
        ("syscall", "resource", "/data/cats/1.jpg", "/dir1/dir2/file1.jpg"),
        ("syscall", "resource", "/data/dogs/1.jpg", "/dir1/dir3/file1.jpg"),
        ("syscall", "resource", "/dev/shm/cats", "/dev/shm/file2"),
        ("syscall", "resource", "192.0.2.7:443", "[peer1]:443"),
        ("syscall", "resource", "192.0.2.8:443", "[peer2]:443"),
        ("syscall", "resource", "192.0.2.7:80", "[peer1]:80"),
        ("syscall", "resource", "127.0.0.1:80", "127.0.0.1:80"),
        ("stack", "python", "f (<lib>/a.py:1);g (/b.py:2)", "f (<lib>/a.py:1);g (/source1.py:2)"),
        ("mark", "name", "forward of Alexnet", "forward of [word1]"),
        ("mark", "name", "load path=/data/cats size=3", "load path=[value1]"),
        ("mark", "name", "ProfilerStep#12", "ProfilerStep#12"),
        ("mark", "name", "Optimizer.step#Lion.step", "Optimizer.step#Lion.step"),
        (
            "notice",
            "text",
            "Process 12: /data: No such device",
            "Process 12: /file3: No such device",
        ),
    ]
    lines = [f'{i + 1} {kind} {key}="{text}"' for i, (kind, key, text, _) in enumerate(cases)]
    records = redacted_records(tmp_path, lines)
    found = [fields_of(line)[case[1]] for line, case in zip(records, cases, strict=True)]
    assert found == [case[3] for case in cases]


def without_names(value, key=None):
    """Returns a report without its names. Lists are sorted, since tied rows may be reordered."""
    if isinstance(value, dict):
        return {key: without_names(item, key) for key, item in value.items() if key != "viewer"}
    if isinstance(value, list):
        return sorted((without_names(item) for item in value), key=json.dumps)
    # A hang's verdict is a sentence that names its thread.
    is_kept = key in ("cause", "advice", "method", "kind") or (
        key == "verdict" and " " not in str(value)
    )
    return "text" if isinstance(value, str) and not is_kept else value


def assert_same_analysis(path, **options):
    plain, redacted = (
        json.loads(run(STALLPLANE, "report", "--json", path, *more, **options).stdout)
        for more in ([], ["--redact"])
    )
    assert without_names(redacted) == without_names(plain), path
    return redacted


def test_the_verdict_and_the_figures_of_every_scenario_stay_the_same():
    scenarios = sorted(ROOT.glob("tests/scenarios/**/*.txt"))
    assert len(scenarios) > 50
    for path in scenarios:
        assert_same_analysis(path)


def test_steps_are_found_by_a_range_whose_name_is_private(tmp_path):
    lines = ['1 start pid=7 step_range="Zqx turn"'] + [
        f'{10 * n + offset}ms mark tid=7 pid=7 source=nvtx kind={kind} name="{name} {n}"'
        for n in range(3, 8)
        for name, times in (("zqx TURN", (0, 8)), ("other zqx", (8, 9)))
        for kind, offset in zip(("push", "pop"), times, strict=True)
    ]
    (path := tmp_path / "capture.txt").write_text("\n".join(["# stallplane capture 1", *lines, ""]))
    (loop,) = assert_same_analysis(path)["loops"]
    assert [step["number"] for step in loop["steps"]] == [3, 4, 5, 6, 7]


def test_a_source_checkout_of_a_framework_is_still_recognised(tmp_path):
    scenario = ROOT / "tests/scenarios/causes/checkpoint.txt"
    text = scenario.read_text().replace("<lib>/torch/", "/home/zqx/torch/src/torch/")
    (path := tmp_path / "capture.txt").write_text(text)
    report = assert_same_analysis(path)
    assert "zqx" in text and "zqx" not in json.dumps(report)
    assert report["findings"][0]["cause"] == "checkpoint"


def test_the_users_own_activity_rules_still_match(tmp_path):
    scenario = ROOT / "tests/scenarios/causes/checkpoint.txt"
    text = scenario.read_text().replace("<lib>/torch/serialization.py", "/home/zqx/zqx_saver.py")
    (path := tmp_path / "capture.txt").write_text(text)
    (rules := tmp_path / "rules.txt").write_text("checkpoint zqx/*_saver.py\n")
    report = assert_same_analysis(path, env={**os.environ, "STALLPLANE_ACTIVITIES": str(rules)})
    assert "zqx" in text and "zqx" not in json.dumps(report)
    assert report["findings"][0]["cause"] == "checkpoint"
