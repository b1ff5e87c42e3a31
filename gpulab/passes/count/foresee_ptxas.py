"""What ptxas will do to a function's loops, short `if`s and loads. The rules are from the output of 12.9 and 13.0."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gpulab.passes.count.price_run import adds_constant, price_run
from gpulab.ptx.analysis.cfg import BasicBlock, ControlFlow
from gpulab.ptx.analysis.effects import effects_of, read_by, written_by
from gpulab.ptx.operands import is_address
from gpulab.ptx.tree import Instruction

_MOST_GUARDED = 16
"""It guards a load and an `expf`, but branches around a load and a `tanhf`."""
_ORDERED = frozenset({"volatile", "relaxed", "acquire", "mmio"})


def is_unrolled(loop: Sequence[Instruction]) -> bool:
    """It must know the trips beforehand, from a test of a counter with a constant step. A grid's stride is not one."""

    def last_writer(name: str | None, end: int) -> int | None:
        return next((index for index in reversed(range(end)) if name in written_by(loop[index])), None)

    def is_counter(step: Instruction) -> bool:
        writers = [each for each in loop if set(written_by(each)) & set(read_by(step))]
        return bool(writers) and all(each is step or each.opcode == "mov" for each in writers)

    test = last_writer(loop[-1].guard, len(loop))
    if test is None or loop[test].opcode != "setp":
        return False
    steps = [loop[index] for name in read_by(loop[test]) if (index := last_writer(name, test)) is not None]
    return any(adds_constant(step, ("add", "sub")) and is_counter(step) for step in steps)


def joined_blocks(flow: ControlFlow, reads: Mapping[str, int]) -> set[int]:
    """The starts of the blocks that it joins to the one before, by turning a short `if` into guards."""
    joined = set()
    for before, body, after in zip(flow.blocks, flow.blocks[1:], flow.blocks[2:], strict=False):
        if before.last and before.last.guard and not body.last and flow.jumps.get(after.start) == [before.end - 1]:
            code = list(_code(flow, body).values())
            issued = sum(price.units.get("issue", 0) for price in price_run(code, reads, False))
            if issued <= _MOST_GUARDED and not any(effects_of(each).waits or effects_of(each).calls for each in code):
                joined |= {body.start, after.start}
    return joined


def sunk_loads(flow: ControlFlow, reads: Mapping[str, int]) -> set[int]:
    """The indices of the loads that it can move into the `if` that follows them, since nothing else uses them."""
    sunk = set()
    for before, body in zip(flow.blocks, flow.blocks[1:], strict=False):
        if not (before.last and before.last.guard and len(before.successors) == 2):
            continue
        used = Counter(name for each in _code(flow, body).values() for name in read_by(each))
        changed: set[str] = set()
        for index, instruction in reversed(_code(flow, before).items()):
            if _holds_loads_back(instruction):
                break
            changed.update(results := written_by(instruction))
            is_only_for_body = all(used[name] == reads.get(name, 0) for name in results) and used.keys() & results
            if instruction.opcode == "ld" and is_only_for_body and changed.isdisjoint(read_by(instruction)):
                sunk.add(index)
    return sunk


def _holds_loads_back(instruction: Instruction) -> bool:
    effects = effects_of(instruction)
    if instruction.opcode == "ld":
        return not _ORDERED.isdisjoint(instruction.modifiers)
    is_fence = instruction.opcode in ("fence", "membar")
    return effects.barrier or effects.calls or is_fence or any(map(is_address, instruction.operands))


def _code(flow: ControlFlow, block: BasicBlock) -> dict[int, Instruction]:
    statements = enumerate(flow.body.statements[block.start : block.end], block.start)
    return {index: each for index, each in statements if isinstance(each, Instruction)}
