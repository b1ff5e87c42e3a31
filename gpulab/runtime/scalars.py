"""A value that is not an array, checked against its parameter and packed."""

import ctypes
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpulab.compiler.elements import family, same_element, to_bfloat16
from gpulab.compiler.signature import Kind, Parameter
from gpulab.errors import LaunchError

_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_FLOAT_CODES = {"float16": "e", "float32": "f", "float64": "d"}
_LOWEST_ADDRESS = 1 << 32  # No allocation lies below this, so a smaller number is a length in the wrong place.


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64)


def _is_real(value: object) -> bool:
    extension = isinstance(value, np.generic) and "float" in value.dtype.name  # ml_dtypes' bfloat16, say.
    return isinstance(value, float) or _is_integer(value) or extension


def show(value: object) -> str:
    if _is_integer(value) and abs(int(value)) >= 1 << 256:  # type: ignore[call-overload]
        return "a huge integer"
    if value is None or isinstance(value, int | float | complex | np.number):
        return repr(value)
    return f"a {type(value).__name__}"


def pack_scalar(parameter: Parameter, value: Any) -> bytes:
    """The message of a refusal goes on from the parameter's name."""
    name = parameter.element.name if parameter.element else None
    if value is None and parameter.takes_array:
        return bytes(8)
    if parameter.kind is Kind.POINTER:
        return _pack_address(parameter, value)
    if parameter.kind in (Kind.STRUCT, Kind.BYTES):
        return _pack_bytes(parameter, value)
    if parameter.kind is Kind.INTEGER and isinstance(value, np.floating) and parameter.type.startswith(".b"):
        return _pack_bytes(parameter, value)
    if name and family(name) in ("float", "bfloat"):
        return _pack_float(name, value)
    if not _is_integer(value):
        fix = " Use //, or int(...) if you mean to round." if _is_real(value) else ""
        if _is_real(value) and parameter.type.startswith(".b"):
            fix = f" If it is a float, pass np.float{8 * parameter.size}(...)."
        raise LaunchError(f"must be an integer, not {show(value)}.{fix}")
    bits, number = 8 * parameter.size, int(value)
    low = 0 if name and name[0] != "i" else -(1 << bits - 1)
    high = 1 if name == "bool" else (1 << bits - bool(name and name[0] == "i")) - 1
    if not low <= number <= high:
        fix = "a signed type" if number < 0 == low and name != "bool" else "a wider type"
        raise LaunchError(
            f"holds {low} to {high}, and {show(value)} does not fit. Pass another value, or declare {fix}."
        )
    return number.to_bytes(parameter.size, "little", signed=number < 0)


def struct_code(parameter: Parameter, value: Any) -> str | None:
    """A `struct` code that accepts no value of this type which `pack_scalar` would refuse."""
    name = parameter.element.name if parameter.element else None
    if parameter.kind is Kind.NUMBER and name in _FLOAT_CODES and type(value) in (float, int, np.float32, np.float64):
        return _FLOAT_CODES[name]
    integral = parameter.kind is Kind.INTEGER or (parameter.kind is Kind.NUMBER and family(name or "") == "int")
    if integral and isinstance(value, int | np.integer) and (code := _INTEGER_CODES.get(parameter.size)):
        return code.upper() if (name[0] == "u" if name else value >> 8 * parameter.size - 1 > 0) else code
    return None


def _pack_float(name: str, value: Any) -> bytes:
    if not _is_real(value):
        raise LaunchError(f"must be a real number, not {show(value)}.")
    try:
        number = float(value)
        if name != "bfloat16":
            return struct.pack(f"<{_FLOAT_CODES[name]}", number)
        bits = to_bfloat16(number)
        if bits & 0x7FFF != 0x7F80 or math.isinf(number):
            return bits.tobytes()
    except OverflowError:
        pass
    raise LaunchError(f"is a {name}, and {show(value)} is too large for it. Declare a wider type, or pass math.inf.")


def _pack_address(parameter: Parameter, value: Any) -> bytes:
    if isinstance(value, ctypes._Pointer | ctypes.c_void_p):
        value = ctypes.cast(value, ctypes.c_void_p).value or 0
    if _is_integer(value) and not isinstance(value, bool | np.bool_):
        if int(value) == 0 or _LOWEST_ADDRESS <= int(value) < 1 << 64:
            return int(value).to_bytes(8, "little")
    fix = "Are the arguments in the right order?"
    if isinstance(value, list | tuple | range):
        dtype = f", dtype=np.{parameter.element.name}" if parameter.element and parameter.element.name else ""
        fix = f"Make one with np.array({parameter.name}{dtype})."
    elif hasattr(value, "__array__") and not isinstance(value, np.generic):
        fix = f"Make one with np.array({parameter.name})."
    elif isinstance(value, bytes | bytearray | memoryview):
        fix = f"Make one with np.frombuffer({parameter.name}, np.uint8)."
    raise LaunchError(f"is a pointer, and needs an array, not {show(value)}. {fix}")


def _pack_bytes(parameter: Parameter, value: Any) -> bytes:
    size, element = parameter.size, parameter.element
    if isinstance(value, complex | np.complexfloating) and element and element.lanes == 2:
        if element.name in ("float32", "float64"):
            return _pack_float(element.name, value.real) + _pack_float(element.name, value.imag)
    if isinstance(value, ctypes.Structure | ctypes.Union):
        if ctypes.sizeof(value) != size or any(field[1] is ctypes.py_object for field in value._fields_):
            raise LaunchError(
                f"has {size} bytes, and {type(value).__name__} has {ctypes.sizeof(value)}. Its members are not known "
                "here, so its fields must make up that size, with addresses for its pointers."
            )
        return bytes(value)
    if isinstance(value, tuple | list | Mapping):
        raise LaunchError(
            f"has {size} bytes whose members are not known, as they are for most CUDA C++. Pass a ctypes.Structure, or "
            "make a NumPy structured scalar with np.array((...), np.dtype([...], align=True))[()]."
        )
    is_struct = parameter.kind is Kind.STRUCT
    if not isinstance(value, np.void if is_struct else np.generic) or value.dtype.hasobject:
        if is_struct:
            raise LaunchError(
                f"is a struct of {size} bytes, and needs a tuple or a dict of its members, a ctypes.Structure or a "
                f"NumPy structured scalar, not {show(value)}."
            )
        example = {4: "np.int32(...) or np.float32(...)", 8: "np.int64(...) or np.float64(...)"}.get(size, "")
        raise LaunchError(
            f"has {size} bytes of an unknown type, so it needs a NumPy scalar of that size, not {show(value)}."
            + (f" Pass {example}." if example else "")
        )
    if value.dtype.itemsize != size:
        for_struct = "Check the fields, and build the dtype with align=True."
        fix = for_struct if value.dtype.names else "Use a type of that size."
        raise LaunchError(f"has {size} bytes, but the {value.dtype} given has {value.dtype.itemsize}. {fix}")
    fields = [field[0].base.name for field in (value.dtype.fields or {}).values()]
    if element and element.name and not all(same_element(element.name, field) for field in fields):
        raise LaunchError(f"is made of {element.name}, not of {', '.join(fields)}. Give its dtype those fields.")
    return np.asarray(value).astype(value.dtype.newbyteorder("=")).tobytes()
