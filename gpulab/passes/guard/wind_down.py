"""End a launch whose threads cannot simply exit, since others wait for them or use their block's shared memory.

Once the launch is stopped, a thread sends no more signals or copies, its waits on an mbarrier succeed, and so it runs
to its own end. That is only safe when no other thread still sends any: an mbarrier's counts would overflow, or a copy
would reach a block that has gone. Reading the flag before each signal would be too slow, so a reading holds for a
lease of some cycles. A thread that finds the flag set first sleeps until every lease has run out, and every copy has
landed.

A loop may never end on the values that it then gets. So after a second, threads exit at their next backward branch.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from gpulab.passes.guard.call_helper import call_helper
from gpulab.passes.guard.clone import MARK, Clone, Lease
from gpulab.ptx.analysis.cfg import reached_from
from gpulab.ptx.analysis.effects import effects_of, is_mbarrier_wait
from gpulab.ptx.analysis.wgmma import is_product
from gpulab.ptx.checked_abi import STOPPED_AT
from gpulab.ptx.operands import at, instruction_from
from gpulab.ptx.parser import parse
from gpulab.ptx.tree import Directive, Function, Instruction, Name

_READ_FLAG = f"read_flag{MARK}"
_LEASE = 1 << 19
"""Cycles: 0.3 ms at an H100's full clock, and 1.5 ms at its lowest."""
_QUIET, _PATIENCE, _TICK = 5_000_000, 1 << 30, 1 << 20
"""Nanoseconds."""
_LONGEST_TRY = 1_000_000
"""The nanoseconds for which a `try_wait` may ask to be suspended."""
_RUNNING, _STOPPED, _LEAVING, _GONE = range(4)
_EXIT, _AWAIT_PRODUCTS = instruction_from("exit"), instruction_from("wgmma.wait_group.sync.aligned", 0)
"""If a thread could exit with products under way, ptxas would run all the kernel's products one at a time."""
# The warps of a warpgroup, or of a counted barrier, must exit on the same trip of their loop. For the last ticks, each
# trip therefore waits for the next tick, which brings those that wait for each other to the same branch.
_TEXT = f"""
.func (.reg .b32 %state) {_READ_FLAG}(.reg .b64 %page, .reg .b32 %in_loop) {{
    .reg .b32 %allowance;
    .reg .b64 %now, %since, %until;
    .reg .pred %p, %may_leave;
    mov.u32 %state, {_RUNNING};
    ld.volatile.global.u32 %allowance, [%page]; setp.ne.u32 %p, %allowance, 0;
    @%p ret;
    mov.u64 %now, %globaltimer;
    ld.volatile.global.u64 %since, [%page+{STOPPED_AT}]; setp.eq.u64 %p, %since, 0;
    @%p atom.global.cas.b64 %since, [%page+{STOPPED_AT}], 0, %now;
    ld.volatile.global.u64 %since, [%page+{STOPPED_AT}]; sub.s64 %now, %now, %since;
    setp.gt.s64 %p, %now, {_PATIENCE}; selp.b32 %state, {_LEAVING}, {_STOPPED}, %p;
    setp.ne.and.u32 %may_leave, %in_loop, 0, %p;
    setp.ge.and.s64 %p, %now, {_PATIENCE + 16 * _TICK}, %may_leave;
    @%p mov.u32 %state, {_GONE};
    @%p ret;
    or.b64 %until, %now, {_TICK - 1}; selp.b64 %until, %until, {_QUIET}, %may_leave;
sleep:
    setp.gt.s64 %p, %now, %until;
    @%p ret;
    nanosleep.u32 10000;
    ld.volatile.global.u64 %since, [%page+{STOPPED_AT}]; mov.u64 %now, %globaltimer; sub.s64 %now, %now, %since;
    bra sleep;
}}
"""


@functools.cache
def flag_reader() -> Function:
    return parse(_TEXT).functions[0]


