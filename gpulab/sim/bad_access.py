"""What to tell the user about an access that is out of bounds, misaligned or null."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gpulab.errors import KernelFault
from gpulab.sim.faults import fault
from gpulab.sim.groups import Group
from gpulab.sim.heap import WINDOW_BITS
from gpulab.sim.job import Bounds
from gpulab.sim.regions import VARIABLE_BITS, Access, Region

if TYPE_CHECKING:
    from gpulab.sim.launch import Launch

_NEAR_NULL = 1 << VARIABLE_BITS


def _values(launch: Launch, access: Access) -> dict[int, int]:
    return {position: int.from_bytes(launch.job.parameters[position], "little") for position in access.origins}


def origins(launch: Launch, region: Region, access: Access) -> list[Bounds]:
    """The arguments in this region that the address can come from. Empty if it may be anywhere in the region."""
    assert region.allocation
    window = region.allocation.address >> WINDOW_BITS
    arrays = [array for array in launch.arrays.get(window, ()) if array.position in access.origins]
    pointers = sum(value >> WINDOW_BITS == window for value in _values(launch, access).values())
    return arrays if len(arrays) == pointers else []


class Element(NamedTuple):
    """A place in memory, as the user would name it."""

    array: str
    position: int
    length: int
    itemsize: int
    is_argument: bool = False

    def __str__(self) -> str:
        return (
            f"{self.array}[{self.position}]"
            if self.array.isidentifier()
            else f"element {self.position} of {self.array}"
        )


def name_element(launch: Launch, region: Region, distance: int, size: int, access: Access | None = None) -> Element:
    """`distance` counts bytes from the region's start. `size` stands in where the element type is not known."""
    if region.allocation and (passed := launch.arrays.get(region.allocation.address >> WINDOW_BITS)):
        address = region.allocation.address + distance
        array = min(
            (access and origins(launch, region, access)) or passed,
            key=lambda array: max(array.address - address, address + 1 - array.address - array.size, 0),
        )
        itemsize = max(array.itemsize, 1)
        return Element(array.name, (address - array.address) // itemsize, array.size // itemsize, itemsize, True)
    itemsize = size if region.itemsize == 1 and region.size % size == 0 else region.itemsize
    return Element(region.name or "a device array", distance // itemsize, region.size // itemsize, itemsize)


@dataclass
class Attempt:
    """One thread's access of `width` bytes, in elements of `size`."""

    group: Group
    access: Access
    lane: int
    address: int
    size: int
    width: int
    region: Region | None
    start: int

    @property
    def verb(self) -> str:
        return "wrote" if self.access.kind.writes else "read"

    def _element(self, extra: int = 0) -> Element:
        assert self.region
        distance = self.address + extra - self.start
        return name_element(self.group.batch.launch, self.region, distance, self.size, self.access)

    def _fault(self, kind: str, headline: str, story: str, element: Element | None = None) -> KernelFault:
        name, index = (element.array, element.position) if element else (None, None)
        return fault(self.group, self.access.place, self.lane, kind, headline, story, name, index)

    def outside(self) -> KernelFault:
        if self.region is None:
            return self._wild()
        element, launch = self._element(), self.group.batch.launch
        if 0 <= element.position < element.length:  # A wide access that starts inside.
            element = element._replace(position=element.length)
        side = "before the start" if element.position < 0 else "past the end"
        count = f"{element.length} element{'s' * (element.length != 1)}"
        unit = "" if element.is_argument else f" of {element.itemsize} byte{'s' * (element.itemsize != 1)}"
        holder = element.array if element.array.isidentifier() else "it"
        story = f"{self.verb} {element}; {holder} has {count}{unit}."
        threads = launch.blocks * launch.block_size
        if self.region.space == "shared" and self.region.name == launch.program.dynamic_shared[0]:
            story += f"\nIts size comes from the launch, which gave shared={launch.job.shared}: see kernel.configure."
        elif element.is_argument and element.length <= element.position < threads:
            story += f"\nThe launch has {threads} threads: does the kernel check its index against the length?"
        return self._fault("out-of-bounds", f"{self.verb} {side} of {element.array}", story, element)

    def _wild(self) -> KernelFault:
        launch, space = self.group.batch.launch, self.access.space
        launch.job.stray_address = self.address
        empty = [position for position, value in _values(launch, self.access).items() if not value]
        pointed = bool(empty) and len(empty) == len(self.access.origins)
        story = f"{self.verb} {self.width} byte{'s' * (self.width != 1)} at {self.address % (1 << 64):#x}"
        if pointed or -_NEAR_NULL < self.address < _NEAR_NULL:
            name = launch.job.names[empty[0]] if len(empty) == 1 and launch.job.names else None
            error = self._fault(
                "null", f"{self.verb} through a null pointer", story + (f"; {name} is null." if name else ".")
            )
            error.argument = name
            return error
        story += f", where there is no {'' if space == 'generic' else space + ' '}memory."
        if space in ("global", "generic") and 0 < self.address < 1 << 32:
            story += "\nWas the pointer cut to 32 bits, or is it a shared or local address that needs cvta?"
        elif space in ("global", "generic"):
            story += "\nIs the index huge, the memory freed, or the pointer from the host?"
        else:
            story += "\nIs the index huge, or is it a generic address that needs cvta.to?"
        return self._fault("out-of-bounds", f"{self.verb} outside every array", story)

    def misaligned(self) -> KernelFault:
        element, excess = self._element(), self.address % self.width
        story = (
            f"{self.verb} at {element}, {excess} byte{'s' * (excess != 1)} past a multiple of {self.width}. "
            f"This instruction needs an address that is a multiple of {self.width}."
        )
        return self._fault("misaligned", f"{self.verb} at a misaligned address in {element.array}", story, element)
