"""The floating-point formats, and how a value is rounded to each.

Every format is a subset of float64. A result for a narrower one is computed there, exactly or rounded to odd, which
keeps enough of what was lost for the second rounding to be the right one in any direction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes

TO_INTEGER: dict[str, Callable[[Lanes], Any]] = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}
_EXPONENT = np.uint64(0x7FF << 52)


def direction(form: Form) -> str:
    return form.which(*TO_INTEGER) or "rn"


def _with_nan(result: Lanes, invalid: Lanes, pattern: int) -> Lanes:
    if np.count_nonzero(invalid):
        result.view(f"u{result.itemsize}")[invalid] = pattern
    return result


def canonical(result: Lanes) -> Lanes:
    """Gives every NaN in a new float32 array the one bit pattern that the hardware produces."""
    return _with_nan(result, np.isnan(result), 0x7FFFFFFF)


def _to_bfloat(value: Lanes) -> Lanes:
    return (canonical(value.astype(np.float32)).view(np.uint32) >> 16).astype(np.uint16)


def _from_bfloat(held: Lanes) -> Lanes:
    return (held.astype(np.uint32) << 16).view(np.float32)


def _same(value: Lanes) -> Lanes:
    return value


@dataclass(frozen=True)
class Format:
    precision: int
    smallest: float
    """The least normal value."""
    largest: float
    decode: Callable[[Lanes], Lanes]
    """From a register to floats that NumPy computes quickly with."""
    encode: Callable[[Lanes], Lanes]
    """From floats that the format can hold to a register."""

    def flush(self, value: Lanes) -> Lanes:
        """`.ftz`: a subnormal value becomes a zero of the same sign."""
        tiny = np.abs(value) < self.smallest
        return np.where(tiny, value * 0, value) if np.count_nonzero(tiny) else value

    def reader(self, flush: bool) -> Callable[[Lanes], Lanes]:
        return (lambda held: self.flush(self.decode(held))) if flush else self.decode

    def round(self, value: Lanes, mode: str, flush: bool = False) -> Lanes:
        """Rounds float64 values to ones that the format can hold."""
        # With `.ftz` the hardware rounds as if the exponent had no lower limit, and flushes afterwards.
        floor = self.smallest / 2 if flush else self.smallest
        binade = np.minimum(np.maximum((value.view(np.uint64) & _EXPONENT).view(np.float64), floor), 2.0**1000)
        unit = binade * 2.0 ** (1 - self.precision)
        result: Lanes = TO_INTEGER[mode](value / unit) * unit
        if np.count_nonzero(beyond := np.abs(result) > self.largest):
            above = self.largest if mode in ("rz", "rm") else np.inf
            below = -self.largest if mode in ("rz", "rp") else -np.inf
            result = np.where(beyond & np.isfinite(value), np.where(value > 0, above, below), result)
        return self.flush(result) if flush else result


def _byte_format(precision: int, smallest: float, largest: float, beyond: list[float]) -> Format:
    steps = 2 ** (precision - 1)
    exponent, fraction = np.divmod(np.arange(128 - len(beyond)), steps)
    finite = (fraction / steps + (exponent > 0)) * smallest * 2.0 ** np.maximum(exponent - 1, 0)
    values = np.concatenate([finite, beyond, -finite, np.negative(beyond)]).astype(np.float32)

    def encode(value: Lanes) -> Lanes:
        code = np.searchsorted(finite, np.abs(value)) + 128 * np.signbit(value)
        return np.where(np.isnan(value), 0x7F, code).astype(np.uint8)

    return Format(precision, smallest, largest, values.take, encode)


SINGLE = Format(24, 2.0**-126, (2 - 2.0**-23) * 2.0**127, _same, lambda value: canonical(value.astype(np.float32)))
FORMATS = {
    "f64": Format(53, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023, _same, lambda value: value.astype(np.float64)),
    "f32": SINGLE,
    "tf32": Format(11, 2.0**-126, (2 - 2.0**-10) * 2.0**127, lambda held: held.view(np.float32), SINGLE.encode),
    "f16": Format(
        11,
        2.0**-14,
        65504.0,
        lambda held: held.astype(np.float32),
        lambda value: _with_nan(value.astype(np.float16), np.isnan(value), 0x7FFF),
    ),
    "bf16": Format(8, 2.0**-126, (2 - 2.0**-7) * 2.0**127, _from_bfloat, _to_bfloat),
    "e4m3": _byte_format(4, 2.0**-6, 448.0, [np.nan]),
    "e5m2": _byte_format(3, 2.0**-14, 57344.0, [np.inf, np.nan, np.nan, np.nan]),
}


def saturate(value: Lanes) -> Any:
    """`.sat`: clamps to [+0, 1], and NaN becomes zero."""
    return np.minimum(np.fmax(value * 1, 0), 1) + 0  # The product quiets a signalling NaN; the sum clears -0.


def rectify(value: Lanes) -> Any:
    """`.relu`: a negative value becomes +0, and NaN stays."""
    return np.maximum(value, 0) + 0


def two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum and what it lacks (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def sum_to_odd(a: Lanes, b: Lanes) -> Lanes:
    """The float64 sum if it is exact, and otherwise whichever of its two neighbours has an odd last bit."""
    total, error = two_sum(a, b)
    inexact = np.abs(error) > 0
    if not np.count_nonzero(inexact):
        return total
    overshot = inexact & ((error < 0) != (total < 0))
    odd: Lanes = (total.view(np.int64) - overshot | inexact).view(np.float64)
    return odd


def narrow_sum(a: Lanes, b: Lanes, mode: str) -> Lanes:
    """A sum of float64 values, ready for `Format.round`. Terms that cancel give -0 only when rounding down."""
    return -sum_to_odd(-a, -b) if mode == "rm" else sum_to_odd(a, b)
