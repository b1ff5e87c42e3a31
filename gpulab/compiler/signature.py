"""A kernel's parameters, from its C++ types where they are known, else its PTX, else their sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from gpulab.compiler.elements import Element, cpp_element, family, innermost, ptx_element
from gpulab.ptx.analysis.usage import ParameterUsage
from gpulab.ptx.tree import Variable, type_size
from gpulab.toolchain.translation import Described


class Kind(Enum):
    POINTER = auto()
    NUMBER = auto()
    """Of the type that `element` names."""
    INTEGER = auto()
    """Of either sign."""
    STRUCT = auto()
    BYTES = auto()
    """Only the size is known."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    size: int
    kind: Kind
    element: Element | None = None
    """The value's type, or what a pointer points to. None where any array will do."""
    usage: ParameterUsage = field(default_factory=ParameterUsage)
    typed: bool = False
    """The C++ type is known. Without it, any 64-bit integer may be a pointer."""
    const: bool = False
    declaration: str = ""
    """As C++ spells it, where the name may stand inside the type."""
    pointee: "Parameter | None" = None
    """Of a pointer to pointers."""

    def __str__(self) -> str:
        return self.declaration or f"{self.type} {self.name}"

    @property
    def takes_array(self) -> bool:
        if self.kind is Kind.POINTER or self.typed or self.size != 8:
            return self.kind is Kind.POINTER
        return not self.usage.counts and (self.element is None or family(self.element.name or "") == "int")


def from_size(name: str, size: int) -> Parameter:
    return Parameter(name, f"<{size} bytes>", size, Kind.BYTES)


def from_ptx(name: str, declared: Variable, size: int, usage: ParameterUsage, generated: bool) -> Parameter:
    """`generated` PTX spells every integer `.u32` or `.b32`, whatever its sign was in the source."""
    element, text = ptx_element(declared.type), f".{declared.type}"
    if declared.shape or element is None:
        return Parameter(name, f"{text}{list(declared.shape or ()) or ''}", size, Kind.BYTES, usage=usage)
    if size == 8 and family(element) == "int" and (usage.pointer or ".ptr" in declared.qualifiers):
        return Parameter(name, text, size, Kind.POINTER, usage=usage)
    if text[1] == "b" and family(element) == "int" and type_size(usage.floating or "") == size:
        element = ptx_element(usage.floating)
    elif family(element) == "int" and (text[1] == "b" or (generated and text[1] == "u")):
        return Parameter(name, text, size, Kind.INTEGER, usage=usage)
    return Parameter(name, text, size, Kind.NUMBER, Element(element, 1, size), usage)


def with_cpp_type(base: Parameter, described: Described, is_aggregate: bool | None) -> Parameter:
    """Refine what the PTX or the cubin says. `is_aggregate` is None where there is no PTX."""
    kind = described.type
    base = replace(base, type=str(kind), declaration=kind.declare(base.name))
    typed = replace(base, typed=True)
    if kind.name in ("*", "&") and kind.target:
        target = innermost(kind.target)[0]
        element = None if target.name in ("void", "char", "()") else cpp_element(target, described)
        inner = described._replace(type=kind.target)
        pointee = with_cpp_type(from_size("", 8), inner, False) if kind.target.name == "*" else None
        const = target.const or kind.target.const
        return replace(typed, kind=Kind.POINTER, element=element, const=const, pointee=pointee)
    element = cpp_element(kind, described)
    if element.name and element.size == base.size and not element.name.startswith("float8"):
        return replace(typed, kind=Kind.NUMBER if element.lanes == 1 else Kind.STRUCT, element=element)
    if element.name is None and (is_aggregate or described.size):
        return replace(typed, kind=Kind.STRUCT, element=Element(None, 1, base.size))
    # A name that could be an enumeration or a typedef.
    return replace(base, kind=Kind.BYTES if element.name else base.kind)


def show_signature(name: str, parameters: Sequence[Parameter]) -> str:
    return f"{name}({', '.join(map(str, parameters))})"
