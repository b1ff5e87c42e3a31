"""The price of a straight run of instructions: what each becomes, and how long one warp needs for them all."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpulab.ptx.analysis.cfg import reached_from
from gpulab.ptx.analysis.effects import read_by, written_by
from gpulab.ptx.analysis.pipes import FREE, Price, price_of
from gpulab.ptx.operands import constant, is_address, spaces_of
from gpulab.ptx.tree import Instruction, Number, names_in

_LOGIC = ("and", "or", "xor")
_JOINS = {"mul": ("add", "sub"), "shl": ("add", "sub"), "add": ("add", "sub"), "setp": _LOGIC}
_JOINS |= dict.fromkeys(_LOGIC, _LOGIC)
"""The opcodes with which each makes one machine instruction, such as FFMA, LEA, IADD3 or LOP3."""
_SCALES = frozenset(f"0F{0x3F800000 + (power << 23):08X}" for power in range(-3, 4))
"""The powers of two by which FMUL can scale its product."""
_UNROLLED = 4
MOST_IN_FLIGHT = 16
"""The loads that ptxas puts side by side when it unrolls a loop."""
_TYPICAL_WAIT = 300
"""Cycles. It only decides which of two chains counts as the longer."""


class Chain(NamedTuple):
    """Instructions that each need the one before."""

    waits: float = 0
    """For global memory."""
    cycles: int = 0
    """For everything else."""

    @property
    def length(self) -> float:
        return self.waits * _TYPICAL_WAIT + self.cycles


def price_run(instructions: Sequence[Instruction], reads: Mapping[str, int], is_unrolled: bool) -> list[Price]:
    """`reads` says how often the whole function reads each register. `is_unrolled` is for a loop."""
    prices, makers = list(map(price_of, instructions)), dict[str, int]()
    joined: set[int] = set()
    as_addresses = Counter(names_in(o for each in instructions for o in each.operands if is_address(o)))
    for index, instruction in enumerate(instructions):
        for name in read_by(instruction):
            maker = makers.get(name)
            is_open = maker is not None and reads[name] == 1 and joined.isdisjoint((maker, index))
            if maker is not None and is_open and _joins(instructions[maker], instruction):
                prices[maker] = FREE
                joined |= {maker, index}
        results = written_by(instruction)
        if _adds_constant(instruction) and as_addresses[results[0]] == reads.get(results[0]):
            prices[index] = FREE
        if not instruction.guard:
            makers.update(dict.fromkeys(results, index))
    if is_unrolled:  # That leaves little of the branch, its test and its counters.
        for index, instruction in enumerate(instructions):
            is_test = instructions[-1].guard in written_by(instruction)
            if instruction is instructions[-1] or is_test or _adds_constant(instruction):
                prices[index] = prices[index]._replace(
                    units={unit: n / _UNROLLED for unit, n in prices[index].units.items()}
                )
    return prices


def _adds_constant(instruction: Instruction) -> bool:
    return (
        instruction.opcode == "add"
        and "f" not in instruction.modifiers[-1]
        and constant(instruction.operands[2]) is not None
    )


def _joins(first: Instruction, second: Instruction) -> bool:
    if first.opcode == second.opcode == "mul" and first.modifiers[-1] == "f32":
        return isinstance(factor := second.operands[2], Number) and factor.text.upper() in _SCALES
    if second.opcode not in _JOINS.get(first.opcode, ()):
        return False
    is_float = "f" in first.modifiers[-1] and first.opcode != "setp"
    return not is_float or (first.opcode == "mul" and "rn" not in (*first.modifiers, *second.modifiers))


def longest_chain(instructions: Sequence[Instruction], prices: Sequence[Price], is_unrolled: bool) -> Chain:
    """Of a loop, for one trip. Trips overlap once it is unrolled, unless each needs what the last one loaded."""
    once, issued = _longest(instructions, prices), round(sum(price.units.get("issue", 0) for price in prices))
    loads = [each for each, price in zip(instructions, prices, strict=True) if price.waits]
    has_stores = any(map(_may_store_globally, instructions)) and not all("nc" in load.modifiers for load in loads)
    if is_unrolled and not has_stores and not _follows_its_loads(instructions, loads):
        added = _longest([*instructions] * 2, [*prices] * 2).cycles - once.cycles
        once = Chain(once.waits / max(MOST_IN_FLIGHT // (len(loads) or 1), 1), max(added, once.cycles // _UNROLLED))
    return max(once, Chain(cycles=issued), key=lambda chain: chain.length)


class UnrolledTrip(NamedTuple):
    """The chain of one trip of a loop."""

    alone: Chain
    overlapped: Chain

    def left_of(self, part: Chain) -> Chain:
        """What the overlap leaves of the chain of a part of the trip."""
        shares = zip(part, self.overlapped, self.alone, strict=True)
        waits, cycles = (own * left / (whole or 1) for own, left, whole in shares)
        return Chain(waits, round(cycles))


def price_trip(trip: Sequence[Instruction], reads: Mapping[str, int]) -> UnrolledTrip:
    prices = price_run(trip, reads, True)
    return UnrolledTrip(longest_chain(trip, prices, False), longest_chain(trip, prices, True))


def added_chain(instructions: Sequence[Instruction], prices: Sequence[Price], first: int) -> Chain:
    """What the instructions from `first` on add to the chain of those before them, whose loads theirs can overlap."""
    whole, before = (longest_chain(instructions[:end], prices[:end], False) for end in (None, first))
    return Chain(max(whole.waits - before.waits, 0), max(whole.cycles - before.cycles, 0))


def _may_store_globally(instruction: Instruction) -> bool:
    return instruction.opcode == "st" and spaces_of(instruction) in ([], ["global"])


def _longest(instructions: Sequence[Instruction], prices: Sequence[Price]) -> Chain:
    """ptxas may put them in any order, but it moves no load above a store that might reach the same place."""
    ready: dict[str, Chain] = {}
    stores: dict[str, Chain] = {}
    ends = []
    for instruction, price in zip(instructions, prices, strict=True):
        needs = [ready[name] for name in read_by(instruction) if name in ready]
        base = next(iter(names_in(each for each in instruction.operands if is_address(each))), "")
        if price.waits and "nc" not in instruction.modifiers:
            needs += [chain for other, chain in stores.items() if other != base]
        start = max(needs, key=lambda chain: chain.length, default=Chain())
        if _may_store_globally(instruction):
            stores[base] = start
        ends.append(Chain(start.waits + price.waits, start.cycles + price.latency))
        ready.update(dict.fromkeys(written_by(instruction), ends[-1]))
    return max(ends, key=lambda chain: chain.length)


def _follows_its_loads(loop: Sequence[Instruction], loads: Sequence[Instruction]) -> bool:
    """Whether the next trip, or an address in it, depends on what this one loads."""
    users: defaultdict[str, list[str]] = defaultdict(list)
    written, carried = set[str](), set[str]()
    for instruction in loop:
        for name in read_by(instruction):
            users[name] += written_by(instruction)
        carried |= set(read_by(instruction)) - written
        written.update(written_by(instruction))
    loaded = reached_from([name for load in loads for name in written_by(load)], users)
    later = reached_from(loaded & carried, users)
    return loop[-1].guard in loaded or any(later.intersection(read_by(load)) for load in loads)
