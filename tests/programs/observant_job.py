"""Prints all that a job could notice of the framework hooks. Usage: observant_job.py SUBJECT..."""

import contextlib
import copy
import gc
import inspect
import io
import pickle
import sys
import traceback
import warnings
import weakref


@contextlib.contextmanager
def showing_traceback():
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        print(type(error).__name__, [(frame.filename, frame.lineno) for frame in frames])


def make_trainer(torch):
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def train(batch):
        with torch.profiler.record_function("forward"):
            loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return train, torch.utils.data.DataLoader(torch.rand(12, 4), batch_size=4, shuffle=True)


def pytorch():
    import torch
    from torch.utils.data import DataLoader, IterableDataset

    print(type(torch.__loader__), vars(torch.__loader__))
    train, loader = make_trainer(torch)
    print([train(batch).item() for batch in loader], torch.rand(1).item())
    for twin in pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader):
        print(next(iter(twin)).sum().item())
    iterator = iter(loader)
    print(inspect.signature(iterator._reset), type(iterator)._reset.__qualname__)
    reference = weakref.ref(iterator)
    next(iterator)
    del iterator
    print("freed", reference() is None)

    class Overlong(IterableDataset):
        def __len__(self):
            return 1

        def __iter__(self):
            yield from (1, 2)
            raise OSError("unreadable")

    overlong = DataLoader(Overlong(), pin_memory=True)
    with warnings.catch_warnings(record=True) as caught, showing_traceback():
        warnings.simplefilter("always")
        list(overlong)
    print([(warning.filename, warning.lineno) for warning in caught])
    with showing_traceback():
        torch.ones(1).backward()

    def annotated(x):
        with torch.autograd.profiler.record_function("scripted"):
            return x + 1

    if hasattr(torch.jit, "script"):
        print(torch.jit.script(annotated).code)
    print(torch.ops.profiler._record_function_enter_new in torch.fx.node._side_effectful_functions)
    with torch.device("cpu"), torch.profiler.profile() as profile:
        for batch in loader:
            train(batch)
    print(sorted((event.key, event.count) for event in profile.key_averages()))


def compiled():
    import torch
    from torch._dynamo.utils import counters

    def epoch(train, loader):
        return [train(batch) for batch in loader]

    class Eager(torch.utils.data.dataloader._SingleProcessDataLoaderIter):
        def __init__(self, loader):
            super().__init__(loader)

    for settings in {}, {"capture_profiler_record_function": True}:
        torch.compiler.reset()
        train, loader = make_trainer(torch)
        with torch._dynamo.config.patch(settings):
            for _ in range(2):
                losses = torch.compile(epoch, backend="aot_eager")(train, loader)
                print([loss.item() for loss in losses])
            print(torch.compile(lambda: next(Eager(loader)) + 1, backend="eager")())  # noqa: B023
        breaks = sorted(counters["graph_break"].values())
        print(dict(counters["frames"]), dict(counters["stats"]), breaks)


def tensorflow():
    import keras
    import numpy as np
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    dataset = tf.data.Dataset.range(8).shuffle(8)
    print([int(number) for number in dataset])

    @tf.function
    def total(dataset):
        iterator, result = iter(dataset), tf.constant(0, tf.int64)
        for number in iterator:
            result += number
        return result

    print(int(total(dataset)), len(total.get_concrete_function(dataset).graph.get_operations()))
    iterator = iter(dataset)
    reference = weakref.ref(iterator._iterator_resource)
    print(int(tf.function(lambda batches: next(batches))(iterator)))
    del iterator
    gc.collect()
    print("freed", reference() is None)
    with showing_traceback():
        iter(dataset.take(0)).get_next()
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with contextlib.redirect_stdout(io.StringIO()):
        history = model.fit(np.random.rand(16, 2), np.ones(16), batch_size=4, epochs=2).history
    print(history)


if __name__ == "__main__":
    for subject in sys.argv[1:]:
        globals()[subject]()
