"""Exact float64 arithmetic in every direction: the nearest result, moved one step if its error says so."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulab.ptx.forms import Form
from gpulab.sim.operation import Lanes, Operation, operation
from gpulab.sim.ops.rounding import direction, sum_to_odd, two_sum

_ONE = np.ones(1)
_SPLITTER = np.array([2.0**27 + 1])
_LEAST_EXACT_PRODUCT = 2.0**-960
"""Below this, the low half of a product can underflow."""


def _split(value: Lanes) -> tuple[Lanes, Lanes]:
    """Two halves of 26 bits, whose products are exact (Veltkamp)."""
    upper = value * _SPLITTER
    upper -= upper - value
    return upper, value - upper


def _two_product(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded product and what it lacks (Dekker)."""
    product = a * b
    (a_upper, a_lower), (b_upper, b_lower) = _split(a), _split(b)
    error = a_upper * b_upper
    error -= product
    error += a_upper * b_lower
    error += a_lower * b_upper
    error += a_lower * b_lower
    return product, error


def _fused_in_integers(a: float, b: float, c: float) -> tuple[float, float]:
    """`fused` for one lane of finite values. Python rounds a quotient of integers correctly."""
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = map(float.as_integer_ratio, (a, b, c))
    top, bottom = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom, a_bottom * b_bottom * c_bottom
    if not top:
        return a * b + c, 0.0
    try:
        nearest = top / bottom
    except OverflowError:
        return (math.inf, -1.0) if top > 0 else (-math.inf, 1.0)
    nearest_top, nearest_bottom = nearest.as_integer_ratio()
    error = top * nearest_bottom - nearest_top * bottom
    return nearest, (error > 0) - (error < 0)


def fused(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    """`a * b + c` rounded once to nearest, and a value with the sign of what that lacks (Boldo and Melquiond)."""
    if a.size == b.size == c.size == 1 and math.isfinite(a.item() + b.item() + c.item()):
        both = np.array(_fused_in_integers(a.item(), b.item(), c.item()))
        return both[:1], both[1:]
    product, product_error = _two_product(a, b)
    total, total_error = two_sum(product, c)
    rest = sum_to_odd(total_error, product_error)
    nearest = total + rest
    error = rest - (nearest - total)
    usual = np.isfinite(nearest) & (np.abs(product) > _LEAST_EXACT_PRODUCT)
    if np.count_nonzero(usual) < usual.size:
        lanes = np.flatnonzero(~usual)
        a, b, c = (np.broadcast_to(source, usual.shape)[lanes] for source in (a, b, c))
        finite = np.isfinite(a) & np.isfinite(b)
        nearest[lanes], error[lanes] = np.where(finite & np.isinf(c), c, a * b + c), 0
        hard = finite & np.isfinite(c) & (a != 0) & (b != 0)
        for lane, *sources in zip(lanes[hard], a[hard].tolist(), b[hard].tolist(), c[hard].tolist(), strict=True):
            nearest[lane], error[lane] = _fused_in_integers(*sources)
    return nearest, error


def directed(nearest: Lanes, error: Lanes, mode: str) -> Lanes:
    if mode == "rz":
        return np.where(np.sign(error) * nearest < 0, np.nextafter(nearest, 0), nearest)
    if mode == "rp":
        return np.where(error > 0, np.nextafter(nearest, np.inf), nearest)
    return np.where(error < 0, np.nextafter(nearest, -np.inf), nearest)


def _multiply_add(mode: str) -> Callable[[Lanes, Lanes, Lanes], Lanes]:
    if mode == "rn":
        return lambda a, b, c: fused(a, b, c)[0]
    if mode == "rm":  # Mirrored, so that terms that cancel give -0.
        return lambda a, b, c: -directed(*fused(-a, b, -c), "rp")
    return lambda a, b, c: directed(*fused(a, b, c), mode)


def _divide(a: Lanes, b: Lanes, mode: str) -> Lanes:
    quotient = a / b
    (top, top_exponent), (bottom, bottom_exponent) = np.frexp(a), np.frexp(b)  # Scaled, no remainder underflows.
    remainder, _ = fused(-np.ldexp(quotient, bottom_exponent - top_exponent), bottom, top)
    return directed(quotient, remainder * np.sign(b), mode)


def _root(a: Lanes, mode: str) -> Lanes:
    root = np.sqrt(a)
    fraction, exponent = np.frexp(root)
    return directed(root, fused(-fraction, fraction, np.ldexp(a, -2 * exponent))[0], mode)


@operation("(add|sub|mul|div).rn.f64")
def binary(form: Form) -> Operation:
    mode = direction(form)
    multiply_add = _multiply_add(mode)
    neutral = np.array([0.0 if mode == "rm" else -0.0])
    choices: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        "add": (np.add, lambda a, b: multiply_add(a, _ONE, b)),
        "sub": (np.subtract, lambda a, b: multiply_add(a, _ONE, -b)),
        "mul": (np.multiply, lambda a, b: multiply_add(a, b, neutral)),
        "div": (np.divide, lambda a, b: _divide(a, b, mode)),
    }
    return Operation(("f64",), ("f64", "f64"), choices[form.opcode][mode != "rn"])


@operation("(fma|mad).rn.f64")
def multiply_add(form: Form) -> Operation:
    return Operation(("f64",), ("f64",) * 3, _multiply_add(direction(form)))


@operation("rcp.rn.f64")
def reciprocal(form: Form) -> Operation:
    mode = direction(form)
    return Operation(("f64",), ("f64",), np.reciprocal if mode == "rn" else lambda a: _divide(_ONE, a, mode))


@operation("sqrt.rn.f64")
def square_root(form: Form) -> Operation:
    mode = direction(form)
    return Operation(("f64",), ("f64",), np.sqrt if mode == "rn" else lambda a: _root(a, mode))
