"""The report on a whole run, from captures that these tests write with known times."""

import json
import os
import random

import pytest

from harness import MS, SANITIZED, report_of, run
from loop_captures import write_loop

MAIN = "main (/job/train.py:{})"
CALL = "_call_impl (<lib>/torch/nn/modules/module.py:1790)"
FETCH = "fetch (/job/data.py:3);" + MAIN.format(19)
BACKWARD = "backward (<lib>/torch/autograd/__init__.py:379);" + MAIN.format(21)
OPTIMIZER = "step (<lib>/torch/optim/sgd.py:120);" + MAIN.format(22)
WAITS = {
    "storage": 'syscall="read" resource="/data/a.bin"',
    "network": 'syscall="recvfrom" resource="10.0.0.7:443"',
    "sleep": 'syscall="clock_nanosleep"',
    "lock": 'syscall="flock" resource="/run/index.lock"',
    "unknown": 'syscall="ioctl" resource="/dev/accel0" flags=16',
}


def forward(module="Net", line=12):
    return f"{module}.forward (/job/model.py:{line});{CALL};{MAIN.format(20)}"


class Job:
    """One thread, whose stack is taken every millisecond. Times are whole milliseconds."""

    def __init__(self, settings=""):
        self.now = self.steps = 0
        self.lines = [
            "# stallplane capture 1",
            f'0 start level=normal scope=command pid=7 title="train.py" {settings}',
            '0 thread tid=7 pid=7 event=exec name="python"',
        ]

    def add(self, record):
        self.lines.append(f"{self.now}ms {record}")

    def mark(self, kind):
        self.steps += kind == "step_begin"
        number = f"value={self.steps}" * (kind == "step_begin")
        self.add(f"mark tid=7 pid=7 source=api kind={kind} {number}")

    def run(self, ms, stack, lap=0):
        for i in range(ms):
            sample = f'stack tid=7 lap={0 if i else lap:d} python="{stack}"'
            self.lines.append(f"{(self.now + i) * 1000 + 500}us {sample}")
        self.now += ms
        self.add(f"cycle tid=7 running_ns={ms}ms")

    def wait(self, ms, kind, stack=FETCH):
        self.now += ms
        self.add(f"cycle tid=7 blocked_ns={ms}ms {WAITS[kind]}")
        self.add(f'stack tid=7 trigger=syscall duration_ns={ms}ms {WAITS[kind]} python="{stack}"')

    def save(self, directory):
        self.add("stop job_ended=1")
        path = directory / "run.txt"
        path.write_text("\n".join(self.lines) + "\n")
        return path


def screen_of(path, **options):
    text = run(SANITIZED, "report", path, **options).stdout
    assert len(text.splitlines()) <= 45
    return " ".join(text.split())


def total(loop, part):
    spans = [span for step in loop["steps"][1:] for span in (step, step["before"]) if span]
    return sum(span["parts_ns"].get(part, 0) for span in spans)


@pytest.fixture
def healthy(tmp_path):
    job = Job()
    job.run(300, "<module> (<lib>/torch/__init__.py:9);<module> (/job/train.py:1)")
    job.run(700, "tokenise (/job/data.py:70);" + MAIN.format(5))
    for _ in range(11):
        job.mark("step_begin")
        job.run(20, forward("Attention", 41))
        job.run(10, forward("Mlp", 55))
        job.run(60, BACKWARD)
        job.run(5, OPTIMIZER)
        job.wait(5, "sleep")
        job.mark("step_end")
    job.run(400, "export (/job/train.py:90);" + MAIN.format(30))
    return job.save(tmp_path)


