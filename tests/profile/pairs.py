"""How each kernel of `pairs.cu` is launched."""

import functools
from pathlib import Path

import numpy as np

import gpulab

FULL = 1 << 25
"""The elements of each array, where times are recorded."""


def shapes(size):
    """For each pair, the slow and the fixed kernel's grid, block and n."""

    def threads(count, n=0, block=256):
        return count // block, block, n

    def both(*shape):
        return threads(*shape), threads(*shape)

    side = 1 << (size.bit_length() - 1) // 2
    half = side // 2
    return {
        "norm": both(size // 8),
        "mode": both(size // 32, size // 32, 128),
        "mandelbrot": both(half * half, half),
        "scale": ((32, 256, size), threads(size // 4)),
        "softplus": both(size),
        "row_sums": (threads(size // 128), threads(size // 4)),
        "sgemm": (((half // 32, half // 8), (32, 8), half), ((half // 128, half // 128), 256, half)),
        "tile": (((side // 32, side // 32), (32, 8), side),) * 2,
        "histogram": (threads(size // 2), threads(size // 128, size // 2)),
        "transpose": (((side // 32, side // 32), (32, 8), side), ((side // 64, side // 64), (16, 16), side)),
        "harmonics": both(size // 4),
        "bodies": both(size // 128, 1024),
        "mma": both(size // 128, 256),
        "lookup": both(size // 4),
        "block_sums": (threads(size, 0, 512), threads(size // 4, 0, 128)),
        "digits": both(size // 4, 10),
        "field": both(size // 32),
        "median": both(size // 8, 15),
        "gather": both(size // 4, size // 16),
        "occupancy": (threads(size // 4, 0, 64), threads(size // 4)),
        "shared_sum": (threads(size // 4), threads(size // 16)),
        "spills": both(size // 64, 32),
        "small_blocks": (threads(size // 2, 0, 16), threads(size // 2)),
        "filter": (threads(size // 4, size // 2), threads(size // 32)),
        "branches": both(size // 16, 256),
        "long_row": both(size // 4, size // 4),
        "banks": both(size // 16, 128),
        "softmax": (threads(size // 256), threads(size // 8)),
        "column_sums": (threads(side, side), ((side // 1024 or 1, side // 16), min(side // 4, 256), side)),
        "stencil": (((side // 8, side // 32), (32, 8), side), ((side // 128, side // 8), (32, 8), side)),
        "scatter": (threads(size // 4, size // 32), threads(size // 16, size // 32)),
        "options": both(size // 4),
        "tiled_matmul": (((half // 32, half // 32), (16, 16), half // 2),) * 2,
        "hash": both(size // 4, 32),
        "brackets": both(size // 8),
        "compact": (threads(size // 2), threads(size // 8)),
        "polynomial": (threads(size // 4), threads(size // 16)),
        "grey": (threads(size), threads(size // 16)),
        "search": both(size // 16, size // 16),
        "scan": ((8, 256, size // 8192), threads(size // 4, 1)),
        "density": both(size // 64, 256),
    }


PAIRS = list(shapes(FULL))
HELD_OUT = PAIRS[PAIRS.index("softmax") :]
"""The model was built before these were recorded. docs/profiling.md says what was added afterwards."""
NAMES = [f"{pair}_{kind}" for pair in PAIRS for kind in ("slow", "fixed")]


@functools.cache
def module():
    return gpulab.compile_cuda(Path(__file__).with_suffix(".cu").read_text())


def arrays(size):
    random = np.random.default_rng(17)
    made = random.random(size, np.float32), random.integers(0, 2**31, size, np.int32), np.zeros(size, np.float32)
    return [gpulab.to_device(array) for array in made]


def prepare(name, size):
    """The launch, and its last argument."""
    pair, _, kind = name.rpartition("_")
    grid, block, n = shapes(size)[pair][kind == "fixed"]
    return module()[name][grid, block], n
