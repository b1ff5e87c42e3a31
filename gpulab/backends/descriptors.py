"""What a back end is told of a texture or a tensor map, once its rules have been checked."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class TextureLayout(NamedTuple):
    """Of a contiguous array."""

    shape: tuple[int, ...]
    """In texels, and in the array's order: x is last."""
    channels: int
    element: str
    filter: str
    address: str
    normalized: bool
    is_linear_memory: bool = False
    """It is read only by tex1Dfetch, which has no filter and no address mode."""

    @property
    def row_bytes(self) -> int:
        return self.shape[-1] * self.channels * np.dtype(self.element).itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape[:-1]) * self.row_bytes


class TensorMapLayout(NamedTuple):
    """All in the array's order, which is the reverse of the driver's."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    box: tuple[int, ...]
    element: str
    itemsize: int
    swizzle: int | None


class Encoded(NamedTuple):
    """A descriptor as a kernel gets it."""

    data: bytes
    owner: object = None
    """It is valid for as long as this lives."""


class Descriptor(NamedTuple):
    layout: TextureLayout | TensorMapLayout | Encoded
    """Another library's comes encoded."""
    kept: dict[Any, Any]
    """Where a back end keeps what it has made, for the next launch with the same object."""
    stays: bool = False
    """The array is at the same device address from launch to launch."""
    convert: "Callable[[Any], Descriptor] | None" = None
    """Checks another tensor map, whose array is its `_array`, for the fast path."""
