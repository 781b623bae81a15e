"""checks.py CHECK SECONDS: the bundle's checks of PyTorch and JAX.

Prints a line for each row of the table: its outcome, its name and its detail, between tabs.
docs/internals/gpu-checks.md lists the checks.
"""

import ctypes
import fcntl
import importlib.util
import json
import os
import pathlib
import signal
import socket
import struct
import subprocess
import sys
import time

from jobs import HERE, TRACER, Job, JobFailed, report_on

TORCH, JAX = "torch_job.py", "jax_job.py"
MIN_TIME_S = 8
SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP, CLONE_NEWNET = 0x8913, 0x8914, 1, 0x40000000


def row(outcome, name, detail):
    print(outcome, name, " ".join(str(detail).split()), sep="\t", flush=True)


def expect(is_right, name, detail):
    row("pass" if is_right else "FAIL", name, detail)


def has_probes():
    job = [TRACER, "record", "--no-sudo", "--no-daemon", "-o", "scratch-probes", "--", "true"]
    subprocess.run(job, capture_output=True)
    return json.loads(report_on("scratch-probes", "--json"))["recording"]["probes"]


def torch_job(name, case, probes=True, **options):
    marks = {} if probes and HAS_PROBES else {"MARK_STEPS": 1}
    return Job(f"torch-{name}", TORCH, case, probes=probes, **marks, **options)


def steps_of(report):
    return report["loops"][0]["steps"] if report["loops"] else []


def describe(report):
    if not report["findings"]:
        return f"{report['verdict']}, in {len(steps_of(report))} steps"
    first = report["findings"][0]
    return f"{first['cause']}, {first['share']:.0%} of the loop: {first['evidence'][0]}"


def is_on_gpu(job, name):
    if job.number("on_gpu") <= 0:
        row("skipped", name, "it ran, but on the CPU")
    return job.number("on_gpu") > 0


def planted(name, job, *causes, says=""):
    """Returns a check that the first finding is in `causes`, or with none that the job is OK."""

    def evaluate():
        job.finish()
        report = job.report()
        found, wanted = len(steps_of(report)), job.number("steps")
        if not is_on_gpu(job, name):
            return
        if abs(found - wanted) > wanted // 20:
            return row("FAIL", name, f"{found} of {wanted} steps were found")
        first = report["findings"][0]["cause"] if report["findings"] else None
        is_right = first in causes if causes else report["verdict"] == "ok"
        expect(is_right and says in " ".join(report_on(job.name).split()), name, describe(report))

    return name, job, evaluate


def calls_found(name, job):
    def evaluate():
        job.finish()
        report = job.report()
        if is_on_gpu(job, name):
            orphans = [line for line in report["warnings"] if "no step" in line]
            expect(not orphans and report["gpu"]["recorded"], name, orphans or "all have a call")

    return name, job, evaluate


def check_torch():
    yield planted("healthy", torch_job("healthy", "Healthy"), says="GPU-bound")
    yield planted("slow loader", torch_job("loader", "SlowLoader"), "sleep", "input")
    yield planted("hidden loader", torch_job("hidden", "HiddenLoader"))
    yield planted("launch_bound", torch_job("launch", "LaunchBound"), "launch_bound")
    yield planted("item()", torch_job("sync", "Sync"), "gpu_sync", says=".item()")
    yield planted("pageable copy", torch_job("pageable", "PageableCopy"), "gpu_copy")
    yield planted("pinned copy", torch_job("pinned", "PinnedCopy"), "gpu_copy")
    blocking = torch_job("blocking", "BlockingCopy")
    yield planted("blocking copy", blocking, "gpu_copy", says="non_blocking=True")
    yield planted("allocator", torch_job("allocator", "AllocatorRetries"), "gpu_allocator")
    yield planted("healthy, no probes", torch_job("bare-healthy", "Healthy", probes=False))
    yield planted(
        "loader, no probes", torch_job("bare-loader", "SlowLoader", probes=False), "input"
    )
    yield planted("item(), no probes", torch_job("bare-sync", "Sync", probes=False), "gpu_sync")


