"""What ptxas will do to a function's loops, short `if`s and loads. The rules are from the output of 12.9 and 13.0."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from gpulab.passes.count.price_run import price_run
from gpulab.ptx.analysis.cfg import ControlFlow
from gpulab.ptx.analysis.effects import effects_of, read_by, written_by
from gpulab.ptx.operands import constant, is_address
from gpulab.ptx.tree import Directive, Instruction

_MOST_GUARDED = 16
"""It guards a load and an `expf`, but branches around a load and a `tanhf`."""
_ORDERED = frozenset({"volatile", "relaxed", "acquire", "mmio"})
"""Not every load that polls: it does move those with .cv or .cg."""


def unrolled_loops(flow: ControlFlow, joins: Collection[int]) -> dict[range, list[Instruction]]:
    """By the indices of its statements, one trip of each loop whose trips can overlap, ending with its exit."""
    instructions = [each for _, each in flow.body.instructions()]
    writes = Counter(name for each in instructions for name in written_by(each))
    moves = (each for each in instructions if each.opcode == "mov" and constant(each.operands[-1]) is not None)
    constants = {name for each in moves for name in written_by(each) if writes[name] == 1}
    spans = (range(first, last + 1) for last, first in flow.back_edges.items())
    return {span: trip for span in spans if (trip := _trip(flow, span, joins)) and _is_counted(trip, constants)}


def _trip(flow: ControlFlow, span: range, joins: Collection[int]) -> list[Instruction] | None:
    """None unless it is straight code with one test, once its short `if`s are guards."""
    code, ends = dict[int, Instruction](), list[int]()
    for index in span:
        statement = flow.body.statements[index]
        if isinstance(statement, Directive) and any("nounroll" in token for token in statement.tokens):
            return None
        if isinstance(statement, Instruction):
            effects = effects_of(statement)
            if effects.barrier or len(ends) == 2:
                return None
            if effects.ends_block and index + 1 not in joins:
                ends.append(index)
            code[index] = statement
    if [bool(code[index].guard) for index in ends] not in ([True], [True, False]):
        return None
    after_exit = [each for index, each in code.items() if ends[0] < index < ends[-1]]
    return after_exit + [each for index, each in code.items() if index <= ends[0]]


def _is_counted(trip: Sequence[Instruction], constants: Collection[str]) -> bool:
    """It must know the trips beforehand, from a test of a counter with a constant step. A grid's stride is not one."""

    def last_writer(name: str | None, end: int) -> int | None:
        return next((index for index in reversed(range(end)) if name in written_by(trip[index])), None)

    def is_step(step: Instruction) -> bool:
        varying = [name for name in read_by(step) if name not in constants]
        if step.opcode not in ("add", "sub") or len(varying) != 1:
            return False
        writers = [each for each in trip if varying[0] in written_by(each)]
        return bool(writers) and all(each is step or each.opcode == "mov" for each in writers)

    test = last_writer(trip[-1].guard, len(trip))
    if test is None or trip[test].opcode != "setp":
        return False
    return any(is_step(trip[index]) for name in read_by(trip[test]) if (index := last_writer(name, test)) is not None)


def joined_blocks(flow: ControlFlow, reads: Mapping[str, int]) -> set[int]:
    """The starts of the blocks that it joins to the one before, by turning a short `if` into guards."""
    joined = set()
    for before, body, after in zip(flow.blocks, flow.blocks[1:], flow.blocks[2:], strict=False):
        if before.last and before.last.guard and not body.last and flow.jumps.get(after.start) == [before.end - 1]:
            code = list(flow.instructions(body).values())
            issued = sum(price.units.get("issue", 0) for price in price_run(code, reads, False))
            if issued <= _MOST_GUARDED and not any(effects_of(each).waits or effects_of(each).calls for each in code):
                joined |= {body.start, after.start}
    return joined


def sunk_loads(flow: ControlFlow, reads: Mapping[str, int]) -> set[int]:
    """The indices of the loads that it can move into the `if` that follows them, since nothing else uses them."""
    sunk = set()
    for before, body in zip(flow.blocks, flow.blocks[1:], strict=False):
        if not (before.last and before.last.guard):
            continue
        used = Counter(name for each in flow.instructions(body).values() for name in read_by(each))
        changed: set[str] = set()
        for index, instruction in reversed(flow.instructions(before).items()):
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
