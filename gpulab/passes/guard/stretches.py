"""Addresses that can be computed early.

A branch between two loads keeps ptxas from issuing them together. So the accesses in a stretch of straight code are all
checked at its start, on copies of the arithmetic that leads to them. ptxas merges the copies with the originals.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from gpulab.passes.guard.clone import Clone
from gpulab.ptx.analysis.effects import effects_of, is_mbarrier_wait, written_by
from gpulab.ptx.operands import constant, split_sum
from gpulab.ptx.tree import Expression, Instruction, Name, Operand, names_in

_STEADY = ("%tid", "%ntid", "%ctaid", "%nctaid", "%laneid")
_DEEPEST = 48


def ends_stretch(instruction: Instruction) -> bool:
    effects = effects_of(instruction)
    return effects.ends_block or effects.calls or effects.waits or effects.sleeps or effects.converges


class Definition:
    """An instruction in the stretch, with the definitions that it saw."""

    def __init__(self, instruction: Instruction, inputs: dict[str, Definition] | None) -> None:
        self.instruction = instruction
        self.inputs = inputs or {}
        self.depth: int = _DEEPEST if inputs is None else 1 + max((seen.depth for seen in inputs.values()), default=0)
        self.copy: str | None = None

    @property
    def can_be_copied(self) -> bool:
        return self.depth < _DEEPEST


class Stretch:
    """Starts at the statement with index `start`. There, the registers in `initial` are taken to have those values."""

    def __init__(self, clone: Clone, start: int, initial: Mapping[str, str] | None = None) -> None:
        self.clone, self.start, self.initial = clone, start, initial or {}
        self.sums: dict[str, tuple[Operand, ...]] = {}
        """For each copied addition, its terms."""
        self.latest: dict[str, Definition] = {}

    def follow(self, instruction: Instruction) -> None:
        if written := written_by(instruction):
            read = names_in(instruction.operands[1:])
            inputs = {name: self.latest[name] for name in read if name in self.latest}
            definition = Definition(instruction, inputs if self._is_pure(instruction, read) else None)
            self.latest.update(dict.fromkeys(written, definition))

    def _is_pure(self, instruction: Instruction, read: list[str]) -> bool:
        clone, (target, *sources) = self.clone, instruction.operands
        if instruction.guard or not isinstance(target, Name) or "." in target.text:
            return False
        if not {"v2", "v4"}.isdisjoint(instruction.modifiers):  # A copy would need a vector register.
            return False
        if instruction.opcode == "ld":
            parameters = {parameter.name for parameter in clone.function.parameters}
            return "param" in instruction.modifiers and clone.is_entry and set(read) <= parameters
        simple = all(isinstance(o, Name) or split_sum(o) for o in sources)
        steady = all(name[0] != "%" or name in _STEADY or clone.declared.find(name) for name in read)
        return effects_of(instruction).pure and simple and steady

    def knows(self, names: list[str]) -> bool:
        """Whether these registers' present values can be had at the start."""
        return all(name not in self.latest or self.latest[name].can_be_copied for name in names)

    def value(self, name: str) -> str:
        return self._copy(self.latest[name]) if name in self.latest else self.initial.get(name, name)

    def address(self, name: str) -> tuple[str, int]:
        """The same, with added constants kept apart."""
        definition, offset = self.latest.get(name), 0
        while definition and definition.instruction.opcode == "add":
            _, first, second = definition.instruction.operands
            if (added := constant(second)) is None or not isinstance(first, Name) or "." in first.text:
                break
            name, offset, definition = first.text, offset + added, definition.inputs.get(first.text)
        return self._copy(definition) if definition else self.initial.get(name, name), offset

    def _copy(self, definition: Definition) -> str:
        if definition.copy is None:
            target, *sources = definition.instruction.operands
            copies = {**self.initial, **{name: self._copy(seen) for name, seen in definition.inputs.items()}}
            operands = tuple(_substitute(source, copies) for source in sources)
            bits = self.clone.bits(names_in([target])[0])
            definition.copy = self.clone.register(f"b{bits}" if bits else "pred")
            with self.clone.ahead_of(self.start):
                self.clone.add(replace(definition.instruction, operands=(Name(definition.copy), *operands)))
            if definition.instruction.opcode == "add":
                self.sums[definition.copy] = operands
        return definition.copy


def stretch_from_wait(clone: Clone, index: int) -> Stretch | None:
    """One that starts ahead of a wait on an mbarrier, if every thread that starts the wait comes on to this statement.

    A pipeline stalls while a thread goes from its wait to its next copy or product. Before the wait, there is time.
    """
    if (start := _start_of_wait(clone, index)) is None:
        return None
    stretch = Stretch(clone, start)
    for at, statement in enumerate(clone.statements[start:index], start):
        if at in clone.flow.jumps:  # What came before may have been skipped, or repeated.
            stretch.latest = {name: Definition(seen.instruction, None) for name, seen in stretch.latest.items()}
        elif isinstance(statement, Instruction):
            stretch.follow(statement)
    return stretch


def _start_of_wait(clone: Clone, end: int) -> int | None:
    has_waited, earliest = False, end
    for index in reversed(range(end)):
        if isinstance(statement := clone.statements[index], Instruction):
            effects = effects_of(statement)
            if effects.leaves or effects.calls or effects.barrier or statement.opcode == "wgmma":
                return None
            has_waited |= is_mbarrier_wait(statement)
        others = clone.flow.jumps.get(index, ())
        if max(others, default=0) >= end:
            return None
        earliest = min(earliest, index, *others)
        if has_waited and earliest == index:
            return index
    return None


def _substitute(operand: Operand, copies: dict[str, str]) -> Operand:
    if isinstance(operand, Expression):
        return Expression(tuple(part if isinstance(part, str) else _substitute(part, copies) for part in operand.parts))
    return Name(copies.get(operand.text, operand.text)) if isinstance(operand, Name) else operand
