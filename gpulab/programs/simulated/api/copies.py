"""Copying and filling memory. Each is a number of rows, which lie a pitch apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.programs.simulated.memory import MemoryBlock, MemoryType
from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.programs.simulated.timeline import Work
from gpulab.sim.heap import UNWRITTEN
from gpulab.sim.status import Refusal, Status, invalid

_DIRECTIONS = "HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"
_TO_DEVICE, _FROM_DEVICE, _WITHIN_DEVICE, DEFAULT = 1, 2, 3, 4


class Rows(NamedTuple):
    address: int
    width: int
    height: int = 1
    pitch: int = 0

    @property
    def span(self) -> int:
        return (self.height - 1) * self.pitch + self.width

    def pieces(self) -> list[tuple[int, int]]:
        if self.pitch == self.width:
            return [(self.address, self.span)]
        return [(self.address + row * self.pitch, self.width) for row in range(self.height)]


def _check(runtime: Runtime, rows: Rows, verb: str) -> MemoryBlock | None:
    if rows.height > 1 and rows.width > rows.pitch:
        reason = f"A row of {rows.width:,} bytes is longer than the pitch, {rows.pitch:,}. Both are in bytes."
        raise invalid(reason) if verb == "sets" else Refusal(Status.cudaErrorInvalidPitchValue, reason)
    if not rows.address:
        raise invalid(f"The pointer that it {verb} is null.")
    return runtime.memory.checked(rows.address, rows.span, verb)


def _check_host_array(runtime: Runtime, rows: Rows, verb: str) -> None:
    """CUDA cannot know that size, so there is no code for this."""
    if 0 < (size := runtime.channel.size_of_array(rows.address)) < rows.span:
        raise runtime.error(
            f"{runtime.request.name} goes past the end of the host's array",
            f"It {verb} {rows.span:,} bytes in an array of {size:,}. Both sizes are in bytes: is a sizeof missing?",
        )


def write_rows(runtime: Runtime, rows: Rows, data: NDArray[np.uint8], writer: str) -> None:
    block, pieces = _check(runtime, rows, "writes"), rows.pieces()
    for (address, _), part in zip(pieces, np.split(data, len(pieces)), strict=True):
        runtime.memory.write(address, part)
    if block and writer:
        runtime.timeline.wrote(block, start := rows.address - block.address, start + rows.span, writer)


def _submit(runtime: Runtime, stream: int | None, work: Work, is_pageable: bool = False) -> None:
    """With no stream the call waits. So does a copy to memory that is not pinned."""
    queue = runtime.stream(stream or 0)
    runtime.timeline.submit(queue, work)
    if stream is None or (is_pageable and not queue.capture):
        runtime.synchronize(queue)


def _check_direction(target: MemoryBlock | None, source: MemoryBlock | None, direction: int, has_symbol: bool) -> None:
    if not 0 <= direction <= DEFAULT:
        raise Refusal(Status.cudaErrorInvalidMemcpyDirection, f"{direction} is not a cudaMemcpyKind.")
    right = bool(target) * _TO_DEVICE + bool(source) * _FROM_DEVICE
    if direction != DEFAULT and (wrong := direction & ~right):
        if has_symbol:
            raise invalid("A device variable is copied with cudaMemcpyToSymbol or cudaMemcpyFromSymbol.")
        if not right:
            raise invalid("Neither pointer is to the device. Is there an & too many, or was cudaMalloc not called?")
        side, other = ("destination", source) if wrong & _TO_DEVICE else ("source", target)
        raise invalid(
            f"The direction is cudaMemcpy{_DIRECTIONS[direction]}, but the {side} is on the host and "
            f"{other and other.name} is on the device. The destination comes first. "
            f"For this order, write cudaMemcpy{_DIRECTIONS[right]}."
        )


def _note_direction(runtime: Runtime, target: MemoryBlock | None, source: MemoryBlock | None, direction: int) -> None:
    """CUDA goes by the pointers where the direction calls device memory the host's."""
    sides = (target, _TO_DEVICE), (source, _FROM_DEVICE)
    wrong = [block for block, side in sides if block and block.kind is MemoryType.DEVICE and not direction & side]
    if wrong and direction != DEFAULT and "Symbol" not in runtime.request.name:
        right = sum(side for block, side in sides if block and block.kind is not MemoryType.PINNED)
        message = (
            f"{runtime.request.name} has the wrong direction{runtime.place().at(', at ')}. It is "
            f"cudaMemcpy{_DIRECTIONS[direction]}, but {wrong[0].name} is on the device. CUDA copies anyway, from the "
            f"second pointer to the first. If that is meant, write cudaMemcpy{_DIRECTIONS[right]}."
        )
        runtime.notes[message] = None


