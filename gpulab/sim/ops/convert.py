"""`cvt`: conversions among integers and floating-point formats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import DTYPES, Lanes, Operation, operation
from gpulab.sim.ops.doubles import directed
from gpulab.sim.ops.floats import element
from gpulab.sim.ops.pairs import high, join, low
from gpulab.sim.ops.rounding import FORMATS, TO_INTEGER, direction, rectify, saturate, sum_to_odd, two_sum


def _conversion(form: Form, compute: Callable[[Lanes], Any]) -> Operation:
    return Operation((form.type,), (form.types[1],), compute)


def _reader(form: Form) -> Callable[[Lanes], Lanes]:
    """`.ftz` concerns f32 values only, and the hardware ignores it on the way to f16."""
    source = element(form.types[1])
    return FORMATS[source].reader("ftz" in form and source == "f32" and form.type != "f16")


def _whole(form: Form) -> Callable[[Lanes], Any] | None:
    name = form.which("rni", "rzi", "rmi", "rpi")
    return TO_INTEGER[name[:2]] if name else None


def _writer(form: Form) -> Callable[[Lanes], Lanes]:
    """Rounds and clamps a value, and gives it as the destination holds it."""
    name, mode = element(form.type), direction(form)
    target, flush, finite = FORMATS[name], "ftz" in form and name == "f32", "satfinite" in form
    clamp = saturate if "sat" in form else rectify if "relu" in form else None
    host_rounds = name == "f64" or (name in ("f32", "f16") and mode == "rn" and not flush)

    def write(value: Lanes) -> Lanes:
        if finite:
            value = value.clip(-target.largest, target.largest)
        if clamp:
            value = clamp(value)
        return target.encode(value if host_rounds else target.round(value.astype(np.float64), mode, flush))

    return write


@operation("cvt.u64.u32")
def between_integers(form: Form) -> Operation:
    dtype = DTYPES[form.type]
    return _conversion(form, lambda a: a.astype(dtype))


@operation("cvt.sat.u8.s32")
def between_integers_saturating(form: Form) -> Operation:
    dtype = DTYPES[form.type]
    target, source = (np.iinfo(DTYPES[name]) for name in form.types)
    least, greatest = max(target.min, source.min), min(target.max, source.max)
    return _conversion(form, lambda a: a.clip(least, greatest).astype(dtype))


@operation("cvt.rzi.s32.f32")
def float_to_integer(form: Form) -> Operation:
    """Always saturates. NaN becomes zero, or just the top bit where either type has 64 bits."""
    dtype, read, whole = DTYPES[form.type], _reader(form), _whole(form)
    assert whole
    limits = np.iinfo(dtype)
    least, beyond, greatest = float(limits.min), float(limits.max + 1), np.array([limits.max], dtype)
    top_bit = form.types[1] == "f64" or limits.bits == 64
    invalid = np.array([top_bit << limits.bits - 1], np.uint64).astype(dtype)

    def compute(a: Lanes) -> Any:
        value = whole(read(a))
        fits = (value >= least) & (value < beyond)
        if np.count_nonzero(fits) == fits.size:
            return value.astype(dtype)
        result = np.where(fits, value, least).astype(dtype)
        return np.where(np.isnan(value), invalid, np.where(value >= beyond, greatest, result))

    return _conversion(form, compute)


@operation("cvt.rn.f32.s32")
def integer_to_float(form: Form) -> Operation:
    mode, dtype, write = direction(form), DTYPES[form.type], _writer(form)
    if mode == "rn" and form.type in ("f32", "f64") and "sat" not in form:
        return _conversion(form, lambda a: a.astype(dtype))
    if DTYPES[form.types[1]].itemsize < 8:
        return _conversion(form, lambda a: write(a.astype(np.float64)))

    def compute(a: Lanes) -> Lanes:
        upper, lower = (a >> 32).astype(np.float64) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64)
        if form.type != "f64":
            return write(sum_to_odd(upper, lower))
        nearest, error = two_sum(upper, lower)
        return write(nearest if mode == "rn" else directed(nearest, error, mode))

    return _conversion(form, compute)


@operation("cvt.f64.f32")
def between_floats(form: Form) -> Operation:
    if form.type == "f32" and form.types[1] in ("f32", "bf16") and not (form.which("ftz", "sat") or _whole(form)):
        return _conversion(form, _reader(form))  # The bits are moved, so a NaN keeps its payload.
    read, whole, write = _reader(form), _whole(form), _writer(form)
    if form.type == "tf32":
        return _conversion(form, lambda a: write(read(a)).view(np.uint32) & 0xFFFFE000)  # A NaN has no low bits either.
    return _conversion(form, (lambda a: write(whole(read(a)))) if whole else lambda a: write(read(a)))


@operation("cvt.rna.tf32.f32")
def to_tensor_float(form: Form) -> Operation:
    """Rounds ties away from zero with integer arithmetic, as ptxas does. A NaN with only low bits set is lost."""
    finite = "satfinite" in form

    def compute(a: Lanes) -> Any:
        result: Lanes = a.view(np.uint32) + np.isfinite(a) * np.uint32(0x1000)
        result &= 0xFFFFE000
        return result - ~np.isfinite(result.view(np.float32)) * np.uint32(0x2000) if finite else result

    return _conversion(form, compute)


def _join_bytes(lower: Lanes, upper: Lanes) -> Any:
    return lower | upper.astype(np.uint16) << 8


@operation("cvt.rn.f16x2.f32")
def to_pair(form: Form) -> Operation:
    write, combine = _writer(form), join if DTYPES[form.type].itemsize == 4 else _join_bytes
    return Operation((form.type,), ("f32", "f32"), lambda upper, lower: combine(write(lower), write(upper)))


@operation("cvt.rn.satfinite.e4m3x2.f16x2")
def halves_to_bytes(form: Form) -> Operation:
    read, write = _reader(form), _writer(form)
    return _conversion(form, lambda a: _join_bytes(write(read(low(a, "f16"))), write(read(high(a, "f16")))))


@operation("cvt.rn.f16x2.e4m3x2")
def bytes_to_halves(form: Form) -> Operation:
    read, write = _reader(form), _writer(form)
    return _conversion(form, lambda a: join(write(read(a & 0xFF)), write(read(a >> 8))))


@operation("cvt.pack.sat(.u16.s32|.u8.s32.b32)")
def pack(form: Form) -> Operation:
    """Clamps two integers into the lowest fields, and moves a third source up to make room for them."""
    bits = int(form.type[1:])
    least, mask = -(1 << bits - 1) if form.type[0] == "s" else 0, (1 << bits) - 1

    def compute(upper: Lanes, lower: Lanes, *rest: Lanes) -> Any:
        fields = (upper.clip(least, least + mask) & mask) << bits | lower.clip(least, least + mask) & mask
        return fields.view(np.uint32) | rest[0] << 2 * bits if rest else fields

    return Operation(("u32",), ("s32", *form.types[1:]), compute)
