"""The forms that a wrong opcode or modifier may have stood for, and what is wrong in each case."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpulab.ptx import instruction_set
from gpulab.ptx.causes.cause import C_TYPES, closest, dotted, likeness
from gpulab.ptx.forms import Form, FormFit, is_type
from gpulab.ptx.instruction_set import FormRow
from gpulab.ptx.tree import DECLARED_TYPES

_OTHER_NAMES = {
    **dict.fromkeys(("load", "ldr", "lw", "ldg", "lds"), "ld"),
    **dict.fromkeys(("store", "str", "sw", "stg", "sts"), "st"),
    **dict.fromkeys(("jmp", "jump", "br", "branch", "goto"), "bra"),
    **dict.fromkeys(("cmp", "icmp", "fcmp", "isetp"), "setp"),
    **dict.fromkeys(("convert", "cast"), "cvt"),
    "sync": "bar",
}
_OTHER_NAMES |= {"move": "mov", "return": "ret", "mod": "rem", "select": "selp", "sel": "selp", "atomic": "atom"}
_OTHER_NAMES |= {"mult": "mul", "imad": "mad", "ffma": "fma", "shuffle": "shfl", "lsl": "shl", "lsr": "shr"}
_OTHER_MODIFIERS = {"lte": "le", "leq": "le", "gte": "ge", "geq": "ge", "neq": "ne", "xor": "bfly"}
"""The nearest in spelling would mean something else, as `.eq` does for `.neq`."""
_INSTEAD = {
    "tan": "Divide the result of sin.approx.f32 by that of cos.approx.f32.",
    "floor": "To round down, use cvt.rmi.f32.f32.",
    "ceil": "To round up, use cvt.rpi.f32.f32.",
    "trunc": "To round toward zero, use cvt.rzi.f32.f32.",
    **dict.fromkeys(("round", "rint"), "To round to nearest, with ties to even, use cvt.rni.f32.f32."),
    **{name: f"A register is declared as in .reg .{kind} %name;" for name, kind in C_TYPES.items()},
    "exp": "For e to the power x, multiply x by 1.442695 and use ex2.approx.f32.",
    "log": "For a natural logarithm, use lg2.approx.f32 and multiply by 0.6931472.",
    "pow": "For x to the power y, use lg2.approx.f32, mul.f32 and ex2.approx.f32.",
    **dict.fromkeys(("inc", "dec"), "Use add or sub, with 1 as the last operand."),
    **dict.fromkeys(
        ("if", "for", "while", "beq", "bne", "blt", "bge", "je", "jne", "jz"),
        "Compare with setp, and then jump with @%p bra LABEL;",
    ),
}
_NO_TYPE = "b0"
"""Takes the place of a type without fitting it."""
_MOST_EDITS = 3
_NEEDS = {
    r"rn|approx|full": "must say how to round",
    r"r[nz]i": "must say how to round to a whole number",
    r"lo|wide": "must say which part of the product to keep",
    r"eq": "must say how to compare",
    r"cta|gpu": "must say for which threads it holds",
    r"global|shared": "must name a state space",
}


class Respelling(NamedTuple):
    form: Form
    row: FormRow
    removed: tuple[str, ...]
    added: tuple[str, ...]

    @property
    def edits(self) -> int:
        return max(len(self.removed), len(self.added))

    @property
    def likeness(self) -> float:
        pairs = itertools.product(self.removed, self.added)
        others = C_TYPES | _OTHER_MODIFIERS
        return max((likeness(others.get(old.lower(), old), new) for old, new in pairs), default=0)

    @property
    def is_guess(self) -> bool:
        """It puts a word in the place of one that is nothing like it, as `.add` for `.sub`."""
        has_both = not (all(map(is_type, self.removed)) or all(map(is_type, self.added)))
        return has_both and self.likeness < 0.5


def opcodes_meant(opcode: str) -> list[str]:
    known = instruction_set.rows()
    if opcode in known:
        return [opcode, "mad"] if opcode == "fma" else [opcode]
    if meant := _OTHER_NAMES.get(opcode.lower()):
        return [meant]
    near = sorted(known, key=lambda each: -likeness(opcode, each))[:6]
    return [each for each in near if likeness(opcode, each) >= 0.6 and opcode not in _INSTEAD]


def is_instruction(word: str) -> bool:
    """In PTX, or in a language that people come from."""
    return word in instruction_set.rows() or word in _OTHER_NAMES or word.strip("_") == "syncthreads"


def unknown_opcode(opcode: str) -> str:
    return f"PTX has no instruction {opcode}. {_INSTEAD.get(opcode, '')}".rstrip()


def respellings(form: Form) -> Iterator[Respelling]:
    """Forms of the same opcode that a few edits give, in the table's order. The form itself if it is valid."""
    typed = [index for index, word in enumerate(form.modifiers) if is_type(word)]
    meant = tuple(_usual_name(form.opcode, word) for word in form.modifiers)
    attempts = [meant, *((*meant[:index], _NO_TYPE, *meant[index:]) for index in typed[:1])]
    for modifiers in attempts:
        for row, found in instruction_set.fits(Form(form.opcode, modifiers)):
            extra = [word for word in found.extra if word != _NO_TYPE]
            if max(len(extra), len(found.missing)) <= _MOST_EDITS and not row.is_removed:
                yield from (_respelling(form, row, each) for each in _completions(found, extra))


