"""`gpulab.tensor_map`: the rules of cuTensorMapEncodeTiled, in the array's own axes and elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from gpulab.backends.arrays import ArrayView
from gpulab.backends.descriptors import Descriptor, TensorMapLayout
from gpulab.backends.strided import StridedView
from gpulab.compiler.elements import family
from gpulab.errors import LaunchError
from gpulab.runtime.described_array import contiguous_copy, converted, view_of

ALIGNMENT = 16
"""In bytes: of the array's start, its strides and a box's rows."""
_SWIZZLES = (32, 64, 128)
_MOST_AXES, _LONGEST_AXIS, _LONGEST_BOX, _STRIDE_LIMIT = 5, 1 << 32, 256, 1 << 40
_MOST_SHARED = 227 * 1024


class TensorMap:
    """An array, and the box that one bulk tensor copy moves."""

    __slots__ = ("_array", "_box", "_checked", "_kept", "_swizzle")

    def __init__(self, array: Any, box: tuple[int, ...], swizzle: int | None) -> None:
        self._array, self._box, self._swizzle = array, box, swizzle
        self._kept: dict[Any, Any] = {}
        self._checked: tuple[object, Descriptor] | None = None
        """The array's geometry at the last check, and its outcome."""

    def __repr__(self) -> str:
        array = view_of(self._array, "A tensor map")
        options = f"box={self._box}, swizzle={self._swizzle}"
        return f"gpulab.tensor_map(<{array.element} array of shape {array.shape}>, {options})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A tensor map cannot be pickled. Send its array, and call gpulab.tensor_map where it arrives.")


def tensor_map(array: Any, box: Sequence[int] | int, swizzle: int | None = None) -> TensorMap:
    """The argument for a `CUtensorMap`, through which a kernel copies boxes of the array to and from shared memory.

    `box` is in elements, in the array's own axis order. The kernel's coordinates go the other way: last axis first.
    `swizzle` is 32, 64 or 128 bytes. What a box covers outside the array is read as zeros, and is not written.
    """
    try:
        lengths = tuple(map(operator.index, box)) if hasattr(box, "__iter__") else (operator.index(box),)
    except TypeError:
        raise LaunchError(f"A tensor map's box is an integer for each axis, such as (64, 32), not {box!r}.") from None
    if swizzle is not None and not (hasattr(swizzle, "__index__") and swizzle in _SWIZZLES):
        raise LaunchError(f"A tensor map's swizzle is None, or 32, 64 or 128 (bytes), not {swizzle!r}.")
    made = TensorMap(array.view if isinstance(array, StridedView) else array, lengths, swizzle and int(swizzle))
    check_tensor_map(made)
    return made


def check_tensor_map(made: TensorMap) -> tuple[ArrayView, Descriptor]:
    array = view_of(made._array, "A tensor map")
    if family(array.element) not in ("int", "float", "bfloat", "bool", "complex") or array.itemsize not in (1, 2, 4, 8):
        wanted = "complex64" if family(array.element) == "complex" else "float32"
        raise LaunchError(
            f"A tensor map holds numbers of up to 8 bytes, and this array holds {array.element}. "
            f"Pass {converted(array, wanted)}, or a view of it as smaller numbers."
        )
    if len(array.shape) > _MOST_AXES or max(array.shape) > _LONGEST_AXIS:
        raise LaunchError(
            f"A tensor map has at most {_MOST_AXES} axes of at most 2**32 elements, and this array has shape "
            f"{array.shape}. Reshape it."
        )
    strides = _checked_strides(array)
    if not array.on_host and (beyond := array.address % ALIGNMENT):
        raise LaunchError(
            f"A tensor map's array must be aligned to {ALIGNMENT} bytes, but this view starts {beyond} bytes past "
            f"that. Slice at a multiple of {ALIGNMENT // array.itemsize} elements, or map the whole array and add to "
            "the kernel's coordinates."
        )
    _check_box(array, made._box, made._swizzle)
    layout = TensorMapLayout(array.shape, strides, made._box, array.element, array.itemsize, made._swizzle)
    descriptor = Descriptor(layout, made._kept, convert=_check_again)
    if array.library in ("cupy", "torch") and array.owner is made._array:
        made._checked = _geometry(array.owner), descriptor
    return array.as_strided(), descriptor


