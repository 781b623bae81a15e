"""The hooks that mark a framework's steps without probes. The job must not notice them."""

import os
import pathlib
import shutil
import sys
import tempfile
import textwrap

import pytest

from harness import (
    BUILD,
    FREE_THREADED_VERSIONS,
    PYTHON_VERSIONS,
    ROOT,
    STALLPLANE,
    WORKLOADS,
    Recording,
    interpreter,
    needs_root,
    record,
    run,
    thorough,
)
from python_jobs import environment, run_job
from unprivileged import NO_BTF, NO_PRIVILEGES, record_unprivileged
from users import ALICE, PYTHON

pytestmark = pytest.mark.parallel

OBSERVANT_JOB = ROOT / "tests/programs/observant_job.py"
PLAIN = {**{k: v for k, v in os.environ.items() if k != "PYTHONPATH"}, "OMP_NUM_THREADS": "1"}
# Each step takes well under the 10 ms between two sweeps.
SHORT_STEPS = """
import sys, time, torch
def train_epochs(epochs, **options):
    weights = torch.ones(4, requires_grad=True)
    optimizer = torch.optim.SGD([weights], lr=0.1) if options else None
    loader = torch.utils.data.DataLoader(torch.ones(100, 4), **options)
    for _ in range(epochs):
        for batch in loader:
            starts.append(time.monotonic_ns())
            (batch * weights).sum().backward()
            if optimizer:
                optimizer.step()
starts = []
"""
SHOW_START_UP = """
import sys
print(sys.path, sorted(set(sys.modules) - {"__future__", "zlib", "zipimport"}))
print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
"""
HAS_HOOKS = (
    "import sys; print(any(type(f).__module__ == 'stallplane._hooks' for f in sys.meta_path))"
)


def loops_of(recording):
    return [(loop["source"], len(loop["steps"])) for loop in recording.report["loops"]]


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


def assert_unchanged(directory, *job, env=PLAIN):
    """Runs the job with and without the hooks, and compares all that it prints."""
    plain = run(*job, env=env, cwd=directory)
    recording = record_unprivileged(directory / "logs", *job, env=env, cwd=directory)
    assert recording.stdout == plain.stdout != ""
    return plain, recording


# Steps.


@pytest.mark.parametrize("workers", [None, thorough("fork"), thorough("spawn")])
def test_pytorchs_steps_are_exact_however_short(tmp_path, workers):
    options = f"num_workers=1, multiprocessing_context={workers!r}" if workers else ""
    source = (
        SHORT_STEPS + f"if __name__ == '__main__':\n train_epochs(3, {options}); print(*starts)"
    )
    recording = record_unprivileged(
        tmp_path, sys.executable, write(tmp_path / "job.py", source), env=PLAIN
    )
    assert loops_of(recording) == [("pytorch", 300)]
    for step, start_ns in zip(recording.steps, map(int, recording.stdout.split()), strict=True):
        assert step["start_ns"] < step["start_ns"] + step["input_ns"] <= start_ns < step["end_ns"]


@pytest.mark.parametrize(
    "shape", ["raising", "zipped", "generator", "forked", "persistent", "phases"]
)
@pytest.mark.thorough
def test_pytorch_loops_of_awkward_shapes_have_their_own_counts(tmp_path, shape):
    recording = record_unprivileged(
        tmp_path, sys.executable, WORKLOADS / "torch_loops.py", shape, env=PLAIN
    )
    counts = [
        int(recording.printed(key)) for key in ("progress", "evaluated") if key in recording.stdout
    ]
    assert loops_of(recording) == [("pytorch", count) for count in counts if count]


@pytest.mark.parametrize(
    ("script", "evaluated"), [("hf_trainer.py", 5 * 8), ("lightning_job.py", 2 + 6 * 8)]
)
@pytest.mark.thorough
def test_trainers_have_the_steps_of_their_progress_bars(tmp_path, script, evaluated):
    recording = record_unprivileged(tmp_path, sys.executable, WORKLOADS / script, env=PLAIN)
    assert loops_of(recording) == [
        ("pytorch", int(recording.printed("progress"))),
        ("pytorch", evaluated),
    ]


