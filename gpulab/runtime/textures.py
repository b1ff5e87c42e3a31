"""`gpulab.texture`: the driver's rules for a texture, and how a kernel's instructions say to read the array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.backends.arrays import ArrayView
from gpulab.backends.descriptors import TextureLayout
from gpulab.compiler.elements import family
from gpulab.errors import LaunchError
from gpulab.ptx.forms import Form
from gpulab.runtime.described_array import contiguous_copy, converted, view_of

_FILTERS = ("point", "linear")
_ADDRESS_MODES = ("clamp", "border", "wrap", "mirror")
_ELEMENTS = ("float32", "float16", "int32", "uint32", "int16", "uint16", "int8", "uint8")
_CHANNELS = (1, 2, 4)
# In texels and in the array's order, for every GPU since Pascal.
_LARGEST = {1: (131072,), 2: (65536, 131072), 3: (16384, 16384, 16384)}
_LARGEST_LINEAR = 1 << 28
_AXES = {"1d": 1, "2d": 2, "3d": 3}
_SHAPES = {1: "(width,)", 2: "(height, width)", 3: "(depth, height, width)"}


class Texture:
    """An array and how to sample it. Each launch reads what the array holds at that time."""

    __slots__ = ("_address", "_array", "_filter", "_kept", "_normalized")

    def __init__(self, array: Any, filter: str, address: str, normalized: bool) -> None:
        self._array, self._filter, self._address, self._normalized = array, filter, address, normalized
        self._kept: dict[Any, Any] = {}

    def __repr__(self) -> str:
        array = view_of(self._array, "A texture")
        options = f"filter={self._filter!r}, address={self._address!r}, normalized={self._normalized}"
        return f"gpulab.texture(<{array.element} array of shape {array.shape}>, {options})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A texture cannot be pickled. Send its array, and call gpulab.texture where it arrives.")


def texture(array: Any, filter: str = "point", address: str = "clamp", normalized: bool = False) -> Texture:
    """The argument for a `cudaTextureObject_t`. Each launch reads what the array holds at that time.

    The array has 1 to 3 axes, with x last, and may have one more for 2 or 4 channels. `filter` is "point" or "linear".
    `address` says what lies outside: "clamp", "border" (zeros), "wrap" or "mirror". With `normalized`, coordinates run
    from 0 to 1, which the last two modes need.
    """
    for name, value, choices in (("filter", filter, _FILTERS), ("address", address, _ADDRESS_MODES)):
        if not isinstance(value, str) or value not in choices:
            raise LaunchError(f"A texture's {name} is one of {', '.join(map(repr, choices))}, not {value!r}.")
    if not isinstance(normalized, int | np.bool_) or normalized not in (0, 1):
        raise LaunchError(f"A texture's normalized is True or False, not {normalized!r}.")
    if address in ("wrap", "mirror") and not normalized:
        raise LaunchError(
            f"address={address!r} needs normalized coordinates: with others, the hardware clamps instead. "
            "Pass normalized=True, and divide each coordinate by the length of its axis."
        )
    made = Texture(array, filter, address, bool(normalized))
    view = view_of(array, "A texture")
    likeliest = _readings(made, view)[0]
    is_plain = filter == "point" and not normalized
    _check_size(likeliest._replace(is_linear_memory=is_plain and len(likeliest.shape) == 1))
    return made


def texture_layout(made: Texture, reads: Sequence[Form], are_certain: bool) -> tuple[ArrayView, TextureLayout]:
    """`reads` are the kernel's instructions that sample it or, unless they `are_certain`, that may."""
    array = view_of(made._array, "A texture")
    readings = _readings(made, array)
    for layout in readings:
        fitting = [form for form in reads if _axes_read(form) == len(layout.shape)]
        if fitting or not reads:
            break
    else:
        layout = readings[0]
    for form in reads if are_certain else ():
        _check_read(form, layout, array)
    if reads and not any(_has_type_of(form, layout) for form in fitting):
        _check_read((fitting or reads)[0], layout, array)
    if len(layout.shape) == 1:
        layout = layout._replace(is_linear_memory=_is_fetched(layout, fitting, are_certain))
    _check_size(layout)
    return array, layout


def _is_fetched(layout: TextureLayout, reads: Sequence[Form], are_certain: bool) -> bool:
    """Whether a 1-D texture is for tex1Dfetch. The hardware has one kind for that, and another for tex1D."""
    coordinates = {form.types[-1] for form in reads}
    samples = layout.filter == "linear" or layout.normalized
    if len(coordinates) == 2 and are_certain:
        raise LaunchError(
            "The kernel reads it with both tex1D and tex1Dfetch, which need different kinds of texture. "
            "Give the kernel a parameter for each, or use tex1D at index + 0.5f."
        )
    if coordinates == {"s32"} and samples:
        raise LaunchError(
            "The kernel reads it with tex1Dfetch, which takes an index and never filters. "
            "Leave out filter= and normalized=, or read it with tex1D."
        )
    if len(coordinates) == 2 and not samples:
        raise LaunchError(
            "The kernel uses both tex1D and tex1Dfetch, which need different kinds of texture, and gpulab cannot tell "
            "which reads this one. Use only one of them, or make it a parameter of its own and compile without -G."
        )
    return "f32" not in coordinates and not samples


