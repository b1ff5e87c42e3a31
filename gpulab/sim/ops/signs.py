"""Floating-point instructions that round nothing: signs, extremes and classes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes, Operation, operation
from gpulab.sim.ops.floats import element, elementwise
from gpulab.sim.ops.rounding import FORMATS


@operation("(abs|neg).f32")
def sign(form: Form) -> Operation:
    held, change = FORMATS[element(form.type)], np.abs if form.opcode == "abs" else np.negative
    read = held.reader("ftz" in form)
    return elementwise(form, 1, change if form.type == "f64" else lambda a: held.encode(change(read(a))))


@operation("copysign.f32")
def copy_sign(form: Form) -> Operation:
    return elementwise(form, 2, lambda sign, magnitude: np.copysign(magnitude, sign))


def _extreme(opcode: str, keep_nan: bool) -> Callable[[Lanes, Lanes], Lanes]:
    """-0 is less than +0, and a NaN loses to a number unless it is to be kept."""
    choose, merge = (np.minimum, np.bitwise_or) if opcode == "min" else (np.maximum, np.bitwise_and)

    def compute(a: Lanes, b: Lanes) -> Lanes:
        result: Lanes = choose(a, b)
        if not keep_nan and np.count_nonzero(np.isnan(result)):
            result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
        if np.count_nonzero(equal := a == b):
            bits = f"u{a.itemsize}"
            result = np.where(equal, merge(a.view(bits), b.view(bits)).view(a.dtype), result)
        return result

    return compute


@operation("(min|max).f32")
def extreme(form: Form) -> Operation:
    held, choose = FORMATS[element(form.type)], _extreme(form.opcode, "NaN" in form)
    read = held.reader("ftz" in form)

    def by_magnitude(a: Lanes, b: Lanes) -> Lanes:
        result = choose(np.abs(a), np.abs(b))
        return np.where(np.signbit(a) != np.signbit(b), -result, result)

    compute = by_magnitude if "xorsign" in form else choose
    return elementwise(form, 2, lambda a, b: held.encode(compute(read(a), read(b))))


@operation("testp.finite.f32")
def classify(form: Form) -> Operation:
    smallest = FORMATS[form.type].smallest
    tests: dict[str, Callable[[Lanes], Any]] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: a == a,
        "notanumber": np.isnan,
        "normal": lambda a: np.isfinite(a) & ((np.abs(a) >= smallest) | (a == 0)),  # PTX counts zero as normal.
        "subnormal": lambda a: (np.abs(a) < smallest) & (a != 0),
    }
    return Operation(("pred",), (form.type,), tests[form.modifiers[0]])
