"""The floats that NumPy has no type for: bfloat16, two halves in one register, and a double in two.

A trace's attributes give these as integers. Its views show them as what they are.
"""

import weakref
from collections.abc import Hashable, Mapping

import numpy as np

from gpulab.tools.trace.floats import PART_OF_DOUBLE, find_formats
from gpulab.tools.trace.history import History, Values

Formats = Mapping[Hashable, str]
"""By step and register, or by a shared variable's window."""
_found: weakref.WeakKeyDictionary[History, Formats] = weakref.WeakKeyDictionary()
"""Finding them goes through the whole trace, and every step's view needs them. A history's own fields are pickled."""


def formats_in(history: History) -> Formats:
    if history not in _found:
        _found[history] = _find(history)
    return _found[history]


def _find(history: History) -> Formats:
    texts = {record.text for record in history.records}
    if not any("f16" in text or ("mov." in text and "{" in text) for text in texts):
        return {}
    registers = {
        key: (history.names[key], f"{'f' if dtype.kind == 'f' else 'b'}{8 * dtype.itemsize}")
        for key, dtype in history.dtypes.items()
    }
    return find_formats(history.records, registers, history.shared, history.floats)


def from_bfloat16(bits: Values) -> Values:
    """It is the upper half of a float32."""
    return np.ma.MaskedArray((bits.data.view(np.uint16).astype(np.uint32) << 16).view(np.float32), bits.mask)


def readable_rows(bits: Values, number_format: str) -> dict[str, Values]:
    """The numbers in a register, by what follows its name. `frontend/src/stepper-numbers.ts` does the same."""
    if number_format == PART_OF_DOUBLE:
        return {" (half a double)": np.ma.MaskedArray(bits.data.view("V4"), bits.mask)}
    if number_format == "bf16":
        return {"": from_bfloat16(bits)}
    low, high = (np.ma.MaskedArray(half, bits.mask) for half in bits.data.view(np.float16).reshape(-1, 2).T)
    if number_format == "bf16x2":
        low, high = from_bfloat16(low), from_bfloat16(high)
    return {" low": low, " high": high}