def lease_of(clone: Clone) -> Lease:
    """A function starts with one that has ended."""
    if not clone.lease:
        with clone.into(clone.prologue):
            end = clone.make("sub.u32", clone.make("mov.u32", "%clock"), 1)
            clone.lease = Lease(end, clone.make("mov.pred", 0), clone.make("mov.pred", 0))
    return clone.lease


def _has_ended(clone: Clone) -> str:
    left = clone.make("sub.u32", lease_of(clone).end, clone.make("mov.u32", "%clock"))
    return clone.make("setp.gt.u32", left, _LEASE)


def _read_flag(clone: Clone, leaving: Sequence[Instruction] = ()) -> None:
    """`leaving` is how the thread exits, where it may."""
    (end, is_stopped, _), state = lease_of(clone), clone.register("b32")
    now = clone.make("mov.u32", "%clock")
    call_helper(clone, flag_reader(), [clone.page(), clone.make("mov.u32", int(bool(leaving)))], [state])
    clone.emit("setp.ne.u32", is_stopped, state, _RUNNING)
    length = clone.make("selp.b32", -1, _LEASE, clone.make("setp.ge.u32", state, _LEAVING))
    clone.emit("add.u32", end, now, length)
    if leaving:
        clone.emit("bra", stays := clone.label(), when=clone.make("setp.ne.u32", state, _GONE))
        for instruction in leaving:
            clone.add(instruction)
        clone.place(stays)


def _renew_lease(clone: Clone, leaving: Sequence[Instruction] = ()) -> None:
    """A warp stays together, as `.aligned` demands."""
    has_ended, lanes = _has_ended(clone), clone.make("activemask.b32")
    clone.emit("vote.sync.any.pred", has_ended, has_ended, lanes)
    with clone.aside(when=has_ended):
        _read_flag(clone, leaving)
        clone.emit("bar.warp.sync", lanes)


def check_stopped(clone: Clone) -> str:
    """A predicate for a signal, which a thread may skip at once. So it neither sleeps nor renews its lease.

    Often one lane signals for its warp. With a loop on that lane's path, ptxas would keep the descriptors of `wgmma`
    in each thread's own registers, and move them between the products.
    """
    allowance = clone.make("mov.u32", 1)
    clone.emit("ld.volatile.global.u32", allowance, at(clone.page()), when=_has_ended(clone))
    return clone.make("setp.eq.or.u32", allowance, 0, lease_of(clone).is_stopped)


def can_outlast_lease(instruction: Instruction) -> bool:
    """A wait on an mbarrier cannot: it succeeds only soon after a signal, from a thread whose own lease held."""
    effects, awaits_copies = effects_of(instruction), not {"wait_group", "wait_all"}.isdisjoint(instruction.modifiers)
    return instruction.opcode != "mbarrier" and (effects.waits or effects.sleeps or effects.calls or awaits_copies)


def _onward(clone: Clone) -> tuple[dict[int, list[int]], list[int]]:
    """The statements that can follow each, up to a label at which the lease is renewed; and those labels.

    Every loop has one, unless each of its trips enters another loop.
    """
    onward = {index: [index + 1] for index in range(len(clone.statements))}
    onward |= {block.end - 1: [each.start for each in block.successors] for block in clone.flow.blocks if block.last}
    renewals = []
    for label in sorted(clone.flow.labelled, reverse=True):
        if max(clone.flow.jumps.get(label, [0])) > label and label in reached_from([label + 1], onward):
            renewals.append(label)
            del onward[label]
    return onward, renewals


def places_past_lease(clone: Clone) -> set[int]:
    """The statements that a thread can reach with no lease, or long after it last renewed it."""
    onward, late = _onward(clone)[0], [0]
    for index, instruction in clone.flow.body.instructions():
        if is_mbarrier_wait(instruction):  # One that is among them renews it.
            del onward[index]
        elif can_outlast_lease(instruction):
            late.append(index + 1)
    return reached_from(late, onward)