def _geometry(array: Any) -> object:
    return array.shape, array.dtype, array.stride() if hasattr(array, "stride") else array.strides


def _check_again(made: TensorMap) -> Descriptor:
    """A tensor can be transposed or resized in place, but seldom is."""
    last = made._checked
    return last[1] if last and last[0] == _geometry(made._array) else check_tensor_map(made)[1]


def _checked_strides(array: ArrayView) -> tuple[int, ...]:
    """An axis of one element is never stepped along, so it gets a stride that the driver takes."""
    shape, itemsize, unit = array.shape, array.itemsize, ALIGNMENT // array.itemsize
    *outer, last = array.strides
    if shape[-1] > 1 and last != itemsize:
        dense = (
            "Transpose it, and the box, so that the contiguous axis is last, or pass" if itemsize in outer else "Pass"
        )
        raise LaunchError(
            f"A tensor map's last axis must be contiguous, and this one has a step of {last / itemsize:g} elements. "
            f"{dense} {contiguous_copy(array)}."
        )
    strides = [stride if length > 1 else ALIGNMENT for length, stride in zip(shape, outer, strict=False)]
    for axis, stride in reversed(list(enumerate(strides))):
        if not 0 <= stride < _STRIDE_LIMIT:
            raise LaunchError(
                f"A tensor map's strides run from 0 to 2**40 bytes, and axis {axis} of this array has {stride}. "
                f"Pass {contiguous_copy(array)}."
            )
        if stride % ALIGNMENT:
            raise LaunchError(
                f"A tensor map's strides must be multiples of {ALIGNMENT} bytes, which is {unit} elements of "
                f"{array.element}. Axis {axis} of this array of shape {shape} has a stride of {stride} bytes. "
                f"Copy it into an array whose last axis is padded to {-(-shape[-1] // unit) * unit}, and pass "
                f"padded[..., :{shape[-1]}]."
            )
    return (*strides, itemsize)


def _check_box(array: ArrayView, box: tuple[int, ...], swizzle: int | None) -> None:
    if len(box) != len(array.shape):
        raise LaunchError(
            f"A tensor map's box needs a length for each axis of the array, which has shape {array.shape}. It is {box}."
        )
    for axis, length in enumerate(box):
        if not 1 <= length <= _LONGEST_BOX:
            raise LaunchError(
                f"A tensor map's box has 1 to {_LONGEST_BOX} elements along each axis, and box[{axis}] is {length}. "
                "Move a larger tile in several copies."
            )
    row, unit = box[-1] * array.itemsize, ALIGNMENT // array.itemsize
    found = f"box[{len(box) - 1}] is {box[-1]} elements of {array.element}, or {row} bytes"
    if row % ALIGNMENT:
        raise LaunchError(
            f"The last axis of a tensor map's box must be a multiple of {ALIGNMENT} bytes, and {found}. "
            f"Use a multiple of {unit}, such as {-(-box[-1] // unit) * unit}."
        )
    if swizzle and row > swizzle:
        wider = next((f", or swizzle={each}" for each in _SWIZZLES if each >= row), "")
        raise LaunchError(
            f"With swizzle={swizzle}, the last axis of a tensor map's box has at most {swizzle} bytes, and {found}. "
            f"Use {swizzle // array.itemsize} elements{wider}."
        )
    if (size := math.prod(box) * array.itemsize) > _MOST_SHARED:
        raise LaunchError(
            f"A tensor map's box must fit in a block's shared memory, {_MOST_SHARED} bytes. A box of {box} elements of "
            f"{array.element} has {size}. Use a smaller one."
        )
