"""Reads `instruction_set.txt`, the one table of forms, which the simulator, the editor and the errors all ask."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

from gpulab.ptx.forms import Form, FormFit, Slot, fit, sequences

_WGMMA_SHAPES = {f"n_by_k{k}": f"({'|'.join(f'.m64n{n}k{k}' for n in range(8, 257, 8))})" for k in (8, 16, 32)}
_MODIFIER_NEEDS = {
    **dict.fromkeys(("weak", "relaxed", "acquire", "release", "acq_rel", "mmio", "b128"), 70),
    **{f"L1::{name}": 70 for name in ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")},
    **dict.fromkeys(("L2::64B", "L2::128B"), 75),
    **dict.fromkeys(("L2::256B", "L2::cache_hint"), 80),
    **dict.fromkeys(("cluster", "shared::cluster"), 90),
}
"""The first architecture with each of these, whatever the instruction."""


class Architecture(NamedTuple):
    number: int = 0
    is_specific: bool = False
    """Later chips lack it, and the target is written `sm_90a`."""

    def __str__(self) -> str:
        return f"sm_{self.number}{'a' if self.is_specific else ''}"


@dataclass(frozen=True, eq=False)
class FormRow:
    opcode: str
    pattern: str
    operands: str
    """As the table has them. `operand_rules.py` reads that."""
    needs: tuple[str, ...]
    family: int

    @functools.cached_property
    def sequences(self) -> tuple[tuple[Slot, ...], ...]:
        return tuple(sequences(self.pattern))

    @property
    def is_removed(self) -> bool:
        """No GPU since Volta has it."""
        return "removed" in self.needs

    def architecture(self, form: Form) -> Architecture:
        found = [Architecture(_MODIFIER_NEEDS.get(word, 0)) for word in form.modifiers]
        for need in self.needs:
            modifier, _, number = need.rpartition(":")
            if need.startswith("sm_"):
                found.append(Architecture(int(need[3:].removesuffix("a")), need.endswith("a")))
            elif modifier in form:
                found.append(Architecture(int(number)))
        return max(found, default=Architecture())


def _lines() -> Iterator[list[str]]:
    """The columns of each line, with definitions put in."""
    defined = dict(_WGMMA_SHAPES)
    for line in resources.files("gpulab.ptx").joinpath("instruction_set.txt").read_text("utf-8").splitlines():
        if definition := re.fullmatch(r"\$(\w+) = (.*)", line):
            defined[definition[1]] = re.sub(r"\$(\w+)", lambda name: defined[name[1]], definition[2])
        elif line and not line.startswith("#"):
            yield re.sub(r"\$(\w+)", lambda name: defined[name[1]], line).split("  ")


@functools.cache
def rows() -> Mapping[str, list[FormRow]]:
    """By opcode, the most usual first."""
    found: dict[str, list[FormRow]] = {}
    operands, family = "", 0
    for pattern, *rest in _lines():
        columns = [column.strip() for column in rest if column]
        has_needs = columns and re.match(r"sm_|removed|\w+:\d", columns[-1])
        needs = tuple(columns.pop().split()) if has_needs else ()
        if columns:
            operands, family = columns[0], family + 1
        opcodes, middle, endings = re.findall(r"^(\w+|\(.*?\))([^<]*)<?([^>]*)", pattern)[0]
        for opcode, ending in itertools.product(re.findall(r"\w+", opcodes), endings.split(" ")):
            found.setdefault(opcode, []).append(FormRow(opcode, opcode + middle + ending, operands, needs, family))
    return found


def fits(form: Form) -> Iterator[tuple[FormRow, FormFit]]:
    """How the form's modifiers fill each of the ways to spell its opcode."""
    for row in rows().get(form.opcode, ()):
        for slots in row.sequences:
            yield row, fit(form.modifiers, slots)


@functools.lru_cache(maxsize=4096)
def find(form: Form) -> FormRow | None:
    return next((row for row, found in fits(form) if found.is_exact), None)


def family_of(form: Form) -> list[FormRow]:
    """The rows of this opcode that go together with the form's."""
    row = find(form)
    assert row, f"{form} is not in instruction_set.txt"
    return [other for other in rows()[form.opcode] if other.family == row.family]


def modifiers_of(opcode: str) -> set[str]:
    return {word for row in rows().get(opcode, ()) for slots in row.sequences for slot in slots for word in slot.words}
