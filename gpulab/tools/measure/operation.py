"""From a form's name to the registers that it reads and writes, or to the reason why it cannot be measured."""

import re
import struct
from typing import NamedTuple

from gpulab.errors import CompileError, UnsupportedError
from gpulab.ptx import instruction_set
from gpulab.ptx.causes import spelling
from gpulab.ptx.forms import Form, is_type
from gpulab.ptx.instruction_set import FormRow
from gpulab.ptx.operand_rules import OperandRule, Role, operand_rules
from gpulab.ptx.tree import type_size
from gpulab.toolchain import architectures

PREDICATE = 1
"""The width of one, in bits."""
_ONES = {"f16": struct.pack("<e", 1), "f32": struct.pack("<f", 1), "f64": struct.pack("<d", 1)}
_NOT_ARITHMETIC = {
    **dict.fromkeys(("bar", "barrier"), "waits for other warps"),
    **dict.fromkeys(("wgmma", "tcgen05"), "takes its matrices from memory"),
    **dict.fromkeys(("alloca", "call"), "uses the stack"),
    **dict.fromkeys(("clusterlaunchcontrol", "istypep"), "needs a handle from the hardware"),
}
SPARSE_PATTERN = "%sparse"
"""The register that says which elements a sparse matrix has. Few values are valid, so no result is fed to it."""
_EXAMPLE = 'gpulab.measure("fma.rn.f32")'


class PtxOperation(NamedTuple):
    form: Form
    row: FormRow
    template: str
    """The instruction, with a field for each result and then for each source."""
    results: tuple[int, ...]
    """The bits of each register that it writes."""
    sources: tuple[int, ...]
    seeds: tuple[bytes, ...]
    """The number 1 in each source's type, which keeps a division or a root on its usual path."""

    @property
    def first_architecture(self) -> int:
        return self.row.architecture(self.form).number

    @property
    def is_matrix_product(self) -> bool:
        return self.form.opcode in ("mma", "wmma")

    def exists_on(self, arch: str) -> bool:
        return self.first_architecture <= architectures.number(arch)


def read_operation(text: object) -> PtxOperation:
    form = _read_form(text)
    if not (row := instruction_set.find(form)):
        raise CompileError(_misspelling(form))
    if row.is_removed:
        raise UnsupportedError(f"No GPU since Volta has {form}. Measure {str(form).replace('.', '.sync.', 1)}.")
    if form.opcode == "mov":
        raise UnsupportedError(
            f"{form} has no cost of its own to measure: ptxas renames the register. A move that does remain in the "
            "SASS costs as much as a simple instruction, such as prmt.b32."
        )
    rules = [rule for rule in operand_rules(row, form) if not rule.is_optional]
    if obstacle := _obstacle(form, rules):
        raise UnsupportedError(
            f"{form} {obstacle}, and only an instruction from registers to registers can be measured by itself. "
            "gpulab.measure() gives the latency and bandwidth of memory, and gpulab.time times a kernel."
        )
    operands: list[str] = []
    results: list[int] = []
    kinds: list[str] = []
    for rule in rules:
        if constant := _constant(form, rule):
            operands.append(constant)
            continue
        count, kind = rule.length or 1, rule.example if is_type(rule.example) else rule.type
        fields = ", ".join(["{}"] * count)
        operands.append("{{" + fields + "}}" if rule.length else fields)
        if rule.is_written:
            results += [_bits(kind)] * count
        else:
            kinds += [kind] * count
        if rule.needs_predicate:
            operands[-1] += "|{}"
            results.append(PREDICATE)
    seeds = tuple(_ONES.get(kind, b"\1").ljust(8, b"\0") for kind in kinds)
    return PtxOperation(form, row, f"{form} {', '.join(operands)};", tuple(results), tuple(map(_bits, kinds)), seeds)


def _read_form(text: object) -> Form:
    if not isinstance(text, str):
        raise TypeError(
            f"measure takes the name of a PTX instruction, as in {_EXAMPLE}, and not this {type(text).__name__}. "
            "To time a kernel or a function, use gpulab.time."
        )
    name, *operands = text.strip().removesuffix(";").split() or [""]
    if not re.fullmatch(r"\w+(\.[\w:]+)*", name):
        raise CompileError(f"{text!r} is not the name of a PTX instruction. Give one as in {_EXAMPLE}.")
    if operands:
        raise CompileError(f"Give one instruction, with no operands: {name}")
    return Form.read(name)


def _misspelling(form: Form) -> str:
    opcodes = spelling.opcodes_meant(form.opcode)
    found = [each for opcode in opcodes for each in spelling.respellings(Form(opcode, form.modifiers))]
    best = min(
        found, key=lambda each: (each.edits, len(each.removed), -each.likeness, "f32" not in each.form), default=None
    )
    if form.opcode not in instruction_set.rows():
        reason = spelling.unknown_opcode(form.opcode)
    elif best and best.form.opcode == form.opcode:
        reason = spelling.explain(form, best, found)
    else:
        reason = f"{form} is no whole form of {form.opcode}."
        if not best:
            return f"{reason} {_how_to_finish(form.opcode)}"
    return f"{reason} Did you mean {best.form}?" if best else reason


def _how_to_finish(opcode: str) -> str:
    obstacles = {}
    for row in instruction_set.rows()[opcode]:
        for slots in row.sequences:
            form = Form(opcode, tuple(slot.words[0] for slot in slots if slot.is_required))
            obstacles[form] = _obstacle(form, [rule for rule in operand_rules(row, form) if not rule.is_optional])
    best = min(obstacles, key=lambda form: (bool(obstacles[form]), len(form.modifiers), "f32" not in form))
    if obstacles[best]:
        return f"Nor can {opcode} be measured, since it {obstacles[best]}. Give one such as {_EXAMPLE}."
    return f"Give all its modifiers, as in {best}."


def _obstacle(form: Form, rules: list[OperandRule]) -> str | None:
    if any(rule.role is Role.ADDRESS for rule in rules):
        return "uses memory"
    if form.opcode in _NOT_ARITHMETIC:
        return _NOT_ARITHMETIC[form.opcode]
    if not any(rule.is_written for rule in rules):
        return "writes no register"
    if all(rule.is_written or _constant(form, rule) for rule in rules):
        return "reads no register"
    return None


def _constant(form: Form, rule: OperandRule) -> str | None:
    if rule.name == "metadata":
        return SPARSE_PATTERN
    if form.opcode == "shfl" and rule.name == "b":  # With a constant lane, ptxas knows what a second shuffle gives.
        return None
    return rule.example if rule.example and not is_type(rule.example) else None


def _bits(kind: str) -> int:
    return PREDICATE if kind == "pred" else max(8 * (type_size(kind) or 4), 16)
