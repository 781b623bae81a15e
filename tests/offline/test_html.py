"""The HTML report in a real browser. Any console message or network request fails a test."""

import os
import random
import re

import pytest

from browser import (
    assert_verdict_is_the_texts,
    drawn_text,
    load,
    new_page,
    open_page,
    step_times_ns,
    text_of,
    wait_for_drawing,
)
from harness import MS, ROOT, SANITIZED, STALLPLANE, length, report_of, run
from loader_captures import LoaderJob
from loop_captures import write_loop
from rank_captures import Job, Work

SCENARIOS = ROOT / "tests/scenarios"
NETWORK = SCENARIOS / "causes/network.txt"
TRACES = ROOT.parent / "shared/gpu-traces"
HEADER = "# stallplane capture 1"
BIGGEST_BYTES = 5_000_000


@pytest.fixture(scope="module")
def page():
    with new_page() as page:
        yield page


@pytest.fixture
def show(page, tmp_path):
    def show(*arguments, binary=SANITIZED):
        done = run(binary, "report", *arguments, "--html", tmp_path / "report.html")
        assert not done.stdout and not done.stderr
        load(page, tmp_path / "report.html")
        return page

    return show


def write_steps(path, count, slow=(), seed=1):
    """Each step reads a peer, a file and a lock for random times, which do not compress."""
    rng, now = random.Random(seed), MS
    lines = [HEADER, '0 start level=normal title="long.py"', '0 thread tid=7 pid=7 name="python"']
    for number in range(1, count + 1):
        lines.append(f"{now} mark tid=7 pid=7 source=api kind=step_begin value={number}")
        for call, on in ("recvfrom", "10.0.0.7:443"), ("read", f"/data/{number}"), ("flock", "/l"):
            ran, waited = rng.randrange(MS, 2 * MS), rng.randrange(MS, 2 * MS)
            waited += (call == "recvfrom") * (100 * MS if number in slow else 5 * MS)
            now += ran + waited
            times = f"running_ns={ran} blocked_ns={waited}"
            lines.append(f'{now} cycle tid=7 {times} syscall="{call}" resource="{on}"')
    lines.append(f"{now} mark tid=7 pid=7 source=api kind=step_end")
    path.write_text("\n".join([*lines, f"{now} stop job_ended=1"]))
    return path


def times_in_json(path):
    return {step["number"]: length(step) for step in report_of(path)["loops"][0]["steps"]}


def press(page, selector, *keys):
    page.focus(selector)
    for key in keys:
        page.keyboard.press(key)
        wait_for_drawing(page)


@pytest.mark.parametrize(
    "kind", [pytest.param("causes", marks=pytest.mark.thorough), "hangs", "system"]
)
def test_the_first_screen_says_what_the_text_does(show, kind):
    for scenario in sorted((SCENARIOS / kind).glob("*.txt")):
        assert_verdict_is_the_texts(show(scenario), scenario)


def test_a_step_shows_its_critical_path_its_threads_and_its_stacks(show):
    page = show(NETWORK)
    assert "network 56 ms" in text_of(page, "#timeline")
    assert "Getting the batch took 70 ms" in text_of(page, "#timeline")
    assert {"Critical path", "network: fetch_object (data.py:22)", "pt_data_worker 8"} <= set(
        drawn_text(page, "#timeline")
    )
    press(page, "#timeline canvas", "ArrowRight", "ArrowRight")
    details = text_of(page, "#timeline .details")
    assert all(word in details for word in ("56 ms", "10.0.0.7:443", "readinto (socket.py:706)"))
    press(page, "#timeline canvas", "ArrowDown")
    assert text_of(page, "#timeline .details").startswith("blocked in poll")

    assert page.locator("#flames h3").all_text_contents() == [
        "Waiting: 56 ms a step, 56% of step time",
        "Running: 44 ms a step, 44% of step time",
    ]
    assert drawn_text(page, "#flames")[:4] == ["network", "__getitem__", "fetch_object", "readinto"]
    page.locator("#flames canvas").last.click(position={"x": 1100, "y": 48})
    wait_for_drawing(page)
    assert "decode time 14 ms a step" in text_of(page, "#flames")
    assert "compute" not in drawn_text(page, "#flames")
    assert "10.0.0.7:443 network 56 ms 56 ms 56%" in text_of(page, "#resources")


