"""Opens a distributed job in the real XProf, from one host and from several."""

import contextlib

import pytest

from harness import SANITIZED, run
from rank_captures import Job, Work
from viewer_servers import Viewer

STEPS = 20


def slow_loader(rank, step):
    return Work({"loader": 60 * (rank == 1), "compute": 20})


def export(*arguments, **options):
    return run(SANITIZED, "export", "--format", "xspace", *arguments, **options)


def sessions_of(logdir):
    sessions = sorted(logdir.glob("plugins/profile/*"))
    return [sorted(path.name for path in session.glob("*.xplane.pb")) for session in sessions]


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@pytest.fixture(scope="module")
def xprof(logdir):
    with contextlib.ExitStack() as stack:
        yield Viewer(stack, ["xprof", "--logdir", logdir])


def newest_run(logdir, name):
    return f"{name}/{max((logdir / name).glob('plugins/profile/*')).name}"


def column(tables, name):
    table = next(t for t in tables if any(c["id"] == name for c in t.get("cols", [])))
    index = [c["id"] for c in table["cols"]].index(name)
    return [row["c"][index]["v"] for row in table.get("rows", [])]


@pytest.mark.parametrize("on_gpu", [False, True], ids=["gloo", "nccl"])
def test_hosts_recorded_apart_open_as_one_run(tmp_path, logdir, xprof, on_gpu):
    """The clocks are hours apart. One host began late, one has no steps, and one is unrelated."""
    job = Job(slow_loader, ranks=3, steps=STEPS, on_gpu=on_gpu)
    job.is_recorded = lambda rank, step: rank != 2 or step > 4
    captures = job.write(tmp_path)
    idle = tmp_path / "idle.stallplane"
    idle.write_text("# stallplane capture 1\n0 start level=normal\n1s stop\n")
    (unrelated,) = Job(ranks=1, name="b2", prefix="other").write(tmp_path)
    name = f"hosts-{on_gpu}"
    done = export(*captures, idle, unrelated, "-o", logdir / name)
    assert f"{idle} has no steps" in done.stderr
    assert f"{unrelated} belongs to another job" in done.stderr
    assert sessions_of(logdir / name) == [
        ["idle.xplane.pb"],
        ["other0.xplane.pb"],
        [f"host{number}.xplane.pb" for number in range(3)],
    ]

    query = {"run": newest_run(logdir, name)}
    overview = xprof.get("plugin/profile/data", **query, tag="overview_page", host="ALL_HOSTS")
    assert column(overview, "stepTimeMs") == pytest.approx([82] * (STEPS - 4), abs=0.1)
    assert any("rank 1 on host1 (pid 10) is late" in text for text in column(overview, "message"))
    starts = set()
    for number in range(3):
        trace = xprof.get(
            "plugin/profile/data", **query, tag="trace_viewer@", host=f"host{number}", resolution=0
        )
        starts |= {event["ts"] for event in trace["traceEvents"] if event.get("name") == "step 9"}
    assert len(starts) == 1


def test_on_one_host_the_step_pages_are_the_stragglers(tmp_path, logdir, xprof):
    (capture,) = Job(slow_loader, per_host=2, steps=STEPS).write(tmp_path)
    (logdir / "one").mkdir()
    export(capture, "-o", logdir / "one")
    query = {"run": newest_run(logdir, "one"), "host": "host0"}
    overview = xprof.get("plugin/profile/data", **query, tag="overview_page")
    assert column(overview, "stepTimeMs") == pytest.approx([82] * (STEPS - 2), abs=0.1)
    assert column(overview, "infeedTimeMs") == pytest.approx([60] * (STEPS - 2), abs=0.1)
    assert any("rank 0 on host0: 73% of step time waits" in t for t in column(overview, "message"))
    trace = xprof.get("plugin/profile/data", **query, tag="trace_viewer@", resolution=0)
    assert len({e["tid"] for e in trace["traceEvents"] if e.get("name") == "step 9"}) == 2


def test_a_session_is_never_rewritten_and_no_capture_replaces_another(tmp_path):
    first, second = Job(slow_loader).write(tmp_path / "a")
    (tmp_path / "b").mkdir()
    twin = second.rename(tmp_path / "b" / first.name)
    for _ in range(2):
        export(first, twin, "-o", tmp_path / "out", "--steps", "3:5")
    assert sessions_of(tmp_path / "out") == [["host0-2.xplane.pb", "host0.xplane.pb"]] * 2


@pytest.mark.parametrize(
    "form, output", [("xspace", "a.xplane.pb"), ("xspace", "-"), ("text", "a")]
)
def test_one_file_cannot_hold_many_captures(tmp_path, form, output):
    first, _ = Job().write(tmp_path / "in")
    done = run(
        SANITIZED, "export", tmp_path, "--format", form, "-o", output, status=1, cwd=tmp_path
    )
    assert f"that is 2 captures, and a file holds one (name one, such as {first}" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
