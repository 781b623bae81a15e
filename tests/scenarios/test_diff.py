"""`diff`, on simulated loops. `exam.py --diff` does the same with real ones."""

import json

import jsonschema
import pytest

from harness import MS, ROOT, SANITIZED, STALLPLANE, run
from loop_captures import BLOCKED, CAUSES, IN_LIBRARY, LIBRARY_CAUSES, RUNNING, write_loop
from rank_captures import Job, Work

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "formats/diff.schema.json").read_text())
)
HEALTHY = [{"compute": 20}] * 41
HANG = (
    "{end} mark tid={tid} pid={tid} source=api kind=step_begin value=99\n"
    '{later} cycle tid={tid} blocked_ns=4s flags=7 syscall="read" resource="/nfs/a.tar"\n'
    '{later} stack tid={tid} trigger=asleep duration_ns=4s flags=8 syscall="read" '
    'resource="/nfs/a.tar" python="read_shard (/job/data.py:9)"'
)


def diff(before, after, *options, status=0):
    """Returns the JSON, with the text output added as one line under "text"."""
    command = ["diff", before, after, *options]
    found = json.loads(run(SANITIZED, *command, "--json", status=status).stdout)
    SCHEMA.validate(found)
    text = run(SANITIZED, *command, status=status).stdout
    assert text.startswith(found["verdict"].upper() + ": ")
    assert all(len(line) <= 80 and line.isascii() for line in text.splitlines()), text
    return {**found, "text": " ".join(text.split())}


@pytest.fixture
def pair(tmp_path, monkeypatch):
    def write(before, after, jitter=0.0, **of_after):
        monkeypatch.chdir(tmp_path)
        write_loop(tmp_path / "before", before, 1, jitter)
        write_loop(tmp_path / "after", after, 2, jitter, **of_after)
        return "before", "after"

    return write


def ms(estimate):
    return estimate["value"] / MS


def test_the_text_output_is_exactly_as_expected(pair):
    runs = pair([{"input_cpu": 5, "compute": 20}] * 21, [{"network": 30, "compute": 20}] * 21)
    assert run(SANITIZED, "diff", *runs, "--fail-over=20%", status=3).stdout == (
        "SLOWER: a step went from 25 ms to 50 ms: +100% (+100% to +100%).\n"
        "The largest part of that is network: 30 ms a step more.\n"
        "FAIL: the slowdown is over the limit of 20%, and beyond the noise.\n"
        "\n"
        "ms a step                  before            after   change  95% interval\n"
        "step                 25.0 +-  0.0     50.0 +-  0.0    +25.0  +25.0 to +25.0 *\n"
        "  network             0.0 +-  0.0     30.0 +-  0.0    +30.0  +30.0 to +30.0 *\n"
        "  input_cpu           5.0 +-  0.0      0.0 +-  0.0     -5.0  -5.0 to -5.0 *\n"
        "  compute            20.0 +-  0.0     20.0 +-  0.0      0.0  0.0 to 0.0\n"
        "\n"
        "Functions that changed, in ms a step:\n"
        "    +30.0  fetch_object (data.py)\n"
        "     -5.0  augment (data.py)\n"
        "\n"
        "Resources that changed, in ms a step:\n"
        "    +30.0  127.0.0.1:40002\n"
        "\n"
        "Before: before: 20 steps (step calls) after the first, median 25 ms\n"
        "        SLOW, with 20% of the loop lost; start-up 10 ms\n"
        "After:  after: 20 steps (step calls) after the first, median 50 ms\n"
        "        SLOW, with 60% of the loop lost; start-up 10 ms\n"
    )


@pytest.mark.parametrize("cause", CAUSES + LIBRARY_CAUSES)
def test_a_cause_that_hits_every_fourth_step_is_caught_and_named(pair, cause):
    # Evaluation needs a training loop.
    work = {"backward" if cause == "evaluation" else "compute": 20}
    slow = [{cause: 60 * (step % 4 == 3), **work} for step in range(41)]
    found = diff(*pair([work] * 41, slow, jitter=0.15), "--fail-over=20", status=3)
    assert (found["verdict"], found["cause"]) == ("slower", cause)
    assert found["fail_over"] == {"percent": 20, "exceeded": True}
    assert f"that is {cause}" in found["text"]
    change = found["parts"][cause]["change_ns"]
    assert change["low"] < 15 * MS < change["high"] and not found["parts"]["compute"]["changed"]
    if function := {**BLOCKED, **RUNNING, **IN_LIBRARY}.get(cause):
        assert [f["name"] for f in found["functions"]] == [f"{function[1]} (data.py)"]