def test_the_page_plots_step_time_against_workers(show, tmp_path):
    """A batch takes 90 ms and the model 20, so eight workers leave the model to set the pace."""
    page = show(LoaderJob([{"sleep": 90}] * 300, workers=2).write(tmp_path / "run"))
    assert {"recorded", "advised", "workers"} <= set(drawn_text(page, "#workers"))
    assert "Recorded: 45 ms with 2 workers. With 5: 20 ms, 2.2x faster" in text_of(page, "#workers")
    graph = page.locator("#workers canvas")
    graph.hover(position={"x": graph.bounding_box()["width"] - 24, "y": 100})
    assert "10 workers a step 20 ms" in text_of(page, "#tooltip")
    assert not show(NETWORK).locator("#workers").count(), "one step is too few to replay"


def test_the_page_shows_the_phases_the_compute_and_the_time_between_steps(show, tmp_path):
    """Start-up takes 3 s, the loop 2.96 s, and what follows the last step 4.04 s."""
    step = {"forward": 20, "backward": 30, "optimizer": 10, "then logging": 40}
    capture = write_loop(tmp_path / "in", [step] * 30, startup={"import": 990, "tokenise()": 2000})
    page = show(capture)
    assert_verdict_is_the_texts(page, capture)
    assert page.locator(".part > b").all_text_contents() == ["logging", "compute"]
    assert text_of(page, "#run .legend") == (
        "Start-up 3.0 s, 30% Loops 3.0 s, 30% After the last step 4.0 s, 40%"
    )
    assert "cover 30% of the run. Of the loop, 40% lies between steps." in text_of(page, "#run")
    assert re.match(r"tokenise \(data.py:11\) 2.0 s 67% imports", text_of(page, "#run tbody"))
    assert text_of(page, "#compute .legend") == (
        "backward 30 ms, 50% forward 20 ms, 33% optimizer 10 ms, 17%"
    )
    assert text_of(page, "#compute tbody") == "run_model (data.py:11) 20 ms 33%"
    (remedy, *_) = report_of(capture)["findings"][0]["remedies"]
    cause = text_of(page, "#causes tbody tr")
    assert cause.startswith(f"logging 40 ms 40% plot (data.py:11) {remedy['change']}")
    assert remedy["change"] in text_of(page, ".advice li") and not page.locator(".guess").count()

    assert step_times_ns(page) == dict.fromkeys(range(1, 31), 60 * MS)
    wait_for_drawing(page)
    assert text_of(page, "#timeline h2") == "Step 30: 60 ms, and the 40 ms before it"
    assert text_of(page, "#timeline .legend") == "compute 60 ms logging 40 ms"
    assert "logging: plot (data.py:11)" in drawn_text(page, "#timeline")


def test_a_guess_is_marked(show, tmp_path):
    """Nothing marks this loop's steps, or its input."""
    load = "load_batch (/job/data.py:11);main (/job/train.py:19)"
    learn = "backward (<lib>/torch/_tensor.py:1);main (/job/train.py:20)"
    lines = [HEADER, '0 start level=normal scope=command pid=7 title="train.py"']
    lines.append('0 thread tid=7 pid=7 event=exec name="python"')
    for ms in range(0, 6000, 5):
        stack = load if ms % 100 < 60 else learn
        lines.append(f'{ms + 1}ms stack tid=7 lap={int(ms % 100 == 0)} python="{stack}"')
        lines.append(f"{ms + 5}ms cycle tid=7 running_ns=5ms")
    capture = tmp_path / "in"
    capture.write_text("\n".join([*lines, "6s stop job_ended=1"]))
    page = show(capture)
    assert page.locator(".guess").count() == 1
    assert "load_batch (data.py:11) guessed from a function's name" in text_of(page, "#causes")


