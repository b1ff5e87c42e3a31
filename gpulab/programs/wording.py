"""How a program's allocations are named and its mistakes are told, on a GPU and on the simulator alike."""

import re
from collections import Counter

from gpulab.compiler.entry import Entry
from gpulab.errors import KernelFault
from gpulab.programs.lines import HostLine

_LONGEST_NAME = 60
_ASSIGNED = re.compile(
    r"\b(cuda\w*(?:Malloc|Alloc)\w*)\s*\((?:[^&,()]*\([^()&]*\)|[^&,()]*\()?\s*&\s*\(?([\w.>\[\]-]+)"
)
_WORDS_FOR_C = {
    r"gave shared=(\d+): see kernel\.configure": r"gave \1 bytes: see the third number in <<<...>>>",
    "malloc or empty_like": "cudaMalloc or malloc",
    r"set it from Python through module\.globals": "set it with cudaMemcpyToSymbol",
    r"cupy\.cuda\.runtime\.deviceSetLimit\(0, ": "cudaDeviceSetLimit(cudaLimitStackSize, ",
}


class AllocationNames:
    def __init__(self) -> None:
        self._made: Counter[HostLine] = Counter()
        """A line can hold several calls, which then take turns."""

    def next(self, call: str, place: HostLine) -> str:
        written = _ASSIGNED.findall(place.quoted) or [(call, "")]
        call, variable = written[self._made[place] % len(written)]
        self._made[place] += 1
        return f"{variable} ({call}{place.at()})" if variable else f"the array from {call}{place.at()}"


def short_name(entry: Entry) -> str:
    return entry.plain_name if len(entry.plain_name) <= _LONGEST_NAME else entry.base.rpartition("::")[2]


def reword(message: str) -> str:
    """The usual advice is for a launch from Python."""
    for pattern, replacement in _WORDS_FOR_C.items():
        message = re.sub(pattern, replacement, message)
    return message


def blame_freed(fault: KernelFault, was_freed: str) -> None:
    _blame(fault, "memory that was freed", was_freed)


def blame_host_pointer(fault: KernelFault, position: int, is_variable: bool = False) -> None:
    """`position` is the argument's, from 0."""
    advice = (
        "is a device variable, whose address the host does not have. Use its name in the kernel, or pass what "
        "cudaGetSymbolAddress gives."
        if is_variable
        else "points to the host's memory, which a kernel cannot reach. Copy the data to memory from cudaMalloc, and "
        "pass that."
    )
    _blame(fault, "through a host pointer", f"Argument {position + 1} {advice}")


def _blame(fault: KernelFault, what: str, cause: str) -> None:
    """In place of the guesses with which a fault outside every array ends."""
    fault.args = (str(fault).replace("outside every array", what, 1).rpartition("\n")[0] + f"\n{cause}",)


def add_launch(fault: KernelFault, threads: int, place: HostLine, prefix: str) -> None:
    """`prefix` names the kernel's file, unless that is the cell."""
    rows = [prefix + reword(str(fault))]
    is_overrun = "past the end of" in rows[0].partition("\n")[0] and "cuda" in (fault.argument or "")
    if is_overrun and (fault.index or 0) < threads:
        rows.append(f"The launch has {threads} threads: does the kernel check its index against the length?")
    if place.line:
        rows += [f"It was launched{place.at()}.", place.quoted]
    fault.args, fault.line = ("\n".join(rows),), None if prefix else fault.line


def used_device_pointer(name: str) -> tuple[str, str]:
    """A headline and advice."""
    return (
        "The host used a device pointer",
        f"{name} is on the device, where only kernels can read and write. Copy it with cudaMemcpy, or allocate it "
        "with cudaMallocManaged.",
    )
