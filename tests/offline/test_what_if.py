"""`what-if` and the advice that comes from it, on simulated jobs whose answers are known."""

import collections
import dataclasses
import json
import random

import jsonschema
import pytest

from harness import MS, ROOT, SANITIZED, report_of, run
from loader_captures import WORK, LoaderJob
from loop_captures import CAUSES, write_loop
from rank_captures import Job, Work

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "formats/what-if.schema.json").read_text())
)
# One worker takes 90 ms for a batch and the model 20, so the fifth worker is the last that helps.
STARVED = LoaderJob([{"sleep": 60, "input_cpu": 30}] * 300)
SAMPLED = 'level=normal no_probes_reason="not permitted" sample_period_ns=10ms'


def what_if(path, *options):
    answer = json.loads(run(SANITIZED, "what-if", path, *options, "--json").stdout)
    SCHEMA.validate(answer)
    if answer["speedup"]:
        assert answer["low"] <= answer["speedup"] <= answer["high"]
    return answer


def text(*command):
    return " ".join(run(SANITIZED, *command).stdout.split())


def width(answer):
    return answer["high"] / answer["low"]


@pytest.fixture
def write(tmp_path):
    def write(job, name="run", **changes):
        return dataclasses.replace(job, **changes).write(tmp_path / name)

    return write


def random_job(seed):
    draw = random.Random(seed)
    medians = {cause: draw.uniform(2, 60) for cause in draw.sample(list(WORK), draw.randint(1, 4))}
    spread = draw.choice([0, 0.3, 1])
    batches = [
        {cause: 1 + ms * draw.lognormvariate(0, spread) for cause, ms in medians.items()}
        for _ in range(80)
    ]
    return LoaderJob(batches, model_ms=draw.uniform(5, 50), workers=draw.randint(1, 5))


# Properties.


@pytest.mark.parametrize("seed", range(12))
def test_nothing_changed_gives_back_the_recording(write, seed):
    job = random_job(seed)
    answer = what_if(write(job))
    assert answer["recorded"]["workers"] == job.workers
    assert answer["mean_ns"] == pytest.approx(job.mean_ms() * MS, rel=0.001)
    assert abs(answer["replay_error"]) < 0.02
    assert answer["speedup"] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(12))
def test_a_prediction_is_what_the_changed_job_does(write, seed):
    job, draw = random_job(seed), random.Random(-seed)
    gone, workers, factor = draw.choice(list(WORK)), draw.randint(1, 6), draw.choice([0.5, 1, 10])
    batches = [{key: ms for key, ms in batch.items() if key != gone} for batch in job.batches]
    changed = LoaderJob(batches, job.model_ms / factor, workers)
    answer = what_if(write(job), "--without", gone, "--workers", workers, "--model-speed", factor)
    truth = job.mean_ms() / changed.mean_ms()
    assert answer["speedup"] == pytest.approx(truth, rel=0.1)
    assert answer["low"] <= truth <= answer["high"]


@pytest.mark.parametrize("seed", range(6))
def test_no_cause_removed_makes_it_slower_and_no_cure_beats_its_bound(tmp_path, seed):
    draw = random.Random(seed)
    # Times do not add up under a quota, which has a test of its own.
    causes = draw.sample([cause for cause in CAUSES if cause != "cpu_quota"], 3)
    costs = {cause: draw.uniform(8, 40) for cause in causes}
    path = write_loop(tmp_path / "run", [{**costs, "compute": 20}] * 30)
    whole = 20 + sum(costs.values())
    bounds = {finding["cause"]: finding["best_speedup"] for finding in report_of(path)["findings"]}
    assert set(bounds) == set(costs)
    for cause, ms in costs.items():
        assert 1 < what_if(path, "--without", cause)["speedup"] <= bounds[cause]
        assert whole / (whole - ms) <= bounds[cause]
    assert what_if(path, "--without", "compile")["speedup"] == pytest.approx(1)


# Answers.


