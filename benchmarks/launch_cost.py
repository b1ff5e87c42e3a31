"""Host cost of one launch of saxpy. Batches are short, so that the launch queue never fills."""

import itertools
import subprocess
import tempfile
from pathlib import Path

import cupy
import numpy as np
import torch
import triton
import triton.language as tl
from cuda import core
from measuring import SAXPY, hardware, interleaved, seconds, show

import gpulab

N, BATCH = 1024, 500
PACKED = """
struct Saxpy { float a; const float* x; float* y; int n; };
__global__ void packed(Saxpy s) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < s.n) s.y[i] = s.a * s.x[i] + s.y[i];
}
"""
IN_CPP = """
#include <chrono>
#include <cstdio>
int main() {
    float *x, *y;
    cudaMalloc(&x, 4096), cudaMalloc(&y, 4096);
    while (getchar() != EOF) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < BATCH; i++) saxpy<<<4, 256>>>(2.0f, x, y, 1024);
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        if (cudaDeviceSynchronize()) return 1;
        printf("%g\\n", taken.count() / BATCH), fflush(stdout);
    }
}
"""


@triton.jit
def triton_saxpy(a, x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def sampler(statement, scope):
    loop = compile(f"def batch():\n for _ in range({BATCH}): {statement}", statement, "exec")
    exec(loop, scope)
    batch = scope["batch"]

    def sample(_):
        taken = seconds(batch)
        cupy.cuda.Device().synchronize()
        return taken / BATCH

    return sample


def main(folder):
    x, y = cupy.random.rand(2, N, dtype="f")
    tx, ty = torch.rand(2, N, device="cuda")
    kernel = gpulab.compile_cuda(SAXPY)["saxpy"]
    device = core.Device()
    device.set_current()
    program = core.Program(SAXPY, "c++", core.ProgramOptions(arch=f"sm_{device.arch}"))
    scope = globals() | {
        "x": x,
        "y": y,
        "tx": tx,
        "ty": ty,
        "a": np.float32(2),
        "n": np.int32(N),
        "kernel": kernel,
        "launch": kernel[4, 256],
        "raw": cupy.RawKernel(SAXPY, "saxpy"),
        "core_kernel": program.compile("cubin").get_kernel("saxpy"),
        "config": core.LaunchConfig(grid=4, block=256),
        "stream": device.default_stream,
    }
    statements = {
        "gpulab": "launch(2.0, x, y, N, check=False)",
        "gpulab, kernel[4, 256](...) each time": "kernel[4, 256](2.0, x, y, N, check=False)",
        "gpulab, PyTorch tensors": "launch(2.0, tx, ty, N, check=False)",
        "RawKernel": "raw((4,), (256,), (a, x, y, n))",
        "cuda.core": "core.launch(stream, config, core_kernel, a, x.data.ptr, y.data.ptr, n)",
        "Triton": "triton_saxpy[(4,)](2.0, tx, ty, N, 256)",
    }
    samplers = {name: sampler(statement, dict(scope)) for name, statement in statements.items()}
    # The two kinds of array each keep their own fast path, as they would in separate programs.
    other = gpulab.compile_cuda(SAXPY)["saxpy"][4, 256]
    samplers["gpulab, PyTorch tensors"] = sampler(statements["gpulab, PyTorch tensors"], scope | {"launch": other})
    show(f"Host cost of a launch ({hardware()})", interleaved(samplers, 200) | in_cpp(folder), "RawKernel")


def with_pytorch():
    """Each way has a module of its own, as it would in a program of its own."""
    x, y = torch.rand(2, N, device="cuda")
    scope = globals() | {"x": x, "y": y, "weight": torch.nn.Parameter(x), "side": torch.cuda.Stream()}
    scope["own"] = torch.cuda.current_stream()
    scope |= {"column": torch.rand(N, 4, device="cuda")[:, 0], "grids": itertools.cycle(range(4, 1004))}
    statements = {
        "a held launch": "launch(2.0, x, y, N, check=False)",
        "an nn.Parameter as input": "launch(2.0, weight, y, N, check=False)",
        "configure(..., stream=current) each time": "kernel.configure(4, 256, stream=own)(2.0, x, y, N, check=False)",
        "the same, with another stream": "kernel.configure(4, 256, stream=side)(2.0, x, y, N, check=False)",
        "1000 grid sizes in turn": "kernel[next(grids), 256](2.0, x, y, N, check=False)",
        "a strided view": "launch(2.0, gpulab.strided(column), y, N, check=False)",
        "a struct, as a tuple": "packed((2.0, x, y, N), check=False)",
        "a struct, as a dict": "packed({'a': 2.0, 'x': x, 'y': y, 'n': N}, check=False)",
        "Triton": "triton_saxpy[(4,)](2.0, x, y, N, 256)",
    }
    samplers = {}
    for name, statement in statements.items():
        module = gpulab.compile_cuda(SAXPY + PACKED)
        kernels = {"kernel": module["saxpy"], "launch": module["saxpy"][4, 256], "packed": module["packed"][4, 256]}
        samplers[name] = sampler(statement, scope | kernels)
    show("With PyTorch tensors", interleaved(samplers, 100), "a held launch")


def in_cpp(folder):
    """Measured after the rest: two processes taking turns on the GPU would slow each other."""
    (folder / "launch.cu").write_text(SAXPY + IN_CPP)
    subprocess.run(
        ["nvcc", "-O2", "-arch=native", f"-DBATCH={BATCH}", "launch.cu", "-o", "launch"], cwd=folder, check=True
    )
    output = subprocess.run([folder / "launch"], input="." * 200, capture_output=True, text=True, check=True).stdout
    return {"C++": float(np.median([float(word) for word in output.split()]))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
    with_pytorch()
