"""A quick look at CUDA C++ for its kernels and device variables.

It supplies parameter names, which the compiler does not keep, and guesses which
names are worth asking the compiler about. What the module really holds is always read from the PTX.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gpulab.text import blank_comments, line_at
from gpulab.toolchain.cpp.scanner import (
    bare,
    block_end,
    conditional_ranges,
    last_parentheses,
    split_at_commas,
    statements,
    variants,
)

_MEMORY = re.compile(r"\b__(?:device|constant|managed)__\b")
_TYPE_WORDS = "void bool char short int long float double signed unsigned const volatile struct enum class".split()


class TemplateParameter(NamedTuple):
    name: str
    is_type: bool
    default: str


@dataclass(frozen=True)
class Declaration:
    name: str
    """Qualified by its namespaces."""
    parameters: tuple[str, ...] | None
    """A kernel's parameter names, empty where one has none; None for a variable."""
    template: bool
    conditional: bool
    """Inside an `#if`, so the compiler may never see it."""
    writable: bool = False
    """A variable that the host may set, and whose address is a constant."""
    declarators: tuple[str, ...] = ()
    """A kernel's parameters as they are written."""
    template_parameters: tuple[TemplateParameter, ...] = ()


def find_declarations(text: str) -> list[Declaration]:
    return list(dict.fromkeys(found for head in _heads(text) for found in _read(*head)))


def _heads(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each statement at namespace scope, up to its body or semicolon. Prototypes are left out."""
    conditionals = conditional_ranges(text)
    for code in variants(text):
        for statement in statements(code):
            head = code[statement.start : statement.head_end].strip()
            if "__" in head and (statement.body or not _is_prototype(head)):
                yield head, statement.scope, any(statement.head_end in each for each in conditionals)


def _is_prototype(head: str) -> bool:
    return "__global__" in head or (head.endswith(")") and "=" not in head[: last_parentheses(head)])


def _read(head: str, scope: str, conditional: bool) -> Iterator[Declaration]:
    template = bool(re.match(r"template\b", head))
    if "__global__" in head:
        start = last_parentheses(head)
        name = re.search(r"[\w:]+$", head[max(0, start - 200) : start].rstrip())
        if name:
            written = split_at_commas(head[start + 1 : head.rindex(")")])
            declarators = tuple(each for each in written if each.strip() not in ("", "void"))
            names, heading = tuple(map(_parameter_name, declarators)), tuple(_template_parameters(head))
            yield Declaration(scope + name[0], names, template, conditional, False, declarators, heading)
    elif _MEMORY.search(head) and not template and not re.search(r"\b(?:extern|__shared__|constexpr)\b", head):
        for declarator in split_at_commas(re.sub(r"\b(?:__align__|alignas)\s*\(\w+\)", " ", head)):
            declarator = declarator.partition("=")[0].partition("[")[0].rstrip()
            if "(" in declarator:
                return
            if name := re.search(r"\w+$", declarator[-200:]):
                writable = not re.search(r"\b(?:const|__managed__)\b", head)
                yield Declaration(scope + name[0], None, False, conditional, writable)


def _template_parameters(head: str) -> Iterator[TemplateParameter]:
    if found := re.match(
        r"template\s*<(.*?)>\s*(?:(?:static|inline|void)\s+)*(?:__global__|__launch)", head, re.DOTALL
    ):
        for written in filter(str.strip, split_at_commas(found[1])):
            declared, _, default = written.partition("=")
            words = re.findall(r"\w+", declared) or [""]
            yield TemplateParameter(words[-1], words[0] in ("typename", "class") and len(words) <= 2, default.strip())


def _parameter_name(parameter: str) -> str:
    parameter = parameter.partition("=")[0][-400:]
    if wrapped := re.search(r"\([\s*&]*[*&]\s*(?:(?:__restrict__|const)\s+)*(\w+)\s*[)\[]", parameter):
        return wrapped[1]
    parameter = re.sub(r"\b(?:const|volatile|__restrict(?:__)?|__grid_constant__)\b|\[[^\]]*\]", " ", parameter)
    name = re.search(r"\S\s*?[\s*&>.]([A-Za-z_]\w*)\s*$", parameter)
    return name[1] if name and name[1] not in _TYPE_WORDS else ""


def device_functions(text: str) -> list[str]:
    """The device functions that the text defines for other modules to call."""
    heads = (head for head, _, _ in _heads(text) if "__device__" in head and not re.search(r"\bstatic\b|^[^(]*=", head))
    return [name[1] for head in heads if (name := re.search(r"(\w+)\s*$", head[: last_parentheses(head)][-200:]))]


def host_constants(text: str) -> set[str]:
    """Names such as the N of `const int N = 16`, for which NVRTC emits a variable that nothing reads."""
    if "const" not in text:
        return set()
    pieces = re.split(r"[;{}]", blank_comments(text, literals=True))
    plain = (s for s in pieces if re.search(r"\bconst(?:expr)?\b", s) and not _MEMORY.search(s))
    return {name for statement in plain for name in re.findall(r"\b(\w+)\s*(?:\[[^][]*\]\s*)*=", statement)}


def shared_declarations(text: str, name: str) -> Iterator[tuple[range, list[str]]]:
    """For each `__shared__` variable of this name, the lines that can see it and the words of its type."""
    for found in re.finditer(rf"(\b\w+\s+)?\b__shared__\b[^;=]*\b{re.escape(name)}\b", blank_comments(text)):
        outside_brackets = re.sub(r"\(.*\)|<.*>", " ", found[0].partition("[")[0])
        lines = range(line_at(text, found.start()), line_at(text, block_end(bare(text), found.end())) + 1)
        yield lines, re.findall(r"\w+", outside_brackets)
