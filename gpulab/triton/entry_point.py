"""`gpulab.from_triton`. Triton is optional, so the files that import it load only when this is called."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from gpulab.errors import LaunchError, UnsupportedError, trims_frames

if TYPE_CHECKING:
    from gpulab.triton.kernel import TritonKernel

_OLDEST = (3, 6)


@trims_frames
def from_triton(function: Any) -> TritonKernel:
    """Take a `@triton.jit` function, with any `@triton.autotune` and `@triton.heuristics` around it.

    Launch the result with `kernel[grid](*arguments, **constexprs)`, on NumPy, CuPy or PyTorch arrays. An illegal
    access raises `KernelFault` at its Python line, and the context lives on. It needs no GPU and no PyTorch.
    """
    if "triton" not in sys.modules:
        raise LaunchError(
            f"from_triton takes a function under @triton.jit, and got a {type(function).__name__}. "
            "Triton is not imported here. To install it, on Linux: pip install triton"
        )
    version = sys.modules["triton"].__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST:
        raise UnsupportedError(f"from_triton needs Triton 3.6 or later, and this is {version}. Upgrade Triton.")
    from gpulab.triton.kernel import TritonKernel

    return function if isinstance(function, TritonKernel) else TritonKernel(function)