def check_shared():
    job = torch_job("shared", "Healthy")
    neighbour = Job("scratch-neighbour", TORCH, "Attached", recorded=False, SECONDS=60)

    def evaluate():
        try:
            neighbour.go()
            neighbour.await_answer("warm")
            job.go()
            planted("shared GPU", job, "gpu_queued", says="other process")[2]()
        finally:
            job.end()
            neighbour.end()

    job.start()
    yield "shared GPU", None, evaluate


def check_compile():
    yield planted("one graph a step", torch_job("graph", "WholeGraph"), "sleep", "input")
    yield planted("torch.compile", torch_job("compiled", "Compiled"))
    yield planted("reduce-overhead", torch_job("compiled-graphs", "CompiledGraphs"))


def own_profiler(name, control, job, *keys):
    def evaluate():
        job.finish()
        if not is_on_gpu(job, name):
            return
        ours, theirs = ([each.number(key) for key in keys] for each in (job, control))
        is_said = any("another profiler" in line for line in job.report()["warnings"])
        detail = f"{keys}: {ours} recorded, {theirs} untraced; the report "
        expect(
            ours == theirs and min(theirs) > 0 and is_said,
            name,
            detail + ("says so" if is_said else "does not say so"),
        )

    yield f"{name}, control", control, control.finish
    yield name, job, evaluate


def check_profiler():
    control = torch_job("profiled-alone", "Profiled", recorded=False)
    job = torch_job("profiled", "Profiled")
    yield from own_profiler("torch.profiler", control, job, "profiler_kernels")


def check_hang():
    job = torch_job("endless", "Endless")

    def evaluate():
        job.finish(128 + signal.SIGABRT)
        report, screen = job.report(), report_on(job.name)
        measured = sum(bool(step["gpu"]) for step in steps_of(report))
        is_named = "spin_kernel" in screen.split("\n\n")[0]
        detail = f"{report['verdict']}; {measured} of 40 steps have GPU figures; the kernel is "
        expect(
            report["verdict"] == "hang" and measured >= 40 and is_named,
            "endless kernel",
            detail + ("named" if is_named else "not named"),
        )

    yield "endless kernel", job, evaluate


def check_attach():
    job = torch_job("unprepared", "Attached", recorded=False, SECONDS=7)

    def evaluate():
        job.await_answer("warm")
        words = "record", "--no-sudo", "-d", "4s", "-o", job.name, "--pid", str(job.process.pid)
        subprocess.run([TRACER, *words], capture_output=True, timeout=30)
        job.finish()
        report = job.report()
        if not is_on_gpu(job, "unprepared job"):
            return
        steps = steps_of(report)
        waits_ns = sum(step["cuda_sync_ns"] or 0 for step in steps)
        share = waits_ns / max(sum(step["end_ns"] - step["start_ns"] for step in steps), 1)
        expect(
            share > 0.25 and report["verdict"] != "slow",
            "unprepared job",
            f"{share:.0%} of step time is seen to wait for the GPU; {describe(report)}",
        )

    if HAS_PROBES:
        yield "unprepared job", job, evaluate
    else:
        row("skipped", "unprepared job", "attaching needs the kernel's probes")


def ensure_loopback():
    """Moves to a new network namespace with loopback up, if the machine's loopback is down."""
    with socket.socket() as probe:
        answer = fcntl.ioctl(probe, SIOCGIFFLAGS, struct.pack("16sH22x", b"lo", 0))
    if not struct.unpack("16sH22x", answer)[1] & IFF_UP:
        if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
            raise JobFailed("the loopback interface is down (bring it up)")
        with socket.socket() as probe:
            fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def check_ranks():
    ensure_loopback()

    def ranks(name, case):
        settings = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}
        store = pathlib.Path(f"scratch-{name}-store").resolve()
        return torch_job(name, case, ranks=2, STORE=store, **settings)

    absent = ranks("absent-rank", "AbsentRank")

    def check_absent_rank():
        absent.finish()
        screen = " ".join(report_on(absent.name).split())
        if is_on_gpu(absent, "absent rank"):
            expect("rank 1" in screen and "never arrived" in screen, "absent rank", screen[:300])

    yield calls_found("NCCL's calls", ranks("ranks", "Ranks"))
    yield planted(
        "late rank",
        ranks("late-rank", "LateRank"),
        "straggler",
        "sleep",
        "input",
        says="waits for rank 1",
    )
    yield "absent rank", absent, check_absent_rank


