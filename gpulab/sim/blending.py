"""The weighted sum of a linear filter, which a texture unit takes in fixed point. Fitted to an H200's results."""

import numpy as np

from gpulab.sim.operation import Lanes

WEIGHT_BITS = 8
_GUARD_BITS = 4
_NO_EXPONENT = -300
"""Of zero: below any other."""


def blend(texels: Lanes, weights: Lanes, is_read: Lanes) -> Lanes:
    """Each has the axes (slice, corner, thread, channel). The result has the texels' type, even if that is float16."""
    kind = np.finfo(texels.dtype)
    values = np.where(is_read, texels, 0).astype(np.float64)
    is_finite = np.isfinite(values)
    not_finite = np.where(is_finite, 0, values).sum(axis=(0, 1))  # These count even with a weight that rounds to 0.
    values = _flushed(np.where(is_finite & (weights > 0), values, 0), texels.dtype)

    # A slice's texels are cut to a few bits more than its largest one has.
    exponents = _exponents(values, kind.minexp).max(axis=1)
    unit = np.ldexp(1.0, exponents - (kind.nmant + 1) - _GUARD_BITS)[:, None]
    sums = (np.trunc(values / unit) * unit * weights).sum(axis=1) / (1 << WEIGHT_BITS)

    # Two slices are added at an exponent that moves in steps of four.
    shared_exponent = (exponents.max(axis=0) + 2) // 4 * 4 - 2
    unit = np.ldexp(1.0, shared_exponent - (kind.nmant + 1) - _GUARD_BITS - WEIGHT_BITS)
    total = (np.floor(sums / unit) * unit).sum(axis=0)

    unit = np.ldexp(1.0, _exponents(total, kind.minexp) - (kind.nmant + 1))
    rounded = _flushed(np.copysign(np.floor(abs(total) / unit + 0.5) * unit, total), texels.dtype)  # Ties go outwards.
    is_all_negative = (np.signbit(texels) | ~is_read).all(axis=(0, 1))
    result = np.where(not_finite != 0, not_finite, np.where(is_all_negative, -abs(rounded), rounded))
    blended: Lanes = result.astype(texels.dtype)
    bits = blended.view(f"u{blended.itemsize}")
    bits[np.isnan(result)] = np.iinfo(bits.dtype).max >> 1
    return blended


def _exponents(values: Lanes, least: int) -> Lanes:
    """As `frexp` gives them, but the same for all subnormal numbers."""
    return np.where(values == 0, _NO_EXPONENT, np.maximum(np.frexp(values)[1], least + 1))


def _flushed(values: Lanes, dtype: np.dtype[np.floating]) -> Lanes:
    """Only float16 keeps its subnormal numbers."""
    return values if dtype == np.float16 else np.where(abs(values) < np.finfo(dtype).tiny, values * 0, values)
