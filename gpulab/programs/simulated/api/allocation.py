"""Device, pinned and managed memory."""

from gpulab.multiprocessor import round_up
from gpulab.programs.simulated.memory import TOTAL_BYTES, MemoryType
from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.sim.status import Refusal, Status, invalid

_PITCH = 512


def _allocate(runtime: Runtime, out: int, size: int, kind: MemoryType) -> None:
    if not runtime.request.name.endswith("Async"):
        runtime.timeline.refuse_during_capture()
    runtime.give(out, "Q", 0)
    if size:
        runtime.give(out, "Q", runtime.memory.allocate(size, kind, runtime.request.name, runtime.place()).address)


@call("cudaMallocAsync")
def cudaMalloc(runtime: Runtime, out: Word, size: Word) -> None:
    _allocate(runtime, out, size, MemoryType.DEVICE)


@call()
def cudaMallocPitch(runtime: Runtime, out: Word, pitch: Word, width: Word, height: Word) -> None:
    _allocate(runtime, out, round_up(width, _PITCH) * height, MemoryType.DEVICE)
    runtime.give(pitch, "Q", round_up(width, _PITCH))


@call("cudaHostAlloc")
def cudaMallocHost(runtime: Runtime, out: Word, size: Word) -> None:
    _allocate(runtime, out, size, MemoryType.PINNED)


@call()
def cudaMallocManaged(runtime: Runtime, out: Word, size: Word) -> None:
    _allocate(runtime, out, size, MemoryType.MANAGED)


def _free(runtime: Runtime, address: int, is_pinned: bool) -> None:
    if not address:
        return
    if not (block := runtime.memory.find(address)):
        raise invalid("CUDA did not allocate that pointer. Memory from malloc goes to free, and from new to delete.")
    if not block.allocation:
        raise invalid(block.was_freed())
    if block.is_variable:
        raise invalid(f"{block.name} is a variable, which is never freed.")
    if address != block.address:
        raise invalid(f"The pointer is {address - block.address:,} bytes into {block.name}. Give its start.")
    if is_pinned != (block.kind is MemoryType.PINNED):
        raise invalid(f"{block.name} is freed with {'cudaFree' if is_pinned else 'cudaFreeHost'}.")
    if block.kind is not MemoryType.DEVICE and block.allocation.padded[block.size :].any():
        message = f"The host wrote past the end of {block.name}, which has {block.size:,} bytes. Is a sizeof missing?"
        runtime.warn_once(block.name, message)
    runtime.timeline.forget(block)
    runtime.memory.free(block, runtime.place())


@call()
def cudaFree(runtime: Runtime, address: Word) -> None:
    if address:
        runtime.synchronize()
    _free(runtime, address, is_pinned=False)


@call()
def cudaFreeAsync(runtime: Runtime, address: Word, stream: Word) -> None:
    if runtime.stream(stream).capture:
        raise runtime.unsupported("cudaFreeAsync in a graph")
    _free(runtime, address, is_pinned=False)


@call()
def cudaFreeHost(runtime: Runtime, address: Word) -> None:
    runtime.synchronize()
    _free(runtime, address, is_pinned=True)


@call()
def cudaHostRegister(runtime: Runtime, address: Word, size: Word) -> None:
    if not address or not size or runtime.memory.find(address):
        raise invalid("It takes memory from malloc or new, and a size above 0.")
    if any(start < address + size and address < start + length for start, length in runtime.memory.registered.items()):
        raise Refusal(Status.cudaErrorHostMemoryAlreadyRegistered, "That memory is registered already.")
    runtime.memory.registered[address] = size


@call()
def cudaHostUnregister(runtime: Runtime, address: Word) -> None:
    if not runtime.memory.registered.pop(address, 0):
        raise Refusal(Status.cudaErrorHostMemoryNotRegistered, "cudaHostRegister was not given that pointer.")


def _is_registered(runtime: Runtime, address: int) -> bool:
    return any(0 <= address - start < size for start, size in runtime.memory.registered.items())


@call()
def cudaHostGetDevicePointer(runtime: Runtime, out: Word, address: Word) -> None:
    block = runtime.memory.checked(address, 0, "maps")
    if not _is_registered(runtime, address) and (not block or block.kind is MemoryType.DEVICE):
        raise invalid("That is not pinned memory. Allocate it with cudaHostAlloc.")
    runtime.give(out, "Q", address)


@call()
def cudaPointerGetAttributes(runtime: Runtime, out: Word, address: Word) -> None:
    if (block := runtime.memory.find(address)) and block.allocation:
        runtime.give(out, "iiQQ", block.kind, 0, address, 0 if block.kind is MemoryType.DEVICE else address)
    elif _is_registered(runtime, address):
        runtime.give(out, "iiQQ", MemoryType.PINNED, 0, address, address)
    else:
        runtime.give(out, "iiQQ", 0, -2, 0, address)


@call("cudaMemAdvise", "cudaMemAdvise_v2", "cudaMemPrefetchAsync_v2")
def cudaMemPrefetchAsync(runtime: Runtime, address: Word, size: Word) -> None:
    """These only move pages, and there is one memory here."""
    if not (block := runtime.memory.checked(address, size, "covers")) or block.kind is not MemoryType.MANAGED:
        raise invalid("That is not managed memory. Allocate it with cudaMallocManaged.")


@call()
def cudaStreamAttachMemAsync(runtime: Runtime, stream: Word, address: Word, size: Word) -> None:
    runtime.stream(stream)
    cudaMemPrefetchAsync(runtime, address, size)


@call()
def cudaMemGetInfo(runtime: Runtime, free: Word, total: Word) -> None:
    runtime.give(free, "Q", TOTAL_BYTES - runtime.memory.used)
    runtime.give(total, "Q", TOTAL_BYTES)
