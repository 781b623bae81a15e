"""The shipped tables and queries, on real ClickHouse."""

import contextlib
import datetime
import itertools
import random

import pytest

from consumers import export
from fleet_tools import DEPLOY, ClickHouse, ClickHouseError, of_type, rows_of
from harness import MS, ROOT
from loop_captures import write_loop
from rank_captures import Job, Work

TABLES = {"run": "runs", "step": "steps", "finding": "findings", "kernel": "kernels"}
QUERIES = sorted({path.stem for path in DEPLOY.glob("sql/*.sql")} - {"tables", "upgrade"})
EVER = 15_000  # days
BAD_HOST = 617


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    database = ClickHouse(tmp_path_factory.mktemp("clickhouse"))
    yield database
    database.close()


@pytest.fixture
def database(engine):
    for table in TABLES.values():
        engine.query(f"TRUNCATE TABLE stallplane.{table}")
    return engine


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    """Captures of four hosts, where rank 2 waits for its data store."""
    job = Job(lambda rank, step: Work({"loader": 60 * (rank == 2), "compute": 20}), 4, on_gpu=True)
    return job.write(tmp_path_factory.mktemp("captures"))


def columns(rows, names):
    return [tuple(row[name] for name in names.split()) for row in rows]


def test_every_value_is_stored_exactly_once(database, captures):
    rows = rows_of(*captures) + rows_of(min(ROOT.glob("tests/scenarios/hangs/*.txt")))
    database.load(rows)
    database.load(rows)
    for kind, table in TABLES.items():
        stored = database.query(f"SELECT * FROM stallplane.{table} FINAL")
        wanted = [dict(row) for row in of_type(rows, kind)]
        assert len(stored) == len(wanted) > 0
        for row in wanted:
            del row["format"], row["type"]
            time = row.pop("time")
            row |= {"time": time.replace("T", " ").rstrip("Z")} if time else {}
            # A missing string is stored as empty, but a missing number must not become 0.
            assert any(
                all(
                    one[key] == value or (value is None and one[key] == "")
                    for key, value in row.items()
                )
                for one in stored
            ), row


def test_a_step_in_two_runs_is_one_step(database, captures):
    steps = of_type(rows_of(captures[0]), "step")
    database.load(steps)
    database.load(step | {"run_id": "later", "in_verdict": False} for step in steps)
    stored = database.query("SELECT in_verdict FROM stallplane.steps FINAL ORDER BY start_ns")
    assert columns(stored, "in_verdict") == columns(steps, "in_verdict")


def test_another_format_is_refused(database, captures):
    with pytest.raises(ClickHouseError, match="these_tables_are_for_format_1"):
        database.load(row | {"format": 2} for row in rows_of(captures[0]))
    assert database.query("SELECT * FROM stallplane.steps") == []


def test_names_from_the_job_are_stored_unchanged(database, tmp_path):
    written = r"<b>\x22a\x22\x0a\x5cn\x09\x1b[2J'); DROP TABLE steps;--\xff\xf0\x9f\x90\x8d"
    read = '<b>"a"\n\\n\t\x1b[2J\'); DROP TABLE steps;--\\xff\N{SNAKE}'
    (path,) = Job(lambda rank, step: Work({"loader": 60, "compute": 20}), 1, on_gpu=True).write(
        tmp_path
    )
    text = path.read_text()
    for name in "host0", "train.py", "gemm", "10.0.0.7:443":
        text = text.replace(f'"{name}"', f'"{written}"')
    path.write_text(text)
    database.load_file(export(path, "rows", tmp_path / "rows.ndjson"))
    kernels = database.query("SELECT * FROM stallplane.kernels")
    assert (read, read, read) in columns(kernels, "host job name")
    finding = database.ask("time_lost_by_cause", EVER)[0]
    assert finding["worst_host"] == read and "<b>" in finding["worst_evidence"][0]


@pytest.mark.parametrize("is_joined", [True, False], ids=["together", "each host by itself"])
def test_exported_rows_name_the_late_rank(database, captures, is_joined):
    for paths in [captures] if is_joined else [[path] for path in captures]:
        database.load(rows_of(*paths))
    causes = [c for c in database.ask("time_lost_by_cause", EVER) if c["cause"] != "communication"]
    assert columns(causes, "cause lost_s hosts")[-1] == ("network", 0.66, 1)
    assert len(causes) == 1 + is_joined and "10.0.0.7:443" in causes[-1]["worst_evidence"][0]
    hosts = database.ask("worst_hosts", EVER)
    assert columns(hosts, "host excess_lost_s main_cause") == [("host2", 0.66, "network")]
    late = database.ask("stragglers", EVER)
    assert columns(late, "job rank host ranks late_for") == [("train.py", 2, "host2", 4, "network")]
    assert [database.ask(name, 1) for name in QUERIES] == [[]] * 5


