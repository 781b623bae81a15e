"""A busy 8-GPU host: the analysis of synthetic captures, and the collector at those rates."""

import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import time

from measuring import measure, output, print_result, traced_report_on, words

RATE = 300_000
SHORT_S, LONG_S = 30, 300
MEMORY_TARGET_MIB, TIME_TARGET, GROWTH_TARGET = 500, 12, 1.3
LIVE_S, STALL_S = 15, 5
LOSS_TARGET = 0.001
SUMMARY_TARGET_S = 5


def analyse(build: pathlib.Path, seconds: int, step_ms: int) -> tuple[float, float, bool]:
    """Returns seconds, peak MiB, and whether every step has its cause and its kernels."""
    with tempfile.NamedTemporaryFile(suffix=".stallplane") as capture:
        options = f"seconds={seconds} work_us={step_ms * 700} wait_us={step_ms * 300}"
        options += f" switches={RATE} kernels={RATE}"
        output(build / "tests/synthetic-host", *options.split(), capture.name)
        run = measure(build / "stallplane", "report", "--json", capture.name)
    report = json.loads(run.printed)
    steps = [step for loop in report["loops"] for step in loop["steps"][1:]]
    kernels = RATE / len(report["loops"]) * step_ms / 1000
    is_whole = not report["lost"]["total"] and all(
        step["parts_ns"].get("network") == step["input_ns"]
        and abs(step["gpu"]["kernels"] / kernels - 1) < 0.01
        for step in steps
    )
    return run.seconds, run.peak_kib / 1024, is_whole and bool(steps)


def print_analysis(build: pathlib.Path) -> bool:
    print(f"\nreport, on 8 ranks with {RATE:,} switches and {RATE:,} kernels a second")
    cases = (SHORT_S, 100), (LONG_S, 100), (130, 60_000)
    results = [analyse(build, *case) for case in cases]
    all_met = True
    for (seconds, step_ms), (took_s, mib, is_whole) in zip(cases, results, strict=True):
        figure = f"{seconds:3} s of {step_ms:5} ms steps: {took_s:5.1f} s, {mib:3.0f} MiB"
        target = f"every step whole, and {MEMORY_TARGET_MIB} MiB"
        all_met &= print_result(figure, target, is_whole and mib < MEMORY_TARGET_MIB)
    slower, larger = (results[1][i] / results[0][i] for i in (0, 1))
    return all_met & print_result(
        f"ten times the length: {slower:.1f} times the time, {larger:.2f} times the memory",
        f"{TIME_TARGET} and {GROWTH_TARGET}",
        slower <= TIME_TARGET and larger <= GROWTH_TARGET,
    )


def stall_writer(tracer: subprocess.Popen[str]) -> None:
    """Stops the capture writer for a while, which to the collector looks like a stalled disk."""
    children = pathlib.Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
    (writer,) = (
        int(pid)
        for pid in children
        if pathlib.Path(f"/proc/{pid}/comm").read_text() == "capture-writer\n"
    )
    os.kill(writer, signal.SIGSTOP)
    time.sleep(STALL_S)
    os.kill(writer, signal.SIGCONT)


def record_with_stall(build: pathlib.Path, *job: object) -> tuple[dict, str, float]:
    """Returns the report, the job's output, and the seconds from the job's end to the summary."""
    with tempfile.TemporaryDirectory() as logs:
        command = words(build / "stallplane", "record", "-o", logs, "--", *job)
        # By default the double leaks one buffer in 16, and tracing would soon run out of them.
        double = {"LD_LIBRARY_PATH": str(build / "tests/double"), "DOUBLE_KEEP_BUFFERS": "-1"}
        environment = {**os.environ, **double}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, **pipes) as tracer:
            time.sleep(2)
            stall_writer(tracer)
            printed = tracer.stdout.readline()
            ended = time.monotonic()
            while tracer.stderr.readline().startswith("stallplane:"):
                pass
            delay_s = time.monotonic() - ended
            if said := tracer.communicate()[1] if tracer.wait() else None:
                sys.exit(f"record failed: {said}")
        return traced_report_on(build, logs), printed, delay_s


def print_live_result(name: str, rate: float, lost: float, delay_s: float) -> bool:
    return print_result(
        f"{rate:9,.0f} {name} a second: {lost:.3%} lost, the summary after {delay_s:.1f} s",
        f"{RATE:,}, {LOSS_TARGET:.1%} and {SUMMARY_TARGET_S} s",
        rate >= 0.99 * RATE and lost < LOSS_TARGET and delay_s <= SUMMARY_TARGET_S,
    )


def measure_switches(build: pathlib.Path, storm: str) -> bool:
    trips = RATE * LIVE_S
    report, printed, delay_s = record_with_stall(build, build / "tests/storm", storm, trips)
    switches = sum(thread["switches"] for thread in report["threads"])
    lost = report["lost"]["ring_full"] + report["lost"].get("write_queue_full", 0)
    rate = switches / (trips * float(printed) / 1e9)
    return print_live_result(f"switches ({storm})", rate, lost / switches, delay_s)


def print_collection(build: pathlib.Path) -> bool:
    print(f"\nrecord, while its log directory stalls for {STALL_S} s")
    # On a slow machine, a job cannot make enough switches through pipes.
    all_met = measure_switches(build, "pingpong") & measure_switches(build, "yield")
    report, printed, delay_s = record_with_stall(build, build / "tests/cuda-storm", RATE, LIVE_S)
    kernels = sum(device["kernels"] for device in report["gpu"]["devices"])
    return all_met & print_live_result(
        "kernels", float(printed), 1 - kernels / (RATE * LIVE_S), delay_s
    )


def print_busy_host(build: pathlib.Path) -> bool:
    return print_collection(build) & print_analysis(build)
