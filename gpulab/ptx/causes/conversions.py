"""Which constants can stand for a type, and how to convert a register of another type."""

import numpy as np

from gpulab.ptx import instruction_set
from gpulab.ptx.constants import Constant
from gpulab.ptx.forms import Form
from gpulab.ptx.tree import type_size


def takes_constant(wanted: str, value: Constant) -> bool:
    if isinstance(value, int):
        return not wanted.startswith("f")
    return wanted in ("f32", "f64") or wanted == f"b{8 * value.itemsize}"


def describe(kind: str, may_be_wider: bool = False) -> str:
    if kind == "pred":
        return "a predicate"
    bits = 8 * (type_size(kind) or 0)
    noun = {"s": "integer", "u": "integer", "f": "float"}.get(kind[0], "value")
    at_least = " or a wider one" if may_be_wider and noun != "float" and bits < 64 else ""
    return f"{'an' if bits == 8 else 'a'} {bits}-bit {noun}{at_least}"


def convert(target: str, to_type: str, source: str, from_type: str) -> str | None:
    """One instruction that gives `target` the value of `source`."""
    to_type, from_type = _as_number(to_type, from_type), _as_number(from_type, to_type)
    if to_type == "pred":
        return f"setp.ne.{from_type} {target}, {source}, {_constant(0, from_type)};" if from_type != "f16" else None
    if from_type == "pred":
        one, zero = _constant(1, to_type), _constant(0, to_type)
        return f"selp.{to_type} {target}, {one}, {zero}, {source};" if to_type != "f16" else None
    forms = (Form("cvt", (*rounding, to_type, from_type)) for rounding in ((), ("rn",), ("rzi",)))
    form = next(filter(instruction_set.find, forms), None)
    return f"{form} {target}, {source};" if form else None


def _as_number(kind: str, other: str) -> str:
    if not kind.startswith("b"):
        return kind
    return f"{'f' if other[0] == 'f' and kind != 'b8' else 'u'}{kind[1:]}"


def _constant(value: int, kind: str) -> str:
    return str(float(value) if kind.startswith("f") else value)


def float_bits(value: Constant, size: int) -> str:
    digits = np.array(value, f">f{size}").tobytes().hex().upper()
    return {2: "0x", 4: "0f", 8: "0d"}[size] + digits
