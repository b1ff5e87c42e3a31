"""A kernel's fault, in terms of the program's own arrays."""

from gpulab.errors import KernelFault
from gpulab.programs.simulated.runtime import Runtime
from gpulab.programs.wording import blame_freed, blame_host_pointer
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


def explain(runtime: Runtime, fault: KernelFault, job: Job) -> Status | None:
    """Add what only the whole program tells. Return the code that a GPU gives, or None if it would not notice."""
    if (stray := job.stray_address) is None or fault.kind != "out-of-bounds":
        return _NOTICED.get(fault.kind or "")
    if block := runtime.memory.find(stray):
        blame_freed(fault, block.was_freed())
        return None
    if (position := _host_argument(job, stray)) is not None:
        blame_host_pointer(fault, position, job.arguments.pointer_at(position, 0) in runtime.code.symbols)
    return Status.cudaErrorIllegalAddress


def _host_argument(job: Job, address: int) -> int | None:
    """Which argument is a pointer to the host that lies nearest below an address."""
    sizes = enumerate(map(len, job.arguments.parameters))
    pointers = {job.arguments.pointer_at(position, 0): position for position, size in sizes if size == 8}
    below = [value for value in pointers if 0 <= address - value < 1 << 32 and value >> 20 and value not in HOST_RANGE]
    return pointers[max(below)] if below else None
