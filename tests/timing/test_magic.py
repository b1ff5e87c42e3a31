"""How `%cuda_time` reads its line, and what its errors keep."""

import gc
import sys
import weakref

import pytest
from IPython.core.interactiveshell import InteractiveShell

import gpulab
from tests.support import SAXPY_PTX, vectors


@pytest.fixture
def shell(sim, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython puts its own there.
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


@pytest.mark.parametrize("flag", ["--bytes sizes['a']", '--bytes=sizes["a"]', '--bytes "3 * 4"', "--bytes='3 * 4'"])
def test_a_flags_value_keeps_the_quotes_inside_it(shell, flag):
    shell.user_ns["sizes"] = {"a": 12}
    timing = shell.run_line_magic("cuda_time", f"{flag} launch(2.0, x, y, 9)")
    assert timing.bandwidth == 12 / timing.median


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--bytes 3 * x.nbytes f()", "Put it in parentheses"),
        ("--flops n // 2 f()", "Put it in parentheses"),
        ("-n 10 f()", "-n is a flag of %timeit"),
        ("-r7 -n10 f()", "-r is a flag of %timeit"),
        ("-o f()", "t = %cuda_time"),
    ],
)
def test_words_that_are_not_python_are_explained(shell, line, complaint):
    with pytest.raises(gpulab.LaunchError, match=complaint):
        shell.run_line_magic("cuda_time", line)


@pytest.mark.parametrize("line", ["-r", "-r - r", "-r -r", "-r if r else r", "--bytes 8 *a, b = r, r"])
def test_python_that_looks_like_them_is_timed(shell, line):
    shell.user_ns["r"] = 1
    assert shell.run_line_magic("cuda_time", line).samples
