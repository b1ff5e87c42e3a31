"""Device time of an unchecked launch, against the same source built by nvcc. Outputs must be equal."""

import subprocess
import tempfile
from pathlib import Path

import cupy
import numpy as np
from measuring import hardware, interleaved, show

import gpulab

SOURCE = """
#define T 16
extern "C" __global__ void matmul(const float* in, float* out, int n) {
    __shared__ float a[T][T], b[T][T];
    int row = blockIdx.y * T + threadIdx.y, column = blockIdx.x * T + threadIdx.x;
    float sum = 0;
    for (int t = 0; t < n; t += T) {
        a[threadIdx.y][threadIdx.x] = in[row * n + t + threadIdx.x];
        b[threadIdx.y][threadIdx.x] = in[(n + t + threadIdx.y) * n + column];
        __syncthreads();
        for (int k = 0; k < T; k++) sum += a[threadIdx.y][k] * b[k][threadIdx.x];
        __syncthreads();
    }
    out[row * n + column] = sum;
}

__constant__ float weights[17] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2, 1};
extern "C" __global__ void stencil(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n - 16) return;
    float sum = 0;
    for (int k = 0; k < 17; k++) sum += weights[k] * in[i + k];
    out[i] = sum;
}

__device__ __noinline__ float step(float x, int k) { return x * 0.99f + k; }
extern "C" __global__ void call(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = in[i];
    for (int k = 0; k < 32; k++) x = step(x, k);
    if (i < n) out[i] = x;
}
"""
SIZE = 1 << 25
SHAPES = {
    "matmul": ((128, 128), (16, 16), 2048),
    "stencil": ((SIZE // 256,), (256,), SIZE),
    "call": ((SIZE // 256,), (256,), SIZE),
}


def device_seconds(launch):
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    launch()  # Keeps the GPU busy while the timed launches are queued.
    start.record()
    for _ in range(5):
        launch()
    end.record()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / 5e3


def compare(name, module, reference):
    grid, block, n = SHAPES[name]
    data, ours, theirs = cupy.random.rand(SIZE, dtype="f"), cupy.zeros(SIZE, "f"), cupy.zeros(SIZE, "f")
    launch, raw = module[name][grid, block], reference.get_function(name)
    samplers = {
        "gpulab": lambda _: device_seconds(lambda: launch(data, ours, n, check=False)),
        "nvcc": lambda _: device_seconds(lambda: raw(grid, block, (data, theirs, np.int32(n)))),
    }
    show(f"Device time, {name} ({hardware()})", interleaved(samplers, 40), "nvcc")
    assert ours.any() and (ours == theirs).all()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text(SOURCE)
        subprocess.run(["nvcc", "-cubin", "-arch=native", "k.cu"], cwd=folder, check=True)
        for name in SHAPES:
            compare(name, gpulab.compile_cuda(SOURCE), cupy.RawModule(path=f"{folder}/k.cubin"))
