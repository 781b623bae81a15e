"""Differences between the frameworks' versions, on doubles. `make test-versions` uses real ones."""

import shutil

import pytest

from attaching import attach, running
from harness import BUILD, PROGRAMS, needs_probes, python, run

pytestmark = [needs_probes, pytest.mark.parallel]
DOUBLE = PROGRAMS / "double/libframework.so"
NO_FRAMEWORK = BUILD / "libstallplane.so"
# In the old ABI a string is one pointer, and its length lies before the text.
OLD_TORCH = """
struct object { long words[4]; };
struct object enter(const char **name)
    __asm__("_ZN5torch8autograd8profiler25record_function_enter_newERKSsRKSt8optionalISsE");
void leave(void) __asm__("_ZN2at14RecordFunctionD2Ev");
struct object enter(const char **name) { return (struct object){0}; }
void leave(void) {}
void turn(void) { char text[] = "Optimizer.step#SGD.step"; enter(&(const char *){text}); leave(); }
"""


def record_calls(directory, libraries, function):
    """Records a job that loads the libraries, and keeps calling a function of the first one."""
    job = f"""
import ctypes, time
first, *others = [ctypes.CDLL("{directory}/" + name) for name in {list(libraries)}]
print("ready", flush=True)
while True:
    first["{function}"]()
    time.sleep(0.01)
"""
    with running(*python(job)) as process:
        return attach(directory, "--pid", process.pid, "-d", "300ms")


def copy_all(directory, libraries):
    for name, source in libraries.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, directory / name)


def test_range_names_are_read_with_pytorchs_old_string_abi(tmp_path):
    run("gcc", "-xc", "-", "-shared", "-fPIC", "-o", tmp_path / "libtorch_cpu.so", input=OLD_TORCH)
    recording = record_calls(tmp_path, ["libtorch_cpu.so"], "turn")
    assert recording.records("mark", name="Optimizer.step#SGD.step")
    # There is a notice for each of the two functions that this double lacks.
    notices = [notice["text"] for notice in recording.records("notice")]
    assert len(notices) == 2 and all("PyTorch is not supported (2.1 to" in n for n in notices)


@pytest.mark.parametrize(
    "libraries",
    [
        {"jaxlib/xla_extension.so": DOUBLE},
        {"jaxlib/libjax_common.so": DOUBLE, "jaxlib/xla_extension.so": NO_FRAMEWORK},
    ],
    ids=["before 0.6", "with a stub"],
)
def test_jax_is_probed_in_either_library(tmp_path, libraries):
    libraries = {**libraries, "jaxlib/cpu/_lapack.so": NO_FRAMEWORK}
    copy_all(tmp_path, libraries)
    recording = record_calls(tmp_path, libraries, "PjitFunction_tp_vectorcall")
    assert recording.records("stack", trigger="jitted") and not recording.records("notice")


def test_a_version_with_an_unknown_library_is_reported_as_unsupported(tmp_path):
    libraries = {"jaxlib/cpu/_lapack.so": DOUBLE, "_pywrap_tfe.so": DOUBLE}
    copy_all(tmp_path, libraries)
    recording = record_calls(tmp_path, libraries, "PjitFunction_tp_vectorcall")
    warnings = " ".join(recording.report["warnings"])
    assert "jaxlib is not supported (0.4.30 to" in warnings
    assert "TensorFlow is not supported (2.13 to" in warnings
