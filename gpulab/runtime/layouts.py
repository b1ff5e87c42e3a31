"""The members of a kernel's parameters. The compiler is asked when a struct is first given member by member."""

import weakref
from dataclasses import replace

from gpulab.compiler.build import Build
from gpulab.compiler.debug_types import TypeLayout, read_layouts
from gpulab.compiler.elements import Element, bytes_of
from gpulab.compiler.signature import Kind, Parameter
from gpulab.errors import CompileError
from gpulab.ptx.parser import parse
from gpulab.runtime.contents import Contents, Found

_known: weakref.WeakKeyDictionary[Build, dict[str, list[TypeLayout]]] = weakref.WeakKeyDictionary()


def layout_of(contents: Contents, kernel: Found, position: int) -> TypeLayout | None:
    """None where nothing tells, as for machine code and most PTX."""
    parameter = kernel.entry.parameters[position]
    if parameter.kind is Kind.STRUCT and parameter.element and parameter.element.name:
        return _vector(parameter, parameter.element)
    known = _known.setdefault(kernel.build, {})
    if kernel.entry.symbol not in known:
        known[kernel.entry.symbol] = _ask_compiler(contents, kernel)
    layouts = known[kernel.entry.symbol]
    if len(layouts) != len(kernel.entry.parameters) or layouts[position].parameter.size != parameter.size:
        return None
    return layouts[position]._replace(parameter=parameter)


def _vector(parameter: Parameter, element: Element) -> TypeLayout:
    assert element.name
    size, names = bytes_of(element.name), ("real", "imag") if "complex" in parameter.type else "xyzw"[: element.lanes]
    lane = Parameter("", element.name, size, Kind.NUMBER, Element(element.name, 1, size, size), typed=True)
    members = tuple(TypeLayout(replace(lane, name=name), size * index) for index, name in enumerate(names))
    return TypeLayout(parameter, members=members)


def _ask_compiler(contents: Contents, kernel: Found) -> list[TypeLayout]:
    (built, entry), source, tree = kernel, contents.source, kernel.build.program.tree
    if source.language == "cuda" and built.compiler:
        settings = source.settings
        settings = replace(settings, compiler=[*dict.fromkeys([*settings.compiler, *built.compiler.debug_options])])
        relocatable, instance = bool(source.links) or settings.relocatable, contents.instances.get(built)
        try:
            tree = parse(
                built.compiler.translate(source.includes, settings, built.program.arch, relocatable, instance).ptx
            )
        except CompileError:  # Inline assembly can need the optimiser, to make its operands constant.
            return []
    return read_layouts(tree, entry.symbol) if tree else []
