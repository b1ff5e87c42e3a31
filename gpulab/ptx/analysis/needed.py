"""Which registers matter only to the threads in which one predicate holds.

Where a tensor has fewer elements than the block has threads, Triton has several threads load each element and compute
with it, and lets only one of them store the result.
"""

from collections.abc import Iterable

from gpulab.ptx.analysis.effects import effects_of, written_by
from gpulab.ptx.operands import is_address
from gpulab.ptx.tree import Instruction, names_in

_ALWAYS = ""


def needed_only_under(instructions: Iterable[Instruction]) -> dict[str, str]:
    """For each register whose value ends up only in global stores with one and the same guard, that guard."""
    sources: dict[str, list[str]] = {}
    pending: list[tuple[str, str]] = []
    for instruction in instructions:
        results, effects = written_by(instruction), effects_of(instruction)
        reads = names_in(instruction.operands[1:] if results else instruction.operands)
        reads += [instruction.guard] if instruction.guard else []
        if results and not (effects.waits or effects.calls or any(map(is_address, instruction.operands))):
            for result in results:
                sources.setdefault(result, []).extend(reads)
        elif instruction.opcode == "st" and "global" in instruction.modifiers and not instruction.negated:
            pending += [
                (name, _ALWAYS if name == instruction.guard else instruction.guard or _ALWAYS) for name in reads
            ]
        else:
            pending += [(name, _ALWAYS) for name in reads]
    needs: dict[str, str] = {}
    while pending:
        name, guard = pending.pop()
        merged = guard if needs.get(name, guard) == guard else _ALWAYS
        if needs.get(name) != merged:
            needs[name] = merged
            pending += [(source, merged) for source in sources.get(name, ())]
    return {name: guard for name, guard in needs.items() if guard != _ALWAYS}
