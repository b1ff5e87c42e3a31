"""`%cuda_time` and `%%cuda_time`."""

import pytest

import gpulab
from tests.magics.test_kernels import run
from tests.support import SAXPY_PTX, vectors


@pytest.fixture
def shell(_shell, backend):
    _shell.reset()
    x, y = vectors()
    _shell.user_ns.update(saxpy=gpulab.compile_ptx(SAXPY_PTX)["saxpy"], x=x, y=y)
    return _shell


def test_a_statement_is_timed_with_its_flags_as_python(shell):
    timing = run(
        shell,
        "%cuda_time --bytes 3*x.nbytes --flops=(2 * len(x)) --warm saxpy[4, 256](2.0, x, y, {'n': 1000}['n'])  # it's $x",
    )
    assert (timing.bandwidth, timing.flops) == (
        12000 / timing.median,
        2000 / timing.median,
    ) and not timing._setting.cold
    assert (shell.user_ns["y"] == 1).all()


def test_a_cell_is_timed_and_its_names_are_not_kept(shell):
    timing = run(
        shell, "%%cuda_time --bytes 8\nx, y = y, x\nfor n in [len(x) for _ in y[:2]]:\n    saxpy[4, 256](2.0, x, y, n)"
    )
    assert timing.bandwidth == 8 / timing.median and "n" not in shell.user_ns and shell.user_ns["x"][5] == 5


def test_it_sees_a_functions_names_and_can_be_assigned(shell):
    cell = "def f(n):\n    t = %cuda_time saxpy[4, 256](2.0, x, y, n)\n    return t\nf(10)"
    assert run(shell, cell).median > 0


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        ("%cuda_time", "nothing to time"),
        ("%cuda_time --bytes", "needs a value"),
        ("%cuda_time --cold f()", "unrecognized arguments: --cold"),
        ("%cuda_time --bytes missing f()", "--bytes missing: NameError"),
        ("%%cuda_time x = 1\nx", "only flags"),
    ],
)
def test_a_mistake_is_named(shell, cell, complaint):
    with pytest.raises(gpulab.LaunchError, match=complaint):
        run(shell, cell)


def test_a_fault_shows_the_cells_own_line(shell):
    with pytest.raises(gpulab.KernelFault) as caught:
        run(shell, "%%cuda_time\nn = 1024\nsaxpy[4, 256](2.0, x, y, n)")
    assert "At line 3: saxpy[4, 256](2.0, x, y, n)" in caught.value._render_traceback_()


def test_the_help_has_the_flags_and_an_example(shell):
    text = shell.find_line_magic("cuda_time").__doc__
    assert "--flops EXPR" in text and "%cuda_time --bytes" in text
