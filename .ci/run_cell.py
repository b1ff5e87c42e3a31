"""Runs a cell of each language from the installed package."""

from importlib import resources, util

from IPython.core.interactiveshell import InteractiveShell

import gpulab

assert "site-packages" in gpulab.__file__, gpulab.__file__
assert (resources.files("gpulab") / "py.typed").is_file()
shell = InteractiveShell.instance()
shell.run_cell("%load_ext gpulab").raise_error()
shell.run_cell("%%ptx\n.entry first(.param .f32 a) { ret; }").raise_error()
assert shell.user_ns["first"].signature == "first(.f32 a)"
result = shell.run_cell("%%cuda\n#include <cstdint>\n__global__ void second(uint32_t* x) { *x = M_PI; }")
if util.find_spec("cuda"):
    result.raise_error()
    assert shell.user_ns["second"].signature == "second(unsigned* x)"
else:
    assert isinstance(result.error_in_exec, gpulab.UnsupportedError)
