"""profiled_job.py DIRECTORY: runs torch.profiler, then TensorFlow's profiler, then JAX's.

Each loop's steps hold a range "both N" that is marked for the framework and for stallplane.
"""

import os
import sys
import threading
import time

import jax
import stallplane
import tensorflow as tf
import torch

DIRECTORY = sys.argv[1]
STEPS = 8


def mark_for_both(framework_range, name):
    with framework_range(name), stallplane.Trace(name):
        time.sleep(0.002)


class SlowSamples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.full((8,), float("nan"))


def with_torch():
    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def epoch(name, step):
        for index, batch in enumerate(torch.utils.data.DataLoader(SlowSamples())):
            model(batch).sum().backward()
            mark_for_both(torch.profiler.record_function, f"both {name} {index}")
            optimizer.step()
            step()

    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2),
        on_trace_ready=torch.profiler.tensorboard_trace_handler(
            f"{DIRECTORY}/cycles", use_gzip=True
        ),
        with_stack=True,
        profile_memory=True,
        record_shapes=True,
    ) as profiler:
        epoch("cycles", profiler.step)
    with torch.profiler.profile() as profiler:
        epoch("unmarked", lambda: None)
    os.mkdir(f"{DIRECTORY}/unmarked")
    profiler.export_chrome_trace(f"{DIRECTORY}/unmarked/trace.json")


def with_tensorflow():
    def samples():
        for _ in range(STEPS):
            mark_for_both(
                tf.profiler.experimental.Trace,
                f"both generator {threading.get_native_id()} {time.time_ns()}",
            )
            yield [[1.0] * 8] * 8

    shape = tf.TensorSpec((8, 8))
    batches = iter(tf.data.Dataset.from_generator(samples, output_signature=shape))
    square = tf.function(lambda x: x @ x)
    square(tf.ones((8, 8)))
    with tf.profiler.experimental.Profile(f"{DIRECTORY}/tensorflow"):
        for index in range(STEPS):
            with tf.profiler.experimental.Trace("train", step_num=index, _r=1):
                square(next(batches))
                mark_for_both(tf.profiler.experimental.Trace, f"both tensorflow {index}")


def with_jax():
    square, x = jax.jit(lambda x: x @ x), jax.numpy.ones((64, 64))
    square(x)
    with jax.profiler.trace(f"{DIRECTORY}/jax"):
        for index in range(STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=index):
                square(x).block_until_ready()
                mark_for_both(jax.profiler.TraceAnnotation, f"both jax {index}")


with_torch()
with_tensorflow()
with_jax()
