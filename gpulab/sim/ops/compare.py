"""Comparison and selection."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import DTYPES, Lanes, Operation, operation
from gpulab.sim.ops.bits import BOOLEAN
from gpulab.sim.ops.floats import element
from gpulab.sim.ops.pairs import high, join, low
from gpulab.sim.ops.rounding import FORMATS

_INTEGER_TESTS: dict[str, Callable[[Lanes, Lanes], Any]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
}
_FLOAT_TESTS: dict[str, Callable[[Lanes, Lanes], Any]] = {
    **{name: _INTEGER_TESTS[name] for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_TRUE = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}
"""What `set` writes for true, where that is 1.0 and not all ones."""


def _test(form: Form) -> Callable[[Lanes, Lanes], Any]:
    """The comparison of two single values."""
    source = element(form.types[-1])
    if source not in FORMATS:
        return _INTEGER_TESTS[form.modifiers[0]]
    test, read = _FLOAT_TESTS[form.modifiers[0]], FORMATS[source].reader("ftz" in form)
    return test if source in ("f32", "f64") and "ftz" not in form else lambda a, b: test(read(a), read(b))


def _comparison(form: Form, results: tuple[str, ...], outcomes: Callable[..., Any], finish: Any = None) -> Operation:
    """Combines each outcome with the third source, if the form has one, then applies `finish` to them all."""
    name, sources = form.which(*BOOLEAN), (form.types[-1],) * 2
    if not name:
        return Operation(results, sources, (lambda a, b: finish(*outcomes(a, b))) if finish else outcomes)
    combine = BOOLEAN[name]

    def compute(a: Lanes, b: Lanes, other: Lanes) -> Any:
        combined = tuple(combine(outcome, other) for outcome in outcomes(a, b))
        return finish(*combined) if finish else combined

    return Operation(results, (*sources, "pred"), compute)


def _by_halves(form: Form) -> Callable[[Lanes, Lanes], tuple[Lanes, Lanes]]:
    test, source = _test(form), element(form.types[-1])
    return lambda a, b: (test(low(a, source), low(b, source)), test(high(a, source), high(b, source)))


@operation("setp.eq.s32")
def set_predicate(form: Form) -> Operation:
    """In `p|q`, q is the opposite outcome, or for pairs that of the upper halves. Single halves have no q."""
    if form.type.endswith("x2"):
        return _comparison(form, ("pred", "pred"), _by_halves(form))
    test = _test(form)
    if form.type in ("f16", "bf16"):
        return _comparison(form, ("pred",), lambda a, b: (test(a, b),), lambda outcome: outcome)
    return _comparison(form, ("pred", "pred"), lambda a, b: (outcome := test(a, b), ~outcome))


@operation("set.eq.u32.s32")
def set_value(form: Form) -> Operation:
    test, size = _test(form), DTYPES[form.type].itemsize
    true = np.array([_TRUE.get(form.type, 256**size - 1)], f"u{size}")
    return _comparison(form, (form.type,), lambda a, b: (test(a, b),), lambda outcome: outcome * true)


@operation("set.eq.f16x2.f16x2")
def set_pair(form: Form) -> Operation:
    true = np.array([_TRUE.get(element(form.type), 0xFFFF)], np.uint16)
    return _comparison(form, (form.type,), _by_halves(form), lambda lower, upper: join(lower * true, upper * true))


def _select(a: Lanes, b: Lanes, first: Lanes) -> Any:
    if first.size == 1:
        return a if first[0] else b
    return b ^ (a ^ b) * first  # Several times as fast as `where`, whose branches the processor cannot predict.


def _bits(name: str) -> str:
    return f"b{name[1:]}"


@operation("selp.b32")
def select(form: Form) -> Operation:
    bits = DTYPES[_bits(form.type)]
    compute = _select if form.type[0] != "f" else lambda a, b, first: _select(a.view(bits), b.view(bits), first)
    return Operation((form.type,), (form.type, form.type, "pred"), compute)


@operation("slct.b32.s32")
def select_by_sign(form: Form) -> Operation:
    read = FORMATS["f32"].reader("ftz" in form)
    return Operation((form.type,), (form.type, *form.types), lambda a, b, c: np.where(read(c) >= 0, a, b))
