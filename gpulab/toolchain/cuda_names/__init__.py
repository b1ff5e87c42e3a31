"""The names that CUDA gives to a C++ programmer, for the editor and for errors. The tests compile every example."""

from gpulab.toolchain.cuda_names import arithmetic, cooperation, language, runtime
from gpulab.toolchain.cuda_names.cuda_name import CudaName

CUDA_NAMES: dict[str, CudaName] = {
    each.name: each for table in (language, cooperation, arithmetic, runtime) for each in table.NAMES
}
"""A member of a namespace or a class is listed as `wmma::mma_sync` or `thread_block::sync`."""
