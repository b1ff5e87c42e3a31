"""Memory that a launch is given by its address alone. Nothing then says which library it belongs to."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.arrays import ArrayView
from gpulab.backends.protocol import Argument

LOWEST_ADDRESS, HIGHEST_ADDRESS = 1 << 32, 1 << 49
UNKNOWN_MEMORY = ArrayView(None, "address", 0, (0,), "void", 1, None, contiguous=True, on_host=False)
"""Among a queue's arrays, this has it follow the current stream of every library."""


def holds_address(argument: Argument) -> bool:
    """A 64-bit integer in their range counts too, alone or in a struct that is given whole. It only costs ordering."""
    value, words = argument.value, list[int]()
    if isinstance(value, int | np.integer):
        words = [int(value)]
    elif isinstance(value, np.void) and value.dtype.names:
        words = [int(word) for field in _wide_integers(np.asarray(value)) for word in field.flat]
    elif isinstance(value, np.void | ctypes.Structure | ctypes.Union) and not argument.has_members:
        words = list(memoryview(argument.data[: len(argument.data) // 8 * 8]).cast("Q"))
    return argument.is_address or any(LOWEST_ADDRESS <= word < HIGHEST_ADDRESS for word in words)


def _wide_integers(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    for name in values.dtype.names or ():
        yield from _wide_integers(values[name])
    if values.dtype.kind in "iu" and values.itemsize == 8:
        yield values


def may_hide_pointers(argument: Argument) -> bool:
    """Those in a list of arrays are known."""
    if not (array := argument.array):
        return holds_address(argument)
    could = array.element.startswith(("int", "uint", "void", "record")) and array.itemsize not in (2, 4)
    return could and not argument.has_members
