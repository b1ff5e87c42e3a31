"""Find each access, decide what it is tested against, and gather those that one test can cover."""

from __future__ import annotations

from dataclasses import replace

from gpulab.passes.guard.clone import Clone
from gpulab.passes.guard.conditions import Probe, Target, check_alone, check_together
from gpulab.passes.guard.stretches import Stretch
from gpulab.ptx.guarded import ANYWHERE, Origin, Passed, Storage, Touch
from gpulab.ptx.origins import Origins, Traced
from gpulab.ptx.reading import Access, accesses_of, spelling, split_sum
from gpulab.ptx.tree import Expression, Instruction, Label, Name, names_in

_LONGEST = 48
"""Accesses in a stretch. Their addresses are all held in registers at once."""
_ENDS_STRETCH = frozenset(
    {"bra", "brx", "call", "ret", "exit", "trap", "bar", "barrier", "nanosleep", "mbarrier", "elect", "activemask"}
)
_TOGETHER = frozenset({"ldmatrix", "stmatrix", "wmma"})
_UNKNOWN = {
    "global": "The pointer {at} comes from memory or malloc, so only null and misalignment are caught there.",
    "shared": "The shared address {at} has no known origin, so running from one array into another goes unnoticed.",
    "const": "The constant address {at} has no known origin, so running from one array into another goes unnoticed.",
    "unbounded": "The address {at} has no known bounds, so only misalignment is caught there.",
    "several": "The pointer {at} can belong to several arrays, so landing in another of those goes unnoticed.",
}


def check_accesses(clone: Clone, origins: Origins, pointers: frozenset[int]) -> None:
    _Checker(clone, origins, pointers).run()