def copy(runtime: Runtime, target: Rows, source: Rows, direction: int, stream: int | None) -> None:
    if not target.width or not target.height:
        return
    into, out_of = _check(runtime, target, "writes"), _check(runtime, source, "reads")
    _check_direction(into, out_of, direction, not {target.address, source.address}.isdisjoint(runtime.code.symbols))
    _note_direction(runtime, into, out_of, direction)
    for block, rows, verb in ((into, target, "writes"), (out_of, source, "reads")):
        if not block:
            _check_host_array(runtime, rows, verb)
    name, place = runtime.request.name, runtime.place()
    leaves_device = out_of and out_of.kind is MemoryType.DEVICE and not (into and into.kind is MemoryType.DEVICE)

    def work() -> None:
        _check(runtime, source, "reads")
        data = np.concatenate([runtime.memory.read(address, size) for address, size in source.pieces()])
        words = data[: data.size // 4 * 4].view(np.uint32)
        fresh = words == UNWRITTEN if leaves_device else np.zeros(0, bool)
        words[np.flatnonzero(fresh)] = 0
        if out_of and fresh.size and (fresh.all() or (fresh[1:] & fresh[:-1]).any()):  # One word can be padding.
            message = (
                f"Nothing has written {4 * fresh.sum():,} of these {data.size:,} bytes of {out_of.name}. "
                "They come back as zeros here, and may hold anything on a GPU."
            )
            runtime.warn_once((name, place), place.tell(f"{name} copied memory that was never set", message))
        write_rows(runtime, target, data, "" if stream is None else f"{name}{place.at()}")

    _submit(runtime, stream, work, is_pageable=not into)


def _fill(runtime: Runtime, rows: Rows, value: int, stream: int | None) -> None:
    if not rows.width or not rows.height:
        return
    if not _check(runtime, rows, "sets") and rows.address not in runtime.code.mirrored:
        raise invalid("That is the host's memory. Set it with memset.")
    writer = "" if stream is None else f"{runtime.request.name}{runtime.place().at()}"
    data = np.broadcast_to(np.uint8(value % 256), rows.width * rows.height)
    _submit(runtime, stream, lambda: write_rows(runtime, rows, data, writer))


@call()
def cudaMemcpy(runtime: Runtime, target: Word, source: Word, size: Word, direction: int) -> None:
    copy(runtime, Rows(target, size), Rows(source, size), direction, None)


@call()
def cudaMemcpyAsync(runtime: Runtime, target: Word, source: Word, size: Word, direction: int, stream: Word) -> None:
    copy(runtime, Rows(target, size), Rows(source, size), direction, stream)


@call()
def cudaMemcpy2D(
    runtime: Runtime, target: Word, pitch: Word, source: Word, source_pitch: Word, width: Word, height: Word, way: int
) -> None:
    copy(runtime, Rows(target, width, height, pitch), Rows(source, width, height, source_pitch), way, None)


@call()
def cudaMemcpy2DAsync(
    runtime: Runtime,
    target: Word,
    pitch: Word,
    source: Word,
    source_pitch: Word,
    width: Word,
    height: Word,
    way: int,
    stream: Word,
) -> None:
    copy(runtime, Rows(target, width, height, pitch), Rows(source, width, height, source_pitch), way, stream)


@call()
def cudaMemset(runtime: Runtime, address: Word, value: int, size: Word) -> None:
    _fill(runtime, Rows(address, size), value, None)


@call()
def cudaMemsetAsync(runtime: Runtime, address: Word, value: int, size: Word, stream: Word) -> None:
    _fill(runtime, Rows(address, size), value, stream)


@call()
def cudaMemset2D(runtime: Runtime, address: Word, pitch: Word, value: int, width: Word, height: Word) -> None:
    _fill(runtime, Rows(address, width, height, pitch), value, None)


@call()
def cudaMemset2DAsync(
    runtime: Runtime, address: Word, pitch: Word, value: int, width: Word, height: Word, stream: Word
) -> None:
    _fill(runtime, Rows(address, width, height, pitch), value, stream)


def _variable(runtime: Runtime, symbol: int) -> tuple[int, int]:
    """The host knows a `__managed__` variable by its real address."""
    if (block := runtime.memory.find(symbol)) and block.is_variable and block.kind is MemoryType.MANAGED:
        return block.address, block.size
    found = runtime.code.variable(runtime.code.symbols.get(symbol))
    return found.address, found.size


def _copy_symbol(
    runtime: Runtime, symbol: int, other: int, size: int, offset: int, way: int, stream: int | None, usual: int
) -> None:
    variable, rest = Rows(_variable(runtime, symbol)[0] + offset, size), Rows(other, size)
    if way not in (usual, _WITHIN_DEVICE, DEFAULT):
        raise Refusal(Status.cudaErrorInvalidMemcpyDirection, f"The direction must be cudaMemcpy{_DIRECTIONS[usual]}.")
    if symbol in runtime.code.mirrored:  # Between launches, the host's copy is the one that counts.
        _check(runtime, variable, "copies")
        variable, way = Rows(symbol + offset, size), DEFAULT
    target, source = (variable, rest) if usual == _TO_DEVICE else (rest, variable)
    copy(runtime, target, source, way, stream)


@call()
def cudaMemcpyToSymbol(runtime: Runtime, symbol: Word, source: Word, size: Word, offset: Word, way: int) -> None:
    _copy_symbol(runtime, symbol, source, size, offset, way, None, _TO_DEVICE)


@call()
def cudaMemcpyFromSymbol(runtime: Runtime, target: Word, symbol: Word, size: Word, offset: Word, way: int) -> None:
    _copy_symbol(runtime, symbol, target, size, offset, way, None, _FROM_DEVICE)


@call()
def cudaMemcpyToSymbolAsync(
    runtime: Runtime, symbol: Word, source: Word, size: Word, offset: Word, way: int, stream: Word
) -> None:
    _copy_symbol(runtime, symbol, source, size, offset, way, stream, _TO_DEVICE)


@call()
def cudaMemcpyFromSymbolAsync(
    runtime: Runtime, target: Word, symbol: Word, size: Word, offset: Word, way: int, stream: Word
) -> None:
    _copy_symbol(runtime, symbol, target, size, offset, way, stream, _FROM_DEVICE)


@call()
def cudaGetSymbolAddress(runtime: Runtime, out: Word, symbol: Word) -> None:
    runtime.give(out, "Q", _variable(runtime, symbol)[0])


@call()
def cudaGetSymbolSize(runtime: Runtime, out: Word, symbol: Word) -> None:
    runtime.give(out, "Q", _variable(runtime, symbol)[1])
