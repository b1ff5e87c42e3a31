"""Put a test before each access, gathering those that one branch can cover."""

import functools
from dataclasses import replace

from gpulab.passes.guard.clone import Clone
from gpulab.passes.guard.conditions import BoundsCheck, any_bad, check_alone, check_together, report_each
from gpulab.passes.guard.probes import Prober
from gpulab.passes.guard.stretches import Stretch, ends_stretch, stretch_from_wait
from gpulab.passes.guard.wind_down import can_outlast_lease, check_stopped, lease_of, places_past_lease
from gpulab.ptx.analysis.effects import effects_of, has_result, read_by, signals
from gpulab.ptx.checked_abi import ANYWHERE
from gpulab.ptx.tree import Brackets, Instruction, Label, Name, names_in

_LONGEST = 48
"""Accesses in a stretch. Their addresses are all held in registers at once."""


def check_accesses(clone: Clone, prober: Prober) -> None:
    if clone.kernel.survey.may_exit:
        _Gatherer(clone, prober).run()
    elif clone.kernel.survey.winds_down:
        _Skipper(clone, prober).run()
    else:
        for index, statement in clone.flow.body.instructions():
            _skip_if_bad(clone, prober, index, statement)


def _skip_if_bad(clone: Clone, prober: Prober, index: int, instruction: Instruction) -> None:
    if not (accesses := prober.accesses(instruction)):
        return
    with clone.ahead_of(index):
        bad = check_alone(clone, [prober.probe(Stretch(clone, index), index, instruction, a) for a in accesses])
    _skip(clone, index, instruction, bad)


def _skip(clone: Clone, index: int, instruction: Instruction, bad: str) -> None:
    with clone.ahead_of(index):
        if "aligned" in instruction.modifiers:  # The whole warp runs it, or none.
            clone.emit("vote.sync.any.pred", bad, bad, -1, when=instruction.guard, negated=instruction.negated)
        elif has_result(instruction):
            _give_zeros(clone, instruction, bad)
        clone.instead[index] = [replace(instruction, guard=clone.or_skipped(bad, instruction), negated=True)]


def _give_zeros(clone: Clone, load: Instruction, when: str) -> None:
    """With the old value in its register, a walk along a list or a string would go on for ever."""
    targets = load.operands[0].items if isinstance(load.operands[0], Brackets) else load.operands[:1]
    for target in targets:
        found = clone.declared.find(target.text) if isinstance(target, Name) else None
        if found and found.shape == () and found.size in (2, 4, 8):
            clone.emit(f"mov.b{8 * found.size}", target, 0, when=when)


class _Gatherer:
    def __init__(self, clone: Clone, prober: Prober) -> None:
        self.clone, self.prober = clone, prober
        self.stretch: Stretch | None = None
        self.probes: list[BoundsCheck] = []
        self.members: dict[int, Instruction] = {}

    def run(self) -> None:
        for index, statement in enumerate(self.clone.statements):
            if isinstance(statement, Instruction):
                self.instruction(index, statement)
            elif isinstance(statement, Label):
                self.label()
        self.close()

    def label(self) -> None:
        self.close()

    def close(self) -> None:
        if self.stretch and self.probes:
            with self.clone.ahead_of(self.stretch.start):
                self.check(self.stretch)
        self.stretch, self.probes, self.members = None, [], {}

    def begin(self, index: int, instruction: Instruction) -> Stretch:
        return Stretch(self.clone, index)

    def check(self, stretch: Stretch) -> None:
        check_together(self.clone, self.probes, stretch.sums)

    def instruction(self, index: int, instruction: Instruction) -> None:
        for access in self.prober.accesses(instruction):
            needed = names_in([instruction.operands[access.operand], access.extent, access.unless])
            if not (self.stretch and self.stretch.knows([*needed, instruction.guard or "", access.via or ""])):
                self.close()
            self.stretch = self.stretch or self.begin(index, instruction)
            with self.clone.ahead_of(self.stretch.start):
                self.probes.append(self.prober.probe(self.stretch, index, instruction, access))
            self.members[index] = instruction
        if ends_stretch(instruction) or len(self.probes) >= _LONGEST:
            self.close()
        elif self.stretch:
            self.stretch.follow(instruction)


class _Skipper(_Gatherer):
    """For a kernel that winds down. A thread skips all the accesses of a stretch in which one is bad."""

    is_stopped: str | None = None
    """Known while the code runs straight on from `check_stopped`, and waits for nothing."""

    @functools.cached_property
    def past_lease(self) -> set[int]:
        return places_past_lease(self.clone)

    def label(self) -> None:
        super().label()
        self.is_stopped = None

    def begin(self, index: int, instruction: Instruction) -> Stretch:
        early = stretch_from_wait(self.clone, index) if signals(instruction) else None
        return early if early and early.knows(read_by(instruction)) else super().begin(index, instruction)

    def instruction(self, index: int, instruction: Instruction) -> None:
        accesses = self.prober.accesses(instruction)
        is_split = len(accesses) > 1 and self.stretch and not self.stretch.knows(names_in(instruction.operands))
        # An mbarrier is initialised even after Stop, and a warp skips an aligned instruction as a whole.
        if effects_of(instruction).waits or is_split:
            self.close()
        if signals(instruction) and not accesses:
            self.close()
            _skip(self.clone, index, instruction, self._stopped(index))
        super().instruction(index, instruction)
        if can_outlast_lease(instruction) or (ends_stretch(instruction) and not signals(instruction)):
            self.close()
            self.is_stopped = None

    def _stopped(self, index: int) -> str:
        """Whether the thread must send nothing."""
        with self.clone.ahead_of(index):
            if index in self.past_lease and not self.is_stopped:
                self.is_stopped = check_stopped(self.clone)
            lease = lease_of(self.clone)
            return self.clone.make("or.pred", self.is_stopped or lease.is_stopped, lease.has_faulted)

    def check(self, stretch: Stretch) -> None:
        clone = self.clone
        bad = any_bad(clone, self.probes, stretch.sums) or clone.make("mov.pred", 0)
        with clone.aside(when=bad):
            report_each(clone, self.probes)
        # After Stop, another block may have gone, and a pointer that was waited for may never have been written.
        is_unsafe = any(probe.target.in_cluster or probe.target.origins == (ANYWHERE,) for probe in self.probes)
        if any(signals(each) or (is_unsafe and each.opcode != "mbarrier") for each in self.members.values()):
            with clone.ahead_of(first := min(self.members)):
                bad = clone.make("or.pred", bad, self._stopped(first))
        for index, instruction in self.members.items():
            _skip(clone, index, instruction, bad)
