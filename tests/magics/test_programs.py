import numpy as np
import pytest

import gpulab
from gpulab.toolchain.nvcc import find_nvcc
from tests.programs.samples import THRUST, VECTOR_ADD, adding

pytestmark = pytest.mark.nvrtc


def launch(shell):
    a, b = np.zeros(2, "f"), np.zeros(2, "f")
    shell.user_ns["add"][1, 2](a, b, 2)
    return b.tolist()


@pytest.mark.parametrize(
    "line", ["", '-c "-O3 -lm -Xcompiler -Wall"', '--compiler-args "--optimize 3 -std=c++17" --extended-lambda']
)
def test_a_program_runs_on_a_gpu_and_its_kernels_are_bound_everywhere(shell, backend, capsys, line):
    if backend == "gpu" and not find_nvcc():
        pytest.skip("needs nvcc")
    shell.run_cell(f"%%cuda {line}\n{VECTOR_ADD}").raise_error()
    output = capsys.readouterr().out
    assert ("last = 0.5" in output, "host code did not run" in output) == (backend == "gpu", backend == "sim")
    assert launch(shell) == [0.5, 0.5]


def test_a_program_with_no_kernel_says_only_that_it_did_not_run(shell, sim, capsys):
    shell.run_cell(f"%%cuda\n{THRUST}").raise_error()
    output = capsys.readouterr().out
    assert "did not run" in output and "kernels are bound" not in output


def test_a_kernel_can_use_device_functions_from_a_file_beside_its_header(shell, backend, tmp_path, monkeypatch):
    if backend == "gpu" and not find_nvcc():
        pytest.skip("needs nvcc")
    monkeypatch.chdir(tmp_path)
    shell.run_cell("%%writefile half.cuh\n__device__ float a_half();\nvoid greet();")
    shell.run_cell(
        '%%writefile half.cu\n#include <cstdio>\n__device__ float a_half() { return 0.5f; }\nvoid greet() { puts("hi"); }'
    )
    shell.run_cell("%%cuda\n" + adding('#include "half.cuh"', "a_half()", "int main() { greet(); }")).raise_error()
    assert launch(shell) == [0.5, 0.5]


def test_with_no_nvcc_the_error_has_the_install_line_and_the_kernels_are_bound(shell, cupy, monkeypatch):
    monkeypatch.setattr("gpulab.programs.building.find_nvcc", lambda: None)
    error = shell.run_cell(f"%%cuda\n{VECTOR_ADD}").error_in_exec
    assert isinstance(error, gpulab.UnsupportedError) and "pip install" in str(error)
    assert launch(shell) == [0.5, 0.5]


def test_loading_a_file_says_that_its_main_did_not_run(shell, backend, tmp_path, capsys):
    (tmp_path / "add.cu").write_text(VECTOR_ADD)
    shell.run_cell(f"%cuda_load {tmp_path / 'add.cu'}").raise_error()
    assert "main() did not run" in capsys.readouterr().out and launch(shell) == [0.5, 0.5]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-t", "%cuda_time"),
        ("--timeit", "%cuda_time"),
        ('-p -a "--set full"', ".profile("),
        ("--profiler=nsys", ".profile("),
        ("-g mine", "%%writefile"),
    ],
)
def test_nvcc4jupyters_other_flags_get_gpulabs_way(shell, line, words):
    error = shell.run_cell(f"%%cuda {line}\n{VECTOR_ADD}").error_in_exec
    assert isinstance(error, gpulab.CompileError) and words in str(error)
