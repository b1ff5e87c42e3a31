"""Correctly rounded arithmetic on f32, f16 and bf16, and on pairs of the last two."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes, Operation, operation
from gpulab.sim.ops.pairs import paired
from gpulab.sim.ops.rounding import FORMATS, canonical, direction, narrow_sum, rectify, saturate, sum_to_odd

_OUT_OF_BOUNDS = 0x7FF7
_ARITY = {"rcp": 1, "sqrt": 1, "add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3}
_NATIVE: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}


def element(name: str) -> str:
    return name.removesuffix("x2")


def elementwise(form: Form, count: int, compute: Callable[..., Any]) -> Operation:
    """An operation on one type, given what it does to single values."""
    single = element(form.type)
    return Operation((form.type,), (form.type,) * count, compute if single == form.type else paired(compute, single))


def fused_single(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """`fma.rn.f32` through float64. That rounds twice, which only shows if the first rounding lands on a tie."""
    if a.size == b.size == c.size == 1:
        value = a.item() * b.item() + c.item()
        if value == 0 or (2.0**-126 < abs(value) < 2.0**127 and math.frexp(value)[0] * 2**25 % 2 != 1):
            return np.array([value], np.float32)
    wide = np.multiply(a, b, dtype=np.float64)
    wide = np.add(wide, c, out=wide if wide.size >= c.size else None)
    result: Lanes = wide.astype(np.float32)
    scratch = wide.view(np.uint64).astype(np.uint32)
    scratch <<= 3
    doubtful = scratch == 0x80000000  # Of the 29 bits that float32 drops, only the first is set.
    np.left_shift(result.view(np.uint32), 1, out=scratch)
    scratch -= 1
    doubtful |= scratch < 0x01000000  # Subnormal results drop more bits than that.
    if np.count_nonzero(doubtful):
        lanes = np.flatnonzero(doubtful)
        a, b, c = ((source[lanes] if source.size > 1 else source).astype(np.float64) for source in (a, b, c))
        result[lanes] = sum_to_odd(a * b, c)
    return canonical(result)


def _in_float64(opcode: str, mode: str) -> Callable[..., Any]:
    """Products are exact there. Quotients and roots of narrow values never land on a narrow value by rounding."""
    if opcode in ("fma", "mad"):
        return lambda a, b, c: narrow_sum(a * b, c, mode)
    if opcode == "add":
        return lambda a, b: narrow_sum(a, b, mode)
    if opcode == "sub":
        return lambda a, b: narrow_sum(a, -b, mode)
    return _NATIVE[opcode]


def _general(form: Form) -> Callable[..., Lanes]:
    target, mode, flush = FORMATS[element(form.type)], direction(form), "ftz" in form
    read, exact = target.reader(flush), _in_float64(form.opcode, mode)
    clamp = saturate if "sat" in form else rectify if "relu" in form else None

    def compute(*sources: Lanes) -> Lanes:
        result = target.round(exact(*[read(source).astype(np.float64) for source in sources]), mode, flush)
        return target.encode(clamp(result) if clamp else result)

    return compute


def _nearest_single(form: Form) -> Callable[..., Lanes]:
    """The host's own float32 arithmetic, for the forms that kernels spend their time in."""
    native = _NATIVE.get(form.opcode)
    plain: Callable[..., Lanes] = (lambda *sources: canonical(native(*sources))) if native else fused_single
    if "ftz" not in form:
        return plain
    general = _general(form)

    def tiny(value: Lanes) -> int:
        return int(np.count_nonzero((value.view(np.uint32) << 1) - 1 < 0x01000000))

    def compute(*sources: Lanes) -> Lanes:
        result = plain(*sources)
        return general(*sources) if tiny(result) or any(map(tiny, sources)) else result

    return compute


@operation("(add|sub|mul|fma|mad|div|rcp|sqrt).rn.f32")
def arithmetic(form: Form) -> Operation:
    common = form.type == "f32" and direction(form) == "rn" and "sat" not in form
    return elementwise(form, _ARITY[form.opcode], _nearest_single(form) if common else _general(form))


@operation("fma.rn.oob.f16")
def multiply_add_in_bounds(form: Form) -> Operation:
    """Gives +0 if a factor is the NaN that a tensor copy writes for an element that is out of bounds."""
    general = _general(form)

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Any:
        outside = (a.view(np.uint16) & 0x7FFF == _OUT_OF_BOUNDS) | (b.view(np.uint16) & 0x7FFF == _OUT_OF_BOUNDS)
        return np.where(outside, 0, general(a, b, c))

    return elementwise(form, 3, compute)