def neighbours(form: Form) -> Iterator[Respelling]:
    """The forms that differ from a valid one in one type, its width, or where it reaches."""
    words = instruction_set.modifiers_of(form.opcode)
    groups = [("lo", "wide"), ("global", "shared", "local", "const", "param"), ("v2", "v4")]
    spellings = [(*form.modifiers[:-1], word, *form.modifiers[-1:]) for word in ("param", "v2", "v4") if word in words]
    for index, old in enumerate(form.modifiers):
        kin = DECLARED_TYPES if is_type(old) else next((group for group in groups if old in group), ())
        choices = sorted(word for word in kin if word in words)
        spellings += [(*form.modifiers[:index], new, *form.modifiers[index + 1 :]) for new in choices]
    spellings.append(tuple(word for word in form.modifiers if word not in ("v2", "v4")))
    for other in (Form(form.opcode, modifiers) for modifiers in spellings):
        if other != form and (row := instruction_set.find(other)):
            yield _respelling(form, row, other.modifiers)


def _usual_name(opcode: str, word: str) -> str:
    known = instruction_set.modifiers_of(opcode)
    if word in known:
        return word
    if (other := _OTHER_MODIFIERS.get(word.lower())) and other in known:
        return other
    return C_TYPES.get(word.lower()) or closest(word, known, 1) or word


def _completions(found: FormFit, extra: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Fill the slots that must be filled, and those that a misspelt word may have been meant for."""
    options: list[Sequence[str | None]] = []
    for index, slot in enumerate(found.slots):
        if index in found.filled:
            options.append([found.filled[index]])
        elif slot.is_required:
            options.append(slot.words if len(found.missing) < _MOST_EDITS else slot.words[:2])
        else:
            options.append([None, *filter(None, (closest(word, slot.words) for word in extra if not is_type(word)))])
    return (tuple(filter(None, chosen)) for chosen in itertools.product(*options))


def _respelling(form: Form, row: FormRow, modifiers: tuple[str, ...]) -> Respelling:
    removed, added = list(form.modifiers), []
    for word in modifiers:
        removed.remove(word) if word in removed else added.append(word)
    return Respelling(Form(form.opcode, modifiers), row, tuple(removed), tuple(added))


def alternatives(best: Respelling, others: Sequence[Respelling]) -> str:
    """The words that can stand where a guess has put one."""
    rivals = (each.added[0] for each in others if each.removed == best.removed and len(each.added) == len(best.added))
    return f"In its place there can be {dotted(rivals)}."


def explain(form: Form, best: Respelling, others: Sequence[Respelling]) -> str:
    """What is wrong with the form, given the one that was most likely meant."""
    known = instruction_set.modifiers_of(form.opcode)
    if strange := [word for word in best.removed if word not in known and not is_type(word)]:
        return f"{form.opcode} has no modifier .{strange[0]}."
    if wrong_types := list(filter(is_type, best.removed)):
        if wrong_types[0] not in known:
            words = (word for row in instruction_set.rows()[form.opcode] for word in re.findall(r"\w+", row.pattern))
            if not (types := list(filter(is_type, words))):
                return f"{form.opcode} takes no type."
            return f"{form.opcode} does not take .{wrong_types[0]}. Its types are {dotted(types)}."
        if len(form.types) > len(best.form.types):
            return f"{form} has a type too many."
    if best.removed:
        rest = Form(form.opcode, tuple(word for word in best.form.modifiers if word not in best.added))
        is_twice = best.removed[0] in rest and not wrong_types
        return f"{form} says .{best.removed[0]} twice." if is_twice else f".{best.removed[0]} does not go with {rest}."
    if not best.added:
        return f"The types of {form} are in the wrong order."
    word = best.added[0]
    rivals = [each for each in others if not each.removed and each.added[1:] == best.added[1:]]
    if not is_type(word):
        rivals = [each for each in rivals if each.form.types == best.form.types]
    choices = [each.added[0] for each in rivals if each.added and is_type(each.added[0]) == is_type(word)]
    if is_type(word):
        two = "needs two types, the result's and then the source's"
        return f"{form} {two}." if len(best.form.types) == 2 else f"{form} needs a type: {dotted(choices)}."
    need = next((text for pattern, text in _NEEDS.items() if re.fullmatch(pattern, word)), None)
    return f"{form} {need}: {dotted(choices)}." if need else f"{form} needs {dotted(choices)}."
