"""Compiles and launches a cell of each language from the installed package, on the simulator."""

import json
import sys
from importlib import resources, util
from pathlib import Path

import numpy as np
from IPython.core.interactiveshell import InteractiveShell

import gpulab

PTX = """%%ptx --run first[1, 1](2.5, out)
.entry first(.param .f32 a, .param .u64 x) {
    .reg .f32 %a;
    .reg .u64 %x;
    ld.param.f32 %a, [a];
    ld.param.u64 %x, [x];
    st.global.f32 [%x], %a;
}"""
CUDA = """%%cuda --run second[1, 1](count)
#include <cstdint>
__global__ void second(uint32_t* x) { *x = M_PI; }"""

assert "site-packages" in gpulab.__file__, gpulab.__file__
assert (resources.files("gpulab") / "py.typed").is_file()
extension = Path(sys.prefix, "share/jupyter/labextensions/gpulab")
assert (extension / json.loads((extension / "package.json").read_text())["jupyterlab"]["_build"]["load"]).is_file()
gpulab.use("sim")
out, count = np.zeros(1, np.float32), gpulab.to_device(np.zeros(1, np.uint32))
shell = InteractiveShell.instance()
shell.push({"out": out, "count": count})
shell.run_cell("%load_ext gpulab").raise_error()
shell.run_cell(PTX).raise_error()
assert out[0] == 2.5
assert [finding.kind for finding in shell.user_ns["first"][1, 1].sanitize(1.0, out[:0])] == ["out-of-bounds"]
result = shell.run_cell(CUDA)
if util.find_spec("cuda") or util.find_spec("ziglang"):
    result.raise_error()
    assert count.get()[0] == 3
else:
    assert isinstance(result.error_in_exec, gpulab.UnsupportedError)