def stop_launch(clone: Clone, exits: bool) -> None:
    """After a fault. Whoever waits for what this thread skips then finds the flag."""
    clone.emit("st.volatile.global.u32", at(clone.page()), 0)
    clone.emit("sub.u32", lease_of(clone).end, clone.make("mov.u32", "%clock"), 1)
    clone.emit("mov.pred", lease_of(clone).has_faulted, 1)
    if exits:
        _read_flag(clone)


def wind_down(clone: Clone) -> None:
    """Make the waits and the loops end. The signals and the copies are skipped where their addresses are tested."""
    past_lease = places_past_lease(clone)
    for index, instruction in clone.flow.body.instructions():
        if is_mbarrier_wait(instruction):
            if index in past_lease:  # As where the loop around it is the caller's.
                with clone.ahead_of(index):
                    _renew_lease(clone)
            _end_wait(clone, index, instruction)
    after_products = _ends_after_products(clone)
    for index, instruction in clone.flow.body.instructions():
        if index in clone.flow.back_edges and not _repeats_wait(clone, index):
            _leave_loop(clone, index, instruction, [_AWAIT_PRODUCTS, _EXIT] if index in after_products else [_EXIT])
    for label in _onward(clone)[1]:
        _renew_after(clone, label)


def _ends_after_products(clone: Clone) -> set[int]:
    """The last statements of the blocks in which a `wgmma` may be under way."""
    products = {index for index, instruction in clone.flow.body.instructions() if is_product(instruction)}
    starts = [block for block in clone.flow.blocks if not products.isdisjoint(range(block.start, block.end))]
    return {block.end - 1 for block in reached_from(starts, clone.flow.edges()) if block.last}


def _renew_after(clone: Clone, label: int) -> None:
    top = label
    while isinstance(clone.statements[top + 1], Directive):  # A loop's pragma must stay beside its label.
        top += 1
    with clone.into(clone.instead.setdefault(top, [clone.statements[top]])):
        _renew_lease(clone)


def _leave_loop(clone: Clone, index: int, branch: Instruction, leaving: Sequence[Instruction]) -> None:
    """An exit at a loop's top would also take a warp that alone waits on an mbarrier, and strand the others."""
    with clone.ahead_of(index):
        if branch.opcode == "bra":  # A running launch takes this copy, and need not jump over what follows.
            is_held = clone.or_skipped(lease_of(clone).is_stopped, branch)
            clone.add(replace(branch, modifiers=(), guard=is_held, negated=True))
        with clone.aside(when=clone.or_skipped(clone.make("mov.pred", 0), branch), negated=True):
            _renew_lease(clone, leaving)


def _repeats_wait(clone: Clone, index: int) -> bool:
    """Whether this branch is taken only when the wait just before it has failed."""
    wait, branch = clone.statements[index - 1 : index + 1]
    if not (isinstance(wait, Instruction) and isinstance(branch, Instruction) and is_mbarrier_wait(wait)):
        return False
    return branch.negated and not wait.guard and wait.operands[0] == Name(branch.guard or "")


def _end_wait(clone: Clone, index: int, wait: Instruction) -> None:
    (checked,) = clone.instead.get(index, [wait])
    assert isinstance(checked, Instruction)
    result, barrier, phase, *patience = wait.operands
    is_stopped, clone.instead[index] = lease_of(clone).is_stopped, []
    with clone.into(clone.instead[index]):
        is_over = clone.make("mov.pred", clone.or_skipped(is_stopped, wait))
        limits = [Name(clone.make("min.u32", given, _LONGEST_TRY)) for given in patience]
        operands = Name(is_over), barrier, phase, *limits
        clone.add(replace(checked, operands=operands, guard=clone.or_skipped(is_stopped, checked), negated=True))
        clone.emit("mov.pred", result, is_over, when=wait.guard, negated=wait.negated)
