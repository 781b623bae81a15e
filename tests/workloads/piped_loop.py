"""No framework: the loop reads its batches from the output of bzip2. Fix: store them unpacked."""

import bz2
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess

import common

BATCH_BYTES = 768 << 10
PIPE_BYTES = 1 << 20  # holds a batch, so a fast helper keeps ahead; the most allowed by default


def fit_batch(batch):
    hashlib.pbkdf2_hmac("sha256", batch, b"weights", 35_000)


def main():
    args = common.options(__doc__, steps=60).parse_args()
    truth = common.Truth(args, "input_cpu", ["bzip2"])
    if not shutil.which("bzip2"):  # gzip, which is always there, unpacks too fast
        common.skip("bzip2 is not installed")
    with common.scratch() as root:
        path, samples = os.path.join(root, "samples.shard"), os.urandom(BATCH_BYTES)
        with open(path, "wb") as out:
            out.write(samples if args.fixed else bz2.compress(samples))
        helper = ["cat"] if args.fixed else ["bzip2", "-dc"]
        with subprocess.Popen(helper + [path] * args.steps, stdout=subprocess.PIPE) as unpacker:
            fcntl.fcntl(unpacker.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            read_batch = functools.partial(unpacker.stdout.read, BATCH_BYTES)
            for batch in truth.batches(iter(read_batch, b"")):
                fit_batch(batch)
    truth.save()


if __name__ == "__main__":
    main()
