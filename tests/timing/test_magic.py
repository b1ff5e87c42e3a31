"""How `%cuda_time` reads its line, and what its errors keep."""

import gc
import weakref

import pytest
from IPython.core.interactiveshell import InteractiveShell

import gpulab
from tests.support import SAXPY_PTX, vectors


@pytest.fixture
def shell(sim):
    shell = InteractiveShell.instance()
    gpulab.load_ipython_extension(shell)
    shell.user_ns.update(zip("xy", vectors(), strict=True), launch=gpulab.compile_ptx(SAXPY_PTX)["saxpy"][4, 256])
    yield shell
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("line", ["launch(2.0, x, y, 1024)", "1 / 0", "--bytes y pass", "--bytes missing pass"])
def test_an_error_holds_no_variable(shell, line):
    reference = weakref.ref(shell.user_ns["y"])
    with pytest.raises((gpulab.GpuLabError, ZeroDivisionError)) as caught:
        shell.run_line_magic("cuda_time", line)
    del shell.user_ns["y"]
    gc.collect()
    assert caught.value.__traceback__ and reference() is None
