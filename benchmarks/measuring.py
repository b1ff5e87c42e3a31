"""What the benchmarks share: two kernels, interleaved timing, and the result lines."""

import statistics
import time

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
"""
TILED_MATMUL = """
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}
"""


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def interleaved(samplers, rounds, warm_up=2):
    """Take one sample from each in turn, so that drift hits all alike. Return the medians."""
    samples = {name: [] for name in samplers}
    for turn in range(warm_up + rounds):
        for name, sample in samplers.items():
            samples[name].append(sample(turn))
    return {name: statistics.median(values[warm_up:]) for name, values in samples.items()}


def show(title, medians, peer, unit="us"):
    print(f"\n{title}")
    for name, value in medians.items():
        scaled = value * {"us": 1e6, "ms": 1e3}[unit]
        print(f"  {name:<44}{scaled:10.2f} {unit}{value / medians[peer]:9.3f}x {peer}")


def hardware():
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    return f"{name}, CuPy {cupy.__version__}, CUDA driver {cupy.cuda.runtime.driverGetVersion()}"