@pytest.mark.parametrize(
    ("options", "step_ms", "limit"),
    [
        ("--workers 2", 45, "sleep"),
        ("--workers 8", 20, "compute"),
        ("--workers 0", 110, "sleep"),
        ("--without sleep", 30, "input_cpu"),
        ("--without sleep,input_cpu", 20, "compute"),
        ("--without network", 90, "sleep"),
        ("--model-speed 10", 90, "sleep"),
        ("--model-speed 10 --workers 9", 10, "sleep"),
        ("--workers 8 --cpus 1", 50, "input_cpu"),
        ("--workers 8 --cpus 0.5", 100, "cpu_quota"),
    ],
)
def test_the_slowest_stage_sets_the_pace(write, options, step_ms, limit):
    answer = what_if(write(STARVED), *options.split())
    assert answer["predicted_ns"] == pytest.approx(step_ms * MS, rel=0.06)
    assert answer["limit"] == limit


def test_one_slow_batch_holds_up_those_behind_it(write):
    """Every fourth batch takes 200 ms. Four workers that take turns give them all to one."""
    job = LoaderJob([{"sleep": 200}, *[{"sleep": 10}] * 3] * 50, model_ms=5)
    assert what_if(write(job), "--workers", 4)["predicted_ns"] == pytest.approx(50 * MS, rel=0.05)


def test_the_text_names_the_gain_the_limit_and_what_is_assumed(write):
    job = LoaderJob([{"network": 80}] * 300, cpus=8)
    answer = text("what-if", write(job), "--workers", 2)
    assert "299 steps of 80 ms, with 1 worker and 8 CPUs." in answer
    assert "With 2 workers: 40 ms a step, 2.0x faster (" in answer
    assert "What sets the pace is network" in answer and "Assumes: The server" in answer


def test_what_the_recording_cannot_show_widens_the_interval(write):
    certain = what_if(write(LoaderJob([{"sleep": 80}] * 100)), "--workers", 3)
    for path in (
        write(LoaderJob([{"network": 80}] * 100), "network"),
        write(LoaderJob([{"storage": 80}] * 100), "storage"),
        write(LoaderJob([{"sleep": 80}] * 100, settings=SAMPLED), "sampled"),
    ):
        answer = what_if(path, "--workers", 3)
        assert width(answer) > 1.05 * width(certain)
        assert len(answer["assumptions"]) == 1 and not certain["assumptions"]


def test_curing_the_straggler_leaves_the_next_slowest_rank(tmp_path):
    """Rank 2 loads for 60 ms, and rank 1 for 10. Each computes for 20, and exchanges for 2."""
    loader = {1: 10, 2: 60}
    job = Job(lambda rank, _: Work({"loader": loader.get(rank, 0), "compute": 20}), ranks=4)
    job.write(tmp_path)
    answer = what_if(tmp_path, "--without", "straggler")
    assert answer["speedup"] == pytest.approx(82 / 32, rel=0.03)
    assert answer["recorded"]["rank"] == 1
    assert what_if(tmp_path, "--without", "network")["speedup"] == pytest.approx(82 / 22, rel=0.03)
    finding = report_of(tmp_path)["findings"][0]
    assert finding["remedies"][0]["speedup"] == pytest.approx(82 / 32, rel=0.03)


def test_ranks_may_count_steps_differently(tmp_path):
    """Only rank 0 fetches, for 20 ms of each 42. Rank 1's steps are its optimiser's."""
    job = Job(lambda rank, _: Work({"loader": 0 if rank else 20, "compute": 20}), steps=80)
    (path,) = dataclasses.replace(job, on_gpu=True, is_attached=True, per_host=2).write(tmp_path)
    lines, passes = [], collections.Counter()
    for line in path.read_text().splitlines():
        mark, _, kind = line.partition(" kind=")
        if not ("tid=20" in mark and ("DataLoader" in kind or kind == "pop")):
            lines.append(line)
        if kind == "backward":
            time, mark = mark.split(" ", 1)
            passes[mark] += 1
            if passes[mark] % 4 == 0:
                lines.append(f'{time} {mark} kind=push name="Optimizer.step#SGD.step"')
                lines.append(f"{int(time) + 1000} {mark} kind=pop")
    path.write_text("\n".join([*lines, ""]))
    assert "straggler" in [finding["cause"] for finding in report_of(path)["findings"]]
    assert what_if(path, "--without", "network")["speedup"] == pytest.approx(42 / 22, rel=0.05)


# Advice.


