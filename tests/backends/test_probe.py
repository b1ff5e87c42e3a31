"""Broken installs, each with a small stand-in for the driver."""

import shutil
import subprocess
import sys

import pytest

import gpulab
from tests.support import SAXPY_PTX, run_python

ATTEMPT = f"""
import gpulab, numpy as np
kernel = gpulab.compile_ptx({SAXPY_PTX!r})["saxpy"]
for _ in range(2):
    try:
        kernel[1, 1](1.0, np.ones(1, "f"), y := np.ones(1, "f"), 1)
        print("ran:", y[0])
    except gpulab.BackendError as error:
        print(error)
"""


@pytest.fixture
def with_driver(tmp_path):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs a C compiler on Linux")

    def run(status, version=12090, before="", after="", **environment):
        (tmp_path / "driver.c").write_text(f"""
            #include <unistd.h>
            int cuInit(unsigned flags) {{ write(1, "<init>", 6); return {status}; }}
            int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}
            int cuDeviceGetCount(int* count) {{ *count = 1; return 0; }}
        """)
        subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1", tmp_path / "driver.c"], check=True)
        environment = {"GPULAB_BACKEND": "", "LD_LIBRARY_PATH": str(tmp_path)} | environment
        return run_python(f"import sys; sys.stderr = sys.stdout\n{before}{ATTEMPT}{after}", **environment)

    return run


@pytest.mark.parametrize(
    ("status", "diagnosis", "remedy"),
    [(34, "toolkit's stub", "LD_LIBRARY_PATH"), (803, "does not match", "Reboot"), (999, "error 999", "nvidia-smi")],
)
def test_a_failing_driver_is_named_and_called_once(with_driver, tmp_path, status, diagnosis, remedy):
    output = with_driver(status)
    assert diagnosis in output and remedy in output and str(tmp_path) in output
    assert output.count("<init>") == 1


def test_with_no_gpu_auto_picks_the_simulator_and_says_why_once(with_driver):
    output = with_driver(100, after="gpulab.use('auto')", CUDA_VISIBLE_DEVICES="")
    assert output.count("using its simulator") == output.count("CUDA_VISIBLE_DEVICES is ''") == 1
    assert output.count("ran: 2.0") == 2


def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_simulator(with_driver):
    output = with_driver(100, GPULAB_BACKEND="gpu")
    assert "finds no GPU" in output and "ran:" not in output


def test_a_broken_install_is_an_error_but_the_simulator_can_be_chosen(with_driver):
    after = "print(kernel[1, 1].sanitize(1.0, y, y, 1) == []); gpulab.use('sim'); kernel[1, 1](2.0, y, y, 1); print(y)"
    output = with_driver(803, after=after)
    assert "ran:" not in output and 'gpulab.use("sim")' in output and output.endswith("True\n[3.]\n")


def test_choosing_the_simulator_is_silent_and_leaves_the_driver_alone(with_driver):
    assert with_driver(999, GPULAB_BACKEND="sim") == "ran: 2.0\n" * 2


def test_a_shadowed_wsl_driver_is_recognised(with_driver):
    before = "from gpulab.backends.gpu import probe; probe._WSL_DRIVER = probe.__file__"
    assert "hides the Windows driver" in with_driver(100, before=before)


def test_an_old_driver_is_told_apart(with_driver):
    assert "supports CUDA 11" in with_driver(0, version=11080)


def test_two_cupy_wheels_are_named(with_driver, tmp_path):
    for name in ("cupy_cuda12x", "cupy_cuda13x"):
        (tmp_path / f"{name}-14.0.0.dist-info").mkdir()
    output = with_driver(0, before=f"import sys; sys.path.append({str(tmp_path)!r})")
    assert "pip uninstall cupy-cuda12x cupy-cuda13x" in output


@pytest.mark.nvrtc
def test_a_gpu_without_cupy_gives_the_install_line(with_driver):
    output = with_driver(0, version=13000, before="import sys; sys.modules['cupy'] = None")
    assert "CuPy is not installed" in output and 'pip install ".[cuda1' in output


def test_asking_for_a_gpu_that_is_not_there_keeps_the_simulator(no_gpu, sim):
    with pytest.raises(gpulab.BackendError, match="GPU"):
        gpulab.use("gpu")
    assert "loaded on the simulator" in repr(gpulab.compile_ptx(SAXPY_PTX))


@pytest.mark.parametrize("choice", ["cpu", 1.5, None, True, -1, 99])
def test_an_impossible_choice_is_refused(choice):
    with pytest.raises(gpulab.BackendError):
        gpulab.use(choice)


def test_a_misspelt_environment_variable_is_named():
    assert "GPULAB_BACKEND is 'gup'" in run_python(ATTEMPT, GPULAB_BACKEND="gup")
