"""Logic, shifts and bit fields. NumPy, like PTX, shifts every bit out when the amount is the width or more."""

import functools
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import DTYPES, Lanes, Operation, operation
from gpulab.sim.ops.integer import unsigned, width

BOOLEAN: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum, **BOOLEAN}
"""What `redux` and the atomics can combine values with."""
_NOWHERE = np.uint32(0xFFFFFFFF)
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}
"""The selectors that each mode of `prmt` stands for."""


@operation("(and|or|xor).b32")
def logic(form: Form) -> Operation:
    combine = BOOLEAN[form.opcode]

    def of_predicates(a: Lanes, b: Lanes) -> Any:
        # NumPy has no vector loop for an array of booleans with a single one, but has one for bytes.
        return combine(a, b) if a.size == b.size else combine(a.view(np.uint8), b.view(np.uint8)).view(np.bool_)

    return Operation((form.type,), (form.type,) * 2, of_predicates if form.type == "pred" else combine)


@operation("not.b32")
def complement(form: Form) -> Operation:
    return Operation((form.type,), (form.type,), np.invert)


@operation("cnot.b32")
def logical_not(form: Form) -> Operation:
    return Operation((form.type,), (form.type,), lambda a: (a == 0).astype(a.dtype))


def _look_up(a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Any:
    def choose(bit: Lanes, clear: Lanes, otherwise: Lanes) -> Any:
        return clear ^ (bit & (clear ^ otherwise))

    rows = [-(table >> row & 1) for row in range(8)]
    for bit in (c, b, a):
        rows = [choose(bit, *rows[index : index + 2]) for index in range(0, len(rows), 2)]
    return rows[0]


@operation("lop3.b32")
def three_way_logic(form: Form) -> Operation:
    if not (name := form.which("and", "or")):
        return Operation(("b32",), ("b32",) * 4, _look_up)
    combine = BOOLEAN[name]

    def compute(a: Lanes, b: Lanes, c: Lanes, table: Lanes, other: Lanes) -> Any:
        result = _look_up(a, b, c, table)
        return result, combine(result != 0, other)

    return Operation(("b32", "pred"), (*("b32",) * 4, "pred"), compute)


@operation("(shl|shr).b32")
def shift(form: Form) -> Operation:
    move, dtype = np.left_shift if form.opcode == "shl" else np.right_shift, DTYPES[form.type]
    if dtype == np.uint32:
        return Operation((form.type,), (form.type, "u32"), move)
    limit = np.array([width(form.type)], np.uint32)
    return Operation((form.type,), (form.type, "u32"), lambda a, by: move(a, np.minimum(by, limit).astype(dtype)))


def _amount(form: Form, amount: Lanes) -> Any:
    return np.minimum(amount, 32) if "clamp" in form else amount & 31


@operation("shf.l.wrap.b32")
def funnel_shift(form: Form) -> Operation:
    left = "l" in form

    def compute(lower: Lanes, upper: Lanes, amount: Lanes) -> Any:
        by = _amount(form, amount)
        return upper << by | lower >> (32 - by) if left else lower >> by | upper << (32 - by)

    return Operation(("b32",), ("b32", "b32", "u32"), compute)


@operation("prmt.b32")
def permute(form: Form) -> Operation:
    def compute(a: Lanes, b: Lanes, selector: Lanes) -> Any:
        both = b.astype(np.uint64) << 32 | a
        parts = []
        for place in range(4):
            digit = selector >> 4 * place
            byte = (both >> ((digit & 7) << 3).astype(np.uint64)).astype(np.int8)
            byte = byte >> ((digit >> 3 & 1) * 7).astype(np.int8)  # The digit's top bit spreads the byte's sign.
            parts.append(byte.view(np.uint8).astype(np.uint32) << 8 * place)
        return functools.reduce(np.bitwise_or, parts)

    if mode := form.which(*_PERMUTATIONS):
        selectors = np.array(_PERMUTATIONS[mode], np.uint32)
        return Operation(("b32",), ("b32",) * 3, lambda a, b, c: compute(a, b, selectors[c & 3]))
    return Operation(("b32",), ("b32",) * 3, compute)


@operation("popc.b32")
def population_count(form: Form) -> Operation:
    return Operation(("u32",), (form.type,), lambda a: np.bitwise_count(a).astype(np.uint32))


def _bit_length(value: Lanes) -> Any:
    # With no two neighbouring bits set, the conversion cannot round up to the next power of two.
    return np.frexp((value & ~(value >> 1)).astype(np.float64))[1].astype(np.uint32)


@operation("clz.b32")
def leading_zeros(form: Form) -> Operation:
    bits = width(form.type)
    return Operation(("u32",), (form.type,), lambda a: bits - _bit_length(a))


@operation("bfind.u32")
def find_top_bit(form: Form) -> Operation:
    bits, dtype, as_shift = width(form.type), DTYPES[unsigned(form.type)], "shiftamt" in form

    def compute(a: Lanes) -> Any:
        length = _bit_length(np.where(a < 0, ~a, a).view(dtype))
        return np.where(length == 0, _NOWHERE, bits - length) if as_shift else length - 1

    return Operation(("u32",), (form.type,), compute)


@operation("fns.b32")
def find_nth_set_bit(form: Form) -> Operation:
    def compute(mask: Lanes, base: Lanes, offset: Lanes) -> Any:
        places = np.arange(32, dtype=np.uint32)[:, None]
        side = np.where(offset > 0, places >= base, np.where(offset < 0, places <= base, places == base))
        candidates = (mask >> places & 1).astype(np.bool_) & side
        rank = np.where(offset < 0, -candidates[::-1].cumsum(axis=0)[::-1], candidates.cumsum(axis=0))
        found = candidates & (rank == np.where(offset == 0, 1, offset))
        place = np.where(found.any(axis=0), found.argmax(axis=0).astype(np.uint32), _NOWHERE)
        return np.where(offset == -(2**31), np.uint32(0), place)  # ptxas negates the offset, which overflows.

    return Operation(("b32",), ("b32", "u32", "s32"), compute)


@operation("brev.b32")
def reverse(form: Form) -> Operation:
    return Operation((form.type,), (form.type,), lambda a: _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(a.dtype))


def _low_bits(count: Lanes) -> Any:
    return (np.ones(1, count.dtype) << count) - 1


def _extend(value: Lanes, length: Lanes) -> Any:
    """Keeps the low bits of a value, and fills the rest as its type says."""
    bits = value.itemsize * 8
    spare = (bits - np.minimum(length, bits)).astype(value.dtype)
    return value << spare >> spare


def _field_amount(form: Form, amount: Lanes) -> Any:
    """PTX asks for 0 to 255. Beyond that, the 32-bit forms keep the low byte and the 64-bit ones saturate."""
    return amount & 0xFF if width(form.type) == 32 else np.minimum(amount, 0xFF)


@operation("bfe.u32")
def extract_field(form: Form) -> Operation:
    dtype = DTYPES[form.type]
    return Operation(
        (form.type,),
        (form.type, "u32", "u32"),
        lambda a, start, length: _extend(a >> _field_amount(form, start).astype(dtype), _field_amount(form, length)),
    )


@operation("bfi.b32")
def insert_field(form: Form) -> Operation:
    dtype = DTYPES[form.type]

    def compute(part: Lanes, whole: Lanes, start: Lanes, length: Lanes) -> Any:
        by = _field_amount(form, start).astype(dtype)
        mask = _low_bits(_field_amount(form, length).astype(dtype)) << by
        return whole & ~mask | part << by & mask

    return Operation((form.type,), (form.type, form.type, "u32", "u32"), compute)


@operation("szext.wrap.s32")
def extend(form: Form) -> Operation:
    return Operation((form.type,), (form.type, "u32"), lambda a, length: _extend(a, _amount(form, length)))


@operation("bmsk.wrap.b32")
def bit_mask(form: Form) -> Operation:
    return Operation(
        ("b32",), ("u32", "u32"), lambda start, length: _low_bits(_amount(form, length)) << _amount(form, start)
    )
