"""A struct or an array of values that is given member by member: which Python value belongs to which member."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpulab.backends.protocol import MemberKey
from gpulab.compiler.debug_types import TypeLayout
from gpulab.compiler.signature import Kind
from gpulab.display.quantities import counted
from gpulab.errors import LaunchError, list_choices
from gpulab.runtime.scalars import pack_scalar, show

RECORDS = (ctypes.Structure, ctypes.Union)
COMPOSITES = (tuple, list, Mapping, *RECORDS)


class GivenMember(NamedTuple):
    layout: TypeLayout
    """Its parameter has the member's full name, such as `s.rows[2].values`."""
    value: Any
    step: MemberKey


def members_of(layout: TypeLayout, value: Any) -> Iterator[GivenMember]:
    """The message of a refusal goes on from the struct's name."""
    name = layout.parameter.name
    if layout.length is not None:
        (element,) = layout.members
        for index, item in enumerate(_sequence(layout, value)):
            yield GivenMember(
                _named(element, f"{name}[{index}]", index * element.parameter.size), item, MemberKey(index)
            )
        return
    if isinstance(value, RECORDS):
        pairs = _from_ctypes(layout, value)
    elif isinstance(value, Mapping):
        pairs = _by_name(layout, value)
    else:
        pairs = _in_order(layout, value)
    for member, step in pairs:
        inner = f"{name}.{member.parameter.name}" if member.parameter.name else name
        yield GivenMember(_named(member, inner, member.offset), step.take(value), step)


def _named(layout: TypeLayout, name: str, offset: int) -> TypeLayout:
    return layout._replace(parameter=replace(layout.parameter, name=name, declaration=""), offset=offset)


def _sequence(layout: TypeLayout, value: Any) -> Sequence[Any]:
    if not isinstance(value, tuple | list | np.ndarray | ctypes.Array) or getattr(value, "ndim", 1) < 1:
        raise LaunchError(f"is stored in the struct, so it needs a list of its values, not {show(value)}.")
    if len(value) != layout.length:
        raise LaunchError(f"has {counted(layout.length or 0, 'element')}, and got {len(value)}.")
    return list(value)


def _listed(members: Sequence[TypeLayout]) -> str:
    return ", ".join(str(member.parameter) if member.parameter.name else "one with no name" for member in members)


def _in_order(layout: TypeLayout, value: Any) -> list[tuple[TypeLayout, MemberKey]]:
    """As in C++, a union takes its first member."""
    members = layout.members[:1] if layout.is_union else layout.members
    if not isinstance(value, tuple | list):
        raise LaunchError(f"needs a tuple or a dict of its members ({_listed(members)}), not {show(value)}.")
    if len(value) != len(members):
        raise LaunchError(f"takes {counted(len(members), 'value')} ({_listed(members)}), and got {len(value)}.")
    _refuse_other_order(members, getattr(value, "_fields", ()), type(value))
    return [(member, MemberKey(index)) for index, member in enumerate(members)]


def _refuse_other_order(members: Sequence[TypeLayout], fields: Sequence[str], kind: type) -> None:
    """Fields may have other names than the members, but not each other's."""
    names = [member.parameter.name for member in members]
    if any(field != name and field in names for field, name in zip(fields, names, strict=False)):
        raise LaunchError(
            f"has {', '.join(names)}, but {kind.__name__} has {', '.join(fields)}. Put them in that order."
        )


def _by_name(layout: TypeLayout, value: Mapping[Any, Any]) -> list[tuple[TypeLayout, MemberKey]]:
    named = {member.parameter.name: member for member in _with_anonymous(layout)}
    if unknown := [key for key in value if key not in named]:
        raise LaunchError(f"has no member {unknown[0]!r}. {list_choices(str(unknown[0]), named)}")
    _require_complete(layout, set(value))
    return [(named[key], MemberKey(key)) for key in value]


def _with_anonymous(layout: TypeLayout) -> Iterator[TypeLayout]:
    """The members of a struct or a union that has no name count as their holder's."""
    for member in layout.members:
        if member.parameter.name:
            yield member
        else:
            yield from (inner._replace(offset=member.offset + inner.offset) for inner in _with_anonymous(member))


def _require_complete(layout: TypeLayout, keys: set[str]) -> None:
    def names(member: TypeLayout) -> set[str]:
        return {member.parameter.name} if member.parameter.name else {m.parameter.name for m in _with_anonymous(member)}

    given = [member for member in layout.members if names(member) & keys]
    if layout.is_union and len(given) != 1:
        raise LaunchError(f"has a union, which takes exactly one of {_listed(layout.members)}.")
    if not layout.is_union and (missing := [member for member in layout.members if member not in given]):
        shown = [inner for member in missing for inner in _with_anonymous(layout._replace(members=(member,)))]
        raise LaunchError(f"lacks {_listed(shown)}. Give every member, with None for a null pointer.")
    for member in given:
        if not member.parameter.name:
            _require_complete(member, keys)


def _from_ctypes(layout: TypeLayout, value: Any) -> list[tuple[TypeLayout, MemberKey]]:
    """Fields go by their order, and each must lie where the compiler has put its member."""
    kind = type(value)
    fields = [field[0] for base in reversed(kind.__mro__) for field in vars(base).get("_fields_", ())]
    if len(fields) != len(layout.members):
        raise LaunchError(
            f"has {counted(len(layout.members), 'member')} ({_listed(layout.members)}), and {kind.__name__} has "
            f"{len(fields)}."
        )
    _refuse_other_order(layout.members, fields, kind)
    pairs = [
        (member, MemberKey(field, is_attribute=True)) for member, field in zip(layout.members, fields, strict=True)
    ]
    for member, step in pairs:
        field = getattr(kind, str(step.key))
        if not member.bits and (field.offset, field.size) != (member.offset, member.parameter.size):
            raise LaunchError(
                f"has {member.parameter} in {member.parameter.size} bytes at byte {member.offset}, but "
                f"{kind.__name__}.{step.key} has {field.size} at {field.offset}. Give the field the member's type."
            )
    return [max(pairs, key=lambda pair: pair[0].parameter.size)] if layout.is_union else pairs


def holds_only_numbers(layout: TypeLayout) -> bool:
    """Whether it is an array that can be packed in one piece."""
    inner = layout.members[0] if layout.length is not None else None
    return bool(inner and (inner.parameter.kind in (Kind.NUMBER, Kind.INTEGER) or holds_only_numbers(inner)))


def pack_numbers(layout: TypeLayout, value: Any) -> bytes:
    (inner,) = layout.members
    pieces = []
    for index, item in enumerate(_sequence(layout, value)):
        try:
            pieces.append(pack_scalar(inner.parameter, item) if inner.length is None else pack_numbers(inner, item))
        except LaunchError as error:
            raise LaunchError(f"at [{index}] {error}") from None
    return b"".join(pieces)


def pack_bits(layout: TypeLayout, value: Any) -> bytes:
    """The whole word that holds a bit field, with its other bits 0."""
    assert layout.bits
    element, size, width = layout.parameter.element, layout.parameter.size, len(layout.bits)
    is_signed = bool(element and (element.name or "").startswith("int"))
    number = int.from_bytes(pack_scalar(layout.parameter, value), "little", signed=is_signed)
    low = -(1 << width - 1) if is_signed else 0
    if not low <= number < low + (1 << width):
        raise LaunchError(
            f"has {counted(width, 'bit')}, which hold {low} to {low + (1 << width) - 1}, and not {number}."
        )
    return (number % (1 << width) << layout.bits.start).to_bytes(size, "little")
