"""Turns each form of `reference=` into what the kernel's arrays should hold."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpulab.backends.arrays import describe
from gpulab.errors import LaunchError, list_choices
from gpulab.runtime.intercept import ReadyLaunch
from gpulab.runtime.launch import Launch, launch
from gpulab.runtime.transfer import to_host
from gpulab.tools.timing.outputs import ExpectedValues, OutputArray, arrays_of, put_back, tolerance_for, written_by


def expected_from(
    reference: Any, loaded: ReadyLaunch, values: Sequence[Any], variables: Sequence[OutputArray]
) -> dict[str, ExpectedValues]:
    """By name. `variables` are the outputs of a kernel that writes no array."""
    backend, arrays = loaded.device_module.backend, arrays_of(loaded)
    written = [*written_by(loaded).values(), *variables]
    with put_back(backend, [each for each in arrays.values() if not each.array.protection and callable(reference)]):
        given = reference(*_arguments_for(reference, loaded, values)) if callable(reference) else reference
        if given is None:
            return {each.name: ExpectedValues(each.read(backend), tolerance_for(each.element)) for each in written}
        known: dict[object, OutputArray] = {each.name: each for each in (*arrays.values(), *variables)}
        known |= {index: each for index, each in arrays.items() if index < len(values)}
        expected = {}
        for key, value in _by_key(given, values, written).items():
            if key not in known:
                names = [name for name in known if isinstance(name, str)]
                raise LaunchError(f"The reference is for {key!r}, which is no array. {list_choices(str(key), names)}")
            expected[known[key].name] = _converted(value, known[key])
        return expected


def _arguments_for(function: Callable[..., Any], loaded: ReadyLaunch, values: Sequence[Any]) -> Sequence[Any]:
    """All the kernel's arguments, or those that the function names, or the arrays that the kernel only reads."""
    if isinstance(function, Launch):
        return values
    if isinstance(function, functools.partial) and (function.func is launch or isinstance(function.func, Launch)):
        return ()  # From `bind`.
    given = loaded.arguments[: len(values)]
    inputs = [each.value for each in given if each.array and not each.may_write]
    if isinstance(function, np.ufunc):
        return inputs
    try:
        signature = inspect.signature(function)
    except ValueError:
        return inputs
    by_name, parameters = {each.name: each.value for each in given}, signature.parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return values
    required = [each.name for each in parameters if each.default is each.empty and each.kind is not each.VAR_KEYWORD]
    if by_name.keys() >= set(required):
        return [by_name[name] for name in required]
    is_numpys = getattr(function, "__module__", "") == "numpy"  # Its optional parameters are an axis or a dtype.
    for way in (inputs, values) if is_numpys or len(required) == len(inputs) > 1 else (values, inputs):
        with contextlib.suppress(TypeError):
            signature.bind(*way)
            return way
    raise LaunchError(
        f"The reference takes {signature}. Have it take all the kernel's arguments, or some of them by the kernel's "
        f"own names: {', '.join(by_name)}."
    )


def _by_key(given: Any, values: Sequence[Any], written: Sequence[OutputArray]) -> Mapping[Any, Any]:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, tuple | list) and not (
        len(written) == 1 and all(isinstance(v, numbers.Number) for v in given)
    ):
        if len(given) == len(values):
            pairs = enumerate(zip(given, values, strict=True))
            return {at: one for at, (one, value) in pairs if one is not None and not isinstance(value, numbers.Number)}
        if len(given) == len(written):
            return {output.name: one for output, one in zip(written, given, strict=True) if one is not None}
    if not written:
        raise LaunchError("The kernel writes no array that the reference could be for. Pass its output as an array.")
    size = math.prod(view.shape) if (view := describe(given)) else None
    fitting = [each for each in written if math.prod(each.array.shape) == size] or written
    if len(fitting) > 1:
        raise LaunchError(
            f"The kernel may write {' and '.join(each.name for each in written)}. Say which the reference is for, as "
            f"in {{{fitting[-1].name!r}: expected}}. The others are then not compared."
        )
    return {fitting[0].name: given}


def _converted(value: Any, output: OutputArray) -> ExpectedValues:
    values, view = to_host(value), describe(value)
    if values.size != math.prod(output.array.shape):
        raise LaunchError(
            f"The reference has shape {values.shape}, and {output.name} has {output.array.shape}. "
            f"Give what all of {output.name} should hold after the launch."
        )
    dtype = output.numbers(np.zeros(output.array.itemsize, np.uint8), shaped=False).dtype
    if np.can_cast(values.dtype, dtype, "same_kind") or {values.dtype.kind, dtype.kind} == {"i", "u"}:
        with np.errstate(over="ignore"):
            values = values.astype(dtype, copy=False)
    tolerance = tolerance_for(output.element, view.element if view else output.element)
    return ExpectedValues(values.reshape(output.array.shape), tolerance)
