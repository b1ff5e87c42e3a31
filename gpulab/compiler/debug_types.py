"""The members of a kernel's struct parameters, from the DWARF that a compiler writes into the PTX of a debug build."""

import functools
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gpulab.compiler.signature import Kind, Parameter, from_size, with_cpp_type
from gpulab.ptx.tree import Section, Tree, integer, type_size
from gpulab.toolchain.cpp.mangling import CppType, demangle
from gpulab.toolchain.translation import Described

_SEEN_THROUGH = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_SPELLINGS = {"unsigned int": "unsigned", "long int": "long", "short int": "short", "long long int": "long long"}


class TypeLayout(NamedTuple):
    """A value: a parameter, a member or an array's element."""

    parameter: Parameter
    offset: int = 0
    members: tuple["TypeLayout", ...] = ()
    """Of a struct or a union, with those of its bases first; or the one element of an array."""
    length: int | None = None
    """Of an array."""
    is_union: bool = False
    bits: range | None = None
    """Of a bit field, counted from `offset`."""
    target: Callable[[], "TypeLayout"] | None = None
    """Of a pointer to a struct, which may point to its own kind."""


def read_layouts(tree: Tree, symbol: str) -> list[TypeLayout]:
    """One for each parameter, or none if the compiler has not described the kernel."""
    for entry in _entries(tree):
        names = (_text(entry, f"DW_AT_{name}") for name in ("MIPS_linkage_name", "linkage_name", "name"))
        if (
            entry.tag == "DW_TAG_subprogram"
            and "DW_AT_low_pc" in entry.attributes
            and next(filter(None, names), "") == symbol
        ):
            parameters = (child for child in entry.iter_children() if child.tag == "DW_TAG_formal_parameter")
            return [_layout(_text(each, "DW_AT_name"), _type_of(each)) for each in parameters]
    return []


def _entries(tree: Tree) -> Iterator[Any]:
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    parameters = DWARFInfo.__init__.__code__
    sections: dict[str, Any] = dict.fromkeys(parameters.co_varnames[2 : parameters.co_argcount])
    for section in tree.items:
        if isinstance(section, Section) and section.name in (".debug_info", ".debug_abbrev"):
            data = b"".join(map(_bytes_of, section.rows))
            sections[f"{section.name[1:]}_sec"] = DebugSectionDescriptor(
                io.BytesIO(data), section.name, 0, len(data), 0
            )
    if sections["debug_info_sec"]:
        for unit in DWARFInfo(DwarfConfig(True, "", 8), **sections).iter_CUs():
            yield from unit.iter_DIEs()


def _bytes_of(row: tuple[str, ...]) -> bytes:
    """An address counts as 0."""
    size = type_size(row[0].lstrip("."))
    values = " ".join(row[1:]).split(",") if size else []
    return b"".join(((integer(value.strip()) or 0) % 256**size).to_bytes(size, "little") for value in values if size)


def _text(entry: Any, name: str) -> str:
    return entry.attributes[name].value.decode(errors="replace") if name in entry.attributes else ""


def _number(entry: Any, name: str) -> int | None:
    """An offset may be an expression that adds an unsigned LEB128 number."""
    if name not in entry.attributes:
        return None
    if isinstance(value := entry.attributes[name].value, list):
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(value[1:]))
    return int(value)


def _type_of(entry: Any) -> Any:
    """None for `void`."""
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _bare(entry: Any) -> tuple[Any, bool, str]:
    """Without typedefs and qualifiers; whether it is const; and the last name on the way."""
    const, name = False, ""
    while entry and entry.tag in _SEEN_THROUGH:
        const, name = const or entry.tag == "DW_TAG_const_type", _text(entry, "DW_AT_name") or name
        entry = _type_of(entry)
    return entry, const, (entry and _text(entry, "DW_AT_name")) or name


