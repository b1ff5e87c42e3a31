"""A Triton call's arguments: as Triton's compiler must see them, and as the PTX takes them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpulab.backends.arrays import describe
from gpulab.backends.strided import StridedView, strided
from gpulab.compiler.provenance import PythonParameter
from gpulab.errors import LaunchError

PLAIN = frozenset({int, float, bool, type(None)})
_ALIGNMENT = 16  # Triton compiles a version with wide loads and stores for pointers that are multiples of this.
_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_ELEMENTS = {
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
}


class Pointer:
    """An array of any library, with the two members that Triton reads from a PyTorch tensor."""

    __slots__ = ("address", "array", "dtype", "element")

    def __init__(self, array: Any, address: int, element: str) -> None:
        self.array = array
        self.address = address
        self.element = element
        self.dtype: object = element

    def data_ptr(self) -> int:
        return self.address


def _read_tensor(tensor: Any) -> Pointer | None:
    if tensor.layout is not sys.modules["torch"].strided or not (element := _known_elements.get(tensor.dtype)):
        return None
    return Pointer(tensor if tensor.is_contiguous() else strided(tensor), tensor.data_ptr(), element)


def _read_device_array(array: Any) -> Pointer | None:
    if not (element := _known_elements.get(array.dtype)):
        return None
    return Pointer(array if array.flags.c_contiguous else strided(array), array.data.ptr, element)


_READERS = {"torch": _read_tensor, "cupy": _read_device_array, "sim": _read_device_array}
_known_classes: dict[type, Callable[[Any], Pointer | None]] = {}
_known_elements: dict[object, str] = {}
"""With these two, an array like an earlier one is not described twice: the launch itself checks all the rest."""


def for_triton(name: str, value: Any) -> Any:
    """What Triton can specialise on, for an argument that is not a `tl.constexpr`."""
    if (read := _known_classes.get(type(value))) and (known := read(value)):
        return known
    if type(value) in PLAIN:
        return value
    if isinstance(value, np.generic):
        return for_triton(name, value.item())
    if isinstance(value, StridedView):
        return for_triton(name, value.view)
    if isinstance(value, tuple):
        items = [for_triton(f"{name}[{index}]", item) for index, item in enumerate(value)]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if type(value).__name__ == "TensorWrapper":  # From triton.reinterpret.
        pointer = for_triton(name, value.base)
        pointer.dtype = value.dtype
        return pointer
    try:
        view = describe(value)
    except LaunchError as error:
        raise LaunchError(f"{name} cannot be used: {error}") from None
    if view is None:
        return _other(name, value)
    if view.element not in _ELEMENTS:
        fix = "View it as pairs of floats." if view.element.startswith("complex") else "Convert it to numbers."
        raise LaunchError(f"{name} is an array of {view.element}, which Triton has no type for. {fix}")
    if view.owner is value and view.library in _READERS:
        _known_classes[type(value)], _known_elements[value.dtype] = _READERS[view.library], view.element
    return Pointer(value if view.contiguous else strided(value), view.address, view.element)


def _other(name: str, value: Any) -> Any:
    """Triton takes its own functions, descriptors and `tl.constexpr(...)` values anywhere."""
    if isinstance(value, int | float) or type(value).__module__.startswith("triton.") or hasattr(value, "cache_key"):
        return value
    fix = f"Make an array with np.array({name})." if isinstance(value, list | range) else ""
    raise LaunchError(
        f"{name} is a {type(value).__name__}, and Triton takes arrays, numbers, None and tuples of those. "
        + (fix or f"For a constant, declare it as {name}: tl.constexpr.")
    )


class PassedValue(NamedTuple):
    """One parameter of the PTX."""

    name: str
    type: str
    is_multiple_of_16: bool
    value: Any
    path: tuple[int, ...]
    """Its position among the function's parameters, and then in each tuple."""

    def parameter(self) -> PythonParameter:
        if not isinstance(self.value, Pointer):
            return PythonParameter(self.name, self.type, _FLOATS.get(self.type))
        # A host array's copy on the device gets the alignment that its code was compiled for.
        return PythonParameter(self.name, self.type, self.value.element, _ALIGNMENT if self.is_multiple_of_16 else 1)


def leaves(
    names: Iterable[str], specialization: Iterable[Any], values: Iterable[Any], path: tuple[int, ...] = ()
) -> Iterator[tuple[PassedValue, str | None]]:
    """Each value, with tuples taken item by item, and what Triton knows of it."""
    for index, (name, (kind, attributes), value) in enumerate(zip(names, specialization, values, strict=True)):
        if isinstance(kind, tuple):
            inner = [f"{name}_{field}" for field in getattr(value, "_fields", range(len(kind)))]
            yield from leaves(inner, zip(kind, attributes or [None] * len(kind), strict=True), value, (*path, index))
        else:
            known = attributes if kind != "constexpr" and isinstance(attributes, str) else None
            yield PassedValue(name, kind, "D" in (known or ""), value, (*path, index)), known


def pick(values: Sequence[Any], paths: Iterable[tuple[int, ...]]) -> list[Any]:
    """The arguments of a launch, from where `leaves` found those of an earlier one."""
    picked = []
    for path in paths:
        value: Any = values
        for index in path:
            value = value[index]
        picked.append(for_launch(value))
    return picked


def for_launch(value: Any) -> Any:
    return value.array if type(value) is Pointer else value