def test_the_mouse_and_the_keys_choose_steps(show, tmp_path):
    capture = write_steps(tmp_path / "steps.txt", 20, slow=[13])
    page = show(capture)
    assert step_times_ns(page) == times_in_json(capture)

    def chosen():
        return int(re.match(r"Step (\d+):", text_of(page, "#timeline h2"))[1])

    graph = page.locator("#steps canvas")
    width = graph.bounding_box()["width"]
    graph.click(position={"x": width / 2, "y": 150})
    assert chosen() == 10
    graph.hover(position={"x": width - 20, "y": 150})
    assert text_of(page, "#tooltip").startswith("Step 20: ")
    press(page, "#steps canvas", "ArrowLeft", "+", "+")
    assert chosen() == 9 and "20" not in drawn_text(page, "#steps")
    press(page, "#steps canvas", "0", "Shift+Tab", "Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter")
    assert chosen() == 13 and "20" in drawn_text(page, "#steps")
    for typed, is_invalid in ("4", "false"), ("99", "true"), ("x", "true"):
        page.fill("#step-number", typed)
        press(page, "#step-number", "Enter")
        assert (chosen(), page.get_attribute("#step-number", "aria-invalid")) == (4, is_invalid)


def test_the_page_shows_only_the_requested_steps(show, tmp_path):
    capture = write_steps(tmp_path / "steps.txt", 20, slow=[13])
    page = show(capture, "--steps", "5:8")
    assert_verdict_is_the_texts(page, capture, "--steps", "5:8")
    assert step_times_ns(page) == {n: ns for n, ns in times_in_json(capture).items() if 5 <= n <= 8}
    assert set(re.findall(r"/data/(\d+)", text_of(page, "#resources"))) == set("5678")


def test_step_numbers_too_big_for_a_double_stay_exact(show, tmp_path):
    capture = write_steps(tmp_path / "steps.txt", 3)
    capture.write_text(capture.read_text().replace("value=", "value=922337203685477580"))
    assert step_times_ns(show(capture)) == times_in_json(capture)


def test_unmeasured_values_are_labelled_and_not_drawn_as_zero(show, tmp_path):
    capture = tmp_path / "bare.txt"
    marks = [f"{n}0ms mark tid=7 pid=7 source=api kind=step_begin value={n}" for n in range(1, 5)]
    start = '0 start level=normal no_probes_reason="not root"'
    capture.write_text("\n".join([HEADER, start, *marks, "50ms stop job_ended=1"]))
    page = show(capture)
    assert_verdict_is_the_texts(page, capture)
    assert text_of(page, "#steps .legend") == "unknown"
    assert "Getting the batch was not measured" in text_of(page, "#timeline")
    assert "When threads ran was not recorded" in text_of(page, "#timeline")
    assert "Not known to be running or waiting" in text_of(page, "#flames")
    assert "Files and peers were not measured" in text_of(page, "#resources")
    assert "Not measured" in text_of(page, "#memory") and not page.locator("#threads").count()


def test_a_hang_shows_its_threads_and_their_stacks(show):
    page = show(SCENARIOS / "hangs/lock_behind_a_loader.txt")
    assert not page.locator("#steps").count()
    assert {"blocked in flock on /data/cache.guard", "pt_data_worker 8"} <= set(
        drawn_text(page, "#timeline")
    )
    assert "read_cached" in drawn_text(page, "#flames")
    page.click("#threads summary:has-text('flock')")
    assert "for 3.0 h, in flock on /data/cache.guard read_cached (data.py:22)" in text_of(
        page, "#threads"
    )


@pytest.mark.thorough
def test_a_hang_at_the_end_of_a_long_run_keeps_its_timeline(show, tmp_path):
    capture = write_steps(tmp_path / "long.txt", 9000)
    *lines, stop = capture.read_text().splitlines()
    now = int(stop.split()[0])
    wait = 'tid=7 syscall="flock" resource="/stuck"'
    lines += [
        f"{now} mark tid=7 pid=7 source=api kind=step_begin value=9001",
        f"{now + 60_000 * MS} cycle {wait} blocked_ns=60s flags=1",
        f"{now + 60_000 * MS} stack {wait} trigger=asleep duration_ns=60s",
        f"{now + 60_000 * MS} stop",
    ]
    capture.write_text("\n".join(lines))
    page = show(capture, binary=STALLPLANE)
    assert text_of(page, ".verdict").startswith("HANG")
    assert "lacks part of this timeline" in text_of(page, "#timeline")
    assert "blocked in flock on /stuck" in drawn_text(page, "#timeline")


