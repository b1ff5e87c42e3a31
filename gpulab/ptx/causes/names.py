"""The names that an instruction can use, and why one of them is unknown."""

import collections
import itertools
import re
from typing import NamedTuple

from gpulab.ptx.analysis.scopes import Body, Declared
from gpulab.ptx.causes.cause import closest
from gpulab.ptx.special_registers import SPECIAL_REGISTERS, special_register
from gpulab.ptx.tree import Function, Label, Tree, Variable, names_in

_OTHER_NAMES = {found.in_cuda.lower(): name for name, found in SPECIAL_REGISTERS.items() if found.in_cuda}
_OTHER_NAMES |= {"threadid": "%tid", "blockid": "%ctaid", "bid": "%ctaid", "warpsize": "WARP_SZ"}
_CONSTANTS = {
    "true": "Write 1.",
    "false": "Write 0.",
    "nan": "As a .f32, write 0f7FFFFFFF.",
    "flt_max": "Write 0f7F7FFFFF, or 0fFF7FFFFF for its negative.",
    **dict.fromkeys(("inf", "infinity"), "As a .f32, write 0f7F800000, or 0fFF800000 for its negative."),
}


class UnknownName(NamedTuple):
    reason: str
    meant: str | None = None
    declaration: str | None = None


class FunctionNames:
    def __init__(self, tree: Tree, function: Function) -> None:
        self.body = Body(function)
        self.module = Declared(tree.variables)
        self.functions = {item.name for item in tree.items if isinstance(item, Function)}
        self.labels = [each.name for each in self.body.statements if isinstance(each, Label)]
        own = [each for each in self.body.statements if isinstance(each, Variable)]
        self.variables = [*function.parameters, *function.returns, *own, *tree.variables]
        self.used = collections.Counter(
            name for _, each in self.body.instructions() for name in (*names_in(each.operands), each.guard) if name
        )


class StatementPlace(NamedTuple):
    """One statement of a function."""

    names: FunctionNames
    at: int

    def variable(self, name: str) -> Variable | None:
        base = name.partition(".")[0]
        return self.names.body.variable(self.at, base) or self.names.module.find(base)

    def is_label(self, name: str) -> bool:
        return self.names.body.label(self.at, name) is not None

    def knows(self, name: str) -> bool:
        is_fixed = name in ("_", "WARP_SZ", "generic") or name in self.names.functions or name.startswith(".")
        return bool(is_fixed or self.variable(name) or special_register(name) or self.is_label(name))

    def fresh(self, stem: str) -> str:
        stem = "%" + re.sub(r"\W", "_", stem.lstrip("%"))
        return next(name for name in (stem + "_" * n for n in itertools.count()) if not self.knows(name))

    def unknown(self, name: str, kind: str) -> UnknownName:
        """`kind` is the type that a register would need here."""
        base, dot, axis = name.partition(".")
        variables = self.names.variables
        if found := Declared(variables).find(base):
            if found.line >= self.names.body.statements[self.at].line:
                return UnknownName(f"{base} is used before line {found.line} declares it. Move that line up.")
            return UnknownName(
                f"Line {found.line} declares {base} inside braces, and it ends with them. Move that line out."
            )
        stem, number = re.findall(r"(.*?)(\d*)$", base)[0]
        for family in variables:
            if family.count and family.name == stem and number and int(number) >= family.count:
                return UnknownName(
                    f"Line {family.line} declares {stem}<{family.count}>, which ends at {stem}{family.count - 1}. "
                    f"For {base}, make that {stem}<{int(number) + 1}>."
                )
            if family.count and family.name == base:
                return UnknownName(f"Line {family.line} declares {base}0 to {base}{family.count - 1}, but no {base}.")
        other = base.removeprefix("%") if base.startswith("%") else f"%{base}"
        if found := self.variable(other):
            return UnknownName(f"{base} is not declared. Line {found.line} calls it {other}.", other + dot + axis)
        if instead := _CONSTANTS.get(name.lower()):
            return UnknownName(f"PTX has no constant {name}. {instead}")
        if special := _special_meant(base, has_axis=bool(dot)):
            return UnknownName(f"PTX has no {base}. Its name for that is {special}.", special + dot + axis)
        spelled = {each.name + number if each.count else each.name: each for each in variables}
        # A declaration that nothing uses is the likelier one to have been meant.
        unused = (each for each in spelled if each not in self.names.used)
        if (meant := closest(base, unused, 0.7)) and self.names.used[base] > 1:
            return UnknownName(
                f"{base} is not declared. Line {spelled[meant].line} declares {meant}: is that misspelt?"
            )
        if meant := meant or closest(base, spelled, 0.75):
            return UnknownName(
                f"{base} is not declared. Did you mean {meant}, from line {spelled[meant].line}? "
                f"If not, declare it with .reg .{kind} {base};",
                meant + dot + axis if self.knows(meant) else None,
            )
        spare = (
            each for each in variables if each.space == "reg" and not each.count and each.name not in self.names.used
        )
        fitting = (each for each in spare if f".{kind}" in each.qualifiers)
        aside = next((f" Line {each.line} declares {each.name}, which nothing uses." for each in fitting), "")
        return UnknownName(f"{base} is not declared.{aside}", declaration=None if dot else f".reg .{kind} {base};")

    def unknown_parameter(self, name: str) -> UnknownName:
        function = self.names.body.function
        names = [each.name for each in function.parameters]
        meant = closest(name, names, 0.75) or closest(name, (each for each in names if each not in self.names.used), 0)
        if not meant:
            return UnknownName(f"{function.name} has no parameter {name}. Add one at line {function.line}.")
        line = function.parameters[names.index(meant)].line
        return UnknownName(f"{function.name} has no parameter {name}. Did you mean {meant}, from line {line}?", meant)

    def unknown_label(self, name: str) -> UnknownName:
        if name in self.names.labels:
            return UnknownName(f"The label {name} is inside braces that this line is not in.")
        lines = {each.name: each.line for each in self.names.body.statements if isinstance(each, Label)}
        unused = (label for label in lines if label not in self.names.used)
        if meant := closest(name, unused, 0) or closest(name, lines):
            return UnknownName(f"There is no label {name}. Did you mean {meant}, at line {lines[meant]}?", meant)
        return UnknownName(f"There is no label {name}. Put {name}: on a line before the instruction to jump to.")


def _special_meant(name: str, has_axis: bool) -> str | None:
    bare = name.lstrip("%").lower()
    if f"%{bare}" in SPECIAL_REGISTERS or bare in _OTHER_NAMES:
        return _OTHER_NAMES.get(bare, f"%{bare}")
    choices = [each for each, found in SPECIAL_REGISTERS.items() if found.has_axes == has_axis]
    choices += [f"%{each}" for each in _OTHER_NAMES] if has_axis else []
    meant = closest(f"%{bare}", choices, 0.6 if has_axis else 0.85)
    return meant and _OTHER_NAMES.get(meant[1:], meant)