def test_time_between_steps_counts_in_every_query(database, tmp_path):
    """Rank 2 waits 60 ms for a peer after each step, which ends in a collective."""
    job = Job(lambda rank, step: Work(between={"loader": 60 * (rank == 2)}), 4)
    rows = rows_of(*job.write(tmp_path))
    database.load(rows)
    hosts = database.ask("worst_hosts", EVER)
    assert columns(hosts, "host excess_lost_s main_cause") == [("host2", 0.66, "network")]
    assert columns(database.ask("stragglers", EVER), "rank late_for") == [(2, "network")]
    causes = columns(
        database.ask("time_lost_by_cause", EVER), "cause worst_resource worst_function"
    )
    assert ("network", "10.0.0.7:443", "fetch_object") in causes

    now = datetime.datetime.now(datetime.UTC)
    for age, then_ms in (3, 0), (0, 10):
        path = write_loop(tmp_path / "loop", [{"compute": 20, "then logging": then_ms}] * 12, age)
        time = (now - datetime.timedelta(age)).isoformat()
        database.load(row | {"time": time} for row in rows_of(path))
    assert columns(database.ask("regressions", 1), "before_ms now_ms grew_most") == [
        (20, 30, "logging")
    ]
    jobs = database.ask("slow_jobs", 1)
    assert columns(jobs, "title slow_runs mean_lost_share mean_startup_s") == [
        ("train.py", 1, 0.333, 0.01)
    ]


def test_the_first_tables_are_upgraded_with_their_rows(engine, captures, tmp_path):
    layout = (
        "SELECT table, name, type FROM system.columns WHERE database = 'stallplane' ORDER BY ALL"
    )
    first, second = (rows_of(path) for path in captures[1:3])
    with contextlib.closing(ClickHouse(tmp_path, ROOT / "tests/offline/first_tables.sql")) as old:
        old.query("SET input_format_skip_unknown_fields = 1")  # a server's default
        old.load(first)
        for name in ("upgrade", "tables") * 2:
            old.query((DEPLOY / f"sql/{name}.sql").read_text())
        assert old.query(layout) == engine.query(layout)
        old.load(second)
        runs = old.query("SELECT host, verdict FROM stallplane.runs FINAL ORDER BY host")
        assert columns(runs, "host verdict") == [("host1", ""), ("host2", "slow")]
        assert columns(old.ask("worst_hosts", EVER), "host main_cause") == [("host2", "network")]


def simulate(examples, bad_host=None, regressed_job=None):
    """A run of each of 1,000 hosts today and three days ago, in the shape of exported rows.

    Ten synchronous jobs have 100 ranks each. Job 3 is short of loader CPUs on every host, and job
    9 has steps ten times as long as the others.
    """
    draw, now = random.Random(1), datetime.datetime.now(datetime.UTC)
    step_row, finding_row = of_type(examples, "step")[1], of_type(examples, "finding")[0]
    for job, age in ((job, age) for job in range(10) for age in (3.1, 0.1)):
        time, is_today = (now - datetime.timedelta(age)).isoformat(), age < 1
        hosts, losses = range(100 * job, 100 * job + 100), {}

        def identity(host, job=job, age=age, time=time):
            return {"run_id": f"{host}-{age}", "time": time, "host": f"gpu{host:03}"} | {
                "job": f"job{job}.py",
                "job_id": f"{job}-{age}",
                "rank": host % 100,
                "world_size": 100,
            }

        for step in range(8):
            usual_ms = {"gpu_busy": 1000 if job == 9 else 100, "input_cpu": 80 if job == 3 else 2}
            usual_ms |= {"gc": 25 * (job == regressed_job and is_today)}
            work = {
                host: {
                    part: int(ms * MS * draw.lognormvariate(0, 0.03))
                    for part, ms in usual_ms.items()
                }
                | {"storage": 70 * MS * (host == bad_host)}
                for host in hosts
            }
            duration_ns = max(sum(parts.values()) for parts in work.values()) + 5 * MS
            for host, parts in work.items():
                wait_ns = duration_ns - sum(parts.values())
                for cause in "input_cpu", "storage", "gc":
                    if parts[cause] > 0.12 * duration_ns:
                        losses[host, cause] = losses.get((host, cause), 0) + parts[cause]
                yield (
                    step_row
                    | identity(host)
                    | {
                        "step": step + host,  # each daemon numbers steps from when it started
                        "start_ns": int((9 - age) * 86400e9) + step * 2000 * MS,
                        "duration_ns": duration_ns,
                        "collective_wait_ns": wait_ns,
                        "parts_ns": {k: ns for k, ns in parts.items() if ns}
                        | {"collective": wait_ns},
                    }
                )
        for (host, cause), lost_ns in losses.items():
            yield finding_row | identity(host) | {"cause": cause, "lost_ns": lost_ns}


