"""Record the driver's occupancy answers over a sweep of kernels, block sizes and shared memory. It needs a GPU.

python -m tests.monitor.recordings.record_occupancy occupancy.json.xz
"""

import json
import lzma
import sys
from pathlib import Path

import gpulab

THREADS = sorted({1, 31, 33, 100, 500, 1000, *range(32, 1025, 32)})
KERNELS = [
    *((live, 0, 0) for live in (1, *range(25, 76, 4), *range(80, 250, 13), 260)),
    *((1, static, 1) for static in (4, 100, 1024, 6400, 20000, 49152)),
    *((1, 0, barriers) for barriers in (2, 3, 5, 16)),
    (50, 12000, 4),
]
"""The values that a thread keeps in registers, the bytes of static shared memory, and the barriers."""


def kernel_text(live, static, barriers):
    tile = f".shared .align 4 .b8 tile[{static}]; st.volatile.shared.f32 [tile], %v0;" * bool(static)
    loads = "".join(f"ld.volatile.global.f32 %v{index}, [%x];\n" for index in range(live))
    stores = "".join(f"st.volatile.global.f32 [%x], %v{index};\n" for index in range(live))
    waits = "".join(f"bar.sync {number};\n" for number in range(barriers))
    return f""".entry k(.param .u64 x) {{
        .reg .u64 %x; .reg .f32 %v<{live}>;
        ld.param.u64 %x, [x];
        {loads}{tile}{waits}{stores}
    }}"""


def shared_sizes(per_sm, reserved, static):
    """On and just past every size at which one block fewer fits."""
    edges = {per_sm // blocks // 128 * 128 - reserved - static for blocks in range(1, 34)}
    return sorted({0, 1, 5000, *(edge + step for edge in edges for step in (0, 1) if edge >= 0)})


def ask_driver(kernel, threads=THREADS):
    """The driver's own account of a kernel, and its blocks for each size of dynamic shared memory and of block."""
    from gpulab.backends.gpu.driver import call, cuda

    raw, limits = kernel.raw, gpulab.devices().current.attributes
    static = raw.shared_size_bytes
    raw.max_dynamic_shared_size_bytes = limits["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] - static
    sizes = shared_sizes(
        limits["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"], limits["RESERVED_SHARED_MEMORY_PER_BLOCK"], static
    )
    ask = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
    blocks = [[call(ask, raw.kernel.ptr, count, size) for count in threads] for size in sizes]
    return {"registers": raw.num_regs, "static": static, "dynamic": sizes, "blocks": blocks}


def main(path):
    gpulab.use("gpu")
    kernels = []
    for each in KERNELS:  # Left alone, the assembler rounds its register count up to the next step in occupancy.
        module = gpulab.compile_ptx(kernel_text(*each), options=f"-maxrregcount={min(max(each[0], 24), 255)}")
        kernels.append({"kernel": each, **ask_driver(module["k"])})
    device = gpulab.devices().current
    recording = {"device": device.name, "arch": device.arch, "threads": THREADS, "kernels": kernels}
    Path(path).write_bytes(lzma.compress(json.dumps(recording).encode()))


if __name__ == "__main__":
    main(sys.argv[1])
