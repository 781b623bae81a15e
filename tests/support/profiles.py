"""Writes small files in other profilers' formats, and imports them."""

import json

from harness import SANITIZED, Recording, run

EPOCH_US = 1_700_000_000_000_000


def span(category, name, start_us, length_us, tid=7, pid=7, **arguments):
    times = {"ts": EPOCH_US + start_us, "dur": length_us}
    return (
        {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        | times
        | {"args": arguments}
    )


def fetch(start_us, length_us, **options):
    name = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
    return span("user_annotation", name, start_us, length_us, **options)


def kernel(start_us, length_us, correlation, name="gemm"):
    return span(
        "kernel", name, start_us, length_us, 3, 0, device=0, stream=3, correlation=correlation
    )


def launch(start_us, correlation, name="cudaLaunchKernel", **options):
    return span("cuda_runtime", name, start_us, 10, correlation=correlation, **options)


def training(numbers, start_us=0, pid=7, gpu=True):
    """Returns steps of 10 ms: 3 ms of input, and then an operator that launches a 5 ms kernel."""
    events, own = [], {"pid": pid, "tid": pid}
    for index, number in enumerate(numbers):
        now = start_us + index * 10_000
        events += [
            span("user_annotation", f"ProfilerStep#{number}", now, 10_000, **own),
            fetch(now, 3_000, **own),
            span("cpu_op", "aten::mm", now + 3_000, 7_000, **own),
        ]
        if gpu:
            events += [
                launch(now + 3_100, number + 1, **own),
                kernel(now + 4_000, 5_000, number + 1),
            ]
    return events


def torch_trace(path, events, **top_level):
    path.write_text(json.dumps({"schemaVersion": 1, **top_level, "traceEvents": events}))
    return path


def varint(number):
    number &= 2**64 - 1
    rest = varint(number >> 7) if number > 127 else b""
    return bytes([number & 127 | bool(rest) << 7]) + rest


def message(*fields):
    """Encodes a protobuf message. Each field is (number, value): an int, a str or bytes."""
    packed = b""
    for number, value in fields:
        value = value.encode() if isinstance(value, str) else value
        is_number = isinstance(value, int)
        packed += varint(number << 3 | (0 if is_number else 2))
        packed += varint(value) if is_number else varint(len(value)) + value
    return packed


def plane(name, lines=(), **plane_stats):
    """Encodes an XPlane.

    A line is (id, name, events), and an event is (name, start_us, length_us, stats).
    """
    event_ids, stat_ids = {}, {}

    def id_of(ids, key):
        return ids.setdefault(key, len(ids) + 1)

    def stats(field, values):
        # A string is stored as a reference to a stat's name, as XLA stores it.
        return [
            (
                field,
                message(
                    (1, id_of(stat_ids, key)),
                    (7, id_of(stat_ids, value)) if isinstance(value, str) else (4, value),
                ),
            )
            for key, value in values.items()
        ]

    def event(name, start_us, length_us, values):
        times = (2, start_us * 10**6), (3, length_us * 10**6)
        return 4, message((1, id_of(event_ids, name)), *times, *stats(4, values))

    fields = [(2, name), *stats(6, plane_stats)]
    for line_id, line_name, events in lines:
        fields.append((3, message((1, line_id), (2, line_name), *(event(*e) for e in events))))
    for field, ids in (4, event_ids), (5, stat_ids):
        fields += [
            (field, message((1, i), (2, message((1, i), (2, key))))) for key, i in ids.items()
        ]
    return message(*fields)


def xspace(path, *planes, host="h"):
    environment = plane("Task Environment", profile_start_time=EPOCH_US * 1000)
    path.write_bytes(message(*((1, each) for each in (*planes, environment)), (4, host)))
    return path


def imported(logdir, *files, binary=SANITIZED, **options):
    done = run(binary, "import", *files, "-o", logdir, **options)
    return Recording(logdir, done.stdout, done.stderr)


def joined(logdir, *files):
    """Runs `import --into`, and returns the session that it makes."""
    before = set(logdir.rglob("*.stallplane"))
    done = run(SANITIZED, "import", *files, "--into", logdir)
    (session,) = {path.parent for path in set(logdir.rglob("*.stallplane")) - before}
    assert str(session) in done.stderr
    return Recording(session, done.stdout, done.stderr)


def timed_records(recording, kind, /, **wanted):
    """Like Recording.records, but adds `start_ns` and `end_ns` to each record."""
    lines = [line.split(" ", 2) for line in recording.lines.splitlines()[1:]]
    times = [int(line[0]) for line in lines if line[1] == kind]
    return [
        {**record, "end_ns": end_ns, "start_ns": end_ns - int(record.get("duration_ns", 0))}
        for end_ns, record in zip(times, recording.records(kind), strict=True)
        if all(record.get(key) == str(value) for key, value in wanted.items())
    ]
