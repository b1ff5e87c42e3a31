"""A slow launch that is made again on the same data, as in a loop that times it, is not simulated again."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpulab.ptx.analysis.symbols import DEVICE_RUNTIME_PREFIX, addressed_functions
from gpulab.sim import heap
from gpulab.sim.image import DecodedModule
from gpulab.sim.job import Job

_LEAST_SECONDS = 0.25
_HASHED_IN_A_SECOND = 200e6
"""Bytes. Far fewer than the truth, so that a search which fails costs little beside the launch."""
_MOST_KEPT_BYTES = 2 << 30
_MOST_MISSES = 2
_UNREPEATABLE = "malloc", "free", "vprintf", "%clock", "%globaltimer", "%gridid", DEVICE_RUNTIME_PREFIX


@dataclass
class _PastLaunch:
    touched: list[int]
    """The addresses of the allocations, those of constants included."""
    seconds: float
    digest: bytes = b""
    """Of those, before the launch."""
    results: dict[int, tuple[int, NDArray[np.uint8]]] = field(default_factory=dict)
    """By allocation, where the launch's writes begin, and the bytes from there."""
    misses: int = 0


class Repeats:
    def __init__(self) -> None:
        self._records: dict[object, _PastLaunch] = {}
        self.saved_seconds = 0.0
        """What the launches that were not simulated would have taken. Events count it."""

    def run(self, module: DecodedModule, symbol: str, job: Job, simulate: Callable[[], object]) -> None:
        """The first launch shows which memory matters, and the second is recorded."""
        assert job.written is not None
        key = module, symbol, job.shape, tuple(job.arguments.parameters)
        record = self._records.get(key)
        digest = _digest(record.touched) if record and record.misses <= _MOST_MISSES else b""
        if record and digest and digest == record.digest:
            for address, (start, data) in record.results.items():
                heap.bytes_at(address + start, data.size)[:] = data
                job.written[address] = [start, start + data.size]
            self.saved_seconds += record.seconds
            record.misses = 0
            return
        began = time.perf_counter()
        simulate()
        if (seconds := time.perf_counter() - began) < _LEAST_SECONDS:
            return
        touched = sorted({*job.written, *(constant.address for constant in module.constants.values())})
        if record:
            record.digest, record.results, record.misses = b"", {}, record.misses + 1
            if digest and touched == record.touched and record.misses <= _MOST_MISSES:
                self._keep(record, digest, job.written)
            record.touched = touched
        elif _size(touched) < seconds * _HASHED_IN_A_SECOND and _is_repeatable(module, symbol):
            self._records[key] = _PastLaunch(touched, seconds)

    def _keep(self, record: _PastLaunch, digest: bytes, written: dict[int, list[int]]) -> None:
        spans = {address: (start, end - start) for address, (start, end) in written.items() if start < end}
        kept = sum(data.size for other in self._records.values() for _, data in other.results.values())
        if kept + sum(size for _, size in spans.values()) > _MOST_KEPT_BYTES:  # A program moves on from its loops.
            for other in self._records.values():
                other.digest, other.results = b"", {}
        record.digest = digest
        record.results = {at: (start, heap.bytes_at(at + start, size).copy()) for at, (start, size) in spans.items()}


def _is_repeatable(module: DecodedModule, symbol: str) -> bool:
    roots = symbol, *addressed_functions(module.tree)
    return not any(name.startswith(_UNREPEATABLE) for root in roots for name in module.reachable(root))


def _size(addresses: Iterable[int]) -> int:
    return sum(allocation.size for address in addresses if (allocation := heap.allocation_at(address)))


def _digest(addresses: Iterable[int]) -> bytes:
    """Empty if one of them has been freed."""
    digest = hashlib.sha256()
    for address in addresses:
        if not (allocation := heap.allocation_at(address)):
            return b""
        digest.update(allocation.size.to_bytes(8, "little"))
        digest.update(allocation.data.data)
    return digest.digest()
