"""CUDA where Python is expected."""

import numpy as np
import pytest

import gpulab
from gpulab.magics.mistakes import MistakeFinder
from tests.support import SAXPY_CUDA, SAXPY_PTX


@pytest.fixture
def saxpy(shell, sim):
    shell.run_cell(f"%%ptx\n{SAXPY_PTX}").raise_error()
    return shell.user_ns["saxpy"]


def error_of(shell, cell):
    result = shell.run_cell(cell)
    return result.error_before_exec or result.error_in_exec


@pytest.mark.parametrize(
    ("typed", "advised"),
    [
        ("saxpy<<<4, 256>>>(2.0, x, y, 1000)", "saxpy[4, 256](2.0, x, y, 1000)"),
        ("saxpy <<< (n + 255) / 256, 256 >>> (2.0f, x, y, n);  // it's", "saxpy[(n + 255) // 256, 256](2.0, x, y, n)"),
        ("saxpy<<<dim3(4, 1), dim3(256, 1), 0, 0>>>(2, x, y, n);", "saxpy[(4, 1), (256, 1)](2, x, y, n)"),
        ("saxpy<<<4, 256, 8 * sizeof(float)>>>(2, x, y, n)", "saxpy.configure(4, 256, shared=8 * 4)(2, x, y, n)"),
        ("if n: {'a': saxpy}['a']<<<4,256>>>(2, x, y, n)", "if n: {'a': saxpy}['a'][4, 256](2, x, y, n)"),
    ],
)
def test_a_launch_with_chevrons_is_given_the_line_to_write(shell, saxpy, capsys, typed, advised):
    error = error_of(shell, f"\nn = 1000\n{typed}\n")
    assert (error.line, str(error).split("\n")[-1].strip()) == (3, advised)
    assert "Traceback" not in (shown := capsys.readouterr().out) and advised in shown
    shell.run_cell(f"n = 1000\n{advised}").raise_error()
    assert (shell.user_ns["y"] == 2 * np.arange(1000) + 1).all()


@pytest.mark.parametrize(
    ("typed", "advised"),
    [
        ("reduce<float, 256><<<4, 256>>>(x)", 'reduce["float, 256"][4, 256](x)'),
        ("%cuda_time k<<<4, 256>>>(x)", "%cuda_time k[4, 256](x)"),
        (f"%%cuda --run k<<<4, 256>>>(x)\n{SAXPY_CUDA}", "%%cuda --run k[4, 256](x)"),
        ("%%time\nk<<<4, 256>>>(x)", "k[4, 256](x)"),
    ],
)
def test_so_is_one_with_a_template_or_under_a_magic(shell, typed, advised):
    assert str(error_of(shell, typed)).endswith(f"\n    {advised}")


@pytest.mark.parametrize(
    ("cell", "line", "advice"),
    [
        (SAXPY_CUDA, 1, "Write %%cuda as the cell's first line."),
        (f"#include <stdio.h>\n// it's a kernel\n{SAXPY_CUDA}int main() {{ k<<<1, 1>>>(); }}", 3, "Write %%cuda as"),
        ('extern "C" __global__ void k() {}', 1, "Write %%cuda as"),
        (f"import numpy\n{SAXPY_CUDA}", 2, "Move its Python to another cell."),
        (SAXPY_PTX, 1, "Write %%ptx as the cell's first line."),
        (f"// adds\n.version 8.0\n.target sm_80\n{SAXPY_PTX}", 2, "Write %%ptx as"),
        (f"%cuda\n{SAXPY_CUDA}", 1, "Write %%cuda."),
        (f"\n%ptx -n mine\n{SAXPY_PTX}", 2, "Write %%ptx."),
        (f"# My kernel\n%%cuda\n{SAXPY_CUDA}", 2, "Move the comment below it, and start that with //."),
        (f"// My kernel\n\n%%ptx\n{SAXPY_PTX}", 3, "Move the comment below it"),
        (f"import numpy\n%%ptx\n{SAXPY_PTX}", 2, "Move what is above it to a cell of its own."),
    ],
)
def test_a_magic_that_is_missing_or_out_of_place_is_named(shell, cell, line, advice):
    error = error_of(shell, cell)
    assert isinstance(error, gpulab.CompileError)
    assert advice in str(error) and error.line == line


@pytest.mark.parametrize(
    ("cell", "raised"),
    [
        (f'source = """\n%%cuda\n{SAXPY_CUDA}k<<<1, 2>>>();\n{SAXPY_PTX}"""  # k<<<1, 2>>>()', type(None)),
        (f'source = """\n{SAXPY_CUDA}"""\nprint(source', SyntaxError),
        (f'source = """\n{SAXPY_CUDA}', SyntaxError),
        ("cuda = 2\nrest = (7\n  %cuda)", type(None)),
        ("_global_ = 1\n_global_ if x is y else 2", type(None)),
        ("for i in range(3)\n    pass", SyntaxError),
        ("1 <<< 2", SyntaxError),
        ("1 / 0", ZeroDivisionError),
        (f"%%capture\n%%ptx\n{SAXPY_PTX}", type(None)),
    ],
)
def test_python_and_its_errors_are_left_alone(shell, sim, cell, raised):
    assert isinstance(error_of(shell, cell), raised)


def test_reloading_leaves_one_finder_and_a_terminal_can_still_ask_whether_input_is_complete(shell):
    manager = shell.input_transformer_manager
    assert sum(isinstance(each, MistakeFinder) for each in manager.cleanup_transforms) == 1
    assert manager.check_complete("k<<<1, 2>>>()")[0] == "invalid"


@pytest.mark.parametrize("method", ["", ".profile", ".time", ".trace", ".sanitize", ".bind"])
def test_a_kernel_with_no_shape_says_where_that_goes(shell, saxpy, method):
    error = error_of(shell, f"saxpy{method}(2.0, x, y, 1000)")
    assert isinstance(error, gpulab.LaunchError)
    assert f"saxpy[grid, block]{method}(...)" in str(error)
    shell.run_cell(f"saxpy[1, 32]{method}(2.0, x, y, 1000);").raise_error()


def test_a_kernel_does_not_claim_the_methods_of_a_launch(shell, saxpy):
    assert not hasattr(saxpy, "profile") and "profile" not in dir(saxpy)
    assert "saxpy[4, 256]" in str(error_of(shell, "saxpy<<4, 256>>(x)"))
