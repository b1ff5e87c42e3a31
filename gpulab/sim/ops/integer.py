"""Integer arithmetic, which wraps unless it is told to saturate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import DTYPES, Lanes, Operation, operation
from gpulab.sim.ops.pairs import paired

_SIMPLE: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}


def width(name: str) -> int:
    return DTYPES[name].itemsize * 8


def unsigned(name: str) -> str:
    return f"u{width(name)}"


def _doubled(name: str) -> str:
    return f"{name[0]}{2 * width(name)}"


def _saturate(exact: Lanes) -> Lanes:
    return exact.clip(-(2**31), 2**31 - 1).astype(np.int32)


def _uniform(form: Form, count: int, compute: Callable[..., Any]) -> Operation:
    return Operation((form.type,), (form.type,) * count, compute)


@operation("(add|sub|min|max).s32")
def simple(form: Form) -> Operation:
    return _uniform(form, 2, _SIMPLE[form.opcode])


@operation("(add|min|max).s16x2")
def simple_pair(form: Form) -> Operation:
    return _uniform(form, 2, paired(_SIMPLE[form.opcode], form.type[:3]))


@operation("(min|max).relu.s32")
def rectified(form: Form) -> Operation:
    choose = _SIMPLE[form.opcode]

    def compute(a: Lanes, b: Lanes) -> Any:
        return np.maximum(choose(a, b), 0)

    return _uniform(form, 2, compute if form.type == "s32" else paired(compute, "s16"))


@operation("(add|sub).sat.s32")
def saturating(form: Form) -> Operation:
    combine = _SIMPLE[form.opcode]
    return _uniform(form, 2, lambda a, b: _saturate(combine(a, b, dtype=np.int64)))


@operation("(abs|neg).s32")
def sign(form: Form) -> Operation:
    return _uniform(form, 1, np.abs if form.opcode == "abs" else np.negative)


def _high_unsigned_64(a: Lanes, b: Lanes) -> Any:
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)


def _high_signed_64(a: Lanes, b: Lanes) -> Any:
    high = _high_unsigned_64(a.view(np.uint64), b.view(np.uint64)).view(np.int64)
    return high - (a >> 63 & b) - (b >> 63 & a)


def _product(form: Form) -> Callable[[Lanes, Lanes], Any]:
    """The part of the product that the form names."""
    if "lo" in form:
        return np.multiply
    bits, narrow = width(form.type), DTYPES[form.type]
    if bits == 64:
        return _high_signed_64 if form.type == "s64" else _high_unsigned_64
    wide = DTYPES[_doubled(form.type)]
    if "wide" in form:
        return lambda a, b: a.astype(wide) * b.astype(wide)
    return lambda a, b: (a.astype(wide) * b.astype(wide) >> bits).astype(narrow)


def _product_24(form: Form) -> Callable[[Lanes, Lanes], Any]:
    shift, narrow = 16 if "hi" in form else 0, DTYPES[form.type]
    return lambda a, b: ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(narrow)


@operation("mul(.lo|.wide).s32", "mul24.lo.s32")
def multiply(form: Form) -> Operation:
    result = _doubled(form.type) if "wide" in form else form.type
    return Operation((result,), (form.type,) * 2, _product_24(form) if form.opcode == "mul24" else _product(form))


@operation("mad(.lo|.wide).s32", "mad24.lo.s32")
def multiply_add(form: Form) -> Operation:
    product = _product_24(form) if form.opcode == "mad24" else _product(form)
    if "sat" in form:
        return _uniform(form, 3, lambda a, b, c: _saturate(product(a, b).astype(np.int64) + c))
    result = _doubled(form.type) if "wide" in form else form.type
    return Operation((result,), (form.type, form.type, result), lambda a, b, c: product(a, b) + c)


@operation("(add|addc|sub|subc).cc.u32", "(mad|madc).lo.cc.u32")
def carry_chain(form: Form) -> Operation:
    """The hardware subtracts by adding the complement, so after `sub.cc` the flag is set if nothing was borrowed."""
    family, dtype = form.opcode[:3], DTYPES[unsigned(form.type)]
    product = _product(form) if family == "mad" else None
    count, takes, gives = 3 if product else 2, form.opcode.endswith("c"), "cc" in form

    def compute(*sources: Lanes) -> Any:
        a = (product(sources[0], sources[1]) if product else sources[0]).view(dtype)
        b = sources[count - 1].view(dtype)
        partial = a + (~b if family == "sub" else b)
        total = partial + (sources[count] if takes else family == "sub")
        return (total, (partial < a) | (total < partial)) if gives else total

    results, sources = (form.type,), (form.type,) * count
    return Operation((*results, "carry") if gives else results, (*sources, "carry") if takes else sources, compute)


@operation("sad.s32")
def sum_of_absolute_difference(form: Form) -> Operation:
    return _uniform(form, 3, lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)


@operation("(div|rem).s32")
def divide(form: Form) -> Operation:
    """Rounds towards zero. PTX leaves division by zero open; the hardware sets every bit of both results."""
    dtype, remainder = DTYPES[form.type], form.opcode == "rem"
    ones = ~np.zeros(1, dtype)

    def compute(a: Lanes, b: Lanes) -> Any:
        quotient = a // b
        if dtype.kind == "i" and np.count_nonzero(opposite := (a ^ b) < 0):
            quotient += opposite & (quotient * b != a)
        result = a - quotient * b if remainder else quotient
        return result if np.count_nonzero(b) == b.size else np.where(b == 0, ones, result)

    return _uniform(form, 2, compute)


def field(word: Lanes, index: int, bits: int) -> Lanes:
    """One of the equal parts of a 32-bit word, extended as the word's own type says."""
    return word << (32 - bits * (index + 1)) >> (32 - bits)


@operation("dp4a.s32.s32", "dp2a.lo.s32.s32")
def dot_product(form: Form) -> Operation:
    count, first = int(form.opcode[2]), 2 if "hi" in form else 0

    def compute(a: Lanes, b: Lanes, total: Lanes) -> Lanes:
        for index in range(count):
            total = total + field(a, index, 32 // count).view(np.int32) * field(b, first + index, 8).view(np.int32)
        return total

    return Operation(("s32",), (*form.types, "s32"), compute)
