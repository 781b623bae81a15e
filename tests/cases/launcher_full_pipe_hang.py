"""A launcher starts training with stdout=PIPE and waits without reading, so training stops once
64 KiB of log have been printed. Fix: send the output to a file.

The right answer must name: a hang, the trainer's write to its full stdout pipe at the print, and
the launcher that holds the other end and does not read.
The hung trainer ends by SIGALRM after 12 s.
"""

import argparse
import signal
import subprocess
import sys
import tempfile

import common


def train(args):
    signal.alarm(12)
    from torch.utils.data import DataLoader

    import vision

    truth = common.Truth(args, "hang", ["pipe", "report_progress"])
    trainer = vision.Classifier()
    for images, labels in truth.batches(DataLoader(vision.tensors(), batch_size=32)):
        report_progress(trainer, trainer.train_step(images, labels))
    truth.save()


def report_progress(trainer, loss):
    first = trainer.model[3].bias.tolist()
    print(f"loss {loss:.4f} biases {first}", flush=True)


def launch(args):
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            [sys.executable, *sys.argv, "--child"], stdout=log if args.fixed else subprocess.PIPE
        )
        print("training ended with", child.wait())


if __name__ == "__main__":
    parser = common.options(__doc__, steps=80)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (train if arguments.child else launch)(arguments)
