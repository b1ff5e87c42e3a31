"""Memory that a launch is given by its address alone. Nothing then says which library it belongs to."""

import numpy as np

from gpulab.backends.arrays import ArrayView
from gpulab.backends.protocol import Argument

LOWEST_ADDRESS, HIGHEST_ADDRESS = 1 << 32, 1 << 49
UNKNOWN_MEMORY = ArrayView(None, "address", 0, (0,), "void", 1, None, contiguous=True, on_host=False)
"""Among a queue's arrays, this has it follow the current stream of every library."""


def holds_address(argument: Argument) -> bool:
    """A length that is this large counts too, which only costs some ordering."""
    if argument.array or len(argument.data) < 8 or isinstance(argument.value, float | np.floating):
        return False
    words = memoryview(argument.data[: len(argument.data) // 8 * 8]).cast("Q")
    return any(LOWEST_ADDRESS <= word < HIGHEST_ADDRESS for word in words)


def may_hide_pointers(argument: Argument) -> bool:
    """Those in a list of arrays are known."""
    if not (array := argument.array):
        return holds_address(argument)
    could = array.element.startswith(("int", "uint", "void", "record")) and array.itemsize not in (2, 4)
    return could and not argument.has_members
