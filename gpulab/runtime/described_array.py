"""The array behind a texture or a tensor map, and the words for what is wrong with it."""

from typing import Any

from gpulab.backends.arrays import ArrayView, describe
from gpulab.backends.strided import StridedView
from gpulab.errors import LaunchError
from gpulab.runtime.scalars import show

_CONTIGUOUS = {"torch": "{}.contiguous()", "numpy": "np.ascontiguousarray({})", "sim": "{}.copy()"}


def view_of(value: Any, what: str) -> ArrayView:
    """`what` begins a sentence, as in `A texture`."""
    try:
        array = describe(value.view if isinstance(value, StridedView) else value)
    except LaunchError as error:
        raise LaunchError(f"{what} cannot be made: {error}") from None
    if array is None:
        raise LaunchError(f"{what} needs an array, not {show(value)}. Make one with np.array(..., np.float32).")
    if not array.shape or 0 in array.shape:
        raise LaunchError(f"{what} needs at least one axis and one element, and this array has shape {array.shape}.")
    if array.library == "numpy" and hasattr(array.owner, "filled"):
        raise LaunchError(f"{what} would ignore this array's mask. Pass array.filled(...).")
    if array.dtype and not array.dtype.isnative:
        raise LaunchError(f"{what} cannot be big-endian. Pass array.astype(array.dtype.newbyteorder('=')).")
    return array


def contiguous_copy(array: ArrayView, name: str = "array") -> str:
    return _CONTIGUOUS.get(array.library, "cupy.ascontiguousarray({})").format(name)


def converted(array: ArrayView, element: str) -> str:
    return f"array.to(torch.{element})" if array.library == "torch" else f"array.astype(np.{element})"