def test_the_page_shows_a_gpus_work_and_memory(show, tmp_path):
    capture = tmp_path / "gpu.txt"
    capture.write_text(
        (SCENARIOS / "causes/gpu_sync.txt").read_text()
        + f"120ms gpu_memory pid=7 source=driver held_bytes={3 << 30}\n"
        + f"120ms memory pid=7 resident_bytes={200 << 20}\n"
        + f"150ms memory pid=7 resident_bytes={100 << 20}\n"
    )
    page = show(capture)
    assert {"GPU 0", "gemm", "cudaStreamSynchronize"} <= set(drawn_text(page, "#timeline"))
    assert "gemm 2 30 ms 60 ms 100%" in text_of(page, "#kernels")
    memory = text_of(page, "#memory")
    assert "python 7: peak 200 MiB" in memory and "from the driver: peak 3.0 GiB" in memory


@pytest.mark.parametrize("per_host", [1, 12])
def test_the_page_shows_ranks_side_by_side(show, tmp_path, per_host):
    job = Job(
        lambda rank, _: Work({"compute": 20, "loader": 60 * (rank == 10)}), 12, per_host=per_host
    )
    captures = job.write(tmp_path)
    page = show(*captures, binary=STALLPLANE if per_host == 1 else SANITIZED)
    assert_verdict_is_the_texts(page, *captures)
    ranks = page.locator("#job-0 tbody tr")
    page.click("text=Show all 12")
    assert ranks.count() == 12
    assert re.fullmatch(r"rank 10 on \w+ 82 ms 73% 0% 60 ms", text_of(page, "#job-0 tbody tr"))
    assert "network 60 ms" in text_of(page, "#timeline")
    assert ("8 of the 12 captures" in text_of(page, "footer")) == (per_host == 1)
    ranks.nth(1).locator("button").click()
    wait_for_drawing(page)
    assert "waiting for a rank 60 ms" in text_of(page, "#timeline")
    assert any(text.startswith("waiting for a rank") for text in drawn_text(page, "#timeline"))


# A name with markup and control characters: in a capture's text form, and as the page must show it.
HOSTILE = (
    r"</script></pre><img src=x onerror=alert(1)><!--{{data}}&lt;\x22'"
    r"\x0a\x09\x1b[2J\xe2\x80\xa8\xe2\x80\xae\xff"
)
SHOWN = HOSTILE.replace(r"\x22", '"')