class _Checker:
    def __init__(self, clone: Clone, origins: Origins, pointers: frozenset[int]) -> None:
        self.clone, self.origins, self.pointers = clone, origins, pointers
        self.survey = clone.kernel.survey
        self.stretch: Stretch | None = None
        self.probes: list[Probe] = []

    def run(self) -> None:
        for index, statement in enumerate(self.clone.statements):
            if isinstance(statement, Instruction):
                self.instruction(index, statement)
            elif isinstance(statement, Label):
                self.close()
        self.close()

    def close(self) -> None:
        if self.stretch and self.probes:
            with self.clone.ahead_of(self.stretch.start):
                check_together(self.clone, self.probes, self.stretch.sums)
        self.stretch, self.probes = None, []

    def instruction(self, index: int, instruction: Instruction) -> None:
        accesses, skipping = accesses_of(instruction, self.clone.declared), not self.survey.may_exit
        signals = instruction.opcode == "mbarrier" or any("mbarrier" in word for word in instruction.modifiers)
        if (
            accesses is None
            or not all(self.is_plain(instruction, a) for a in accesses)
            or (accesses and skipping and signals)
        ):
            self.clone.kernel.gap(f"{instruction.opcode} {{at}} is not checked.", instruction.line)
            accesses = []
        ends = instruction.opcode in _ENDS_STRETCH or "sync" in instruction.modifiers
        for access in accesses:
            if not self.is_safe(instruction, access):
                needed = names_in([instruction.operands[access.operand], access.extent, access.unless])
                if not (self.stretch and self.stretch.knows([*needed, instruction.guard or ""])):
                    self.close()
                self.stretch = self.stretch or Stretch(self.clone, index)
                with self.clone.ahead_of(self.stretch.start):
                    self.probes.append(self.probe(self.stretch, index, instruction, access))
        if skipping:
            self.skip(index, instruction)
        if ends or skipping or len(self.probes) >= _LONGEST:
            self.close()
        elif self.stretch:
            self.stretch.follow(instruction)

    def skip(self, index: int, instruction: Instruction) -> None:
        clone = self.clone
        if self.probes:
            with clone.ahead_of(index):
                bad = check_alone(clone, self.probes)
                if instruction.opcode in _TOGETHER:
                    clone.emit("vote.sync.any.pred", bad, bad, -1, when=instruction.guard, negated=instruction.negated)
                if instruction.guard:
                    bad = clone.make("or.pred", bad, self.polarity(instruction.guard, not instruction.negated))
            clone.instead[index] = [replace(instruction, guard=bad, negated=True)]
            self.probes = []

    def polarity(self, predicate: str, negated: bool) -> str:
        return self.clone.make("not.pred", predicate) if negated else predicate

    def is_plain(self, instruction: Instruction, access: Access) -> bool:
        base, _ = split_sum(instruction.operands[access.operand]) or ("", 0)
        return base is None or base in self.survey.variables or self.clone.bits(base) in (32, 64)

    def variable(self, name: str | None) -> Storage | None:
        found = self.clone.declared.find(name or "")
        storage = None if found and found.space == "reg" else self.survey.variables.get(name or "")
        return storage and storage._replace(size=8, alignment=8) if storage and storage.borrowed else storage

    def is_safe(self, instruction: Instruction, access: Access) -> bool:
        base, offset = split_sum(instruction.operands[access.operand]) or (None, 0)
        storage = self.variable(base)
        if access.extent is not None:
            return False
        if not storage or not storage.alignment:
            return not access.width
        aligned = not (storage.alignment % access.alignment or offset % access.alignment)
        return aligned and 0 <= offset <= (storage.size or 0) - access.width

    def probe(self, stretch: Stretch, index: int, instruction: Instruction, access: Access) -> Probe:
        clone, space = self.clone, access.space
        base, offset = split_sum(instruction.operands[access.operand]) or (None, 0)
        if base is None or (storage := self.variable(base)):
            space = storage.space if base and storage else space
            register = clone.fixed("mov.u64", base or 0)
        else:
            register, added = stretch.address(base)
            offset += added
        conditions = [(stretch.value(instruction.guard), instruction.negated)] if instruction.guard else []
        if access.unless:
            conditions.append((stretch.value(names_in([access.unless])[0]), not isinstance(access.unless, Expression)))
        if access.lanes < 32:
            conditions.append((clone.fixed("setp.lt.u32", clone.fixed("mov.u32", "%laneid"), access.lanes), False))
        width = None
        if isinstance(access.extent, Name):
            bits = clone.make("mul.wide.u32", clone.resize(stretch.value(access.extent.text), 32), access.bits)
            width = clone.make("add.u64", clone.make("shr.u64", bits, 3), access.width)
            conditions.append((clone.make("setp.ne.u64", width, 0), False))
        origins = self.choose(self.origins.at(clone.function.name, index, access.operand), space, instruction.line)
        if origins and access.writes:  # A generic address can lead where this instruction may not go.
            closed = ("const", "local") if instruction.opcode in ("atom", "red") else ("const",)
            origins = tuple(o for o in origins if isinstance(o, Passed) or o.space not in closed)
        target = Target(register, space, origins, access.alignment, offset % access.alignment, tuple(conditions), width)
        touch = Touch(offset, 0 if width else access.width, access.element, access.writes)
        return Probe(target, touch, instruction.line, spelling(instruction))

    def choose(self, traced: Traced, space: str, line: int) -> tuple[Origin, ...] | None:
        """What an address is tested against."""
        gap, is_wide = self.clone.kernel.gap, space in ("global", "generic")
        fitting = tuple(
            o for o in traced.origins if space in ("generic", "global" if isinstance(o, Passed) else o.space)
        )
        sized = all(isinstance(origin, Passed) or origin.alignment for origin in fitting)
        if sized and not (traced.wide if is_wide else traced.narrow) and (fitting or traced.solid):
            arrays = {o if isinstance(o, Passed) or o.size is not None else None for o in fitting}
            if sum(not isinstance(o, Passed) or o.position in self.pointers for o in arrays) > 1:
                gap(_UNKNOWN["several"], line)
            return fitting
        if is_wide:
            gap(_UNKNOWN["global"], line)
            return (ANYWHERE,)
        every = tuple(storage for storage in self.survey.variables.values() if storage.space == space)
        foreign = space == "shared" and (
            self.survey.shares_memory or any("%reserved_smem" in n for n in self.survey.used)
        )
        if space == "local" or foreign or not all(storage.alignment for storage in every):
            gap(_UNKNOWN["unbounded"], line)
            return None
        if len(every) > 1:
            gap(_UNKNOWN[space], line)
        return every