def test_twenty_pairs_of_identical_noisy_runs_pass(tmp_path):
    steps = [
        {"network": 40 * (step % 4 == 0), "compute": 20, "checkpoint": 300 * (step % 25 == 12)}
        for step in range(50)
    ]
    for seed in range(0, 40, 2):
        runs = [write_loop(tmp_path / str(n), steps, n, jitter=0.3) for n in (seed, seed + 1)]
        assert "PASS: " in run(STALLPLANE, "diff", *runs, "--fail-over=20").stdout


def test_the_gate_fails_only_past_both_the_limit_and_the_noise(pair):
    runs = pair(HEALTHY, [{"compute": 23}] * 41)
    assert diff(*runs, "--fail-over=15.1")["verdict"] == "slower"
    assert diff(*runs, "--fail-over=14.9", status=3)["growth"]["value"] == pytest.approx(0.15)
    assert diff(*runs)["fail_over"] is None
    faster = diff(*reversed(runs), "--fail-over=0")
    assert (faster["verdict"], faster["cause"]) == ("faster", "compute")
    one_stall = diff(
        *pair(HEALTHY, [*HEALTHY[:30], {"sleep": 420}, *HEALTHY[:10]]), "--fail-over=20"
    )
    assert one_stall["growth"]["value"] == pytest.approx(0.5)
    assert (one_stall["verdict"], one_stall["cause"]) == ("same", None)
    assert "not shown to be over the limit" in one_stall["text"]


def test_one_stall_that_triples_the_run_is_no_noise(pair):
    runs = pair(HEALTHY, [*HEALTHY[:30], {"sleep": 1700}, *HEALTHY[:10]])
    found = diff(*runs, "--fail-over=20", status=3)
    assert found["cause"] == "sleep" and found["growth"]["low"] < 0
    assert "too large to dismiss" in found["text"] and diff(*reversed(runs))["verdict"] == "faster"


def test_a_stall_in_both_runs_does_not_hide_a_slowdown(pair):
    def steps(compute):
        return [{"compute": compute, "checkpoint": 400 * (step == 10)} for step in range(41)]

    assert diff(*pair(steps(20), steps(35), 0.05), "--fail-over=20", status=3)["cause"] == "compute"


def test_names_match_though_ports_directories_numbers_and_lines_differ(pair):
    step = {"network": 10, "storage": 10, "lock": 10, "cpu_quota": 10, "compute": 20}
    same = diff(*pair([step] * 21, [step] * 21))
    assert (same["verdict"], same["functions"], same["resources"]) == ("same", [], [])
    found = diff(*pair([step] * 21, [{**step, "network": 25, "storage": 4}] * 21))
    peer, files = found["resources"]
    assert (peer["before_name"], peer["after_name"]) == ("127.0.0.1:40001", "127.0.0.1:40002")
    assert (peer["name"], ms(peer["before_ns"]), ms(peer["after_ns"])) == ("127.0.0.1:*", 10, 25)
    assert (files["name"], ms(files["change_ns"])) == ("shard-*.tar", -6)
    assert "-6.0 /tmp/job-x1/shard-2.tar and others like it" in found["text"]


def test_warm_up_is_left_out(pair):
    assert diff(*pair(HEALTHY, [{"compute": 900}, *HEALTHY[1:]]))["growth"]["value"] == 0
    runs = pair(HEALTHY, [*[{"compute": 900}] * 3, *HEALTHY[3:]])
    assert diff(*runs)["growth"]["value"] == pytest.approx(0)
    assert "(step calls) after the warm-up" in diff(*runs)["text"]
    runs = pair(HEALTHY, [*[{"compute": 900}] * 8, *HEALTHY[8:]])
    assert diff(*runs)["growth"]["value"] > 2
    picked = diff(*runs, "--steps=9:")
    assert picked["growth"]["value"] == pytest.approx(0)
    assert picked["after"]["loop"]["steps"] == 33


