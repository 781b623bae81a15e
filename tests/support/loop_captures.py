"""Writes the text capture of a simulated loop that loses a chosen time to each cause."""

import random

from harness import MS

# For each cause: the fields of the thread's records, and its function. {run} differs between runs.
BLOCKED = {
    "network": ('syscall="recvfrom" resource="127.0.0.1:4{run:04}"', "fetch_object"),
    "storage": ('syscall="read" resource="/tmp/job-x{run}/shard-{step}.tar"', "read_shard"),
    "checkpoint": ('syscall="fsync" resource="/ckpt/model-{run}-{step}.pt"', "save_model"),
    "lock": ('syscall="flock" resource="/run/{run}/index.lock"', "update_index"),
    "sleep": ('syscall="clock_nanosleep"', "back_off"),
}
RUNNING = {
    "compute": ("", "train_step"),
    "input_cpu": ("", "augment"),
    "gc": ("flags=2 generations=3", "tidy"),
    "page_faults": ("flags=1", "allocate"),
}
RUNNABLE = {
    "cpu_contention": 'rival="backup" rival_pid=9{run}',
    "cpu_quota": 'throttled_ns={ns} cgroup="/pod-{run}" quota_millicpus=200',
}
# Work that the analysis recognises by a library's frame: that frame, and the job's calling
# function.
IN_LIBRARY = {
    "forward": ("_call_impl (<lib>/torch/nn/modules/module.py:1)", "run_model"),
    "backward": ("backward (<lib>/torch/_tensor.py:1)", "learn"),
    "optimizer": ("step (<lib>/torch/optim/adam.py:1)", "apply"),
    "compile": ("_compile (<lib>/torch/_dynamo/convert_frame.py:1)", "run_compiled"),
    "evaluation": ("evaluate (<lib>/transformers/trainer.py:1)", "validate"),
    "logging": ("savefig (<lib>/matplotlib/figure.py:1)", "plot"),
    "debug": ("format_stack (<lib>/traceback.py:1)", "trace"),
    "call_overhead": ("from_pretrained (<lib>/transformers/modeling_utils.py:1)", "reopen"),
    "import": ("<module> (<lib>/pandas/__init__.py:1)", "<module>"),
}
LIBRARY_CAUSES = ["compile", "evaluation", "logging", "debug", "call_overhead"]
INPUT = ("network", "storage", "input_cpu", "input")
CAUSES = [cause for cause in (*BLOCKED, *RUNNING, *RUNNABLE) if cause != "compute"]


def write_loop(
    path,
    steps,
    run=1,
    jitter=0.0,
    sees_threads=True,
    more="",
    stop="stop job_ended=1",
    startup=None,
    sweep_ms=None,
):
    """Writes a capture. Each item of `steps` maps causes to milliseconds.

    A key that begins with "then " is time after the step's end. A key like "parse()" is CPU work in
    that function. `startup` has the same form as a step, for the time before the first step. With
    `sweep_ms`, the capture is the sampler's, which swept that often.
    """
    draw, tid, now = random.Random(run), 100 + run, 10 * MS
    mark = f"mark tid={tid} pid={tid} source=api kind="
    lines = [
        "# stallplane capture 1",
        f'0 start level=normal scope=command pid={tid} host="h" title="train.py"'
        + (f' no_probes_reason="refused" sample_period_ns={sweep_ms}ms' if sweep_ms else ""),
        f'0 thread tid={tid} pid={tid} event=exec name="python"',
    ]

    def do(cause, ms, step):
        nonlocal now
        ns = int(ms * MS * draw.lognormvariate(0, jitter))
        start, now = now, now + ns
        what, function = {**BLOCKED, **RUNNING}.get(cause) or (RUNNABLE.get(cause, ""), "")
        library, function = IN_LIBRARY.get(cause, ("", function))
        if cause.endswith("()"):
            function = cause.removesuffix("()")
        what = what.format(run=run, step=step, ns=ns)
        own = f"{function} (/ci/{run}/data.py:{10 + run});main (/ci/{run}/train.py:50)"
        python = f'python="{library};{own}"' if library else f'python="{own}"'
        if cause in INPUT:
            lines.extend([f"{start} {mark}input_begin", f"{now} {mark}input_end"])
        if not sees_threads:
            return
        if cause in BLOCKED:
            lines.append(f"{now} cycle tid={tid} blocked_ns={ns} {what}")
            lines.append(f"{now} stack tid={tid} trigger=syscall duration_ns={ns} {what} {python}")
        elif cause in RUNNING:
            lines.extend(f"{at} stack tid={tid} {what} {python}" for at in (start + 1, now - 1))
            lines.append(f"{now} cycle tid={tid} running_ns={ns}")
        elif library or cause.endswith("()"):
            times = [*range(start + 1, now - 1, 10 * MS), now - 1]
            lines.extend(f"{at} stack tid={tid} {python}" for at in times)
            lines.append(f"{now} cycle tid={tid} running_ns={ns}")
        elif cause in RUNNABLE:
            lines.append(f"{now} cycle tid={tid} runnable_ns={ns} {what}")

    for cause, ms in (startup or {}).items():
        do(cause, ms, 0)
    for number, step in enumerate(steps, 1):
        lines.append(f"{now} {mark}step_begin value={number}")
        for is_after in False, True:
            for cause, ms in step.items():
                if ms and cause.startswith("then ") == is_after:
                    do(cause.removeprefix("then "), ms, number)
            lines.extend([f"{now} {mark}step_end"] * (not is_after))
    if sweep_ms:
        lines.extend(["0 tick", f"{now} tick sweeps={now // MS // sweep_ms}"])
    lines.extend(line.format(tid=tid, end=now, later=now + 4000 * MS) for line in more.splitlines())
    lines.extend([f"{now + 4000 * MS} {stop}"] * bool(stop))
    path.write_text("\n".join(lines) + "\n")
    return path
