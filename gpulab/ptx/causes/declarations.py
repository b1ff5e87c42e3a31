"""Mistakes in declarations, labels and directives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpulab.ptx.analysis.scopes import Declared
from gpulab.ptx.causes.cause import C_TYPES, Cause, closest
from gpulab.ptx.operands import constant_value
from gpulab.ptx.printer import print_operands, print_statement
from gpulab.ptx.tree import DECLARED_TYPES, Directive, Label, Statement, Variable, integer

TYPES = [f".{kind}" for kind in DECLARED_TYPES]
SPACES = ".reg .param .shared .global .local .const".split()
DIRECTIVES = [
    *SPACES,
    *".entry .func .visible .extern .weak .version .target .address_size .file .loc .pragma .alias".split(),
    *".maxntid .reqntid .minnctapersm .maxnctapersm .maxnreg .noreturn .reqnctapercluster .explicitcluster".split(),
    *".maxclusterrank .blocksareclusters .abi_preserve .abi_preserve_control".split(),
    *".branchtargets .calltargets .callprototype".split(),
]
_OPAQUE = (".texref", ".samplerref", ".surfref")
_QUALIFIERS = (".align", ".v2", ".v4", ".v8", ".ptr", ".attribute", ".managed", ".unified", *SPACES)


def check_directive(directive: Directive) -> Cause | None:
    name = f".{directive.name}"
    if name in DIRECTIVES:
        return None
    if name in TYPES or name == ".align":
        return Cause(
            directive.line, f"A declaration starts with its state space, such as .reg or .shared, before {name}."
        )
    meant = closest(name, DIRECTIVES)
    return Cause(directive.line, f"PTX has no directive {name}.{f' Did you mean {meant}?' if meant else ''}")


def check_variable(variable: Variable) -> Cause | None:
    reason, meant = _qualifiers(variable) or (_shape(variable), None)
    if reason and meant:
        declaration = print_statement(replace(variable, qualifiers=tuple(meant)))
        reason += f" Declare it as {declaration.removesuffix(';')}."
    return Cause(variable.line, reason) if reason else None


def _qualifiers(variable: Variable) -> tuple[str, Sequence[str] | None] | None:
    words, name = list(variable.qualifiers), variable.name
    types = [word for word in words if word in (*TYPES, *_OPAQUE)]
    for index, word in enumerate(words):
        if word[0] == "." and word not in (*TYPES, *_OPAQUE, *_QUALIFIERS):
            held = {".bf16": ".b16", ".bf16x2": ".b32", ".tf32": ".b32"}.get(word)
            usual = f".{C_TYPES[word[1:].lower()]}" if word[1:].lower() in C_TYPES else None
            meant = held or usual or closest(word, _QUALIFIERS if types else TYPES, 0.5)
            reason = f"A declaration cannot be {word}. Its types are such as .u32, .s64, .f32, .b16 and .pred."
            return reason, [*words[:index], meant, *words[index + 1 :]] if meant else None
        if word in SPACES and ".ptr" not in words:
            return f"{name} cannot be in both .{variable.space} and {word}.", None
    if not types:
        return f"{name} needs a type after .{variable.space}, such as .u32, .u64, .f32 or .pred.", None
    if types[1:]:
        return f"{name} has two types, {types[0]} and {types[1]}. Give each type a declaration of its own.", None
    if ".align" in words and ".ptr" not in words:
        at = words.index(".align")
        alignment = integer(words[at + 1]) or 0
        if alignment.bit_count() != 1:
            return f"An alignment is a power of two, such as 4 or 16, not {words[at + 1]}.", None
        if at > words.index(types[0]):
            return ".align comes before the type.", [*words[at : at + 2], *words[:at], *words[at + 2 :]]
    return None


def _shape(variable: Variable) -> str | None:
    name, space = variable.name, variable.space
    if "." in name:
        return f"A name cannot have a dot, as {name} does."
    if ".pred" in variable.qualifiers and space != "reg":
        return f"Only a register can be .pred. In .{space}, keep {name} as a .u32, and test it with setp."
    if space == "reg" and variable.dimensions:
        count = print_operands(filter(None, variable.dimensions[:1])) or "4"
        return f"Registers form no arrays. {name}<{count}> declares {name}0, {name}1 and so on. An array can be .local."
    if variable.initializer and space in ("reg", "shared", "local", "param"):
        return f"{name} cannot have an initial value in .{space}. Set it with {'mov' if space == 'reg' else 'st'}."
    for size in variable.dimensions:
        if size is None and not (variable.initializer or variable.linkage) and space in ("shared", "local"):
            return f"{name} needs a size. For one chosen at launch, declare it .extern .shared, above the kernel."
        if size is not None and not isinstance(constant_value(size), int):
            return (
                f"The size of {name} must be a constant whole number, not {print_operands([size])}. "
                "For one chosen at launch, declare it .extern .shared with [], above the kernel."
            )
    return None


def check_twice(statements: Sequence[Statement]) -> Iterator[Cause]:
    """For the statements of one scope."""
    declared = Declared()
    first_lines: dict[tuple[str, str], int] = {}
    for each in statements:
        if isinstance(each, Label | Variable):
            name = f"{each.name}<{each.count}>" if isinstance(each, Variable) and each.count else each.name
            key = name.partition("<")[:2]
            family = None if key[1] else declared.find(each.name)
            if first := first_lines.get(key) or (family and family.line):
                yield Cause(each.line, f"{name} is already declared, at line {first}. Give one of them another name.")
            first_lines.setdefault(key, each.line)
        if isinstance(each, Variable):
            declared.add(each)
