"""Guard the instructions that the hardware refuses for their operands' values, and list those that have no guard."""

import functools
from collections.abc import Callable, Mapping, Sequence

from gpulab import fault_messages
from gpulab.passes.guard.check_mapped import check_pointer
from gpulab.passes.guard.clone import Clone
from gpulab.passes.guard.report_faults import report_aside
from gpulab.ptx.analysis.copies import TENSOR_MAP_ALIGNMENT, BulkCopy, fetched_address
from gpulab.ptx.analysis.descriptors import MapFinder, definitions_in
from gpulab.ptx.analysis.effects import barrier_operands, is_block_barrier, member_mask
from gpulab.ptx.analysis.printf import PrintCalls, is_printf
from gpulab.ptx.analysis.values import Storage
from gpulab.ptx.checked_abi import Extent, FaultSite
from gpulab.ptx.operands import CallOperands, Value, at, constant, spelling, split_sum
from gpulab.ptx.tree import Instruction, Name, Operand, Variable

_FULL = 0xFFFFFFFF
_UNCHECKED = {
    "alloca": "alloca {at} is not checked: it can overflow the stack.",
    "stackrestore": "stackrestore {at} is not checked.",
    "mbarrier": "The mbarrier {at} is checked for its address, but not for its counts or for having been initialised.",
    "setmaxnreg": "setmaxnreg {at} is not checked.",
    "tcgen05": "tcgen05 {at} is not checked.",
    "free": "The pointer given to free {at} is not checked.",
    "format": "The format of printf {at} is not a constant, so its arguments are not checked.",
    "stride": "The alignment of the wmma stride {at} is not checked.",
    "call": "The call into the driver {at} is not checked.",
}
_HARMLESS_CALLS = ("malloc", "__assertfail")


def check_operands(clone: Clone, variables: Mapping[str, Variable], compiled: bool) -> None:
    prints = functools.cache(functools.partial(PrintCalls, clone.flow, variables, compiled))
    definitions = functools.cache(functools.partial(definitions_in, clone.function))
    maps = functools.cache(functools.partial(MapFinder, clone.function))
    for index, instruction in clone.flow.body.instructions():
        if (fetched := fetched_address(instruction)) and not _is_aligned_parameter(clone, instruction, maps):
            _check_alignment(clone, index, instruction, *fetched)
        if (mask := member_mask(instruction)) and not _is_full(clone, mask, definitions):
            _check_mask(clone, index, instruction, mask)
        elif is_block_barrier(instruction):
            _check_barrier(clone, index, instruction)
        elif (copy := BulkCopy.read(instruction)) and copy.receivers:
            _check_receivers(clone, index, instruction, copy.receivers)
        elif is_printf(instruction):
            _check_printf(clone, index, instruction, prints)
        elif reason := _UNCHECKED.get(_subject(clone, instruction)):
            clone.kernel.gap(reason, instruction.line)


def _is_full(clone: Clone, mask: Operand, definitions: Callable[[], Mapping[str, Sequence[Instruction]]]) -> bool:
    """A compiler puts even a constant mask in a register."""
    if isinstance(mask, Name) and len(found := definitions().get(mask.text, ())) == 1:
        is_given = any(each.name == mask.text for each in clone.function.parameters)
        if found[0].opcode == "mov" and found[0].operands[0] == mask and not (found[0].guard or is_given):
            mask = found[0].operands[1]
    return (constant(mask) or 0) & _FULL == _FULL


def _is_aligned_parameter(clone: Clone, instruction: Instruction, maps: Callable[[], MapFinder]) -> bool:
    if not ((copy := BulkCopy.read(instruction)) and (origin := maps().origin(copy))):
        return False
    position, offset = origin
    return not (Storage.of(clone.function.parameters[position]).alignment | offset) % TENSOR_MAP_ALIGNMENT


def _subject(clone: Clone, instruction: Instruction) -> str:
    if instruction.opcode == "call":
        target = CallOperands.read(instruction).target
        return (
            "" if target in (*clone.kernel.survey.callees, *_HARMLESS_CALLS) else "free" if target == "free" else "call"
        )
    if instruction.opcode == "wmma" and "mma" not in instruction.modifiers and len(instruction.operands) > 2:
        return "stride" if constant(instruction.operands[2]) is None else ""
    return instruction.opcode


