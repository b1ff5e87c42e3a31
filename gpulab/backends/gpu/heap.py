"""Where the blocks from a kernel's `malloc` lie. The driver does not list that memory, so a kernel is asked."""

import ctypes

import cupy

from gpulab.backends.gpu.driver import call, cuda
from gpulab.backends.gpu.parameters import ParameterBlock

_KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.extern .func (.param .b64 block) malloc(.param .b64 size);
.extern .func free(.param .b64 block);
.visible .entry find(.param .u64 out) {
    .reg .b64 %out, %block;
    { .param .b64 size; .param .b64 got; st.param.b64 [size], 1;
      call (got), malloc, (size); ld.param.b64 %block, [got]; }
    { .param .b64 given; st.param.b64 [given], %block; call free, (given); }
    ld.param.u64 %out, [out]; st.global.u64 [%out], %block;
    ret;
}
\0"""
_LIMIT = cuda.CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE
EVERYWHERE = 0, (1 << 64) - 1


def is_in_use() -> bool:
    """The heap's size is fixed once a kernel that calls `malloc` has been launched."""
    return bool(cuda.cuCtxSetLimit(_LIMIT, call(cuda.cuCtxGetLimit, _LIMIT))[0])


def locate() -> tuple[int, int]:
    """The start and the size of a range that holds the heap. This fixes its size."""
    module, out, found = call(cuda.cuModuleLoadData, _KERNEL), cupy.cuda.alloc(8), ctypes.c_uint64()
    try:
        block = ParameterBlock.holding([int(out.ptr).to_bytes(8, "little")])
        function = int(call(cuda.cuModuleGetFunction, module, b"find"))
        call(cuda.cuCtxSynchronize)  # Another stream may still be using the pool's block.
        cupy.cuda.driver.launchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, block.address, 0)
        call(cuda.cuMemcpyDtoH, ctypes.addressof(found), out.ptr, 8)
    finally:
        cuda.cuModuleUnload(module)
    size = int(call(cuda.cuCtxGetLimit, _LIMIT))
    return (found.value - size, 2 * size) if found.value else EVERYWHERE  # A full heap gives no block.
