"""The operands of a bulk copy, which moves a run of bytes or a tensor map's box."""

from __future__ import annotations

from typing import NamedTuple

from gpulab.ptx.analysis.effects import Access, effects_of, operand_spaces
from gpulab.ptx.operands import is_address
from gpulab.ptx.tree import Brackets, Instruction, Operand

TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT = 128, 64
SMALLEST_BOX = 16
"""Bytes. It stands in where the tensor map is not known."""
_TILE_ALIGNMENT = 128


def fetched_address(instruction: Instruction) -> tuple[Operand, int] | None:
    """An address that the copy engine is to look at, and the alignment without which the hardware faults.

    It is that of a tensor map, or of a bulk prefetch. A prefetch may lie outside all memory.
    """
    words = {word.partition("::")[0] for word in instruction.modifiers}
    places = [each.items for each in instruction.operands if isinstance(each, Brackets) and is_address(each)]
    if instruction.opcode == "cp" and "tensor" in words:
        return next(((items[0], TENSOR_MAP_ALIGNMENT) for items in places if len(items) > 1), None)
    if not places or "param" in words or not effects_of(instruction).hints or words.isdisjoint(("tensormap", "bulk")):
        return None
    return places[0][0], SMALLEST_BOX if "bulk" in words else TENSOR_MAP_ALIGNMENT


class BulkCopy(NamedTuple):
    """`cp.async.bulk` or `cp.reduce.async.bulk`. Its operands start with the destination and the source."""

    instruction: Instruction

    @classmethod
    def read(cls, instruction: Instruction) -> BulkCopy | None:
        is_bulk = instruction.opcode == "cp" and "bulk" in instruction.modifiers
        moves = len(instruction.operands) > 1 and not effects_of(instruction).hints
        return cls(instruction) if is_bulk and moves else None

    @property
    def is_tensor(self) -> bool:
        return "tensor" in self.instruction.modifiers

    @property
    def global_side(self) -> int | None:
        """That operand's number. None for a copy from one block's shared memory to another's."""
        spaces = operand_spaces(self.instruction)
        return spaces.index("global") if "global" in spaces else None

    @property
    def map_and_coordinates(self) -> tuple[Operand, tuple[Operand, ...]]:
        """Of a tensor copy. The coordinate of the contiguous axis is first."""
        place = self.instruction.operands[self.global_side or 0]
        assert isinstance(place, Brackets)
        tensor_map, coordinates = place.items
        return tensor_map, coordinates.items if isinstance(coordinates, Brackets) else (coordinates,)

    @property
    def receivers(self) -> Operand | None:
        """Of a multicast: a mask of the cluster's blocks."""
        if "multicast::cluster" not in self.instruction.modifiers:
            return None
        return self.instruction.operands[-2 if "L2::cache_hint" in self.instruction.modifiers else -1]

    def tile_accesses(self) -> list[Access]:
        """What a tensor copy touches in shared memory. The hardware keeps it inside the array in global memory."""
        loads, in_cluster = self.global_side == 1, "shared::cluster" in self.instruction.modifiers
        tile = Access(
            0 if loads else 1, "shared", loads, _TILE_ALIGNMENT, SMALLEST_BOX, 4, in_cluster=in_cluster, is_box=True
        )
        if loads and is_address(self.instruction.operands[2]):
            return [tile, Access(2, "shared", True, 8, 8, 8, in_cluster=in_cluster)]
        return [tile]