def test_all_the_time_between_steps_counts(pair):
    saving = [{"compute": 20, "then checkpoint": 50 * (step % 5 == 1)} for step in range(41)]
    found = diff(*pair(HEALTHY, saving), "--fail-over=20", status=3)
    assert (found["cause"], ms(found["step"]["after_ns"])) == ("checkpoint", 30)
    assert (found["after"]["loop"]["mean_ns"], found["warnings"]) == (20 * MS, [])
    for work, cause in ("sleep", "sleep"), ("summarise()", "between_steps"):
        runs = pair(HEALTHY, [{"compute": 20, f"then {work}": 30}] * 41)
        found = diff(*runs, "--fail-over=149", status=3)
        assert (found["cause"], found["warnings"]) == (cause, [])
        assert ms(found["between_steps"]["change_ns"]) == 30 and found["between_steps"]["changed"]
        assert "between steps 0.0 +- 0.0 30.0 +- 0.0 +30.0" in found["text"]


def test_compute_is_compared_by_activity(pair):
    step = {"forward": 20, "backward": 40, "optimizer": 10}
    found = diff(*pair([step] * 21, [{**step, "backward": 70}] * 21))
    changes = {key: (ms(c["change_ns"]), c["changed"]) for key, c in found["activities"].items()}
    assert changes == {"forward": (0, False), "backward": (30, True), "optimizer": (0, False)}
    assert found["cause"] == "compute" and "backward 40.0 +- 0.0 70.0 +- 0.0 +30.0" in found["text"]
    assert (found["before"]["verdict"], found["after"]["verdict"]) == ("ok", "ok")
    unseen = diff(*pair([step] * 21, [{"compute": 70}] * 21))["activities"]["forward"]
    assert ms(unseen["before_ns"]) == 20 and unseen["after_ns"] is None and not unseen["changed"]


def test_each_run_has_its_own_verdict(pair):
    found = diff(*pair(HEALTHY, [{"logging": 5, "network": 15, "compute": 20}] * 41))
    assert [
        (found[side]["verdict"], found[side]["loop"]["lost_share"]) for side in ("before", "after")
    ] == [("ok", 0), ("slow", 0.5)]
    assert "OK, with 0% of the loop lost" in found["text"]
    assert "SLOW, with 50% of the loop lost" in found["text"]


def test_start_up_is_compared_but_is_no_part_of_the_gate(tmp_path):
    def runs(*tokenising_ms):
        return [
            write_loop(tmp_path / str(n), HEALTHY, n, startup={"import": 990, "tokenise()": time})
            for n, time in enumerate(tokenising_ms, 1)
        ]

    found = diff(*runs(1000, 4000), "--fail-over=1")
    assert found["verdict"] == "same" and found["after"]["phases"][0]["kind"] == "startup"
    assert found["startup"] == {
        "before_ns": 2000 * MS,
        "after_ns": 5000 * MS,
        "changed": True,
        "function": "tokenise (data.py:12)",
        "function_change_ns": pytest.approx(3000 * MS, rel=0.02),
    }
    assert "from 2.0 s to 5.0 s: 3.0 s more in tokenise (data.py:12)." in found["text"]
    assert "3.0 s less in tokenise (data.py:11)" in diff(*runs(4000, 1000))["text"]
    alike = diff(*runs(1000, 1200))
    assert not alike["startup"]["changed"] and "Start-up went" not in alike["text"]


def test_a_category_that_one_run_did_not_measure_is_not_zero(pair):
    steps = [{"network": 10, "compute": 20}] * 21
    found = diff(*pair(steps, steps, sees_threads=False))
    assert found["verdict"] == "same" and found["functions"] is found["resources"] is None
    for part in found["parts"]["network"], found["parts"]["compute"]:
        assert part["before_ns"] and part["after_ns"] is part["change_ns"] is None
    assert not any(part["changed"] for part in found["parts"].values())
    assert "network 10.0 +- 0.0 not measured" in found["text"]
    assert "One run saw threads or a GPU that the other did not" in found["text"]


