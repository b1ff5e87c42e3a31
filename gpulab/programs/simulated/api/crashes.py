"""What to say when the host code touches memory that it may not."""

import re

from gpulab.errors import GpuLabError, RaceWarning
from gpulab.programs.endings import describe_crash
from gpulab.programs.simulated.memory import MemoryType
from gpulab.programs.simulated.runtime import Runtime, Word, call
from gpulab.programs.wording import used_device_pointer

_HEADER = 16
"""`free` reads this far before the pointer."""


@call(outlives_fault=True)
def crashed(runtime: Runtime, number: int, address: Word) -> None:
    """Returning lets the program try the access again."""
    block, during, place = runtime.memory.find(address), runtime.outer_request.name, runtime.place()
    is_copy = during.startswith(("cudaMemcpy", "cublas"))
    if not block:
        if is_copy:
            raise runtime.error(
                f"{during} crashed in the host's memory",
                f"There is none at {address:#x}. Is the host's array shorter than the copy, or not allocated?",
            )
        raise GpuLabError(describe_crash(number, address, place))
    if -_HEADER <= address - block.address < 0 and re.search(r"\bfree\b|\bdelete\b", place.quoted):
        way = "cudaFreeHost" if block.kind is MemoryType.PINNED else "cudaFree"
        raise runtime.error("The host freed a pointer of CUDA's", f"{block.name} is freed with {way}.")
    if not block.allocation:
        raise runtime.error("The host used memory that was freed", block.was_freed())
    if block.kind is MemoryType.DEVICE:
        raise runtime.error(*used_device_pointer(block.name))
    if not 0 <= (distance := address - block.address) < block.mapped_size:
        raise runtime.error(f"The host went outside {block.name}", f"It used byte {distance:,} of {block.size:,}.")
    if write := runtime.timeline.touched(block, distance):
        message = place.tell(
            f"The host used {block.name} before synchronising",
            f"On a GPU, {write.writer}{',' if ',' in write.writer else ''} may still be writing it. "
            "Call cudaDeviceSynchronize() first.",
        )
        runtime.warn_once(place, message, RaceWarning)
