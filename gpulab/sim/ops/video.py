"""The video instructions: integer arithmetic on chosen bytes or halves of a word. They are computed in 64 bits.

Since Volta most are not in the hardware, and ptxas builds them of other instructions. In the corners, what it builds
of the scalar ones is not what the PTX manual says. This follows ptxas.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes, Selectors, VideoOperation, operation

_PRIMARY: dict[str, Callable[[Lanes, Lanes], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "absdiff": lambda a, b: np.abs(a - b),
    "avrg": lambda a, b: a + b + (a + b >= 0) >> 1,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_ZERO = np.zeros(1, np.uint32)


def _extend(value: Lanes, bits: int, type_name: str) -> Lanes:
    """The low bits of each value, as a signed or an unsigned number."""
    value = value.astype(np.int64)
    return value << 64 - bits >> 64 - bits if type_name == "s32" else value & (1 << bits) - 1


def _clamp(value: Lanes, bits: int, type_name: str) -> Lanes:
    least = -(1 << bits - 1) if type_name == "s32" else 0
    return value.clip(least, least + (1 << bits) - 1)


def _insert(word: Lanes, value: Lanes, start: int, bits: int) -> Lanes:
    mask = (1 << bits) - 1 << start
    return word.astype(np.int64) & ~mask | value << start & mask


def _part(selector: str) -> tuple[int, int]:
    """The first bit and the width of `b2`, `h1`, or with no selector the whole word."""
    if not re.fullmatch(r"|b[0-3]|h[01]", selector):
        raise ValueError(f".{selector} is not a part of a word. Write one of .b0 to .b3, .h0 or .h1")
    bits = {"b": 8, "h": 16, "": 32}[selector[:1]]
    return bits * int(selector[1:] or 0), bits


def _primary(form: Form) -> Callable[[Lanes, Lanes], Lanes]:
    name = form.opcode[1:].rstrip("24")
    combine = _PRIMARY[form.modifiers[2] if name == "set" else name]
    if "clamp" in form:
        return lambda a, b: np.asarray(combine(a, np.minimum(b, 32)))
    if "wrap" in form:
        return lambda a, b: np.asarray(combine(a, b & 31))
    return lambda a, b: np.asarray(combine(a, b), np.int64)


def _types(form: Form) -> tuple[str, ...]:
    """Of the result and the two sources. That of a comparison is its first source's."""
    return (form.type, *form.types)[-3:]


def _saturate(opcode: str, value: Lanes, bits: int, type_name: str) -> Lanes:
    if opcode in ("vshl", "vshr"):  # To a word's range, even for a part of one.
        return _clamp(_extend(value, 34, "s32"), 32, type_name)
    if bits < 32:  # A negative value counts as too large.
        most = (1 << bits - (type_name == "s32")) - 1
        return np.where(value < 0, most, np.minimum(value, most))
    return _clamp(value, 32, type_name) if type_name == "s32" else np.maximum(value, 0)


def _second(form: Form, name: str, value: Lanes, c: Lanes) -> Lanes:
    type_name = _types(form)[0]
    if form.opcode in ("vadd", "vsub") or (form.opcode in ("vshl", "vshr") and "sat" in form):
        value = _extend(value, 32, "s32")
    wide = np.int64 if type_name == "s32" else np.uint64
    return np.asarray(_PRIMARY[name](value.view(wide), _extend(c, 32, type_name).view(wide))).view(np.int64)


@operation("(vadd|vsub|vabsdiff|vmin|vmax).s32.s32.s32", "(vshl|vshr).s32.s32.u32.clamp", "vset.s32.s32.eq")
def scalar(form: Form) -> VideoOperation:
    (d_type, a_type, b_type), primary, second = _types(form), _primary(form), form.which("add", "min", "max")

    def select(selectors: Selectors) -> Callable[..., Lanes]:
        (d_start, d_bits), (a_start, a_bits), (b_start, b_bits) = map(_part, selectors.parts)

        def compute(a: Lanes, b: Lanes, c: Lanes = _ZERO) -> Lanes:
            value = primary(_extend(a >> a_start, a_bits, a_type), _extend(b >> b_start, b_bits, b_type))
            if "sat" in form:
                value = _saturate(form.opcode, value, d_bits, d_type)
            if second:
                value = _second(form, second, value, c)
            if selectors.parts[0] == "h1":  # It takes the result's own upper half.
                value = value >> 16
            return _insert(c, value, d_start, d_bits).astype(np.uint32)

        return compute

    return VideoOperation(("b32",), ("b32",) * 3, select, optional=0 if second else 1)


@operation("vmad.s32.s32.s32")
def multiply_add(form: Form) -> VideoOperation:
    _, a_type, b_type = form.types
    scale = int((form.which("shr7", "shr15") or "shr0")[3:])

    def select(selectors: Selectors) -> Callable[..., Lanes]:
        _, (a_start, a_bits), (b_start, b_bits) = map(_part, selectors.parts)
        negates_a, negates_b, negates_c = selectors.negated
        negates_product = negates_a != negates_b
        final = "s32" if "s32" in (a_type, b_type) or negates_product or negates_c else "u32"

        def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
            # Whole words are signed here, whatever their types.
            left = _extend(a >> a_start, a_bits, "s32" if a_bits == 32 else a_type)
            right = _extend(b >> b_start, b_bits, "s32" if b_bits == 32 else b_type)
            addend = _extend(~c if negates_c else c, 32, "s32") + ("po" in form or negates_c)
            total = addend - left * right if negates_product else addend + left * right
            total = total >> scale if final == "s32" else (total.view(np.uint64) >> scale).view(np.int64)
            return (_clamp(total, 32, final) if "sat" in form else total).astype(np.uint32)

        return compute

    return VideoOperation(("b32",), ("b32",) * 3, select)


def _digits(selector: str, count: int, default: range, is_mask: bool = False) -> list[int]:
    """The numbers in a selector such as `b3210`, from the lowest lane up."""
    letter = "h" if count == 2 else "b"
    digits = f"[0-{count - 1}]{{1,{count}}}" if is_mask else f"[0-{2 * count - 1}]{{{count}}}"
    if selector and not re.fullmatch(letter + digits, selector):
        example = "".join(map(str, reversed(default)))
        raise ValueError(f".{selector} does not select from this operand. Write one such as .{letter}{example}")
    return [int(digit) for digit in reversed(selector[1:])] or list(default)


@operation("(vadd|vsub|vavrg|vabsdiff|vmin|vmax)(2|4).s32.s32.s32", "vset(2|4).s32.s32.eq")
def simd(form: Form) -> VideoOperation:
    """Each lane takes its two inputs from any of the bytes or halves of both sources."""
    (d_type, a_type, b_type), primary, count = _types(form), _primary(form), int(form.opcode[-1])
    bits = 32 // count

    def select(selectors: Selectors) -> Callable[..., Lanes]:
        mask = _digits(selectors.parts[0], count, range(count), is_mask=True)
        left = _digits(selectors.parts[1], count, range(count))
        right = _digits(selectors.parts[2], count, range(count, 2 * count))

        def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
            parts, result = [word >> start for word in (a, b) for start in range(0, 32, bits)], c
            for lane in mask:
                value = primary(_extend(parts[left[lane]], bits, a_type), _extend(parts[right[lane]], bits, b_type))
                if "sat" in form:
                    value = _clamp(value, bits, d_type)
                result = result + value if "add" in form else _insert(result, value, lane * bits, bits)
            return result.astype(np.uint32)

        return compute

    return VideoOperation(("b32",), ("b32",) * 3, select)