def test_one_step_has_no_interval_and_cannot_pass_a_gate(pair):
    runs = pair(HEALTHY, [{"compute": 90}] * 2)
    found = diff(*runs)
    assert found["verdict"] == "unsure" and found["growth"] == {
        "value": 3.5,
        "low": None,
        "high": None,
    }
    assert diff(*runs, "--fail-over=20", status=1)["fail_over"]["exceeded"] is None
    assert diff(*pair(HEALTHY, [{"compute": 90}] * 3), "--fail-over=20", status=3)


def test_no_steps_is_an_error(pair):
    runs = pair(HEALTHY, [])
    for order in runs, reversed(runs):
        assert "after has no steps to compare" in run(SANITIZED, "diff", *order, status=1).stderr
    assert "before: " in run(SANITIZED, "diff", *runs, "--steps=90:", status=1).stderr
    assert "missing" in run(SANITIZED, "diff", "before", "missing", status=1).stderr


@pytest.mark.parametrize("steps", [HEALTHY, []], ids=["after steps", "in the first step"])
def test_a_hang_in_after_fails_the_gate(pair, steps):
    runs = pair(HEALTHY, steps, more=HANG, stop="stop")
    found = diff(*runs, "--fail-over=1000", status=3)
    assert found["verdict"] == "hang" and "waits for storage" in found["after"]["hang"]
    assert (found["step"]["after_ns"] is None) == (not steps) and diff(*runs)["verdict"] == "hang"
    if steps:
        assert "BEFORE has a hang" in diff(*reversed(runs), "--fail-over=1")["text"]


def test_an_incomplete_capture_is_compared_with_a_warning(pair):
    found = diff(*pair(HEALTHY, HEALTHY[:20], stop=None))
    assert (found["verdict"], found["after"]["complete"]) == ("same", False)
    assert found["before"]["complete"] and "AFTER is incomplete" in found["warnings"][0]


def test_an_incomplete_capture_can_fail_a_gate_but_never_pass_one(pair):
    runs = pair(HEALTHY, HEALTHY[:20], stop=None)
    for order in runs, reversed(runs):
        found = diff(*order, "--fail-over=20", status=1)
        assert found["fail_over"]["exceeded"] is None
        assert "both runs to be complete" in found["text"] and "PASS" not in found["text"]
    assert diff(*pair(HEALTHY, [{"compute": 90}] * 20, stop=None), "--fail-over=20", status=3)


def test_steps_from_different_sources_are_a_warning():
    scenarios = ROOT / "tests/scenarios"
    found = diff(scenarios / "causes/checkpoint.txt", scenarios / "causes/evaluation.txt")
    assert found["after"]["loop"]["source"] == "pytorch"
    assert "found in different ways (step calls, then PyTorch DataLoader)" in found["text"]
    assert "AFTER has 1 more loop" in found["text"]


@pytest.mark.parametrize("per_host", [1, 4])
def test_in_a_distributed_job_the_straggler_is_compared(tmp_path, per_host):
    def slow(rank, step):
        return Work({"loader": 60 * (rank == 2), "compute": 20})

    runs = tmp_path / "before", tmp_path / "after"
    Job(ranks=4, per_host=per_host).write(runs[0] / "plugins/profile/1")
    Job(slow, ranks=4, per_host=per_host).write(runs[1] / "plugins/profile/1")
    for found in diff(*runs), diff(*reversed(runs)):
        assert (found["cause"], found["warnings"]) == ("network", [])
        assert found["before"]["loop"]["rank"] == found["after"]["loop"]["rank"] == 2
        assert abs(ms(found["step"]["change_ns"])) == 60


@pytest.mark.parametrize(
    "arguments",
    [[], ["a"], ["a", "b", "c"]]
    + [["a", "b", f"--fail-over={bad}"] for bad in ("", "-5", "nan", "1e3", ".", "5x", "1.2.3")],
)
def test_wrong_usage_exits_with_status_2(arguments):
    assert "stallplane diff" in run(STALLPLANE, "diff", *arguments, status=2).stderr