def check_jax():
    if HAS_PROBES:
        yield planted("healthy", Job("jax-healthy", JAX, "Healthy"))
        yield planted("slow loader", Job("jax-loader", JAX, "SlowLoader"), "sleep")
        yield planted("float()", Job("jax-sync", JAX, "Sync"), "gpu_sync")
    else:
        row("skipped", "planted in JAX", "its steps need the kernel's probes")
    control = Job("jax-profiled-alone", JAX, "Profiled", recorded=False)
    job = Job("jax-profiled", JAX, "Profiled")
    yield from own_profiler("jax.profiler", control, job, "profiler_kernels", "profiler_named")


def check_overhead():
    settings = {"LIBRARY": HERE.parent / "libstallplane.so", "LOGDIR": "scratch-overhead"}
    job = Job("torch-overhead", TORCH, "Overhead", recorded=False, **settings)

    def evaluate():
        job.finish()
        if not is_on_gpu(job, "overhead"):
            return
        report = json.loads(report_on("scratch-overhead", "--json"))
        kernels = sum(device["kernels"] for device in report["gpu"]["devices"])
        expect(kernels, "it was recorded", f"{kernels} kernels")
        for name in "gpu_bound", "launch_bound":
            base = job.number(f"{name}_untraced_us")
            changes = [
                f"{phase} {job.number(f'{name}_{phase}_us') / base - 1:+.1%}"
                for phase in ("recorded", "afterwards", "profiler")
            ]
            row("noted", name, f"{base / 1000:.2f} ms a step untraced; {', '.join(changes)}")

    yield "overhead", job, evaluate


def check_long():
    seconds = int(os.environ.get("GPU_CHECKS_LONG_S", 90))
    job = torch_job("long", "Long", SECONDS=seconds)
    job.name = "scratch-long"

    def evaluate():
        job.finish(timeout_s=seconds + 90)
        report = job.report()
        if not is_on_gpu(job, "a long run"):
            return
        steps = steps_of(report)
        kernels = [step["gpu"]["kernels"] for step in steps if step["gpu"]]
        lost = {name: count for name, count in report["lost"].items() if count}
        detail = f"{sum(map(bool, kernels))} of {job.number('steps')} steps have kernels, "
        expect(
            len(steps) == job.number("steps") == sum(map(bool, kernels)),
            "a long run",
            f"{detail}at {sum(kernels) // seconds} a second; lost: {lost or 'nothing'}",
        )

    yield "a long run", job, evaluate


def run(items, deadline, overlaps):
    """Runs each check. With `overlaps`, the next job imports its framework while one runs."""
    for (name, job, evaluate), following in zip(
        items, [*items[1:], (None, None, None)], strict=True
    ):
        try:
            if deadline - time.monotonic() < MIN_TIME_S:
                row("skipped", name, "no time was left (run this check alone)")
                continue
            if job:
                job.go()
            if following[1] and overlaps:
                following[1].start()
            evaluate()
        except (JobFailed, subprocess.TimeoutExpired) as failure:
            row("FAIL", name, failure)
        finally:
            if job:
                job.end()


def main(check, seconds):
    framework = "jax" if check == "jax" else "torch"
    if not importlib.util.find_spec(framework):
        return row("skipped", check, f"{sys.executable} has no {framework} (use --python)")
    items = list(globals()[f"check_{check}"]())
    try:
        run(items, time.monotonic() + seconds, overlaps=len(os.sched_getaffinity(0)) >= 8)
    finally:
        for _, job, _ in items:
            if job:
                job.end()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended for lack of time"))
    HAS_PROBES = has_probes()
    main(sys.argv[1], int(sys.argv[2]))
