"""Checks one operand that is an address."""

from gpulab.ptx.causes.names import StatementPlace
from gpulab.ptx.causes.slips import Slip
from gpulab.ptx.causes.values import type_of
from gpulab.ptx.forms import Form
from gpulab.ptx.operand_rules import OperandRule
from gpulab.ptx.operands import at, spaces_of, split_sum
from gpulab.ptx.printer import print_operands
from gpulab.ptx.special_registers import special_register
from gpulab.ptx.tree import Brackets, Expression, Name, Operand, Variable, can_hold, names_in, type_size

_WITH_COORDINATES = ("texture", "surface", "map")
ACCESSES = ("ld", "ldu", "st", "atom", "red")


def space_of(form: Form) -> str | None:
    return next(iter(spaces_of(form)), None)


def check_address(place: StatementPlace, form: Form, rule: OperandRule, operand: Operand) -> Slip | None:
    """Every name in the operand is known."""
    text = print_operands([operand])
    match operand:
        case Expression((Name(name), Brackets("[", _))):
            variable = place.variable(name)
            if variable and variable.dimensions:
                return None
            return Slip(
                f"{name} is not an array, so it takes no index. An address is [{name}], or [{name}+4] in bytes."
            )
        case Expression((Brackets("[", _), ".unified")):
            return None
        case Brackets("[", items) if rule.name in _WITH_COORDINATES:
            return None if items[1:] else Slip(f"{form} needs coordinates too, as in [{rule.name}, {{x, y}}].")
        case Brackets("[", (inner,)):
            return _check_sum(place, form, inner)
        case Brackets("[", _):
            return Slip(f"An address is one register or variable, with an offset in bytes as in [a+4], not {text}.")
        case Brackets(_, (inner,)) | Expression(("*" | "&", Name() as inner)):
            return Slip(f"{form} needs an address in square brackets, not {text}.", Brackets("[", (inner,)))
    if names_in([operand]) and not isinstance(operand, Brackets):
        instead = Brackets("[", (operand,))
        return Slip(f"{form} needs an address in brackets: [{text}], not {text}.", instead)
    return Slip(f"{form} needs an address in brackets as its {rule.name}, not {text}.")


def _check_sum(place: StatementPlace, form: Form, inner: Operand) -> Slip | None:
    text = print_operands([inner])
    base, offset = split_sum(inner) or ("", 0)
    match inner:
        case Brackets(_, (innermost,)):
            return Slip(f"An address has one pair of square brackets, not [{text}].", Brackets("[", (innermost,)))
        case Expression((Name(name), "-", *_)) if base:
            return Slip("An address can only add its offset, so write + before a negative one.", at(name, offset))
        case Expression((first, "+", Name() as second)) if not isinstance(first, str) and not names_in([first]):
            return Slip("In an address, the register comes first.", Brackets("[", (Expression((second, "+", first)),)))
        case Expression((Name(first), "+", Name(second))) if slip := _sum_of_two(place, first, second):
            return slip
    if base is None:
        is_allowed = "local" in form
        return None if is_allowed else Slip(f"{form} needs a register or a variable in its address, not only {text}.")
    if special_register(base or text) and not place.variable(base or text):
        return Slip(
            f"{text} cannot be an address. Move it to a register, scale it to bytes, and add the array's address."
        )
    if not base:
        return Slip(
            f"An address is one register or variable, plus a constant number of bytes. Compute {text} first, "
            "with add or mad.wide."
        )
    if not (variable := place.variable(base)):
        return Slip(f"{base} is not a register or a variable, so it cannot be an address.")
    return (
        _check_register(form, base, variable)
        if variable.space == "reg"
        else _check_space(place, form, variable, offset)
    )


def _sum_of_two(place: StatementPlace, first: str, second: str) -> Slip | None:
    base, index = place.variable(first), place.variable(second)
    if not (base and index and index.space == "reg" and base.space != "param"):
        return None
    kind, total = type_of(index) or "", place.fresh("address")
    if kind[:1] not in "bsu" or (base.space == "reg" and not can_hold(type_of(base) or "", "u64")):
        return None
    step = f"add.u64 {total}, {total}, {second};"
    if type_size(kind) == 4:
        step = f"mad.wide.{kind.replace('b', 'u')} {total}, {second}, 1, {total};"
    return Slip(
        f"An address can add only a constant, and {second} is a register. Add it first. It counts bytes, not elements.",
        at(total),
        (f".reg .u64 {total};", f"mov.u64 {total}, {first};", step),
    )


def _check_register(form: Form, name: str, variable: Variable) -> Slip | None:
    kind = type_of(variable) or "u64"
    needs_64_bits = form.opcode in ACCESSES and space_of(form) in (None, "global")
    if kind[0] in "bsu" and not (needs_64_bits and type_size(kind) == 4):
        return None
    size = "a 64-bit" if needs_64_bits else "an"
    return Slip(f"{form} needs {size} integer as its address, but line {variable.line} declares {name} as .{kind}.")


def _check_space(place: StatementPlace, form: Form, variable: Variable, offset: int) -> Slip | None:
    space, name = space_of(form), variable.name
    is_input = variable in place.names.body.function.parameters
    if form.opcode not in ACCESSES or (space is None and variable.space != "param"):
        return None
    if space == variable.space and not (is_input and form.opcode == "st"):
        return None
    if is_input and space != "param" and type_size(variable.type or "") == 8:
        pointer = place.fresh(name)
        return Slip(
            f"{name} is a parameter (line {variable.line}), which only ld.param can read. "
            "To reach what it points to, load the pointer first.",
            at(pointer, offset),
            (f".reg .u64 {pointer};", f"ld.param.u64 {pointer}, [{name}];"),
            is_of_type=True,
        )
    if is_input and form.opcode != "ld":
        return Slip(
            f"{name} is a parameter (line {variable.line}), which can only be read. Keep the value in a register."
        )
    reached = f".{space}" if space else "generic"
    return Slip(
        f"{form} reaches {reached} memory, but line {variable.line} puts {name} in .{variable.space}.", is_of_type=True
    )
