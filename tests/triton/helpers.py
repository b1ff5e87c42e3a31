"""A function that the kernels call from another file."""

import triton
import triton.language as tl


@triton.jit
def fetch(pointer, offsets):
    return tl.load(pointer + offsets)
