"""Plants one fault at a random rank of a simulated job, and checks the report's first verdict.

    many_ranks.py build/stallplane [--ranks 1024] [--runs 50] [--healthy 10] [--seed 0]

It passes if 98% of the faults are named with their rank, no rank of a healthy job is accused, and
every report takes under a minute.
"""

import argparse
import pathlib
import re
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "support"))

from parallel_job import FAULTS, Job  # noqa: E402

VERDICTS = {
    "loader": r"SLOW: [^.]* waits for {rank}\. Cause: reading files, in its loader",
    "gc": r"SLOW: [^.]* waits for {rank}\. Cause: garbage collection",
    "throttled": r"SLOW: [^.]* waits for {rank}\. Cause: a throttled GPU",
    "link": r"SLOW: .* {rank} has a slow link",
    "hang": r"HANG: {rank} never arrived .* read_shard \(data\.py:22\)",
}
ACCUSATION = re.compile(r"waits for (rank \d+|one rank)|slow link|link is slow|HANG|throttled")


def is_right(job, screen):
    text = " ".join(screen.split())
    if not job.fault:
        return f"{len(job.ranks):,} ranks on" in text and not ACCUSATION.search(text)
    culprit = f"rank {job.culprit.number} on gpu{job.culprit.host}"
    first = re.search(r"(OK|SLOW|STALLS|HANG|UNSURE): .*?(?= rank +host |$)", text)
    return bool(first and re.match(VERDICTS[job.fault].format(rank=culprit), first[0]))


def try_job(binary, job):
    with tempfile.TemporaryDirectory() as directory:
        job.write(pathlib.Path(directory))
        began = time.monotonic()
        screen = subprocess.check_output([binary, "report", directory], text=True)
        return screen, time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary")
    for option, default in ("ranks", 1024), ("runs", 50), ("healthy", 10), ("seed", 0):
        parser.add_argument(f"--{option}", type=int, default=default)
    options = parser.parse_args()
    faults = [FAULTS[i % len(FAULTS)] for i in range(options.runs)] + [None] * options.healthy
    missed, accused, longest_s = 0, 0, 0.0
    for seed, fault in enumerate(faults, options.seed):
        job = Job(options.ranks, seed, fault)
        screen, seconds = try_job(options.binary, job)
        longest_s, right = max(longest_s, seconds), is_right(job, screen)
        missed += bool(fault) and not right
        accused += not fault and not right
        print("pass" if right else "FAIL", seed, fault, job.layout, f"{seconds:.1f} s", flush=True)
        if not right:
            print(f"  planted at rank {job.culprit and job.culprit.number}\n{screen[:1500]}")
    print(
        f"{options.runs - missed} of {options.runs} faults named, {accused} of {options.healthy} "
        f"healthy jobs accused; the longest report took {longest_s:.1f} s"
    )
    return int(missed > options.runs // 50 or accused > 0 or longest_s >= 60)


if __name__ == "__main__":
    sys.exit(main())
