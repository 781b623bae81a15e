"""GPU health: stallplane-nvml and the report on its readings, with the NVML double."""

import pathlib

import pytest

from cuda_double import DOUBLE, kernels_by_step, record_puppet

pytestmark = pytest.mark.parallel

BUSY = """
cuda.cuInit(0)
marks = loaded("libstallplane.so.0")
for number in range(1, {steps} + 1):
    marks.stallplane_step_begin(u64(number))
    cuda.double_run_kernel(u64(250 * MS))
    marks.stallplane_step_end()
"""


def health_of(recording):
    used, other = recording.report["gpu"]["health"]
    assert used["used"] and not other["used"] and not other["problems"]
    return used


def test_an_unhealthy_gpu_is_described_and_throttling_is_the_cause(tmp_path):
    faults = "hot narrow shared errors xid"
    recording = record_puppet(tmp_path, BUSY.format(steps=12), DOUBLE_NVML=faults)
    health = health_of(recording)
    assert (health["clock_mhz"], health["max_clock_mhz"], health["throttles"]) == (
        600,
        1500,
        ["heat"],
    )
    assert (health["memory_errors"], health["link_errors"], health["xids"]) == (1, 1, [63])
    assert (health["pcie_width"], health["other_processes"]) == (4, 1)
    finding = recording.report["findings"][0]
    assert (finding["cause"], round(finding["share"], 1)) == ("gpu_throttled", 0.6)
    assert "GPU 0 is throttled by heat for 100% of the time: 600 MHz" in finding["evidence"][1]
    for words in "Xid error 63", "uncorrectable memory error", "narrowed to x4":
        assert words in " ".join(recording.stderr.split())


def test_readings_that_an_old_gpu_lacks_are_null(tmp_path):
    health = health_of(record_puppet(tmp_path, BUSY.format(steps=4), DOUBLE_NVML="old"))
    unknown = "throttles", "memory_errors", "link_errors", "other_processes", "xids"
    assert [health[key] for key in unknown] == [None] * 5
    assert (health["clock_mhz"], health["problems"]) == (1500, [])


def test_a_gpu_that_has_fallen_off_the_bus_is_named(tmp_path):
    recording = record_puppet(tmp_path, BUSY.format(steps=4), DOUBLE_NVML="lost")
    assert health_of(recording)["problems"] == ["GPU 0 has fallen off the bus"]


def helpers_with(setting):
    def is_one(process):
        try:
            name, environ = (
                (process / "comm").read_text(errors="replace"),
                (process / "environ").read_bytes(),
            )
        except OSError:
            return False
        return name.startswith("stallplane-nvml") and setting.encode() in environ

    return list(filter(is_one, pathlib.Path("/proc").glob("[0-9]*")))


@pytest.mark.parametrize("state", ["stuck", "missing"])
def test_a_stuck_or_missing_nvml_does_not_affect_the_rest_of_the_recording(tmp_path, state):
    libraries = tmp_path / "lib"
    libraries.mkdir()
    for name in "libcuda.so.1", "libcupti.so.13", *["libnvidia-ml.so.1"] * (state == "stuck"):
        (libraries / name).symlink_to(DOUBLE / name)
    settings = {"DOUBLE_NVML": state, "LD_LIBRARY_PATH": libraries}
    recording = record_puppet(tmp_path, BUSY.format(steps=3), **settings)
    assert kernels_by_step(recording.steps) == [1] * 3 and recording.report["complete"]
    if state == "stuck" or not pathlib.Path("/dev/nvidiactl").exists():
        assert recording.report["gpu"]["health"] is None
    assert not helpers_with(str(libraries))