def test_the_report_advises_the_fewest_workers_that_get_the_gain(write):
    path = write(STARVED)
    first, second = report_of(path)["findings"]
    assert (first["cause"], second["cause"]) == ("sleep", "input_cpu")
    workers, cure = first["remedies"]
    assert workers["change"] == "num_workers=5"
    assert workers["speedup"] == pytest.approx(90 / 20, rel=0.03)
    assert cure["speedup"] == pytest.approx(90 / 30, rel=0.03)
    assert first["best_speedup"] >= workers["high"]
    assert "Try: num_workers=5: 4.5x faster (" in text("report", path)


def test_the_report_advises_cpus_where_workers_alone_would_not_do(write):
    """Five workers and the model need 5.5 CPUs. The two that it has allow steps of 55 ms."""
    path = write(LoaderJob([{"input_cpu": 90}] * 300, cpus=2))
    remedies = {each["change"]: each for each in report_of(path)["findings"][0]["remedies"]}
    assert remedies["num_workers=5 and 4 more CPUs"]["speedup"] == pytest.approx(4.5, rel=0.05)


def test_a_remedy_that_would_gain_nothing_is_left_out(tmp_path):
    """With a fifth of a CPU, 20 ms of compute take 100 ms, whether or not the loop sleeps."""
    path = write_loop(tmp_path / "run", [{"compute": 20, "sleep": 20, "cpu_quota": 60}] * 100)
    quota, sleep = report_of(path)["findings"]
    assert quota["remedies"][0]["speedup"] == pytest.approx(100 / 40, rel=0.03)
    assert sleep["remedies"] == [] and "gain nothing: cpu_quota sets the pace" in sleep["advice"]


def test_diff_shows_the_prediction_beside_what_happened(write):
    runs = write(STARVED, "before"), write(STARVED, "after", workers=3)
    prediction = json.loads(run(SANITIZED, "diff", *runs, "--json").stdout)["prediction"]
    assert (prediction["workers"], prediction["cpus"]) == (3, None)
    assert prediction["speedup"] == pytest.approx(3, rel=0.02)
    assert prediction["measured"] == pytest.approx(3, rel=0.02)
    assert "AFTER has 3 workers. Predicted from BEFORE: 3.0x faster" in text("diff", *runs)
    assert (
        json.loads(run(SANITIZED, "diff", runs[0], runs[0], "--json").stdout)["prediction"] is None
    )


# Refusals.


def assert_cannot_predict(path, reason, *options):
    answer = what_if(path, *options)
    assert [answer[key] for key in ("predicted_ns", "speedup", "low", "high")] == [None] * 4
    assert reason in answer["reason"] and answer["mean_ns"] > 0
    assert f"Cannot predict: {answer['reason']}" in text("what-if", path, *options)


def test_it_cannot_predict_from_the_light_level(write):
    assert_cannot_predict(write(STARVED, settings="level=light"), "--level normal", "--workers", 2)


def test_it_cannot_predict_from_a_few_steps(write):
    assert_cannot_predict(write(STARVED, batches=STARVED.batches[:3]), "record more")


def test_it_cannot_predict_if_the_unchanged_replay_misses(write):
    """The capture says that one CPU did the work of five."""
    job = LoaderJob([{"input_cpu": 80}] * 50, workers=4, cpus=1)
    assert_cannot_predict(write(job), "with nothing changed", "--workers", 2)


def test_it_cannot_add_workers_to_a_loop_with_no_loader(tmp_path):
    path = write_loop(tmp_path / "run", [{"compute": 20}] * 20)
    assert_cannot_predict(path, "where the loop gets its batches", "--workers", 2)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--without=netwrk", "'netwrk' is not a cause (the causes are "),
        ("--without=network,", "'' is not a cause"),
        ("--without=compute", "use --model-speed"),
        ("--workers=-1", "--workers takes a whole number"),
        ("--workers=2.5", "--workers takes a whole number"),
        ("--workers=100000", "--workers takes a whole number"),
        ("--cpus=0", "--cpus takes a number"),
        ("--cpus=nan", "--cpus takes a number"),
        ("--model-speed=0", "--model-speed takes a factor"),
        ("--model-speed=fast", "--model-speed takes a factor"),
    ],
)
def test_a_senseless_question_is_refused(option, message):
    assert message in run(SANITIZED, "what-if", "nowhere", option, status=2).stderr


def test_a_run_with_no_steps_is_an_error(tmp_path):
    path = write_loop(tmp_path / "run", [])
    assert "has no steps to replay" in run(SANITIZED, "what-if", path, status=1).stderr
