"""A kernel's fault, in terms of the program's own arrays."""

import re

from gpulab.errors import KernelFault
from gpulab.programs.simulated.lines import HostLine
from gpulab.programs.simulated.runtime import Runtime
from gpulab.sim.heap import HOST_RANGE
from gpulab.sim.job import Job
from gpulab.sim.status import Status

_NOTICED = {
    "null": Status.cudaErrorIllegalAddress,
    "misaligned": Status.cudaErrorMisalignedAddress,
    "assert": Status.cudaErrorAssert,
    "trap": Status.cudaErrorLaunchFailure,
}
"""The faults that a GPU reports too. The program gets their codes, and runs on."""
_WORDS_FOR_C = {
    r"gave shared=(\d+): see kernel\.configure": r"gave \1 bytes: see the third number in <<<...>>>",
    "malloc or empty_like": "cudaMalloc or malloc",
    r"set it from Python through module\.globals": "set it with cudaMemcpyToSymbol",
}


def reword(message: str) -> str:
    """The simulator's advice is for a launch from Python."""
    for pattern, replacement in _WORDS_FOR_C.items():
        message = re.sub(pattern, replacement, message)
    return message


def explain(runtime: Runtime, fault: KernelFault, job: Job, place: HostLine) -> Status | None:
    """Add what only the whole program tells. Return the code that a GPU gives, or None if it would not notice."""
    rows, status, stray = reword(str(fault)).split("\n"), _NOTICED.get(fault.kind or ""), job.stray_address
    if stray is not None and fault.kind == "out-of-bounds":
        block, position = runtime.memory.find(stray), _host_argument(job, stray)
        status = None if block else Status.cudaErrorIllegalAddress
        if block:
            rows[0] = rows[0].replace("outside every array", "memory that was freed")
            rows[-1] = block.was_freed()
        elif position:
            rows[0] = rows[0].replace("outside every array", "through a host pointer")
            rows[-1] = (
                f"Argument {position} points to the host's memory, which a kernel cannot reach. "
                "Copy the data to memory from cudaMalloc, and pass that."
            )
            if job.arguments.pointer_at(position - 1, 0) in runtime.code.symbols:
                rows[-1] = (
                    f"Argument {position} is a device variable, whose address the host does not have. Use its name in "
                    "the kernel, or pass what cudaGetSymbolAddress gives."
                )
    elif fault.kind == "out-of-bounds" and "past the end of" in rows[0] and "cuda" in (fault.argument or ""):
        if (fault.index or 0) < job.shape.threads:
            rows.append(
                f"The launch has {job.shape.threads} threads: does the kernel check its index against the length?"
            )
    rows += [f"It was launched{place.at()}.", place.quoted] if place.line else []
    fault.args = ("\n".join(rows),)
    return status


def _host_argument(job: Job, address: int) -> int | None:
    """Which argument, from 1, is a pointer to the host that lies nearest below an address."""
    sizes = enumerate(map(len, job.arguments.parameters))
    pointers = {job.arguments.pointer_at(position, 0): position + 1 for position, size in sizes if size == 8}
    below = [value for value in pointers if 0 <= address - value < 1 << 32 and value >> 20 and value not in HOST_RANGE]
    return pointers[max(below)] if below else None
