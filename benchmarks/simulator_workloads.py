"""What `simulator.py` times: each workload in CUDA C++ and in plain C, with its arguments and a check of the result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from measuring import SAXPY, TILED_MATMUL

_ESCAPE = """
int escape(int column, int row, int n) {
    float real = 3.0f * column / n - 2.0f, imaginary = 3.0f * row / n - 1.5f, x = 0, y = 0;
    int count = 0;
    for (; count < 256 && x * x + y * y <= 4.0f; count++) {
        float next = x * x - y * y + real;
        y = 2.0f * x * y + imaginary;
        x = next;
    }
    return count;
}
"""
_LONG_LOOP = """
void long_loop(unsigned* state, int n) {
    unsigned x = *state;
    for (int i = 0; i < n; i++) x = (x ^ x >> 15) * 2654435761u + i;
    *state = x;
}
"""
CUDA = f"""{SAXPY}
__device__ {_ESCAPE}
__global__ {_LONG_LOOP}
{TILED_MATMUL}__global__ void reduction(const float* x, float* sums, int n) {{
    __shared__ float part[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    part[t] = i < n ? x[i] : 0.0f;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {{
        if (t < half) part[t] += part[t + half];
        __syncthreads();
    }}
    if (t == 0) sums[blockIdx.x] = part[0];
}}
__global__ void mandelbrot(int* counts, int n) {{
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    counts[row * n + column] = escape(column, row, n);
}}
"""
C = f"""
static {_ESCAPE}
{_LONG_LOOP}
void saxpy(float a, const float* x, float* y, int n) {{
    for (int i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}}
void matmul(const float* a, const float* b, float* c, int n) {{
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) {{
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
            c[row * n + column] = sum;
        }}
}}
void reduction(const float* x, float* sums, int n) {{
    for (int block = 0; block < n / 256; block++) {{
        float sum = 0;
        for (int i = 0; i < 256; i++) sum += x[block * 256 + i];
        sums[block] = sum;
    }}
}}
void mandelbrot(int* counts, int n) {{
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) counts[row * n + column] = escape(column, row, n);
}}
"""


class Work(NamedTuple):
    grid: int | tuple[int, int]
    block: int | tuple[int, int]
    arguments: tuple
    is_right: Callable[[], bool]
    """To be asked after one launch."""

    @property
    def threads(self):
        return int(np.prod(self.grid) * np.prod(self.block))

    def verify(self):
        if not self.is_right():
            raise SystemExit("A result is wrong, so its time means nothing.")


def _random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def saxpy(n):
    x, y = _random(n), np.ones(n, np.float32)
    return Work(n // 256, 256, (2.0, x, y, n), lambda: np.array_equal(y, 2 * x + 1))


def matmul(n):
    a, b, c = _random(3, n, n)
    return Work((n // 16, n // 16), (16, 16), (a, b, c, n), lambda: np.allclose(c, a @ b, rtol=1e-5))


def reduction(n):
    x, sums = _random(n), np.zeros(n // 256, np.float32)
    return Work(n // 256, 256, (x, sums, n), lambda: np.allclose(sums, x.reshape(-1, 256).sum(1), rtol=1e-5))


def mandelbrot(n):
    counts = np.zeros((n, n), np.int32)

    def is_right():
        steps = 3 * np.arange(n) / n
        points = ((steps - 2) + 1j * (steps - 1.5)[:, None]).ravel()
        z, inside, expected = np.zeros_like(points), np.arange(n * n), np.zeros(n * n, int)
        for _ in range(256):
            expected[inside] += 1
            z = z * z + points[inside]
            inside, z = inside[abs(z) <= 2], z[abs(z) <= 2]
        return np.mean(counts.ravel() == expected) > 0.99  # Rounding decides the points on the set's edge.

    return Work((n // 16, n // 16), (16, 16), (counts, n), is_right)


def long_loop(n):
    state = np.ones(1, np.uint32)

    def is_right():
        x = 1
        for i in range(n):
            x = ((x ^ x >> 15) * 2654435761 + i) % 2**32
        return state[0] == x

    return Work(1, 1, (state, n), is_right)


WORKLOADS = {make.__name__: make for make in (saxpy, matmul, reduction, mandelbrot, long_loop)}
