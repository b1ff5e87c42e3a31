"""Writes the fast path of a launch. This needs no GPU and no CuPy.

Once the general path has accepted some arguments, this writes a straight-line function that accepts arguments of
exactly the same kinds. It declines anything else, so every refusal and every message still comes from the general path.
"""

import functools
import operator
import struct
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence, Sized
from types import CodeType
from typing import Any, NamedTuple

from gpulab.backends.gpu.parameters import ParameterBlock
from gpulab.backends.protocol import Argument, FastPath, origin_of
from gpulab.errors import FAST_PATH_FILE, LaunchError


class ArrayLibrary(NamedTuple):
    """Expressions about the array `{a}`, and for the current stream."""

    holds: str
    contiguous: str
    forwards: str
    """What must hold in place of that, under `gpulab.strided`."""
    writable: str
    address: str
    """It follows `holds`."""
    extent: str
    """In bytes, under `gpulab.strided`."""
    stream: str


LIBRARIES = {
    "cupy": ArrayLibrary(
        holds="(m := {a}.data).device_id == ordinal",
        contiguous="{a}._c_contiguous",
        forwards="min({a}.strides, default=0) >= 0",
        writable="True",
        address="m.ptr",
        extent="extent({a}.shape, {a}.strides, 1, {a}.itemsize)",
        stream="current(ordinal).ptr",
    ),
    "torch": ArrayLibrary(
        holds="{a}.layout is strided and {a}.get_device() == ordinal and not {a}.is_neg()",
        contiguous="{a}.is_contiguous()",
        forwards="True",
        writable="not ({a}.requires_grad and is_grad_enabled())",
        address="{a}.data_ptr()",
        extent="extent({a}.shape, {a}.stride(), {a}.itemsize, {a}.itemsize)",
        stream="current(ordinal)",
    ),
}
_TEMPLATE = """
def fast_path(arguments, shape):
    if len(arguments) != {count}:
        return False
    [{names}] = arguments
    if not ({conditions}):
        return False
    values, address = local.block
    try:
        pack(values, 0, {values})
        stream = {stream}
        if {needs_preparing}:
            stream = prepare(stream)
        {launch}
    except NOT_LAUNCHED:
        return False
    {after}
    return True
"""


class _PerThread(threading.local):
    """The launch releases the GIL, so each thread packs into a block of its own."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.owner = ParameterBlock(sizes)
        self.block = self.owner.values, self.owner.address


@functools.lru_cache(maxsize=512)
def _compile(source: str, mode: str) -> CodeType:
    return compile(source, FAST_PATH_FILE, mode)


def _extent(shape: Sequence[int], strides: Sequence[int], unit: int, itemsize: int) -> int:
    return 0 if 0 in shape else (sum(map(operator.mul, shape, strides)) - sum(strides)) * unit + itemsize


def size_of(index: int, argument: Argument, library: str) -> str:
    """An expression for the bytes of an array."""
    return LIBRARIES[library].extent.format(a=f"v{index}") if _is_strided(argument) else f"a{index}.nbytes"


def _is_strided(argument: Argument) -> bool:
    return argument.given_array is not argument.value


def _conditions(index: int, arguments: Sequence[Argument], library: str, scope: dict[str, Any]) -> Iterator[str]:
    """They leave the argument in `a{index}`, and an array's address in `p{index}`."""
    argument, name, spelled = arguments[index], f"a{index}", LIBRARIES[library]
    first = name
    if place := argument.place:
        key, is_attribute = place.step
        first = f"{name} := a{place.holder}" + (f".{key}" if is_attribute else f"[{key!r}]")
    scope[f"type{index}"] = type(argument.value)
    yield f"type({first}) is type{index}"
    if argument.has_members and isinstance(argument.value, Mapping):
        scope[f"keys{index}"] = frozenset(argument.value)
        yield f"{name}.keys() == keys{index}"
    elif argument.has_members and isinstance(argument.value, Sized):
        yield f"len({name}) == {len(argument.value)}"
    elif argument.array:
        if _is_strided(argument):
            scope[f"view{index}"] = type(argument.given_array)
            yield f"type(v{index} := {name}.{'_array' if argument.descriptor else 'view'}) is view{index}"
            name = f"v{index}"
        scope[f"dtype{index}"] = argument.given_array.dtype
        yield f"{name}.dtype is dtype{index}"
        yield spelled.holds.format(a=name)
        yield (spelled.forwards if _is_strided(argument) else spelled.contiguous).format(a=name)
        if _is_written(argument):
            yield spelled.writable.format(a=name)
        yield f"not (p{index} := {spelled.address.format(a=name)}) % {argument.alignment}"