def test_the_queries_find_one_bad_host_in_a_thousand(database, captures):
    rows = list(simulate(rows_of(*captures), BAD_HOST, regressed_job=4))
    database.load(rows)
    answers = {name: database.ask(name, 1) for name in QUERIES}
    assert database.query("SELECT uniqExact(host) AS n FROM stallplane.steps") == [{"n": 1000}]

    causes = answers["time_lost_by_cause"]
    assert columns(causes, "cause hosts") == [("input_cpu", 100), ("gc", 100), ("storage", 1)]
    assert columns(causes, "lost_s worst_host")[2] == (0.56, "gpu617")
    hosts = answers["worst_hosts"]
    assert columns(hosts, "host job main_cause hosts") == [("gpu617", "job6.py", "storage", 100)]
    assert hosts[0]["excess_lost_s"] == pytest.approx(0.56, abs=0.01)
    assert columns(answers["stragglers"], "host rank late_for") == [("gpu617", 17, "storage")]
    assert columns(answers["regressions"], "job grew_most") == [("job4.py", "gc")]
    assert answers["regressions"][0]["slower_percent"] == pytest.approx(22, abs=3)

    database.load(row for row in rows if row["job"] in ("job4.py", "job6.py"))
    assert {name: database.ask(name, 1) for name in QUERIES} == answers


def test_a_healthy_fleet_has_no_culprit(database, captures):
    database.load(simulate(rows_of(*captures)))
    assert columns(database.ask("time_lost_by_cause", 1), "cause") == [("input_cpu",)]
    for name in "worst_hosts", "stragglers", "regressions":
        assert database.ask(name, 1) == []


@pytest.fixture
def add_capture(database, captures):
    """Loads the rows of one detailed capture. `ms` has each step's time by category."""
    examples, now = rows_of(*captures), datetime.datetime.now(datetime.UTC)
    run_row, step_row = of_type(examples, "run")[0], of_type(examples, "step")[1]
    numbers = itertools.count(1)

    def load(host, ms, hours_ago=1, reason="schedule", owner="alice", **columns):
        number = next(numbers)
        time = (now - datetime.timedelta(hours=hours_ago)).isoformat()
        shared = {"run_id": str(number), "time": time, "host": host}
        capture = f"/runs/20260301T030000Z-{reason}-7/plugins/profile/1/{host}.stallplane"
        step = step_row | shared | {"job_id": None, "rank": None, "world_size": None} | columns
        step |= {
            "parts_ns": {part: length * MS for part, length in ms.items()},
            "duration_ns": sum(ms.values()) * MS,
            "collective_wait_ns": ms.get("collective", 0) * MS,
        }
        steps = [step | {"start_ns": 100 * number + each} for each in range(12)]
        database.load([run_row | shared | {"capture": capture, "owner": owner}, *steps])

    return load


FAST, SLOW, WAITING = (
    {"compute": 50},
    {"compute": 50, "storage": 50},
    {"compute": 50, "collective": 50},
)


def test_unrelated_jobs_with_one_name_and_runs_triggered_by_a_stall_are_not_compared(
    database, add_capture
):
    for host in "abc":
        add_capture(host, FAST, hours_ago=72)
        add_capture(host, FAST)
    for _ in range(4):
        add_capture("a", SLOW, reason="slow_step")
    for _ in range(2):
        add_capture("d", SLOW, owner="bob")
        for rank, host in enumerate("ef"):
            add_capture(host, SLOW, job_id="large", rank=rank, world_size=2)
    for rank, host in enumerate("ghi"):
        add_capture(host, FAST, job_id="small", rank=rank, world_size=2)
    assert database.ask("worst_hosts", 1) == database.ask("regressions", 1) == []

    for _ in range(4):
        add_capture("c", SLOW)
    assert columns(database.ask("worst_hosts", 1), "host owner hosts") == [("c", "alice", 3)]
    assert columns(database.ask("regressions", 1), "owner grew_most") == [("alice", "storage")]


def test_launches_that_share_an_id_are_analysed_separately(database, add_capture):
    def launch(job_id, hosts, work, *times):
        for hours_ago in times:
            for rank, (host, ms) in enumerate(zip(hosts, work, strict=True)):
                add_capture(host, ms, hours_ago, job_id=job_id, rank=rank, world_size=3)

    launch("at once", "abc", [WAITING] * 3, 3, 1)
    launch("at once", "def", [FAST] * 3, 2)
    launch("in turn", "ghi", [WAITING, SLOW, WAITING], 9, 8)
    launch("in turn", "jkl", [FAST] * 3, 5)
    launch("in turn", "mno", [WAITING, WAITING, SLOW], 2)
    late = database.ask("stragglers", 1)
    assert columns(late, "host rank ranks") == [("h", 1, 3), ("o", 2, 3)]
