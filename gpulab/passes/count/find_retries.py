"""The code that only repeats a wait on an mbarrier. How often it runs depends on timing, and is not work."""

from gpulab.ptx.analysis.cfg import ControlFlow, reached_from, reversed_edges
from gpulab.ptx.analysis.effects import effects_of, is_mbarrier_wait
from gpulab.ptx.operands import is_address, spaces_of
from gpulab.ptx.tree import Instruction


def find_retries(flow: ControlFlow) -> set[int]:
    """The indices of the statements on any way from one wait to another that does nothing but look at the time."""
    waiting = [block for block in flow.blocks if any(map(is_mbarrier_wait, flow.instructions(block).values()))]
    if not waiting:
        return set()
    idle = {block for block in flow.blocks if all(map(_is_idle, flow.instructions(block).values()))}
    forward = {block: [each for each in block.successors if each in idle] for block in flow.blocks}
    after = reached_from([each for block in waiting for each in forward[block]], forward)
    before = reached_from(idle.intersection(waiting), reversed_edges(forward))
    return {index for block in after & before for index in range(block.start, block.end)}


def _is_idle(instruction: Instruction) -> bool:
    effects = effects_of(instruction)
    touches_memory = any(map(is_address, instruction.operands)) and spaces_of(instruction) != ["param"]
    return is_mbarrier_wait(instruction) or not (touches_memory or effects.waits or effects.calls or effects.leaves)
