"""What Tab offers in PTX."""

import itertools
import re
from collections.abc import Iterable, Iterator

from gpulab.editor.answers import Completion, Completions
from gpulab.editor.ptx_context import DeclaredName, Surroundings
from gpulab.editor.ptx_words import DIRECTIVES, modifier_meaning
from gpulab.ptx import instruction_set
from gpulab.ptx.forms import Form, Slot
from gpulab.ptx.operand_rules import Role, operand_rules
from gpulab.ptx.special_registers import SPECIAL_REGISTERS
from gpulab.ptx.tree import DECLARED_TYPES, can_hold

_MOST_OF_A_FAMILY = 100
_MOST_NAMES = 3000


def complete(text: str, cursor: int) -> Completions:
    around = Surroundings(text, cursor)
    typed = around.typed
    word = re.findall(r"[\w$%.:]*\Z", typed[-200:])[0]
    start = cursor - len(word)
    offered: Iterable[Completion] = ()
    if not around.is_in_code:
        return Completions(cursor)
    if re.fullmatch(r"@!?[\w$%]*", typed):
        offered = _names((each for each in around.declared() if each.type == "pred"), word)
    elif not (instruction := around.instruction(typed)):
        start, offered = cursor - len(word) + max(0, word.rfind(".")), _directives(typed)
    elif instruction["operands"] is not None:
        offered = _operands(around, Form.read(instruction["form"]), instruction["operands"], word)
    elif "." in word:
        start, offered = start + word.rfind(".") + 1, _modifiers(Form.read(word.rpartition(".")[0]))
        if ":" in text[start:cursor]:  # The long name of .shared is offered only to those who have begun it.
            offered = (each._replace(text="shared::cta") if each.text == "shared" else each for each in offered)
    else:
        offered = (Completion(opcode, "keyword") for opcode in sorted(instruction_set.rows()))
    matches = {each.text: each for each in offered if each.text.startswith(text[start:cursor])}
    return Completions(start, list(matches.values()))


def _modifiers(form: Form) -> Iterator[Completion]:
    """Those that can come next, in the manual's order. If one that must be there was passed over, only that."""
    in_order: list[tuple[Slot, ...]] = []
    passed_over: list[tuple[Slot, ...]] = []
    for row, found in instruction_set.fits(form):
        in_slots = (found.filled[index] for index in sorted(found.filled))
        if found.extra or row.is_removed or _placed(in_slots) != _placed(form.modifiers):
            continue
        after, needed = max(found.filled, default=-1), min(found.missing, default=len(found.slots))
        if needed < after:
            passed_over.append((found.slots[needed],))
        else:
            in_order.append(found.slots[after + 1 : needed + 1])
    for slot in itertools.chain(*(in_order or passed_over)):
        yield from (Completion(word, "property", modifier_meaning(form.opcode, word)) for word in slot.words)


def _placed(modifiers: Iterable[str]) -> list[str]:
    """Those whose order has a meaning: where a copy goes to and comes from, and the layouts of two matrices."""
    return [word for word in modifiers if word.partition("::")[0] in ("global", "shared", "row", "col")]


def _directives(typed: str) -> Iterator[Completion]:
    declaring = re.search(
        r"\.(reg|param|shared|local|global|const)(\s+\.align\s+\d+)?(\s*\.v\d)?(\s*\.\w*|\s+)\Z", typed
    )
    if declaring:
        kinds = (kind for kind in DECLARED_TYPES if kind != "pred" or declaring[1] == "reg")
        yield from (Completion(f".{kind}", "class", modifier_meaning("", kind)) for kind in kinds)
        if declaring[1] != "reg" and not (declaring[2] or declaring[3]):
            yield Completion(".align", "keyword")
    elif re.search(r"[(,]\s*(\.\w*)?\Z", typed) and not typed.startswith((".reg", ".shared", ".local")):
        yield Completion(".param", "keyword")
    elif re.search(r"(?:^|\)|\.visible|\.extern|\.weak)\s*(\.\w*)?\Z", typed):
        yield from (Completion(name, "keyword") for name in DIRECTIVES if name != ".align")


def _operands(around: Surroundings, form: Form, operands: str, word: str) -> Iterator[Completion]:
    """The registers that fit the operand come first."""
    if form.opcode == "bra":
        yield from (Completion(label, "function", "label") for label in around.labels())
        return
    declared = list(around.declared())
    is_in_address = operands.rfind("[") > operands.rfind("]")
    if is_in_address and "param" in form:
        yield from _names((each for each in declared if each.space == "param"), word)
        return
    if form.opcode == "call":
        yield from (Completion(name, "function", "function") for name in around.functions())
    position = re.sub(r"[{\[(][^}\])]*[}\])]?", "", operands).count(",")
    row = instruction_set.find(form)
    rule = next(iter(operand_rules(row, form)[position:]), None) if row else None

    def fits(each: DeclaredName) -> bool:
        if is_in_address:
            return each.space in form or (each.space == "reg" and can_hold(each.type or "b64", "u64"))
        is_value = rule is not None and rule.role is Role.VALUE and each.space == "reg"
        return bool(rule and is_value and can_hold(each.type or rule.type, rule.type))

    yield from _names(sorted(declared, key=lambda each: not fits(each)), word)
    for name, special in SPECIAL_REGISTERS.items():
        for axis in (".x", ".y", ".z") if special.has_axes else ("",):
            yield Completion(name + axis, "keyword", special.in_cuda + axis if special.in_cuda else special.meaning)
    yield from (Completion(label, "function", "label") for label in around.labels() if form.opcode in ("brx", "call"))


def _names(declared: Iterable[DeclaredName], prefix: str) -> Iterator[Completion]:
    named = ((each, name) for each in declared for name in itertools.islice(each.spellings(prefix), _MOST_OF_A_FAMILY))
    for each, name in itertools.islice(named, _MOST_NAMES):
        yield Completion(name, "param" if each.space == "param" else "instance", f".{each.space} .{each.type}")