def _lengths(array: Any) -> list[int]:
    ranges = ((_number(each, "DW_AT_count"), _number(each, "DW_AT_upper_bound")) for each in array.iter_children())
    return [count or (0 if last is None else last + 1) for count, last in ranges]


def _describe(entry: Any) -> Described:
    """The size is that of what is left without pointers and dimensions."""
    entry, const, name = _bare(entry)
    if entry is None:
        return Described(CppType("void", const=const))
    if entry.tag in _POINTERS:
        inner = _describe(_type_of(entry))
        return inner._replace(type=CppType("*", target=inner.type))
    if entry.tag == "DW_TAG_array_type":
        inner = _describe(_type_of(entry))
        for length in reversed(_lengths(entry)):
            inner = inner._replace(type=CppType("[]", target=inner.type, length=length))
        return inner
    size = _number(entry, "DW_AT_byte_size")
    if entry.tag == "DW_TAG_subroutine_type":
        return Described(CppType("()", target=CppType("void")))
    name = _SPELLINGS.get(name) or str(demangle(name))
    return Described(CppType(name or "struct", const=const), size, _alignment(entry))


def _alignment(typed: Any) -> int:
    """DWARF does not give it. This is what the members need."""
    entry = _bare(typed)[0]
    if entry.tag in _RECORDS:
        return max((_alignment(_type_of(each)) for each in entry.iter_children() if _is_stored(each)), default=1)
    return _alignment(_type_of(entry)) if entry.tag == "DW_TAG_array_type" else _number(entry, "DW_AT_byte_size") or 8


def _is_stored(child: Any) -> bool:
    return child.tag in ("DW_TAG_member", "DW_TAG_inheritance") and "DW_AT_external" not in child.attributes


def _layout(name: str, typed: Any, offset: int = 0) -> TypeLayout:
    entry, described = _bare(typed)[0], _describe(typed)
    if entry.tag == "DW_TAG_array_type":
        layout = _layout(name, _type_of(entry))
        for length in reversed(_lengths(entry)):
            element, bracket, inner = layout.parameter.type.partition("[")
            spelled = f"{element}[{length}]{bracket}{inner}"
            whole = Parameter(name, spelled, length * layout.parameter.size, Kind.STRUCT, typed=True)
            layout = TypeLayout(whole, members=(layout,), length=length)
        return layout._replace(offset=offset)
    size = 8 if entry.tag in _POINTERS else described.size or 8
    if entry.tag == "DW_TAG_enumeration_type":  # NVRTC does not say whether it has a sign.
        return TypeLayout(Parameter(name, str(described.type), size, Kind.INTEGER, typed=True), offset)
    parameter = with_cpp_type(from_size(name, size), described, is_aggregate=entry.tag in _RECORDS)
    if entry.tag in _POINTERS and (target := _bare(_type_of(entry))[0]) and target.tag in _RECORDS:
        return TypeLayout(parameter, offset, target=functools.partial(_layout, "", _type_of(entry)))
    if parameter.kind is not Kind.STRUCT:
        return TypeLayout(parameter, offset)
    return TypeLayout(parameter, offset, tuple(_members(entry, 0)), is_union=entry.tag == "DW_TAG_union_type")


def _members(record: Any, start: int) -> Iterator[TypeLayout]:
    for child in filter(_is_stored, record.iter_children()):
        offset = start + (_number(child, "DW_AT_data_member_location") or 0)
        if child.tag == "DW_TAG_inheritance" or _text(child, "DW_AT_name").startswith("__b_"):  # As NVRTC has a base.
            yield from _members(_bare(_type_of(child))[0], offset)
            continue
        member = _layout(_text(child, "DW_AT_name"), _type_of(child), offset)
        if width := _number(child, "DW_AT_bit_size"):  # DWARF 2 counts from the highest bit.
            end = 8 * member.parameter.size - (_number(child, "DW_AT_bit_offset") or 0)
            member = member._replace(bits=range(end - width, end))
        if member.parameter.name or not member.bits:
            yield member
