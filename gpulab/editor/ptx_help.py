"""What Shift-Tab says in PTX."""

import re
import textwrap

from gpulab.editor.answers import help_text
from gpulab.editor.ptx_context import Surroundings
from gpulab.editor.ptx_words import DIRECTIVES, OPERANDS, modifier_meaning
from gpulab.ptx import glossary, instruction_set
from gpulab.ptx.examples import example
from gpulab.ptx.forms import Form, FormFit
from gpulab.ptx.instruction_set import Architecture, FormRow
from gpulab.ptx.operand_rules import OperandRule, Role, operand_rules, usage
from gpulab.ptx.special_registers import special_register

_USUAL = ("f32", "s32", "u32", "b32", "u64", "lt", "m64n64k16")
"""The modifiers of an example, where the user has not chosen yet."""
_CHIPS = {70: "Volta", 75: "Turing", 80: "Ampere", 89: "Ada", 90: "Hopper", 100: "Blackwell"}
_MOST_PATTERNS = 10


def explain(text: str, cursor: int) -> str | None:
    if text[cursor - 1 : cursor] == ";" and not text[cursor:].partition("\n")[0].partition("//")[0].strip():
        cursor -= 1
    around = Surroundings(text, cursor)
    if not around.is_in_code:
        return None
    rest = re.match(r"[^;\n]*", around.code[cursor : cursor + 1000])
    after = rest[0] if rest else ""
    word = re.findall(r"[\w$%.]*\Z", around.typed[-200:])[0] + re.findall(r"^[\w$.%]*", after)[0]
    if special_register(word):
        return _special(word)
    statement = (around.typed + after).strip()
    if not (instruction := around.instruction(statement)):
        name = next((each for each in (word, *re.findall(r"\.\w+", statement)) if each in DIRECTIVES), None)
        return help_text(name, DIRECTIVES[name], (), "", "") if name else None
    form = Form.read(instruction["form"].rstrip("."))
    told = _instruction(form) if form.opcode in instruction_set.rows() else None
    own = next((each for each in around.declared() if word and word in each.spellings(word)), None)
    return "\n\n".join(filter(None, [f"{word}: .{own.space} .{own.type}" if own else None, told])) or None


def _special(name: str) -> str:
    special = special_register(name)
    assert special
    base, _, axis = name.partition(".")
    axis = f".{axis or 'x'}" if special.has_axes else ""
    meaning = f"{special.meaning[0].upper()}{special.meaning[1:]}{', along .x, .y or .z' if axis else ''}."
    in_cuda = f" In CUDA C++ it is {special.in_cuda}{axis}." if special.in_cuda else ""
    register = {"u64": "%rd1", "pred": "%p1"}.get(special.type, "%r1")
    moved = f"mov.{special.type} {register}, {base}{axis};"
    needs = _needs(Architecture(special.architecture))
    return help_text(f"{base}{axis}: a special register, .{special.type}", meaning + in_cuda, (), moved, needs)


def _instruction(typed: Form) -> str:
    row, found = min(instruction_set.fits(typed), key=lambda pair: _distance(*pair))
    form = typed if found.is_exact else _finished(typed.opcode, found)
    rules = operand_rules(row, form)
    meaning = glossary.meaning(form, list(map(str, rules)))
    lines = [f"{rule}: {_operand(form, rule)}" for rule in rules]
    lines += [f".{word}: {told}" for word in form.modifiers if (told := modifier_meaning(form.opcode, word))]
    needs = "a target before sm_70. Later ones need .sync and a mask." if row.is_removed else None
    more = [] if found.is_exact else [_patterns(typed, row)]
    unknown = f"gpulab knows no {typed}. The nearest form is:\n\n" if found.extra else ""
    return unknown + help_text(
        usage(row, form), f"{meaning}.", lines, example(row, form), needs or _needs(row.architecture(form)), more
    )


def _distance(row: FormRow, found: FormFit) -> tuple[int, bool, bool]:
    """The table has the usual forms first, so among those that can still be reached, the first wins."""
    return len(found.extra), not found.is_exact, row.is_removed


def _finished(opcode: str, found: FormFit) -> Form:
    words = dict(found.filled)
    for index in found.missing:
        choices = found.slots[index].words
        words[index] = next((word for word in _USUAL if word in choices and word not in words.values()), None) or next(
            (word for word in _USUAL if word in choices), choices[0]
        )
    return Form(opcode, tuple(words[index] for index in sorted(words)))


def _patterns(typed: Form, shown: FormRow) -> str:
    rows = [row for row, found in instruction_set.fits(typed) if not (found.extra or row.is_removed)] or [shown]
    patterns = list(dict.fromkeys(row.pattern for row in rows))
    listed = [textwrap.shorten(re.sub(r"(?<=\|)", " ", each), 300, placeholder="...") for each in patterns]
    wrapped = [textwrap.fill(each, 76, initial_indent="  ", subsequent_indent="      ") for each in listed]
    lines = [re.sub(r"\| ", "|", each) for each in wrapped[:_MOST_PATTERNS]]
    if patterns[_MOST_PATTERNS:]:
        lines.append("  and more. Tab after a dot shows what can follow.")
    return "\n".join(["Forms, with (a|b) required and {a|b} optional:", *lines])


def _operand(form: Form, rule: OperandRule) -> str:
    purpose = OPERANDS.get(f"{form.opcode}.{rule.name}") or OPERANDS.get(rule.name)
    registers = f"{rule.length} .{rule.type} registers" if (rule.length or 1) > 1 else f"a .{rule.type} register"
    may_be_constant = not (rule.length or rule.type in ("pred", "f16", "f16x2"))
    kind = {
        Role.VALUE: f"{registers}, written"
        if rule.is_written
        else f"{registers}{' or a constant' if may_be_constant else ''}",
        Role.CONSTANT: "a constant",
        Role.ADDRESS: "" if purpose else "a register or a variable, with an optional offset in bytes as in [a+4]",
        Role.LABEL: "a label in this function",
        Role.UNCHECKED: "" if purpose else "a register",
    }[rule.role]
    may_have_second = rule.predicate and not rule.needs_predicate and form.opcode != "lop3"
    second = f"with |{rule.predicate} after it, a predicate too" if may_have_second else ""
    return "; ".join(filter(None, [purpose, kind, second, "optional" if rule.is_optional else ""]))


def _needs(architecture: Architecture) -> str:
    if not architecture.number:
        return "any GPU"
    chip = f" ({_CHIPS[architecture.number]})" if architecture.number in _CHIPS else ""
    if architecture.is_specific:
        return f"{architecture}{chip}: build with --arch {architecture}"
    return f"{architecture}{chip} or later"