def _readings(made: Texture, array: ArrayView) -> list[TextureLayout]:
    """The ways to see the array as texels, the likeliest first: (8, 8, 4) is an image of float4, or a volume."""
    element, fields = _channels_of_type(array)
    if element not in _ELEMENTS:
        wanted = {"int": "int32", "bool": "uint8", "complex": "complex64"}.get(family(element), "float32")
        raise LaunchError(
            f"A texture holds float32, float16, or integers of up to 32 bits, and this array holds {element}. "
            f"Pass {converted(array, wanted)}."
        )
    if made._filter == "linear" and family(element) == "int":
        raise LaunchError(
            f'filter="linear" needs floats, and this array holds {element}. '
            f'Pass {converted(array, "float32")}, or use filter="point".'
        )
    if not array.contiguous:
        raise LaunchError(
            "A texture needs an array that is contiguous in C order, and this one is transposed, strided or reversed. "
            f"Pass {contiguous_copy(array)}."
        )
    shape, options = array.shape, (element, made._filter, made._address, made._normalized)
    readings = [TextureLayout(shape, fields, *options)] if len(shape) <= 3 else []
    if fields == 1 and 2 <= len(shape) <= 4 and shape[-1] in _CHANNELS:
        is_likelier = len(shape) > 2 or shape[0] > _LARGEST[2][0]
        readings.insert(0 if is_likelier else 1, TextureLayout(shape[:-1], shape[-1], *options))
    if not readings:
        fix = "Pad the last axis to 4." if len(shape) == 4 and shape[-1] == 3 else "Reshape it."
        raise LaunchError(
            f"A texture has 1 to 3 axes, and may have one more for 2 or 4 channels. This array has shape {shape}. {fix}"
        )
    return readings


def _channels_of_type(array: ArrayView) -> tuple[str, int]:
    if array.element == "complex64":
        return "float32", 2
    if not (array.dtype and array.dtype.names):
        return array.element, 1
    fields = [array.dtype[name] for name in array.dtype.names]
    if len(set(fields)) > 1 or len(fields) not in _CHANNELS or len(fields) * fields[0].itemsize != array.itemsize:
        raise LaunchError(
            f"A texel has 1, 2 or 4 channels of one type, with no padding, and this array holds {array.dtype}. "
            "Give it such a dtype, or a last axis for the channels."
        )
    return fields[0].name, len(fields)


def _check_size(layout: TextureLayout) -> None:
    largest = (_LARGEST_LINEAR,) if layout.is_linear_memory else _LARGEST[len(layout.shape)]
    for axis, (length, limit) in enumerate(zip(layout.shape, largest, strict=True)):
        if length > limit:
            can_fetch = len(layout.shape) == 1 and not layout.is_linear_memory
            fix = "Fold it into two axes, or read it with tex1Dfetch and no filter." if can_fetch else "Split it up."
            raise LaunchError(
                f"Axis {axis} of a {len(layout.shape)}-D texture can have {limit} texels, and this array has {length}. "
                + fix
            )


def _axes_read(form: Form) -> int | None:
    return _AXES.get(form.which(*_AXES) or "")


def _has_type_of(form: Form, layout: TextureLayout) -> bool:
    return form.type.startswith("f") == layout.element.startswith("f")


def _check_read(form: Form, layout: TextureLayout, array: ArrayView) -> None:
    if not (axes := _axes_read(form)):
        raise LaunchError(
            f"The kernel reads it with {form}, and gpulab.texture makes no layered textures or cube maps. "
            "Use a 3-D texture, or pass a texture object of CuPy's or cuda.core's."
        )
    if axes != len(layout.shape):
        is_rgb = len(array.shape) == axes + 1 and array.shape[-1] == 3
        fix = "No texel has 3 channels: pad the last axis to 4." if is_rgb else "Reshape it."
        raise LaunchError(
            f"The kernel reads it in {axes}-D (tex{axes}D), so the array must have shape {_SHAPES[axes]}, or one more "
            f"axis for 2 or 4 channels. It has shape {array.shape}. {fix}"
        )
    if not _has_type_of(form, layout):
        read_as, wanted = ("floats", "float32") if form.type.startswith("f") else ("integers", "int32")
        raise LaunchError(
            f"The kernel reads it as {read_as}, but the array holds {layout.element}, and the hardware does not "
            f"convert. Pass {converted(array, wanted)}, or change the type in the kernel."
        )