def test_phases_tile_the_run_and_name_their_functions(healthy):
    report = report_of(healthy)
    phases = [(p["kind"], p["start_ns"] // MS, p["end_ns"] // MS) for p in report["phases"]]
    assert phases == [("startup", 0, 1000), ("loop", 1000, 2100), ("shutdown", 2100, 2500)]
    top = report["phases"][0]["top"][:2]
    assert [(each["function"], each["line"]) for each in top] == [
        ("tokenise", 70),
        ("imports", None),
    ]
    assert [each["ns"] for each in top] == pytest.approx([700 * MS, 300 * MS], abs=MS)
    assert report["loops"][0]["coverage"] == pytest.approx(1100 / 2500)


def test_compute_is_divided_by_activity_and_by_module(healthy):
    (loop,) = report_of(healthy)["loops"]
    activities = {
        name: loop["activities_ns"][name] for name in ("forward", "backward", "optimizer")
    }
    assert activities == {"forward": 300 * MS, "backward": 600 * MS, "optimizer": 50 * MS}
    top = [(each["function"], each["line"], each["ns"]) for each in loop["top"][:2]]
    assert top == [("Attention.forward", 41, 200 * MS), ("Mlp.forward", 55, 100 * MS)]


def test_an_ok_verdict_lists_the_remaining_time_and_has_no_findings_or_gpu_text(healthy):
    report, screen = report_of(healthy), screen_of(healthy)
    assert (report["verdict"], report["findings"]) == ("ok", [])
    assert "OK: 5% of the loop is lost. Without it the loop would be 1.05x faster." in screen
    assert "backward 60 ms, forward 30 ms, optimizer 5.0 ms" in screen and "sleep" in screen
    assert "Start-up: tokenise (data.py:70) 700 ms, imports 300 ms." in screen
    assert "GPU" not in screen


@pytest.mark.parametrize("seed", range(12))
def test_the_verdict_follows_the_total_wherever_the_marks_are(tmp_path, seed):
    """Each cause keeps its planted time, so none is lost in `unknown` or between the marks."""
    draw = random.Random(seed)
    planted = {cause: draw.randint(1, 12) for cause in ("storage", "network", "sleep", "lock")}
    between = {cause for cause in planted if draw.random() < 0.5}
    compute = draw.choice([30, 100, 200])
    job = Job()
    for _ in range(9):
        for cause in sorted(between):
            job.wait(planted[cause], cause)
        job.mark("step_begin")
        for cause in sorted(planted.keys() - between):
            job.wait(planted[cause], cause)
        job.run(compute, BACKWARD)
        job.mark("step_end")
    report = report_of(job.save(tmp_path))
    (loop,) = report["loops"]
    for part, ms in {**planted, "compute": compute, "unknown": 0}.items():
        assert total(loop, part) == 8 * ms * MS
    lost = sum(planted.values())
    assert report["verdict"] == ("slow" if 4 * lost >= compute else "ok")


def test_anomaly_detection_is_never_ok_though_little_of_it_shows(tmp_path):
    job = Job()
    for _ in range(5):
        job.mark("step_begin")
        job.run(6, "format_stack (<lib>/torch/fx/traceback.py:90);" + forward())
        job.run(94, BACKWARD)
        job.mark("step_end")
    screen = screen_of(job.save(tmp_path))
    assert "SLOW: 6% of the loop is lost. It could be at least 1.06x faster." in screen
    assert "detect_anomaly" in screen


def test_a_tenth_unexplained_is_never_ok(tmp_path):
    job = Job()
    for _ in range(5):
        job.mark("step_begin")
        job.run(89, BACKWARD)
        job.wait(11, "unknown")
        job.mark("step_end")
    assert report_of(job.save(tmp_path))["verdict"] == "unsure"


def looping_job(first, marks_input=False, settings=""):
    """Returns a job of thirty iterations. Only with `marks_input` are steps and fetches marked."""
    job = Job(settings)
    for _ in range(30):
        if marks_input:
            job.mark("step_begin")
            job.mark("input_begin")
            job.wait(1, "sleep")
            job.mark("input_end")
        job.run(10, f"{first} (/job/data.py:3);" + MAIN.format(19), lap=1)
        job.run(10, "Engine.advance (/job/engine.py:8);" + MAIN.format(20))
    if marks_input:
        job.mark("step_end")
    return job


def test_a_guess_from_a_name_says_so_and_never_overrules_a_mark(tmp_path):
    path = looping_job("load_batch").save(tmp_path)
    (finding,) = report_of(path)["findings"]
    assert (finding["cause"], finding["guessed"]) == ("input_cpu", True)
    assert finding["where"] | {"pids": None} == {
        "pids": None,
        "thread": "python",
        "resource": None,
        "function": "load_batch",
        "file": "/job/data.py",
        "line": 3,
    }
    assert "a guess from a function's name" in screen_of(path)
    assert report_of(looping_job("load_batch", marks_input=True).save(tmp_path))["verdict"] == "ok"


@pytest.mark.parametrize(
    "rules",
    [b"logging */data.py tell*\n", b"\xef\xbb\xbf# ours\r\n\r\nLogging\tdata.py   tell_boss \r\n"],
    ids=["clean", "windows"],
)
def test_users_add_rows_to_the_table_of_activities(tmp_path, rules):
    path = looping_job("tell_boss").save(tmp_path)
    assert report_of(path)["verdict"] == "ok"
    (tmp_path / "rules").write_bytes(rules)
    environment = {**os.environ, "STALLPLANE_ACTIVITIES": str(tmp_path / "rules")}
    report = json.loads(run(SANITIZED, "report", "--json", path, env=environment).stdout)
    assert [(each["cause"], each["guessed"]) for each in report["findings"]] == [("logging", False)]


def test_a_bad_row_is_named_with_its_line_and_the_choices(tmp_path):
    (tmp_path / "rules").write_text("input a.py\nloging b.py\n")
    environment = {**os.environ, "STALLPLANE_ACTIVITIES": str(tmp_path / "rules")}
    path = looping_job("work").save(tmp_path)
    error = run(SANITIZED, "report", path, env=environment, status=1).stderr
    assert all(word in error for word in ("rules", "2", "loging", "logging"))


@pytest.mark.parametrize("name", ["advance", "Engine.advance"])
def test_each_call_of_the_step_function_begins_a_step(tmp_path, name):
    job = looping_job("work", settings=f'step_function="{name}"')
    (loop,) = report_of(job.save(tmp_path))["loops"]
    assert [step["start_ns"] // MS for step in loop["steps"]] == list(range(10, 600, 20))


def test_a_step_function_that_never_ran_is_reported(tmp_path):
    path = looping_job("work", settings='step_function="Other.advance"').save(tmp_path)
    assert any("Other.advance" in warning for warning in report_of(path)["warnings"])


def test_loops_in_imports_and_in_set_up_are_not_the_steps(tmp_path):
    job = Job()
    for _ in range(100):
        stack = "register (<lib>/ops.py:3);<module> (<lib>/ops.py:9);<module> (/job/train.py:1)"
        job.run(10, stack, lap=2)
    for _ in range(40):
        job.run(10, "add_variable (/job/model.py:3);build (/job/model.py:9);" + MAIN.format(5), 2)
    for _ in range(12):
        job.run(20, forward(), lap=1)
        job.run(20, BACKWARD)
    assert [len(loop["steps"]) for loop in report_of(job.save(tmp_path))["loops"]] == [12]


def test_with_no_steps_the_busy_functions_are_listed(tmp_path):
    job = Job()
    job.run(750, "solve (/job/solver.py:4);" + MAIN.format(5))
    job.run(250, "plot (/job/plots.py:8);" + MAIN.format(6))
    path = job.save(tmp_path)
    assert report_of(path)["verdict"] is None
    assert "75% 750 ms solve (solver.py:4) 25% 250 ms plot (plots.py:8)" in screen_of(path)


def test_a_rollout_is_the_jobs_own_work_and_is_named(tmp_path):
    job, rollout = Job(), "collect (/job/ppo.py:30);" + MAIN.format(18)
    for step in range(41):
        job.mark("step_begin")
        if step % 10 == 1:
            job.run(60, f"{CALL};{rollout}")
            job.run(40, f"step (<lib>/gymnasium/core.py:327);{rollout}")
        job.run(10, BACKWARD)
        job.mark("step_end")
    screen = screen_of(job.save(tmp_path))
    assert (
        "OK: 0%" in screen and "rollouts take 50%: collect, called at main (train.py:18)" in screen
    )


def test_a_loop_that_only_drives_a_generator_has_a_step_for_each_iteration(tmp_path):
    job = Job()
    for _ in range(30):
        for function, line, lap in ("encode", 5, 1), ("solve", 6, 0):
            job.run(10, f"{function} (/a.py:1);*turns (/a.py:{line});{MAIN.format(9)}", lap)
    report = report_of(job.save(tmp_path))
    assert (len(report["loops"][0]["steps"]), report["verdict"]) == (30, "ok")


def test_a_short_set_up_loop_is_not_merged_with_the_loop_that_follows(tmp_path):
    job = Job()
    for turn in range(3):
        job.run(200, "prepare (/a.py:1);" + MAIN.format(5), lap=bool(turn))
    for turn in range(40):
        job.run(10, "crunch (/a.py:9);" + MAIN.format(8), lap=bool(turn))
    report = report_of(job.save(tmp_path))
    assert (len(report["loops"][0]["steps"]), report["verdict"]) == (40, "ok")


def test_an_import_inside_the_loop_is_no_cause(tmp_path):
    job, save = Job(), "save (<lib>/torch/serialization.py:99);" + MAIN.format(25)
    for step in range(20):
        job.mark("step_begin")
        job.run(20, BACKWARD)
        if step == 10:
            job.run(900, f"<module> (<lib>/zstd/__init__.py:3);{save}")
        job.mark("step_end")
    assert report_of(job.save(tmp_path))["verdict"] == "ok"


def test_a_loop_at_the_bottom_of_a_recursion_is_found(tmp_path):
    job, above = Job(), "walk (/a.py:2);" * 5 + MAIN.format(9)
    for _ in range(30):
        job.run(10, f"crunch (/a.py:9);walk (/a.py:4);{above}", lap=7)
    assert len(report_of(job.save(tmp_path))["loops"][0]["steps"]) == 30


def test_a_rarely_sampled_call_does_not_define_the_step_whatever_its_name(tmp_path):
    job = Job()
    for turn in range(60):
        job.run(10, "ask (/job/client.py:3);" + MAIN.format(19), lap=1)
        if turn % 20 == 10:
            job.run(1, "update (/job/bar.py:8);" + MAIN.format(20))
    assert len(report_of(job.save(tmp_path))["loops"][0]["steps"]) == 60


def hangs_of(report):
    return [
        (each["cause"], each["where"]["function"]) for each in report["findings"] if each["hang"]
    ]


@pytest.mark.parametrize(("polls", "hangs"), [(50, [("sleep", "await_shard")]), (5, [])])
def test_polling_for_the_length_of_many_steps_is_a_hang(tmp_path, polls, hangs):
    job = Job()
    for _ in range(10):
        job.mark("step_begin")
        job.run(20, BACKWARD)
    job.mark("step_begin")
    for _ in range(polls):
        job.wait(100, "sleep", "await_shard (/job/data.py:9);" + MAIN.format(19))
    path = job.save(tmp_path)
    path.write_text(path.read_text().replace("stop job_ended=1", "stop"))
    assert hangs_of(report_of(path)) == hangs


def test_a_slow_exit_of_the_interpreter_does_not_hide_the_loop(tmp_path):
    job = Job()
    for _ in range(30):
        job.run(10, MAIN.format(6), lap=1)
    for _ in range(100):
        job.now += 30
        job.add("cycle tid=7 runnable_ns=30ms")
        job.add('stack tid=7 trigger=syscall duration_ns=30ms syscall="sched_yield"')
    (loop,) = report_of(job.save(tmp_path))["loops"]
    assert len(loop["steps"]) == 30


@pytest.mark.parametrize(("laps_in_each_sample", "steps"), [(False, [60]), (True, [])])
def test_a_loop_that_waits_in_each_iteration_needs_few_samples(
    tmp_path, laps_in_each_sample, steps
):
    """Deep stacks are sampled seldom. If each sample is in a new iteration, some were missed."""
    job = Job()
    stack = "train_step (/job/train.py:2);" + MAIN.format(6)
    for turn in range(60):
        is_sampled = turn % 3 == 0
        job.now += 5
        job.add("cycle tid=7 running_ns=5ms")
        if is_sampled:
            job.add(f'stack tid=7 lap=1 python="{stack}"')
        job.now += 30
        job.add('cycle tid=7 blocked_ns=30ms syscall="clock_nanosleep"')
        lap = int(laps_in_each_sample or not is_sampled)
        job.add(f'stack tid=7 trigger=syscall duration_ns=30ms lap={lap} python="{stack}"')
    assert [len(loop["steps"]) for loop in report_of(job.save(tmp_path))["loops"]] == steps


@pytest.mark.parametrize(
    ("worker_signal", "trainer_signal", "verdict"),
    [(9, 0, "unsure"), (11, 0, "unsure"), (15, 0, "ok"), (0, 0, "ok"), (9, 9, "ok")],
)
def test_a_loop_that_a_workers_death_ended_is_not_ok(
    tmp_path, worker_signal, trainer_signal, verdict
):
    worker = 'thread tid=900 pid=900 born_ns=1ms name="pt_data_worker"'
    in_worker = "_worker_loop (<lib>/torch/utils/data/_utils/worker.py:1)"
    more = f"""
        1ms {worker} event=fork parent_tid={{tid}}
        20ms stack tid=900 python="load (/job/data.py:3);{in_worker}"
        {{end}} {worker} event=exit exit_signal={worker_signal}
        {{later}} thread tid={{tid}} pid={{tid}} event=exit exit_signal={trainer_signal}
    """
    more = "\n".join(line.strip() for line in more.strip().splitlines())
    capture = write_loop(tmp_path / "run.txt", [{"compute": 40}] * 20, more=more)
    assert report_of(capture)["verdict"] == verdict
    text = " ".join(run(SANITIZED, "report", capture).stdout.split())
    assert (f"(pid 900) was killed by signal {worker_signal}" in text) == (verdict == "unsure")