def _is_written(argument: Argument) -> bool:
    """One that is protected has been accepted only because its parameter is const."""
    return bool(argument.array and argument.may_write and not argument.array.protection)


def _fields(arguments: Sequence[Argument], scope: dict[str, Any]) -> list[list[tuple[int, str, str]]]:
    """For each parameter, the offset, the `struct` code and the expression of each value in it, in order."""
    fields: list[list[tuple[int, str, str]]] = [[] for argument in arguments if not argument.place]
    for index, argument in enumerate(arguments):
        if not argument.has_members:
            scope[f"convert{index}"] = argument.convert
            code = "Q" if argument.array else argument.format or f"{len(argument.data)}s"
            value = f"p{index}" if argument.array else f"a{index}" if argument.format else f"convert{index}(a{index})"
            if argument.descriptor and argument.descriptor.convert:
                scope[f"convert{index}"] = argument.descriptor.convert
                code, value = f"{len(argument.data)}s", f"encode(device, convert{index}(a{index}), p{index}).data"
            position, offset = origin_of(arguments, index)
            fields[position].append((offset or 0, code, value))
    return [sorted(each) for each in fields]


def _format(fields: Sequence[tuple[int, str, str]], size: int) -> str | None:
    """With the padding. None if they overlap, as bit fields do."""
    spelled = ""
    for offset, code, _ in (*fields, (size, "", "")):
        if (gap := offset - struct.calcsize(f"<{spelled}")) < 0:
            return None
        spelled += f"{gap}x{code}"
    return spelled


def write_fast_path(
    arguments: Sequence[Argument],
    library: str,
    scope: dict[str, Any],
    launch: str,
    needs_preparing: str,
    added: Sequence[str] = (),
) -> FastPath | None:
    """`launch` is a statement that uses `shape`, `stream` and `address`, and `needs_preparing` a test of `stream`.

    `added` are the 64-bit words of a further parameter. `scope` gives the names that all those use, and `ordinal`,
    `current`, `prepare` and the driver's `FAILURES`.
    """
    spelled, fields, scope["extent"] = LIBRARIES[library], _fields(arguments, scope), _extent
    names = [f"a{index}" for index in range(len(fields))]
    sizes = [len(argument.data) or 8 for argument in arguments[: len(fields)]]
    formats = list(filter(None, map(_format, fields, sizes)))
    if len(formats) < len(fields):
        return None
    values = [value for each in fields for _, _, value in each]
    tests = (test for index in range(len(arguments)) for test in _conditions(index, arguments, library, scope))
    conditions = [test for test in tests if test != "True"]
    written = [f"{'v' if _is_strided(each) else 'a'}{i}" for i, each in enumerate(arguments) if _is_written(each)]
    after = [f"{name}.is_inference() or touch({name})" for name in written] if library == "torch" else []
    accepts = " and ".join(conditions) or "True"
    try:
        given = {name: argument.value for name, argument in zip(names, arguments, strict=False)}
        eval(_compile(f"{accepts}, {spelled.stream}", "eval"), scope, given)
    except (AttributeError, TypeError) as error:
        message = f"Launches are slower than usual, since gpulab does not know this version of {library}: {error}."
        warnings.warn(f"{message} Upgrade gpulab.", RuntimeWarning, stacklevel=1)
        return None
    if added:
        formats.append(f"{len(added)}Q")
    scope["pack"] = struct.Struct("<" + "".join(formats)).pack_into
    scope["local"] = _PerThread([struct.calcsize(f"<{code}") for code in formats])
    scope["NOT_LAUNCHED"] = struct.error, OverflowError, LaunchError, *scope["FAILURES"]
    source = _TEMPLATE.format(
        count=len(names),
        names=", ".join(names),
        conditions=f"not abandoned and {accepts}" if added else accepts,
        values=", ".join([*values, *added]),
        stream=spelled.stream,
        needs_preparing=needs_preparing,
        launch=launch,
        after="; ".join(after),
    )
    exec(_compile(source, "exec"), scope)
    fast_path: FastPath = scope.pop("fast_path")  # Left in its own globals, it would be a cycle that delays unloading.
    return fast_path
