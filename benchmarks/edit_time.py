"""From an edited cell to a checked result, through IPython, and what 1000 edits leave behind.

Every edit changes a constant in the code to a new random one, so no edit is ever a cache hit.
"""

import contextlib
import io
import os
import random
import subprocess
import tempfile
from pathlib import Path

import cupy
import numpy as np
import psutil
from IPython.core.interactiveshell import InteractiveShell
from measuring import SAXPY, hardware, interleaved, seconds, show
from traitlets.config import Config

CUDA = SAXPY.replace("+ y[i]", "+ EDIT")
PTX = """
.global .u32 launches;
.entry saxpy(.param .f32 a, .param .u64 x, .param .u64 y, .param .u32 n) {
    .reg .pred %out;
    .reg .b32 %r<5>;
    .reg .b64 %xp, %yp;
    .reg .f32 %a, %v;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r3, %r0, %r1, %r2;
    ld.param.u32 %r4, [n];
    setp.ge.u32 %out, %r3, %r4;
    @%out ret;
    ld.param.u64 %xp, [x];
    ld.param.u64 %yp, [y];
    mad.wide.u32 %xp, %r3, 4, %xp;
    mad.wide.u32 %yp, %r3, 4, %yp;
    ld.param.f32 %a, [a];
    ld.global.f32 %v, [%xp];
    fma.rn.f32 %v, %a, %v, EDIT.0;
    st.global.f32 [%yp], %v;
}
"""
PROGRAM = """
int main() {
    float host[1000], *x, *y;
    for (int i = 0; i < 1000; i++) host[i] = i;
    cudaMalloc(&x, sizeof host), cudaMalloc(&y, sizeof host);
    cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    saxpy<<<4, 256>>>(2.0f, x, y, 1000);
    cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
    return host[1] != 2 + EDIT;
}
"""
X, Y = np.arange(1000, dtype="f"), np.zeros(1000, "f")
EDITS = iter(random.sample(range(1, 1 << 23), 10_000))


def run_cell(shell, magic, source, edit):
    Y[:] = 0
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell(
            f"{magic} --run saxpy[4, 256](2.0, x, y, 1000)\n{source.replace('EDIT', str(edit))}"
        ).raise_error()
    assert Y[1] == 2 + edit


def raw_kernel(edit):
    x, y = cupy.asarray(X), cupy.empty(1000, "f")
    cupy.RawKernel(CUDA.replace("EDIT", str(edit)), "saxpy")((4,), (256,), (np.float32(2), x, y, np.int32(1000)))
    assert y.get()[1] == 2 + edit


def nvcc(folder, edit):
    (folder / "saxpy.cu").write_text((CUDA + PROGRAM).replace("EDIT", str(edit)))
    arch = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
    subprocess.run(["nvcc", arch, "saxpy.cu", "-o", "saxpy"], cwd=folder, check=True)
    subprocess.run([folder / "saxpy"], check=True)


def time_edits(shell, folder):
    def again(magic, source):
        run_cell(shell, magic, source, 0)
        return seconds(run_cell, shell, magic, source, 0)

    samplers = {
        "RawKernel": lambda _: seconds(raw_kernel, next(EDITS)),
        "edited %%ptx": lambda _: seconds(run_cell, shell, "%%ptx", PTX, next(EDITS)),
        "edited %%cuda": lambda _: seconds(run_cell, shell, "%%cuda", CUDA, next(EDITS)),
        "unchanged %%ptx": lambda _: again("%%ptx", PTX),
        "unchanged %%cuda": lambda _: again("%%cuda", CUDA),
    }
    medians = interleaved(samplers, 40)
    medians |= interleaved({"nvcc and run": lambda _: seconds(nvcc, folder, next(EDITS))}, 5, warm_up=1)
    show(f"Edit to result ({hardware()})", medians, "RawKernel", "ms")
    print(f"  edited %%ptx is {medians['nvcc and run'] / medians['edited %%ptx']:.1f}x faster than nvcc")


def measure_growth(shell, magic, source):
    def held():
        return np.array([psutil.Process().memory_info().rss, -cupy.cuda.Device().mem_info[0]]) / 1e6

    for _ in range(3):
        run_cell(shell, magic, source, next(EDITS))
    before = held()
    for _ in range(1000):
        run_cell(shell, magic, source, next(EDITS))
    host, device = held() - before
    print(f"1000 edits of a {magic} cell: host memory {host:+.1f} MB, device memory {device:+.1f} MB")


if __name__ == "__main__":
    # The last guarded copy may still be on its way into the cache.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ.update(GPULAB_CACHE_DIR=f"{folder}/gpulab")
        shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=folder)
        shell.user_ns.update(x=X, y=Y)
        shell.run_line_magic("load_ext", "gpulab")
        time_edits(shell, Path(folder))
        measure_growth(shell, "%%ptx", PTX)
        measure_growth(shell, "%%cuda", CUDA)