@pytest.mark.parametrize(
    ("backend", "feed", "trained", "evaluated"),
    [
        ("tensorflow", "arrays", 36, 12),
        thorough("tensorflow", "generated", 36, 12),
        # The hooks cannot see inside a tf.function, which here fetches four batches.
        thorough("tensorflow", "grouped", 36 // 4, 12 // 4),
        thorough("jax", "arrays", 36, 12),
        thorough("jax", "generated", 36, 12),
        # On PyTorch, Keras fetches one more batch to build the model, and does not train on it.
        thorough("torch", "arrays", 36, 12 + 1),
    ],
)
def test_keras_steps_are_exact_on_each_backend(tmp_path, backend, feed, trained, evaluated):
    job = sys.executable, WORKLOADS / "keras_epochs.py", feed
    loops = record_unprivileged(tmp_path, *job, env={**PLAIN, "KERAS_BACKEND": backend}).report[
        "loops"
    ]
    assert [(len(loop["steps"]), loop["evaluation"]) for loop in loops] == [
        (trained, False),
        (evaluated, True),
    ]
    assert "inferred" not in [loop["source"] for loop in loops]


@pytest.mark.thorough
def test_start_marks_only_the_steps_of_each_of_its_recordings(tmp_path):
    source = SHORT_STEPS + textwrap.dedent("""
        for name, epochs in ("first", 1), ("second", 2):
            train_epochs(1)
            with profiler.Profile(name):
                train_epochs(epochs)
    """)
    run_job(tmp_path, source, prefix=NO_PRIVILEGES, STALLPLANE_NO_SUDO=1)
    assert loops_of(Recording(tmp_path / "first")) == [("pytorch", 100)]
    assert loops_of(Recording(tmp_path / "second")) == [("pytorch", 200)]


@pytest.mark.thorough
def test_start_under_record_gives_both_each_step_once(tmp_path):
    source = (
        SHORT_STEPS
        + "import stallplane\ntrain_epochs(1)\nwith stallplane.Profile('own'): train_epochs(2)"
    )
    options = {"env": environment(STALLPLANE_NO_SUDO=1), "cwd": tmp_path}
    outer = record_unprivileged(tmp_path / "outer", sys.executable, "-c", source, **options)
    assert loops_of(Recording(tmp_path / "own")) == [("pytorch", 200)]
    assert sum(count for _, count in loops_of(outer)) == 300


@pytest.mark.thorough
@pytest.mark.serial
def test_where_the_hooks_cannot_run_steps_are_inferred_and_say_so(tmp_path):
    job = sys.executable, "-E", WORKLOADS / "torch_no_workers.py", "--steps", 20
    recording = record_unprivileged(tmp_path, *job, env=PLAIN)
    assert recording.report["loops"][0]["source"] == "inferred"
    assert "inferred" in recording.stderr


@pytest.mark.parametrize("version", ["99.0", "2.5.0", "unknown"])
def test_a_framework_that_is_not_as_expected_is_left_alone_with_a_warning(tmp_path, version):
    write(tmp_path / "torch/__init__.py", f"__version__ = {version!r}")
    job = "import torch; print(sorted(vars(torch)), sorted(vars(torch.__loader__)))"
    _, recording = assert_unchanged(tmp_path, sys.executable, "-c", job)
    assert f"PyTorch {version} cannot be marked" in " ".join(recording.report["warnings"])


# What the job can see.


@pytest.mark.parametrize(
    ("subject", "backend"),
    [
        thorough("pytorch", ""),
        thorough("compiled", ""),
        thorough("tensorflow", "tensorflow"),
        thorough("tensorflow", "jax"),
    ],
)
def test_results_tracebacks_and_compiled_code_are_the_same(tmp_path, subject, backend):
    _, recording = assert_unchanged(
        tmp_path, sys.executable, OBSERVANT_JOB, subject, env={**PLAIN, "KERAS_BACKEND": backend}
    )
    assert recording.records("mark", source="tensorflow" if backend else "pytorch")


def test_a_framework_that_fails_to_import_has_the_same_traceback(tmp_path):
    write(tmp_path / "torch/__init__.py", "raise OSError('no such library')")
    job = "import traceback\ntry: import torch\nexcept OSError: print(traceback.format_exc())"
    assert_unchanged(tmp_path, sys.executable, "-c", job)


def test_looking_for_a_framework_imports_nothing(tmp_path):
    """A finder runs under the global import lock, so an import there could deadlock."""
    write(tmp_path / "torch/__init__.py", "")
    job = "import importlib.util as u, sys; u.find_spec('torch'); print('ctypes' in sys.modules)"
    assert_unchanged(tmp_path, sys.executable, "-c", job)


@pytest.mark.parametrize(
    "body", [None, "print('mine')", "raise ValueError('mine')", "import absent"]
)
def test_the_users_sitecustomize_runs_as_it_would_have(tmp_path, body):
    own = {"PYTHONPATH": str(write(tmp_path / "own/sitecustomize.py", body).parent)} if body else {}
    plain, recording = assert_unchanged(
        tmp_path, sys.executable, "-B", "-c", SHOW_START_UP, env={**PLAIN, **own}
    )
    assert recording.stderr.startswith(plain.stderr) and recording.stderr.count(
        "Error"
    ) == plain.stderr.count("Error")


@pytest.mark.parametrize("flag", ["-I", "-E", "-S"])
def test_an_isolated_python_runs_unchanged(tmp_path, flag):
    """Under -S nothing runs that could remove the hooks' folder from sys.path."""
    job = HAS_HOOKS if flag == "-S" else f"{SHOW_START_UP}\n{HAS_HOOKS}"
    assert_unchanged(tmp_path, sys.executable, flag, "-c", job)


@pytest.mark.parametrize(
    "version", ["3.8", "3.15", *map(thorough, PYTHON_VERSIONS[:-1] + FREE_THREADED_VERSIONS)]
)
def test_each_python_in_the_job_starts_quietly_and_runs_the_hooks(tmp_path, version):
    write(tmp_path / "torch/__init__.py", "__version__ = '0.1'")
    job = (
        "sh",
        "-c",
        '"$0" -B -X dev -W error -c "import sys, torch; print(sys.path)" 2>&1',
        interpreter(version),
    )
    _, recording = assert_unchanged(tmp_path, *job)
    assert "PyTorch 0.1 cannot be marked" in " ".join(recording.report["warnings"])


def test_a_python_that_outlives_the_recording_starts_as_usual(tmp_path):
    path = record_unprivileged(tmp_path, "printenv", "PYTHONPATH", env=PLAIN).stdout.strip()
    done = run(sys.executable, "-c", HAS_HOOKS, env={**PLAIN, "PYTHONPATH": path})
    assert (done.stdout, done.stderr) == ("False\n", "")


@pytest.mark.parametrize(
    "line",
    [
        "PYTHONPATH=${PYTHONPATH:-src}",
        ": ${PYTHONPATH=src}",
        '[ -z "$PYTHONPATH" ] && PYTHONPATH=src',
    ],
)
@pytest.mark.parametrize("is_in_file", [False, True])
def test_a_scripts_default_for_the_path_still_applies(tmp_path, line, is_in_file):
    source = f"{line}; echo $PYTHONPATH"
    job = [write(tmp_path / "train.sh", source)] if is_in_file else ["-c", source]
    plain, recording = assert_unchanged(tmp_path, "sh", *job)
    assert plain.stdout == "src\n" and "default for PYTHONPATH" in recording.stderr


def test_a_script_that_only_adds_to_the_path_keeps_the_hooks(tmp_path):
    source = f'PYTHONPATH=src:${{PYTHONPATH:-}} exec {sys.executable} -c "{HAS_HOOKS}"'
    assert record_unprivileged(tmp_path, "sh", "-c", source, env=PLAIN).stdout == "True\n"


def test_the_hooks_can_be_turned_off(tmp_path):
    job = "sh", "-c", "echo ${PYTHONPATH-unset}"
    assert_unchanged(tmp_path, *job, env={**PLAIN, "STALLPLANE_NO_HOOKS": "1"})


@needs_root
def test_the_hooks_reach_a_job_under_sudo_on_a_kernel_with_no_btf():
    with tempfile.TemporaryDirectory() as name:
        home = pathlib.Path(name)
        for path in STALLPLANE, BUILD / "libstallplane.so.0":
            shutil.copy(path, home)
        os.chown(home, ALICE, ALICE)
        options = {"env": {**PLAIN, "SUDO_UID": str(ALICE), "SUDO_GID": str(ALICE)}, "cwd": home}
        recording = record(
            home / "logs",
            PYTHON[0],
            "-c",
            HAS_HOOKS,
            binary=home / "stallplane",
            prefix=NO_BTF,
            **options,
        )
    assert recording.stdout == "True\n"
