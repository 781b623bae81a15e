"""endless_job.py WORKLOAD [OPTION...]: one of tests/workloads, which trains until SIGTERM.

SIGUSR1 starts or stops torch.profiler. It prints a line when that is done, and one once it is warm.
"""

import os
import runpy
import signal
import sys

sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))

import common  # noqa: E402

WARM_UP_STEPS = 20


class EndlessTruth(common.Truth):
    """Signals take effect between steps."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.args.steps = None
        self.profiler = None
        self.signals = []
        for number in signal.SIGUSR1, signal.SIGTERM:
            signal.signal(number, lambda number, _: self.signals.append(number))

    def add(self, *times_ns):
        super().add(*times_ns)
        if len(self.steps) == WARM_UP_STEPS:
            print("warm", flush=True)
        while self.signals:
            if self.signals.pop() == signal.SIGTERM:
                self.args.steps = len(self.steps)
            else:
                self.switch_profiler()

    def switch_profiler(self):
        import torch.profiler

        if self.profiler:
            self.profiler.stop()
            self.profiler = None
        else:
            self.profiler = torch.profiler.profile()
            self.profiler.start()
        print("switched", flush=True)


if __name__ == "__main__":
    common.Truth = EndlessTruth
    runpy.run_path(sys.argv[0], run_name="__main__")
