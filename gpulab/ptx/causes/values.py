"""Checks one operand that is a register or a constant."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from gpulab.ptx.causes.conversions import convert, describe, float_bits, takes_constant
from gpulab.ptx.causes.names import StatementPlace
from gpulab.ptx.causes.slips import Slip
from gpulab.ptx.constants import Constant
from gpulab.ptx.forms import Form
from gpulab.ptx.operand_rules import OperandRule, Role
from gpulab.ptx.operands import constant_value, is_address, split_sum
from gpulab.ptx.printer import print_operands
from gpulab.ptx.special_registers import special_register
from gpulab.ptx.tree import Brackets, Expression, Name, Number, Operand, Variable, can_hold, type_size

_AXES = "xyzwrgba"
_OPCODES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem", "<<": "shl", ">>": "shr", "&": "and"}
_OPCODES |= {"|": "or", "^": "xor", **dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), "setp")}


def type_of(variable: Variable) -> str | None:
    return "pred" if ".pred" in variable.qualifiers else variable.type


def vector_length(variable: Variable) -> int | None:
    return next((int(word[2:]) for word in variable.qualifiers if word in (".v2", ".v4", ".v8")), None)


@dataclass
class ValueCheck:
    place: StatementPlace
    form: Form
    rule: OperandRule

    def check(self, operand: Operand) -> Slip | None:
        """Every name in the operand is known."""
        text = print_operands([operand])
        if (value := constant_value(operand)) is not None:
            return self.constant(text, value)
        if self.rule.role is Role.CONSTANT:
            return Slip(
                f"{self.form} needs a constant as its {self.rule.name}, such as {self.rule.example}, not {text}."
            )
        match operand:
            case Name(name):
                return self.name(name)
            case Brackets("[", (inner,)) if self.form.opcode in ("mov", "cvta"):
                load = "To read memory, use ld." if not self.rule.is_written else "To write memory, use st."
                return Slip(f"{self.form.opcode} does not touch memory, so {text} takes no brackets. {load}", inner)
            case Brackets("[", (Name(name),)) if self.form.opcode not in ("ld", "st") and self.is_in_memory(name):
                return self.name(name)
            case Brackets("[", (inner,)):
                return Slip(f"{text} is an address, and {self.form} needs a value as its {self.rule.name}.", inner)
            case Brackets(_, items):
                return Slip(
                    f"{self.form} takes one value as its {self.rule.name}, not {text}.", next(iter(items), None)
                )
            case Expression(("!", Name() as predicate)) if self.rule.may_be_negated:
                return self.check(predicate)
            case Expression(("-" | "!" | "~" as sign, Name(name))):
                opcode = "neg" if sign == "-" else "not"
                return Slip(f"{self.form} cannot negate {name}. Do that first, with {opcode}.")
            case Expression((Name(), address)) if not isinstance(address, str) and is_address(address):
                is_allowed = self.form.opcode in ("mov", "cvta")
                return None if is_allowed else Slip(f"{text} is in memory. Load it into a register first, with ld.")
            case Expression(parts):
                if split_sum(operand) and parts[1] == "+" and not self.rule.is_written:
                    return self.check(Name(print_operands([operand]).partition("+")[0]))
                opcode = next((_OPCODES[part] for part in parts if part in _OPCODES), "an instruction of its own")
                return Slip(f"An operand cannot compute with registers, as {text} does. Do that first, with {opcode}.")
        return None

    def is_in_memory(self, name: str) -> bool:
        variable = self.place.variable(name)
        return variable is not None and variable.space != "reg"

    def constant(self, text: str, value: Constant) -> Slip | None:
        wanted = self.rule.type if self.rule.role is Role.VALUE else "u32"
        if self.rule.is_written:
            return Slip(f"{self.form} writes its result to the first operand, which must be a register, not {text}.")
        if takes_constant(wanted, value):
            return None
        if wanted in ("f16", "f16x2"):
            register, bits = self.place.fresh("half"), float_bits(value, 2)
            held, bits = ("b32", bits + bits[2:]) if wanted == "f16x2" else ("b16", bits)
            moved = (f".reg .{held} {register};", f"mov.{held} {register}, {bits};")
            return Slip(
                f"PTX has no 16-bit float constants. Move the bits of {text} to a register.", Name(register), moved
            )
        if isinstance(value, int):
            bits = f"{value:0{2 * (type_size(wanted) or 0)}X}"
            is_bits = text.lower().startswith("0x") and len(text) == len(bits) + 2
            instead = f"0{'f' if wanted == 'f32' else 'd'}{bits}" if is_bits else f"{value}.0"
            if re.fullmatch(r"[-+*\d\s()]*/[-+*/\d\s()]*", text):  # As integers, 1 / 2 is 0.
                instead = re.sub(r"\d+", r"\g<0>.0", text)
            reason = f"{self.form} needs a float, and {text} is an integer. PTX never converts a constant by itself."
            return Slip(reason, Number(instead), is_of_type=True)
        if wanted in ("b16", "b32", "b64") and self.form.opcode in ("mov", "st", "selp"):
            bits = float_bits(value, type_size(wanted) or 0)
            return Slip(f"{self.form} takes a float only as its bits: {text} is {bits}.", Number(bits), is_of_type=True)
        whole = Number(str(int(value))) if np.isfinite(value) and value == int(value) else None
        return Slip(f"{self.form} needs {describe(wanted)} here, and {text} is a float.", whole, is_of_type=True)

    def name(self, name: str) -> Slip | None:
        base, _, part = name.partition(".")
        if name == "_":
            return None if self.rule.is_written else Slip(f"_ drops a result. {self.form} needs a value here.")
        if not (variable := self.place.variable(base)):
            if special_register(base):
                return self.special(name)
            if self.form.opcode == "mov" and base in self.place.names.functions:
                return None
            noun = "label" if self.place.is_label(base) else "function"
            return Slip(f"{base} is a {noun}, and {self.form} needs a register here.")
        if variable.space != "reg":
            return self.in_memory(name, variable)
        length = vector_length(variable)
        if part and not length:
            return Slip(f"{base} is not a vector (line {variable.line}), so it has no .{part}.", Name(base))
        if length and (len(part) != 1 or part not in _AXES):
            return Slip(f"{base} is a vector (line {variable.line}). Name one part of it.", Name(f"{base}.x"))
        declared = type_of(variable)
        if not declared or can_hold(declared, self.rule.type, self.rule.may_be_wider):
            return None
        return self.mismatch(name, declared, f"line {variable.line} declares {base} as .{declared}")

    def mismatch(self, name: str, declared: str, fact: str) -> Slip:
        wanted, rule = self.rule.type, self.rule
        if self.form.opcode == "shfl" and rule.name in ("d", "a") and type_size(declared) == 8:
            return Slip(
                "A shuffle moves 32 bits. Split a 64-bit register with mov.b64 {%low, %high}, %whole; "
                "shuffle each half, and join them with mov.b64 %whole, {%low, %high};"
            )
        needs = describe(wanted, rule.may_be_wider)
        reason = f"{self.form} {'gives' if rule.is_written else 'needs'} {needs}, but {fact}."
        register = self.place.fresh(f"{name}_{wanted}")
        declaration = f".reg .{wanted} {register};"
        if rule.is_written and (step := convert(name, declared, register, wanted)):
            reason += f" Declare it .{wanted}, or convert the result."
            return Slip(reason, Name(register), (declaration,), (step,), is_of_type=True)
        if not rule.is_written and (step := convert(register, wanted, name, declared)):
            reason += f" Convert it first, with {step.split()[0]}."
            return Slip(reason, Name(register), (declaration, step), is_of_type=True)
        return Slip(reason, is_of_type=True)

    def special(self, name: str) -> Slip | None:
        base, _, part = name.partition(".")
        special = special_register(base)
        assert special
        if self.rule.is_written:
            return Slip(f"{name} can only be read, and {self.form} writes its result to the first operand.")
        if special.has_axes and (len(part) != 1 or part not in _AXES):
            return Slip(f"{base} has three parts: {base}.x, {base}.y and {base}.z.", Name(f"{base}.x"))
        if part and not special.has_axes:
            return Slip(f"{base} is a single number, with no .{part}.", Name(base))
        wanted = self.rule.type
        is_read = self.form.opcode in ("mov", "cvt") and not any(kind[0] == "f" for kind in self.form.types)
        is_legacy = (special.has_axes and type_size(wanted) == 2) or base == "%gridid"
        if is_read and (is_legacy or can_hold(special.type, wanted, self.rule.may_be_wider)):
            return None
        reason = f"Only mov.{special.type}, or a cvt between integers, can read {name}. Move it to a register first."
        return self.through(reason, name, special.type, f"mov.{special.type} {{}}, {name};")

    def in_memory(self, name: str, variable: Variable) -> Slip | None:
        declared, wanted = variable.type or self.rule.type, self.rule.type
        takes_address = self.form.opcode in ("mov", "cvta", "mapa", "getctarank") and "to" not in self.form
        if takes_address and not self.rule.is_written and wanted[0] in "bsu":
            return None
        noun = "a parameter" if variable.space == "param" else f"in .{variable.space} memory"
        reason = f"{name} is {noun} (line {variable.line}), and {self.form} needs a register here."
        if self.rule.is_written:
            return Slip(reason)
        if variable.dimensions and wanted[0] in "bsu":
            return self.through(f"{reason} Take its address first.", name, wanted, f"mov.{wanted} {{}}, {name};")
        held = "b16" if declared == "f16" else declared
        return self.through(f"{reason} Load it first.", name, declared, f"ld.{variable.space}.{held} {{}}, [{name}];")

    def through(self, reason: str, name: str, kind: str, fetch: str) -> Slip:
        """`fetch` brings the value into a new register of that kind."""
        register = self.place.fresh(name)
        steps = (f".reg .{kind} {register};", fetch.format(register))
        if can_hold(kind, self.rule.type, self.rule.may_be_wider):
            return Slip(reason, Name(register), steps)
        converted = self.mismatch(register, kind, "")
        return Slip(reason, converted.instead, (*steps, *converted.before))
