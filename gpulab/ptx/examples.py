"""An example of any form, with registers named as nvcc names them."""

import collections
import itertools
from collections.abc import Iterator

from gpulab.ptx.forms import Form, is_type
from gpulab.ptx.instruction_set import FormRow
from gpulab.ptx.operand_rules import OperandRule, Role, coordinates, operand_rules
from gpulab.ptx.tree import type_size

_PREFIXES = {"pred": "%p", "f16": "%h", "f32": "%f", "f64": "%fd"}
_PREFIXES_BY_SIZE = {1: "%rs", 2: "%rs", 4: "%r", 8: "%rd", 16: "%rq"}


def example(row: FormRow, form: Form) -> str:
    numbers: dict[str, Iterator[int]] = collections.defaultdict(lambda: itertools.count(1))

    def registers(kind: str, count: int | None = None) -> str:
        prefix = _PREFIXES.get(kind) or _PREFIXES_BY_SIZE[type_size(kind) or 4]
        names = [f"{prefix}{next(numbers[prefix])}" for _ in range(count or 1)]
        return f"{{{', '.join(names)}}}" if count else names[0]

    def address(rule: OperandRule) -> str:
        if form.opcode in ("ld", "st") and "param" in form:
            return "argument"
        if rule.name in ("texture", "surface", "map"):
            kind = form.types[-1] if rule.name == "texture" else "s32"
            return f"{registers('u64')}, {registers(kind, coordinates(form))}"
        return registers("u32" if rule.name == "tensor_memory" else "u64")

    def operand(rule: OperandRule) -> str:
        if rule.role is Role.ADDRESS:
            return f"[{address(rule)}]"
        if rule.role is Role.LABEL:
            return "DONE"
        if rule.name == "clamp" and "up" in form:  # With 31, every lane would keep its own value.
            return "0"
        if is_type(rule.example):
            return registers(rule.example)
        text = rule.example or registers(rule.type, rule.length)
        return f"{text}|{registers('pred')}" if rule.needs_predicate else text

    rules = (rule for rule in operand_rules(row, form) if not rule.is_optional or rule.example)
    return f"{form} {', '.join(map(operand, rules))}".rstrip() + ";"