def _when_run(clone: Clone, instruction: Instruction, bad: str) -> str:
    if not instruction.guard:
        return bad
    return clone.make(
        "and.pred", bad, clone.make("not.pred", instruction.guard) if instruction.negated else instruction.guard
    )


def _refuse(clone: Clone, index: int, bad: str, site: FaultSite, value: Value = 0) -> None:
    """A thread that may not exit skips the statement, and goes on."""
    resume = None if clone.kernel.survey.may_exit else clone.label()
    clone.emit("bra", report_aside(clone, site, value, resume), when=bad)
    if resume:
        with clone.into(clone.instead.setdefault(index, [clone.statements[index]])):
            clone.place(resume)


def _check_mask(clone: Clone, index: int, instruction: Instruction, given: Value) -> None:
    with clone.ahead_of(index):
        mask = clone.make("mov.b32", given)
        own = clone.make("and.b32", mask, clone.fixed("mov.u32", "%lanemask_eq"))
        bad = _when_run(clone, instruction, clone.make("setp.eq.b32", own, 0))
        _refuse(clone, index, bad, FaultSite("mask", instruction.line, spelling(instruction)), mask)
    clone.kernel.hazard(clone.function.name, index)


def _check_alignment(clone: Clone, index: int, instruction: Instruction, given: Operand, alignment: int) -> None:
    base, offset = split_sum(given) or (None, 0)
    with clone.ahead_of(index):
        start = clone.resize(base, 64) if base and base not in clone.kernel.survey.variables else base or 0
        address = clone.make("add.s64", clone.make("mov.u64", start), offset)
        bad = clone.make("setp.ne.u64", clone.make("and.b64", address, alignment - 1), 0)
        touches = (Extent(0, alignment, 1, False),)
        site = FaultSite("access", instruction.line, spelling(instruction), "generic", alignment, None, touches)
        _refuse(clone, index, _when_run(clone, instruction, bad), site, address)
    clone.kernel.hazard(clone.function.name, index)


def _check_barrier(clone: Clone, index: int, instruction: Instruction) -> None:
    """The assembler refuses a constant that is wrong."""
    number, count = barrier_operands(instruction)
    if constant(number) is not None and (count is None or constant(count) is not None):
        return
    with clone.ahead_of(index):
        asked, threads = clone.make("mov.u32", number), clone.make("mov.u32", count or 32)
        ragged = clone.make("setp.ne.u32", clone.make("and.b32", threads, 31), 0)
        bad = clone.make("or.pred", clone.make("setp.ge.u32", asked, fault_messages.BARRIERS), ragged)
        both = clone.make("mad.lo.u64", clone.resize(threads, 64), 1 << 32, clone.resize(asked, 64))
        site = FaultSite("barrier", instruction.line, spelling(instruction))
        _refuse(clone, index, _when_run(clone, instruction, bad), site, both)
    clone.kernel.hazard(clone.function.name, index)


def _check_receivers(clone: Clone, index: int, instruction: Instruction, given: Value) -> None:
    with clone.ahead_of(index):
        mask, blocks = clone.resize(clone.make("mov.b16", given), 32), clone.fixed("mov.u32", "%cluster_nctarank")
        bad = _when_run(clone, instruction, clone.make("setp.ne.u32", clone.make("shr.u32", mask, blocks), 0))
        _refuse(clone, index, bad, FaultSite("multicast", instruction.line, spelling(instruction)), mask)


def _check_printf(clone: Clone, index: int, instruction: Instruction, prints: Callable[[], PrintCalls]) -> None:
    """The tests come before the call's parameters are stored, since ptxas wants no branch among those."""
    call, site = prints().read(index), FaultSite("printf", instruction.line, spelling(instruction))
    if call.fields is None or not clone.kernel.survey.may_exit:
        clone.kernel.gap(_UNCHECKED["call" if call.fields else "format"], instruction.line)
        return
    with clone.ahead_of(call.start):
        if call.missing:
            runs = _when_run(clone, instruction, clone.make("mov.pred", 1))
            _refuse(clone, index, runs, site._replace(field=call.missing))
        for field in (
            field for field in call.fields if field.text.endswith("s") and field.size == 8 and not call.missing
        ):
            text = clone.make("mov.b64", 0)
            buffer = at(clone.make("mov.b64", call.arguments), field.offset)
            clone.emit("ld.u64", text, buffer, when=instruction.guard, negated=instruction.negated)
            check_pointer(clone, text, clone.make("setp.ne.u64", text, 0), site._replace(kind="string", field=field))
