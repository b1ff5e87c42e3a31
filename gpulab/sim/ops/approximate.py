"""The special function unit's `.approx` and `.full` forms.

They are computed accurately here, so they differ from the hardware by the hardware's own error. Zeros, infinities
and the flushing of subnormal values follow the hardware.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes, Operation, operation
from gpulab.sim.ops.floats import element, elementwise
from gpulab.sim.ops.rounding import FORMATS, SINGLE

_TURNS_IN_A_RADIAN = float(np.float32(1 / (2 * np.pi)))


def _reduced(angle: Lanes) -> Any:
    """The hardware counts turns in a float32, so a large angle loses its fraction of a turn."""
    turns = SINGLE.round(angle * _TURNS_IN_A_RADIAN, "rz", flush=True)
    return (turns - np.rint(turns)) * (2 * np.pi)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sin": lambda a: np.sin(_reduced(a)),
    "cos": lambda a: np.cos(_reduced(a)),
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


@operation("(rcp|sqrt|rsqrt|sin|cos|lg2|ex2|tanh).approx.f32", "div.full.f32")
def special_function(form: Form) -> Operation:
    """Goes through float64, because NumPy's float32 functions round differently from one processor to the next."""
    name, function = element(form.type), _FUNCTIONS[form.opcode]
    held, flush = FORMATS[name], "ftz" in form
    read = held.reader(flush)

    def compute(*sources: Lanes) -> Lanes:
        result = function(*[read(source).astype(np.float64) for source in sources])
        result = held.flush(result) if flush else result
        return held.encode(held.round(result, "rn") if name == "bf16" else result)

    return elementwise(form, 2 if form.opcode == "div" else 1, compute)


@operation("div.approx.f32")
def divide_by_reciprocal(form: Form) -> Operation:
    """A divisor above 2^126 gives zero, because its reciprocal is flushed."""
    read = SINGLE.reader("ftz" in form)
    return elementwise(
        form, 2, lambda a, b: SINGLE.encode(read(read(a) * SINGLE.flush(1 / read(b).astype(np.float64))))
    )


@operation("(rcp|rsqrt).approx.ftz.f64")
def first_guess(form: Form) -> Operation:
    """Reads and writes only the upper 32 bits: the start for Newton's method."""
    function, flush = _FUNCTIONS[form.opcode], FORMATS["f64"].flush

    def compute(a: Lanes) -> Any:
        result = flush(function(flush((a.view(np.uint64) >> 32 << 32).view(np.float64))))
        return np.where(np.isnan(result), 0x7FFFFFFF, result.view(np.uint64) >> 32) << 32

    return elementwise(form, 1, compute)
