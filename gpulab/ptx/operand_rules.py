"""What each operand of a form must be, from the notation of `instruction_set.txt`."""

from __future__ import annotations

import enum
import functools
import re
from typing import NamedTuple

from gpulab.ptx.forms import Form
from gpulab.ptx.instruction_set import FormRow

_OPERAND = re.compile(
    r"""(?P<negated>!)? (?: \[(?P<address>\w+)\] | (?P<name>\w+) (?:\|(?P<predicate>\w+))? )
        (?: (?P<mark>[#~]) (?P<example>[^:?,\ ]*) )? (?: :(?P<type>\w+) )? (?: \*(?P<count>[v?]|\d+) )?
        (?P<wider>\+)? (?P<optional>\?)? (?: \ if\ (?P<only>[^,]+) )?""",
    re.VERBOSE,
)
_HELD_IN = {"f16": "f16", "bf16": "b16", "e4m3x2": "b16", "e5m2x2": "b16", "f32x2": "b64"}
_HELD_IN |= dict.fromkeys(("bf16x2", "tf32", "u16x2", "s16x2"), "b32")
_ALWAYS_TWO_RESULTS = re.compile(r"elect|setp.*x2|lop3.*\.(and|or)")
_ELEMENT_BITS = {"e4m3": 8, "e5m2": 8, "tf32": 32, "bf16": 16}


class Role(enum.Enum):
    VALUE = enum.auto()
    """A register, or a constant if it is only read."""
    CONSTANT = enum.auto()
    ADDRESS = enum.auto()
    LABEL = enum.auto()
    UNCHECKED = enum.auto()


class OperandRule(NamedTuple):
    name: str
    role: Role
    type: str
    """That of a register which can hold it."""
    is_written: bool
    length: int | None
    """Of registers in braces."""
    may_be_wider: bool
    may_be_negated: bool
    is_optional: bool
    predicate: str | None
    """The `p` of `d|p`."""
    needs_predicate: bool
    example: str

    def __str__(self) -> str:
        if self.length:
            names = [f"{self.name}{index}" for index in range(self.length)]
            return f"{{{', '.join(names if self.length <= 4 else [names[0], '...', names[-1]])}}}"
        if self.needs_predicate:
            return f"{self.name}|{self.predicate}"
        return f"[{self.name}]" if self.role is Role.ADDRESS else self.name


@functools.lru_cache(maxsize=4096)
def operand_rules(row: FormRow, form: Form) -> tuple[OperandRule, ...]:
    written, _, read = row.operands.rpartition("=")
    rules = []
    for side in (written, read):
        for found in _OPERAND.finditer(side):
            if not found["only"] or form.which(*found["only"].replace(".", "").split("|")):
                rules.append(_rule(found, form, is_written=side is written))
    return tuple(rules)


def _rule(found: re.Match[str], form: Form, is_written: bool) -> OperandRule:
    name, kind, count = found["name"] or found["address"], found["type"], None
    if found["address"]:
        role = Role.ADDRESS
    elif kind == "label":
        role = Role.LABEL
    elif found["mark"] == "~" or kind in ("any", "address"):
        role = Role.UNCHECKED
    else:
        role = Role.CONSTANT if found["mark"] and not kind else Role.VALUE
    if kind == "wide":
        kind = f"{form.type[0]}{2 * int(form.type[1:])}"
    elif kind in (None, "T2"):
        kind = form.types[1 if kind else 0] if form.types else "b32"
    if found["count"] == "?":
        kind, count = _share(form, name) if form.opcode != "tex" else (kind, coordinates(form))
    elif found["count"]:
        count = next((int(word[1:]) for word in form.modifiers if re.fullmatch(r"[vx]\d+", word)), None)
    may_be_negated = bool(found["negated"]) and kind == "pred"
    example = found["example"] or {"any": "16", "address": "u64"}.get(kind, "")
    return OperandRule(
        name,
        role,
        _HELD_IN.get(kind, kind),
        is_written,
        count,
        bool(found["wider"]),
        may_be_negated,
        bool(found["optional"]),
        found["predicate"],
        bool(found["predicate"] and _ALWAYS_TWO_RESULTS.match(str(form))),
        example,
    )


def coordinates(form: Form) -> int:
    """How many name a place in a texture, a surface or a tensor. The first two pad three to four."""
    rank = int((form.which("1d", "2d", "3d", "4d", "5d") or "1d")[0])
    return 4 if rank == 3 and form.opcode != "cp" else rank


def _share(form: Form, matrix: str) -> tuple[str, int]:
    """The type and the number of the registers in which a thread holds its part of a matrix."""
    m, n, k = map(int, re.findall(r"\.m(\d+)n(\d+)k(\d+)", str(form))[0])
    types = form.types
    if form.which("load", "store"):
        matrix, element = form.which("a", "b", "c", "d") or matrix, form.type
    else:
        types = (types[0], "f16", "f16", types[1]) if len(types) == 2 else types
        element = types["dabc".index(matrix)]
    threads = 128 if form.opcode == "wgmma" else 8 if (m, n, k) == (8, 8, 4) and element != "f64" else 32
    elements = {"a": m * k, "b": k * n}.get(matrix, m * n) // threads
    if matrix == "a" and form.which("sp", "sp::ordered_metadata"):
        elements //= 2
    if form.opcode == "wmma" and element == "f16" and matrix in "ab":
        elements = 16  # Volta kept each element twice, and the operands have stayed as they were.
    if element in ("f32", "f64", "s32"):
        return element, elements
    return "b32", elements * (_ELEMENT_BITS.get(element) or int(element[1:])) // 32


def usage(row: FormRow, form: Form) -> str:
    """Such as `bar.sync number{, threads};`."""
    operands = "".join(f"{{, {rule}}}" if rule.is_optional else f", {rule}" for rule in operand_rules(row, form))
    return f"{form} {operands.replace(', ', '', 1)}".rstrip() + ";"