def test_names_from_the_job_are_escaped(show, tmp_path):
    capture = tmp_path / "names.txt"
    capture.write_text(
        "\n".join(
            [
                HEADER,
                f'0 start level=normal host="host{HOSTILE}" title="SLOW: title{HOSTILE}"',
                f'0 thread tid=7 pid=7 name="thread{HOSTILE}"',
                "1 gpu_status pid=7 state=tracing",
                "100ms mark tid=7 pid=7 source=api kind=step_begin value=1",
                f'100ms mark tid=7 pid=7 source=api kind=push name="span{HOSTILE}"',
                f'198ms cycle tid=7 blocked_ns=98ms syscall="read" resource="/path{HOSTILE}"',
                '198ms stack tid=7 trigger=syscall duration_ns=98ms syscall="read" '
                f'python="function{HOSTILE.replace(";", "")} (/job/a.py:1)"',
                "199ms gpu_call tid=7 pid=7 correlation=1",
                f'200ms gpu_op pid=7 correlation=1 kind=kernel duration_ns=1ms name="k{HOSTILE}"',
                "200ms mark tid=7 pid=7 source=api kind=pop",
                "200ms mark tid=7 pid=7 source=api kind=step_end",
                "200ms cycle tid=7 running_ns=2ms",
                "200ms memory pid=7 resident_bytes=1000",
                "9s stop job_ended=1",
            ]
        )
    )
    page = show(capture)
    assert page.title() == f"SLOW: title{SHOWN} – stallplane"
    assert f"host{SHOWN}" in text_of(page, "#masthead")
    assert f"SLOW: title{SHOWN}" in text_of(page, ".heading")
    # The lost time is the read, and the millisecond before the launch.
    assert text_of(page, ".verdict").startswith("SLOW: 99% of the loop is lost.")
    assert f"/path{SHOWN}" in text_of(page, "#resources")
    assert f"/path{SHOWN}" in text_of(page, "#causes")
    assert f"thread{SHOWN}" in text_of(page, "#threads")
    assert f"thread{SHOWN}" in text_of(page, "#memory")
    assert page.get_attribute("#kernels [title]", "title") == f"k{SHOWN}"
    assert f"function{SHOWN.replace(';', '')}" in drawn_text(page, "#flames")
    assert f"span{SHOWN}" in drawn_text(page, "#timeline")
    press(page, "#timeline canvas", "ArrowRight")
    assert f"/path{SHOWN}" in text_of(page, "#timeline .details")
    assert not page.locator("img").count() and page.locator("script").count() == 4


def test_the_policy_forbids_requests_and_markup(tmp_path):
    run(STALLPLANE, "report", NETWORK, "--html", tmp_path / "report.html")
    with pytest.raises(AssertionError, match="connect-src|default-src") as complaints:  # noqa: SIM117
        with open_page(tmp_path / "report.html") as page:
            page.evaluate("fetch('data:,').catch(() => {})")
            page.evaluate("try { document.body.innerHTML = '<b>' } catch {}")
            wait_for_drawing(page)
    assert "TrustedHTML" in str(complaints.value)


def test_the_page_works_on_a_phone_in_dark_mode_and_without_scripts(tmp_path):
    Job(lambda rank, _: Work({"compute": 20 + 50 * rank}), 2).write(tmp_path)
    run(STALLPLANE, "report", tmp_path, "--html", tmp_path / "report.html")
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with open_page(tmp_path / "report.html", **phone) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        colours = page.evaluate("({...getComputedStyle(document.body)})")
        ink, paper = (
            sum(map(int, re.findall(r"\d+", colours[key]))) for key in ("color", "backgroundColor")
        )
        assert ink > 600 and paper < 100
    with new_page(java_script_enabled=False) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert "of step time waits for rank 1" in page.inner_text("#verdict")


def test_the_page_is_the_same_with_no_room_for_a_temporary_file(tmp_path):
    capture = write_steps(tmp_path / "steps.txt", 50, slow=[20])
    run(SANITIZED, "report", capture, "--html", tmp_path / "spooled.html")
    no_room = {**os.environ, "TMPDIR": str(tmp_path / "missing")}
    run(SANITIZED, "report", capture, "--html", tmp_path / "reread.html", env=no_room)
    assert (tmp_path / "spooled.html").read_bytes() == (tmp_path / "reread.html").read_bytes()


def test_a_capture_is_never_overwritten(tmp_path):
    capture = write_steps(tmp_path / "steps.txt", 3)
    before = capture.read_text()
    assert "is a capture" in run(SANITIZED, "report", capture, "--html", capture, status=1).stderr
    assert capture.read_text() == before
    assert "choose one" in run(SANITIZED, "report", "--json", "--html", "-", status=2).stderr


