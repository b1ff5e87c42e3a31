"""Checks an instruction's operands against its form's rules and the declarations."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

from gpulab.ptx.causes.addresses import check_address
from gpulab.ptx.causes.names import StatementPlace
from gpulab.ptx.causes.slips import Slip
from gpulab.ptx.causes.values import ValueCheck, type_of, vector_length
from gpulab.ptx.forms import Form
from gpulab.ptx.operand_rules import OperandRule, Role
from gpulab.ptx.operands import at, split_sum
from gpulab.ptx.printer import print_operands
from gpulab.ptx.special_registers import special_register
from gpulab.ptx.tree import Brackets, Expression, Name, Operand, type_size


def pairings(rules: Sequence[OperandRule], count: int) -> Iterator[list[OperandRule]]:
    """The ways to leave out optional operands so that `count` remain."""
    optional = [index for index, rule in enumerate(rules) if rule.is_optional]
    for left_out in itertools.combinations(reversed(optional), max(0, len(rules) - count)):
        if len(rules) >= count:
            yield [rule for index, rule in enumerate(rules) if index not in left_out]


def find_slips(
    place: StatementPlace, form: Form, rules: Sequence[OperandRule], operands: Sequence[Operand]
) -> dict[int, Slip] | None:
    """By the operand's position. None if their number is wrong."""
    attempts = (
        {
            position: slip
            for position, (rule, operand) in enumerate(zip(paired, operands, strict=True))
            if (slip := check_operand(place, form, rule, operand))
        }
        for paired in pairings(rules, len(operands))
    )
    return min(attempts, key=len, default=None)


def check_operand(place: StatementPlace, form: Form, rule: OperandRule, operand: Operand) -> Slip | None:
    if rule.role is Role.LABEL:
        return _check_label(place, form, operand)
    base, offset = split_sum(operand) or (None, 0)
    if base and rule.role is Role.ADDRESS and form.opcode == "ld" and "param" in form and not place.knows(base):
        return Slip.of_name(base, place.unknown_parameter(base)).inside(
            lambda meant: at(print_operands([meant]), offset)
        )
    if slip := unknown_name(place, operand, "u64" if rule.role is Role.ADDRESS else rule.type):
        return slip
    if rule.role is Role.ADDRESS:
        return check_address(place, form, rule, operand)
    if rule.role is Role.UNCHECKED:
        return None
    match operand:
        case Expression((result, "|", Name() as predicate)) if rule.predicate and not isinstance(result, str):
            if slip := ValueCheck(place, form, rule._replace(type="pred")).check(predicate):
                return slip.inside(lambda new: Expression((result, "|", new)))
            slip = _check_registers(place, form, rule, result)
            return slip and slip.inside(lambda new: Expression((new, "|", predicate)))
    if rule.needs_predicate:
        return Slip(f"{form} has two results, written {rule}.")
    return _check_registers(place, form, rule, operand)


def unknown_name(place: StatementPlace, operand: Operand | str, kind: str) -> Slip | None:
    if isinstance(operand, Name) and not place.knows(operand.text):
        return Slip.of_name(operand.text, place.unknown(operand.text, kind))
    parts = operand.items if isinstance(operand, Brackets) else operand.parts if isinstance(operand, Expression) else ()
    for index, part in enumerate(parts):
        if slip := unknown_name(place, part, "pred" if parts[index - 1] == "|" else kind):
            return slip.inside(functools.partial(_with_part, operand, index))
    return None


def _with_part(whole: Operand | str, index: int, part: Operand) -> Operand:
    if isinstance(whole, Brackets):
        return Brackets(whole.opener, (*whole.items[:index], part, *whole.items[index + 1 :]))
    assert isinstance(whole, Expression)
    return Expression((*whole.parts[:index], part, *whole.parts[index + 1 :]))


def _check_label(place: StatementPlace, form: Form, operand: Operand) -> Slip | None:
    text = print_operands([operand])
    if place.is_label(text):
        return None
    if isinstance(operand, Name) and not place.knows(text):
        return Slip.of_name(text, place.unknown_label(text))
    return Slip(f"{form} jumps to a label, and {text} is not one. To jump on a condition, write @%p {form} LABEL;")


def _check_registers(place: StatementPlace, form: Form, rule: OperandRule, operand: Operand) -> Slip | None:
    """One register or constant, or several in braces."""
    items = operand.items if isinstance(operand, Brackets) and operand.opener == "{" else None
    if items is None and ((rule.length or 1) == 1 or operand == Name("_")):
        return ValueCheck(place, form, rule).check(operand)
    text = print_operands([operand])
    if items is None:
        variable = place.variable(text)
        special = None if variable else special_register(text)
        if (variable and vector_length(variable) == rule.length) or (special and special.has_axes):
            return None
        return Slip(f"{form} needs {rule.length} registers in braces, as in {rule}, not {text}.", is_of_type=True)
    if form.opcode == "mov" and not rule.length and len(items) in (2, 4) and (size := type_size(rule.type)):
        if rule.type[0] != "b":
            return Slip(f"Only mov.b{8 * size} packs or unpacks registers such as {text}.", is_of_type=True)
        rule = rule._replace(type=f"b{8 * size // len(items)}", may_be_wider=size == len(items))
    elif len(items) != (rule.length or 1):
        return Slip(f"{form} takes {rule.length or 1} here, and {text} has {len(items)} registers.", is_of_type=True)
    elif not (rule.length or rule.may_be_wider or form.opcode == "mov"):
        return ValueCheck(place, form, rule).check(operand)
    # In braces, only the size of a register counts.
    by_size = rule._replace(type=f"b{8 * (type_size(rule.type) or 0)}")
    for index, item in enumerate(items):
        slip = ValueCheck(place, form, rule).check(item)
        if slip and ValueCheck(place, form, by_size if isinstance(item, Name) else rule).check(item):
            return slip.inside(functools.partial(_with_part, operand, index))
    variables = [place.variable(item.text) for item in items if isinstance(item, Name)]
    kinds = {type_of(variable) or "b" for variable in variables if variable}
    if {"f"} < {kind[0] for kind in kinds} - {"b"}:
        return Slip(f"{text} mixes floats and integers. The registers in braces need one type.")
    return None
