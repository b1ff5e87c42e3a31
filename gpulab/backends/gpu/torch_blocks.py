"""The tensors' blocks in PyTorch's pool. To the driver, one allocation holds many of them."""

import bisect
import functools
from typing import NamedTuple

from gpulab.backends.fault_report import Range
from gpulab.backends.gpu.context import Context
from gpulab.backends.gpu.pools import torch_cuda


class TorchBlock(NamedTuple):
    address: int
    size: int
    used: int
    """The bytes that were asked for. 0 in a block that is free."""


class PooledMemory:
    """A device's memory at one moment, with each of PyTorch's blocks as an allocation of its own."""

    def __init__(self, device: Context) -> None:
        self._device, self.stack_of = device, device.stack_of
        self.lowest_address, self.has_unlisted_memory = device.lowest_address, device.has_unlisted_memory

    @functools.cached_property
    def _blocks(self) -> list[TorchBlock]:
        blocks = []
        is_native = (pool := torch_cuda()) and pool.get_allocator_backend() == "native"
        for segment in pool.memory_snapshot() if is_native else ():
            address = segment["address"]
            for block in segment["blocks"]:
                used = block["requested_size"] if block["state"].startswith("active") else 0
                blocks.append(TorchBlock(address, block["size"], used))
                address += block["size"]
        return sorted(blocks)

    def block_at(self, address: int) -> TorchBlock | None:
        index = bisect.bisect(self._blocks, address, key=lambda block: block.address)
        return block if index and address < (block := self._blocks[index - 1]).address + block.size else None

    def allocation_at(self, address: int) -> Range | None:
        if not (found := self._device.allocation_at(address)):
            return None
        return (block.address, block.used or block.size) if (block := self.block_at(address)) else found