def test_a_hundred_thousand_steps_make_a_small_usable_page(show, tmp_path):
    capture = write_steps(tmp_path / "long.txt", 100_000, slow=[77_777])
    page = show(capture, binary=STALLPLANE)
    assert (tmp_path / "report.html").stat().st_size < BIGGEST_BYTES
    assert re.search(
        r"mean of \d+ steps.* timelines for only [\d,]+ steps", text_of(page, "#steps")
    )
    assert "Critical path" in drawn_text(page, "#timeline")

    starts = re.findall(r"^(\d+) mark", capture.read_text(), re.MULTILINE)
    for number in 2, 31_415, 100_000:
        page.fill("#step-number", str(number))
        press(page, "#step-number", "Enter")
        time_ns = int(starts[number]) - int(starts[number - 1])
        assert text_of(page, "#step-time") == f"{time_ns:,} ns"
    assert "--steps 100000:100000" in text_of(page, "#timeline")
    page.click("text=Slowest")
    wait_for_drawing(page)
    assert text_of(page, "#timeline h2").startswith("Step 77777:")
    assert "blocked in recvfrom on 10.0.0.7:443" in drawn_text(page, "#timeline")


@pytest.mark.thorough
def test_incompressible_names_reduce_the_detail_and_keep_the_page_small(show, tmp_path):
    rng, lines = random.Random(2), [HEADER, "0 start level=normal", "0 thread tid=7 pid=7"]
    for step in range(3000):
        frames = ";".join(f"{rng.randbytes(190).hex()} (/job/a.py:1)" for _ in range(4))
        wait = f'{step + 1}00ms {{}} tid=7 syscall="recvfrom" resource="10.0.0.7:443"'
        lines += [
            f"{step}00ms mark tid=7 pid=7 source=api kind=step_begin value={step}",
            wait.format("cycle") + " blocked_ns=100ms",
            wait.format("stack") + f' trigger=syscall duration_ns=100ms python="{frames}"',
        ]
    capture = tmp_path / "names.txt"
    capture.write_text("\n".join([*lines, "300s stop job_ended=1"]))
    page = show(capture, binary=STALLPLANE)
    assert (tmp_path / "report.html").stat().st_size < BIGGEST_BYTES / 2
    assert "timelines for only" in text_of(page, "#steps")
    assert "cuts short the rarest stacks" in text_of(page, "#flames")
    assert text_of(page, "#flames h3") == "Waiting: 100 ms a step, 100% of step time"


@pytest.mark.thorough
@pytest.mark.skipif(not TRACES.exists(), reason="needs ../shared/gpu-traces")
def test_the_page_matches_the_report_for_real_traces(show, tmp_path):
    for trace in sorted(TRACES.glob("*.json.gz")):
        logdir = tmp_path / trace.name
        run(STALLPLANE, "import", trace, "-o", logdir)
        page = show(logdir)
        assert_verdict_is_the_texts(page, logdir)
        assert any(text.startswith("Stream") for text in drawn_text(page, "#timeline"))
        if report_of(logdir)["loops"]:
            assert step_times_ns(page) == times_in_json(logdir)


@pytest.mark.thorough
def test_damaged_captures_and_random_input_never_break_the_page(show, tmp_path):
    """Each scenario loses some records, and its page then gets random clicks, drags and keys."""
    rng, capture = random.Random(3), tmp_path / "maimed.txt"
    keys = [*"+-0", "Home", "End", "PageUp", "Enter", "Escape"]
    keys += [f"Arrow{way}" for way in ("Left", "Right", "Up", "Down")]
    for scenario in rng.sample(sorted(SCENARIOS.rglob("*.txt")), 30):
        lines = scenario.read_text().splitlines()[1:]
        capture.write_text("\n".join([HEADER, *(line for line in lines if rng.random() < 0.85)]))
        page = show(capture)
        assert_verdict_is_the_texts(page, capture)
        for control in page.locator("button, input[type=checkbox]").all():
            control.dispatch_event("click")
        for graph in page.locator("canvas[tabindex]:visible").all()[::-1]:
            graph.focus()
            box = graph.bounding_box()
            for move in page.mouse.down, page.mouse.up:
                page.mouse.move(box["x"] + rng.random() * box["width"], box["y"] + 10)
                move()
            for key in rng.choices(keys, k=6):
                page.keyboard.press(key)
        wait_for_drawing(page)
        shown = [text_of(page, "body"), *drawn_text(page, "body")]
        assert not re.search(r"NaN|undefined|null|Infinity", " ".join(shown)), scenario
