"""The Keras callback in a real `fit`. Importing Keras is slow, so one job runs every case."""

import contextlib
import json

import pytest

from harness import Recording, ask_xprof, needs_probes
from python_jobs import numbers, run_job
from viewer_servers import Viewers

pytestmark = pytest.mark.parallel

JOB = """
    import contextlib, io, json, keras, numpy
    said = {}
    def fit(name, profile_batch, *others, options=QUICK, at_once=1, **arguments):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse", steps_per_execution=at_once)
        callback = profiler.keras.Profiler(name, profile_batch, options)
        data = numpy.ones((32, 4)), numpy.ones((32, 1))
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            history = model.fit(*data, batch_size=4, epochs=3, verbose=0, validation_data=data,
                                callbacks=[callback, *others], **arguments)
            callback.on_train_end()
        assert len(history.epoch) == 3
        said[name] = errors.getvalue()

    fit("pair", (10, 20), options=None)
    if keras.backend.backend() == "tensorflow":
        fit("text", "10,20")
        fit("one", 5)
        fit("zero", 0)
        fit("partly", (22, 40))
        fit("never", (100, 200))
        fit("just never", (25, 30))
        fit("grouped", (3, 6), at_once=4)
        fit("/dev/null/unwritable", 5)
        meddler = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: batch == 3 and not said.get("stopped")
            and said.update(stopped=bool(profiler.stop())))
        fit("stopped early", (2, 6), meddler)
        with profiler.Profile("outer", QUICK), profiler.Trace("another fit"):
            fit("second", 5)
        for wrong in -1, (20, 10), "ten", (1, 2, 3), 2.5, None:
            assert "profile_batch is" in raises(ValueError, profiler.keras.Profiler, "x", wrong)
    raises(profiler.UnavailableError, profiler.stop)
    print(json.dumps(said))
"""


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keras")
    return directory, json.loads(run_job(directory, JOB, KERAS_BACKEND="tensorflow").stdout)


@pytest.mark.parametrize(
    ("name", "batches"),
    [
        ("pair", range(10, 21)),
        ("text", range(10, 21)),
        ("one", [5]),
        ("partly", [22, 23, 24]),
        ("grouped", [1, 5]),
        ("stopped early", [2, 3, 4, 5]),
    ],
)
def test_the_requested_batches_are_the_steps(fits, name, batches):
    assert numbers(Recording(fits[0] / name)) == list(batches)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("partly", "profile_batch is 22 to 40, but training ended after batch 24"),
        ("never", "nothing was profiled: profile_batch is 100 to 200, and training had 24"),
        ("just never", "nothing was profiled"),
        ("/dev/null/unwritable", "training goes on without the profiler: cannot create"),
        ("second", "a profiler is already running"),
    ],
)
def test_problems_are_reported_and_training_continues(fits, name, message):
    assert message in fits[1][name]


def test_no_files_are_left_if_nothing_was_profiled(fits):
    assert fits[1]["zero"] == ""
    for name in "zero", "never", "just never", "second":
        assert not list(fits[0].glob(f"{name}/plugins/profile/*"))


@pytest.mark.thorough
def test_both_viewers_open_every_profile_from_the_directory_above(fits, tmp_path):
    with contextlib.ExitStack() as stack:
        runs = Viewers(stack, tmp_path / "logs").runs(fits[0])
    assert all(runs.values()) and {name.split("/")[0] for name in runs} == {
        *("pair", "text", "one", "partly", "grouped", "stopped early", "outer")
    }


@needs_probes
def test_xprof_has_the_steps_and_tf_datas_fetches_are_their_input(fits):
    recording = Recording(fits[0] / "pair")
    assert len(ask_xprof(recording.xspace, "input")["input"]) == 9
    assert all(step["input_ns"] for step in recording.steps)


@pytest.mark.thorough
def test_on_another_backend_the_fetch_between_the_hooks_is_input(tmp_path):
    run_job(tmp_path, JOB.replace("options=None", "options=QUICK"), KERAS_BACKEND="jax")
    recording = Recording(tmp_path / "pair")
    assert numbers(recording) == list(range(10, 21))
    assert all(step["input_ns"] for step in recording.steps)
