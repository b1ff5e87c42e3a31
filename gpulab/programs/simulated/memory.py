"""What a program has allocated, or has freed, and how a message names it."""

import contextlib
import enum
import mmap
import os
import tempfile
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpulab.errors import BackendError
from gpulab.multiprocessor import round_up
from gpulab.programs.channel import Channel
from gpulab.programs.lines import HostLine
from gpulab.programs.wording import AllocationNames
from gpulab.sim import heap
from gpulab.sim.status import Refusal, Status, invalid

TOTAL_BYTES = 8 << 30


class MemoryType(enum.IntEnum):
    """With the numbers of `cudaMemoryType`."""

    PINNED, DEVICE, MANAGED = 1, 2, 3


@dataclass(eq=False)
class MemoryBlock:
    address: int
    size: int
    kind: MemoryType
    name: str
    allocation: heap.Allocation | None
    """None once it is freed."""
    freed: HostLine | None = None
    is_variable: bool = False

    @property
    def mapped_size(self) -> int:
        return round_up(self.size + 1, mmap.PAGESIZE)

    def was_freed(self) -> str:
        return f"{self.name} was freed{self.freed.at() if self.freed else ''}."


class ProgramMemory:
    def __init__(self, channel: Channel, folder: str) -> None:
        self._channel, self._folder = channel, folder
        self._blocks: dict[int, MemoryBlock] = {}
        """By window. One that is freed stays until its window is taken again."""
        self.live: dict[int, MemoryBlock] = {}
        """By address, without the variables."""
        self.used = 0
        self._names = AllocationNames()
        self.registered: dict[int, int] = {}
        """The sizes of what `cudaHostRegister` has pinned."""

    def find(self, address: int) -> MemoryBlock | None:
        """The block that an address lies in or near."""
        return self._blocks.get(heap.window_of(address))

    def allocations(self) -> list[heap.Allocation]:
        return [block.allocation for block in self._blocks.values() if block.allocation]

    def add_variable(self, allocation: heap.Allocation) -> None:
        block = MemoryBlock(
            allocation.address, allocation.size, MemoryType.DEVICE, allocation.name or "", allocation, None, True
        )
        self._blocks[heap.window_of(block.address)] = block

    def allocate(self, size: int, kind: MemoryType, call: str, place: HostLine) -> MemoryBlock:
        block = self._allocate(size, kind, self._names.next(call, place))
        self.live[block.address] = block
        self.used += size
        return block

    def share_variable(self, variable: heap.Allocation) -> int:
        """Where the host finds a `__managed__` variable."""
        block = self._allocate(variable.size, MemoryType.MANAGED, variable.name or "")
        assert block.allocation
        block.allocation.data[:], block.is_variable = variable.data, True
        variable.keep_in(block.allocation.padded)
        self._blocks[heap.window_of(variable.address)] = block
        return block.address

    def _allocate(self, size: int, kind: MemoryType, name: str) -> MemoryBlock:
        if size > min(heap.LARGEST_FOR_HOST, TOTAL_BYTES - self.used) or len(self.live) >= heap.MOST_FOR_HOST // 2:
            raise Refusal(
                Status.cudaErrorMemoryAllocation,
                f"It asks for {size:,} bytes. The simulator gives {heap.LARGEST_FOR_HOST >> 30} GiB at a time, and "
                f"{TOTAL_BYTES >> 30} GiB in {heap.MOST_FOR_HOST // 2} allocations in all.",
            )
        allocation = heap.Allocation(size, name)
        allocation.move_to_host_range()
        block = self._blocks[heap.window_of(allocation.address)] = MemoryBlock(
            allocation.address, size, kind, name, allocation
        )
        if kind is MemoryType.DEVICE:
            allocation.mark_unwritten()
        else:
            allocation.keep_in(self._share(block))
        return block

    def _share(self, block: MemoryBlock) -> NDArray[np.uint8]:
        """Both processes map one file."""
        descriptor, path = tempfile.mkstemp(dir=self._folder)
        with open(descriptor, "r+b") as file:
            file.truncate(block.mapped_size)
            shared = mmap.mmap(descriptor, block.mapped_size)
        if not self._channel.map(block.address, block.mapped_size, path):
            raise BackendError(f"This system cannot map {block.name} at {block.address:#x}. Use cudaMalloc and copy.")
        with contextlib.suppress(PermissionError):  # Windows keeps a mapped file, until the folder goes.
            os.unlink(path)
        return np.frombuffer(shared, np.uint8)

    def free(self, block: MemoryBlock, place: HostLine) -> None:
        assert block.allocation
        if block.kind is not MemoryType.DEVICE:
            self._channel.unmap(block.address, block.mapped_size)
        block.allocation.free()
        block.allocation, block.freed = None, place
        del self.live[block.address]
        self.used -= block.size

    def close(self) -> None:
        for block in self._blocks.values():
            block.allocation = None
        self._blocks.clear()
        self.live.clear()

    def checked(self, address: int, size: int, verb: str) -> MemoryBlock | None:
        """The block that holds these bytes, or None if they are in the host's own memory."""
        if not (block := self.find(address)):
            return None
        if not block.allocation:
            raise invalid(block.was_freed())
        if not 0 <= (start := address - block.address) <= block.size - size:
            where = f"from byte {start:,} of" if start else "in"
            raise invalid(f"It {verb} {size:,} bytes {where} {block.name}, which has {block.size:,}.")
        return block

    def read(self, address: int, size: int) -> NDArray[np.uint8]:
        """The caller has checked the range."""
        return heap.bytes_at(address, size) if self.find(address) else self._channel.read(address, size)

    def write(self, address: int, data: NDArray[np.uint8]) -> None:
        if self.find(address):
            heap.bytes_at(address, data.size)[:] = data
        else:
            self._channel.write(address, data)
