"""A kernel's packed parameters in host memory, as the driver wants them: an array of pointers to values."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence


class ParameterBlock:
    """The values lie back to back in `values`; the driver copies each one to its aligned place."""

    __slots__ = ("_pointers", "_storage", "address", "values")

    def __init__(self, sizes: Sequence[int]) -> None:
        *offsets, total = itertools.accumulate(sizes, initial=0)
        self.values = bytearray(max(total, 1))
        self._storage = ctypes.c_char.from_buffer(self.values)
        start = ctypes.addressof(self._storage)
        self._pointers = (ctypes.c_void_p * len(offsets))(*[start + offset for offset in offsets])
        self.address = ctypes.addressof(self._pointers)

    @classmethod
    def holding(cls, parameters: Sequence[bytes]) -> ParameterBlock:
        block = cls([len(parameter) for parameter in parameters])
        block.values[:] = b"".join(parameters) or b"\0"
        return block
