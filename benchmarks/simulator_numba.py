"""The workloads of `simulator.py` for Numba's simulator, which has to be chosen before Numba is imported.

Prints the best rate of each workload, over a few sizes that it can finish, as JSON.
"""

import json
import os

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numba
import numpy as np
from measuring import seconds
from numba import cuda
from simulator_workloads import WORKLOADS

# Numba starts an operating-system thread for each thread of a block, so its rate levels off after a few blocks.
SIZES = {"saxpy": (256, 1024, 4096), "matmul": (256,), "reduction": (256, 1024), "mandelbrot": (16, 32, 64)}


@cuda.jit
def saxpy(a, x, y, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]


@cuda.jit
def matmul(a, b, c, n):
    left = cuda.shared.array((16, 16), numba.float32)
    right = cuda.shared.array((16, 16), numba.float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = np.float32(0)
    for start in range(0, n, 16):
        left[y, x] = a[row, start + x]
        right[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(16):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def reduction(x, sums, n):
    part = cuda.shared.array(256, numba.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    part[t] = x[i] if i < n else 0
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if t < half:
            part[t] += part[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = part[0]


@cuda.jit
def mandelbrot(counts, n):
    column, row = cuda.grid(2)
    real, imaginary = 3 * column / n - 2, 3 * row / n - 1.5
    x = y = 0.0
    count = 0
    while count < 256 and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        count += 1
    counts[row, column] = count


def rate(name, size):
    work = WORKLOADS[name](size)
    if name == "matmul":  # A thread's work grows with the size, so this runs two blocks of the real one.
        a, b, c, _ = work.arguments
        work = work._replace(grid=(2, 1), is_right=lambda: np.allclose(c[:16, :32], a[:16] @ b[:, :32], rtol=1e-5))
    elapsed = seconds(globals()[name][work.grid, work.block], *work.arguments)
    work.verify()
    return work.threads / elapsed


if __name__ == "__main__":
    best = {name: max((rate(name, size), size) for size in sizes for _ in range(2)) for name, sizes in SIZES.items()}
    print(json.dumps({"version": numba.__version__, "rates": best}))
